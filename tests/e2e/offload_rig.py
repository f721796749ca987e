"""A real kvseal with an offload socket, and a mock engine that holds requests open, so that a test
can play the plug-in."""

import mmap
import os
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import pytest

from harness import wait_for
from kvseal import Client
from salted_mock import CHAT, COMPLETIONS, Mock, chat

LAYOUT = "test/1"
HELLO, LOOKUP, GET, PUT, CHECK, POLL = range(1, 7)
OK, DOWN, REFUSED, INVALID, MISMATCH = range(5)


class HoldingMock(Mock):
    """A prompt that starts with "hold" waits for its own event. `on_request` sees every salt."""

    def __post_init__(self):
        super().__post_init__()
        self.holds = {}
        self.on_request = lambda salt: None

    def answer(self, route, body):
        if "cache_salt" in body:
            self.on_request(body["cache_salt"])
        text = body.get("messages", [{}])[0].get("content")
        if hold := self.holds.get(text):
            hold.salt = body["cache_salt"]
            hold.wait()
        return super().answer(route, body)


class Hold(threading.Event):
    salt = None


class Rig:
    def __init__(self, stack, kvseal, mocks):
        self.stack, self.kvseal, self.mocks = stack, kvseal, mocks
        self.socket = kvseal.folder / "m.sock"

    def client(self, **options):
        return self.stack.enter_context(closing(Client(self.socket, **options)))

    def raw(self, size=4096):
        return self.stack.enter_context(closing(Raw(self.socket, size)))

    def status(self):
        return self.kvseal.json("status", status=None)["models"][0]["offload"]

    @contextmanager
    def request(self, key, model="m"):
        """Gives the salt of a request that is out until the block ends."""
        text, hold = f"hold {os.urandom(8).hex()}", Hold()
        for mock in self.mocks:
            mock.holds[text] = hold
        with ThreadPoolExecutor(1) as thread:
            thread.submit(chat, self.kvseal, key, text, model)
            try:
                yield wait_for(lambda: hold.salt, "the request to reach the engine")
            finally:
                hold.set()


def rig_for(stack, configure, replicas=1, more=(), start=True, **settings):
    """The model is "m". Each entry of `more` changes its settings into a further model's."""
    mocks = [HoldingMock(routes=(CHAT, COMPLETIONS)) for _ in range(replicas)]
    for mock in mocks:
        stack.enter_context(closing(mock)).start()
    entry = mocks[0].entry(urls=[mock.url for mock in mocks], offload="m.sock", proof="off")
    kvseal = configure(models=[entry, *(entry | each for each in more)], **settings)
    return Rig(stack, kvseal.start() if start else kvseal, mocks)


@pytest.fixture(name="rig")
def rig_fixture(configure):
    """rig(**arguments of rig_for) gives a Rig."""
    with ExitStack() as stack:
        yield partial(rig_for, stack, configure)


def chain(count, name="a"):
    return [f"{name}{index}".encode() for index in range(count)]


def put(client, salt, keys, blocks, **options):
    def fill(run, view):
        view[:] = b"".join(blocks[index] for index in run)

    sizes = [len(block) for block in blocks]
    return client.put(salt, keys, sizes, fill, **{"layout": LAYOUT, "timeout": 50} | options)


def get(client, salt, keys, size, **options):
    """Each block, or None."""
    blocks = [None] * len(keys)

    def take(run, view):
        for at, index in enumerate(run):
            blocks[index] = bytes(view[at * size : (at + 1) * size])

    done = client.get(salt, keys, size, take, **{"layout": LAYOUT, "timeout": 50} | options)
    assert done == [block is not None for block in blocks]
    return blocks


def lookup(client, salt, keys, **options):
    return client.lookup(salt, keys, **{"layout": LAYOUT, "timeout": 50} | options)


def field(data):
    return struct.pack("<I", len(data)) + data


def hello(size, version=1):
    return bytes([HELLO]) + field(b"kvseal-offload") + struct.pack("<II", version, size)


def batch(op, salt, items):
    head = struct.pack("<BI", op, 50_000) + field(salt.encode()) + field(LAYOUT.encode())
    body = b"".join(field(key) + struct.pack("<I", size) for key, size in items)
    return head + struct.pack("<II", 0, len(items)) + body


class Raw:
    """A client written from docs/formats.md, which can misbehave. No size means no hello."""

    def __init__(self, path, size):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(60)
        self.socket.connect(str(path))
        self.fd = None
        if size:
            self.socket.send(hello(size))
            reply, (self.fd,), *_ = socket.recv_fds(self.socket, 1024, 1)
            assert reply == bytes([OK])
            self.memory = mmap.mmap(self.fd, size)

    def ask(self, message):
        """The status, and the rest of the reply."""
        self.socket.send(message)
        reply = self.socket.recv(1 << 18)
        return reply[0], reply[1:]

    def close(self):
        self.socket.close()
        if self.fd is not None:
            os.close(self.fd)
