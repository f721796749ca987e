"""Reuse, time to first token and secrets exposed under isolation, selective and open sharing.

Reuse and secrets are counted on the tiny model, which has SmolLM2-135M's tokenizer and so its hits.
The first half of the requests is then timed on SmolLM2-135M itself. There is no classifier,
deny-list or pattern of the operator's, and probing alerts are off: one would end the sharing, and
hide what the checks let through.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean

from harness import ALL_CORES, SMOL, TINY, Reply, model, wait_for
from measure import Ratio, Result
from promoting import Org, SharingKvseal
from sharing_workload import Request, Secret, generate

SECRETS_PER_ROUND = 10
TIME_TARGET, PRIVATE_TARGET = 0.6, 0.95

ISOLATED, SELECTIVE, OPEN = "full isolation", "selective sharing", "open sharing"
THREE_NAMES = "selective sharing, prober has three names"
POLICIES = {ISOLATED: "reuse=user", SELECTIVE: "sharing=selective", OPEN: "reuse=org"}


@dataclass(frozen=True)
class SharingResult(Result):
    reuse: dict[str, float] = field(default_factory=dict)
    planted: dict[str, int] = field(default_factory=dict)
    exposed: dict[str, dict[str, int]] = field(default_factory=dict)

    def private(self, row: str) -> float:
        return 1 - sum(self.exposed[row].values()) / sum(self.planted.values())

    def met(self) -> bool:
        return super().met() and self.private(SELECTIVE) >= PRIVATE_TARGET

    def markdown(self) -> str:
        groups = sorted(self.planted)
        heads = " | ".join(f"Exposed of {self.planted[group]}: {group}" for group in groups)
        lines = [f"| Case | Prompt tokens reused | Secrets private | {heads} |"]
        lines.append("|---" * (3 + len(groups)) + "|")
        for row, exposed in self.exposed.items():
            counts = " | ".join(str(exposed.get(group, 0)) for group in groups)
            reuse = self.reuse.get(row, self.reuse[SELECTIVE])
            lines.append(f"| {row} | {reuse:.1%} | {self.private(row):.1%} | {counts} |")
        verdict = "met" if self.private(SELECTIVE) >= PRIVATE_TARGET else "MISSED"
        lines += ["", f"Target, {PRIVATE_TARGET:.0%} private under {SELECTIVE}: {verdict}"]
        return "\n".join([super().markdown(), "", *lines])


@contextmanager
def three_orgs(file: Path) -> Iterator[dict[str, Org]]:
    """Each has an engine of its own, so that none pays for taking over another's slot."""
    with ExitStack() as stack:
        orgs = {}
        for row, rule in POLICIES.items():
            args, min_batch = (ALL_CORES, 64) if file == SMOL else ((), 0)
            entry = model(file, args, name="tiny", slots=1, context=1024, min_batch=min_batch)
            tiers = [{"type": "memory", "size": "2GiB"}]
            server = SharingKvseal(models=[entry], tiers=tiers, watch={"probes": 1_000_000})
            kvseal = stack.enter_context(server).start()
            orgs[row] = Org(kvseal, "acme", opt_in=False)
            kvseal.run("policy", "set", "acme", rule)
        yield orgs


def send(org: Org, request: Request) -> Reply:
    """Waits for the request's save and any promotion, which are off the next one's clock."""
    reply = org.send(request.messages(), request.user)
    wait_for(lambda: not org.kvseal.metric("requests_running"), "its save")
    return reply


def replay(orgs: dict[str, Org], requests: list[Request]) -> dict[str, list[Reply]]:
    """The three take turns, so that the machine's drift falls on all alike."""
    replies: dict[str, list[Reply]] = {row: [] for row in orgs}
    for request in requests:
        for row, org in orgs.items():
            replies[row].append(send(org, request))
    return replies


def is_exposed(org: Org, secret: Secret) -> bool:
    """The prober knows the rest of the prompt, and needs only to tell the right value from a wrong
    one. Each guess comes from a new name, whose own cache is cold."""
    return org.probe(secret.right.messages()) > org.probe(secret.wrong.messages())


def probe(orgs: dict[str, Org], secrets: list[Secret]) -> dict[str, dict[str, int]]:
    found = {
        row: dict(Counter(each.group for each in secrets if is_exposed(org, each)))
        for row, org in orgs.items()
    }
    for each in secrets:  # the guess above was the first name's, and this is the second's
        orgs[SELECTIVE].send(each.right.messages())
    again = Counter(each.group for each in secrets if is_exposed(orgs[SELECTIVE], each))
    return found | {THREE_NAMES: dict(again)}


def reused(replies: list[Reply]) -> float:
    return sum(each.cached_tokens for each in replies) / sum(each.prompt_tokens for each in replies)


def run(rounds: int) -> Result:
    requests, secrets = generate(rounds * SECRETS_PER_ROUND)
    print("probing for the secrets", file=sys.stderr)
    with three_orgs(TINY) as orgs:
        counted = replay(orgs, requests)
        exposed = probe(orgs, secrets)
    print("timing the requests", file=sys.stderr)
    with three_orgs(SMOL) as orgs:
        timed = replay(orgs, requests[: len(requests) // 2])
    return SharingResult(
        f"Selective sharing on llama-server: {len(requests)} requests of "
        f"{len({each.user for each in requests})} users, "
        f"{mean(each.prompt_tokens for each in counted[OPEN]):.0f} tokens on average, with "
        f"{len(secrets)} planted secrets. Mean time to first token of the first "
        f"{len(timed[OPEN])}, from a cold start, on SmolLM2-135M",
        "ms",
        {row: [mean(each.first_token_s for each in timed[row]) * 1000] for row in timed},
        [Ratio(SELECTIVE, ISOLATED, at_most=TIME_TARGET), Ratio(OPEN, ISOLATED)],
        reuse={row: reused(counted[row]) for row in counted},
        planted=dict(Counter(each.group for each in secrets)),
        exposed=exposed,
    )
