"""The forms of `kvseal erase`: a person, a list, a dry run, a question, an unknown name."""

import hashlib
import hmac
import json
import os
import pty
import struct
import subprocess

import pytest

from erasure_rig import claims_of, in_state, is_warm, named, owners, verify
from harness import KVSEAL

EVERYONE = ["acme/chat/alice", "acme/chat/bob", "acme/mail/u%2F1041", "other/chat/alice"]
PERSON = ("erase", "--org", "acme", "--ref", "DSR-17", "-o", "c.jws", "--person")


@pytest.fixture
def site(configure):
    """With no server."""
    server = configure()
    for scope in EVERYONE:
        server.key(scope)
    return server


def test_a_person_goes_from_every_project_of_one_org(serve):
    server = serve()
    scopes = ["a/p/alice", "a/p/u-1041", "a/q/alice", "a/p/bob", "b/p/alice"]
    keys = {project: server.key(project) for project in ("a/p", "a/q", "b/p")}
    clients = [named(server, keys[scope[:3]], scope[4:]) for scope in scopes]
    assert not any(map(is_warm, clients))
    person = ("--org", "a", "--person", "alice", "u-1041", "--ref", "DSR-17")
    done = server.json("erase", *person, "-o", "c.jws")
    assert (sorted(done["scopes"]), done["generations_destroyed"]) == (scopes[:3], 3)
    assert list(map(is_warm, clients)) == [False, False, False, True, True]
    assert len(server.records("erasure")) == 1


def test_a_generation_that_a_persons_users_share_counts_once(serve):
    server = serve(cache={"reuse": "org"})
    clients = [server.user(scope) for scope in ("a/p/alice", "a/p/al", "a/q/al", "a/q/bob")]
    assert list(map(is_warm, clients)) == [False, True, True, True]
    done = server.json("erase", "--org=a", "--person", "alice", "al", "--ref=7", "-o", "c.jws")
    assert (done["generations_destroyed"], done["keys_revoked"], done["also_cold"]) == (1, 3, "org")
    assert not is_warm(clients[3])


def test_only_the_secret_matches_names_to_the_certificate(site):
    site.run(*PERSON, "alice", "--person", "u/1041")
    assert owners(site) == ["acme/chat/bob", "other/chat/alice"]
    secret = (site.folder / "c.jws.secret").read_text()
    token = (site.folder / "c.jws").read_text()
    for text in "alice", "u/1041", secret:
        assert not in_state(site, text)
        assert text not in json.dumps(claims_of(token))

    def match(*names, secret="c.jws.secret", status):
        return verify(site, "c.jws", "--secret", secret, "--person", *names, status=status)

    assert '"alice": erased in 1' in match("alice", "u%2F1041", status=0).stdout
    assert '"bob": NOT erased' in match("alice", "bob", status=1).stdout
    assert json.loads(match("Alice", "--json", status=1).stdout)["valid"] is False

    fields = b"".join(struct.pack("<I", len(x)) + x for x in (b"kvseal person", b"acme", b"alice"))
    tag = hmac.new(bytes.fromhex(secret), fields, hashlib.sha256).hexdigest()
    assert claims_of(token)["erasure"]["person"]["names"][0] == {"tag": tag, "users": 1}

    site.run(*PERSON, "bob")
    assert "another certificate" in match("bob", secret="c.jws.1.secret", status=1).stderr
    verify(site, "c.jws.1", "--secret", "c.jws.1.secret", "--person", "alice")


def test_one_mistyped_name_of_a_person_does_not_pass(site):
    done = site.run(*PERSON, "alice", "Bob", status=1)
    assert 'No key exists for "Bob"; did you mean "bob"?' in done.stdout
    assert "acme/chat/alice" not in owners(site)
    assert "no key existed for 1" in verify(site, "c.jws").stdout
    shown = verify(site, "c.jws", "--secret", "c.jws.secret", "--person", "Bob", status=1)
    assert "NOT erased; no key existed" in shown.stdout


@pytest.mark.parametrize(
    ("words", "typo"),
    [
        (("erase", "acme/chat/Alicia", "-o", "c.jws"), "Alicia"),
        (("erase", "alicia@example.com/chat", "--yes", "-o", "c.jws"), "alicia@"),
        ((*PERSON, "Alicia"), "Alicia"),
    ],
)
def test_an_unknown_name_gets_a_statement_that_is_no_certificate(site, words, typo):
    failure = site.json(*words, status=1)
    assert failure["error"]["code"] == "not-found"
    assert [path.name for path in site.folder.glob("c.jws*")] == ["c.jws.no-key"]
    assert (site.folder / "c.jws.no-key").read_text() == failure["statement"]
    assert "erasure" not in claims_of(failure["statement"])

    shown = verify(site, "c.jws.no-key", "--html", "page.html", status=1)
    assert typo in shown.stdout
    assert "not a certificate of erasure, but a genuine statement" in shown.stderr
    assert "This is not a certificate of erasure" in (site.folder / "page.html").read_text()
    result = json.loads(verify(site, "c.jws.no-key", "--json", status=1).stdout)
    assert (result["valid"], "claims" in result) == (False, False)

    assert [record["kind"] for record in site.records("no-key", "erasure")] == ["no-key"]
    assert not in_state(site, typo)
    assert site.json("cert", "list")["certificates"] == []
    assert owners(site) == EVERYONE


