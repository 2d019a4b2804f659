"""Checks and times each contender on each workload."""

import functools
import importlib
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .contenders import CONTENDERS, SCHEDULES, Problem
from .forms import workload_named
from .isolation import ChildDied, isolated
from .machines import MACHINES, Machine, Run
from .workloads import error
from .workloads.references import Array

Trial = tuple[str, str]  # a workload and a contender


@dataclass
class Measurement:
    workload: str
    contender: str
    machine: str = ""
    floor_seconds: float | None = None  # to read the inputs and write the output at the copy rate
    first_call_seconds: float | None = None  # to define, compile and run once
    seconds: float | None = None  # only if the result is right
    error: float | None = None
    peak_bytes: int | None = None  # of halgo's arrays and intermediates together
    stages: list[tuple[str, float]] | None = None  # halgo's kernels, with their seconds
    failure: str | None = None


@dataclass(frozen=True)
class _Started:
    run: Run
    result: Array
    seconds: float


def _start(problem: Problem, contender: str) -> _Started:
    importlib.import_module(CONTENDERS[contender].module)  # which is no part of compiling
    began = time.perf_counter()
    run = CONTENDERS[contender].prepare(problem)
    return _Started(run, problem.machine.adopt(run()), time.perf_counter() - began)


def _complete(measurement: Measurement, problem: Problem, start: Callable[[], _Started]) -> None:
    started, machine, tolerance = start(), problem.machine, problem.workload.tolerance
    measurement.first_call_seconds = started.seconds
    if not (first_error := error(started.result, problem.want, machine.xp)) <= tolerance:
        raise ArithmeticError(f"wrong result, off by {first_error:.3g}")
    seconds = machine.seconds(started.run)
    if not (last_error := error(machine.adopt(started.run()), problem.want, machine.xp)) <= tolerance:
        raise ArithmeticError(f"wrong result when called again, off by {last_error:.3g}")
    measurement.seconds, measurement.error = seconds, max(first_error, last_error)
    if measurement.contender in SCHEDULES:
        profile = started.run.profile()
        measurement.peak_bytes = problem.array_bytes + profile.peak_bytes
        measurement.stages = [(stage.name, stage.seconds) for stage in profile.stages]


def measure(machine: Machine, size: str, trials: list[Trial], jobs: int) -> Iterator[Measurement]:
    """Yields a measurement for each trial, in order. With several jobs, halgo's first calls overlap."""
    copy_rate = machine.copy_rate()

    @functools.cache
    def problem_of(name: str) -> Problem:
        workload = workload_named(name)
        inputs = machine.inputs(workload, size)
        return Problem(workload, machine, inputs, workload.reference(machine.xp, *inputs))

    starts: dict[Trial, Callable[[], _Started]] = {}
    with ThreadPoolExecutor(jobs) as pool:
        for name, contender in trials:
            if jobs > 1 and contender in SCHEDULES:
                starts[name, contender] = pool.submit(_start, problem_of(name), contender).result
    machine.synchronize()

    for name, contender in trials:
        problem = problem_of(name)
        measurement = Measurement(name, contender, machine.describe(), problem.array_bytes / copy_rate)
        try:
            start = starts.pop((name, contender), functools.partial(_start, problem, contender))
            _complete(measurement, problem, start)
        except Exception as failure:
            machine.synchronize()  # ends this process if the CUDA context is ruined
            measurement.failure = f"{type(failure).__name__}: {failure}"
        yield measurement


def _measure_on(device: str, size: str, trials: list[Trial], jobs: int) -> Iterator[Measurement]:
    return measure(MACHINES[device](), size, trials, jobs)


def measure_all(device: str, size: str, trials: list[Trial], jobs: int, timeout: float) -> Iterator[Measurement]:
    """Like measure, but in child processes: a trial that ends its process fails alone."""
    remaining = list(trials)
    while remaining:
        try:
            for measurement in isolated(_measure_on, device, size, remaining, jobs, timeout=timeout):
                remaining.pop(0)
                yield measurement
        except ChildDied as death:
            if jobs > 1:
                print(f"{death}; retrying one at a time, so first calls may find their code cached", file=sys.stderr)
                jobs = 1
            elif remaining:
                yield Measurement(*remaining.pop(0), failure=str(death))
