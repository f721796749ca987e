"""Checks of the packages that are too slow for `make test`."""

import os
from contextlib import ExitStack, closing

import yaml

from chart import render, settings_of
from harness import ROOT, Kvseal, Postgres, document
from installed import Installed, make_deb, run
from root_keepers import Vault
from salted_mock import CHAT, Mock, cached, chat, proofs


def test_lintian_finds_nothing_to_warn_of(tmp_path):
    run("lintian", "--allow-root", "--fail-on", "error,warning", make_deb(tmp_path))


def test_a_clone_installs_and_does_the_main_job_unprivileged(tmp_path):
    """Of the last commit. The clone is gone by the time that kvseal runs."""
    clone = tmp_path / "kvseal"
    run("git", "clone", "--quiet", ROOT.as_uri(), clone)
    with Installed() as node:
        # As a user would type it, not as a part of this run of make.
        env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
        run("make", "install", f"PREFIX={node.root}", cwd=clone, env=env, umask=0o022)
        run("rm", "-rf", clone)
        node.main_job()


def test_the_charts_gateway_serves_on_real_postgresql_and_vault():
    """Only addresses, folders and TLS differ from what a pod would have."""
    with ExitStack() as stack:
        postgres, vault = (stack.enter_context(each()).start() for each in (Postgres, Vault))
        mock = stack.enter_context(closing(Mock(routes=(CHAT,), key="engine-secret"))).start()
        mount, node = vault.mount(), stack.enter_context(Kvseal())
        values = {
            "postgres.url": f"{postgres.database()}?sslmode=disable",
            "vault.url": vault.url,
            "gateway.url": mock.url,
            "settings.root.mount": mount.name,
        }
        node.settings = yaml.safe_load(settings_of(render("gateway", values)))
        node.settings["listen"] = f"127.0.0.1:{node.port}"
        node.settings["fleet"]["folder"] = "state"
        del node.settings["root"]["ca"]
        secrets = {"vault-token": mount.secret, "engine-key": mock.key, "postgres-password": "x"}
        (node.folder / "secrets").mkdir()
        for name, text in secrets.items():
            (node.folder / "secrets" / name).write_text(text)
            (node.folder / "secrets" / name).chmod(0o440)
        node.start()
        assert proofs(node, mock) == {CHAT: "sampled"}
        alice, bob = node.key("a/p/alice"), node.key("a/p/bob")
        hits = [cached(chat(node, key, document(1), "qwen")) > 0 for key in (alice, alice, bob)]
        assert hits == [False, True, False]
        node.run("erase", "a/p/alice", "-o", "cert")
        assert mount.roots()
