"""Checks and times the workloads in halgo and its peers. Exits with 1 if any of them fails."""

import argparse
import os
import sys
import tempfile

from .contenders import CONTENDERS, PEERS, SCHEDULES
from .forms import FORMS, workload_named
from .measure import measure_all
from .options import Parser
from .report import render, tabulate
from .runs import Run
from .workloads import SETS

PROGRAM = "python -m bench"


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = Parser(PROGRAM, __doc__)
    add = parser.add_argument
    add("--forms", nargs="+", choices=FORMS, default=[], help="also run the main workloads on these kinds of array")
    add("--schedules", nargs="*", choices=SCHEDULES, default=list(SCHEDULES), help="halgo's (default: both)")
    add("--peers", nargs="*", choices=PEERS, help="default: those installed, but for numpy and torch.compile")
    add("--jobs", type=int, help="how many of halgo's compiles overlap (default: 1 on the CPU, one a core for CUDA)")
    add("--timeout", type=float, default=300, help="seconds to wait for one measurement (default: 300)")
    add("--cached", action="store_true", help="use halgo's disk cache instead of an empty one")
    options = parser.resolve(arguments)

    formed = (f"{name}/{form}" for form in options.forms for name in options.workloads if name in SETS["main"])
    options.workloads += list(filter(workload_named, formed))
    options.jobs = options.jobs or (1 if options.device == "cpu" else len(os.sched_getaffinity(0)))
    if options.peers is None:
        options.peers = [
            name for name, peer in PEERS.items() if not peer.on_request and peer.is_available(options.device)
        ]
    for name in options.schedules + options.peers:
        if not CONTENDERS[name].is_available(options.device):
            parser.error(f"{CONTENDERS[name].module} is not installed, or cannot be timed on {options.device}")
    return options


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    # On a GPU halgo goes first, so that its figures arrive even if a slow peer has to be interrupted. On the CPU
    # the contenders take turns, so that a change in the machine's load reaches all alike.
    groups = [options.schedules, options.peers] if options.device == "cuda" else [options.schedules + options.peers]
    trials = list(dict.fromkeys((name, each) for group in groups for name in options.workloads for each in group))
    trials = [(name, each) for name, each in trials if CONTENDERS[each].runs(name)]
    measurements, with_published = [], options.device == options.size == "cuda"
    run = Run.here(PROGRAM, arguments, options.device, (CONTENDERS[each].module for each in options.peers))
    with tempfile.TemporaryDirectory() as empty:
        if not options.cached:
            os.environ["HALGO_CACHE_DIR"] = empty
        for m in measure_all(options.device, options.size, trials, options.jobs, options.timeout):
            outcome = m.failure or f"{m.seconds * 1e6:.1f} us, {m.seconds / m.floor_seconds:.2f} floors"
            print(f"{m.workload}, {m.contender}: {outcome}", file=sys.stderr, flush=True)
            measurements.append(m)
            if options.json:
                run.tables, run.measurements = tabulate(measurements, with_published), measurements
                run.notes = [f"{each.contender} failed on {each.workload}." for each in measurements if each.failure]
                run.write(options.json)
    print(render(measurements, with_published))
    return int(any(m.failure for m in measurements))


if __name__ == "__main__":
    sys.exit(main())
