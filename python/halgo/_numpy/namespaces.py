"""Brings to the trace what a function calls by a bare name: `float(a.max())`, or a `zeros` that it imported.

What runs is a copy of the function, whose globals answer from the real ones. A function that it calls by name is copied
in turn. Nothing is changed that other code could see.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import sys
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from halgo._functions.watch import GlobalsView, is_library
from halgo._numpy.callees import is_callee, is_only_called
from halgo._numpy.interception import stand_in_for
from halgo._numpy.trace import current, running

_PAST_THE_VIEW = {dis.opmap[name] for name in ("STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")}


class _Globals(GlobalsView):
    def __getitem__(self, name: str) -> Any:
        if running() is None or not is_callee(frame := sys._getframe(1)):
            return self.original[name]
        return intercepting(stand_in_for(self.original[name] if name in self.original else frame.f_builtins[name]))


@functools.lru_cache(maxsize=512)
def _only_reads_globals(code: CodeType) -> bool:
    return (
        _PAST_THE_VIEW.isdisjoint(code.co_code[::2])
        and {"eval", "exec", "globals"}.isdisjoint(code.co_names)
        and all(_only_reads_globals(each) for each in code.co_consts if isinstance(each, CodeType))
    )


def _can_be_copied(function: Any) -> bool:
    return (
        type(function) is FunctionType
        and type(function.__globals__) is dict
        and not is_library(function.__globals__.get("__name__"))
        and _only_reads_globals(function.__code__)
    )


def intercepting(function: Any) -> Any:
    """Something to call in its place, during the present trace."""
    if type(function) is MethodType:
        return MethodType(intercepting(function.__func__), function.__self__)
    if type(function) is functools.partial and _can_be_copied(function.func):
        return functools.partial(intercepting(function.func), *function.args, **function.keywords)
    if not _can_be_copied(function):
        return function
    kept, variables = current().kept, function.__globals__
    if function not in kept:
        if ("globals", id(variables)) not in kept:
            kept["globals", id(variables)] = _Globals(variables)
        helpers = _called_cells(function)
        cells = tuple(CellType() if at in helpers else cell for at, cell in enumerate(function.__closure__ or ()))
        copy = FunctionType(function.__code__, kept["globals", id(variables)], None, function.__defaults__, cells)
        copy.__kwdefaults__, kept[function] = function.__kwdefaults__, copy
        for at, helper in helpers.items():  # only now, since one may be the function itself
            cells[at].cell_contents = intercepting(helper)
    return kept[function]


def _called_cells(function: FunctionType) -> dict[int, Any]:
    """By position, the functions that it closes over and does nothing with but call."""
    names, helpers = function.__code__.co_freevars, {}
    for at, cell in enumerate(function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # it is empty
            if _can_be_copied(cell.cell_contents) and is_only_called(function.__code__, names[at]):
                helpers[at] = cell.cell_contents
    return helpers
