"""Backups, and what restoring one does to an empty, a newer, a damaged and a foreign state."""

import contextlib
import hashlib
import shutil
import sqlite3
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import ROOT, Kvseal, ask, document

GOLDEN = ROOT / "tests/golden/backup-v1.kvsb"


@pytest.fixture
def node():
    with Kvseal(models=[]) as server:
        yield server


@pytest.fixture
def empty():
    with Kvseal(models=[]) as server:
        yield server


def entries(path):
    """A reader written from docs/formats.md."""
    data = path.read_bytes()
    assert data[:16] == b"kvseal-backup\r\n\x1a" and data[16:20] == struct.pack("<I", 1)
    assert data[-32:] == hashlib.sha256(data[:-32]).digest()
    at, found = 28, {}
    while at < len(data) - 32:
        (length,) = struct.unpack_from("<I", data, at)
        name, size = struct.unpack_from(f"<{length}sQ", data, at + 4)
        at += 12 + length + size
        found[name.decode()] = data[at - size : at]
    return found


def pack(found):
    data = b"kvseal-backup\r\n\x1a" + struct.pack("<IQ", 1, 0)
    for name, contents in found.items():
        data += struct.pack(f"<I{len(name)}sQ", len(name), name.encode(), len(contents)) + contents
    return data + hashlib.sha256(data).digest()


def back_up(server, name="saved.kvsb"):
    server.run("backup", name)
    return server.folder / name


def key_ids(server):
    return {key["id"] for key in server.json("key", "list")["keys"]}


def make_key(server, scope):
    return server.json("key", "create", scope)["id"]


def files(server):
    paths = [path for path in server.state.rglob("*") if path.is_file() and path.name != "lock"]
    return {path: path.read_bytes() for path in paths}


def rows(database, table):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        return connection.execute(f"SELECT * FROM {table}").fetchall()


def lose_database(server):
    for path in server.state.glob("kvseal.db*"):
        path.unlink()


def test_a_running_server_is_restored_on_an_empty_machine(kvseal):
    alice, text = kvseal.key("a/p/alice"), document("contract")
    kvseal.key("a/p/bob")
    kvseal.run("policy", "set", "a/p", "concurrency=7")
    ask(kvseal.client(alice), text)
    usage = kvseal.json("usage")
    kvseal.run("erase", "a/p/bob", "-o", "bob.jws")
    before = kvseal.records()
    saved = back_up(kvseal)

    assert saved.stat().st_mode & 0o777 == 0o600
    assert {name.split("/")[0] for name in entries(saved)} == {
        "audit",
        "kvseal.db",
        "signing-keys.json",
    }
    root = (kvseal.state / "root").read_bytes()
    secrets = [root[at + 12 : at + 44] for at in (0, 4096) if any(root[at : at + 76])]
    secrets += [page[4:36] for _, page, _ in rows(kvseal.state / "kvseal.db", "key_pages")]
    assert len(secrets) >= 4 and not any(secret in saved.read_bytes() for secret in secrets)

    with Kvseal() as new:
        assert "--keys revoke" in new.run("restore", saved, status=1).stderr
        assert not files(new)
        done = new.json("restore", saved, "--keys", "keep")
        assert (done["state"], done["keys_in_force"], done["log"]) == ("restored", 1, "restored")
        new.start()
        assert new.json("usage") == usage and new.json("trust") == kvseal.json("trust")
        assert new.json("policy", "show", "a/p") == kvseal.json("policy", "show", "a/p")
        assert key_ids(new) == key_ids(kvseal)
        assert ask(new.client(alice), text).cached_tokens == 0
        # The old server runs on, and may have logged more before or after the backup.
        (restore,) = new.records("restore")
        kept = new.records()[: restore["seq"]]
        assert len(kept) >= len(before) and kept == kvseal.records()[: len(kept)]
        assert new.json("audit", "verify")["origin"] != kvseal.json("audit", "verify")["origin"]


