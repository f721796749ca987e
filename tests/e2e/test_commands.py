"""The commands, with and without a server: usage, keys, erasure and status."""

import json
import re
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ask, document
from harness.paths import KVSEAL, ROOT


@pytest.fixture(params=["server", "no server"])
def either(request, configure):
    """A Kvseal without models, running or not: commands must behave alike."""
    kvseal = configure(models=[])
    return kvseal.start(ready="/live") if request.param == "server" else kvseal


def scopes(kvseal, *within):
    return [key["scope"] for key in kvseal.json("key", "list", *within)["keys"]]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ([], "no command given"),
        (["stauts"], 'did you mean "status"?'),
        (["key", "create", "acme"], "ORG/PROJECT/USER"),
        (["key", "create", "acme//alice"], "name"),
        (["erase", "acme"], "--output CERT"),
        (["init", "--modle", "a"], "did you mean --model?"),
    ],
)
def test_wrong_usage_exits_2(configure, words, advice):
    kvseal = configure()
    plain = kvseal.run(*words, status=2)
    assert plain.stdout == ""
    assert advice in plain.stderr
    assert advice in kvseal.json(*words, status=2)["error"]["message"]
    assert not kvseal.state.exists()


def test_every_command_has_help_and_a_place_in_the_manual(configure):
    kvseal = configure()
    assert kvseal.run("--version").stdout == f"kvseal {kvseal.json('--version')['version']}\n"
    listed = kvseal.json("--help")["help"].split("Commands:\n")[1].split("\n\n")[0]
    names = [line.split("  ")[1] for line in listed.splitlines()]
    assert {"serve", "key create", "audit checkpoint"} <= set(names)
    manual = (ROOT / "docs/commands.md").read_text().replace("\\|", "|")
    for name in names:
        usage = kvseal.run(*name.split(), "--help").stdout.splitlines()[0]
        assert f"`{usage.removeprefix('Usage: ')}`" in manual


def test_keys_are_made_listed_revoked_and_logged(either):
    alice = either.json("key", "create", "acme/chat/a%2Flice")
    project_key = either.run("key", "create", "acme/app").stdout.strip()
    either.key("globex/chat/bob")
    assert scopes(either, "acme") == ["acme/chat/a%2Flice", "acme/app"]
    assert alice["key"] not in either.run("key", "list").stdout

    either.run("key", "revoke", alice["id"])
    either.run("key", "revoke", project_key)
    assert scopes(either) == ["globex/chat/bob"]
    assert either.json("key", "revoke", alice["id"], status=1)["error"]["code"] == "not-found"

    either.kill()  # what was acknowledged is on disk already
    export = either.run("audit", "export").stdout
    assert (export.count('"key-create"'), export.count('"key-revoke"')) == (3, 2)
    for secret in (alice["key"], project_key, "Flice", "a/lice"):
        assert secret not in export + either.log()


def test_revocation_takes_effect_at_once(kvseal):
    gone, kept = (kvseal.json("key", "create", "acme/chat/alice") for _ in range(2))
    assert kvseal.request("GET", "/v1/models", key=gone["key"]).status == 200
    kvseal.run("key", "revoke", gone["id"])
    assert kvseal.request("GET", "/v1/models", key=gone["key"]).status == 401
    assert kvseal.request("GET", "/v1/models", key=kept["key"]).status == 200


def test_names_cannot_drive_a_terminal(configure):
    kvseal = configure()
    scope = "acme/chat/\u202eecila"
    made = kvseal.run("key", "create", scope)
    for shown in (
        made.stderr,
        *(kvseal.run("key", "list", *how).stdout for how in ([], ["--json"])),
    ):
        assert "\\u202eecila" in shown.lower()
    assert scopes(kvseal) == [scope]
    assert "\x1b" not in kvseal.run("\x1b[2J", status=2).stderr


def test_commands_at_once_all_succeed(either):
    wanted = [f"acme/chat/user{n}" for n in range(8)]
    with ThreadPoolExecutor(len(wanted)) as pool:
        list(pool.map(either.key, wanted))
    assert sorted(scopes(either)) == wanted


def test_erase_certifies_and_keeps_an_earlier_certificate(either):
    for user in ("alice", "bob", "carol"):
        either.key(f"acme/chat/{user}")
    first = either.json("erase", "acme/chat/alice", "-o", "cert.jws")
    either.run("erase", "acme/chat/bob", "-o", "cert.jws")
    assert first["keys_revoked"] == 1
    assert scopes(either) == ["acme/chat/carol"]
    assert (either.folder / "cert.jws.1").read_text() == first["certificate"]
    (either.folder / "trust.json").write_text(either.run("trust").stdout)
    for name in ("cert.jws", "cert.jws.1"):
        either.run("verify", name, "--trust", "trust.json")


@pytest.mark.parametrize("output", ["absent/cert.jws", "state"])
def test_erase_does_nothing_if_it_cannot_write_the_certificate(configure, output):
    kvseal = configure()
    kvseal.key("acme/chat/alice")
    assert (
        "nothing was erased" in kvseal.run("erase", "acme", "--yes", "-o", output, status=1).stderr
    )
    assert scopes(kvseal) == ["acme/chat/alice"]


def test_erase_does_nothing_without_room_for_the_certificate(configure):
    kvseal = configure(models=[]).start(ready="/live")
    kvseal.key("acme/chat/alice")
    done = subprocess.run(
        [KVSEAL, "erase", "acme", "--yes", "-o", "cert.jws", "--json"],
        cwd=kvseal.folder,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        check=False,
    )
    assert done.returncode == 1
    assert "nothing was erased" in json.loads(done.stdout)["error"]["message"]
    assert scopes(kvseal) == ["acme/chat/alice"]


def test_erase_of_an_unknown_name_fails_and_writes_no_certificate(either):
    either.key("acme/chat/alice")
    assert "alice" in either.run("erase", "acme/chat/Alice", "-o", "cert.jws", status=1).stderr
    assert [path.name for path in either.folder.glob("cert.jws*")] == ["cert.jws.no-key"]
    assert "lice" not in either.log()


def test_status_shows_proofs_tiers_and_refusals(kvseal):
    ask(kvseal.user("acme/chat/alice"), document(1))
    assert kvseal.request("GET", "/v1/models", key="wrong").status == 401
    assert kvseal.json("status")["healthy"] is True
    shown = kvseal.run("status").stdout
    for pattern in (
        r"/v1/chat/completions +open +isolated",
        r"disk +ok",
        r"1 refused as \w+.*: \w",
    ):
        assert re.search(pattern, shown)
    assert "alice" not in shown


def test_status_without_a_server_says_so(configure):
    kvseal = configure(models=[])
    assert "no server is running" in kvseal.run("status", status=1).stderr
    assert not kvseal.state.exists()
    assert kvseal.start(ready="/live").json("status")["healthy"] is False
    kvseal.kill()  # leaves its socket behind
    assert kvseal.json("status", status=1)["error"]["code"] == "unavailable"
