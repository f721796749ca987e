"""Limits and usage on three nodes and a real PostgreSQL, within the slack of docs/fleet.md."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import wait_for
from harness.fleet import Fleet
from salted_mock import CHAT, Mock, chat

LIMIT = 30  # requests' worth
MOST = LIMIT * 5 // 3 + 3  # in a burst; three nodes that each counted alone would allow 90


@pytest.fixture(scope="module")
def mock():
    with closing(Mock(routes=(CHAT,))) as engine:
        yield engine.start()


@pytest.fixture(scope="module")
def fleet(mock):
    with Fleet(tiers=(), models=[mock.entry(proof="off")]) as running:
        yield running


@pytest.fixture(scope="module")
def nodes(fleet):
    """All three, each knowing of the others."""

    def all_seen():
        seen = [each for node in fleet.nodes for each in node.standing()["nodes"]]
        return sum(each["state"] == "live" for each in seen) == 9

    fleet.start()
    wait_for(all_seen, "the nodes to see each other")
    yield fleet.nodes
    print(fleet.log())


@pytest.fixture(scope="module")
def cost(nodes):
    """The tokens of one request."""
    node = nodes[0]
    usage = chat(node, node.key("scale/app"), "hello").json()["usage"]
    return usage["prompt_tokens"] + usage["completion_tokens"]


def limited(node, org, *rules):
    key = node.key(f"{org}/app")
    node.run("policy", "set", org, *rules)
    return key


def admits(node, key):
    response = chat(node, key, "hello")
    assert response.status in (200, 429), response.body
    return response.status == 200


def flood(nodes, key, at_least=0):
    """Sends in turn until each has refused for half a second. How many were admitted."""
    admitted, last = 0, time.monotonic()
    while admitted < at_least or time.monotonic() - last < 0.5:
        passed = sum(admits(node, key) for node in nodes)
        admitted += passed
        assert admitted < 10 * LIMIT and time.monotonic() - last < 30
        if passed:
            last = time.monotonic()
        else:
            time.sleep(0.05)
    return admitted


def wait_s(node, key):
    """Its Retry-After, or 0. An unknown model is found out after the limits, and costs no token."""
    return int(chat(node, key, "hello", model="none").headers.get("Retry-After", 0))


def wait_until_spent(nodes, key):
    """Refused for the rest of the month, and not for a moment."""
    wait_for(lambda: all(wait_s(node, key) > 1 for node in nodes), "the budget to be spent")


def spend(nodes, key):
    admitted = 0
    while not all(wait_s(node, key) > 1 for node in nodes):
        admitted += flood(nodes, key)
    return admitted


def wait_for_usage(node, org, requests, cost):
    def total():
        time.sleep(0.4)  # each look starts a process, and nodes add their usage once a second
        now = node.json("usage", org)["total"]
        return now["requests"] >= requests and now

    used = wait_for(total, "every node's usage")
    assert used["requests"] == requests
    assert used["prompt_tokens"] + used["completion_tokens"] == requests * cost


@pytest.mark.parametrize("busy", [1, 3])
def test_a_budget_holds_and_usage_adds_up(nodes, cost, busy):
    org = f"budget{busy}"
    key = limited(nodes[2], org, f"tokens_per_month={LIMIT * cost}")
    admitted = spend(nodes[:busy], key)
    wait_until_spent(nodes, key)
    assert LIMIT // 2 <= admitted <= MOST if busy > 1 else admitted == LIMIT
    wait_for_usage(nodes[1], org, admitted, cost)


@pytest.mark.parametrize(("rule", "busy"), [("requests_per_minute", 3), ("tokens_per_minute", 1)])
def test_a_rate_holds(nodes, cost, busy, rule):
    key = limited(nodes[2], f"{rule}{busy}", f"{rule}={LIMIT * (cost if 'tok' in rule else 1)}")
    started = time.monotonic()
    admitted = flood(nodes[:busy], key, LIMIT) + flood(nodes, key)
    refill = (time.monotonic() - started) * LIMIT / 60
    assert admitted <= (MOST if busy > 1 else LIMIT + 3) + refill


def test_a_new_budget_counts_what_all_nodes_spent_before(nodes, cost):
    key = nodes[0].key("late/app")
    assert all(admits(node, key) for node in nodes for _ in range(4))
    wait_for_usage(nodes[0], "late", 12, cost)
    nodes[0].run("policy", "set", "late/app", f"tokens_per_month={12 * cost}")
    wait_until_spent(nodes, key)


def test_a_node_that_is_cut_off_keeps_to_its_share(nodes, cost):
    a, b, c = nodes
    budget = limited(a, "cut", f"tokens_per_month={LIMIT * cost}")
    rate = limited(a, "cutrate", f"requests_per_minute={LIMIT}")
    with c.relay.cut():
        assert flood([c], budget, LIMIT // 3) == LIMIT // 3
        started = time.monotonic()
        admitted = flood([c], rate, LIMIT // 3)
        assert admitted <= LIMIT // 3 + 1 + (time.monotonic() - started) * LIMIT / 180
        assert flood([a], budget, LIMIT) == LIMIT and not admits(c, budget)
    wait_for_usage(b, "cut", LIMIT + LIMIT // 3, cost)
    wait_until_spent(nodes, budget)


def test_what_a_node_spent_while_cut_off_is_counted_later(nodes, cost):
    a, _, c = nodes
    c.becomes("leased")
    key = limited(a, "stalled", f"tokens_per_month={LIMIT * cost}")
    assert admits(c, key)
    wait_for_usage(a, "stalled", 1, cost)
    with c.relay.stalled():
        assert all(admits(c, key) for _ in range(5))
        c.becomes("uncached")
    wait_for_usage(a, "stalled", 6, cost)
    for _ in range(LIMIT - 7):
        wait_for(lambda: admits(a, key), "what is left of the budget")
    # The first request may have been counted twice.
    wait_for(lambda: wait_s(a, key) > 1 or admits(a, key), "the last of it")
    wait_until_spent([a], key)


def test_a_dead_nodes_places_come_back_and_its_spending_stays(nodes, mock, cost):
    a, b, c = nodes
    c.becomes("leased")
    places = limited(a, "places", "concurrency=1")
    budget = limited(a, "dead", f"tokens_per_month={LIMIT * cost}")
    assert flood([c], budget, LIMIT) == LIMIT
    wait_for_usage(c, "dead", LIMIT, cost)
    with ThreadPoolExecutor(1) as pool:
        mock.gate.clear()
        try:
            pool.submit(chat, c, places, "held")
            wait_for(lambda: mock.bodies_with("held"), "the request")
            wait_for(lambda: wait_s(a, places) and wait_s(b, places), "the place to be taken")
            c.kill()
        finally:
            mock.gate.set()
    wait_for(lambda: admits(a, places), "the place to be free")
    wait_until_spent([a, b], budget)
    assert wait_s(c.start(), budget) > 1
