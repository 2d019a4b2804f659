"""Draws the README's chart: a point for each workload, at halgo's speed over its best peer's."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .tables import Column, mean

Speedups = Mapping[str, Mapping[str, Column]]  # by device, then suite


def draw(speedups: Speedups) -> Figure:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    panels = figure.subplots(len(speedups), sharex=True, squeeze=False)[:, 0]
    for axes, (device, suites) in zip(panels, speedups.items(), strict=True):
        for title, column in suites.items():
            timed = {name: speed for name, speed in column.items() if speed}
            axes.scatter(list(timed.values()), [title] * len(timed), s=30, c="#c2185b", alpha=0.5, linewidths=0)
            axes.scatter(mean(column, timed), title, s=200, c="black", marker="|")
            worst = min(timed, key=timed.__getitem__)
            axes.annotate(worst, (timed[worst], title), (-6, 0), textcoords="offset points", ha="right", va="center")
        axes.set(xscale="log", ylabel=device, ylim=(len(suites) - 0.5, -0.5))
        axes.axvline(1, color="#757575", linewidth=1, zorder=0)
    panels[-1].set_xlim(left=0.03)  # room for the names
    panels[-1].xaxis.set_major_formatter("{x:g}")
    panels[-1].set_xlabel("Speed, as a multiple of the best peer's. Bars are geometric means; the worst case is named.")
    return figure


def save(speedups: Speedups, picture: Path) -> None:
    style = {"font.size": 9, "svg.fonttype": "none", "svg.hashsalt": "halgo"}  # small, and the same each time
    with matplotlib.rc_context(style):
        draw(speedups).savefig(picture, metadata={"Date": None})
