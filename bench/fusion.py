"""Checks and times five formulas under torch.compile, forward and backward. Exits with 1 if a result is wrong."""

import argparse
import dataclasses
import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier, Lock
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import halgo.torch

from .machines import wall_seconds
from .runs import Run
from .tables import Table

Formula = Callable[..., Tensor]
Case = tuple[str, str]
PROGRAM = "python -m bench.fusion"
EPSILON = 1e-5


def bias_gelu_residual(x: Tensor, bias: Tensor, residual: Tensor) -> Tensor:
    return functional.gelu(x + bias) + residual


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred * torch.rsqrt((centred * centred).mean(-1, keepdim=True) + EPSILON) * weight + bias


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + EPSILON) * weight


def softmax(x: Tensor) -> Tensor:
    powers = torch.exp(x - x.detach().amax(-1, keepdim=True))
    return powers / powers.sum(-1, keepdim=True)


def swiglu(gate: Tensor, value: Tensor) -> Tensor:
    return functional.silu(gate) * value


# Each has the ranks of its arguments. The built-in operators, which eager mode already fuses, run only on request.
FORMULAS: dict[str, tuple[Formula, tuple[int, ...]]] = {
    "bias_gelu_residual": (bias_gelu_residual, (2, 1, 2)),
    "layer_norm": (layer_norm, (2, 1, 1)),
    "rms_norm": (rms_norm, (2, 1)),
    "softmax": (softmax, (2,)),
    "swiglu": (swiglu, (2, 2)),
    "builtin_layer_norm": (lambda x, w, b: functional.layer_norm(x, w.shape, w, b), (2, 1, 1)),
    "builtin_rms_norm": (lambda x, w: functional.rms_norm(x, w.shape, w, EPSILON), (2, 1)),
    "builtin_softmax": (lambda x: x.softmax(-1), (2,)),
}
TOLERANCES = {"float32": 1e-4, "bfloat16": 2e-2}  # of an error's norm, relative to the result's
BACKENDS = {"halgo": halgo.torch.backend, "inductor": "inductor"}


@dataclasses.dataclass
class Row:
    """Times are in seconds."""

    formula: str
    dtype: str
    contender: str
    first_call: float
    forward: float = 0
    backward: float = 0
    host: float = 0  # to issue both
    error: float = 0

    @property
    def both(self) -> float:
        return self.forward + self.backward

    @property
    def is_right(self) -> bool:
        return self.error <= TOLERANCES[self.dtype]


class Trial:
    """One case's tensors."""

    def __init__(self, case: Case, options: argparse.Namespace) -> None:
        self.formula, ranks = FORMULAS[case[0]]
        self.on_gpu = options.device == "cuda"
        torch.manual_seed(0)
        like = {"dtype": getattr(torch, case[1]), "device": options.device}
        self.inputs = [torch.randn(options.shape[-rank:], **like, requires_grad=True) for rank in ranks]
        self.upstream = torch.randn(options.shape, **like)
        self.wait()

    def wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def step(self, run: Formula) -> list[Tensor]:
        output = run(*self.inputs)
        results = [output.detach(), *torch.autograd.grad(output, self.inputs, self.upstream)]
        self.wait()
        return results

    def error(self, run: Formula) -> float:
        """The worst among the output and the gradients, against eager float32."""
        wide = [each.detach().float().requires_grad_() for each in self.inputs]
        output = self.formula(*wide)
        expected = [output.detach(), *torch.autograd.grad(output, wide, self.upstream.float())]
        errors = [(a - b).norm() / b.norm() for a, b in zip(self.step(run), expected, strict=True)]
        return torch.stack(errors).max().item()

    def _mark(self) -> Any:
        if not self.on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def time(self, run: Formula, steps: int) -> tuple[float, float, float]:
        """The medians of forward and backward times, and the host's mean time, over steps that are queued at once.

        A GPU is kept waiting meanwhile, so that its times do not include gaps that the host leaves.
        """
        if self.on_gpu:
            torch.cuda._sleep(steps * 4_000_000)  # cycles: about 2 ms a step
        start, marks = time.perf_counter(), [self._mark()]
        for _ in range(steps):
            output = run(*self.inputs)
            marks.append(self._mark())
            torch.autograd.grad(output, self.inputs, self.upstream)
            marks.append(self._mark())
        host = (time.perf_counter() - start) / steps
        self.wait()
        times = [a.elapsed_time(b) / 1000 if self.on_gpu else b - a for a, b in itertools.pairwise(marks)]
        return statistics.median(times[0::2]), statistics.median(times[1::2]), host

    def kernels(self, run: Formula) -> str:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            self.step(run)
        launches = [event for event in profile.events() if event.device_type == torch.profiler.DeviceType.CUDA]
        return ", ".join(f"{event.name[:24]} {event.device_time:.0f}" for event in launches)


def _start(contender: str, device: str) -> None:
    """Pays for a compiler's imports and start-up on an unrelated function, so that no case is charged for them."""
    x = torch.ones(8, 8, device=device, requires_grad=True)
    torch.compile(lambda x: (x.sin() * x).sum(0), backend=BACKENDS[contender], dynamic=False)(x).sum().backward()


