"""The CPU time of one salt, and of one block as a tier grows tenfold."""

import subprocess
from functools import partial
from itertools import product
from tempfile import TemporaryDirectory

from harness import KVSEAL
from measure import Ratio, Result, interleave

SALT, HMAC = "kvseal's salt", "one-shot HMAC-SHA256"
TIERS = ("memory", "disk")
USUAL, TENFOLD = 10_000, 100_000
# Cache misses make a larger index somewhat dearer. A cost that grew with it would give 10.
FLAT = 1.5


def nanoseconds(*arguments: object) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        command = [KVSEAL.with_name("store_cost"), f"{folder}/state", *arguments]
        lines = subprocess.check_output(list(map(str, command)), text=True).splitlines()
    return {name: float(value) for name, value in map(str.split, lines)}


def salts(_: int) -> dict[str, float]:
    costs = nanoseconds("salt")
    return {SALT: costs["salt"], HMAC: costs["hmac"]}


def run_salt(rounds: int) -> Result:
    title = "The salt for one request, encoded, beside OpenSSL's HMAC() of as many bytes"
    return Result(title, "CPU ns", interleave(rounds, [salts]), [Ratio(SALT, HMAC, at_most=0.25)])


def row(tier: str, call: str, blocks: int) -> str:
    return f"{tier}, {call}, {blocks:,} blocks"


def blocks(tier: str, count: int, _: int) -> dict[str, float]:
    return {row(tier, call, count): cost for call, cost in nanoseconds(tier, count).items()}


def run_scale(rounds: int) -> Result:
    cases = product(TIERS, (USUAL, TENFOLD))
    samples = interleave(rounds, [partial(blocks, *case) for case in cases])
    ratios = [
        Ratio(row(tier, call, TENFOLD), row(tier, call, USUAL), at_most=FLAT)
        for tier, call in product(TIERS, ("put", "get"))
    ]
    title = "Naming, looking up and moving one block of 256 bytes, in a full tier with 10 orgs"
    return Result(title, "CPU ns", samples, ratios)
