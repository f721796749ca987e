"""A real SoftHSM2 token, with the interface of a Vault's Mount, and a relay to Vault."""

import contextlib
import http.server
import shutil
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from harness import Kvseal
from harness.vault import Vault

SOFTHSM = "/usr/lib/softhsm/libsofthsm2.so"
PIN = "246810"


class Token:
    """Leaving a `with` block removes it."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="kvseal-"))
        self.tokens, self.secret = self.folder / "tokens", PIN
        self.tokens.mkdir()
        (self.folder / "conf").write_text(f"directories.tokendir = {self.tokens}\n")
        self._env = {"SOFTHSM2_CONF": str(self.folder / "conf")}
        self.add("roots")

    def add(self, label: str) -> None:
        words = ["--init-token", "--free", "--label", label, "--pin", PIN, "--so-pin", "135791"]
        subprocess.run(["/usr/bin/softhsm2-util", *words], env=self._env, check=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self.folder)

    def settings(self, server: Kvseal) -> dict[str, Any]:
        server.env |= self._env | {"HSM_PIN": PIN}
        pin = {"env": "HSM_PIN"}
        return {"type": "pkcs11", "module": SOFTHSM, "token_label": "roots", "pin": pin}

    def roots(self) -> set[str]:
        return {path.name for path in self.tokens.glob("*/*.object")} - {"token.object"}

    @contextlib.contextmanager
    def away(self) -> Iterator[None]:
        (own,) = self.tokens.iterdir()
        own.rename(self.folder / "unplugged")
        try:
            yield
        finally:
            (self.folder / "unplugged").rename(own)


@contextlib.contextmanager
def relay(
    vault: Vault, at_step: Callable[[], None] = lambda: None, tls: ssl.SSLContext | None = None
) -> Iterator[int]:
    """Gives a port that leads to Vault, and calls `at_step` before and after Vault sees a call."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def forward(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
            with contextlib.suppress(ConnectionError):
                at_step()
                reply = vault.request(self.command, self.path, body, self.headers["X-Vault-Token"])
                at_step()
                self.send_response(reply.status)
                self.send_header("Content-Length", str(len(reply.body)))
                self.end_headers()
                self.wfile.write(reply.body)

        do_GET = do_POST = do_DELETE = forward

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
