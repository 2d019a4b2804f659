"""A rank filter of 8- or 16-bit keys whose time grows with a window's edge, and not with its area.

The padded array is read as one line, so that a window is a set of offsets in any number of dimensions. The line is cut
into stretches. Along each, a histogram gains and loses the window's edges at every step (Huang's method). It has a
level for each hexadecimal digit, so that finding a rank takes 15 counts a level.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._language.func import Func
from halgo._language.var import RDom, Var
from halgo.ndimage._image import Image
from halgo.ndimage._keys import from_unsigned, unsigned
from halgo.ndimage._positions import flat_index, position_of, size_of

_DIGIT_BITS = 4
_DIGITS = 1 << _DIGIT_BITS


def window_tables(footprint: np.ndarray[Any, Any], axis: int) -> tuple[np.ndarray[Any, Any], np.ndarray[Any, Any]]:
    """The places in a footprint, and those that a step along axis changes, each followed by -1 or 1.

    Places count from the corner of the window before the step, and have axis last.
    """
    change = -np.diff(np.moveaxis(footprint, axis, -1).astype(np.int8), prepend=0, append=0)
    changed = np.column_stack([np.argwhere(change), change[change != 0]])
    return np.argwhere(np.moveaxis(footprint, axis, -1)).astype(np.int32, "C"), changed.astype(np.int32, "C")


def as_line(keys: Image, sizes: Sequence[Any], axis: int) -> tuple[Func, Expr, list[Any]]:
    """All that the windows cover as one line, with axis fastest; this element's place in that; and its shape."""
    order = [*(each for each in range(keys.ndim) if each != axis), axis]
    padded = [keys.shape[each] + sizes[each] - 1 for each in order]
    line, position = Func("line"), position_of(index := Var("index"), padded)
    line[index] = keys[[position[order.index(each)] for each in range(keys.ndim)]]
    return line, op.clamp(flat_index([keys.vars[each] for each in order], padded), 0, size_of(padded) - 1), padded


def slid(keys: Image, sizes: Sequence[Any], places: Any, changes: Any, rank: Any, axis: int) -> Expr:
    """The key of that rank in the window whose corner is here. keys is defined over all the windows."""
    line, here, padded = as_line(keys.like("counted", unsigned(keys.here())), sizes, axis)
    length, index = size_of(padded), Var("index")

    shifts = range(keys.type.bits() - _DIGIT_BITS, -1, -_DIGIT_BITS)
    *levels, results = itertools.accumulate((_DIGITS << keys.type.bits() - _DIGIT_BITS - s for s in shifts), initial=0)
    stretch_length = op.max(results // 4, 1024, 16 * sizes[axis])  # which pays for clearing and filling a histogram
    state, slot, stretch = Func("histograms"), Var("slot"), Var("stretch")

    def bins(table: Any, row: Any, step: Any) -> list[Expr]:
        offset = Func("offset")
        offset[index] = flat_index([table[each, index] for each in range(keys.ndim)], padded)
        key = op.i32(line[op.clamp(stretch * stretch_length + step + offset[row], 0, length - 1)])
        return [level + (key >> shift) for level, shift in zip(levels, shifts, strict=True)]

    state[slot, stretch] = 0
    first = RDom([(0, places.height())])
    filled = op.scatter(bins(places, first.x, 0))
    state[filled, stretch] += 1

    # Each step takes a turn to write its result, and then one for each place that changes.
    turns = RDom([(-1, changes.height() + 1), (0, stretch_length)])
    is_change, row = op.likely(turns.x >= 0), op.max(op.likely(turns.x), 0)
    found = _search(lambda each: Expr(state[each, stretch]), levels, rank)
    changed = bins(changes, row, turns.y)
    state[op.scatter([op.select(is_change, each, results + turns.y) for each in changed]), stretch] = op.gather(
        [op.select(is_change, state[each, stretch] + changes[keys.ndim, row], found) for each in changed]
    )

    return from_unsigned(Expr(state[results + here % stretch_length, here // stretch_length]), keys.type)


def _search(count: Any, levels: Sequence[int], rank: Any) -> Expr:
    """The least key that more than rank elements are no greater than."""
    key, left = Expr(0), Expr(rank)
    for level in levels:
        totals = list(itertools.accumulate(count(level + key * _DIGITS + digit) for digit in range(_DIGITS - 1)))
        passed = [total <= left for total in totals]
        key = key * _DIGITS + sum(map(op.i32, passed), Expr(0))
        left -= op.max(*(op.i32(each) * total for each, total in zip(passed, totals, strict=True)))
    return key
