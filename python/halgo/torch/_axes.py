"""Finds loops that several tensors can share, so that no index needs a division.

Each dimension of a tensor is a run of axes, outermost first. Using one tensor to compute another identifies their axes,
and a view that reshapes splits them until both shapes are made of the same ones.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from halgo.torch._sizes import Size, are_equal, quotient


class Axis:
    def __init__(self, size: Size) -> None:
        self.size = size
        self.parts: tuple[Axis, ...] = ()  # what has replaced it


Dims = list[list[Axis]]
"""The axes of each dimension of a tensor. One of size 1 has none."""


class Mismatch(Exception):
    """Two tensors cannot share loops."""


def new_dims(shape: Iterable[Size]) -> Dims:
    return [[] if size == 1 else [Axis(size)] for size in shape]


def leaves(dims: Iterable[Iterable[Axis]]) -> list[Axis]:
    """The axes that now make up some dimensions, outermost first."""
    found, pending = [], [axis for dim in dims for axis in dim][::-1]
    while pending:
        axis = pending.pop()
        if axis.parts:
            pending += axis.parts[::-1]
        else:
            found.append(axis)
    return found


class Unifier:
    """Changes axes, in attempts that can be undone."""

    def __init__(self) -> None:
        self._replaced: list[Axis] = []

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Undoes the block's changes if it raises Mismatch."""
        start = len(self._replaced)
        try:
            yield
        except Mismatch:
            while len(self._replaced) > start:
                self._replaced.pop().parts = ()
            raise

    def unify(self, first: Dims, second: Dims) -> None:
        """Makes two runs of axes with the same number of elements the same."""
        while (a := leaves(first)) != (b := leaves(second)):
            pair = next(((x, y) for x, y in zip(a, b, strict=False) if x is not y), None)
            if pair is None:
                raise Mismatch("their sizes are not known to be equal")
            x, y = pair
            if x in b or y in a:
                raise Mismatch("a value is read along two different dimensions")
            if are_equal(x.size, y.size):
                self._replace(y, x)
            elif (rest := quotient(x.size, y.size)) is not None:
                self._replace(x, y, Axis(rest))
            elif (rest := quotient(y.size, x.size)) is not None:
                self._replace(y, x, Axis(rest))
            else:
                raise Mismatch("a view between them cuts across dimensions")

    def reshaped(self, dims: Dims, shape: Sequence[Size]) -> Dims:
        result = new_dims(shape)
        self.unify(dims, result)
        return result

    def _replace(self, axis: Axis, *parts: Axis) -> None:
        axis.parts = parts
        self._replaced.append(axis)
