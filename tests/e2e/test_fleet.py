"""Three nodes, each with its llama-server, on real PostgreSQL, Vault, Valkey and S3."""

import pytest

from harness import ask, document, wait_for
from harness.fleet import Fleet

BLOCK = 32


@pytest.fixture(scope="module")
def shared():
    with Fleet(lease="3s") as fleet:
        yield fleet


@pytest.fixture
def fleet(shared):
    shared.start()
    yield shared
    print(shared.log())


def stored(fleet, count):
    """Waits until each shared tier holds at least that many blocks."""
    wait_for(lambda: all(len(tier.names()) >= count for tier in fleet.tiers), "the saves")


def erase(fleet, node, *words):
    node.run("erase", *words, "-o", "erased.jws")
    certificate = (node.folder / "erased.jws").read_text()
    (node.folder / "erased.jws").unlink()
    return fleet.verified(node, certificate)


def outcomes(erasure):
    return {node["name"]: node["outcome"] for node in erasure["nodes"]}


def test_a_conversation_moves_between_nodes_and_is_erased_on_all(fleet):
    a, b, c = fleet.nodes
    alice, stranger = a.key("acme/app/alice"), a.key("acme/other/alice")
    turns = [{"role": "user", "content": document("contract")}]

    def next_turn(node):
        """What the turn before had sent must be warm, to the last whole block."""
        before = len(fleet.tiers[0].names())
        reply = ask(node.client(alice), turns)
        stored(fleet, before + (reply.prompt_tokens - reply.cached_tokens) // BLOCK)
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
    third = next_turn(c)
    assert third.cached_tokens > second.prompt_tokens - 2 * BLOCK
    assert ask(c.client(stranger), turns).cached_tokens == 0
    for node in (a, b):
        assert ask(node.client(alice), turns).cached_tokens > third.prompt_tokens - 2 * BLOCK

    erasure = erase(fleet, c, "acme/app/alice")
    assert outcomes(erasure) == dict.fromkeys("abc", "acknowledged")
    for node in fleet.nodes:
        assert node.request("GET", "/v1/models", key=alice).status == 401