def _first_calls(cases: list[Case], options: argparse.Namespace) -> Iterator[tuple[Row, Formula]]:
    for contender in options.contenders:
        if contender in BACKENDS:
            _start(contender, options.device)
        for case in cases:
            trial = Trial(case, options)
            run = trial.formula
            if contender in BACKENDS:
                run = torch.compile(run, backend=BACKENDS[contender], dynamic=False, fullgraph=True)
            yield Row(*case, contender, wall_seconds(lambda: trial.step(run))), run  # noqa: B023


def work(cases: list[Case], options: argparse.Namespace, compiled: Barrier, turn: Lock) -> list[Row]:
    """Compiles beside the other processes, with empty caches, and then has the machine to itself."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
        for name in ("HALGO_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
            os.environ[name] = os.path.join(empty, name)
        try:
            runs = list(_first_calls(cases, options))
        finally:
            torch.cuda.empty_cache()
            compiled.wait()
        with turn:
            for row, run in runs:
                trial = Trial((row.formula, row.dtype), options)
                row.error = trial.error(run)
                trial.time(run, 3)
                row.forward, row.backward, row.host = trial.time(run, options.steps)
                print(f"{row.formula} {row.dtype} {row.contender}: {row.both * 1e6:.0f} us", file=sys.stderr)
            for row, run in runs:  # last, since the profiler slows every later launch
                if options.kernels and row.contender in BACKENDS:
                    trial = Trial((row.formula, row.dtype), options)
                    print(f"{row.formula} {row.dtype} {row.contender}: {trial.kernels(run)}", file=sys.stderr)
            del trial
            torch.cuda.empty_cache()
    return [row for row, _ in runs]


def tabulate(rows: list[Row]) -> Table:
    """Microseconds for both passes. A wrong result has no time."""
    table: Table = {}
    for row in rows:
        table.setdefault(row.contender, {})[f"{row.formula}, {row.dtype}"] = row.both * 1e6 if row.is_right else None
    return table


def render(rows: list[Row]) -> str:
    lines = [
        "| Formula | dtype | Contender | Forward, us | Backward, us | Both, us | Host, us | First call, s | Error |",
        "|---|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    for row in rows:
        times = " | ".join(f"{each * 1e6:.0f}" for each in (row.forward, row.backward, row.both, row.host))
        error = f"{row.error:.0e}{'' if row.is_right else ' WRONG'}"
        lines.append(f"| {row.formula} | {row.dtype} | {row.contender} | {times} | {row.first_call:.2f} | {error} |")

    def mean(contender: str, column: str) -> float:
        return statistics.geometric_mean(getattr(row, column) for row in rows if row.contender == contender)

    lines.append("")
    for other in dict.fromkeys(row.contender for row in rows if row.contender != "halgo"):
        columns = ["forward", "backward", "both", *(["first_call"] if other in BACKENDS else [])]
        ratios = ", ".join(f"{column} {mean(other, column) / mean('halgo', column):.2f}" for column in columns)
        lines.append(f"Geometric mean of {other}'s time over halgo's: {ratios}")
    return "\n".join(lines)


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(PROGRAM, description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cuda")
    add("--formulas", nargs="+", choices=FORMULAS, default=list(FORMULAS)[:5], metavar="NAME", help=" ".join(FORMULAS))
    add("--dtypes", nargs="+", choices=TOLERANCES, default=list(TOLERANCES))
    add("--shape", nargs=2, type=int, metavar=("ROWS", "COLUMNS"), help="default: 16384 4096, or 2048 1024 on the CPU")
    add("--inductor", action="store_true", help="also run Inductor, which is slow to compile")
    add("--jobs", type=int, default=1, help="processes that compile at once; timing is one at a time (default: 1)")
    add("--steps", type=int, default=30, help="timed steps of each case (default: 30)")
    add("--kernels", action="store_true", help="also list the microseconds of each CUDA kernel")
    add("--json", type=Path, metavar="FILE", help="also write the measurements here")
    options = parser.parse_args(arguments)
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU; try --device cpu")
    if min(options.jobs, options.steps) < 1 or (options.kernels and options.device == "cpu"):
        parser.error("--jobs and --steps must be positive, and --kernels needs --device cuda")
    options.shape = options.shape or ([16384, 4096] if options.device == "cuda" else [2048, 1024])
    options.contenders = ["halgo", "eager", *(["inductor"] if options.inductor else [])]
    return options


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    cases = list(itertools.product(options.formulas, options.dtypes))
    jobs = min(options.jobs, len(cases))
    if jobs > 1:  # or else each job would start a pool of processes as large as the machine
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(jobs, context) as pool:
        shared = options, manager.Barrier(jobs), manager.Lock()
        futures = [pool.submit(work, cases[job::jobs], *shared) for job in range(jobs)]
        rows = [row for future in futures for row in future.result()]
    rows.sort(key=lambda row: cases.index((row.formula, row.dtype)))
    if options.json:
        run = Run.here(PROGRAM, arguments, options.device, ["torch"])
        run.tables, run.measurements = {"microseconds": tabulate(rows)}, rows
        run.write(options.json)
    machine = torch.cuda.get_device_name() if options.device == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"{machine}, torch {torch.__version__}, shape {options.shape}\n\n{render(rows)}")
    return int(not all(row.is_right for row in rows))


if __name__ == "__main__":
    sys.exit(main())
