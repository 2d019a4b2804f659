"""Checks many random pipelines, and prints one small failing program for each kind of failure."""

import argparse
import collections
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .cases import MOST_REFUSED, generate, too_many_refused
from .numpy_code.cases import NumpyCase
from .running import TIMEOUT_SECONDS, check_all, shrink
from .tensors.cases import GradientCase, TensorCase
from .verdicts import OUTCOMES

KINDS = {"schedules": generate, "tensors": TensorCase, "gradients": GradientCase, "numpy": NumpyCase}


def parse():
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    add = parser.add_argument
    add("first", type=int, help="the first seed")
    add("count", type=int, help="how many seeds")
    add("--kind", choices=KINDS, default="schedules", help="of pipeline (default: schedules)")
    add("--elements", type=int, help="the most in the first input, for tensors and gradients")
    add("--timeout", type=float, default=TIMEOUT_SECONDS, metavar="SECONDS", help="for each case, before it has hung")
    add("--stop", type=float, default=math.inf, metavar="SECONDS", help="start no case after this long")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="cuda is the real GPU, or else the stand-in")
    add("--workers", type=int, default=1, help="how many processes to use")
    add("--asan", action="store_true", help="run CPU kernels under AddressSanitizer")
    add("--halide", action="store_true", help="also compare the interpreter with the halide package")
    add("--interpret", action="store_true", help="run NumPy programs in the interpreter, which compiles nothing")
    add("--shrink", type=float, default=60, metavar="SECONDS", help="for each kind of failure (default: 60)")
    add("--save", type=Path, metavar="FOLDER", help="also write the failing programs here")
    options = parser.parse_args()
    if (options.asan or options.halide) and options.kind != "schedules":
        parser.error("--asan and --halide are for schedules")
    if options.elements and options.kind not in ("tensors", "gradients"):
        parser.error("--elements is for tensors and gradients")
    if options.interpret and (options.kind, options.device) != ("numpy", "cpu"):
        parser.error("--interpret is for NumPy programs on the CPU")
    return options


def preload_address_sanitizer():
    """For child processes. Python and Go never free everything, so leaks are not looked for."""
    os.environ["LD_PRELOAD"] = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    os.environ["ASAN_OPTIONS"] = "detect_leaks=0:abort_on_error=1"


def main():
    options = parse()
    checking = {"target": "host-asan" if options.asan else "", "against_halide": options.halide}
    checking = checking if options.kind == "schedules" else {}
    given = {name: getattr(options, name) for name in ("elements", "interpret") if getattr(options, name)}
    os.environ.setdefault("HALGO_VERIFY", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers are parallel enough
    if options.asan:
        preload_address_sanitizer()
    failures, refusals, outcomes, started = collections.defaultdict(list), [], [], time.monotonic()

    def check_share(worker):
        seeds = range(options.first, options.first + options.count)[worker :: options.workers]
        cases = [KINDS[options.kind](seed, options.device, **given) for seed in seeds]
        for case, verdict in check_all(cases, options.timeout, **checking):
            outcomes.append(verdict.outcome)
            if verdict.failure:
                print(f"seed {case.seed}: {verdict.failure.splitlines()[0][:300]}", flush=True)
                failures[verdict.kind].append((case, verdict))
            elif verdict.refusal:
                refusals.append(case.seed)
            if time.monotonic() - started > options.stop:
                break

    def report(alike):
        case, verdict = min(alike, key=lambda pair: len(pair[0].program()))
        if options.shrink and verdict.outcome != "hung":
            case, verdict = shrink(case, verdict, options.shrink, **checking)
        heading = "".join(f"# {line}\n" for line in verdict.failure.splitlines()[:12])
        program = f"{heading}# Seeds that fail alike: {[case.seed for case, _ in alike]}\n{case.program()}"
        print(f"\n{program}", flush=True)
        if options.save:
            options.save.mkdir(parents=True, exist_ok=True)
            (options.save / f"{case.device}_{case.seed}.py").write_text(program)

    with tempfile.TemporaryDirectory() as os.environ["HALGO_CACHE_DIR"], ThreadPoolExecutor(options.workers) as pool:
        list(pool.map(check_share, range(options.workers)))
        counts = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in OUTCOMES)
        summary = f"{len(outcomes)} {options.kind} on {options.device} in {time.monotonic() - started:.0f} s: {counts}"
        list(pool.map(report, failures.values()))
    print(summary)
    if too_many_refused(len(refusals), len(outcomes)):
        print(f"More than {MOST_REFUSED:.0%} were refused: seeds {sorted(refusals)}")
        return 1
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
