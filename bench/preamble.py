"""How much of the time that open sharing saves a new tenant keeps, with a public preamble."""

import secrets
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import openai

from big.offloading_vllm import OffloadingVllm
from big.servers import MODEL, WHOLE
from harness import ALL_CORES, ROOT, SMOL, BareLlama, Kvseal, ask, document, model, wait_for
from measure import Ratio, Result, interleave

PREAMBLE_TOKENS = 2000
PRIVATE_TOKENS = 119
HEAD_TOKENS = 3  # the chat template before the system prompt
FRAME_TOKENS = 12  # the rest of the template, and the question's first word
CONTEXT = 4096
TARGET = 0.95

COLD = "bare engine, cold"
OPEN = "bare engine, one cache for all"
KVSEAL = "kvseal, new tenant"
SAVED_BY_OPEN = "saved by one cache for all"
SAVED_BY_KVSEAL = "saved by the preamble"

TEXT = "Rules " + document("preamble", PREAMBLE_TOKENS - HEAD_TOKENS - 1)


@dataclass
class Trials:
    """Every request has a private part of its own, and every tenant is a new org."""

    engine: openai.OpenAI
    kvseal: Kvseal
    model: str
    unshared: Callable[[], dict[str, Any]]  # the fields that make the bare engine start cold

    def first_token_ms(self, client: openai.OpenAI, cached: range, **fields: Any) -> float:
        """Refuses to time a request that did not do what its row says."""
        private = "Notes " + document(secrets.token_hex(), PRIVATE_TOKENS - FRAME_TOKENS)
        messages = [{"role": "system", "content": TEXT}, {"role": "user", "content": private}]
        reply = ask(client, messages, self.model, max_tokens=1, extra_body=fields)
        if reply.prompt_tokens != PREAMBLE_TOKENS + PRIVATE_TOKENS:
            raise SystemExit(f"the prompt has {reply.prompt_tokens} tokens")
        if reply.cached_tokens not in cached:
            raise SystemExit(f"{reply.cached_tokens} tokens came from the cache, not {cached}")
        return reply.first_token_s * 1000

    def cold(self, _: int) -> dict[str, float]:
        return {COLD: self.first_token_ms(self.engine, range(1), **self.unshared())}

    def open_sharing(self, _: int) -> dict[str, float]:
        cached = range(PREAMBLE_TOKENS, PREAMBLE_TOKENS + FRAME_TOKENS)
        return {OPEN: self.first_token_ms(self.engine, cached)}

    def new_tenant(self, number: int) -> dict[str, float]:
        tenant = self.kvseal.user(f"org{number}/app/user")
        sample = self.first_token_ms(tenant, range(PREAMBLE_TOKENS, PREAMBLE_TOKENS + 1))
        wait_for(lambda: not self.kvseal.json("status")["models"][0].get("busy"), "its save")
        return {KVSEAL: sample}

    def run(self, engine: str, rounds: int) -> Result:
        (self.kvseal.folder / "preamble.txt").write_text(TEXT)
        self.kvseal.run("preamble", "add", "preamble.txt", "--everyone")
        # Not counted: one fills the shared cache, and the other is the slot's previous owner.
        self.first_token_ms(self.engine, range(1))
        self.new_tenant(-1)
        # Each round has a whole cold prompt in it, which takes as long as ten other requests.
        rounds = max(1, rounds * 3 // 4)
        samples = interleave(rounds, [self.cold, self.open_sharing, self.new_tenant])
        for saved, row in (SAVED_BY_OPEN, OPEN), (SAVED_BY_KVSEAL, KVSEAL):
            samples[saved] = [a - b for a, b in zip(samples[COLD], samples[row], strict=True)]
        return Result(
            f"Time to first token on {engine}, {PREAMBLE_TOKENS:,}-token preamble and "
            f"{PRIVATE_TOKENS} private tokens, SmolLM2-135M, {rounds} rounds",
            "ms",
            samples,
            [Ratio(SAVED_BY_KVSEAL, SAVED_BY_OPEN, at_least=TARGET)],
        )


def run_llama(rounds: int) -> Result:
    models = [model(SMOL, ALL_CORES, slots=1, context=CONTEXT)]
    with BareLlama() as engine, Kvseal(models=models) as kvseal:
        engine.start(SMOL, *ALL_CORES, *f"--parallel 1 --ctx-size {CONTEXT} --cache-ram 0".split())
        trials = Trials(
            engine.client("any"), kvseal.start(), "smol", lambda: {"cache_prompt": False}
        )
        return trials.run("llama-server", rounds)


def run_vllm(rounds: int) -> Result:
    """One vLLM serves both ways. Its connector does nothing for a request that passes kvseal by."""
    subprocess.run([ROOT / "scripts/setup", "vllm"], check=True)
    with OffloadingVllm() as engine:
        engine.start("--kv-cache-memory-bytes", "1G", model=WHOLE)
        with Kvseal(models=[engine.entry()]) as kvseal:
            kvseal.start()
            wait_for(
                lambda: kvseal.json("status")["models"][0]["offload"]["clearing"], "the connector"
            )
            trials = Trials(
                engine.client("any"), kvseal, MODEL, lambda: {"cache_salt": secrets.token_hex()}
            )
            return trials.run("vLLM", rounds)
