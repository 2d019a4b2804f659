"""Checks cases in child processes, and shrinks those that fail."""

import contextlib
import time

from bench.isolation import ChildDied, isolated

from .verdicts import Refused, Verdict

TIMEOUT_SECONDS = 120


def _verdicts(cases, options):
    for case in cases:
        try:
            case.check(**options)
        except Refused as refusal:
            yield Verdict(refusal=str(refusal))
        except Exception as error:
            yield Verdict(f"{type(error).__name__}: {error}", is_fatal="CUDA_ERROR" in str(error))
        else:
            yield Verdict()


def check_all(cases, timeout=TIMEOUT_SECONDS, **options):
    """Yields each case with its verdict. A crash or a hang is a failure like any other."""
    remaining = list(cases)
    while remaining:
        try:
            for verdict in isolated(_verdicts, remaining, options, timeout=timeout):
                yield remaining.pop(0), verdict
                if verdict.is_fatal:
                    break
        except ChildDied as death:
            if remaining:
                yield remaining.pop(0), Verdict(str(death), is_fatal=True)


def _verdict_apart(case, options):
    ((_, verdict),) = check_all([case], **options)
    return verdict


def _improvements(case, verdict, seconds, options):
    """Yields ever smaller cases that fail in the same way, with their verdicts."""
    must_build, candidates = case.builds(), list(case.simpler())
    deadline, position, tried = time.monotonic() + seconds, 0, 0
    while tried < len(candidates) and time.monotonic() < deadline:
        candidate = candidates[position % len(candidates)]
        outcome = Verdict()
        if not must_build or candidate.builds():
            outcome = _verdict_apart(candidate, options) if verdict.is_fatal else next(_verdicts([candidate], options))
        if outcome.kind == verdict.kind:
            yield candidate, outcome
            candidates, tried = list(candidate.simpler()), 0
        else:
            position, tried = position + 1, tried + 1


def shrink(case, verdict, seconds, **options):
    """Returns the smallest case found in the time that fails in the same way, and its verdict."""
    steps = [(case, verdict)]
    with contextlib.suppress(ChildDied):
        steps.extend(isolated(_improvements, case, verdict, seconds, options, timeout=seconds + TIMEOUT_SECONDS))
    return steps[-1]
