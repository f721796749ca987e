"""What the watch catches and whom it flags in error: drills, a production trace, and a batch."""

import gzip
import json
import random
import subprocess
from functools import partial
from itertools import product
from operator import itemgetter
from typing import Any

from harness import KVSEAL, SHARED_DATA, Kvseal, ask, document
from measure import Result, interleave
from watch_rig import GUESSES, requests_until_alert

BLOCK_TOKENS = 512
BATCH = 200
# How many users there are, and the exponent of Zipf's law for their shares of conversations.
POPULATIONS = {
    "100 even": (100, 0),
    "1,000 even": (1000, 0),
    "1,000 skewed": (1000, 1),
    "100 skewed": (100, 1),
}
# The detectors were designed with lower seeds in view.
FIRST_SEED = 101
# With the defaults, a node's only project is audited in every period.
MODES = ("usual", "audited")

Request = dict[str, Any]


def drill_row(name: str) -> str:
    return f"drill {name}: requests until the alert"


def trace_row(population: str, mode: str, what: str = "% flagged") -> str:
    return f"trace, {population} users, {mode}: {what}"


def drills(server: Kvseal, number: int) -> dict[str, float]:
    counts = requests_until_alert(server, f"drill{number}")
    return {drill_row(name): count or float("inf") for name, count in counts.items()}


def batch(server: Kvseal, number: int) -> dict[str, float]:
    """One template, a short text in it, and a one-word answer."""
    found = {}
    for case in ("shared", "exempt", "per-user"):
        org = f"batch{number}-{case}"
        key = server.json("key", "create", f"{org}/app")
        rules = ["reuse=user" if case == "per-user" else "reuse=project"]
        server.run("policy", "set", org, *rules, *[f"exempt_keys={key['id']}"] * (case == "exempt"))
        client = server.client(key["key"])
        for item in range(BATCH):
            review = document((number, item), 10 + item % 30)
            ask(client, f"Is this review positive or negative?\n{review}\nAnswer:", max_tokens=1)
        alerts = server.json("alerts", org)["alerts"]
        found[f"batch of {BATCH}, {case}: alerts listed"] = float(len(alerts))
        if alerts:
            found[f"batch, {case}: requests until the alert"] = alerts[0]["evidence"]["requests"]
    return found


def load_trace() -> list[Request]:
    """Adds the hits of a cache that everyone shares and that forgets nothing."""
    with gzip.open(SHARED_DATA / "traces/conversation.jsonl.gz") as lines:
        trace = [json.loads(line) for line in lines]
    seen: set[int] = set()
    for request in trace:
        hits = sum(block in seen for block in request["hash_ids"])
        request["cached"] = min(hits * BLOCK_TOKENS, request["input_length"] - 1)
        seen.update(request["hash_ids"])
    return trace


def replay(trace: list[Request], population: str, mode: str, number: int) -> dict[str, float]:
    """Every request starts with the same block, so the second one names its conversation."""
    users, skew = POPULATIONS[population]
    seed = FIRST_SEED + number
    conversations = sorted({request["hash_ids"][1] for request in trace})
    shares = [1 / rank**skew for rank in range(1, users + 1)]
    drawn = random.Random(seed).choices(range(users), shares, k=len(conversations))
    owner = dict(zip(conversations, drawn, strict=True))
    sizes = itemgetter("input_length", "cached", "output_length")
    lines = [(r["timestamp"], owner[r["hash_ids"][1]], *sizes(r), *r["hash_ids"]) for r in trace]
    done = subprocess.run(
        [str(KVSEAL.with_name("watch_sim")), str(seed), mode],
        input="".join(" ".join(map(str, line)) + "\n" for line in lines),
        capture_output=True,
        text=True,
        check=True,
    )
    findings = [line.split() for line in done.stdout.splitlines()]
    flagged = {user for kind, user in findings if kind != "spread"}
    return {
        trace_row(population, mode): 100 * len(flagged) / len(set(drawn)),
        trace_row(population, mode, "alerts on the org"): sum(k == "spread" for k, _ in findings),
    }


def run(rounds: int) -> Result:
    ceilings = {drill_row(name): 100.0 for name in GUESSES}
    with Kvseal(audit_plan={"budget": 0}) as server:
        trials = [partial(drills, server.start()), partial(batch, server)]
        if SHARED_DATA.is_dir():
            trace = load_trace()
            trials += [partial(replay, trace, *case) for case in product(POPULATIONS, MODES)]
            ceilings |= {trace_row(*case): 0.99 for case in product(POPULATIONS, MODES)}
        else:
            print(f"The trace is skipped, as {SHARED_DATA} is absent.")
        samples = interleave(rounds, list(trials))
    return Result("The watch", "as named", samples, [], ceilings=ceilings, form=",.2f")
