"""Debian's HAProxy, with the settings that docs/fleet.md recommends."""

import csv
import re
from collections.abc import Mapping
from typing import Self

from harness.paths import ROOT
from harness.server import Server, wait_for

HAPROXY = ROOT / ".deps/haproxy/haproxy"
STATISTICS = "/balancer"


class Balancer(Server):
    def start(self, nodes: Mapping[str, int]) -> Self:
        """Only the addresses are changed, to these loopback ports, and a page of counts added."""
        (text,) = re.findall(r"(?s)```haproxy\n(.*?)```", (ROOT / "docs/fleet.md").read_text())
        text = re.sub(r"(?m)^ *(server|bind) .*\n", "", text)
        text += f"    bind 127.0.0.1:{self.port}\n    stats uri {STATISTICS}\n"
        text += "".join(f"    server {name} 127.0.0.1:{port}\n" for name, port in nodes.items())
        (self.folder / "haproxy.cfg").write_text("global\n    maxconn 200\n    nbthread 1\n" + text)
        self._spawn([str(HAPROXY), "-db", "-f", "haproxy.cfg"])
        self.wait_until_ready()
        return self

    def counts(self, name: str) -> dict[str, str]:
        """HAProxy's row for a node, or for BACKEND."""
        lines = self.request("GET", f"{STATISTICS};csv").body.decode().splitlines()
        return next(row for row in csv.DictReader(lines) if row["svname"] == name)

    def await_up(self, name: str) -> None:
        wait_for(lambda: self.counts(name)["status"] == "UP", f"the balancer to use {name}")

    def stop(self) -> None:
        self.kill()
