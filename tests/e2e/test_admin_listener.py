"""The admin API on its own port, and the commands through --url."""

import signal

import pytest
import trustme

from admin_port import KvsealWithAdmin
from harness import Kvseal, ask, document, wait_for
from harness.wire import CHAT, Wire, chat_body, post_head


@pytest.fixture(scope="module")
def server():
    with KvsealWithAdmin() as kvseal:
        yield kvseal.start()


@pytest.fixture
def laptop():
    """A folder without settings or state."""
    with Kvseal() as elsewhere:
        (elsewhere.folder / "kvseal.yaml").unlink()
        yield elsewhere


def test_the_commands_work_from_elsewhere(server, laptop):
    operator = server.json("key", "create", "--role", "operator")
    laptop.env["KVSEAL_ADMIN_KEY"] = operator["key"]
    url = ("--url", server.admin.url)
    made = laptop.json("key", "create", "acme/app/alice", *url)
    ask(server.client(made["key"]), document(1))
    assert laptop.json("status", *url)["healthy"]
    laptop.run("policy", "set", "acme", "concurrency=4", *url)
    for words in ("key", "list"), ("policy", "show", "acme"), ("usage",), ("trust",):
        assert laptop.json(*words, *url) == server.json(*words)
    laptop.run("policy", "unset", "acme", "concurrency", *url)
    laptop.run("key", "revoke", made["id"], *url)
    assert server.request("GET", "/v1/models", key=made["key"]).status == 401
    assert laptop.json("key", "reset", *url, status=1)["error"]["code"] == "conflict"

    laptop.run("erase", "acme/app/alice", "-o", "alice.jws", *url)
    (laptop.folder / "trust.json").write_text(laptop.run("trust", *url).stdout)
    (laptop.folder / "log.jsonl").write_text(laptop.run("audit", "export", *url).stdout)
    laptop.run("verify", "alice.jws", "--trust", "trust.json")
    for words in url, ("--trust", "trust.json", *url), ("log.jsonl", "--trust", "trust.json"):
        assert laptop.json("audit", "verify", *words)["valid"]
    assert not laptop.state.exists()

    by = {"role": "operator", "through": "key", "id": operator["id"]}
    for kind in "key-create", "key-revoke", "policy-set", "erase-request":
        assert server.records(kind)[-1]["by"] == by
    assert operator["key"] not in server.log() + (laptop.folder / "log.jsonl").read_text()


def test_where_a_command_takes_its_key_and_where_it_sends_it(server, laptop):
    key, url = server.make_key("--role", "auditor"), ("--url", server.admin.url)
    (laptop.folder / "key.txt").write_bytes(f"\ufeff{key}\r\n".encode())
    laptop.run("status", *url, "--admin-key-file", "key.txt")
    assert "KVSEAL_ADMIN_KEY" in laptop.run("status", *url, status=1).stderr
    assert "wrong" in laptop.run("status", *url, "--admin-key", "kvs_x", status=1).stderr
    refused = laptop.json("key", "create", "a/b", *url, "--admin-key", key, status=1)
    assert refused["error"]["code"] == "denied"
    # This is the test's own listener, in a spelling that kvseal does not know for this machine.
    unsure = f"http://127.1:{server.admin.port}"
    assert "in clear" in laptop.run("status", "--url", unsure, "--admin-key", key, status=1).stderr


def test_neither_listener_serves_the_routes_of_the_other(server):
    operator, user = server.make_key("--role", "operator"), server.key("acme/app/bob")
    assert server.request("POST", "/v1/keys/list", {}, operator).status == 404
    assert server.request("GET", "/metrics", key=operator).status == 404
    assert server.admin.request("POST", CHAT, chat_body(), user).status == 404
    stranger = server.admin.request("GET", "/no/such/route")
    assert (stranger.status, stranger.headers["WWW-Authenticate"]) == (401, "Bearer")


def test_the_key_is_checked_before_the_upload_and_after(server):
    path, made = "/v1/keys/list", server.json("key", "create", "--role", "auditor")
    with Wire(server.admin.port) as wire:
        assert wire.send(post_head("kvs_x", 1000, path=path)).response().status == 401
    with Wire(server.admin.port) as wire:
        assert wire.send(post_head(made["key"], 2 << 20, path=path)).response().status == 413
    with Wire(server.admin.port) as wire:
        wire.send(post_head(made["key"], 2, "Expect: 100-continue", path=path))
        assert b" 100 " in wire.read_until(b"\r\n\r\n")
        server.run("key", "revoke", made["id"])
        assert wire.send(b"{}").response().status == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (["Authorization: bEaReR   KEY"], 200),
        (["X-Api-Key: KEY"], 200),
        (["Authorization: Basic dTpw", "X-Api-Key: KEY"], 200),
        (["Authorization: Bearer wrong", "X-Api-Key: KEY"], 401),
        (["Authorization: Bearer KEY", "Authorization: Bearer KEY"], 401),
        (["X-Api-Key: KEY", "X-Api-Key: other"], 401),
        (["Authorization: KEY"], 401),
        (["Authorization: Bearer"], 401),
        (["Authorization: Bearer KEY KEY"], 401),
        (["Cookie: key=KEY"], 401),
    ],
    ids=str,
)
def test_how_a_key_is_borne(server, headers, status):
    key = server.key("acme/app")
    for port, path in (server.port, "/v1/models"), (server.admin.port, "/v1/whoami"):
        head = "\r\n".join([f"GET {path} HTTP/1.1", "Host: test", *headers, "", ""])
        with Wire(port) as wire:
            assert wire.send(head.replace("KEY", key).encode()).response().status == status


def test_refusals_are_logged_but_cannot_fill_the_log(server):
    made = server.json("key", "create", "noisy/app")
    for _ in range(200):
        assert server.admin.request("POST", "/v1/erase", {"scope": "a"}, made["key"]).status == 403
    logged = [r for r in server.records("admin-denied") if r["by"]["id"] == made["id"]]
    assert 60 <= len(logged) < 200
    assert (logged[0]["org"], logged[0]["route"]) == ("noisy", "/v1/erase")


def test_tls_with_client_certificates(own, laptop):
    authority, folder = trustme.CA(), laptop.folder

    def issue(by):
        issued = by.issue_cert("127.0.0.1")
        issued.private_key_and_cert_chain_pem.write_to_path(folder / "both.pem")
        by.cert_pem.write_to_path(folder / "ca.pem")

    issue(authority)
    both = folder / "both.pem"
    tls = {"certificate": both, "key": both, "client_ca": folder / "ca.pem"}
    server = own(KvsealWithAdmin(admin={"tls": tls})).start()
    laptop.env["KVSEAL_ADMIN_KEY"] = server.make_key("--role", "auditor")
    status = ("status", "--url", f"https://127.0.0.1:{server.admin.port}")
    trusted, known = ("--ca", "ca.pem"), ("--client-cert", "both.pem")
    laptop.run(*status, *trusted, *known)
    laptop.run(*status, *trusted, status=1)
    assert "certificate" in laptop.run(*status, *known, status=1).stderr
    laptop.run(*status, *trusted, *known, "--admin-key", "kvs_x", status=1)

    issue(trustme.CA())
    laptop.run(*status, *trusted, *known, status=1)
    server.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in server.log(), "the reload")
    laptop.run(*status, *trusted, *known)
