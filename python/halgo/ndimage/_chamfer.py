"""The chamfer distance by its definition: a pass through the array in C order, and one backwards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo.ndimage._image import Image
from halgo.ndimage._nearest import FAR
from halgo.ndimage._positions import clamped, every_position, flat_index


def chamfered(mask: Image, offsets: Sequence[Sequence[int]]) -> tuple[Expr, Expr]:
    """The number of steps to the background, or FAR, and the flat index of the element that they reach.

    offsets are the neighbours that the first pass looks back to, in order. Ties go to the first that is met.
    """
    state = mask.like("chamfer", (op.select(mask.here(), FAR, 0), flat_index(mask.vars, mask.shape))).func
    for direction in 1, -1:
        _, forwards = every_position(mask.shape)
        here: list[Any] = forwards if direction > 0 else [n - 1 - i for i, n in zip(forwards, mask.shape, strict=True)]
        steps, reached = state[here[::-1]]
        for offset in offsets:
            wanted = [i + direction * each for i, each in zip(here, offset, strict=True)]
            is_inside, inside = Expr(True), clamped(wanted, mask.shape)
            for a, b in zip(wanted, inside, strict=True):
                is_inside &= a == b
            theirs, their_end = state[inside[::-1]]
            is_nearer = is_inside & (theirs + 1 < steps)
            steps, reached = op.select(is_nearer, theirs + 1, steps), op.select(is_nearer, their_end, reached)
        state[here[::-1]] = steps, reached
    steps, reached = state[mask.vars[::-1]]
    return Expr(steps), Expr(reached)
