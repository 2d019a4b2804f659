"""The table of NumPy's functions that can be traced. The modules beside this one fill it."""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Role(enum.Flag):
    NONE = 0
    KEEPS_NUMBERS = enum.auto()
    """It is traced even if no argument is a traced array, so that sizes and numbers stay variables."""
    ELEMENTWISE = enum.auto()
    """So it can take the elements that a mask selects."""
    REDUCTION = enum.auto()
    """It can take them too, as its `where`."""
    TAKES_SELECTIONS = enum.auto()
    """It sees to them itself."""


class Entry(NamedTuple):
    implementation: Callable[..., Any]
    role: Role


FUNCTIONS: dict[Any, Entry] = {}


def implements(*functions: Any, role: Role = Role.NONE) -> Callable[[_Function], _Function]:
    """Each is a function, or the name of one that some versions of NumPy have.

    A parameter named `out` is never passed: the result is assigned to it.
    """

    def register(implementation: _Function) -> _Function:
        for each in functions:
            if (function := getattr(np, each, None) if isinstance(each, str) else each) is not None:
                FUNCTIONS[function] = Entry(implementation, role)
        return implementation

    return register


ELEMENTWISE = Role.ELEMENTWISE | Role.KEEPS_NUMBERS
signature_of = functools.cache(inspect.signature)
