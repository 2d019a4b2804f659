"""Checks and times everyday jobs beside their peers. Exits with 1 if halgo fails any.

Each job has a process of its own. They compile side by side, and are timed one at a time.
Times are microseconds a call, with the outputs allocated.
"""

import argparse
import fcntl
import functools
import importlib
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import Tensor

import halgo.torch

from ..runs import Run
from ..tables import SPEEDUP, Table
from .case import Case
from .timing import Call, microseconds, wait

SIDES = {"cuda": 4096, "cpu": 2048}
COPIED_FLOATS = {"cuda": 1 << 28, "cpu": 1 << 25}  # to measure the copy rate
HOST_PEERS = {"opencv": "cv2", "scipy": "scipy.ndimage"}
TIMEOUT = 240  # seconds for one job


@dataclass
class Row:
    """One job's results, by contender."""

    first: dict[str, float] = field(default_factory=dict)  # seconds
    times: dict[str, float] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    floor: float | None = None

    @property
    def speedup(self) -> float | None:
        """halgo's speed over the best peer's."""
        peers = [each for who, each in self.times.items() if who != "halgo"]
        return min(peers) / self.times["halgo"] if peers and "halgo" in self.times else None


def with_gradient(function: Callable[..., Tensor], tensors: list[Tensor]) -> Call:
    first = tensors[0].clone().requires_grad_()
    seed = torch.linspace(0, 1, first.numel(), device=first.device).view_as(first)
    return lambda: torch.autograd.grad(function(first, *tensors[1:]), first, seed)[0]


def contenders(case: Case, tensors: list[Tensor], options: argparse.Namespace) -> dict[str, Call]:
    """The first is the reference."""

    def bound(function: Callable[..., Tensor]) -> Call:
        return with_gradient(function, tensors) if case.backward else lambda: function(*tensors)

    calls = {"eager": bound(case.torch), "halgo": bound(halgo.torch.op(case.ours) if case.backward else case.ours)}
    if options.inductor:
        calls["inductor"] = bound(torch.compile(case.torch, dynamic=False))
    if options.device == "cuda" and case.cupy:
        import cupy
        import cupyx.scipy.ndimage

        calls["cupy"] = functools.partial(case.cupy, cupy, cupyx.scipy.ndimage, *map(cupy.asarray, tensors))
    for peer, module in HOST_PEERS.items():
        if options.device == "cpu" and getattr(case, peer):
            calls[peer] = functools.partial(getattr(case, peer), importlib.import_module(module), *case.arrays)
    return calls


def first_calls(case: Case, calls: dict[str, Call], device: str) -> Row:
    """Compiles each contender, and compares its result with the reference's."""
    row, want = Row(), None
    for who, call in calls.items():
        try:
            start = time.perf_counter()
            got = call()
            wait(device)
            row.first[who] = round(time.perf_counter() - start, 2)
            got = torch.stack([torch.as_tensor(g) for g in got]) if isinstance(got, list) else torch.as_tensor(got)
            got = got.to(device).double()
            want = got if want is None else want
            wrong = 1 - ((got - want).abs() <= case.tolerance * want.abs().max()).double().mean().item()
            if wrong > case.outliers + 1e-12:
                raise ValueError(f"{wrong:.2g} of the elements are wrong")
        except Exception as failure:
            if want is None:  # nothing can be checked without the reference
                raise
            row.failed[who] = repr(failure)[:300]
    return row


def measure(name: str, options: argparse.Namespace) -> Row:
    """Holds the lock with the other processes while it compiles, and alone while it times."""
    device = options.device
    with open(options.lock) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        case = getattr(importlib.import_module(options.module), name)(options.side)
        tensors = [torch.from_numpy(a).to(device) for a in case.arrays]
        calls = contenders(case, tensors, options)
        row = first_calls(case, calls, device)
        fcntl.flock(lock, fcntl.LOCK_UN)
        fcntl.flock(lock, fcntl.LOCK_EX)
        row.times = {who: round(microseconds(call, device), 1) for who, call in calls.items() if who not in row.failed}
        big = torch.ones(2, COPIED_FLOATS[device], device=device)
        moved = sum(t.nbytes for t in tensors) + calls["eager"]().nbytes
        row.floor = round(moved / big.nbytes * microseconds(lambda: big[1].copy_(big[0]), device), 1)
    return row


def in_a_process(name: str, arguments: list[str], lock: str) -> Row:
    command = [sys.executable, "-m", "bench.field.run", *arguments, "--one", name, "--lock", lock]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=True)
        row = Row(**json.loads(done.stdout.splitlines()[-1]))
    except subprocess.CalledProcessError as failure:
        row = Row(failed={"halgo": failure.stderr[-400:]})
    except subprocess.TimeoutExpired:
        row = Row(failed={"halgo": f"no answer in {TIMEOUT} s"})
    first = f"first {row.first.get('halgo')} s"
    print(f"{name:19} {row.speedup or 0:7.2f}x floor {row.floor} {row.times} {first} {row.failed or ''}", flush=True)
    return row


def tabulate(rows: dict[str, Row]) -> dict[str, Table]:
    everyone = dict.fromkeys(["halgo", *(who for row in rows.values() for who in row.times)])
    times: Table = {who: {name: row.times.get(who) for name, row in rows.items()} for who in everyone}
    return {
        "microseconds": {"floor": {name: row.floor for name, row in rows.items()}} | times,
        "speedup": {SPEEDUP: {name: row.speedup for name, row in rows.items()}},
    }


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m bench.field.run", description=__doc__)
    add = parser.add_argument
    add("device", choices=SIDES)
    add("names", nargs="*", help="default: every job")
    add("--side", type=int, help="of a typical image (default: 4096, or 2048 on the CPU)")
    add("--jobs", type=int, default=1, help="processes that compile at once (default: 1)")
    add("--inductor", action=argparse.BooleanOptionalAction, default=True)
    add("--module", default="bench.field.workloads", help="where the jobs are defined")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    for internal in ("--one", "--lock"):
        add(internal, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args(arguments)
    options.side = options.side or SIDES[options.device]
    if options.one:
        print(json.dumps(asdict(measure(options.one, options))))
        return 0

    names = options.names or [job.__name__ for job in importlib.import_module(options.module).ALL]
    with tempfile.NamedTemporaryFile() as lock, ThreadPoolExecutor(options.jobs) as pool:
        rows = dict(zip(names, pool.map(lambda name: in_a_process(name, arguments, lock.name), names), strict=True))
    if options.json:
        peers = ["cupy"] if options.device == "cuda" else ["cv2", "scipy"]
        run = Run.here(parser.prog, arguments, options.device, ["torch", *peers])
        run.tables, run.measurements = tabulate(rows), rows
        run.notes = [f"{who} failed on {name}." for name, row in rows.items() for who in row.failed]
        run.write(options.json)
    speedups = [row.speedup for row in rows.values() if row.speedup]
    print(f"{len(speedups)}/{len(rows)} right")
    if speedups:
        slower = f"slower on {sum(each < 1 for each in speedups)}; worst {min(speedups):.3f}x"
        print(f"{statistics.geometric_mean(speedups):.2f}x the best peer's speed; {slower}")
    return int(len(speedups) < len(rows))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