def test_a_backup_taken_during_writes_holds_every_key_that_its_log_records(node, empty):
    node.start("/live")
    with ThreadPoolExecutor(2) as pool:
        writes = [pool.submit(node.key, f"a/p/{number}") for number in range(30)]
        writes[5].result()
        saved = back_up(node)
    empty.run("restore", saved, "--keys", "keep")
    logged = {record["key_id"] for record in empty.records("key-create")}
    assert logged and logged <= key_ids(empty)


def test_keys_that_may_have_been_revoked_can_all_be_replaced(node, empty):
    node.key("a/p/alice")
    done = empty.json("restore", back_up(node), "--keys", "revoke")
    assert (done["keys_in_force"], done["keys_revoked"]) == (0, 1) and not key_ids(empty)
    old, new = node.json("trust")["keys"], empty.json("trust")["keys"]
    assert new[:2] == old and len(new) == 4
    empty.run("audit", "verify")


def test_a_newer_state_keeps_all_that_it_has_and_knows(node):
    alice, bob, _ = (make_key(node, f"a/p/{name}") for name in ("alice", "bob", "carol"))
    node.run("policy", "set", "a/p", "concurrency=7")
    node.run("policy", "set", "a/q", "reuse=project")
    saved = back_up(node)
    node.run("key", "revoke", bob)
    node.run("erase", "a/p/carol", "-o", "carol.jws")
    dave = make_key(node, "a/p/dave")
    node.run("policy", "set", "a/p", "concurrency=3")
    node.run("policy", "unset", "a/q", "reuse")
    node.run("rotate")
    before = files(node)
    assert node.json("restore", saved, "--keys", "keep")["state"] == "unchanged"
    assert files(node) == before

    shutil.rmtree(node.state / "audit")
    trust = node.json("trust")
    done = node.json("restore", saved, "--keys", "keep")
    assert (done["added"], done["log"]) == ({}, "restored")
    assert [row[4] for row in rows(node.state / "kvseal.db", "policies")] == [b"3"]
    assert key_ids(node) == {alice, dave} and node.json("trust") == trust
    assert "a/p/dave" in node.run("key", "list").stdout


def test_lost_signing_keys_come_back_and_the_log_stays(node):
    node.key("a/p")
    saved = back_up(node)
    node.key("a/q")
    log = node.records()
    (node.state / "signing-keys.json").unlink()
    assert node.json("restore", saved, "--keys", "keep")["log"] == "kept"
    assert node.records()[:-1] == log


def test_holds_and_certificates_come_back(node, empty):
    node.key("a/p/alice"), node.key("b/p")
    node.run("erase", "a/p/alice", "-o", "alice.jws")
    node.run("hold", "set", "b", "--reason", "a dispute")
    empty.run("restore", back_up(node), "--keys", "keep")
    assert empty.json("cert", "list") == node.json("cert", "list")
    assert "legal hold" in empty.run("erase", "b", "--yes", "-o", "b.jws", status=1).stderr


def test_a_surviving_log_keeps_revoked_and_erased_keys_out(node):
    scopes = ["a/p/alice", "a/p/bob", "a/q", "a/q/carol", "b/p"]
    alice, bob, project, _, _ = (make_key(node, scope) for scope in scopes)
    saved = back_up(node)
    node.run("key", "revoke", bob)
    node.run("erase", "a/q/carol", "-o", "carol.jws")
    node.run("erase", "b", "-o", "b.jws", "--yes")
    lose_database(node)
    node.run("restore", saved, status=1)
    assert node.json("restore", saved, "--keys", "keep")["keys_revoked"] == 3
    assert key_ids(node) == {alice, project}


def test_an_older_state_learns_the_revocations_of_a_newer_backup(node, empty):
    alice, bob = make_key(node, "a/p/alice"), make_key(node, "a/p/bob")
    shutil.copytree(node.state, empty.state)
    node.run("key", "revoke", bob)
    assert empty.json("restore", back_up(node))["log"] == "restored"
    assert key_ids(empty) == {alice}