def test_a_dry_run_tells_what_the_erasure_then_does(kvseal):
    alice, bob = kvseal.user("acme/app/alice"), kvseal.user("acme/app/bob")
    assert [is_warm(alice), is_warm(bob)] == [False, False]
    told = kvseal.json("erase", "acme/app", "--dry-run", "-o", "c.jws")
    assert "Would erase acme/app." in kvseal.run("erase", "acme/app", "--dry-run").stdout
    kvseal.run("erase", "acme/app/carol", "--dry-run", status=1)
    assert is_warm(alice)
    assert not kvseal.records("erase-request", "erasure", "no-key")
    assert not list(kvseal.folder.glob("c.jws*"))
    done = kvseal.json("erase", "acme/app", "--yes", "-o", "c.jws")
    for count in "generations_destroyed", "keys_revoked":
        assert told[count] == done[count] == 2


def on_terminal(server, typed, *words):
    ours, theirs = pty.openpty()
    try:
        os.write(ours, typed.encode())
        command = [KVSEAL, *words]
        return subprocess.run(
            command, cwd=server.folder, stdin=theirs, capture_output=True, text=True, check=False
        )
    finally:
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize("scope", ["acme", "acme/chat"])
def test_a_project_or_org_is_asked_about(site, scope):
    words = ("erase", scope, "-o", "c.jws")
    assert "add --yes" in site.run(*words, status=2).stderr
    for typed in "y\n", "\n", "\x04":
        refused = on_terminal(site, typed, *words)
        assert (refused.returncode, f"Would erase {scope}." in refused.stderr) == (1, True)
    assert owners(site) == EVERYONE
    assert on_terminal(site, f"{scope}\n", *words).returncode == 0
    assert "acme/chat/bob" not in owners(site)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--org", "acme", "--yes"), "go together"),
        (("--org", "acme", "alice", "--yes"), "go together"),
        (("--org", "acme", "--person", "alice"), "--ref TICKET"),
        (("--org", "acme/chat", "--person", "alice", "--ref", "7"), "an org alone"),
        (("--org", "acme", "--person", "alice", "--ref", "for Alice"), "holds a name"),
        (("--org", "acme", "--person", "alice", "alice", "--ref", "7"), "are the same"),
        (("acme/chat/alice", "--ref", "7\n8"), "control character"),
        (("acme/chat/alice", "Lee"), "put quotes"),
        (("acme/chat/alice", "--from", "list"), "the file alone"),
    ],
)
def test_a_doubtful_command_erases_nothing(site, words, said):
    done = site.run("erase", *words, "-o", "c.jws", status=None)
    assert (done.returncode != 0, said in done.stderr) == (True, True), done.stderr
    assert owners(site) == EVERYONE


def test_a_list_goes_on_past_an_unknown_name_and_a_hold(site):
    site.run("hold", "set", "other")
    lines = ["acme/chat", "acme/chat/nobody", "other/chat/alice", "acme/chat/alice"]
    (site.folder / "list.txt").write_text("\r\n".join(lines), encoding="utf-16")
    words = ("erase", "--from", "list.txt", "-o", "out", "--ref", "HR-3")

    def results(*more):
        return [each["result"] for each in site.json(*words, *more, status=1)["results"]]

    assert results("--dry-run") == ["would-erase", "no-key", "held", "would-erase"]
    assert "add --yes" in site.run(*words, status=2).stderr
    assert "whole project acme/chat." in on_terminal(site, "no\n", *words).stderr
    assert owners(site) == EVERYONE
    assert results("--yes") == ["erased", "no-key", "held", "erased"]
    assert owners(site) == EVERYONE[2:]
    assert sorted(os.listdir(site.folder / "out")) == [
        "line-1.jws",
        "line-2.jws.no-key",
        "line-4.jws",
    ]
    assert "Reference: HR-3" in verify(site, "out/line-4.jws").stdout


def test_a_list_with_a_bad_line_erases_nothing(site):
    (site.folder / "list.csv").write_text("org,project,user\nacme,chat,alice\nacme,mail,\n")
    done = site.run("erase", "--from", "list.csv", "-o", "out", "--yes", status=1)
    assert "list.csv:3: the user name is empty" in done.stderr
    assert owners(site) == EVERYONE
