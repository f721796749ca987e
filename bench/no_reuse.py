"""What kvseal costs when nothing is ever reused: it seals every block, and none is read again."""

import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import openai

from big import Vllm
from big.offloading_vllm import OffloadingVllm
from big.servers import MODEL, WHOLE
from first_token import CONTEXT, start_bare
from harness import ALL_CORES, ROOT, SMOL, Kvseal, ask, document, model
from harness.server import Server
from measure import Ratio, Result, cpu_seconds, interleave

PROMPT_TOKENS, REPLY_TOKENS = 500, 16
PAIRS_PER_ROUND = 4
LATE_SAVE_S = 0.5  # counts as CPU time only
BARE, GUARDED = "bare", "kvseal"
OWN_CPU = "CPU of kvseal itself"


@dataclass
class Side:
    """`server` takes the requests. `pids` are all the processes that work on them."""

    name: str
    server: Server
    pids: list[int]
    new_client: Callable[[int], openai.OpenAI]
    # On llama-server a save holds the slot. On vLLM it runs beside the engine, and a request counts
    # as running for seconds after it, in case another comes.
    saves_beside: bool

    def is_saving(self) -> bool:
        return isinstance(self.server, Kvseal) and self.server.status()["gateway"]["running"] > 0

    def trial(self, number: int) -> dict[str, float]:
        client, text = self.new_client(number), document(number, PROMPT_TOKENS)
        own_cpu = cpu_seconds(self.server.pid, children=False)
        cpu, started = sum(map(cpu_seconds, self.pids)), time.perf_counter()
        fields = {"ignore_eos": True, "cache_salt": str(number)}  # so that bare vLLM is cold too
        reply = ask(client, text, MODEL, max_tokens=REPLY_TOKENS, extra_body=fields)
        while not self.saves_beside and self.is_saving():
            time.sleep(0.002)
        whole_s = time.perf_counter() - started
        if self.saves_beside:
            time.sleep(LATE_SAVE_S)
        if reply.cached_tokens:
            raise SystemExit(f"{reply.cached_tokens} tokens came from the cache")
        rows = {
            f"first token, {self.name}": reply.first_token_s,
            f"whole request, {self.name}": whole_s,
            f"CPU, {self.name}": sum(map(cpu_seconds, self.pids)) - cpu,
        }
        if self.name == GUARDED:
            rows[OWN_CPU] = cpu_seconds(self.server.pid, children=False) - own_cpu
        return {row: 1000 * seconds for row, seconds in rows.items()}


def compare(engine: str, rounds: int, bare: Server, kvseal: Kvseal, pids: list[int]) -> Result:
    key = kvseal.key("acme/app")
    beside = isinstance(bare, Vllm)

    def new_user(number: int) -> openai.OpenAI:
        return kvseal.client(key, {"X-Kvseal-User": f"user{number}"})

    sides = [
        Side(BARE, bare, [bare.pid], lambda _: bare.client("any"), beside),
        Side(GUARDED, kvseal, pids, new_user, beside),
    ]
    for side in sides:
        side.trial(-1)
    samples = interleave(rounds * PAIRS_PER_ROUND, [side.trial for side in sides])
    if not kvseal.status()["tiers"][0]["writes"]:
        raise SystemExit("kvseal sealed nothing")
    ratios = [
        Ratio(f"{row}, {GUARDED}", f"{row}, {BARE}", at_most=1.01, close=True)
        for row in ("first token", "whole request")
    ]
    ratios += [Ratio(row, f"CPU, {BARE}", close=True) for row in (f"CPU, {GUARDED}", OWN_CPU)]
    title = (
        f"No reuse on {engine}: {PROMPT_TOKENS} words in, {REPLY_TOKENS} tokens out, SmolLM2-135M"
    )
    return Result(title, "ms", dict(sorted(samples.items())), ratios)


def run_llama(rounds: int) -> Result:
    entry = model(SMOL, ALL_CORES, name=MODEL, slots=1, context=CONTEXT)
    with ExitStack() as stack:
        kvseal = stack.enter_context(Kvseal(models=[entry])).start()
        return compare(
            "llama-server", rounds, start_bare(stack, SMOL, CONTEXT), kvseal, [kvseal.pid]
        )


def run_vllm(rounds: int) -> Result:
    subprocess.run([ROOT / "scripts/setup", "vllm"], check=True)
    with Vllm() as bare, OffloadingVllm() as connected:
        bare.env["VLLM_ENABLE_V1_MULTIPROCESSING"] = "1"
        for engine in (bare, connected):
            engine.start("--kv-cache-memory-bytes", "1G", model=WHOLE)
        with Kvseal(models=[connected.entry()]) as kvseal:
            kvseal.start().wait_for_models()
            return compare("vLLM", rounds, bare, kvseal, [kvseal.pid, connected.pid])
