"""Draws the README's chart from the file that `python -m bench --device cuda --json FILE` wrote. Needs matplotlib."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .measure import Measurement
from .published import H200
from .workloads import SETS

MEASURED = {"none": ("halgo, no schedule", "#c2185b"), "jax": ("JAX", "#1565c0"), "torch": ("eager PyTorch", "#757575")}
PUBLISHED = {"halide": ("Halide, hand schedule", "#2e7d32"), "torch_compile": ("torch.compile", "#ef6c00")}


def draw(measurements: list[Measurement]) -> Figure:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes, names = figure.subplots(), SETS["main"]
    floors = {(m.workload, m.contender): m.seconds / m.floor_seconds for m in measurements if m.seconds}
    for contender, (label, color) in MEASURED.items():
        style = {"s": 70, "zorder": 3} if contender == "none" else {"s": 35, "zorder": 2}
        axes.scatter([floors.get((name, contender)) for name in names], names, c=color, label=label, **style)
    for peer, (label, color) in PUBLISHED.items():
        multiples = [getattr(H200[name], peer) / H200[name].floor for name in names]
        axes.scatter(
            multiples, names, s=45, marker="D", facecolors="none", edgecolors=color, label=f"{label}*", zorder=4
        )
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Time, as a multiple of copying the inputs and the output. *From an earlier run on an H200.")
    axes.set_title(measurements[0].machine, loc="left", fontsize=10)
    axes.invert_yaxis()
    axes.grid(color="#e8e8e8", zorder=0)
    axes.set_axisbelow(True)
    figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=8.5, columnspacing=1, handletextpad=0.1)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.chart", description=__doc__)
    parser.add_argument("measurements", type=Path)
    parser.add_argument("picture", type=Path, help="such as docs/reference/speed.svg")
    options = parser.parse_args()
    figure = draw([Measurement(**fields) for fields in json.loads(options.measurements.read_text())])
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "halgo"}):  # small, and the same each time
        figure.savefig(options.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
