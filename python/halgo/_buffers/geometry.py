"""The arithmetic of a Buffer's shape. Each view gives new dimensions and an offset in elements."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import SupportsIndex

from halgo._go.errors import HalideError

Dim = tuple[int, int, int]
"""A minimum, an extent and a stride in elements."""
Dims = tuple[Dim, ...]
View = tuple[Dims, int]

_LIMIT = 1 << 62


def integer(value: SupportsIndex) -> int:
    """A coordinate, extent or stride, in a range in which C and Go cannot overflow on it."""
    number = operator.index(value)
    if not -_LIMIT < number < _LIMIT:
        raise HalideError(f"{number} is too large for a Buffer's coordinates")
    return number


def extents_of(sizes: Iterable[SupportsIndex]) -> list[int]:
    extents = [integer(size) for size in sizes]
    for dimension, extent in enumerate(extents):
        if extent < 0:
            raise HalideError(f"The extent of a Buffer's dimension {dimension} is negative ({extent})")
    return extents


def dense(extents: Sequence[int], order: Iterable[int] | None = None, mins: Sequence[int] | None = None) -> Dims:
    """Dimensions with no gaps. order lists them from the innermost."""
    dims, stride = [(0, 0, 0)] * len(extents), 1
    for index in range(len(extents)) if order is None else order:
        dims[index] = mins[index] if mins else 0, extents[index], stride
        stride = integer(stride * max(extents[index], 1))
    return tuple(dims)


def packed(dims: Dims) -> Dims:
    """Dimensions with no gaps, and with the coordinates and the order in memory of dims."""
    order = sorted(range(len(dims)), key=lambda index: abs(dims[index][2]))
    return dense([dim[1] for dim in dims], order, [dim[0] for dim in dims])


def reach(dims: Dims) -> tuple[int, int]:
    """The offset of the lowest element in memory, and the number from there to the highest."""
    lowest = highest = 0
    for _, extent, stride in dims:
        if extent == 0:
            return 0, 0
        if stride < 0:
            lowest += (extent - 1) * stride
        else:
            highest += (extent - 1) * stride
    return lowest, highest - lowest + 1


def checked_dimension(dims: Dims, dimension: SupportsIndex, *, spare: int = 0) -> int:
    index = operator.index(dimension)
    if not 0 <= index < len(dims) + spare:
        raise HalideError(f"Dimension {index} is out of range for a Buffer of {len(dims)} dimensions")
    return index


def permutation(order: Iterable[SupportsIndex], count: int) -> list[int]:
    indices = [operator.index(index) for index in order]
    if sorted(indices) != list(range(count)):
        raise HalideError(f"The order {indices} must list each of the Buffer's {count} dimensions once")
    return indices


def _replaced(dims: Dims, index: int, *replacements: Dim) -> Dims:
    return (*dims[:index], *replacements, *dims[index + 1 :])


def cropped(dims: Dims, dimension: SupportsIndex, first: SupportsIndex, count: SupportsIndex) -> View:
    index, low, extent = checked_dimension(dims, dimension), integer(first), integer(count)
    old_low, old_extent, stride = dims[index]
    if extent < 0 or low < old_low or low + extent > old_low + old_extent:
        raise HalideError(
            f"Cannot crop dimension {index} to min={low}, extent={extent}: "
            f"the Buffer has only min={old_low}, extent={old_extent}"
        )
    return _replaced(dims, index, (low, extent, stride)), (low - old_low) * stride


def sliced(dims: Dims, dimension: SupportsIndex, position: SupportsIndex | None) -> View:
    index = checked_dimension(dims, dimension)
    _, offset = cropped(dims, index, dims[index][0] if position is None else position, 1)
    return _replaced(dims, index), offset


def embedded(dims: Dims, dimension: SupportsIndex, position: SupportsIndex) -> Dims:
    index = checked_dimension(dims, dimension, spare=1)
    stride = dims[-1][1] * dims[-1][2] if dims else 1
    return (*dims[:index], (integer(position), 1, stride), *dims[index:])


def translated(dims: Dims, dimension: SupportsIndex, delta: SupportsIndex) -> Dims:
    index = checked_dimension(dims, dimension)
    low, extent, stride = dims[index]
    return _replaced(dims, index, (integer(low + integer(delta)), extent, stride))


def swapped(dims: Dims, first: SupportsIndex, second: SupportsIndex) -> Dims:
    a, b = checked_dimension(dims, first), checked_dimension(dims, second)
    return _replaced(_replaced(dims, a, dims[b]), b, dims[a])


def permuted(dims: Dims, order: Iterable[SupportsIndex]) -> Dims:
    """Moves dimension i to the place order[i]."""
    places = permutation(order, len(dims))
    return tuple(dims[places.index(place)] for place in range(len(dims)))


def offset_of(dims: Dims, coordinates: Sequence[int]) -> int:
    if len(coordinates) != len(dims):
        raise ValueError("Incorrect number of dimensions.")
    offset = 0
    for axis, (coordinate, (low, extent, stride)) in enumerate(zip(coordinates, dims, strict=True)):
        if not low <= coordinate < low + extent:
            raise IndexError(f"index {coordinate} is out of bounds for axis {axis} with min={low}, extent={extent}")
        offset += (coordinate - low) * stride
    return offset


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    """Those of a row-major array. Both are in NumPy's order."""
    return tuple(math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape)))
