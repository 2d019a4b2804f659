"""Checks cases in child processes, and shrinks those that fail."""

import ast
import contextlib
import re
import time
from dataclasses import dataclass, replace

from bench.isolation import ChildDied, isolated

from .cases import Refused, device_named

TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Verdict:
    failure: str = ""
    refusal: str = ""
    is_fatal: bool = False  # to the process or its CUDA context

    @property
    def kind(self):
        """What stays the same when a failing case shrinks."""
        text = re.sub(r"\"[^\"]*\"|[\w.]*\d[\w.]*", "", self.failure)
        return ":".join(text.split(":")[:2]) if text.startswith("WrongResult") else text[:70]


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


def check_all(cases, **options):
    """Yields each case with its verdict. A crash or a hang is a failure like any other."""
    remaining = list(cases)
    while remaining:
        try:
            for verdict in isolated(_verdicts, remaining, options, timeout=TIMEOUT_SECONDS):
                yield remaining.pop(0), verdict
                if verdict.is_fatal:
                    break
        except ChildDied as death:
            if remaining:
                yield remaining.pop(0), Verdict(str(death), is_fatal=True)


def _verdict_apart(case, options):
    ((_, verdict),) = check_all([case], **options)
    return verdict


def _without_each(lines):
    return [lines[:i] + lines[i + 1 :] for i in reversed(range(len(lines)))]


def _operands(node):
    """The parts of an expression that could stand in for it."""
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    is_call = isinstance(node, ast.Call) and not re.search(r"hl\.([iuf]\d+|[A-Z])|where", ast.unparse(node.func))
    return node.args if is_call else []


def _simpler_lines(line):
    for node in ast.walk(ast.parse(line)):
        for operand in _operands(node):
            yield f"{line[: node.col_offset]}({ast.get_source_segment(line, operand)}){line[node.end_col_offset :]}"


def _builds(case):
    device_named(case.device)  # chooses the driver before halgo loads
    try:
        case.build()
    except Exception:
        return False
    return True


def _simpler_cases(case):
    """The boldest changes come first."""
    if case.awkward_layouts:
        yield replace(case, awkward_layouts=False)
    for name in dict.fromkeys(re.match(r"\w+", line)[0] for line in case.schedule):
        yield replace(case, schedule=tuple(line for line in case.schedule if not re.search(rf"\b{name}\b", line)))
    yield from (replace(case, outputs=outputs) for outputs in _without_each(case.outputs) if outputs)
    yield from (replace(case, schedule=lines) for lines in _without_each(case.schedule))
    yield from (replace(case, algorithm=lines) for lines in _without_each(case.algorithm))
    for i, (low, extent) in enumerate(case.region):
        for smaller in sorted({(0, extent), (low, (extent + 1) // 2)} - {(low, extent)}):
            yield replace(case, region=(*case.region[:i], smaller, *case.region[i + 1 :]))
    for i, line in reversed(list(enumerate(case.algorithm))):
        for simpler in _simpler_lines(line):
            yield replace(
                case, algorithm=(*case.algorithm[:i], ast.unparse(ast.parse(simpler)), *case.algorithm[i + 1 :])
            )


def _improvements(case, verdict, seconds, options):
    """Yields ever smaller cases that fail in the same way, with their verdicts."""
    deadline, position, tried = time.monotonic() + seconds, 0, 0
    must_build, candidates = _builds(case), list(_simpler_cases(case))
    while tried < len(candidates) and time.monotonic() < deadline:
        candidate = candidates[position % len(candidates)]
        outcome = Verdict()
        if not must_build or _builds(candidate):
            outcome = _verdict_apart(candidate, options) if verdict.is_fatal else next(_verdicts([candidate], options))
        if outcome.kind == verdict.kind:
            yield candidate, outcome
            candidates, tried = list(_simpler_cases(candidate)), 0
        else:
            position, tried = position + 1, tried + 1


def shrink(case, verdict, seconds, **options):
    """Returns the smallest case found in the time that fails in the same way, and its verdict."""
    steps = [(case, verdict)]
    with contextlib.suppress(ChildDied):
        steps.extend(isolated(_improvements, case, verdict, seconds, options, timeout=seconds + TIMEOUT_SECONDS))
    return steps[-1]
