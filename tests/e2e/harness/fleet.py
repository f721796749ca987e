"""Several kvseal nodes on one real PostgreSQL, Vault, Valkey and S3, all on loopback."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

from harness.kvseal import Kvseal, Settings
from harness.postgres import Postgres
from harness.relay import Relay
from harness.server import LOG_TAIL, freeze, wait_for
from harness.tiers import S3, TierServer, Valkey
from harness.vault import Vault


class Node(Kvseal):
    """It reaches PostgreSQL through `relay`: `with node.relay.cut()`, or `.stalled()`."""

    def __init__(self, name: str, relay: Relay, **settings: Any) -> None:
        super().__init__(**settings)
        self.name, self.relay = name, relay

    def standing(self) -> Any:
        """The member "fleet" of its status."""
        return self.status()["fleet"]

    def alerts(self, kind: str) -> list[str]:
        return [each["message"] for each in self.status()["log"]["alerts"] if each["kind"] == kind]

    def becomes(self, state: str) -> Any:
        """Waits for "leased", "uncached" or "refusing", and gives its standing."""

        def reached() -> Any:
            with suppress(FileNotFoundError, ConnectionRefusedError):  # it is starting
                return (now := self.standing())["state"] == state and now

        return wait_for(reached, f"node {self.name} to be {state}")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Its engine goes on running."""
        freeze(self.pid)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)


def outcomes(erasure: Any) -> dict[str, str]:
    """What the claim "erasure" says of each node."""
    return {node["name"]: node["outcome"] for node in erasure["nodes"]}


class Fleet:
    """`with Fleet() as fleet: a, b, c = fleet.start()`. Each node has a memory tier of its own
    before the shared `tiers`, and by default a llama-server with the tiny model. Further keyword
    arguments are top-level settings of every node."""

    def __init__(
        self,
        names: Sequence[str] = "abc",
        tiers: Sequence[type[TierServer]] = (Valkey, S3),
        lease: str = "4s",
        uncached_for: str = "10m",
        **settings: Any,
    ) -> None:
        self._names, self._kinds, self._settings = names, tiers, settings
        self._fleet: Settings = {"lease": lease, "uncached_for": uncached_for, "stop_delay": "0s"}
        self._stack = ExitStack()
        self.nodes: list[Node] = []

    def __enter__(self) -> Self:
        """Starts what the nodes share, and writes their settings."""
        with ExitStack() as stack:
            self.postgres = stack.enter_context(Postgres()).start()
            self.database = self.postgres.database()
            self.vault = stack.enter_context(Vault()).start()
            self.mount = self.vault.mount()
            self.tiers = [stack.enter_context(kind()).start() for kind in self._kinds]
            self._stack = stack.pop_all()
        for name in self._names:
            self.add(name)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def add(self, name: str, **settings: Any) -> Node:
        """A further node, not yet started. Its `fleet` settings are added to the others'."""
        relay = self._stack.enter_context(Relay(self.postgres.port))
        section = self._fleet | {"node": name} | settings.pop("fleet", {})
        shared = {
            "state": self.database.replace(f":{self.postgres.port}/", f":{relay.port}/"),
            "fleet": section,
            "tiers": [{"type": "memory", "size": "256MiB"}, *(t.tier() for t in self.tiers)],
        }
        node = self._stack.enter_context(Node(name, relay, **shared | self._settings | settings))
        node.settings["root"] = self.mount.settings(node)
        node.write_settings()
        self.nodes.append(node)
        return node

    def start(self) -> list[Node]:
        """Starts at once the nodes that are not running, and waits until all are healthy."""
        for node in self.nodes:
            if not node.process:
                node.start(ready=None)
        for node in self.nodes:
            node.wait_until_ready()
            node.becomes("leased")
        return self.nodes

    def sql(self, statements: str) -> list[list[str]]:
        return self.postgres.sql(self.database, statements)

    def verified(self, node: Node, certificate: str) -> Any:
        """The claim "erasure" of a certificate, which must verify with the keys of `node`."""
        (node.folder / "trust.json").write_text(node.run("trust").stdout)
        (node.folder / "verified.jws").write_text(certificate)
        return node.json("verify", "verified.jws", "--trust", "trust.json")["claims"]["erasure"]

    def erase(self, node: Node, *words: str) -> Any:
        """Runs `kvseal erase WORDS` there, and gives the verified claim."""
        saved = node.folder / "erased.jws"
        saved.unlink(missing_ok=True)
        node.run("erase", *words, "-o", saved)
        return self.verified(node, saved.read_text())

    def log(self) -> str:
        """The end of each node's output."""
        return "".join(f"--- node {node.name}\n{node.log()[-LOG_TAIL:]}" for node in self.nodes)
