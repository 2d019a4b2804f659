"""A rank filter over a window along one axis, which keeps the window sorted as it moves.

The padded lines are laid end to end, and cut into stretches that run side by side. A step rewrites the sorted list
without the key that leaves and with the one that enters, in a few operations for each place and with no branch.
"""

from __future__ import annotations

from typing import Any

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._language.func import Func
from halgo._language.var import RDom, Var
from halgo.ndimage._image import Image
from halgo.ndimage._positions import size_of
from halgo.ndimage._sliding import as_line


def kept_sorted(keys: Image, sizes: Any, stretch_length: Any, rank: Any, axis: int) -> Expr:
    """The key of that rank in the window that begins here. keys is defined over all the windows."""
    (line, here, padded), size = as_line(keys, sizes, axis), sizes[axis]
    least, greatest = keys.type.min(), keys.type.max()

    # Two lists take turns, each between a least and a greatest key. The results follow them.
    state, stretch, slot, results = Func("lists"), Var("stretch"), Var("slot"), 2 * (size + 2)
    state[stretch, slot] = op.select((slot == 0) | (slot == size + 2), least, greatest)
    turns = RDom([(0, size + 1), (0, stretch_length + size)])
    place, step = turns.x, turns.y
    old, new = step % 2 * (size + 2), (step + 1) % 2 * (size + 2)

    def key(at: Any) -> Expr:
        return Expr(line[op.clamp(stretch * stretch_length + at, 0, size_of(padded) - 1)])

    def remaining(at: Any) -> Expr:
        own, leaving = state[stretch, old + at], op.select(step < size, greatest, key(step - size))
        return Expr(op.select(own < leaving, own, state[stretch, old + at + 1]))

    is_listed = op.likely(place > 0)
    listed = op.max(remaining(op.max(op.likely(place), 1) - 1), op.min(remaining(place), key(step)))
    found = state[stretch, old + 1 + op.clamp(rank, 0, size - 1)]
    state[stretch, op.select(is_listed, new + place, results + step)] = op.select(is_listed, listed, found)
    return Expr(state[here // stretch_length, results + size + here % stretch_length])
