"""What every benchmark shares: interleaved rounds, and their medians, spread and targets."""

import math
import os
import platform
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from statistics import median

import psutil

# For each row, one sample a round.
Samples = dict[str, list[float]]


def interleave(rounds: int, trials: list[Callable[[int], Mapping[str, float]]]) -> Samples:
    """Runs every trial once a round, so that the machine's drift falls on all alike, and rotates
    their order. A trial takes the round's number and returns a sample for one or more rows."""
    samples: Samples = {}
    for number in range(rounds):
        print(f"round {number + 1} of {rounds}", file=sys.stderr)
        first = number % len(trials)
        for trial in trials[first:] + trials[:first]:
            for row, sample in trial(number).items():
                samples.setdefault(row, []).append(sample)
    return samples


def spread(values: list[float], form: str) -> str:
    return f"{median(values):{form}} | {min(values):{form}} to {max(values):{form}}"


def median_interval(values: list[float]) -> tuple[float, float] | None:
    """The narrowest pair of order statistics that holds the median with 95% confidence, whatever
    the distribution. It takes six values or more."""
    count, found = len(values), None
    for outside in range(count // 2):
        if 2 * sum(math.comb(count, k) for k in range(outside + 1)) <= 0.05 * 2**count:
            found = sorted(values)[outside], sorted(values)[-1 - outside]
    return found


def cpu_seconds(pid: int, *, children: bool = True) -> float:
    """Of every live thread, in the kernel too, by the scheduler's count of nanoseconds."""
    total = 0
    for one in (pid, *(each.pid for each in psutil.Process(pid).children(True) if children)):
        for counts in Path(f"/proc/{one}/task").glob("*/schedstat"):
            with suppress(OSError):
                total += int(counts.read_text().split()[0])
    return total / 1e9


@dataclass(frozen=True)
class Ratio:
    """One row over another, taken within each round."""

    over: str
    under: str
    at_least: float | None = None
    at_most: float | None = None
    close: bool = False  # a target within the noise: shows three decimals and an interval

    def values(self, samples: Samples) -> list[float]:
        return [a / b for a, b in zip(samples[self.over], samples[self.under], strict=True)]

    def met(self, samples: Samples) -> bool:
        return (self.at_least or 0) <= median(self.values(samples)) <= (self.at_most or math.inf)

    def target(self) -> str:
        if self.at_least and self.at_most:
            return f"{self.at_least:g} to {self.at_most:g}"
        if self.at_most:
            return f"{self.at_most:g} or less"
        return f"{self.at_least:g} or more" if self.at_least else ""

    def row(self, samples: Samples) -> str:
        values = self.values(samples)
        figures = spread(values, ".3f" if self.close else ".2f")
        if self.close and (interval := median_interval(values)):
            figures += f"; 95% for the median: {interval[0]:.3f} to {interval[1]:.3f}"
        verdict = f": {'met' if self.met(samples) else 'MISSED'}" if self.target() else ""
        return f"| {self.over} / {self.under} | {figures} | {self.target()}{verdict} |"


@dataclass(frozen=True)
class Result:
    title: str
    unit: str
    samples: Samples
    ratios: list[Ratio]
    _: KW_ONLY
    ceilings: dict[str, float] = field(default_factory=dict)  # for the medians of some rows
    form: str = ",.0f"

    def within(self, row: str) -> bool:
        return median(self.samples[row]) <= self.ceilings[row]

    def met(self) -> bool:
        ratios_met = all(ratio.met(self.samples) for ratio in self.ratios)
        return ratios_met and all(map(self.within, self.ceilings))

    def markdown(self) -> str:
        lines = [self.title, "", f"| Case | Median, {self.unit} | Range |", "|---|---|---|"]
        lines += [
            f"| {row} | {spread(values, self.form)} |" for row, values in self.samples.items()
        ]
        lines += ["", "| Ratio | Median | Range | Target |", "|---|---|---|---|"]
        lines += [ratio.row(self.samples) for ratio in self.ratios]
        if self.ceilings:
            lines += ["", "| Case | Target |", "|---|---|"]
        for row, ceiling in self.ceilings.items():
            lines.append(
                f"| {row} | {ceiling:g} or less: {'met' if self.within(row) else 'MISSED'} |"
            )
        return "\n".join(lines)


def describe_machine() -> str:
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = named[1] if named else platform.machine()
    cores = len(os.sched_getaffinity(0))
    return f"{processor}, {cores} cores, load average {os.getloadavg()[0]:.1f} before the run"
