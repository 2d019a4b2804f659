"""Differences, integrals, convolutions and interpolation along one axis."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from halgo._numpy.array import Array
from halgo._numpy.conversion import as_array, as_floats, as_operand, as_result, cast, copied, result_type
from halgo._numpy.dtypes import BOOL, FLOAT64, is_float
from halgo._numpy.indexing import sliced
from halgo._numpy.registry import implements
from halgo._numpy.sorting import count_before


@implements(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    array, order = as_array(a), operator.index(n)
    if order < 0:
        raise ValueError(f"order must be non-negative but got {order}")
    if not order:
        return array
    if not array.ndim:
        raise ValueError("diff requires input that is at least one dimensional")
    axis = normalize_axis_index(axis, array.ndim)
    slab = [*array.shape[:axis], 1, *array.shape[axis + 1 :]]
    parts = [as_array(each) for each in (prepend, array, append) if each is not None]
    result: Any = np.concatenate([each if each.ndim else np.broadcast_to(each, slab) for each in parts], axis)
    for _ in range(order):
        later, earlier = sliced(result, axis, 1, None), sliced(result, axis, None, -1)
        result = later != earlier if result.dtype == BOOL else later - earlier
    return result


@implements(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    line = as_array(ary).ravel()
    parts = [as_array(each) for each in (to_begin, line[1:] - line[:-1], to_end) if each is not None]
    return np.concatenate(parts, None, dtype=line.dtype)


def _slopes(f: Any, spacing: Any, edge_order: int) -> Any:
    """Along the first axis. The spacing is a scalar, or has the gap between each pair of samples."""
    if not np.ndim(spacing):
        inner, near, far = (f[2:] - f[:-2]) / (2.0 * spacing), (spacing, spacing), (spacing, spacing)
    else:
        gaps = spacing[(..., *[None] * (f.ndim - 1))]
        before, after = gaps[:-1], gaps[1:]
        both = before + after
        inner = -after / (before * both) * f[:-2] + (after - before) / (before * after) * f[1:-1]
        inner = inner + before / (after * both) * f[2:]
        near, far = (gaps[:1], gaps[-1:]), (gaps[1:2], gaps[-2:-1])

    def at_edge(g: Any, near: Any, far: Any) -> Any:
        if edge_order == 1:
            return (g[1:2] - g[:1]) / near
        both = near + far
        return -(near + both) / (near * both) * g[:1] + both / (near * far) * g[1:2] + -near / (far * both) * g[2:3]

    parts = at_edge(f, near[0], far[0]), inner, -at_edge(f[::-1], near[1], far[1])
    return np.concatenate([cast(each, f.dtype) for each in parts])


@implements(np.gradient)
def _gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    array, order = as_floats(f), operator.index(edge_order)
    axes = range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim)
    spacings = [as_operand(each) for each in varargs or [1.0]]
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    results = []
    for each, spacing in zip(axes, spacings, strict=True):
        if np.ndim(spacing) and np.shape(spacing) != (array.shape[each],):
            raise ValueError("distances must be either scalars, or 1d and as long as the corresponding dimension")
        if array.shape[each] < order + 1:
            raise ValueError("Shape of array too small to calculate a numerical gradient: it needs edge_order + 1")
        gaps = np.diff(as_floats(spacing)) if np.ndim(spacing) else spacing
        results.append(copied(np.moveaxis(_slopes(np.moveaxis(array, each, 0), gaps, order), 0, each)))
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.trapezoid, "trapz")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    values, gaps = as_array(y), dx
    along = normalize_axis_index(axis, values.ndim)
    if x is not None:
        is_line = np.ndim(x) == 1
        gaps = np.diff(as_array(x))[(..., *[None] * (values.ndim - along - 1))] if is_line else np.diff(x, axis=axis)
    return (gaps * (sliced(values, along, 1, None) + sliced(values, along, None, -1)) / 2.0).sum(axis)


@implements(np.unwrap)
def _unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Any:
    angles = as_floats(p)
    steps, half = np.diff(angles, axis=axis), period / 2
    wrapped = (steps + half) % period - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    corrections = np.where(abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    start = np.zeros_like(sliced(angles, normalize_axis_index(axis, angles.ndim), None, 1))
    dtype = result_type(as_array(p), period)
    return cast(angles + np.concatenate([start, np.cumsum(corrections, axis)], axis), dtype)


def _slide(signal: Array, taps: Array, mode: Any, *, is_swapped: bool = False) -> Any:
    """The products of some taps with each window of a signal that is no shorter."""
    if mode not in ("valid", "same", "full"):
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")
    count = taps.shape[0]
    margins = {"valid": (0, 0), "same": (count // 2, count - 1 - count // 2), "full": (count - 1, count - 1)}[mode]
    dtype = result_type(signal, taps)
    signal, is_finite = cast(signal, dtype), not is_float(dtype) or (taps._is_plain() and np.isfinite(taps).all())
    windows, taps = sliding_window_view(np.pad(signal, margins), count), cast(taps, dtype)
    if is_finite or mode == "valid":
        result = windows @ taps
    else:  # a tap that is NaN or infinite must not meet the padding
        is_inside = sliding_window_view(np.pad(np.ones_like(signal, BOOL), margins), count)
        ends = slice(margins[0]), slice(windows.shape[0] - margins[1], None)
        head, tail = (np.where(is_inside[end], windows[end] * taps, 0).sum(1) for end in ends)
        result = np.concatenate([head, sliding_window_view(signal, count) @ taps, tail])
    return copied(result[::-1]) if is_swapped else result


def _lines(a: Any, v: Any) -> tuple[Any, Any]:
    lines = np.atleast_1d(as_array(a)), np.atleast_1d(as_array(v))
    if any(each.ndim != 1 or each.size == 0 for each in lines):
        raise ValueError("both arrays must have one dimension, and neither can be empty")
    return lines


@implements(np.correlate)
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = _lines(a, v)
    return _slide(a, v, mode) if a.shape[0] >= v.shape[0] else _slide(v, a, mode, is_swapped=True)


@implements(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = _lines(a, v)
    return _slide(a, v[::-1], mode) if a.shape[0] >= v.shape[0] else _slide(v, a[::-1], mode)


@implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, knots, values = (cast(as_array(each), FLOAT64) for each in (x, xp, fp))
    if knots.ndim != 1 or knots.shape != values.shape or knots.size == 0:
        raise ValueError("xp and fp must have one dimension and the same length, and cannot be empty")
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        period, left, right = abs(period), None, None
        x, order = x % period, np.argsort(knots % period)
        knots, values = (as_array(np.pad(np.take(each, order), 1, "wrap")) for each in (knots % period, values))
        knots[0], knots[-1] = knots[0] - period, knots[-1] + period
    before = count_before(knots, x, with_equal=True) - 1
    (x0, x1), (y0, y1) = ([np.take(each, before + step, mode="clip") for step in (0, 1)] for each in (knots, values))
    slope = (y1 - y0) / np.where(x1 == x0, 1, x1 - x0)
    inside = np.where((x == x0) | (y0 == y1) & ~np.isnan(x), y0, slope * (x - x0) + y0)
    first, last = values[0] if left is None else left, values[-1] if right is None else right
    return as_result(np.where(x < knots[0], first, np.where(x > knots[-1], last, inside)))
