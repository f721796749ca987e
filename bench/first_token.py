"""Time to first token on the real model: cold, restored from each tier, and for another tenant."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import gguf
import openai

from harness import ALL_CORES, SMOL, TINY, BareLlama, Kvseal, Settings, ask, document, model
from harness.tiers import S3, Valkey
from measure import Ratio, Result, interleave

PROMPT_TOKENS = 2000
FRAME_TOKENS = 39  # the chat template, and the words around the document
CONTEXT = 4096

BARE = "bare engine, cold"
COLD = "cold"
SLOT = "repeat, still in its slot"
OTHER = "another tenant's repeat"


MEMORY_TIER = {"type": "memory", "size": "2GiB"}
DISK_TIER = {"type": "disk", "path": "state/blocks", "size": "2GiB"}
LONG_TOKENS, LONG_CONTEXT = 42000, 43008

Trial = Callable[[int], Mapping[str, float]]


def first_token_ms(client: openai.OpenAI, seed: int, tokens: int, *, warm: bool) -> float:
    """Refuses to time a request that did not do what its row says."""
    text = f"Notes: {document(seed, tokens - FRAME_TOKENS)}. What are these notes about?"
    reply = ask(client, text, "m", max_tokens=1)
    if reply.prompt_tokens != tokens:
        raise SystemExit(f"the prompt has {reply.prompt_tokens} tokens, not {tokens}")
    expected = tokens - 1 if warm else 0
    if reply.cached_tokens != expected:
        raise SystemExit(f"{reply.cached_tokens} tokens came from the cache, not {expected}")
    return reply.first_token_s * 1000


def drop_page_cache(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Site:
    """A kvseal with one slot and one tier, and an owner who has sent prompt 0. Every other first
    use is by a new user, since an old one would hit on the chat template."""

    def __init__(self, stack: ExitStack, entry: Settings, tier: Settings, tokens: int) -> None:
        self.kvseal = stack.enter_context(Kvseal(models=[entry], tiers=[tier])).start()
        self.tokens, self.users = tokens, 0
        self.row = f"repeat, restored from {tier['type']}"
        self.owner = self.kvseal.user("acme/legal/owner")
        self.first_ms = first_token_ms(self.owner, 0, tokens, warm=False)

    def stranger(self) -> openai.OpenAI:
        self.users += 1
        return self.kvseal.user(f"globex/sales/user{self.users}")

    def cold(self, number: int) -> dict[str, float]:
        return {COLD: first_token_ms(self.stranger(), number + 1, self.tokens, warm=False)}

    def other_tenant(self, _number: int) -> dict[str, float]:
        return {OTHER: first_token_ms(self.stranger(), 0, self.tokens, warm=False)}

    def own_repeat(self, _number: int) -> dict[str, float]:
        ask(self.stranger(), "Hello", "m", max_tokens=1)  # now only the tier holds the prompt
        drop_page_cache(self.kvseal.state / "blocks")
        return {self.row: first_token_ms(self.owner, 0, self.tokens, warm=True)}

    def in_slot(self, number: int) -> dict[str, float]:
        self.own_repeat(number)
        return {SLOT: first_token_ms(self.owner, 0, self.tokens, warm=True)}


def bare_cold(engine: BareLlama, tokens: int, number: int) -> dict[str, float]:
    return {BARE: first_token_ms(engine.client("any"), number + 1, tokens, warm=False)}


def start_bare(stack: ExitStack, file: Path, context: int) -> BareLlama:
    """At its fastest for a cold prompt: it keeps nothing."""
    flags = f"--parallel 1 --ctx-size {context} --no-cache-prompt --cache-ram 0".split()
    return stack.enter_context(BareLlama()).start(file, *ALL_CORES, *flags)


def run(rounds: int) -> Result:
    entry = model(SMOL, ALL_CORES, name="m", slots=1, context=CONTEXT)
    with ExitStack() as stack:
        remote = [stack.enter_context(kind()).start().tier() for kind in (Valkey, S3)]
        sites = [
            Site(stack, entry, tier, PROMPT_TOKENS) for tier in (MEMORY_TIER, DISK_TIER, *remote)
        ]
        bare = partial(bare_cold, start_bare(stack, SMOL, CONTEXT), PROMPT_TOKENS)
        bare(-1)  # an engine's first long prompt also pays for touching its buffers
        trials: list[Trial] = [bare, sites[0].cold, sites[0].other_tenant, sites[0].in_slot]
        samples = interleave(rounds, trials + [site.own_repeat for site in sites])
    ratios = [Ratio(BARE, site.row, at_least=20 if site in sites[:2] else None) for site in sites]
    return Result(
        f"Time to first token, {PROMPT_TOKENS:,}-token prompt, SmolLM2-135M, {rounds} rounds",
        "ms",
        samples,
        [*ratios, Ratio(OTHER, COLD, at_least=0.97, at_most=1.03, close=True)],
    )


def run_long(_rounds: int) -> Result:
    """Once, on the three-layer test model, whose file is made to claim a long context."""
    with ExitStack() as stack:
        file = Path(shutil.copy(TINY, stack.enter_context(tempfile.TemporaryDirectory())))
        field = gguf.GGUFReader(file, "r+").fields["llama.context_length"]
        field.parts[field.data[0]][0] = LONG_CONTEXT
        del field
        entry = model(file, ALL_CORES, name="m", slots=1, context=LONG_CONTEXT)
        sites = [Site(stack, entry, tier, LONG_TOKENS) for tier in (MEMORY_TIER, DISK_TIER)]
        trials: list[Trial] = [
            partial(bare_cold, start_bare(stack, file, LONG_CONTEXT), LONG_TOKENS)
        ]
        trials += [sites[0].other_tenant, *(site.own_repeat for site in sites)]
        samples = interleave(1, trials) | {COLD: [sites[0].first_ms]}
    ratios = [*(Ratio(BARE, site.row, at_least=20) for site in sites), Ratio(OTHER, COLD)]
    return Result(
        f"Time to first token, {LONG_TOKENS:,}-token prompt, three layers", "ms", samples, ratios
    )
