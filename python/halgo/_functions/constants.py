"""Tells when two Python values are the same to a trace.

Equality will not do: 1 equals 1.0 and True, 0.0 equals -0.0, and NaN equals nothing.
"""

from __future__ import annotations

import collections
import enum
import struct
import types
from collections.abc import Hashable
from typing import Any

import numpy as np

from halgo._language.expr import Operand
from halgo._language.var import Var

_EXACT = {type(None), bool, int, str, bytes}
_SEQUENCES = tuple, list, collections.deque
_DEFINED_IN_PYTHON = 1 << 9  # CPython's flag for heap types
_bits_of = struct.Struct("d").pack

ATOMS = type(None), int, float, complex, str, bytes, np.number, np.bool_, Var
"""Types whose values have no parts that could change."""


def constant_key(value: Any, identified: list[Any], within: tuple[int, ...] = ()) -> Hashable:
    """A key that is equal for values of the same types and bits, at any depth.

    An object that is no mere value goes by its address, and is added to identified: the key lasts while it lives.
    """
    kind: Any = type(value)
    if kind in _EXACT:
        return kind, value
    if kind is float:
        return kind, _bits_of(value)
    if kind is Var:
        return kind, value.name()
    if isinstance(value, np.generic | complex):
        array = np.asarray(value)
        return kind, array.dtype, array.tobytes()
    parts = None if id(value) in within else _parts_of(value)
    if parts is None:
        identified.append(value)
        return id(value)
    within = (*within, id(value))
    keys = [constant_key(part, identified, within) for part in parts]
    if isinstance(value, (*_SEQUENCES, dict, set, frozenset, slice, types.MethodType)):
        return kind, *keys
    if keys and all(base.__flags__ & _DEFINED_IN_PYTHON for base in kind.__mro__[:-1]):
        return kind, *keys
    return kind, *keys, repr(value), value  # some of its state is out of sight


def _parts_of(value: Any) -> list[Any] | None:
    """What a value consists of, or None for an object that has an identity."""
    kind: Any = type(value)
    if isinstance(value, (*_SEQUENCES, set, frozenset)):
        return [*value, *state_of(value).items()]
    if isinstance(value, dict):
        return [*value.items(), *state_of(value).items()]
    if kind is slice:
        return [value.start, value.stop, value.step]
    if kind is types.MethodType:
        return [value.__func__, value.__self__]
    if kind.__eq__ is object.__eq__ or kind.__hash__ in (None, object.__hash__):
        return None
    if isinstance(value, enum.Enum | Operand | type | memoryview) or is_array(value):
        return None
    return list(state_of(value).items())


def state_of(value: Any) -> dict[str, Any]:
    """The attributes that an object holds itself, in its dictionary and its slots."""
    state = object.__getstate__(value) if hasattr(type(value), "__slots__") else getattr(value, "__dict__", None)
    own, slots = state if isinstance(state, tuple) else (state, None)
    return {**(own or {}), **(slots or {})}


def is_array(value: Any) -> bool:
    """Whether value is an array of some framework, or a Buffer."""
    return hasattr(type(value), "__dlpack__") or hasattr(type(value), "__cuda_array_interface__")


def is_same(first: Any, second: Any) -> bool:
    return first is second or (type(first) is type(second) and constant_key(first, []) == constant_key(second, []))
