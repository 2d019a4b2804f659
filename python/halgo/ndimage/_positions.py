"""Counts the elements of an Image in C order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._language.func import Func
from halgo._language.var import RDom, Var


def size_of(shape: Sequence[Any]) -> Expr:
    size = Expr(1)
    for extent in shape:
        size *= extent
    return size


def flat_index(position: Sequence[Any], shape: Sequence[Any]) -> Expr:
    index = Expr(position[0])
    for each, extent in zip(position[1:], shape[1:], strict=True):
        index = index * extent + each
    return index


def position_of(index: Any, shape: Sequence[Any]) -> list[Expr]:
    """The inverse of `flat_index`. It lies within the shape for any index."""
    position = []
    for extent in shape[:0:-1]:
        position.append(index % extent)
        index = index // extent
    return clamped([index, *position[::-1]], shape)


def with_axis(position: Sequence[Any], axis: int, coordinate: Any) -> list[Any]:
    changed = list(position)
    changed[axis] = coordinate
    return changed


def clamped(position: Sequence[Any], shape: Sequence[Any]) -> list[Expr]:
    return [op.clamp(each, 0, extent - 1) for each, extent in zip(position, shape, strict=True)]


def every_position(shape: Sequence[Any]) -> tuple[RDom, list[Any]]:
    """A domain that goes through a shape in C order, and its variables in NumPy's order."""
    domain = RDom([(0, extent) for extent in reversed(shape)])
    return domain, [domain[each] for each in reversed(range(len(shape)))]


def running_total(name: str, count: Any, term: Callable[[Any], Expr]) -> Func:
    """At each index below count, the sum of the terms up to and including its own."""
    total, index, later = Func(name), Var("index"), RDom([(1, count - 1)])
    total[index] = term(index)
    total[later.x] += total[later.x - 1]
    return total
