"""Times programs with hand schedules in halgo and in Halide. Exits with 1 if their results differ.

A time is the best of the calls that the two make in turns, in microseconds.
"""

import argparse
import functools
import importlib
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..machines import wall_seconds
from ..runs import Run
from . import layouts, pyramids, reductions, windows
from .program import Program

PROGRAMS = {program.__name__: program for module in (windows, pyramids, layouts, reductions) for program in module.ALL}
COMPILERS = ("halgo", "halide")
MOST_TURNS = 50


def compiled(program: Program) -> Callable[[], object]:
    parameters, values = zip(*program.arguments, strict=True)
    return functools.partial(program.output.compile_to_callable(list(parameters)), *values, program.result)


def measure(name: str, side: int, seconds: float) -> dict[str, float]:
    programs = [PROGRAMS[name](importlib.import_module(module), side) for module in COMPILERS]
    calls = [compiled(program) for program in programs]
    for call in calls:
        call()
    ours, theirs = (program.result.astype("f8") for program in programs)
    if not (error := np.abs(ours - theirs).max()) <= programs[0].tolerance:
        raise ArithmeticError(f"{name}: the results differ by {error:.3g}")
    turns: list[list[float]] = []
    end = time.perf_counter() + seconds
    while not turns or (len(turns) < MOST_TURNS and time.perf_counter() < end):
        turns.append([wall_seconds(call) for call in calls])
    return dict(zip(COMPILERS, (np.min(turns, axis=0) * 1e6).round(1).tolist(), strict=True))


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m bench.scheduled", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"default: all of {' '.join(PROGRAMS)}")
    add("--side", type=int, default=2048, help="of a typical image; a multiple of 256 (default: 2048)")
    add("--seconds", type=float, default=2, help="to spend timing each program (default: 2)")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args(arguments)
    times, ratios, names = {}, {}, options.names or list(PROGRAMS)
    for name in names:
        try:
            times[name] = measure(name, options.side, options.seconds)
        except ArithmeticError as failure:
            print(failure, flush=True)
            continue
        ratios[name] = times[name]["halgo"] / times[name]["halide"]
        print(f"{name:16} {ratios[name]:5.2f} {times[name]}", flush=True)
    if ratios:
        print(f"{statistics.geometric_mean(ratios.values()):.2f} of Halide's time; worst {max(ratios.values()):.2f}")
    if options.json:
        run = Run.here(parser.prog, arguments, "cpu", ["halide"])
        run.tables = {"microseconds": {who: {name: row[who] for name, row in times.items()} for who in COMPILERS}}
        run.write(options.json)
    return int(len(times) < len(names))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
