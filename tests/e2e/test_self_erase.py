"""A client erases its own session or user through the gateway."""

import socket

import pytest

from erasure_rig import claims_of, erase_own, is_warm, named, owners, verify
from harness import wait_for


@pytest.fixture
def idle(configure):
    return configure(models=[]).start(ready="/live")


def test_a_user_erases_a_session_and_then_itself_and_keeps_its_key(serve):
    server = serve(cache={"reuse": "session"})
    alice, bob = server.key("acme/app/alice"), server.key("acme/app/bob")
    sessions = [(alice, "one"), (alice, "two"), (bob, "one")]
    clients = [server.client(key, {"X-Kvseal-Session": name}) for key, name in sessions]
    assert not any(map(is_warm, clients))
    assert erase_own(server, alice, "session", session="one").status == 200
    assert list(map(is_warm, clients)) == [False, True, True]
    assert erase_own(server, alice, "session", session="One").json()["error"]["code"] == "no_key"

    done = erase_own(server, alice, "user", session="two").json()
    server.restart()
    assert list(map(is_warm, clients)) == [False, False, True]
    erasure = claims_of(done["certificate"])["erasure"]
    assert (erasure["level"], erasure["keys_revoked"], erasure["name_kept"]) == ("user", 0, True)
    assert erasure["requested_by"]["through"] == "gateway"
    (server.folder / "c.jws").write_text(server.run("cert", "get", done["id"]).stdout)
    verify(server, "c.jws")
    assert erasure["user"] not in [record["user"] for record in server.records("request")[-3:]]

    # What she has cached since can still be erased by her name.
    again = server.json("erase", "acme/app/alice", "-o", "c.jws")
    assert (again["generations_destroyed"], again["keys_revoked"]) == (2, 1)


def test_a_trusted_application_erases_the_user_that_it_names(kvseal):
    key, elsewhere = kvseal.key("acme/app"), kvseal.key("acme/other")
    clients = [named(kvseal, key, "alice"), named(kvseal, key, "bob"), kvseal.client(key)]
    assert not any(map(is_warm, clients))
    assert erase_own(kvseal, elsewhere, "user", "bob").status == 404
    assert erase_own(kvseal, key, "user").status == 400
    near = erase_own(kvseal, key, "user", "Alice")
    assert (near.status, b"alice" in near.body) == (404, False)
    assert erase_own(kvseal, key, "user", "alice").status == 200
    kvseal.run("erase", "acme/app/alice", "--dry-run", status=1)
    assert list(map(is_warm, clients)) == [False, True, True]


def test_what_is_not_plainly_asked_for_is_refused(idle):
    alice = idle.key("acme/app/alice")
    idle.key("acme/app/bob")
    admin = idle.json("key", "create", "--role", "operator")["key"]
    assert [erase_own(idle, key, "user").status for key in (None, "wrong", admin)] == [
        401,
        401,
        403,
    ]
    assert erase_own(idle, alice, "user", "bob").status == 403
    assert idle.request("GET", "/v1/erase", key=alice).status == 405
    for body in (
        b"",
        b"[]",
        b'{"level": "session", "level": "user"}',
        {"level": "project"},
        {"level": "session"},
        {"level": "user", "dry_run": True},
        {"level": "user", "user": "bob"},
    ):
        assert idle.request("POST", "/v1/erase", body, alice).status == 400, body
    assert idle.request("POST", "/v1/erase", b" " * 2000, alice).status == 413
    idle.run("policy", "set", "acme/app", "networks=192.0.2.0/24")
    assert erase_own(idle, alice, "user").status == 403
    assert not idle.records("erasure")
    idle.run("policy", "unset", "acme/app", "networks")
    assert erase_own(idle, alice, "user", "alice").status == 200


def until_limited(attempt):
    for count in range(2000):
        if (reply := attempt(count)).status == 429:
            assert int(reply.headers["Retry-After"]) > 0
            return count, reply.json()["error"]["message"]
    pytest.fail("it was never limited")


def test_users_and_projects_have_a_rate(idle):
    key, other = idle.key("acme/app"), idle.key("acme/other")
    own, said = until_limited(lambda _: erase_own(idle, key, "user", "mallory"))
    assert (own >= 10, "a user may" in said) == (True, True)
    rest, said = until_limited(lambda n: erase_own(idle, key, "user", f"u{n}"))
    assert (own + rest >= 60, "a project may" in said) == (True, True)
    assert erase_own(idle, other, "user", "mallory").status == 404


def test_an_erasure_goes_on_if_its_client_leaves(idle):
    key = idle.key("acme/app/alice")
    body = '{"level": "user"}'
    head = f"POST /v1/erase HTTP/1.1\r\nHost: x\r\nx-api-key: {key}\r\nContent-Length: {len(body)}"
    for sent in body[:5], body:
        with socket.create_connection(("127.0.0.1", idle.port)) as connection:
            connection.sendall(f"{head}\r\n\r\n{sent}".encode())
    assert len(wait_for(lambda: idle.json("cert", "list")["certificates"], "the certificate")) == 1
    assert owners(idle) == ["acme/app/alice"]
