"""A loopback TCP relay, whose path a test can cut or stall."""

import select
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self


class Relay:
    """Leads from `port` to another port of 127.0.0.1 until its `with` block ends."""

    def __init__(self, target: int) -> None:
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._flowing = threading.Event()
        self._flowing.set()
        self._lock = threading.Lock()
        self._clients: set[socket.socket] = set()
        self._refusing = False
        self._last_words, self._reached = b"", threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._refuse()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    @contextmanager
    def cut(self) -> Iterator[None]:
        """Its connections are closed, and so is each new one."""
        self._refuse()
        try:
            yield
        finally:
            self._refusing = False

    @contextmanager
    def stalled(self, after: bytes = b"") -> Iterator[threading.Event]:
        """Nothing passes and nothing fails. What was sent meanwhile arrives afterwards. With
        `after`, that begins once those bytes have passed, and the event tells when."""
        self._last_words, self._reached = after, threading.Event()
        if not after:
            self._flowing.clear()
        try:
            yield self._reached
        finally:
            self._last_words = b""
            self._flowing.set()

    def _refuse(self) -> None:
        with self._lock:
            self._refusing = True
            for client in self._clients:
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                with self._lock:
                    if self._refusing:
                        client.close()
                        continue
                    self._clients.add(client)
                threading.Thread(target=self._carry, args=[client], daemon=True).start()

    def _carry(self, client: socket.socket) -> None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as server:
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            poller = select.poll()
            ends = {end.fileno(): end for end in other}
            for number in ends:
                poller.register(number, select.POLLIN)
            while data := (source := ends[poller.poll()[0][0]]).recv(1 << 16):
                self._flowing.wait()
                if self._last_words and self._last_words in data:
                    self._flowing.clear()
                    self._reached.set()
                other[source].sendall(data)
        with self._lock:
            self._clients.discard(client)
            client.close()
