"""Draws the charts of docs/performance.md from whatever has been measured."""

from collections.abc import Mapping
from pathlib import Path
from statistics import median
from typing import NamedTuple

import matplotlib as mpl
from matplotlib.figure import Figure

from measure import Result

MET, MISSED, PLAIN = "#1a7f4b", "#c2410c", "#3b6ea5"
ROW_INCHES = 0.24


class Bar(NamedTuple):
    label: str
    values: list[float]
    colour: str


def against_targets(results: Mapping[str, Result]) -> list[Bar]:
    """Each ratio over its target, or under it where less is better."""
    bars = []
    for name, result in results.items():
        for ratio in result.ratios:
            if bool(ratio.at_least) == bool(ratio.at_most):
                continue
            values = [
                it / ratio.at_least if ratio.at_least else (ratio.at_most or 0) / it
                for it in ratio.values(result.samples)
            ]
            label = ratio.under if ratio.over.startswith("bare") else ratio.over
            colour = MET if ratio.met(result.samples) else MISSED
            bars.append(Bar(f"{name}: {label} ({ratio.target()})", values, colour))
    return bars


def plot(bars: list[Bar], axis: str, path: Path, *, mark: float | None = None) -> None:
    """A dot for each median, on a line over its range."""
    figure = Figure(figsize=(9, 0.9 + ROW_INCHES * len(bars)), layout="constrained")
    axes = figure.subplots()
    for row, bar in enumerate(bars):
        axes.plot([min(bar.values), max(bar.values)], [row, row], color=bar.colour)
        axes.plot(median(bar.values), row, "x" if bar.colour == MISSED else "o", color=bar.colour)
    if mark:
        axes.axvline(mark, color="black", linewidth=0.8)
    axes.set_yticks(range(len(bars)), [bar.label for bar in bars])
    axes.set(xscale="log", xlabel=axis, ylim=(len(bars) - 0.5, -0.5))
    axes.xaxis.set_major_locator(mpl.ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter("")
    axes.grid(color="#e5e5e5")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def draw(results: Mapping[str, Result], folder: Path) -> None:
    mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kvseal", "font.size": 8})
    if bars := against_targets(results):
        axis = "Times better than the target (a cross is a miss)"
        plot(bars, axis, folder / "targets.svg", mark=1)
    if first := results.get("first-token"):
        rows = sorted(first.samples.items(), key=lambda row: -median(row[1]))
        bars = [Bar(label, values, PLAIN) for label, values in rows]
        plot(bars, f"{first.title}, ms", folder / "first-token.svg")
