"""Checks and times halgo.ndimage beside CuPy on a GPU, or SciPy on the CPU. Exits with 1 if any result is wrong.

Times are microseconds a call, with the outputs allocated. On the CPU, OpenCV is timed too if it is installed, but is no
peer. halgo's first call compiles, unless the disk cache has the code.
"""

import argparse
import functools
import importlib
import importlib.util
import statistics
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import halgo.ndimage

from ..runs import Run
from ..tables import Table
from .ndimage_calls import MAIN, MORE, Job
from .run import SIDES
from .timing import Call, microseconds, wait

PEERS = {"cuda": ("cupy", "cupyx.scipy.ndimage"), "cpu": ("scipy", "scipy.ndimage")}
TOLERANCE = 2e-3  # of the peak, for floats


@dataclass
class Row:
    """One job's results, by contender."""

    peer: str
    first: dict[str, float] = field(default_factory=dict)  # seconds
    times: dict[str, float] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)

    @property
    def speedup(self) -> float | None:
        return self.times[self.peer] / self.times["halgo"] if {self.peer, "halgo"} <= set(self.times) else None


def contenders(job: Job, device: str, side: int) -> dict[str, Call]:
    """The first is the reference."""
    (peer, module), arrays = PEERS[device], job.arrays(side)
    if device == "cuda":
        arrays = list(map(importlib.import_module("cupy").asarray, arrays))
    calls: dict[str, Call] = {
        peer: functools.partial(job.call, importlib.import_module(module), *arrays),
        "halgo": functools.partial(job.call, halgo.ndimage, *arrays),
    }
    if device == "cpu" and job.opencv and importlib.util.find_spec("cv2"):
        calls["opencv"] = functools.partial(job.opencv, importlib.import_module("cv2"), *arrays)
    return calls


def check(got: Any, want: Any) -> None:
    allowed = TOLERANCE * abs(want).max() if want.dtype.kind == "f" else 0
    if got.shape != want.shape or not abs(got - want.astype(np.float64)).max() <= allowed:
        raise ValueError("the result is wrong")


def measure(job: Job, device: str, side: int) -> Row:
    """A contender whose result is wrong is not timed."""
    row, want = Row(PEERS[device][0]), None
    for who, call in contenders(job, device, side).items():
        try:
            start = time.perf_counter()
            got = call()
            wait(device)
            row.first[who] = round(time.perf_counter() - start, 2)
            check(got, want := got if want is None else want)
            row.times[who] = round(microseconds(call, device), 1)
        except Exception as failure:
            row.failed[who] = repr(failure)[:300]
            if want is None:  # nothing can be checked without the reference
                break
    return row


def tabulate(rows: dict[str, Row], peer: str) -> Table:
    times: Table = {who: {name: row.times.get(who) for name, row in rows.items()} for who in ("halgo", peer, "opencv")}
    return times | {
        f"{peer} / halgo": {name: row.speedup for name, row in rows.items()},
        "first call, s": {name: row.first.get("halgo") for name, row in rows.items()},
    }


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m bench.field.ndimage", description=__doc__)
    add = parser.add_argument
    add("device", choices=SIDES)
    add("names", nargs="*", help=f"default: the main jobs. `more` stands for {', '.join(MORE)}")
    add("--side", type=int, help="of a typical image (default: 4096, or 2048 on the CPU)")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_intermixed_args(arguments)
    device, jobs, rows = options.device, MAIN | MORE, {}
    names = [each for name in options.names or MAIN for each in (MORE if name == "more" else [name])]
    if unknown := [name for name in names if name not in jobs]:
        parser.error(f"there is no job {unknown[0]}; choose from {', '.join(jobs)}")

    for name in names:
        row = rows[name] = measure(jobs[name], device, options.side or SIDES[device])
        first = f"first {row.first.get('halgo')} s"
        print(f"{name:23} {row.speedup or 0:7.2f}x {row.times} {first} {row.failed or ''}", flush=True)
    if options.json:
        peer = PEERS[device][0]
        run = Run.here(parser.prog, arguments, device, [peer] if device == "cuda" else [peer, "cv2"])
        run.tables, run.measurements = {"calls": tabulate(rows, peer)}, rows
        run.notes = [f"{who} failed on {name}." for name, row in rows.items() for who in row.failed]
        run.write(options.json)
    speedups = [row.speedup for row in rows.values() if row.speedup]
    print(f"{len(speedups)}/{len(rows)} right")
    if speedups:
        print(f"{statistics.geometric_mean(speedups):.2f}x the peer's speed; worst {min(speedups):.3f}x")
    return int(len(speedups) < len(rows))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
