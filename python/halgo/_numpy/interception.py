"""Brings to the trace the calls that NumPy's protocols do not: `np.zeros(a.shape)`, `math.exp(rate)`, `len(a)`.

While any thread traces, the modules `numpy` and `math` have a class that sees who looks up a name. Only users' code in
a trace gets anything but the real object, and only if it calls that at once, so none can keep or compare a stand-in.
"""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import importlib
import itertools
import math
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np

from halgo._functions.structures import is_a
from halgo._functions.watch import is_library
from halgo._go import library
from halgo._numpy.array import length
from halgo._numpy.creation import SUBSCRIPTED, call_type
from halgo._numpy.dispatch import dispatch
from halgo._numpy.number import Number, by_math
from halgo._numpy.trace import running

_MATH = {
    **{name: getattr(np, name) for name in "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh".split()},  # noqa: SIM905
    **{name: getattr(np, f"arc{name[1:]}") for name in ("asin", "acos", "atan", "atan2")},
    "fabs": np.fabs, "hypot": np.hypot, "pow": np.power, "radians": np.radians, "degrees": np.degrees,
}  # fmt: skip

_users: collections.Counter[Hashable] = collections.Counter()
_locks: dict[int, threading.RLock] = {}  # by generation, since a fork may find one held


def stand_in_for(value: Any) -> Any:
    """What NumPy code calls in place of one of NumPy's or math's functions. Anything else stays as it is."""
    if isinstance(value, type):
        is_scalar_type = issubclass(value, np.number | np.bool_)
        return functools.partial(_call_numpy, call_type, value) if is_scalar_type else value
    module, name = str(getattr(value, "__module__", "")), getattr(value, "__name__", None)
    if module == "math" and name in _MATH:
        return functools.partial(_call_math, value)
    is_numpy = isinstance(value, np.ufunc) or (module == "numpy" and callable(value))
    return functools.partial(_call_numpy, value) if is_numpy else value


def _call_numpy(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs) if running() is None else dispatch(function, args, kwargs)


def _call_math(function: Callable[..., Any], /, *args: Any) -> Any:
    ufunc = _MATH[function.__name__]
    is_open = len(args) == ufunc.nin and any(is_a(each, Number) for each in args)
    if is_open and all(is_a(each, (Number, int, float, np.number)) for each in args):
        return by_math(function, ufunc, args)
    return function(*args)


class _Subscripted:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __getitem__(self, key: Any) -> Any:
        return _call_numpy(self._function, key)


class _Watched(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if running() is None:
            return value
        frame = sys._getframe(1)
        if is_library(frame.f_globals.get("__name__")):
            return value
        if name in SUBSCRIPTED:
            return _Subscripted(SUBSCRIPTED[name])
        return stand_in_for(value) if _is_callee(frame) else value

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.__name__,)


def _is_callee(frame: FrameType) -> bool:
    positions, callees = _callees_in(frame.f_code)
    return positions[frame.f_lasti // 2] in callees


@functools.lru_cache(maxsize=512)
def _callees_in(code: CodeType) -> tuple[list[Any], set[Any]]:
    """Each instruction's place in the source, and those of the attributes that are called where they are read."""
    instructions = [each for each in dis.get_instructions(code) if each.positions and None not in each.positions]
    calls = {each.positions for each in instructions if each.opname.startswith("CALL")}
    callees = set()
    for at, attribute in enumerate(instructions):
        if attribute.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            start, end = _span(attribute)
            for later in itertools.islice(instructions, at + 1, None):
                if _span(later)[0] <= start and _span(later)[1] > end:  # the expression around it
                    if _span(later)[0] == start and later.positions in calls:
                        callees.add(attribute.positions)
                    break
    return list(code.co_positions()), callees


def _span(instruction: dis.Instruction) -> tuple[Any, Any]:
    line, last_line, column, last_column = instruction.positions or dis.Positions()
    return (line, column), (last_line, last_column)


def lock() -> threading.RLock:
    return _locks.setdefault(library.generation, threading.RLock())


@contextlib.contextmanager
def _shared(key: Hashable, apply: Callable[[], object], undo: Callable[[], object]) -> Iterator[None]:
    """Keeps a change for as long as any thread wants it."""
    with lock():
        if not _users[key]:
            apply()
        _users[key] += 1
    try:
        yield
    finally:
        with lock():
            _users[key] -= 1
            if not _users[key]:
                del _users[key]
                undo()


@contextlib.contextmanager
def intercepted() -> Iterator[Callable[[CodeType, dict[str, Any]], None]]:
    """Gives a function to call with each piece of users' code, and its globals, before that runs."""
    with contextlib.ExitStack() as changes:
        for module in np, math:
            if type(module) in (ModuleType, _Watched):
                become = functools.partial(setattr, module, "__class__")
                changes.enter_context(_shared(module, lambda: become(_Watched), functools.partial(become, ModuleType)))  # noqa: B023

        def shadow_len(code: CodeType, variables: dict[str, Any]) -> None:
            if "len" in code.co_names and variables.get("len", length) is length:
                change = _shared(
                    id(variables), lambda: variables.update(len=length), lambda: variables.pop("len", None)
                )
                changes.enter_context(change)

        yield shadow_len
