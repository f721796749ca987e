"""Logs shipped to PostgreSQL: read from any node, proof against the database's writer, pruned."""

import json
import shutil
from contextlib import ExitStack

import pytest

import log_files
from harness import Kvseal, Postgres, wait_for
from root_keepers import Vault


class Nodes:
    def __init__(self, stack, postgres, vault):
        self.stack, self.postgres = stack, postgres
        self.url, self.mount = postgres.database(), vault.mount()

    def add(self, name):
        fleet = {"node": name, "lease": "2s"}
        node = self.stack.enter_context(Kvseal(state=self.url, fleet=fleet, models=[], tiers=[]))
        node.settings["root"] = self.mount.settings(node)
        node.write_settings()
        return node

    def sql(self, statements):
        return self.postgres.sql(self.url, statements)


@pytest.fixture(scope="module")
def servers():
    with Postgres().start() as postgres, Vault().start() as vault:
        yield postgres, vault


@pytest.fixture
def nodes(servers):
    with ExitStack() as stack:
        yield Nodes(stack, *servers)


def kinds(node, *words):
    return [record["kind"] for record in node.exported(*words)]


def origin(node):
    return (node.state / "audit/checkpoint").read_text().split()[0]


@pytest.fixture(scope="module")
def departed(servers):
    """Node `a` runs, and has witnessed `b`, which is gone with its folder and left three parts."""
    with ExitStack() as stack:
        nodes = Nodes(stack, *servers)
        a, b = nodes.add("a"), nodes.add("b")
        b.key("acme/web/ann")
        b.run("rotate")
        b.run("erase", "acme/web/ann", "-o", a.folder / "ann.cert")
        gone = origin(b)
        shutil.rmtree(b.state)
        a.start("/live")
        wait_for(lambda: "log-witness" in kinds(a), "a witness")
        log_files.save(a, "trust.json", "trust")
        tables = ("logs", "log_parts", "log_keys")
        rows = f"WHERE origin = '{gone}'"
        nodes.sql("".join(f"CREATE TABLE kept_{t} AS SELECT * FROM {t} {rows};" for t in tables))
        undo = "".join(
            f"DELETE FROM {t} {rows}; INSERT INTO {t} SELECT * FROM kept_{t};" for t in tables
        )
        yield nodes, a, gone, undo


def test_a_departed_nodes_log_and_certificate_verify_from_another(departed):
    _, a, gone, _ = departed
    a.run("verify", "ann.cert", "--trust", "trust.json")
    export = log_files.save(a, "b.jsonl", "audit", "export", "--node", "b")
    offline = a.json("audit", "verify", "b.jsonl", "--trust", "trust.json")
    assert (offline["origin"], offline["records"]) == (gone, export.count("\n") - 1)
    assert kinds(a, "--node", gone, "--kind", "erasure") == ["erasure"]
    assert "erasure" not in kinds(a)
    assert a.exported("--node", "b", "--start", 2)[0]["seq"] == 2

    logs = a.json("audit", "verify", "--trust", "trust.json", "--since", "b.jsonl")["logs"]
    assert [log["node"] for log in logs] == ["b", "a"]
    assert a.json("audit", "verify", "--node", "b")["records"] == offline["records"]
    assert "no node or log" in a.run("audit", "verify", "--node", "c", status=1).stderr


