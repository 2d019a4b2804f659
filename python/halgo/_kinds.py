"""Sorts the arguments of a `jit` function into kinds.

A kind is all that tracing learns of an argument: a type and a rank, which is None for a number; or a constant.
"""

from __future__ import annotations

import array
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from halgo._buffer import Buffer
from halgo._callpath import describe_array
from halgo._element import BOOL, element_of
from halgo._frameworks import Framework
from halgo._geometry import Dims
from halgo._type import Float, Int

_INT32, _INT64, _FLOAT32, _FLOAT64 = map(element_of, (Int(32), Int(64), Float(32), Float(64)))


@dataclasses.dataclass(slots=True)
class ArrayArgument:
    """An argument that is an array."""

    array: Any
    dims: Dims
    device: int
    framework: Framework | None


Classified = tuple[Any, ArrayArgument | None]
_PYTHON_FLOAT = "float", None  # whose width follows the other arguments


def as_constant(value: Any, name: str) -> Classified:
    return ("constant", (type(value), value)), None


def _float(value: Any, name: str) -> Classified:
    return _PYTHON_FLOAT, None


def _integer(value: Any, name: str) -> Classified:
    element = BOOL if isinstance(value, bool) else _INT32 if -(1 << 31) <= value < 1 << 31 else _INT64
    return (element, None), None


def _numpy_scalar(value: Any, name: str) -> Classified:
    return (describe_array(np.asarray(value), name)[0], None), None


def _buffer(value: Buffer, name: str) -> Classified:
    kind = value._defined_element(), len(value._dims)
    return kind, ArrayArgument(value, value._dims, value._allocated().device, None)


def _array(value: Any, name: str) -> Classified:
    element, dims, _, device, _, _, _, framework = describe_array(value, name)
    return (element, len(dims)), ArrayArgument(value, dims, device, framework)


def _other(value: Any, name: str) -> Classified:
    return (_array if hasattr(value, "__cuda_array_interface__") else as_constant)(value, name)


_CLASSIFIERS = (
    ((str, bytes, np.dtype), as_constant),
    (np.generic, _numpy_scalar),
    (float, _float),
    (int, _integer),
    (Buffer, _buffer),
    ((array.array, bytearray, memoryview), _array),
)


@functools.cache
def classifier_of(kind: type) -> Callable[[Any, str], Classified]:
    """The function that classifies a value of a Python type, given the value and its name."""
    for bases, classifier in _CLASSIFIERS:
        if issubclass(kind, bases):
            return classifier
    is_array = any(hasattr(kind, mark) for mark in ("__dlpack__", "__cuda_array_interface__", "__buffer__"))
    return _array if is_array else _other


def settled(kinds: Sequence[Any]) -> list[Any]:
    """The kinds of one call, with a type for each Python float."""
    element = _FLOAT64 if any(kind[0] == _FLOAT64 for kind in kinds) else _FLOAT32
    return [(element, None) if kind == _PYTHON_FLOAT else kind for kind in kinds]
