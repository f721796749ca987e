"""Each cost at its usual size and at ten times that, per unit of work. Sessions and blocks have
benchmarks of their own."""

import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from first_token import Trial
from harness import Kvseal
from measure import Ratio, Result, interleave
from proxy_rig import InstantEngine, Load, apply, chat_body, guarded_kvseal

USUAL = Load(chat_body(4000), 20000)
SHORT_LOG = 50_000  # records
NOISE = 1.15


def request_cost(
    row: str, kvseal: Kvseal, key: str, load: Load, per: float, _round: int
) -> dict[str, float]:
    return {row: apply(kvseal, key, load)["cpu_s"] * 1e9 / load.requests / per}


def verify_cost(row: str, kvseal: Kvseal, records: int, _round: int) -> dict[str, float]:
    started = time.perf_counter()
    kvseal.run("audit", "verify")
    return {row: (time.perf_counter() - started) * 1e9 / records}


def run(rounds: int) -> Result:
    costs = (
        "a request, by users",
        "a KB of body",
        "a request, by log length",
        "verifying a record",
    )
    trials: list[Trial] = []
    with ExitStack() as stack:
        engine = stack.enter_context(InstantEngine()).start()

        def site(fill: Load) -> tuple[Kvseal, str]:
            kvseal = stack.enter_context(guarded_kvseal(engine)).start()
            key = kvseal.key("acme/app")
            apply(kvseal, key, fill)
            return kvseal, key

        for times in (1, 10):
            rows = [f"{cost}, {times}x" for cost in costs]
            many = replace(USUAL, users=USUAL.users * times)
            busy = site(many)
            large = Load(chat_body(200_000 * times), 1000 // times, connections=8)
            log = replace(USUAL, requests=SHORT_LOG * times // 2)
            trials += [
                partial(request_cost, rows[0], *busy, many, 1),
                partial(request_cost, rows[1], *busy, large, len(large.body) / 1000),
                partial(request_cost, rows[2], *site(log), replace(USUAL, requests=5000), 1),
                partial(verify_cost, rows[3], site(log)[0], 2 * log.requests),
            ]
        samples = interleave(rounds, trials)
    ratios = [Ratio(f"{cost}, 10x", f"{cost}, 1x", at_most=NOISE) for cost in costs]
    title = f"Costs from 1,000 users, 200 KB and {SHORT_LOG:,} records, and at ten times each"
    return Result(title, "ns", dict(sorted(samples.items())), ratios)
