"""Checks and times each contender on each workload."""

import functools
import importlib
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from .contenders import CONTENDERS, SCHEDULES, Problem
from .isolation import ChildDied, isolated
from .machines import MACHINES, Machine, Run
from .workloads import TOLERANCE, WORKLOADS, error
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
    started, machine = start(), problem.machine
    measurement.first_call_seconds = started.seconds
    if not (first_error := error(started.result, problem.want, machine.xp)) <= TOLERANCE:
        raise ArithmeticError(f"wrong result, off by {first_error:.3g}")
    seconds = machine.seconds(started.run)
    if not (last_error := error(machine.adopt(started.run()), problem.want, machine.xp)) <= TOLERANCE:
        raise ArithmeticError(f"wrong result when called again, off by {last_error:.3g}")
    measurement.seconds, measurement.error = seconds, max(first_error, last_error)


def measure(machine: Machine, size: str, trials: list[Trial], jobs: int) -> Iterator[Measurement]:
    """Yields a measurement for each trial, in order. With several jobs, halgo's first calls overlap."""
    copy_rate = machine.copy_rate()

    @functools.cache
    def problem_of(name: str) -> Problem:
        inputs = machine.inputs(WORKLOADS[name], size)
        return Problem(WORKLOADS[name], machine, inputs, WORKLOADS[name].reference(machine.xp, *inputs))

    starts: dict[Trial, Callable[[], _Started]] = {}
    with ThreadPoolExecutor(jobs) as pool:
        for name, contender in trials:
            start = functools.partial(_start, problem_of(name), contender)
            starts[name, contender] = pool.submit(start).result if jobs > 1 and contender in SCHEDULES else start
    machine.synchronize()

    for name, contender in trials:
        problem = problem_of(name)
        floor = sum(array.nbytes for array in (*problem.inputs, problem.want)) / copy_rate
        measurement = Measurement(name, contender, machine.describe(), floor)
        try:
            _complete(measurement, problem, starts.pop((name, contender)))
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
