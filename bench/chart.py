"""Draws the README's chart from a GPU run of the main workloads."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .published import H200
from .runs import Run
from .tables import ratios
from .workloads import SETS

MEASURED = {
    "halgo none": ("halgo, no schedule", "#c2185b"),
    "jax": ("JAX", "#1565c0"),
    "torch": ("eager PyTorch", "#757575"),
}
PUBLISHED = {"halide": ("Halide, hand schedule", "#2e7d32"), "torch_compile": ("torch.compile", "#ef6c00")}


def draw(run: Run) -> Figure:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes, names, times = figure.subplots(), SETS["main"], run.tables["microseconds"]
    for heading, (label, color) in MEASURED.items():
        if heading in times:
            floors = ratios(times[heading], times["floor"])
            style = {"s": 70, "zorder": 3} if heading == "halgo none" else {"s": 35, "zorder": 2}
            axes.scatter([floors.get(name) for name in names], names, c=color, label=label, **style)
    for peer, (label, color) in PUBLISHED.items():
        multiples = [getattr(H200[name], peer) / H200[name].floor for name in names]
        axes.scatter(
            multiples, names, s=45, marker="D", facecolors="none", edgecolors=color, label=f"{label}*", zorder=4
        )
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Time, as a multiple of copying the inputs and the output. *From a separate run on an H200.")
    axes.set_title(run.hardware, loc="left", fontsize=10)
    axes.invert_yaxis()
    axes.grid(color="#e8e8e8", zorder=0)
    axes.set_axisbelow(True)
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=8.5, columnspacing=1, handletextpad=0.1)
    return figure


def save(run: Run, picture: Path) -> None:
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "halgo"}):  # small, and the same each time
        draw(run).savefig(picture, metadata={"Date": None})
