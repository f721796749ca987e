"""Three nodes, each with its llama-server, on real PostgreSQL, Vault, Valkey and S3."""

import re
import secrets

import pytest

from erasure_rig import erase_own, is_warm, named
from harness import ask, document, wait_for
from harness.fleet import Fleet, outcomes
from test_preambles import PUBLIC, add, await_ready, cached
from test_responses import mark

BLOCK = 32
ALL = dict.fromkeys("abc", "acknowledged")


@pytest.fixture(name="shared", scope="module")
def shared_fixture():
    """No lease runs out by chance on a busy machine."""
    with Fleet(lease="60s") as fleet:
        yield fleet


@pytest.fixture(name="fleet")
def fleet_fixture(shared):
    shared.start()
    yield shared
    print(shared.log())


def saved(node, client, prompt):
    """Asks, and waits until the request's saves have ended."""
    reply = ask(client, prompt)
    wait_for(lambda: not node.status()["gateway"]["running"], "the saves")
    return reply


def places(erasure, name):
    return [(p["status"], p.get("nodes")) for p in erasure["places"] if p["name"] == name]


def test_a_conversation_is_warm_on_any_node_and_after_a_restart(fleet):
    a, b, c = fleet.nodes
    alice, stranger = a.key("acme/app/alice"), a.key("acme/other/alice")
    turns = [{"role": "user", "content": document("contract")}]

    def next_turn(node):
        before = len(fleet.tiers[0].names())
        reply = saved(node, node.client(alice), turns)
        blocks = before + (reply.prompt_tokens - reply.cached_tokens) // BLOCK
        wait_for(lambda: all(len(tier.names()) >= blocks for tier in fleet.tiers), "the blocks")
        turns.append({"role": "assistant", "content": "Noted."})
        turns.append({"role": "user", "content": document(len(turns), 70)})
        return reply

    first = next_turn(a)
    assert first.cached_tokens == 0
    second = next_turn(b)
    assert second.cached_tokens > first.prompt_tokens - 2 * BLOCK

    for node in fleet.nodes:
        node.stop()
    fleet.start()
    assert next_turn(c).cached_tokens > second.prompt_tokens - 2 * BLOCK
    assert ask(b.client(stranger), turns).cached_tokens == 0


def test_a_user_erased_through_a_third_node_is_cold_on_all(fleet):
    a, b, c = fleet.nodes
    app, own_key = a.key("bolt/app"), a.key("bolt/app/erin")
    texts = {node: document(node.name, 100) for node in fleet.nodes}
    for node, text in texts.items():
        for user in ("frank", "erin"):
            saved(node, named(node, app, user), text)
            assert is_warm(named(node, app, user), text)
    wait_for(lambda: is_warm(named(b, app, "erin"), texts[a]), "the blocks of another node")

    erasure = fleet.erase(c, "bolt/app/erin")
    assert outcomes(erasure) == ALL
    assert places(erasure, "engine tiny KV cache") == [("overwritten", ["a", "b", "c"])]
    for (node, text), entry in zip(texts.items(), erasure["nodes"], strict=True):
        assert not is_warm(named(node, app, "erin"), text)
        assert is_warm(named(node, app, "frank"), text)
        assert node.request("GET", "/v1/models", key=own_key).status == 401
        (record,) = [r for r in node.records("erasure-applied") if r["id"] == erasure["id"]]
        assert record["seq"] == entry["record"]

    answer = erase_own(b, app, "user", "frank")
    assert outcomes(fleet.verified(a, answer.json()["certificate"])) == ALL
    assert not is_warm(named(c, app, "frank"), texts[c])

    a.run("policy", "set", "bolt", "responses=exact")
    gus = {"X-Kvseal-User": "gus"}

    def answered_on_a_and_found_on_b():
        """A new question each time, so that b cannot find an answer of its own."""
        text = secrets.token_hex(4)
        marks = [mark(a, app, text, gus) for _ in range(2)]
        a.status()  # gives the save time to reach the shared tiers
        return [*marks, mark(b, app, text, gus)] == ["miss", "hit", "hit"] and text

    question = wait_for(answered_on_a_and_found_on_b, "a cached response of another node")
    assert places(fleet.erase(c, "bolt/app/gus"), "cached responses") == [("key-destroyed", None)]
    assert mark(b, app, question, gus) == "miss"


