"""One key tree on three nodes, with real PostgreSQL and Vault. The engines are mocks that show
their salts, but for the last test."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness import ask, document, wait_for
from harness.fleet import Fleet
from harness.tiers import S3
from salted_mock import CHAT, IN_TIME_S, Mock, alerts, chat_in_time

TABLES = ("key_tree", "key_pages", "key_changes")  # a commit locks the first before the others


@pytest.fixture(name="fleet", scope="module")
def fleet_fixture():
    with ExitStack() as stack, Fleet("", tiers=(S3,), lease="60s") as fleet:
        for name in "abc":
            engine = Mock(routes=(CHAT,))
            stack.callback(engine.close)
            engine.start()
            fleet.add(name, models=[engine.entry()], tiers=[]).engine = engine
        fleet.start()
        yield fleet


def salt(node, key, user):
    mark = f"from-{user}-here"
    assert chat_in_time(node, key, mark, user=user).status == 200
    return node.engine.bodies_with(mark)[-1]["cache_salt"]


def erase(node, scope):
    node.run("erase", scope, "-o", node.folder / (scope.replace("/", "-") + ".jws"))


def tree_state(node):
    return node.json("status")["keys"]["state"]


def named_roots(fleet):
    ((names,),) = fleet.sql("SELECT convert_from(root_names, 'UTF8')::json::jsonb FROM key_tree")
    return {cell["name"] for cell in json.loads(names)["cells"] if cell}


def test_first_requests_on_all_nodes_at_once_agree(fleet):
    key = fleet.nodes[0].key("acme/app")
    numbers, salts = itertools.count(), []

    def race():
        """A round counts only if it was too quick for any request to have been repeated."""
        users, began = [f"u{next(numbers)}" for _ in "12"], time.monotonic()
        with ThreadPoolExecutor(6) as pool:
            asked = [[pool.submit(salt, node, key, user) for node in fleet.nodes] for user in users]
        rows = [{each.result() for each in row} for row in asked]
        if time.monotonic() - began < IN_TIME_S:
            salts.extend(rows)
        return len(salts) == 8

    wait_for(race, "eight users' first requests to be served in time")
    assert [len(row) for row in salts] == [1] * len(salts)
    assert len(set.union(*salts)) == len(salts)


def test_erasures_on_all_nodes_at_once_leave_one_new_root(fleet):
    a = fleet.nodes[0]
    key = a.key("bolt/app")
    before = {user: salt(a, key, user) for user in ("a", "b", "c", "spared")}
    old = fleet.mount.roots()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda node: erase(node, f"bolt/app/{node.name}"), fleet.nodes))
    assert fleet.mount.roots() == named_roots(fleet)
    assert len(named_roots(fleet) - old) == len(named_roots(fleet)) == 1
    for user, former in before.items():
        (now,) = {salt(node, key, user) for node in fleet.nodes}
        assert (now == former) == (user == "spared")


def test_a_database_that_lost_an_erasure_brings_nothing_back(fleet):
    a, b, c = fleet.nodes
    key = a.key("cove/app")
    erased = salt(a, key, "ann")
    assert salt(c, key, "ann") == erased
    c.stop()
    copies = "".join(f"CREATE TABLE old_{table} AS TABLE {table};" for table in TABLES)
    fleet.sql(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {copies} COMMIT")
    erase(a, "cove/app/ann")
    back = "".join(
        f"DELETE FROM {table}; INSERT INTO {table} TABLE old_{table};" for table in TABLES
    )
    fleet.sql(f"BEGIN; {back} UPDATE key_tree SET writer = 0; COMMIT")

    fleet.start()
    for node in fleet.nodes:
        wait_for(lambda node=node: tree_state(node) == "lost", "the tree to be lost")
        wait_for(lambda node=node: alerts(node, "keys-lost"), "the alert")
        assert len({erased, salt(node, key, "ann"), salt(node, key, "ann")}) == 3
    b.run("key", "reset")
    for node in fleet.nodes:
        wait_for(lambda node=node: tree_state(node) == "ok", "the new tree")
    (now,) = {salt(node, key, "ann") for node in fleet.nodes}
    assert now != erased


def test_a_partial_block_in_a_bucket_is_found_at_once_by_another_node(fleet):
    for node in fleet.nodes:
        node.stop()
    first, second = fleet.add("d"), fleet.add("e")
    for node in (first, second):
        node.start()
        node.becomes("leased")
    bucket, key, text = fleet.tiers[0], first.key("dune/app/ann"), document("bucket", 70)
    cold = ask(first.client(key), text, max_tokens=1)
    whole, partial = divmod(cold.prompt_tokens, 32)
    assert partial > 1
    wait_for(lambda: len(bucket.names()) > whole, "the blocks")
    wait_for(lambda: not first.json("status")["gateway"]["running"], "the saves")
    stored = set(bucket.names())
    assert ask(second.client(key), text, max_tokens=1).cached_tokens == cold.prompt_tokens - 1
    second.stop()
    assert set(bucket.names()) == stored
