"""What planned audits gain over uniform ones, against how unequal the projects' values are."""

import random
from dataclasses import dataclass
from statistics import median, quantiles

from harness.games import solve
from measure import Result

PROJECTS, DRAWS = 10, 4000
# For each column, a budget and a catch rate.
CASES = [(1, 1.0), (3, 1.0), (1, 0.5), (3, 0.5)]


@dataclass(frozen=True)
class Gains(Result):
    def markdown(self) -> str:
        names = [f"Budget {budget}, catches {catch:.0%}" for budget, catch in CASES]
        table = [["Gini", "Games", *names], ["---"] * (2 + len(CASES))]
        for tenth in range(9):
            columns = [self.samples.get(f"{tenth} {case}", []) for case in CASES]
            if len(columns[0]) >= 20:
                band = f"{tenth / 10:.1f} to {(tenth + 1) / 10:.1f}"
                table.append([band, str(len(columns[0])), *map(describe, columns)])
        rows = [f"| {' | '.join(row)} |" for row in table]
        return "\n".join([f"{self.title}; {self.unit}", "", *rows])


def describe(gains: list[float]) -> str:
    low, *_, high = quantiles(gains, n=10)
    return f"{median(gains):.0%} ({low:.0%} to {high:.0%})"


def run(_rounds: int) -> Result:
    """Seeded, so more rounds would say the same."""
    chance = random.Random(1)
    spreads = [chance.uniform(0, 3) for _ in range(DRAWS)]
    values = [[chance.lognormvariate(0, sigma) for _ in range(PROJECTS)] for sigma in spreads]
    samples: dict[str, list[float]] = {}
    for case in CASES:
        budget, catch = case
        for solved in solve([(budget, [(u, u * (1 - catch)) for u in each]) for each in values]):
            samples.setdefault(f"{int(solved['gini'] * 10)} {case}", []).append(solved["gain"])
    title = f"How much less the best attack pays, for {PROJECTS} projects of log-normal value"
    return Gains(title, "median (10th to 90th percentile)", samples, [])
