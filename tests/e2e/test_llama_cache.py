"""What llama-server reuses through kvseal, and for whom."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from harness import SMOL, ask, document, logprob_gap, model
from harness.chat import reused

BLOCK = 32
PROJECTS = ["acme/web", "acme/ops", "bolt/app"]
SCOPES = [f"{project}/{user}" for project in PROJECTS for user in ("ann", "bob")]


def is_fully_warm(reply):
    """The engine always computes the last token again."""
    return reply.cached_tokens == reply.prompt_tokens - 1


def test_six_users_over_two_slots_reuse_only_their_own(kvseal):
    def converse(client):
        return [[ask(client, document(seed)) for seed in range(3)] for _ in range(3)]

    with ThreadPoolExecutor(len(SCOPES)) as users:
        for first, *repeats in users.map(converse, [kvseal.user(scope) for scope in SCOPES]):
            assert first[0].cached_tokens == 0
            # The user's own earlier documents share only the template's head.
            assert all(reply.cached_tokens < BLOCK for reply in first)
            assert all(is_fully_warm(reply) for replies in repeats for reply in replies)


def test_restored_state_gives_the_real_models_cold_log_probabilities(serve):
    kvseal = serve(models=[model(SMOL, context=512)])
    ann = kvseal.user("acme/web/ann")

    def send(client, seed):
        return ask(client, document(seed, 70), "smol", max_tokens=1, top_logprobs=5)

    def agrees_with_cold(reply):
        shared = cold.logprobs[0].keys() & reply.logprobs[0].keys()
        return len(shared) >= 4 and logprob_gap(cold, reply) < 0.1

    cold = send(ann, 1)
    others = [send(kvseal.user(scope), 1) for scope in ("acme/web/bob", "bolt/app/ann")]
    warm = send(ann, 1)
    assert [reply.cached_tokens for reply in (cold, *others)] == [0, 0, 0]
    assert is_fully_warm(warm)
    assert agrees_with_cold(warm)
    assert not agrees_with_cold(send(ann, 2))


@pytest.mark.parametrize("length", [BLOCK - 1, BLOCK, BLOCK + 1, 3 * BLOCK, 3 * BLOCK + 30])
def test_a_repeat_is_restored_to_its_last_token_at_any_length(serve, length):
    kvseal = serve(models=[model(slots=1)])
    ann, bob = kvseal.user("acme/web/ann"), kvseal.user("acme/web/bob")
    prompt = list(range(1000, 1000 + length))
    replies = [
        client.completions.create(model="tiny", prompt=prompt, max_tokens=5, temperature=0)
        for client in (ann, bob, ann)
    ]
    cached = [reply.usage.prompt_tokens_details.cached_tokens for reply in replies]
    assert cached == [0, 0, length - 1]


@pytest.mark.parametrize("evicted", [False, True], ids=["in its slot", "restored"])
def test_min_batch_gives_up_reuse_only_where_a_short_batch_would_be_left(serve, evicted):
    kvseal = serve(models=[model(slots=1, min_batch=64)])
    ann, bob = kvseal.user("acme/web/ann"), kvseal.user("acme/web/bob")
    head = list(range(1000, 1000 + 8 * BLOCK))

    assert reused(ann, head) == 0
    for added, computed in {8: 8, 9: 64, 32: 64, 63: 64, 64: 64, 65: 65}.items():
        if evicted:
            reused(bob, [500])
        prompt = head + [2000 + added] * added
        assert reused(ann, prompt) == len(prompt) - computed
    assert reused(ann, prompt) == len(prompt) - 1
    assert reused(bob, head + [2032] * 32) == 0


@pytest.mark.parametrize("attention", ["on", "off"])
def test_a_block_that_min_batch_cuts_gives_the_cold_log_probabilities(serve, attention):
    kvseal = serve(models=[model(SMOL, ["--flash-attn", attention], context=256, min_batch=64)])
    ann, bob = kvseal.user("acme/web/ann"), kvseal.user("acme/web/bob")

    def send(client, question):
        return ask(client, f"{document(1, 70)} {question}", "smol", max_tokens=1, top_logprobs=5)

    send(ann, "Why?")
    warm, cold = (send(client, document(2, 20)) for client in (ann, bob))
    assert (warm.cached_tokens, cold.cached_tokens) == (cold.prompt_tokens - 64, 0)
    assert warm.cached_tokens % BLOCK
    assert warm.logprobs[0].keys() & cold.logprobs[0].keys()
    assert logprob_gap(cold, warm) < 0.1


@pytest.mark.parametrize("settings", [{}, {"tiers": []}], ids=["short prompt", "no tiers"])
def test_min_batch_keeps_the_slot_where_nothing_shorter_is_stored(serve, settings):
    ann = serve(models=[model(slots=1, min_batch=64)], **settings).user("acme/web/ann")
    head = list(range(1000, 1200 if settings else 1050))
    assert [reused(ann, head), reused(ann, head + [2000] * 20)] == [0, len(head)]


def test_the_next_turn_reuses_the_reply_and_a_new_question_the_document(serve):
    kvseal = serve(models=[model(slots=1)])
    ann, bob = kvseal.user("acme/web/ann"), kvseal.user("acme/web/bob")
    turns = [{"role": "user", "content": document(1)}]
    first = ask(ann, turns, max_tokens=20)
    ask(bob, "hello")
    turns += [{"role": "assistant", "content": first.text}, {"role": "user", "content": "go on"}]
    assert ask(ann, turns).cached_tokens == first.prompt_tokens + 19
    ask(bob, "hello")
    assert ask(ann, document(1) + " Why?").cached_tokens > first.prompt_tokens - BLOCK - 8


def test_a_slot_is_reused_without_the_store_and_only_new_blocks_are_sealed(serve):
    kvseal = serve(tiers=[{"type": "memory", "size": "64MiB"}])
    ann = kvseal.user("acme/web/ann")
    cold = ask(ann, document(1))
    assert all(is_fully_warm(ask(ann, document(1))) for _ in range(3))
    (tier,) = kvseal.json("status")["tiers"]
    assert tier["hits"] == 0
    assert 0 < tier["writes"] <= cold.prompt_tokens // BLOCK + 2


def test_the_last_reply_before_a_stop_is_warm_afterwards_with_another_slot_count(kvseal):
    ann = kvseal.user("acme/web/ann")
    cold = ask(ann, document(1, 1500), top_logprobs=5)
    kvseal.settings["models"] = [model(slots=3)]
    kvseal.restart()
    warm = ask(ann, document(1, 1500), top_logprobs=5)
    assert is_fully_warm(warm)
    assert logprob_gap(cold, warm) < 0.1


def test_completions_take_a_string_tokens_or_several_prompts(serve):
    kvseal = serve(models=[model(slots=1)])
    ann, bob = kvseal.user("acme/web/ann"), kvseal.user("acme/web/bob")

    def complete(client, prompt):
        return client.completions.create(model="tiny", prompt=prompt, max_tokens=2)

    texts = [document(1, 100), document(1, 100) + " more"]
    assert len(complete(ann, texts).choices) == 2
    assert len(complete(ann, [[500, 501], [502, 503], [504]]).choices) == 3
    assert complete(bob, texts[0]).usage.prompt_tokens_details.cached_tokens == 0
    assert complete(ann, texts[1]).usage.prompt_tokens_details.cached_tokens >= 100 - BLOCK
    assert kvseal.request("GET", "/health").status == 200


def test_what_the_engine_cannot_read_is_a_clear_400_and_reaches_no_log(serve):
    kvseal = serve(models=[model(context=256)])
    ann = kvseal.user("acme/web/ann")
    with pytest.raises(openai.BadRequestError, match=r"has 4\d\d tokens.*context length is 256"):
        ask(ann, document(1, 400))
    with pytest.raises(openai.BadRequestError, match="more than 256 tokens"):
        ask(ann, "aardvark " * 100_000)
    with pytest.raises(openai.BadRequestError, match="assistant messages"):
        ask(ann, [{"role": "assistant", "content": "aardvark"}] * 2)
    for prompt in ("", [], [10**9]):
        with pytest.raises(openai.BadRequestError):
            ann.completions.create(model="tiny", prompt=prompt, max_tokens=1)
    assert ask(ann, "aardvark").text
    assert "aardvark" not in kvseal.log() + kvseal.run("status").stdout