FIRST = "UPDATE log_parts SET {} WHERE origin = :log AND first_record = 0;"
LAST = "(SELECT max(end_record) FROM log_parts WHERE origin = :log)"
DROP_LAST = f"DELETE FROM log_parts WHERE origin = :log AND end_record = {LAST};"
SET_BACK = (
    "UPDATE logs SET (records, checkpoint) = (SELECT end_record, checkpoint FROM log_parts"
    " WHERE origin = :log AND first_record = 0) WHERE origin = :log;"
)
DROP_FIRST = "DELETE FROM log_parts WHERE origin = :log AND first_record = 0;"
DAMAGE = {
    "edited": (FIRST.format("lines = overlay(lines PLACING '1' FROM 18)"), "record 0 was changed"),
    "emptied": (FIRST.format("lines = ''"), "cut short"),
    "unsigned": (FIRST.format("checkpoint = ''"), "not the ones that the node signed"),
    "first dropped": (DROP_FIRST, "record 0 is missing"),
    "last dropped": (DROP_LAST, "rows were deleted"),
    "passed off as pruned": (
        DROP_FIRST + "UPDATE logs SET first_kept = (SELECT min(first_record) FROM log_parts"
        " WHERE origin = :log) WHERE origin = :log;",
        "does not say that they were pruned",
    ),
    "passed off as retired": (
        "UPDATE logs SET retirement = origin || '\\x0a' || checkpoint WHERE origin = :log;",
        "no node has signed that",
    ),
    "checkpoint set back": (SET_BACK, "set back"),
    "all set back": (
        SET_BACK + "DELETE FROM log_parts WHERE origin = :log AND first_record > 0;",
        "against what another node kept",
    ),
    "deleted": ("DELETE FROM logs WHERE origin = :log;", "deleted whole"),
    "keys deleted": ("DELETE FROM log_keys WHERE origin = :log;", "not signed by a trusted key"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_in_the_database_is_found(departed, damage):
    nodes, a, gone, undo = departed
    statements, message = DAMAGE[damage]
    nodes.sql(statements.replace(":log", f"'{gone}'"))
    try:
        refusal = a.run("audit", "verify", status=1).stderr
    finally:
        nodes.sql(undo)
    assert message in refusal and gone in refusal


def test_keys_from_the_database_do_not_pass_for_the_verifiers_own(departed):
    _, a, gone, _ = departed
    own = json.loads((a.state / "signing-keys.json").read_text())["keys"]
    public = [{name: key[name] for name in key if name != "d"} for key in own]
    (a.folder / "own.json").write_text(json.dumps({"keys": public}))
    a.run("audit", "verify", "--trust", "own.json", "--node", "a")
    assert gone in a.run("audit", "verify", "--trust", "own.json", status=1).stderr


def test_a_running_node_ships_again_what_the_database_lost(departed):
    nodes, a, _, _ = departed
    a.run("audit", "verify")
    nodes.sql(f"DELETE FROM logs WHERE origin = '{origin(a)}'")
    wait_for(lambda: "shipped-log-shortened" in a.log(), "the alert")
    assert kinds(a, "--node", "a")[:2] == kinds(a)[:2]
    a.run("audit", "verify")


def test_backup_and_restore_give_the_remedy(departed):
    for command in ("backup", "restore"):
        assert "pg_dump" in departed[1].run(command, "file", status=1).stderr


def test_a_node_that_lost_its_folder_has_two_logs_and_an_old_copy_is_refused(nodes):
    a = nodes.add("a")
    a.key("acme/web")
    first = origin(a)
    shutil.copytree(a.state, a.folder / "snapshot")
    a.key("acme/api")
    shutil.rmtree(a.state)
    a.key("acme/app")
    logs = a.json("audit", "verify", "--node", "a")["logs"]
    assert [log["origin"] for log in logs] == [first, origin(a)]
    assert first in a.run("audit", "export", "--node", "a", status=1).stderr
    assert kinds(a, "--node", first).count("key-create") == 2

    shutil.rmtree(a.state)
    (a.folder / "snapshot").rename(a.state)
    assert "a copy or an older snapshot" in a.run("key", "list", status=1).stderr


def test_pruning_reaches_the_database_and_the_logs_of_departed_nodes(nodes):
    a, b = nodes.add("a"), nodes.add("b")
    b.key("acme/web")
    log_files.append(a, [{"time": "2020-01-01T00:00:00.000Z", "kind": "x"}] * log_files.SEGMENT)
    hold = a.json("hold", "set", "acme", "--reason", "case 1")
    assert "legal hold" in a.run("audit", "prune", "--before", "0s", status=1).stderr
    a.run("hold", "release", hold["id"])
    pruned = a.json("audit", "prune", "--before", "0s")
    assert (pruned["records"], pruned["departed_logs"]) == (log_files.SEGMENT, 1)
    assert nodes.sql("SELECT min(first_record) FROM log_parts") == [[str(log_files.SEGMENT)]]
    log_files.save(a, "trust.json", "trust")
    logs = {log["node"]: log for log in a.json("audit", "verify", "--trust", "trust.json")["logs"]}
    assert logs["a"]["pruned"] == log_files.SEGMENT
    assert logs["b"]["pruned"] == logs["b"]["records"] == pruned["departed_records"]
    assert "key-create" in kinds(b, "--node", "b"), "it came back with its folder"


def test_the_documented_dump_restores_all_but_the_key_tree(nodes):
    a = nodes.add("a")
    a.key("acme/web")
    words = ("--exclude-table-data=key_*", "--no-owner", nodes.url)
    dump = nodes.postgres.client_program("pg_dump", *words)
    keys = a.json("key", "list")
    a.key("acme/later")
    nodes.url = a.settings["state"] = nodes.postgres.database()
    nodes.sql(dump)
    assert nodes.sql("SELECT count(*) FROM key_pages") == [["0"]]
    a.start("/live")
    assert a.json("key", "list") == keys
    assert a.json("status", status=None)["keys"]["state"] == "ok"
    assert kinds(a, "--node", "a").count("key-create") == 2
    a.run("audit", "verify")


def test_shipping_goes_on_after_the_database_was_away(nodes):
    a = nodes.add("a").start("/live")
    a.key("acme/web")
    nodes.postgres.crash()
    try:
        wait_for(lambda: "log-unshipped" in a.log(), "the alert")
    finally:
        nodes.postgres.start()
    arrived = "SELECT 1 FROM log_parts WHERE position('log-unshipped' IN lines) > 0"
    wait_for(lambda: nodes.sql(arrived), "the records")
    a.kill()
    nodes.add("b").run("audit", "verify", "--node", "a")
