"""Checks many random pipelines, and prints one small failing program for each kind of failure."""

import argparse
import collections
import itertools
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .cases import MOST_REFUSED, generate, too_many_refused
from .running import check_all, shrink

PROGRESS_INTERVAL = 25


def parse():
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    add = parser.add_argument
    add("first", type=int, help="the first seed")
    add("count", type=int, help="how many seeds")
    add("--device", choices=("cpu", "cuda"), default="cpu", help="cuda is the real GPU, or else the stand-in")
    add("--workers", type=int, default=1, help="how many processes to use")
    add("--asan", action="store_true", help="run CPU kernels under AddressSanitizer")
    add("--halide", action="store_true", help="also compare the interpreter with the halide package")
    add("--shrink", type=float, default=60, metavar="SECONDS", help="for each kind of failure (default: 60)")
    add("--save", type=Path, metavar="FOLDER", help="also write the failing programs here")
    return parser.parse_args()


def preload_address_sanitizer():
    """For child processes. Python and Go never free everything, so leaks are not looked for."""
    os.environ["LD_PRELOAD"] = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    os.environ["ASAN_OPTIONS"] = "detect_leaks=0:abort_on_error=1"


def main():
    options = parse()
    checking = {"target": "host-asan" if options.asan else "", "against_halide": options.halide}
    os.environ.setdefault("HALGO_VERIFY", "1")
    if options.asan:
        preload_address_sanitizer()
    failures, refusals = collections.defaultdict(list), []
    counter = itertools.count(1)

    def check_share(worker):
        seeds = range(options.first, options.first + options.count)[worker :: options.workers]
        for case, verdict in check_all([generate(seed, options.device) for seed in seeds], **checking):
            if (done := next(counter)) % PROGRESS_INTERVAL == 0:
                print(f"{done} of {options.count} checked", flush=True)
            if verdict.failure:
                print(f"seed {case.seed}: {verdict.failure.splitlines()[0][:300]}", flush=True)
                failures[verdict.kind].append((case, verdict))
            elif verdict.refusal:
                refusals.append(case.seed)

    def report(alike):
        case, verdict = min(alike, key=lambda pair: len(pair[0].program()))
        if options.shrink:
            case, verdict = shrink(case, verdict, options.shrink, **checking)
        heading = "".join(f"# {line}\n" for line in verdict.failure.splitlines()[:12])
        program = f"{heading}# Seeds that fail alike: {[case.seed for case, _ in alike]}\n{case.program()}"
        print(f"\n{program}", flush=True)
        if options.save:
            options.save.mkdir(parents=True, exist_ok=True)
            (options.save / f"{case.device}_{case.seed}.py").write_text(program)

    with tempfile.TemporaryDirectory() as os.environ["HALGO_CACHE_DIR"], ThreadPoolExecutor(options.workers) as pool:
        list(pool.map(check_share, range(options.workers)))
        failed = sum(map(len, failures.values()))
        passed = options.count - failed - len(refusals)
        print(f"{passed} passed, {failed} failed, {len(refusals)} were refused as their schedules allow", flush=True)
        list(pool.map(report, failures.values()))
    if too_many_refused(len(refusals), options.count):
        print(f"More than {MOST_REFUSED:.0%} were refused: seeds {sorted(refusals)}")
        return 1
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
