"""Finds the nearest background element, one axis at a time.

The first axis takes two scans. Along each later one, element i wants the j with the least `cost(i - j, partial[j])`.
That j never falls as i rises. So it is found for every 256th element, say, then for every 16th between the two that
are known around it, and then for all. Each level reads each line 16 times over, whatever the data, with no stack and
no order among its elements.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._language.func import Func
from halgo._language.var import RDom
from halgo._types.type import Type
from halgo.ndimage._image import Image

_FAN = 16
FAR = 2**30
"""An int32 cost for no background at all. Every true cost must be less."""


def level_count(extent: int) -> int:
    count = 1
    while _FAN**count < extent:
        count += 1
    return count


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
        for level in reversed(range(levels[axis] + 1)):
            cost, coarser = _search(
                partial, axis, metric, _FAN**level, coarser, prefers_last, finds_places or level > 0
            )
        assert coarser is not None
        found.append(Nearest(axis, cost, coarser))
    return found


def place_of(found: Sequence[Nearest]) -> list[Expr]:
    """The coordinates of the nearest background."""
    place = [Expr(var) for var in found[0].cost.vars]
    for each in reversed(found):
        place[each.axis] = op.clamp(each.choice[place], 0, each.cost.shape[each.axis] - 1)
    return place


def with_axis(position: Sequence[Any], axis: int, coordinate: Any) -> list[Any]:
    return [*position[:axis], coordinate, *position[axis + 1 :]]


def _within_lines(mask: Image, axis: int, metric: Metric, prefers_last: bool) -> Nearest:
    i, extent = mask.vars[axis], mask.shape[axis]
    steps = RDom([(1, extent - 1)]).x

    def scan(name: str, none: int, fold: Any, at: Any, back: int) -> Expr:
        seen = mask.like(name, op.select(mask.here(), none, i))
        here, previous = with_axis(mask.vars, axis, at), with_axis(mask.vars, axis, at + back)
        seen.func[here[::-1]] = fold(seen[previous], seen[here])
        return seen.here()

    before, after = scan("before", -1, op.max, steps, -1), scan("after", 2**31 - 1, op.min, extent - 1 - steps, 1)
    behind, ahead = op.select(before < 0, 2**31 - 1, i - before), op.select(after < extent, after - i, 2**31 - 1)
    gap = op.min(behind, ahead)
    cost = mask.like("along_lines", op.select(gap < extent, metric.along(axis, gap), metric.far))
    is_behind = behind < ahead if prefers_last else behind <= ahead
    return Nearest(axis, cost, mask.like("choice", op.select(is_behind, before, after)))


def _search(
    partial: Image, axis: int, metric: Metric, spacing: int, coarser: Image | None, prefers_last: bool, chooses: bool
) -> tuple[Image, Image]:
    """The least cost and its choice for every spacing-th element along an axis, between the coarser level's choices."""
    k, last = partial.vars[axis], partial.shape[axis] - 1
    i = k if spacing == 1 else op.min(op.min(k, last // spacing + 1) * spacing, last)
    low, steps = Expr(0), RDom([(0, last + 1)])
    if coarser is not None:
        a, b = (coarser[with_axis(partial.vars, axis, k // _FAN + each)] for each in (0, 1))
        low = op.min(a, b)  # rounding may have swapped two that are almost equally near
        steps.where(steps.x <= op.max(a, b) - low)
    j = op.clamp(low + steps.x, 0, last)
    cost = metric.both(partial[with_axis(partial.vars, axis, j)], metric.along(axis, i - j))

    best, point = Func("best"), partial.vars[::-1]
    if chooses:
        best[point] = metric.far, low
        least, choice = best[point]
        is_better = cost <= least if prefers_last else cost < least
        best[point] = op.select(is_better, cost, least), op.select(is_better, j, choice)
        least, choice = best[point]
    else:
        best[point] = metric.far
        best[point] = op.min(best[point], cost)
        least, choice = Expr(best[point]), low
    return partial.like("cost", least), partial.like("choice", choice)
