"""Sorts along short axes, and searches in sorted arrays."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from halgo._language import operators as ops
from halgo._language.expr import Expr
from halgo._numpy.array import Array
from halgo._numpy.conversion import as_array, as_result, cast, checked, copied, elementwise, result_type
from halgo._numpy.creation import iota
from halgo._numpy.dtypes import BOOL, INT32, UINT8, is_float, working_type
from halgo._numpy.number import example
from halgo._numpy.reductions import fold
from halgo._numpy.registry import implements
from halgo._numpy.trace import OUTSIDE, refuse

LONGEST_NETWORK = 64
"""Up to so many elements are sorted in registers, by code for just that number."""
LONGEST_SORT = 1024
"""Beyond that each counts those before it, in a time that grows with the square of their number."""


def _exchanges(count: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's merge exchange compares."""
    top = 1 << max(count - 1, 1).bit_length() - 1
    bit = top
    while bit:
        limit, wanted, gap = top, 0, bit
        while gap:
            yield from ((at, at + gap) for at in range(count - gap) if at & bit == wanted)
            limit, wanted, gap = limit // 2, bit, limit - bit
        bit //= 2


def in_order(array: Array, places: Sequence[int], *, spreads_nan: bool = False) -> list[Array]:
    """The elements that a short last axis would have at some places, once sorted. NaN comes last, or is everywhere."""
    dtype = UINT8 if array.dtype == BOOL else working_type(array.dtype)

    def network(*elements: Expr) -> list[Expr]:
        values = list(elements)
        for low, high in _exchanges(len(values)):
            a, b = values[low], values[high]
            skips_nan = is_float(dtype) and not spreads_nan
            values[low], values[high] = (
                ops.select((b < a) | ops.is_nan(a), b, a) if skips_nan else ops.min(a, b),
                ops.max(a, b),
            )
        return [values[place] for place in places]

    parts = list(np.moveaxis(array, -1, 0))
    return [cast(each, array.dtype) for each in elementwise("sort", network, parts, [dtype] * len(parts))]


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | (np.isnan(b) & ~np.isnan(a)) if is_float(a.dtype) else a < b


def _order(array: Array) -> Array:
    """The places of the last axis's elements, in their sorted order, with equal ones as they were."""
    count = array.shape[-1]
    if count > LONGEST_SORT:
        refuse(f"a sort along an axis of {example(count)} elements, where the limit is {LONGEST_SORT}", OUTSIDE)
    own, other, places = array[..., None], array[..., None, :], cast(iota(count), INT32)
    is_before = np.where(places < places[:, None], ~_precedes(own, other), _precedes(other, own))
    order = np.zeros_like(array, INT32)
    np.put_along_axis(order, np.clip(fold("add", is_before, -1, INT32), 0, count - 1), places, -1)
    return order  # type: ignore[return-value]


def sorted_last(array: Array) -> Any:
    count = array.shape[-1]
    if count <= 1 or array.size == 0:
        return copied(array)
    if count <= LONGEST_NETWORK:
        return np.stack(in_order(array, range(count)), -1)
    return np.take_along_axis(array, np.clip(_order(array), 0, count - 1), -1)


def _along(function: Any, a: Any, axis: Any) -> Array:
    array = as_array(a).ravel() if axis is None else as_array(a)
    axis = normalize_axis_index(-1 if axis is None else axis, array.ndim)
    return copied(np.moveaxis(function(np.moveaxis(array, axis, -1)), -1, axis))


@implements(np.sort)
def _sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    return _along(sorted_last, a, axis)


@implements(np.argsort)
def _argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Array:
    def order(array: Array) -> Any:
        return (
            np.zeros_like(array, np.intp)
            if array.size == 0
            else cast(np.clip(_order(array), 0, array.shape[-1] - 1), np.intp)
        )

    return _along(order, a, axis)


implements(np.partition)(lambda a, kth, axis=-1, kind=None: _sort(a, axis))
implements(np.argpartition)(lambda a, kth, axis=-1, kind=None: _argsort(a, axis))


def count_before(table: Array, values: Any, *, with_equal: bool) -> Any:
    """How many elements of a sorted table precede each value, as an int32. It halves the range at each step."""
    size, found = table.shape[0], np.zeros_like(values, INT32)
    steps = next(bits for bits in range(32) if size < 1 << bits)
    for bit in reversed(range(steps)):
        entry = np.take(table, found + ((1 << bit) - 1), mode="clip")
        is_before = ~_precedes(values, entry) if with_equal else _precedes(entry, values)
        found = np.where(is_before, found + (1 << bit), found)
    return np.clip(found, 0, size)


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left") -> Array:
    table, values = as_array(a), as_array(v)
    if side not in ("left", "right"):
        raise ValueError(f"search side must be 'left' or 'right' (got {side!r})")
    if table.ndim != 1:
        raise ValueError("the sorted array must have one dimension")
    common = result_type(table, values)
    return as_result(cast(count_before(cast(table, common), cast(values, common), with_equal=side == "right"), np.intp))


@implements(np.digitize)
def _digitize(x: Any, bins: Any, right: Any = False) -> Any:
    edges, message = as_array(bins), "bins must be monotonically increasing or decreasing"
    search = functools.partial(searchsorted, v=x, side="left" if right else "right")
    if edges.ndim != 1 or edges.shape[0] < 2:
        return search(edges)
    falls, rises = (edges[1:] < edges[:-1]).any(), (edges[1:] > edges[:-1]).any()
    if edges._is_plain():
        if falls and rises:
            raise ValueError(message)
        return edges.shape[0] - search(edges[::-1]) if falls else search(edges)
    found = search(np.where(falls, edges[::-1], edges))
    return checked(as_result(np.where(falls, edges.shape[0] - found, found)), falls & rises, ValueError, message)  # type: ignore[arg-type]
