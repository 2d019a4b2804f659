"""Buffers: arrays with Halide's coordinates, made from any array with no copy, or allocated."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, overload

import numpy as np

from halgo._buffers import geometry
from halgo._buffers.exchange import Exchange
from halgo._buffers.geometry import Dims
from halgo._buffers.memory import ManagedBlock, Memory, host_block, locate
from halgo._calls.callpath import ON_HOST, decode_scalar, describe_array, encode_scalar
from halgo._calls.context import CURRENT_DEVICE, JITUserContext, as_address, device_ordinal
from halgo._calls.hooks import Binding
from halgo._go.errors import HalideError, described
from halgo._go.extensions import extensions
from halgo._go.library import go
from halgo._go.pickles import reduced
from halgo._types.element import (
    BFLOAT16,
    BUFFER_ELEMENTS,
    NUMPY_ELEMENTS,
    Element,
    element_bytes,
    element_of,
    typestr_of,
)
from halgo._types.type import Type

if TYPE_CHECKING:
    from halgo._language.expr import Expr

Sizes = Sequence[SupportsIndex]
Number = bool | int | float

_BY_TYPESTR = {typestr_of(element)[1:]: element for element in NUMPY_ELEMENTS}


class ArrayError(HalideError, TypeError, ValueError, RuntimeError):
    """An array or a value that a Buffer cannot take. Halide raises one or another of these base classes."""


def _checked_element(element_type: Type) -> Element:
    if not isinstance(element_type, Type):
        raise TypeError(
            f"incompatible function arguments: expected a Type, such as halgo.Float(32), not {described(element_type)}"
        )
    element = element_of(element_type)
    if element not in BUFFER_ELEMENTS or element_type.lanes() != 1:
        raise ArrayError(f"Unsupported Buffer<> type {element_type}; use a scalar type")
    return element


class Buffer(Exchange):
    """An array whose dimensions are in Halide's order, so that `buffer[x, y]` is NumPy's `array[y, x]`.

    `Buffer(array)` shares the memory of anything with the buffer protocol, DLPack or `__cuda_array_interface__`, and
    exports all three. `Buffer(type, sizes)` allocates zeros on the host, or with `managed=True` in managed memory.
    """

    __module__ = "halgo"

    @overload
    def __init__(self) -> None: ...
    @overload
    def __init__(self, buffer: Any, name: str = "", reverse_axes: bool = True) -> None: ...
    @overload
    def __init__(self, type: Type, sizes: Sizes, name: str = "", *, managed: bool = False) -> None: ...
    @overload
    def __init__(
        self, type: Type, sizes: Sizes, storage_order: Sizes, name: str = "", *, managed: bool = False
    ) -> None: ...
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if "type" in kwargs or (args and isinstance(args[0], Type)):
            self._create(*args, **kwargs)
        elif args or kwargs:
            self._wrap(*args, **kwargs)

    def _create(
        self,
        type: Type,
        sizes: Sizes,
        storage_order: Any = None,
        name: str = "",
        *,
        managed: bool = False,
        context: JITUserContext | None = None,
        stream: Any = None,
    ) -> None:
        extents = geometry.extents_of(sizes)
        is_order = storage_order is not None and not isinstance(storage_order, str)
        order = geometry.permutation(storage_order, len(extents)) if is_order else None
        self.set_name(storage_order if isinstance(storage_order, str) else name)
        element, dims = _checked_element(type), geometry.dense(extents, order)
        if not managed:
            self._allocate(element, dims)
            return
        block = ManagedBlock(geometry.reach(dims)[1] * element_bytes(element), Binding(context, stream))
        memory = Memory(block, block.address, element, dims)
        memory.device, memory.managed, _ = locate(block.address)
        self._place(element, dims, memory, block.address)
        self._stored()[...] = 0

    def _allocate(self, element: Element, dims: Dims, *, zeroed: bool = True) -> None:
        lowest, count = geometry.reach(dims)
        block, start = host_block(count * element_bytes(element), zeroed=zeroed)
        address = start - lowest * element_bytes(element)
        self._place(element, dims, Memory(block, address, element, dims), address)

    def _wrap(self, buffer: Any, name: str = "", reverse_axes: bool = True, subject: str = "this array") -> None:
        self.set_name(name)
        if isinstance(buffer, Buffer):
            if buffer._element is not None:
                self._place(buffer._element, buffer._dims, buffer._memory, buffer._address)
                self.set_min([0] * len(self._dims))  # as for any other array
        else:
            try:
                element, dims, address, device, read_only, managed, owner, framework = describe_array(buffer, subject)
            except HalideError as error:
                raise ArrayError(*error.args) from error.__cause__
            memory = Memory(owner, address, element, dims)
            memory.host_dirty, memory.read_only = True, read_only
            if framework is not None:
                memory.device, memory.managed = device, managed
                memory.come_from(framework, buffer)
            self._place(element, dims, memory, address)
        if not reverse_axes:
            self._reshape(self._dims[::-1])

    @classmethod
    def from_pointer(
        cls,
        address: int,
        type: Type,
        shape: Sizes,
        strides: Sizes | None = None,
        device: Any = None,
        owner: object = None,
    ) -> Self:
        """Borrows raw memory, and keeps owner alive. shape and strides are in NumPy's order, and count elements.

        device is the number of the CUDA device that the memory is on, or None for host or managed memory.
        """
        element, extents, start = _checked_element(type), geometry.extents_of(shape)[::-1], as_address(address)
        dims = geometry.dense(extents)
        if strides is not None:
            if len(strides) != len(extents):
                raise ArrayError(f"from_pointer got {len(strides)} strides for {len(extents)} dimensions")
            dims = tuple(zip(itertools.repeat(0), extents, map(geometry.integer, reversed(strides))))
        if start is None or (all(extents) and (start == 0 or start % element_bytes(element))):
            raise ArrayError(
                f"from_pointer needs a non-zero address that is aligned for {type}, not {described(address)}"
            )
        memory = Memory(owner, start, element, dims)
        on_device = device is not None and str(device) != "cpu"
        if on_device and str(device) != CURRENT_DEVICE:
            memory.device = device_ordinal(device)
        if all(extents) and (on_device or go.CUDAHasStarted()):
            found, is_managed, is_pinned = locate(start)
            if is_managed or (is_pinned and on_device):
                memory.device, memory.managed = found, True
            elif str(device) == CURRENT_DEVICE and found != ON_HOST:
                memory.device = found
            elif not is_pinned and (found != memory.device or (on_device and found == ON_HOST)):
                where = "not device memory" if found == ON_HOST else f"on CUDA device {found}"
                raise ArrayError(f"from_pointer got device={device!r}, but the address {start:#x} is {where}")
        memory.host_dirty = True
        return cls._of(element, dims, memory, start)

    @classmethod
    def make_bounds_query(cls, type: Type, sizes: Sizes, name: str = "") -> Self:
        """A Buffer with a shape but no memory."""
        buffer = cls._of(_checked_element(type), geometry.dense(geometry.extents_of(sizes)), None, 0)
        buffer.set_name(name)
        return buffer

    @classmethod
    def make_scalar(cls, type: Type, name: str = "") -> Self:
        """A Buffer with no dimensions, and so one element."""
        return cls(type, [], name)

    @classmethod
    def make_interleaved(cls, type: Type, width: int, height: int, channels: int, name: str = "") -> Self:
        """A Buffer indexed by [x, y, c] in which a pixel's channels are neighbours in memory."""
        return cls(type, [width, height, channels], [2, 0, 1], name)

    @classmethod
    def make_with_shape_of(cls, src: Any, name: str = "") -> Self:
        """A new Buffer with the type, the coordinates and the order in memory of another."""
        source, buffer = as_buffer(src), cls()
        buffer.set_name(name)
        buffer._allocate(source._defined_element(), geometry.packed(source._dims))
        return buffer

    def allocate(self) -> None:
        """Gives the Buffer new host memory for its shape, filled with zeros."""
        self._allocate(self._defined_element(), self._dims)

    def deallocate(self) -> None:
        """Lets go of the memory, and keeps the shape."""
        self._place(self._defined_element(), self._dims, None, 0)

    def copy(self) -> Self:
        """A dense copy on the host."""
        duplicate = self.make_with_shape_of(self)
        duplicate._stored(writing=True)[...] = self._stored()
        return duplicate

    def copy_from(self, source: Any, /) -> None:
        """Copies the elements at the coordinates that both have."""
        other = as_buffer(source)
        if (other.type(), other.dimensions()) != (self.type(), self.dimensions()):
            raise HalideError(f"Cannot copy from {other!r} to {self!r}: their types or numbers of dimensions differ")
        shared = []
        for (low, extent, _), (other_low, other_extent, _) in zip(self._dims, other._dims, strict=True):
            first = max(low, other_low)
            shared.append((first, min(low + extent, other_low + other_extent) - first))
        if all(extent > 0 for _, extent in shared):
            self.cropped(shared)._stored(writing=True)[...] = other.cropped(shared)._stored()

    def _encoded(self, value: Number) -> int:
        try:
            return int(encode_scalar(value, self._defined_element(), "a Buffer's element"))
        except HalideError as error:
            raise ArrayError(*error.args) from None

    def _words(self, *, writing: bool = False) -> Any:
        array = self._stored(writing=writing)
        return array.view(f"u{array.itemsize}")

    def fill(self, value: Number) -> None:
        """Sets every element."""
        word = self._encoded(value)
        self._words(writing=True)[...] = word

    def all_equal(self, value: Number) -> bool:
        """Whether every element equals value."""
        wanted = decode_scalar(self._encoded(value), self._element)
        return bool((self._decoded(self._stored()) == wanted).all())

    def _decoded(self, stored: Any) -> Any:
        """Elements from `_stored`, in a type that NumPy can compute with."""
        return (stored.astype(np.uint32) << np.uint32(16)).view(np.float32) if self._element == BFLOAT16 else stored

    def for_each_element(self, f: Callable[[list[int]], object]) -> None:
        """Calls f with the coordinates of each element, dimension 0 varying fastest."""
        for coordinates in itertools.product(*(range(low, low + extent) for low, extent, _ in reversed(self._dims))):
            f(list(reversed(coordinates)))

    def _element_at(self, coordinates: Sequence[int], *, writing: bool = False) -> tuple[Any, int]:
        """A flat view of unsigned words, and the place of one element in it."""
        memory, offset = self._memory or self._allocated(), geometry.offset_of(self._dims, coordinates)
        size = element_bytes(memory.element)
        address = self._address + offset * size
        if not memory.is_plain() or (writing and memory.read_only):
            return self._of(memory.element, ((0, 1, 1),), memory, address)._words(writing=writing), 0
        # Loops over elements are common in Halide's tutorials, so the view is kept.
        if memory.words is None:
            start, span = memory.bytes_spanned()
            whole = Memory(memory.owner, start, memory.element, ((0, span // size, 1),))
            whole.read_only = memory.read_only
            memory.words = memoryview(self._of(whole.element, whole.dims, whole, start)._words()), start
        memory.host_dirty |= writing
        return memory.words[0], (address - memory.words[1]) // size

    @overload
    def __getitem__(self, index: int | Sequence[int]) -> Number: ...
    @overload
    def __getitem__(self, index: Any) -> Expr: ...
    def __getitem__(self, index: Any) -> Any:
        """The element at integer coordinates, or an Expr that reads the Buffer at any others."""
        coordinates = _integers(index)
        if coordinates is None:
            return extensions.index_buffer(self, index)
        words, place = self._element_at(coordinates)
        return decode_scalar(int(words[place]), self._element)

    def __setitem__(self, index: int | Sequence[int], value: Number) -> None:
        coordinates = _integers(index)
        if coordinates is None:
            raise TypeError("incompatible function arguments: an element is set at integer coordinates")
        word = self._encoded(value)
        words, place = self._element_at(coordinates, writing=True)
        words[place] = word

    def __iter__(self) -> Iterator[Number]:
        """The elements of a Buffer with one dimension, from its first coordinate."""
        if len(self._dims) != 1:
            raise ArrayError(
                f"A Buffer of {len(self._dims)} dimensions is not iterable; use numpy.asarray or for_each_element"
            )
        low, extent, _ = self._dims[0]
        return (self[coordinate] for coordinate in range(low, low + extent))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return dict(extensions.buffer_bundle(self))

    def __reduce__(self) -> tuple[Any, ...]:
        elements = None if self._memory is None else self._stored()
        return reduced(_restore, self._element, self._dims, self._name, elements)

    def __copy__(self) -> Self:
        alias = self._alias() if self.defined() else type(self)()
        alias.set_name(self._name)
        return alias


def _integers(index: Any) -> list[int] | None:
    try:
        return list(map(operator.index, index if isinstance(index, tuple | list) else (index,)))
    except TypeError:
        return None


def _restore(element: Element | None, dims: Dims, name: str, elements: Any) -> Buffer:
    buffer = Buffer() if element is None else Buffer._of(element, dims, None, 0)
    if elements is not None:
        buffer = Buffer.make_with_shape_of(buffer)
        buffer._stored(writing=True)[...] = elements
    buffer.set_name(name)
    return buffer


def as_buffer(array: Any, subject: str = "this array") -> Buffer:
    """A Buffer itself, or one that stands for an array. As nobody can mark that one dirty, it never keeps a copy."""
    if isinstance(array, Buffer):
        return array
    buffer = Buffer()
    buffer._wrap(array, subject=subject)
    buffer._allocated().mirrors_itself = False
    return buffer


def read_only_buffer(array: Any, subject: str) -> Buffer:
    """A Buffer for an array that must not be written, although it does not say so."""
    buffer = as_buffer(array, subject)
    buffer._allocated().read_only = True
    buffer._reshape(buffer._dims)
    return buffer


def from_cuda_array_interface(interface: Mapping[str, Any], owner: object, subject: str) -> Buffer:
    """A Buffer for the value of an array's `__cuda_array_interface__`."""
    try:
        (address, read_only), typestr = interface["data"], interface["typestr"]
        address, extents = as_address(address or 0), geometry.extents_of(interface["shape"])[::-1]
        element = None if typestr[0] == ">" else _BY_TYPESTR.get(typestr[1:])
        if element is None:
            raise HalideError(f"Unsupported Buffer<> type {typestr!r} for {subject}: use bool, integers or floats")
        dims, size = geometry.dense(extents), element_bytes(element)
        if interface.get("strides") is not None:
            pairs = list(zip(extents, map(geometry.integer, reversed(interface["strides"])), strict=True))
            if any(extent > 1 and stride % size for extent, stride in pairs):
                raise ValueError("its strides are not multiples of the size of an element")
            dims = tuple((0, extent, stride // size) for extent, stride in pairs)
        if address is None or interface.get("mask") is not None:
            raise ValueError("it has a mask, or no address")
        if interface.get("stream") is not None and not as_address(interface["stream"]):
            raise ValueError(f"its stream is {interface['stream']!r}, where the legacy stream is 1")
    except (IndexError, KeyError, TypeError, ValueError) as error:
        raise HalideError(f"Cannot use {subject}: its __cuda_array_interface__ is not usable ({error})") from error
    memory = Memory(owner, address, element, dims)
    memory.read_only = bool(read_only)
    if all(extents):  # an empty array has no address, and so goes with any device
        memory.device, is_managed, is_pinned = locate(address)
        memory.managed = is_managed or is_pinned  # either way, both sides reach it
        if memory.device == ON_HOST:
            raise HalideError(f"Cannot use {subject}: its __cuda_array_interface__ does not point to device memory")
    return Buffer._of(element, dims, memory, address)
