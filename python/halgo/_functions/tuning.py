"""Automatic schedules for given arguments: printing them, and tuning them."""

from __future__ import annotations

import dataclasses
import json
import numbers
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from halgo._go import library
from halgo._go.errors import HalideError, described
from halgo._go.handle import Handle
from halgo._go.library import go
from halgo._language.callable import Program

_LONGEST_BUDGET = 1e9  # seconds that fit Go's durations


class _Probe(Program):
    """Takes a Program's arguments to one of the facade's probes, in place of running it."""

    def __init__(self) -> None:
        self._program: Program | None = None

    def stand_in_for(self, program: Program, create: Callable[[int], int]) -> _Probe:
        if self._program is None:
            if program._generation != library.generation:
                program._compile_again()
            self.__dict__.update(program.__dict__, _program=program, _handle=Handle._adopt(create(program._handle._id)))
            self._describe(*program._described)
            self._attach(self._handle._id, self._uses_gpu)
        return self


def prober(
    subject: Any, create: Callable[[int], int], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Callable[[], dict[str, Any]]:
    """A function that makes a call of subject into a call of one probe, and returns the probe's report."""
    if not hasattr(subject, "_call_diverted"):
        raise TypeError(f"Expected a halgo.jit function, a Callable, a Func or a Pipeline, not {described(subject)}")
    probe = _Probe()

    def call() -> dict[str, Any]:
        subject._call_diverted(lambda program: probe.stand_in_for(program, create), args, kwargs)
        report: dict[str, Any] = json.loads(go.ProbeReport(probe._handle._id))
        return report

    return call


def schedule_source(subject: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    return str(prober(subject, go.ProbeSchedule, args, kwargs)()["Source"])


@dataclasses.dataclass(frozen=True)
class Tuning:
    """What `autotune` found."""

    __module__ = "halgo"

    untuned_seconds: float
    """For one call with the scheduler's own choices."""
    seconds: float
    """For one call with the schedule now in use."""
    tried: int
    """How many candidates were tried."""
    wrong: int
    """How many of them were dropped because their results differed from the untuned ones."""
    failed: int
    """How many of them were dropped because they did not compile or run."""
    remembered: bool
    """Whether an earlier search had as large a budget, so that nothing was tried."""
    schedule_source: str = dataclasses.field(repr=False)
    """The schedule now in use, as Python."""

    def __str__(self) -> str:
        outcome = "remembered" if self.remembered else f"{self.tried} tried"
        outcome += "".join(f", {n} {word}" for n, word in ((self.wrong, "wrong"), (self.failed, "failed")) if n)
        speedup = self.untuned_seconds / self.seconds if self.seconds else 1
        return f"{self.untuned_seconds * 1e6:.1f} -> {self.seconds * 1e6:.1f} us ({speedup:.2f}x), {outcome}"


def autotune(subject: Any, /, *args: Any, budget: float = 30, progress: bool = True, **kwargs: Any) -> Tuning:
    """Times other automatic schedules on these arguments, and uses the fastest from then on, in later processes too.

    subject is a `jit` function or a Callable, followed by the arguments of a call; or a Func or Pipeline, followed by
    those of `realize`. No array is written. The search ends after about budget seconds, and shows its progress on
    standard error. Ctrl-C ends it early: the best so far is kept, and KeyboardInterrupt is raised.
    """
    if not isinstance(budget, numbers.Real) or not budget > 0:
        raise HalideError(f"autotune's budget must be a positive number of seconds, not {described(budget)}")
    nanoseconds, began = int(min(budget, _LONGEST_BUDGET) * 1e9), time.monotonic()
    step = prober(subject, lambda callable_id: go.ProbeTuning(callable_id, nanoseconds), args, kwargs)
    redraws, shown = progress and sys.stderr is not None and sys.stderr.isatty(), None
    try:
        while True:
            report = step()
            found = Tuning(
                report["Untuned"] / 1e9,
                report["Best"] / 1e9,
                *(report[field] for field in ("Tried", "Wrong", "Failed", "Remembered", "Source")),
            )
            elapsed = time.monotonic() - began
            news = found.seconds, elapsed // 5  # a log gets a line for each gain, and one every few seconds
            if progress and (redraws or report["Done"] or news != shown):
                line, shown = f"autotune: {elapsed:.0f}/{budget:g} s, {found}, {report['Left']} left", news
                print(f"\r{line}\x1b[K" if redraws else line, end="" if redraws else "\n", file=sys.stderr, flush=True)
            if report["Done"]:
                return found
    finally:
        if redraws and shown:
            print(file=sys.stderr)
