"""Erasure from end to end: who goes cold, what old copies still open, and the certificate."""

import base64
import shutil

import openai
import pytest
from jwcrypto import jwk, jws

from erasure_rig import named
from harness import ask, document

TEXT = document("contract")


def is_warm(client):
    reply = ask(client, TEXT)
    assert reply.cached_tokens in (0, reply.prompt_tokens - 1)
    return reply.cached_tokens > 0


@pytest.mark.parametrize(
    ("erased", "cold"),
    [("a/p/u/s", 1), ("a/p/u", 2), ("a/p", 3), ("a", 4)],
)
def test_each_level_erases_what_is_inside_and_nothing_else(serve, erased, cold):
    server = serve(cache={"reuse": "session"})
    scopes = ["a/p/u/s", "a/p/u/t", "a/p/v/s", "a/q/u/s", "b/p/u/s"]

    def warm(scope):
        org, project, user, session = scope.split("/")
        return is_warm(named(server, server.key(f"{org}/{project}"), user, session))

    assert [warm(scope) for scope in scopes] == [False] * len(scopes)
    server.run("erase", erased, "--yes", "-o", "erased.jws")
    assert [warm(scope) for scope in scopes] == [index >= cold for index in range(len(scopes))]


def test_erasing_a_user_takes_the_wider_scope_that_they_used(serve):
    server = serve(cache={"reuse": "project"})
    alice, bob, carol = map(server.user, ["a/p/alice", "a/p/bob", "a/q/carol"])
    assert [is_warm(client) for client in (alice, bob, carol)] == [False, True, False]
    server.run("erase", "a/p/alice", "-o", "alice.jws")
    with pytest.raises(openai.AuthenticationError):
        is_warm(alice)
    assert [is_warm(client) for client in (bob, bob, carol)] == [False, True, True]


def put_back(state, copy, keep):
    for path in state.iterdir():
        if path.name not in keep:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.copytree(copy, state, dirs_exist_ok=True, ignore=lambda *_: keep)


@pytest.mark.single_node
def test_an_older_copy_opens_nothing_of_the_erased_user_with_todays_root(kvseal):
    key = kvseal.key("acme/app")
    alice, bob = named(kvseal, key, "alice"), named(kvseal, key, "bob")
    assert [is_warm(alice), is_warm(bob)] == [False, False]
    kvseal.stop()
    before = shutil.copytree(kvseal.state, kvseal.folder / "before")
    kvseal.start()
    kvseal.run("erase", "acme/app/alice", "-o", "alice.jws")
    kvseal.stop()

    def warm_with_all_but(*todays):
        kvseal.stop()
        put_back(kvseal.state, before, todays)
        kvseal.start()
        return is_warm(alice), is_warm(bob)

    everything_but_blocks = {path.name for path in kvseal.state.iterdir()} - {"blocks"}
    assert warm_with_all_but(*everything_but_blocks) == (False, True)
    assert warm_with_all_but("root") == (False, False)
    # The control: with the root of that time too, the copy is whole.
    assert warm_with_all_but() == (True, True)


def test_the_certificate_verifies_offline_and_with_a_stock_library(kvseal):
    assert not is_warm(kvseal.user("acme/app/alice"))
    kvseal.run("erase", "acme/app/alice", "-o", "alice.jws")
    trust = kvseal.run("trust").stdout
    (kvseal.folder / "trust.json").write_text(trust)
    export = kvseal.run("audit", "export").stdout
    kvseal.stop()
    shutil.rmtree(kvseal.state)
    (kvseal.folder / "kvseal.yaml").unlink()

    certificate = (kvseal.folder / "alice.jws").read_text().strip()
    token = jws.JWS.from_jose_token(certificate)
    token.verify(jwk.JWKSet.from_json(trust).get_key(token.jose_header["kid"]), alg="ES256")
    assert b"key-destroyed" in token.payload
    assert b"alice" not in token.payload
    kvseal.run("verify", "alice.jws", "--trust", "trust.json")

    head, _, signature = certificate.split(".")
    claims = base64.urlsafe_b64encode(token.payload.replace(b"acme", b"emca")).decode().rstrip("=")
    (kvseal.folder / "changed.jws").write_text(f"{head}.{claims}.{signature}")
    kvseal.run("verify", "changed.jws", "--trust", "trust.json", status=1)

    for text, status in ((export, 0), (export.replace('"erasure"', '"nothing"'), 1)):
        (kvseal.folder / "log.jsonl").write_text(text)
        kvseal.run("audit", "verify", "log.jsonl", "--trust", "trust.json", status=status)


def test_the_log_names_a_user_by_a_pseudonym_that_erasure_unlinks(kvseal):
    alice = named(kvseal, kvseal.key("acme/app"), "alice")
    ask(alice, "one")
    ask(alice, "two")
    kvseal.run("erase", "acme/app/alice", "-o", "alice.jws")
    ask(alice, "three")
    first, second, third = (record["user"] for record in kvseal.records("request"))
    assert first == second != third
    kvseal.run("audit", "verify")
