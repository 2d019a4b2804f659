"""Checks and times halgo.ndimage beside CuPy on a GPU, or SciPy on the CPU. Exits with 1 if any result is wrong.

Times are microseconds a call, with the outputs allocated. On the CPU, OpenCV is timed too if it is installed, but is no
peer. halgo's first call compiles, unless the disk cache has the code.
"""

import argparse
import functools
import importlib
import importlib.util
import sys
from pathlib import Path

import halgo.ndimage

from ..runs import Run
from .library import Contenders, failures, measure, show, summarize, tabulate
from .ndimage_calls import MAIN, MORE, Job
from .run import SIDES

PEERS = {"cuda": ("cupy", "cupyx.scipy.ndimage"), "cpu": ("scipy", "scipy.ndimage")}


def contenders(job: Job, device: str, side: int) -> Contenders:
    (peer, module), arrays = PEERS[device], job.arrays(side)
    if device == "cuda":
        arrays = list(map(importlib.import_module("cupy").asarray, arrays))
    yield peer, lambda: functools.partial(job.call, importlib.import_module(module), *arrays)
    yield "halgo", lambda: functools.partial(job.call, halgo.ndimage, *arrays)
    if device == "cpu" and job.opencv and importlib.util.find_spec("cv2"):
        yield "opencv", lambda: functools.partial(job.opencv, importlib.import_module("cv2"), *arrays)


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

    peer, _ = PEERS[device]
    for name in names:
        rows[name] = measure(contenders(jobs[name], device, options.side or SIDES[device]), device)
        show(name, rows[name], [peer])
    if options.json:
        run = Run.here(parser.prog, arguments, device, [peer] if device == "cuda" else [peer, "cv2"])
        run.tables, run.measurements, run.notes = {"calls": tabulate(rows, [peer], ["opencv"])}, rows, failures(rows)
        run.write(options.json)
    return summarize(rows, [peer])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
