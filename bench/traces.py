"""What each reuse scope keeps of the hits of a fully shared cache, on a production trace."""

import random
import subprocess
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import KVSEAL, SHARED_DATA
from measure import Ratio, Result, Samples
from watch import BLOCK_TOKENS, Request, load_trace

USERS, PROJECTS, ORGS = 1000, 50, 10
SCOPES = ("org", "project", "user", "session")
# A stand-in of 8 bytes, sealed, with the memory tier's bookkeeping.
BLOCK_COST = 8 + 116 + 192
UNLIMITED, TIGHT = 10**7, 20_000
SHARED = "everything shared, nothing sealed"


def by_second_block(trace: list[Request]) -> list[int]:
    """Every request starts with the same block, so the second one names its conversation."""
    return [request["hash_ids"][1] for request in trace]


def by_continuation(trace: list[Request]) -> list[int]:
    """Stricter: a request continues an earlier one only if it holds all of that one's whole blocks,
    and those are two or more. Two questions about one document may then come from strangers."""
    ends: dict[int, int] = {}
    sessions = []
    for number, request in enumerate(trace):
        whole = request["hash_ids"][1 : request["input_length"] // BLOCK_TOKENS]
        sessions.append(next((ends[block] for block in reversed(whole) if block in ends), number))
        if whole:
            ends[whole[-1]] = sessions[-1]
    return sessions


def plain_hits(trace: list[Request], room: int) -> list[int]:
    """Least recently used out first, and of one prompt the tail before the head."""
    held: OrderedDict[int, None] = OrderedDict()
    hits = []
    for blocks in (request["hash_ids"] for request in trace):
        hits.append(next((at for at, it in enumerate(blocks) if it not in held), len(blocks)))
        for block in reversed(blocks):
            held[block] = None
            held.move_to_end(block)
        while len(held) > room:
            held.popitem(last=False)
    return hits


def store_hits(trace: list[Request], sessions: list[int], scope: str, room: int) -> list[int]:
    chance = random.Random(1)
    owners = {session: chance.randrange(USERS) for session in sorted(set(sessions))}
    with TemporaryDirectory() as folder, Path(folder, "requests").open("w+") as lines:
        for request, session in zip(trace, sessions, strict=True):
            user = owners[session]
            print(user % ORGS, user % PROJECTS, user, session, *request["hash_ids"], file=lines)
        lines.seek(0)
        command = [KVSEAL.with_name("store_replay"), f"{folder}/state", scope, room * BLOCK_COST]
        return list(map(int, subprocess.check_output(list(map(str, command)), stdin=lines).split()))


def percent(trace: list[Request], hits: list[int]) -> list[float]:
    lengths = [request["input_length"] for request in trace]
    cached = (min(hit * BLOCK_TOKENS, length) for hit, length in zip(hits, lengths, strict=True))
    return [100 * sum(cached) / sum(lengths)]


CASES: dict[str, tuple[Callable[[list[Request]], list[int]], int]] = {
    "by second block": (by_second_block, UNLIMITED),
    "by continuation": (by_continuation, UNLIMITED),
    "by continuation, tight": (by_continuation, TIGHT),
}


def run(_: int) -> Result:
    """Nothing here is a timing or varies, so there is one round."""
    samples: Samples = {}
    ratios = []
    if not SHARED_DATA.is_dir():
        return Result(f"The trace is skipped, as {SHARED_DATA} is absent.", "%", samples, [])
    trace = load_trace()
    for case, (assign, room) in CASES.items():
        peer = SHARED if room == UNLIMITED else f"{SHARED}, tight"
        samples[peer] = percent(trace, plain_hits(trace, room))
        for scope in SCOPES:
            hits = store_hits(trace, assign(trace), scope, room)
            samples[f"{case}: {scope}"] = percent(trace, hits)
            ratios.append(Ratio(f"{case}: {scope}", peer))
    title = f"The trace through the store, as {USERS:,} users; tight is room for {TIGHT:,} blocks"
    return Result(title, "% of prompt tokens cached", samples, ratios, form=".2f")
