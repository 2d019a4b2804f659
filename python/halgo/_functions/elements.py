"""Readings of the elements of arrays that a function looked at while it was traced."""

from __future__ import annotations

import contextlib
import hashlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from halgo._buffers import geometry
from halgo._buffers.buffer import Buffer
from halgo._calls.callpath import ON_HOST, describe_array
from halgo._functions.constants import is_array
from halgo._go.errors import HalideError
from halgo._types.element import element_bytes

_LARGEST_COPY = 1 << 24  # bytes; more is hashed
_LARGEST_TABLE = 1 << 16  # bytes


def elements_of(array: Any) -> Sequence[Any]:
    """Values that change when an array's elements do."""
    if _is_tensor(array):
        if not array.is_cpu and not array.is_inference():  # a copy would wait for the GPU
            return array._version, array.data_ptr()
        flat = array.detach().cpu().contiguous().view(-1).view(sys.modules["torch"].uint8)
        return (*array.shape, *elements_of(flat.numpy()))
    if isinstance(array, Buffer):
        array = array._stored()
    if not hasattr(array, "flags"):  # JAX's never change
        return ()
    if array.dtype.hasobject:
        return tuple(array.flat)
    if array.nbytes <= _LARGEST_COPY or not isinstance(array, np.ndarray):
        return (array.tobytes(),)
    return (hashlib.sha256(np.ascontiguousarray(array).view(np.uint8).data).digest(),)


def is_small_table(array: Any) -> bool:
    """Whether its elements are cheap enough to compare at each call, on the chance that they were read."""
    is_on_host = isinstance(array, np.ndarray) or (_is_tensor(array) and array.is_cpu)
    return is_on_host and array.nbytes <= _LARGEST_TABLE


def is_viewed(array: Any, buffers: Sequence[Buffer]) -> bool:
    """Whether one of the Buffers is a view of the array."""
    if not buffers:
        return False
    try:
        element, dims, address, device, *_ = describe_array(array.detach() if _is_tensor(array) else array, "")
    except HalideError:  # no Buffer can be made of it
        return False
    lowest, count = geometry.reach(dims)
    start = address + lowest * element_bytes(element)
    span = range(start, start + count * element_bytes(element))
    return any(
        each._address in span and (each._allocated().device == ON_HOST) == (device == ON_HOST) for each in buffers
    )


def memory_key(array: Any) -> int:
    """A number that an array shares with its views while it lives."""
    while is_array(base := getattr(array, "base", None)):
        array = base
    if _is_tensor(array):
        with contextlib.suppress(RuntimeError):  # some have no storage
            return int(array.untyped_storage()._cdata)
    return id(array)


def _is_tensor(array: Any) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)
