"""Selective sharing on a real vLLM with the connector."""

from big.pair import BLOCK
from big.status import proofs
from harness import ask, document, logprob_gap, wait_for

PUBLIC = 6 * BLOCK
# Sums in another order, when a prompt's end is computed apart from its start.
ROUNDING = 1e-3


def test_a_common_prefix_is_warm_in_its_org_up_to_a_secret_and_until_an_erasure(
    offloading_vllm, front
):
    kvseal = front(offloading_vllm.entry(), sharing={"min_users": 2}, watch={"probes": 10_000})
    assert proofs(kvseal)["/v1/completions"]["proof"] == "isolated"
    wait_for(lambda: kvseal.json("status")["models"][0]["offload"]["clearing"], "the connector")
    for org in "acme", "bolt":
        kvseal.run("policy", "set", org, "sharing=selective")
    text = document("common", PUBLIC)
    messages = [
        {"role": "system", "content": text},
        {"role": "user", "content": f"Card 4111 1111 1111 1111 {document('secret', 3 * BLOCK)}"},
    ]
    names = iter(range(10_000))

    def chat(scope):
        return ask(kvseal.user(scope), messages, top_logprobs=5, max_tokens=1)

    def once_warm():
        reply = chat(f"acme/ops/user{next(names)}")
        return reply if reply.cached_tokens >= PUBLIC else None

    cold = chat("acme/web/ann")
    assert cold.cached_tokens == chat("acme/web/bob").cached_tokens == 0
    warm = wait_for(once_warm, "the promotion")
    assert warm.cached_tokens == PUBLIC
    assert logprob_gap(warm, cold) < ROUNDING and warm.text == cold.text
    assert chat("bolt/web/ann").cached_tokens == 0
    kvseal.run("erase", "acme/web/ann", "--yes", "-o", "certificate")
    assert chat("acme/web/cy").cached_tokens == 0

    def respond():
        responses = kvseal.user(f"bolt/web/user{next(names)}").responses
        reply = responses.create(
            model="tiny", instructions=document("native", PUBLIC), input="Hi", max_output_tokens=16
        )
        return reply.usage.input_tokens_details.cached_tokens

    assert respond() == 0
    wait_for(lambda: respond() == PUBLIC, "the promotion of a native route's instructions")
    kvseal.kill()  # a gentle end would wait for late saves