def test_a_purge_restarts_every_nodes_engine(fleet):
    a = fleet.nodes[0]
    a.key("cogs/app/gil")
    before = {node.engine_pid() for node in fleet.nodes}
    erasure = fleet.erase(a, "cogs/app/gil", "--purge-engines")
    assert places(erasure, "engine tiny heap") == [("engine-restarted", ["a", "b", "c"])]
    assert not before & {node.engine_pid() for node in fleet.nodes}


def test_a_preamble_reaches_every_node_and_leaves_them(fleet):
    a, b, c = fleet.nodes
    added = add(a, "dune")
    await_ready(b)
    assert cached(b, "dune/app/ann") == PUBLIC
    c.run("preamble", "remove", added["id"])
    assert b.json("preamble", "list")["preambles"] == []
    assert cached(b, "dune/app/bob") == 0


def test_a_warm_request_needs_no_database(fleet):
    a = fleet.nodes[0]
    client, text = a.user("echo/app/hal"), document("warm", 100)
    saved(a, client, text)
    with a.relay.stalled():
        assert is_warm(client, text)


@pytest.fixture(name="brief")
def brief_fixture(fleet):
    """Node c, with a lease that is soon over."""
    c = fleet.nodes[2]
    if c.settings["fleet"]["lease"] != "2s":
        c.settings["fleet"]["lease"] = "2s"
        c.restart()
    return c


def check_lapsed(erasure):
    assert outcomes(erasure) == ALL | {"c": "lease-expired"}
    engines = places(erasure, "engine tiny KV cache")
    assert sorted(name for _, names in engines for name in names) == ["a", "b"]
    assert places(erasure, "node memory and engines") == [("not-covered", ["c"])]


def check_return(c, client, text, erasure):
    """It clears its engine, and logs that, before it takes a lease."""
    c.becomes("leased")

    def since_erasure():
        seen = c.records("erasure-applied", "lease-regained")
        at = [record.get("id") for record in seen].index(erasure["id"])
        return [record["kind"] for record in seen[at:]]

    wait_for(lambda: "lease-regained" in since_erasure(), "the record")
    assert not is_warm(client, text)
    wait_for(lambda: is_warm(client, text), "caching to resume")


def test_a_node_paused_past_its_lease_opens_nothing_even_before_it_hears(fleet, brief):
    a, c = fleet.nodes[0], brief
    key, ida = a.key("fern/app"), {"X-Kvseal-User": "ida"}
    client, text = named(c, key, "ida"), document("paused", 100)
    wait_for(lambda: is_warm(client, text), "a hit")
    a.run("policy", "set", "fern", "responses=exact")
    wait_for(lambda: mark(c, key, "Hello", ida) == "hit", "a cached response")
    with c.relay.stalled():
        with c.paused():
            erasure = fleet.erase(a, "fern/app/ida")
        assert mark(c, key, "Hello", ida) == "bypass"
        assert not is_warm(client, text)
    check_lapsed(erasure)
    shown = a.run("verify", "verified.jws", "--trust", "trust.json", "--html", "page.html").stdout
    assert "c: lease-expired" in shown and "engine tiny KV cache (on a, b)" in shown
    assert "c lease-expired" in re.sub(r"(<[^>]*>)+", " ", (a.folder / "page.html").read_text())
    check_return(c, client, text, erasure)


def test_a_node_cut_off_serves_uncached_and_is_certified_as_lapsed(fleet, brief):
    a, b, c = fleet.nodes[0], fleet.nodes[1], brief
    client, text = named(c, a.key("gale/app"), "jo"), document("cut", 100)
    revoked = a.key("gale/app/kim")
    wait_for(lambda: is_warm(client, text), "a hit")
    with c.relay.cut():
        erasure = fleet.erase(b, "gale/app/jo")
        assert not is_warm(client, text) and not is_warm(client, text)
        a.run("key", "revoke", revoked)
        assert "PostgreSQL" in c.becomes("uncached")["problem"]
        wait_for(lambda: c.alerts("lease-lost"), "the alert")
        wait_for(lambda: a.standing()["nodes"][2]["state"] == "lapsed", "a to know")
        assert "cut off" in a.run("status").stdout
    check_lapsed(erasure)
    assert any("node c" in message for node in (a, b) for message in node.alerts("node-lapsed"))
    check_return(c, client, text, erasure)
    assert c.request("GET", "/v1/models", key=revoked).status == 401
