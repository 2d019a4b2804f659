"""Finds the names in some code that are called where they are read, so that no one can keep or compare their values."""

from __future__ import annotations

import dis
import functools
import itertools
from types import CodeType, FrameType
from typing import Any, NamedTuple

_ATTRIBUTES = "LOAD_ATTR", "LOAD_METHOD"


class _Callees(NamedTuple):
    """All are places in the source."""

    by_instruction: list[Any]
    called: set[Any]
    owners: set[Any]  # of a method that is called


def is_callee(frame: FrameType) -> bool:
    """Of the global or the attribute that a frame is reading."""
    found = _callees_in(frame.f_code)
    return found.by_instruction[frame.f_lasti // 2] in found.called


def owns_callee(frame: FrameType) -> bool:
    """As `np.add` does in `np.add.reduce(a)`."""
    found = _callees_in(frame.f_code)
    return found.by_instruction[frame.f_lasti // 2] in found.owners


def is_only_called(code: CodeType, name: str) -> bool:
    """Of a variable that some code closes over."""
    uses = (each for each in dis.get_instructions(code) if each.opname.endswith("DEREF") and each.argval == name)
    return all(each.positions in _callees_in(code).called for each in uses) and all(
        is_only_called(each, name) for each in code.co_consts if isinstance(each, CodeType) and name in each.co_freevars
    )


@functools.lru_cache(maxsize=512)
def _callees_in(code: CodeType) -> _Callees:
    instructions = [each for each in dis.get_instructions(code) if each.positions and None not in each.positions]
    calls = {each.positions for each in instructions if each.opname.startswith("CALL")}
    found = _Callees(list(code.co_positions()), set(), set())
    for at, name in enumerate(instructions):
        if name.opname in (*_ATTRIBUTES, "LOAD_GLOBAL", "LOAD_DEREF"):
            start, end = _span(name)
            for later in itertools.islice(instructions, at + 1, None):
                if _span(later)[0] <= start and _span(later)[1] > end:  # the expression around it
                    if _span(later)[0] == start and later.positions in calls:
                        found.called.add(name.positions)
                        if name.opname in _ATTRIBUTES:
                            found.owners.add(instructions[at - 1].positions)
                    break
    return found


def _span(instruction: dis.Instruction) -> tuple[Any, Any]:
    line, last_line, column, last_column = instruction.positions or dis.Positions()
    return (line, column), (last_line, last_column)
