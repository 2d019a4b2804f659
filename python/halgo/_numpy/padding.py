"""`np.pad`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from halgo._functions.structures import is_a
from halgo._numpy.array import Array, as_tuple, derive
from halgo._numpy.conversion import as_array, assign, cast, copied
from halgo._numpy.creation import full, iota
from halgo._numpy.indexing import sliced
from halgo._numpy.number import example
from halgo._numpy.registry import implements
from halgo._numpy.trace import refuse

_BOUNDARIES = {"edge": "repeat_edge", "wrap": "repeat_image", "symmetric": "mirror_image", "reflect": "mirror_interior"}
_STATISTICS: dict[str, Callable[..., Any]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
_MODES = "constant", "empty", "linear_ramp", *_BOUNDARIES, *_STATISTICS


def _pairs(values: Any, rank: int) -> list[tuple[Any, Any]]:
    """Broadcasts one value, a pair, or a pair for each axis."""
    rows = [as_tuple(row) for row in as_tuple(values)]
    if rows and all(not is_a(row, Sequence) and not getattr(row, "ndim", 0) for row in as_tuple(values)):
        rows = [tuple(as_tuple(values))]
    if len(rows) not in (1, rank) or any(len(row) not in (1, 2) for row in rows):
        raise ValueError(f"operands could not be broadcast together with the requested shape ({rank}, 2)")
    return [(rows[axis % len(rows)][0], rows[axis % len(rows)][-1]) for axis in range(rank)]


def _margin(inward: Array, axis: int, width: Any, mode: str, setting: Any) -> Any:
    """What goes before an array. The setting is this side's constant, end value or length of a statistic."""
    if mode in ("constant", "empty"):
        return setting
    if mode in _STATISTICS:
        statistic = _STATISTICS[mode](sliced(inward, axis, None, setting), axis, keepdims=True)
        return np.round(statistic) if inward.dtype.kind in "iu" else statistic
    edge = sliced(inward, axis, None, 1)
    if mode == "linear_ramp":
        steps = iota(width)[(..., *[None] * (inward.ndim - 1 - axis))]
        ramp = steps * ((cast(edge, np.float64) - setting) / (width if width else 1)) + setting
        return np.floor(ramp) if inward.dtype.kind in "iu" else ramp
    skipped = int(mode == "reflect")
    if width + skipped > inward.shape[axis]:
        refuse("np.pad with an odd reflection that is longer than the array", "Pad in several steps")
    return 2 * edge - np.flip(sliced(inward, axis, skipped, skipped + width), axis)


@implements(np.pad)
def _pad(
    array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0, end_values: Any = 0,
    stat_length: Any = None, reflect_type: str = "even",
) -> Array:  # fmt: skip
    result = as_array(array)
    if is_a(pad_width, dict):
        pad_width = [as_tuple(pad_width.get(axis, pad_width.get(axis - result.ndim, 0))) for axis in range(result.ndim)]
    widths = _pairs(pad_width, result.ndim)
    if not all(hasattr(example(width), "__index__") for pair in widths for width in pair):
        raise TypeError("`pad_width` must be of integral type.")
    if any(width < 0 for pair in widths for width in pair):
        raise ValueError("index can't contain negative values")
    if mode not in _MODES:
        refuse(f"np.pad with the mode {mode!r}", f"Use one of {', '.join(_MODES)}")
    settings = stat_length if mode in _STATISTICS else end_values if mode == "linear_ramp" else constant_values
    for axis, ((before, after), pair) in enumerate(zip(widths, _pairs(settings, result.ndim), strict=True)):
        size = result.shape[axis]
        if type(before) is type(after) is int and before == after == 0:
            continue
        if mode in _BOUNDARIES and (reflect_type == "even" or mode in ("edge", "wrap")):
            result = derive("Extended", result, axis, -before, before + size + after, _BOUNDARIES[mode])
            continue
        first = _margin(result, axis, before, mode, pair[0])
        is_even = mode in ("constant", "empty", *_STATISTICS) and pair[0] is pair[1] and stat_length is None
        shape = [*result.shape[:axis], before + size + after, *result.shape[axis + 1 :]]
        padded = full(shape, first if is_even else 0, result.dtype)
        if not is_even:
            assign(sliced(padded, axis, None, before), first)
            last = _margin(sliced(result, axis, None, None, -1), axis, after, mode, pair[1])
            assign(sliced(sliced(padded, axis, before + size, None), axis, None, None, -1), last)
        assign(sliced(padded, axis, before, before + size), result)
        result = padded
    return copied(result)