def test_an_older_state_with_the_same_keys_learns_holds_and_says_that_it_was_older(node, empty):
    node.key("a/p/alice")
    shutil.copytree(node.state, empty.state)
    node.run("hold", "set", "a/p/alice")
    assert "Repeat the erasures" in empty.run("restore", back_up(node)).stderr
    assert empty.records()[-1]["was_older"]
    assert "legal hold" in empty.run("erase", "a/p/alice", "-o", "alice.jws", status=1).stderr


def test_a_damaged_log_is_set_aside_and_a_damaged_database_is_left(node):
    alice = make_key(node, "a/p/alice")
    saved = back_up(node)
    (node.state / "audit/checkpoint").write_text("damaged")
    assert "no backup was taken" in node.run("backup", "later", status=1).stderr
    assert node.json("restore", saved)["log"] == "restored"
    (aside,) = node.state.glob("audit-replaced-*")
    assert (aside / "checkpoint").read_text() == "damaged" and key_ids(node) == {alice}

    (node.state / "kvseal.db").write_text("damaged" * 1000)
    before = files(node)
    assert "move it aside" in node.run("restore", saved, "--keys", "keep", status=1).stderr
    assert files(node) == before


def test_under_a_running_server_a_restore_waits_for_the_next_start(node):
    alice, bob = make_key(node, "a/p/alice"), make_key(node, "a/p/bob")
    saved = back_up(node)
    shutil.rmtree(node.state)
    node.start("/live")
    assert node.json("restore", saved, "--keys", "keep")["state"] == "staged"
    assert "another restore waits" in node.run("restore", saved, status=1).stderr
    assert not key_ids(node)
    carol = make_key(node, "a/p/carol")
    shutil.copytree(node.state / "restore", node.folder / "staged")
    node.stop()
    node.start("/live")
    assert key_ids(node) == {alice, bob, carol} and not (node.state / "restore").exists()

    # As after a crash just before the end.
    node.run("key", "revoke", bob)
    node.stop()
    (node.folder / "staged").rename(node.state / "restore")
    assert key_ids(node) == {alice, carol}
    node.run("audit", "verify")


def test_another_deployments_backup_is_refused(node, empty):
    node.key("a/p"), empty.key("b/p")
    before = files(empty)
    said = empty.run("restore", back_up(node), "--keys", "keep", status=1).stderr
    assert "another deployment" in said and files(empty) == before


def test_a_backup_replaces_no_file(node):
    node.key("a/p")
    assert "replaces nothing" in node.run("backup", "kvseal.yaml", status=1).stderr
    assert "cannot write" in node.run("backup", "absent/saved", status=1).stderr


def test_damaged_and_newer_backups_are_refused(empty):
    data, found = GOLDEN.read_bytes(), entries(GOLDEN)
    segment, database = "audit/0000000000000000.jsonl", found["kvseal.db"]
    for contents, cause in [
        (b"", "empty"),
        (data[:-1], "cut short"),
        (data[:500] + bytes([data[500] ^ 1]) + data[501:], "damaged"),
        (data.replace(b"\r\n", b"\n"), "not a backup"),
        (data[:16] + b"\2" + data[17:], "newer kvseal"),
        (pack(found | {"kvseal.db": database[:62] + b"\1" + database[63:]}), "newer kvseal"),
        (pack(found | {"kvseal.db": database[:5000]}), "database"),
        (pack(found | {segment: found[segment].replace(b"acme", b"acne")}), "does not verify"),
        (pack(found | {"root": b""}), "no backup has"),
        (pack(found | {"audit/../../outside": b""}), "no backup has"),
    ]:
        (empty.folder / "bad").write_bytes(contents)
        said = empty.run("restore", "bad", "--keys", "keep", status=1).stderr
        assert "nothing was restored" in said and cause in said
        assert [path.name for path in empty.state.iterdir()] == ["lock"]


def test_the_golden_backup_restores(empty):
    done = empty.json("restore", GOLDEN, "--keys", "keep")
    assert done["added"] == {"credentials": 2, "policies": 1} and done["keys_in_force"] == 1
    kinds = [record["kind"] for record in empty.records()]
    assert kinds[0] == "key-create" and kinds[-1] == "restore"
