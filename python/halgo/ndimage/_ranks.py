"""Median, rank and percentile filters."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from halgo.ndimage import _selection
from halgo.ndimage._arguments import Window, check_window, filter_mode
from halgo.ndimage._arrays import TYPES, as_array, dtype_of, shape_of
from halgo.ndimage._output import Output
from halgo.ndimage._sliding import window_tables
from halgo.ndimage._whole import is_on_host

__all__ = ["median_filter", "percentile_filter", "rank_filter"]

_LARGEST_NETWORK = 64  # elements


def rank_filter(
    input: Any,
    rank: int,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    out: Any = None,
    stream: Any = None,
    context: Any = None,
) -> Any:
    """The element of that rank in each window, counted from 0 for the least or -1 for the greatest. NaN is last."""
    rank = operator.index(rank)
    return _filter(input, lambda _: rank, size, footprint, output, mode, cval, origin, axes, (out, stream, context))


def median_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    out: Any = None,
    stream: Any = None,
    context: Any = None,
) -> Any:
    """The middle element of each window, or the upper of two. NaN counts as the greatest."""
    return _filter(input, lambda n: n // 2, size, footprint, output, mode, cval, origin, axes, (out, stream, context))


def percentile_filter(
    input: Any,
    percentile: float,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    out: Any = None,
    stream: Any = None,
    context: Any = None,
) -> Any:
    """The element of rank `int(n * percentile / 100)` among each window's n. A negative percentile counts from 100."""
    if not -100 <= percentile <= 100:
        raise RuntimeError(f"invalid percentile {percentile}; it must lie between -100 and 100")
    share = percentile + 100.0 if percentile < 0 else percentile

    def rank_among(count: int) -> int:
        return min(int(count * float(share) / 100), count - 1)

    return _filter(input, rank_among, size, footprint, output, mode, cval, origin, axes, (out, stream, context))


def _filter(
    input: Any,
    rank_among: Callable[[int], int],
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
    keywords: tuple[Any, Any, Any],
) -> Any:
    if size is not None and footprint is not None:
        warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=3)
    input = as_array(input)
    shape, element = shape_of(input), dtype_of(input)
    sizes, starts, footprint = check_window(len(shape), size, footprint, origin, axes)
    window = Window(tuple(map(int, sizes)), tuple(map(int, starts)), footprint)
    count = math.prod(window.sizes) if footprint is None else int(footprint.sum())
    if not -count <= (rank := rank_among(count)) < count:
        raise RuntimeError(f"rank not within filter footprint size: it is {rank}, and the window has {count} elements")
    result, mode = Output(output, element, shape, *keywords), filter_mode(mode)
    cval = float(cval) if mode == "constant" else 0.0
    if not getattr(input, "requires_grad", False) or not shape:
        return _select(input, result, mode, cval, window, count, rank % count)
    plain = Output(None, dtype_of(input), shape, None, *keywords[1:])
    ranked = _select(input.detach(), plain, mode, cval, window, count, rank % count)
    return result.fill(_selection.located, input, ranked, mode, cval, result.dtype, footprint, *sizes, *starts)


def _select(input: Any, result: Output, mode: str, cval: float, window: Window, count: int, rank: int) -> Any:
    """Runs the method that suits the window, the type and the device."""
    (sizes, starts, footprint), element = window, dtype_of(input)
    if count <= _LARGEST_NETWORK:
        places = None if footprint is None else footprint.tobytes()
        return result.fill(_selection.by_network, input, mode, cval, result.dtype, places, rank, sizes, starts)
    if (axis := _sliding_axis(input, window)) is not None:
        tables = window_tables(np.ones(sizes, bool) if footprint is None else footprint, axis)
        return result.fill(_selection.by_sliding, input, mode, cval, result.dtype, *tables, axis, rank, *sizes, *starts)
    if TYPES[element].bytes() > 1:
        return result.fill(_selection.by_bisection, input, mode, cval, result.dtype, footprint, rank, *sizes, *starts)
    found, counter_bits = input, next(bits for bits in (8, 16, 32) if count < 1 << bits)
    for bit in reversed(range(8)):
        step = input, found, bit, mode, cval, counter_bits, footprint, rank, *sizes, *starts
        found = result.call(_selection.next_bit, *step)
    return result.fill(_selection.from_bits, found, element, result.dtype)


def _sliding_axis(input: Any, window: Window) -> int | None:
    """The axis to slide a histogram along, if that is quicker than counting each window. A GPU counts faster."""
    # By the element's bytes, in nanoseconds on one core: for a step, a change of the histogram, and a counted element.
    costs = {1: (90, 3.5, 0.3), 2: (150, 6, 1)}.get(TYPES[dtype_of(input)].bytes())
    if costs is None or not is_on_host(input):
        return None
    (step, change, counted), (sizes, _, footprint), shape = costs, window, shape_of(input)
    area, padded = math.prod(sizes), math.prod(extent + size - 1 for extent, size in zip(shape, sizes, strict=True))
    changes = [
        2 * area // size if footprint is None else np.count_nonzero(np.diff(footprint, 1, axis, False, False))
        for axis, size in enumerate(sizes)
    ]
    axis = min(reversed(range(len(sizes))), key=changes.__getitem__)
    is_quicker = padded * (step + change * changes[axis]) < math.prod(shape) * counted * area
    return axis if is_quicker and padded < 2**30 else None
