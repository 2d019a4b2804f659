"""Finds the nearest background element, one axis at a time.

Along the first axis the background is packed into words, whose bits say how far it is. Along each later one, element i
wants the j with the least `cost(i - j, partial[j])`. That j never falls as i rises. So it is found for every 128th
element, say, then for every 8th between the two that are known around it, and then for all. Each level reads each line
at most 16 times over, whatever the data, with no stack and no order among its elements. Most read far less, since j is
no further from i than the background that i already knows.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._language.func import Func
from halgo._language.var import RDom
from halgo._types.type import Type
from halgo.ndimage._image import Image
from halgo.ndimage._positions import with_axis
from halgo.ndimage._runs import WORD, packed

FAR = 2**30
"""An int32 cost for no background at all. Every true cost must be less."""


def level_count(extent: int) -> int:
    return next(count for count in itertools.count(1) if _spacing(count) >= extent)


def _spacing(level: int) -> int:
    """Of the elements that a level searches for. The finest shares its range among the lanes of one vector."""
    return 8 << 4 * (level - 1) if level else 1


@dataclasses.dataclass(frozen=True)
class Metric:
    """Adds up distances along axes to a cost, which for the Euclidean metric is the square of the distance."""

    name: str  # euclidean, taxicab or chessboard
    type: Type  # int32 or float64
    sampling: Sequence[Any] | None = None

    @property
    def far(self) -> Expr:
        return self.type.max() if self.type.is_float() else Expr(FAR)

    def along(self, axis: int, steps: Any) -> Expr:
        length = op.cast(self.type, steps)
        if self.sampling is not None:
            length *= self.sampling[axis]
        return op.strict_float(length * length) if self.name == "euclidean" else op.max(length, -length)

    def reach(self, axis: int, cost: Expr, most: Expr) -> Expr:
        """No more steps than this along an axis can cost as little."""
        if self.name != "euclidean":
            return op.i32(op.min(cost, op.cast(self.type, most)))
        length = op.sqrt(cost if self.type.is_float() else op.f32(cost))
        if self.sampling is not None:
            length /= op.abs(self.sampling[axis])
        return op.min(op.i32(length), most) + 1

    def both(self, a: Expr, b: Expr) -> Expr:
        return op.max(a, b) if self.name == "chessboard" else a + b


@dataclasses.dataclass(frozen=True)
class Nearest:
    """The nearest background within some axes."""

    axis: int  # the last of those
    cost: Image
    choice: Image  # its coordinate along that axis


def nearest_by_axis(
    mask: Image, metric: Metric, levels: Sequence[int], *, finds_places: bool, prefers_last: bool = False
) -> list[Nearest]:
    """The results after each axis. levels has a `level_count` for each axis.

    Of equally near elements it takes the first in Fortran order, or if prefers_last the last in C order. The last
    result has a true choice only if finds_places.
    """
    first, *others = reversed(range(mask.ndim)) if prefers_last else range(mask.ndim)
    found = [_within_lines(mask, first, metric, prefers_last)]
    for axis in others:
        partial, coarser = found[-1].cost, None
        for level in reversed(range(levels[axis])):
            cost, coarser = _search(partial, axis, metric, level, coarser, prefers_last, finds_places or level > 0)
        assert coarser is not None
        found.append(Nearest(axis, cost, coarser))
    return found


def place_of(found: Sequence[Nearest]) -> list[Expr]:
    """The coordinates of the nearest background."""
    place = [Expr(var) for var in found[0].cost.vars]
    for each in reversed(found):
        place[each.axis] = op.clamp(each.choice[place], 0, each.cost.shape[each.axis] - 1)
    return place


def _within_lines(mask: Image, axis: int, metric: Metric, prefers_last: bool) -> Nearest:
    i, extent = mask.vars[axis], mask.shape[axis]
    words = packed("zeros", mask.like("background", ~mask.here()), axis=axis)
    count = words.shape[axis]

    def ends(name: str, back: int) -> Image:
        """The last zero in or before each word, or the first in or after it."""
        word, steps = words.here(), RDom([(1, count - 1)]).x
        if back < 0:
            own = op.select(word == 0, -(2**31), i * WORD + WORD - 1 - op.i32(op.count_leading_zeros(word)))
        else:
            own = op.select(word == 0, ~op.u32(0), op.u32(i * WORD) + op.count_trailing_zeros(word))
        seen, at = words.like(name, own), steps if back < 0 else count - 1 - steps
        here, previous = with_axis(mask.vars, axis, at), with_axis(mask.vars, axis, at + back)
        seen.func[here[::-1]] = (op.max if back < 0 else op.min)(seen[previous], seen[here])
        return seen

    def of_word(image: Image, step: int) -> Expr:
        return image[with_axis(mask.vars, axis, op.clamp(i // WORD + step, 0, count - 1) if step else i // WORD)]

    below, above = of_word(words, 0) << op.u32(WORD - 1 - i % WORD), of_word(words, 0) >> op.u32(i % WORD)
    # Unsigned, the way to a zero on the wrong side, or to none, is longer than the line.
    before, after = of_word(ends("before", -1), -1), of_word(ends("after", 1), 1)
    behind = op.select(below == 0, op.u32(i) - op.u32(before), op.count_leading_zeros(below))
    ahead = op.select(above == 0, after - op.u32(i), op.count_trailing_zeros(above))
    gap = op.min(behind, ahead)
    cost = mask.like("along_lines", op.select(gap < op.u32(extent), metric.along(axis, op.i32(gap)), metric.far))
    is_behind = behind < ahead if prefers_last else behind <= ahead
    return Nearest(axis, cost, mask.like("choice", op.i32(op.u32(i) + op.select(is_behind, -behind, ahead))))


def _search(
    partial: Image, axis: int, metric: Metric, level: int, coarser: Image | None, prefers_last: bool, chooses: bool
) -> tuple[Image, Image]:
    """The least cost and its choice for a level's elements along an axis, between the coarser level's choices."""
    k, last, spacing = partial.vars[axis], partial.shape[axis] - 1, _spacing(level)
    i = k if spacing == 1 else op.min(op.min(k, last // spacing + 1) * spacing, last)
    low, high = Expr(0), last
    if coarser is not None:
        fan = _spacing(level + 1) // spacing
        a, b = (coarser[with_axis(partial.vars, axis, k // fan + each)] for each in (0, 1))
        low, high = op.min(a, b), op.max(a, b)  # rounding may have swapped two that are almost equally near
    reach = metric.reach(axis, partial[with_axis(partial.vars, axis, i)], last)
    first, final = op.max(low, i - reach), op.min(high, i + reach)
    # Neighbours along the last axis share their reads if they keep to low and high, which is several times cheaper.
    if axis < partial.ndim - 1:
        ranges = [(first, final - first)]
    elif level == 0:
        ranges = [(low, high - low)]
    else:
        is_near = reach <= 2 * spacing
        ranges = [(first, op.select(is_near, final - first, -1)), (low, op.select(is_near, -1, high - low))]

    best, point = Func("best"), partial.vars[::-1]
    best[point] = (metric.far, low) if chooses else metric.far
    for start, length in ranges:
        steps = RDom([(0, last + 1)])
        steps.where(steps.x <= length)
        j = op.clamp(start + steps.x, 0, last)
        cost = metric.both(partial[with_axis(partial.vars, axis, j)], metric.along(axis, i - j))
        if chooses:
            least, choice = best[point]
            is_better = cost <= least if prefers_last else cost < least
            best[point] = op.select(is_better, cost, least), op.select(is_better, j, choice)
        else:
            best[point] = op.min(best[point], cost)
    least, choice = best[point] if chooses else (Expr(best[point]), low)
    return partial.like("cost", least), partial.like("choice", choice)
