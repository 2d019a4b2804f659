"""The geometry of chunked arrays. Everything here is in NumPy's order of axes."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Box = tuple[range, ...]
"""The coordinates of part of an array, along each axis."""

Chunks = tuple[tuple[int, ...], ...]


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def within(inner: Box, outer: Box) -> tuple[slice, ...]:
    """The slices that take inner from an array that holds outer."""
    return tuple(slice(i.start - o.start, i.stop - o.start) for i, o in zip(inner, outer, strict=True))


class Piece(NamedTuple):
    """What one chunk has of a box."""

    block: tuple[int, ...]  # the chunk's index
    chunk: Box
    part: Box


class Grid:
    """Where the chunks of an array lie."""

    def __init__(self, chunks: Chunks) -> None:
        self._edges = [[0, *itertools.accumulate(sizes)] for sizes in chunks]

    def _box(self, index: Sequence[int]) -> Box:
        return tuple(range(edges[i], edges[i + 1]) for edges, i in zip(self._edges, index, strict=True))

    def boxes(self) -> Iterator[tuple[tuple[int, ...], Box]]:
        """Each chunk's index and box."""
        for index in itertools.product(*(range(len(edges) - 1) for edges in self._edges)):
            yield index, self._box(index)

    def pieces(self, box: Box) -> Iterator[Piece]:
        """The pieces of a box that lies within the array. None is empty."""
        touched = (
            range(bisect.bisect_right(edges, span.start) - 1, bisect.bisect_left(edges, span.stop))
            for edges, span in zip(self._edges, box, strict=True)
        )
        for index in itertools.product(*touched):
            chunk = self._box(index)
            part = tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(chunk, box, strict=True))
            if all(part):
                yield Piece(index, chunk, part)


def chunks_like(model: Chunks, shape: Sequence[int]) -> Chunks:
    """Chunks for a result, such that each is likely to come from about one chunk of the model."""
    # Axes pair up in order. Where the ranks differ, an axis with an equal extent on the other side is preferred, and
    # then a long one: it is usually the channels that come and go.
    extents, rank = [sum(sizes) for sizes in model], min(len(model), len(shape))
    pairs = dict(zip(_principal_axes(shape, extents, rank), _principal_axes(extents, shape, rank), strict=True))
    return tuple(_scaled(model[pairs[axis]], size) if axis in pairs else (size,) for axis, size in enumerate(shape))


def _principal_axes(shape: Sequence[int], other: Sequence[int], count: int) -> list[int]:
    return sorted(sorted(range(len(shape)), key=lambda axis: (shape[axis] not in other, -shape[axis]))[:count])


def _scaled(sizes: Sequence[int], extent: int) -> tuple[int, ...]:
    total = sum(sizes)
    if total == extent or not total or not extent:
        return tuple(sizes) if total == extent else (extent,)
    edges = sorted({0, *(edge * extent // total for edge in itertools.accumulate(sizes))})
    return tuple(high - low for low, high in itertools.pairwise(edges))
