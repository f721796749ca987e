"""Twenty minutes of new tenants, erasures and tier faults. Memory and descriptors must stay flat.
SOAK_SECONDS sets another length."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

import psutil

from harness import Kvseal, ask, document, model
from harness.tiers import S3, TierServer, Valkey
from measure import Ratio, Result
from proxy_rig import InstantEngine, Load, chat_body, guarded_kvseal, resident_bytes, running

SECONDS = int(os.environ.get("SOAK_SECONDS", "1200"))
PARTS = 5
LIVE_ORGS, USERS = 3, 3
LOADS = (
    Load(chat_body(4000), 2000, users=200, rate=500),
    Load(chat_body(200_000), 200, users=200, rate=50),
    Load(chat_body(4000, stream=True, max_tokens=20), 400, connections=50, users=200, rate=100),
)


@contextmanager
def fault(cycle: int, remotes: list[TierServer]) -> Iterator[None]:
    """In turn each remote tier is stalled and killed, with calm cycles between."""
    step, victim = cycle % 6, remotes[cycle // 6 % len(remotes)]
    if step == 1:
        with victim.stalled():
            yield
    elif step == 4:
        victim.kill()
        yield
        victim.start()
    else:
        yield


def converse(kvseal: Kvseal, key: str, cycle: int) -> int:
    """On the real engine. Gives how many repeats were warm; any failure ends the soak."""
    warm = 0
    for turn in range(2):
        for user in range(USERS):
            with kvseal.client(key, {"X-Kvseal-User": f"reader{user}"}) as client:
                reply = ask(client, document((cycle, user), 1000), max_tokens=2 + turn)
            warm += reply.cached_tokens > 0
    return warm


def churn(kvseal: Kvseal, remotes: list[TierServer], cycle: int) -> int:
    key = kvseal.key(f"org{cycle}/app")
    with fault(cycle, remotes), running(kvseal, key, LOADS[cycle % len(LOADS)]):
        warm = converse(kvseal, key, cycle)
        erased = [f"org{cycle}/app/reader0", *[f"org{cycle - LIVE_ORGS}"] * (cycle >= LIVE_ORGS)]
        for number, scope in enumerate(erased):
            kvseal.run("erase", scope, "--yes", "-o", f"{cycle}-{number}.jws")
    return warm


def run(_rounds: int) -> Result:
    seen: dict[str, list[list[float]]] = {
        row: [[] for _ in range(PARTS)] for row in ("MB", "descriptors")
    }
    with InstantEngine() as engine, Valkey() as valkey, S3() as s3:
        remotes: list[TierServer] = [valkey.start(), s3.start()]
        tiers = [{"type": "memory", "size": "16MiB"}, {"type": "disk", "size": "64MiB"}]
        tiers += [each.tier(size="128MiB", timeout="1s") for each in remotes]
        with guarded_kvseal(engine.start(), tiers=tiers, cache={"responses": "exact"}) as kvseal:
            kvseal.settings["models"].append(model())
            kvseal.start().wait_for_models()
            started, cycles, warm = time.monotonic(), 0, 0
            while (part := int((time.monotonic() - started) * PARTS / SECONDS)) < PARTS:
                warm += churn(kvseal, remotes, cycles)
                cycles += 1
                seen["MB"][part].append(resident_bytes(kvseal) / 1e6)
                seen["descriptors"][part].append(psutil.Process(kvseal.pid).num_fds())
                print(cycles, *(parts[part][-1] for parts in seen.values()), file=sys.stderr)
            requests = kvseal.json("status", status=None)["gateway"]["requests"]
            kvseal.run("audit", "verify")
    samples = {
        f"{row}, fifth {number + 1}": [median(values)]
        for row, parts in seen.items()
        for number, values in enumerate(parts)
    }
    ratios = [Ratio(f"{row}, fifth {PARTS}", f"{row}, fifth 2", at_most=1.1) for row in seen]
    title = (
        f"{SECONDS:,} s, {requests:,} requests, {cycles} orgs made and erased; "
        f"{warm} of {cycles * USERS} repeats on llama-server were warm"
    )
    return Result(title, "as named", samples, ratios, form=".1f")
