"""A Buffer's shape, and the views that share its memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, Self, SupportsIndex

from halgo._buffers import geometry
from halgo._buffers.geometry import Dim, Dims
from halgo._buffers.memory import Memory
from halgo._calls.callpath import ON_HOST, Array
from halgo._go.errors import HalideError, check_type, described
from halgo._types.element import Element, element_bytes, type_of
from halgo._types.type import Type

_numbers = itertools.count()
Rect = Sequence[tuple[SupportsIndex, SupportsIndex]]


class BufferDimension:
    """One dimension of a Buffer."""

    __slots__ = ("_dim",)

    def __init__(self, dim: Dim) -> None:
        self._dim = dim

    def min(self) -> int:
        """The first coordinate."""
        return self._dim[0]

    def extent(self) -> int:
        """The number of coordinates."""
        return self._dim[1]

    def stride(self) -> int:
        """The distance between neighbours, in elements."""
        return self._dim[2]

    def max(self) -> int:
        """The last coordinate."""
        return self._dim[0] + self._dim[1] - 1


class View(Array):  # type: ignore[misc]
    """The half of Buffer that touches no element. A method named in the past tense leaves the Buffer as it is."""

    _element: Element | None = None  # None if undefined
    _dims: Dims = ()
    _memory: Memory | None = None  # None if unallocated
    _address = 0
    _name = ""

    @classmethod
    def _of(cls, element: Element, dims: Dims, memory: Memory | None, address: int) -> Self:
        self = cls.__new__(cls)
        self._place(element, dims, memory, address)
        return self

    def _place(self, element: Element, dims: Dims, memory: Memory | None, address: int) -> None:
        if memory is None:
            self._set_layout(element, dims, 0, ON_HOST, False, False)
        else:
            self._set_layout(element, dims, address, memory.device, memory.read_only, memory.managed)
        self._element, self._dims, self._memory, self._address = element, dims, memory, address

    def _defined_element(self) -> Element:
        if self._element is None:
            raise HalideError("Undefined buffer: give the Buffer an array, or a type and sizes")
        return self._element

    def _reshape(self, dims: Dims, offset: int = 0) -> None:
        element = self._defined_element()
        moved = self._address and all(dim[1] for dim in dims)
        self._place(element, dims, self._memory, self._address + (offset * element_bytes(element) if moved else 0))

    def _alias(self) -> Self:
        return self._of(self._defined_element(), self._dims, self._memory, self._address)

    def defined(self) -> bool:
        """Whether it has a type and dimensions."""
        return self._element is not None

    def name(self) -> str:
        """The name that printed expressions use."""
        self._name = self._name or f"b{next(_numbers)}"
        return self._name

    def set_name(self, name: str, /) -> None:
        """Changes the name."""
        if not isinstance(name, str):
            raise TypeError(f"incompatible function arguments: a Buffer's name is a str, not {described(name)}")
        self._name = name

    def same_as(self, other: View) -> bool:
        """Whether both are the very same Buffer."""
        check_type(other, View, "a Buffer")
        return self is other

    def type(self) -> Type:
        """The type of the elements."""
        return type_of(self._defined_element())

    def dimensions(self) -> int:
        """The number of coordinates."""
        return len(self._dims)

    def dim(self, dimension: SupportsIndex) -> BufferDimension:
        """The bounds and stride of one dimension."""
        return BufferDimension(self._dims[geometry.checked_dimension(self._dims, dimension)])

    def _dim_or_unit(self, index: int) -> BufferDimension:
        return BufferDimension(self._dims[index] if index < len(self._dims) else (0, 1, 0))

    def width(self) -> int:
        """The extent of dimension 0, or 1 if there is none."""
        return self._dim_or_unit(0).extent()

    def height(self) -> int:
        """The extent of dimension 1, or 1 if there is none."""
        return self._dim_or_unit(1).extent()

    def channels(self) -> int:
        """The extent of dimension 2, or 1 if there is none."""
        return self._dim_or_unit(2).extent()

    def left(self) -> int:
        """The first coordinate of dimension 0."""
        return self._dim_or_unit(0).min()

    def right(self) -> int:
        """The last coordinate of dimension 0."""
        return self._dim_or_unit(0).max()

    def top(self) -> int:
        """The first coordinate of dimension 1."""
        return self._dim_or_unit(1).min()

    def bottom(self) -> int:
        """The last coordinate of dimension 1."""
        return self._dim_or_unit(1).max()

    def number_of_elements(self) -> int:
        """The product of the extents."""
        return math.prod(dim[1] for dim in self._dims)

    def size_in_bytes(self) -> int:
        """The bytes from the first element in memory to the end of the last."""
        return geometry.reach(self._dims)[1] * element_bytes(self._defined_element())

    def contains(self, coords: Sequence[SupportsIndex]) -> bool:
        """Whether coordinates of the leading dimensions are in bounds."""
        pairs = zip(self._leading(coords), self._dims, strict=False)
        return all(low <= geometry.integer(value) < low + extent for value, (low, extent, _) in pairs)

    def _leading(self, values: Sequence[Any]) -> Sequence[Any]:
        if len(values) > len(self._dims):
            raise ValueError("Too many arguments")
        return values

    def set_min(self, mins: Sequence[SupportsIndex]) -> None:
        """Sets the first coordinate of each leading dimension."""
        pairs = zip(self._leading(mins), self._dims, strict=False)
        self.translate([geometry.integer(low) - dim[0] for low, dim in pairs])

    def crop(
        self,
        dimension: SupportsIndex | Rect | None = None,
        min: SupportsIndex | None = None,
        extent: SupportsIndex | None = None,
        *,
        rect: Rect | None = None,
    ) -> None:
        """Narrows one dimension, or each leading one to a (min, extent). Elements keep their coordinates."""
        limits: Any = dimension if rect is None else rect
        crops = [(limits, min, extent)] if min is not None else [(i, *pair) for i, pair in enumerate(limits)]
        dims, offset = self._dims, 0
        for crop in crops:
            dims, shift = geometry.cropped(dims, *crop)
            offset += shift
        self._reshape(dims, offset)

    def cropped(self, *args: Any, **kwargs: Any) -> Self:
        """A view, as `crop` would leave it."""
        view = self._alias()
        view.crop(*args, **kwargs)
        return view

    def slice(self, dimension: SupportsIndex, pos: SupportsIndex | None = None) -> None:
        """Removes a dimension, by fixing it at pos or else at its first coordinate."""
        self._reshape(*geometry.sliced(self._dims, dimension, pos))

    def sliced(self, dimension: SupportsIndex, pos: SupportsIndex | None = None) -> Self:
        """A view, as `slice` would leave it."""
        view = self._alias()
        view.slice(dimension, pos)
        return view

    def embed(self, dimension: SupportsIndex, pos: SupportsIndex = 0) -> None:
        """Inserts a dimension whose only coordinate is pos."""
        self._reshape(geometry.embedded(self._dims, dimension, pos))

    def embedded(self, dimension: SupportsIndex, pos: SupportsIndex = 0) -> Self:
        """A view, as `embed` would leave it."""
        view = self._alias()
        view.embed(dimension, pos)
        return view

    def add_dimension(self) -> None:
        """Appends a dimension whose only coordinate is 0."""
        self.embed(len(self._dims))

    def translate(
        self,
        dimension: SupportsIndex | Sequence[SupportsIndex] | None = None,
        dx: SupportsIndex | None = None,
        *,
        delta: Sequence[SupportsIndex] | None = None,
    ) -> None:
        """Adds to the coordinates of one dimension, or of each leading one."""
        first: Any = dimension if delta is None else delta
        dims = self._dims
        for index, shift in enumerate(first) if dx is None else [(first, dx)]:
            dims = geometry.translated(dims, index, shift)
        self._reshape(dims)

    def translated(self, *args: Any, **kwargs: Any) -> Self:
        """A view, as `translate` would leave it."""
        view = self._alias()
        view.translate(*args, **kwargs)
        return view

    def transpose(
        self,
        d1: SupportsIndex | Sequence[SupportsIndex] | None = None,
        d2: SupportsIndex | None = None,
        *,
        order: Sequence[SupportsIndex] | None = None,
    ) -> None:
        """Swaps two dimensions, or moves each dimension i to the place order[i]."""
        first: Any = d1 if order is None else order
        self._reshape(geometry.permuted(self._dims, first) if d2 is None else geometry.swapped(self._dims, first, d2))

    def transposed(self, *args: Any, **kwargs: Any) -> Self:
        """A view, as `transpose` would leave it."""
        view = self._alias()
        view.transpose(*args, **kwargs)
        return view

    def reverse_axes(self) -> Self:
        """A view with the dimensions in the opposite order."""
        return self._of(self._defined_element(), self._dims[::-1], self._memory, self._address)

    def __repr__(self) -> str:
        if self._element is None:
            return "<undefined halide.Buffer>"
        shape = ",".join(f"[{low},{extent},{stride}]" for low, extent, stride in self._dims)
        return f"<halide.Buffer of type {self.type()} shape:[{shape}]>"
