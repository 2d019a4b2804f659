"""Looks for cliffs: times one operation along random axes of a randomly shaped array, beside eager PyTorch.

Shapes run from nearly square to needle-thin, and any seed should do as well as any other.
Exits with 1 if a result is wrong, or has under half of PyTorch's speed.
"""

import argparse
import math
import random
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

import halgo as hl

from ..runs import Run
from ..tables import Table, markdown
from .case import func
from .timing import microseconds

KINDS = ("sum", "amax", "argmax", "var", "softmax", "cumsum", "permute")
ELEMENTS = {"cuda": 2**24, "cpu": 2**22}
TOLERANCE = 1e-4  # of the result's peak
CLIFF = 0.5  # of PyTorch's speed

Draw = tuple[str, list[int], list[int], torch.dtype]  # a kind, a shape, axes and a type


@dataclass
class Row:
    kind: str
    case: str
    failure: str | None = None
    speedup: float | None = None  # only if the result is right


def draw(rng: random.Random, elements: int) -> Draw:
    rank, kind = rng.randint(1, 4), rng.choice(KINDS)
    weights = [rng.random() ** 2 + 0.02 for _ in range(rank)]
    shape = [max(2, round(elements ** (w / sum(weights)))) for w in weights]
    counts = {"sum": rng.randint(1, rank), "var": rng.randint(1, rank), "permute": rank}
    axes = rng.sample(range(rank), counts.get(kind, 1))
    dtype = rng.choice([torch.float32, torch.float32, torch.float16])
    return kind, shape, axes if kind == "permute" else sorted(axes), dtype


def eager(kind: str, a: Tensor, axes: list[int]) -> Tensor:
    if kind == "permute":
        return a.permute(axes).clone(memory_format=torch.contiguous_format)
    if kind in ("sum", "softmax", "cumsum"):
        return getattr(a, kind)(axes if kind == "sum" else axes[0], dtype=torch.promote_types(a.dtype, torch.float32))
    return a.var(axes, correction=0) if kind == "var" else getattr(a, kind)(axes[0])


def define(kind: str, a: hl.ImageParam, axes: list[int]) -> hl.Func:
    """Lists here are in NumPy's order, and are reversed where they index."""
    rank = a.dimensions()
    every, sizes = [hl.Var() for _ in range(rank)], [a.dim(d).extent() for d in reversed(range(rank))]
    kept = tuple(v for i, v in enumerate(every) if i not in axes)[::-1]
    whole, r = tuple(every[::-1]), hl.RDom([(0, sizes[i]) for i in reversed(axes)])
    along = tuple(r[axes[::-1].index(i)] if i in axes else v for i, v in enumerate(every))[::-1]
    value, count = hl.f32(a[along]), hl.f32(math.prod(sizes[i] for i in axes))
    if kind == "permute":
        return func("out", tuple(every[i] for i in reversed(axes)), a[whole])
    if kind == "cumsum":
        out, step = func("out", whole, hl.f32(a[whole])), hl.RDom([(1, sizes[axes[0]] - 1)])
        here, before = (tuple(at if i in axes else v for i, v in enumerate(every))[::-1] for at in (step.x, step.x - 1))
        out[here] += out[before]
        return out
    if kind == "softmax":
        top = func("top", kept, hl.maximum(value))
        total = func("total", kept, hl.sum(hl.exp(value - top[kept])))
        return func("out", whole, hl.exp(a[whole] - top[kept]) / total[kept])
    if kind == "var":
        mean = func("mean", kept, hl.sum(value) / count)
        return func("out", kept, hl.sum((value - mean[kept]) ** 2) / count)
    return func("out", kept, {"sum": hl.sum, "amax": hl.maximum, "argmax": lambda v: hl.argmax(v)[0]}[kind](value))


def trial(device: str, case: Draw) -> Row:
    kind, shape, axes, dtype = case
    a = torch.rand(shape, device=device).to(dtype)
    want = eager(kind, a.double(), axes)
    ours = hl.jit(lambda a: define(kind, a, axes), shape=tuple(want.shape))
    try:
        error = ((ours(a).double() - want).abs().max() / want.abs().max()).item()
    except hl.HalideError as failure:
        return Row(kind, str(case), str(failure)[:80])
    if not error < TOLERANCE:
        return Row(kind, str(case), f"off by {error:.3g}")
    eager(kind, a, axes)  # to warm up
    speedup = microseconds(lambda: eager(kind, a, axes), device) / microseconds(lambda: ours(a), device)
    return Row(kind, str(case), speedup=speedup)


def summarize(rows: list[Row]) -> Table:
    table: Table = {}
    for name in (*KINDS, "all"):
        if group := [row for row in rows if name in (row.kind, "all")]:
            speedups = [row.speedup for row in group if row.speedup]
            figures = {
                "cases": len(group),
                "right": len(speedups),
                "mean speed": statistics.geometric_mean(speedups) if speedups else None,
                "worst speed": min(speedups, default=None),
                "under half": sum(each < CLIFF for each in speedups),
            }
            for heading, figure in figures.items():
                table.setdefault(heading, {})[name] = figure
    return table


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m bench.field.sweep", description=__doc__)
    add = parser.add_argument
    add("device", choices=ELEMENTS)
    add("seed", type=int)
    add("count", type=int, help="how many cases to draw")
    add("--elements", type=int, help="about how many each array has (default: 2^24, or 2^22 on the CPU)")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args(arguments)

    rng, rows, cliffs = random.Random(options.seed), [], 0
    for _ in range(options.count):
        rows.append(row := trial(options.device, draw(rng, options.elements or ELEMENTS[options.device])))
        if row.failure or row.speedup < CLIFF:
            cliffs += 1
            print(row.case, row.failure or f"speed {row.speedup:.3g}", flush=True)
    summary = summarize(rows)
    if options.json:
        run = Run.here(parser.prog, arguments, options.device, ["torch"])
        run.tables, run.measurements = {"summary": summary}, rows
        run.write(options.json)
    print(markdown(summary, "operation", with_means=False))
    return int(cliffs > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
