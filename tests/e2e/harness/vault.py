"""A real Vault."""

import contextlib
from collections.abc import Iterator
from typing import Any, Self

from harness.kvseal import Kvseal
from harness.paths import ROOT
from harness.server import Response, Server, wait_for

VAULT = ROOT / ".deps/vault/bin/vault"

# What docs/roots.md tells operators to grant.
POLICY = """
path "MOUNT/data/kvseal/*"     { capabilities = ["create", "read"] }
path "MOUNT/metadata/kvseal/*" { capabilities = ["read", "delete"] }
"""


class Vault(Server):
    """Not in development mode: it has storage on disk, and is initialised and unsealed.
    It keeps its data across kill and start."""

    _unseal_key = _root_token = ""
    _mounts = 0

    def start(self) -> Self:
        (self.folder / "vault.hcl").write_text(f"""
            storage "file" {{ path = "data" }}
            listener "tcp" {{
              address = "127.0.0.1:{self.port}"
              tls_disable = true
            }}
            telemetry {{ prometheus_retention_time = "0s" }}
            api_addr = "{self.url}"
            disable_clustering = true
            disable_mlock = true
        """)
        self.env |= {
            "CHECKPOINT_DISABLE": "1",
            "OPTOUT_LICENSE_REPORTING": "true",
            "AWS_EC2_METADATA_DISABLED": "true",
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
        }
        self._spawn([str(VAULT), "server", "-config=vault.hcl"])
        self.wait_until_ready("/v1/sys/init")
        if not self._unseal_key:
            shares = {"secret_shares": 1, "secret_threshold": 1}
            made = self.request("PUT", "/v1/sys/init", shares).json()
            self._unseal_key, self._root_token = made["keys"][0], made["root_token"]
        self.unseal()
        return self

    def call(self, method: str, path: str, body: object = None) -> Response:
        return self.request(method, f"/v1/{path}", body, key=self._root_token)

    def unseal(self) -> None:
        assert not self.call("PUT", "sys/unseal", {"key": self._unseal_key}).json()["sealed"]

    def mount(self, version: int = 2) -> "Mount":
        self._mounts += 1
        return Mount(self, f"kv{self._mounts}", version)


class Mount:
    """A KV engine of its own, and a token that may do no more than the documented policy allows."""

    def __init__(self, vault: Vault, name: str, version: int) -> None:
        self.vault, self.name = vault, name
        vault.call("POST", f"sys/mounts/{name}", {"type": "kv", "options": {"version": version}})
        vault.call("PUT", f"sys/policies/acl/{name}", {"policy": POLICY.replace("MOUNT", name)})
        made = vault.call("POST", "auth/token/create", {"policies": [name]})
        self.secret: str = made.json()["auth"]["client_token"]
        self._await_engine()

    def _await_engine(self) -> None:
        """An engine of version 2 refuses calls for a moment after it is mounted."""
        path = f"{self.name}/data/none"
        wait_for(lambda: self.vault.call("GET", path).status == 404, "the KV engine")

    def settings(self, server: Kvseal) -> dict[str, Any]:
        (server.folder / self.name).write_text(self.secret + "\n")
        token = {"file": self.name}
        return {"type": "vault", "url": self.vault.url, "mount": self.name, "token": token}

    def roots(self) -> set[str]:
        """Also those whose versions are only marked as deleted."""
        listing = self.vault.call("LIST", f"{self.name}/metadata/kvseal/")
        return set(listing.json()["data"]["keys"]) if listing.status == 200 else set()

    @contextlib.contextmanager
    def away(self) -> Iterator[None]:
        assert self.vault.call("PUT", "sys/seal").status == 204
        try:
            yield
        finally:
            self.vault.unseal()
            self._await_engine()
