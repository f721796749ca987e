"""A server process with its own loopback port, scratch folder and log."""

import http.client
import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import openai
import psutil

from harness.paths import LLAMA_SERVER

# Far above what anything needs on an idle machine; it only turns a hang into a failure.
PATIENCE_S = 120.0
LOG_TAIL = 6000
# For clients of plain HTTP, each of which would otherwise load the system's certificates.
TRUSTS_NOBODY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = PATIENCE_S) -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:.0f} s for {what}")
        time.sleep(0.02)
    return result


def is_running(pid: int) -> bool:
    """A zombie has ended: a container's first process may never reap it."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def freeze(pid: int) -> None:
    """SIGSTOP alone returns while other threads of the process may still answer a request."""

    def stopped() -> bool:
        try:
            threads = [psutil.Process(each.id) for each in psutil.Process(pid).threads()]
            return all(each.status() == psutil.STATUS_STOPPED for each in threads)
        except psutil.NoSuchProcess:  # a thread was ending
            return False

    os.kill(pid, signal.SIGSTOP)
    wait_for(stopped, "the process to stop")


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class Server:
    """Leaving a `with` block stops the process and removes the folder."""

    def __init__(self) -> None:
        # Not under pytest's folder, whose paths can be too long for a unix socket.
        self.folder = Path(tempfile.mkdtemp(prefix="kvseal-"))
        # Bound but not listening: the server can bind it too, and the system gives it to nobody
        # else, even between a stop and the next start.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port: int = self._reservation.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        # Built from nothing, so that no proxy, telemetry or engine setting is inherited.
        self.env = {
            "PATH": f"{LLAMA_SERVER.parent}{os.pathsep}{os.defpath}",
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "UBSAN_OPTIONS": "print_stacktrace=1",
        }
        self.process: subprocess.Popen[bytes] | None = None
        self._log = self.folder / "server.log"
        self._log.touch()
        self._clients: list[openai.OpenAI] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            for client in self._clients:
                client.close()
            self.stop()
        finally:
            self._reservation.close()
            shutil.rmtree(self.folder)

    @property
    def pid(self) -> int:
        assert self.process, "the server is not running"
        return self.process.pid

    def log(self) -> str:
        """Standard output and error of every run so far."""
        return self._log.read_text(errors="replace")

    def request(
        self,
        method: str,
        path: str,
        body: object = None,
        key: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Response:
        """One plain HTTP request. A body that is not bytes is sent as JSON."""
        sent = {"Authorization": f"Bearer {key}"} if key else {}
        if body is not None:
            sent["Content-Type"] = "application/json"
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_S)
        try:
            connection.request(method, path, data, {**sent, **(headers or {})})
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()

    def client(self, key: str, headers: Mapping[str, str] | None = None) -> openai.OpenAI:
        """The official client, with no retries to hide a failure."""
        client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=key,
            default_headers=headers,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False, verify=TRUSTS_NOBODY),
        )
        _ = client.chat.completions  # loaded on first use, which would count as the server's time
        self._clients.append(client)
        return client

    def wait_until_ready(self, path: str = "/health") -> None:
        def ready() -> bool:
            assert self.process, "the server is not running"
            if (status := self.process.poll()) is not None:
                self.process = None
                raise AssertionError(f"the server exited with {status}:\n{self.log()[-LOG_TAIL:]}")
            try:
                return self.request("GET", path).status == http.HTTPStatus.OK
            except ConnectionError:
                return False

        wait_for(ready, f"200 from {path}")

    def stop(self) -> None:
        """SIGTERM, which must end in exit status 0. Does nothing if it was stopped or killed."""
        if not self.process:
            return
        self.process.terminate()
        try:
            status = self.process.wait(PATIENCE_S)
        finally:
            self.kill()
        assert status == 0, f"the server exited with {status}:\n{self.log()[-LOG_TAIL:]}"

    def kill(self) -> None:
        """SIGKILL, to the server alone."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def _spawn(self, command: list[str]) -> None:
        assert not self.process, "the server is running already"
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
