"""The inputs and output buffers of a pipeline."""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, SupportsFloat

from halgo._go.bridge import Entity, Held, as_number, call, change, encode_all
from halgo._go.caller import is_internal
from halgo._go.errors import HalideError, check_type, described, unsupported
from halgo._go.extensions import extensions
from halgo._go.pickles import reduced
from halgo._language.expr import Expr, ExprLike, Operand, Range, Region, as_estimate, as_index, as_operand, as_ranges
from halgo._language.funcref import as_coordinates
from halgo._language.habits import Indexed, hash_by_identity, lookup_error
from halgo._types.enums import MemoryType
from halgo._types.type import Type

if TYPE_CHECKING:
    from halgo._buffers.buffer import Buffer
    from halgo._halide.parameter import Parameter
    from halgo._language.func import Func

# Half way from each type's largest value to the next power of two.
_ROUNDS_TO_INFINITY = {
    "float16": 2**16 - 2**4,
    "bfloat16": 2**128 - 2**119,
    "float32": 2**128 - 2**103,
    "float64": 2**1024 - 2**970,
}


class Input(Entity):
    """What scalar and buffer parameters share."""

    _bound: Any = None  # the value that `realize` uses: a number, a Buffer or None

    def name(self) -> str:
        """The name, by which a Callable takes it as a keyword."""
        return str(call("Name", self))

    def type(self) -> Type:
        """The type of the scalar, or of the buffer's elements."""
        element: Type = call("Type", self)
        return element

    def parameter(self) -> Parameter:
        """Another view of this parameter, as serialization uses."""
        view: Parameter = extensions.Parameter(self)
        return view


class InputDescription:
    """Serves wherever the input that it describes does."""

    _input: Input | None


class Param(Operand, Input, letter="P"):
    """A number that each call of a pipeline supplies: `Param(type, name, value)`, where both of those are optional."""

    __hash__ = hash_by_identity
    _default: Expr | None = None

    def __init__(self, type: Type, name: str | SupportsFloat = "", value: SupportsFloat | None = None) -> None:
        self._create("NewParam", type, name if isinstance(name, str) else "")
        value = value if isinstance(name, str) else name
        if value is not None:
            self.set(value)

    def set(self, value: SupportsFloat) -> None:
        """Binds the value that `realize` uses. It must fit the type."""
        self._bound = self._checked(value)

    def set_estimate(self, value: SupportsFloat) -> None:
        """Gives a typical value, for the automatic scheduler."""
        change(self, "SetEstimate", self, self._checked(value))

    def set_range(self, min: ExprLike, max: ExprLike) -> None:
        """Declares the values that calls may pass, which bounds inference then relies on."""
        change(self, "SetRange", self, as_operand(min), as_operand(max))

    def set_min_value(self, min: ExprLike) -> None:
        """Declares the least value that calls may pass."""
        self.set_range(min, self.max_value())

    def set_max_value(self, max: ExprLike) -> None:
        """Declares the greatest value that calls may pass."""
        self.set_range(self.min_value(), max)

    def min_value(self) -> Expr:
        """The least value declared, or an undefined Expr."""
        low: Expr = call("Min", self)
        return low

    def max_value(self) -> Expr:
        """The greatest value declared, or an undefined Expr."""
        high: Expr = call("Max", self)
        return high

    def _checked(self, value: object) -> bool | int | float:
        number, element = as_number(value), self.type()
        if number is None:
            raise TypeError(
                f"incompatible function arguments: Param {self.name()} takes a number, not {described(value)}"
            )
        if element.is_float():
            if math.inf > abs(number) >= _ROUNDS_TO_INFINITY[str(element)]:
                raise HalideError(f"Param {self.name()} is a {element}, in which the value would become infinity")
            return float(number)
        if element.is_handle():
            return int(number)
        if (isinstance(number, float) and not number.is_integer()) or int(number) not in element._integers():
            raise HalideError(f"The value {number} cannot be losslessly converted to type {element}")
        return bool(number) if element.is_bool() else int(number)

    # The declarations are state rather than arguments, because they may mention parameters that mention this one.
    def __reduce__(self) -> tuple[Any, ...]:
        declared = self.min_value(), self.max_value(), call("Estimate", self), self._default
        return Param, (self.type(), self.name()), (self._bound, *declared)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._bound, low, high, estimate, self._default = state
        if low.defined() or high.defined():
            self.set_range(low, high)
        if estimate.defined():
            change(self, "SetEstimate", self, estimate)

    def __repr__(self) -> str:
        return f"<halide.Param '{self.name()}' type {self.type()}>"


class NumberArgument(Param):
    """A number that a jit function is called with. As a literal does, it keeps its digits beside a float64."""

    def __init__(self, type: Type, name: str) -> None:
        self._create("NewWeakParam", type, name)

    def __hash__(self) -> int:
        """By identity, and for halgo alone: `n in {1, 2}` and `table.get(n)` would never find it."""
        if not is_internal(sys._getframe(1)):
            raise lookup_error(self._subject())
        return object.__hash__(self)

    def _subject(self) -> str:
        return f"the Param {self.name()}"


class Dimension:
    """One dimension of an ImageParam or an output buffer. Each setter returns it, for chaining."""

    __slots__ = ("_image", "_index")

    def __init__(self, image: OutputImageParam, index: int) -> None:
        self._image, self._index = image, index

    def min(self) -> Expr:
        """The first coordinate."""
        return self._field("DimMin")

    def max(self) -> Expr:
        """The last coordinate."""
        return self._field("DimMax")

    def extent(self) -> Expr:
        """The number of coordinates."""
        return self._field("DimExtent")

    def stride(self) -> Expr:
        """The distance between neighbours, in elements."""
        return self._field("DimStride")

    def set_min(self, min: ExprLike) -> Self:
        """Requires a first coordinate of every call. `Expr()` lifts the requirement."""
        return self._declare("SetDimMin", min)

    def set_extent(self, extent: ExprLike) -> Self:
        """Requires an extent of every call. `Expr()` lifts the requirement."""
        return self._declare("SetDimExtent", extent)

    def set_stride(self, stride: ExprLike) -> Self:
        """Requires a stride of every call. `Expr()` lifts the requirement."""
        return self._declare("SetDimStride", stride)

    def set_bounds(self, min: ExprLike, extent: ExprLike) -> Self:
        """Requires a first coordinate and an extent of every call."""
        return self.set_min(min).set_extent(extent)

    def set_estimate(self, min: ExprLike, extent: ExprLike) -> Self:
        """Gives typical bounds, for the automatic scheduler."""
        return self._declare("EstimateDim", as_estimate(min), as_estimate(extent))

    def dim(self, dimension: int) -> Dimension:
        """Another dimension of the same buffer."""
        return self._image.dim(dimension)

    def _field(self, name: str) -> Expr:
        value: Expr = call(name, self)
        return value

    def _declare(self, name: str, *values: ExprLike) -> Self:
        change(self._image, name, self, *map(as_index, values))
        return self

    def _encode(self, held: Held) -> str:
        return f"[ {encode_all((self._image, self._index), held)} ]"


class OutputImageParam(Input):
    """A buffer that each call of a pipeline supplies. `Func.output_buffer` gives one."""

    _letter = "I"

    def __init__(self) -> None:
        self._attach(0, set())

    def defined(self) -> bool:
        """Whether it has a type and dimensions."""
        return self._id != 0

    def dimensions(self) -> int:
        """The number of coordinates."""
        return int(call("Dimensions", self))

    def dim(self, dimension: int) -> Dimension:
        """One dimension, to read its bounds or declare constraints."""
        check_type(dimension, Integral, "an int")
        if not 0 <= dimension < self.dimensions():
            raise HalideError(f"Can't access dimension {dimension} of a {self.dimensions()}-dimensional Parameter")
        return Dimension(self, dimension)

    def width(self) -> Expr:
        """The extent of dimension 0."""
        return self._dim_for("width", 0).extent()

    def height(self) -> Expr:
        """The extent of dimension 1."""
        return self._dim_for("height", 1).extent()

    def channels(self) -> Expr:
        """The extent of dimension 2."""
        return self._dim_for("channels", 2).extent()

    def left(self) -> Expr:
        """The first coordinate of dimension 0."""
        return self._dim_for("left", 0).min()

    def right(self) -> Expr:
        """The last coordinate of dimension 0."""
        return self._dim_for("right", 0).max()

    def top(self) -> Expr:
        """The first coordinate of dimension 1."""
        return self._dim_for("top", 1).min()

    def bottom(self) -> Expr:
        """The last coordinate of dimension 1."""
        return self._dim_for("bottom", 1).max()

    def host_alignment(self) -> int:
        """The alignment in bytes that calls must meet."""
        return int(call("HostAlignment", self))

    def set_host_alignment(self, bytes: int) -> Self:
        """Requires an alignment in bytes of every call."""
        change(self, "SetHostAlignment", self, bytes)
        return self

    def set_estimates(self, estimates: Region) -> Self:
        """Gives the typical (min, extent) of every dimension, for the automatic scheduler."""
        ranges = as_ranges(estimates)
        if len(ranges) != self.dimensions():
            raise HalideError(
                f"ImageParam {self.name()} has {self.dimensions()} dimensions, but the estimates passed to "
                f"set_estimates contains {len(ranges)} pairs."
            )
        for index, estimate in enumerate(ranges):
            self.dim(index).set_estimate(estimate.min, estimate.extent)
        return self

    def store_in(self, memory_type: MemoryType) -> Self:
        """Accepts the kinds of memory that an argument can have: `Auto` and `Heap`."""
        check_type(memory_type, MemoryType, "a MemoryType")
        if memory_type not in (MemoryType.Auto, MemoryType.Heap):
            raise unsupported(f"{memory_type} for an argument", "the caller's array decides where it is")
        return self

    def _dim_for(self, what: str, index: int) -> Dimension:
        if index >= self.dimensions():
            image = ("a zero-dimensional image", "a zero or one-dimensional image")
            described = image[index] if index < len(image) else "an image with fewer than three dimensions"
            raise HalideError(f"Can't ask for the {what} of {described}")
        return Dimension(self, index)

    def _bounds(self) -> list[Range]:
        return [Range(low, extent) for low, extent in call("Bounds", self)]

    def __repr__(self) -> str:
        kind = "ImageParam" if isinstance(self, ImageParam) else "OutputImageParam"
        if not self._id:
            return f"<halide.{kind} {kind}()>"
        return f"<halide.{kind} '{self.name()}', dims: {self.dimensions()}, type: {self.type()}>"


class ImageParam(Indexed, OutputImageParam, letter="I"):
    """A buffer that a pipeline reads, supplied by each call."""

    _constructor = "NewImageParam"
    _is_traced = False

    def __init__(self, type: Type | None = None, dimensions: int | None = None, name: str = "") -> None:
        if type is None:
            super().__init__()
        elif dimensions is None:
            raise TypeError("incompatible constructor arguments: ImageParam takes a type and a number of dimensions")
        else:
            self._create(self._constructor, type, dimensions, name)

    def set(self, buffer: Any, /) -> None:
        """Binds the Buffer or array that `realize` reads, and keeps it alive until `reset` or another `set`."""
        from halgo._buffers.buffer import as_buffer

        bound = as_buffer(buffer)
        if bound.defined() and bound.type() != self.type():
            raise HalideError(
                f"Can't bind ImageParam {self.name()} of type {self.type()} "
                f"to Buffer {bound.name()} of type {bound.type()}"
            )
        self._bound = bound if bound.defined() else None

    def get(self) -> Buffer:
        """The bound Buffer, or an undefined one."""
        from halgo._buffers.buffer import Buffer

        bound: Buffer = Buffer() if self._bound is None else self._bound
        return bound

    def reset(self) -> None:
        """Lets go of the bound Buffer."""
        self._bound = None

    def in_(self, f: Func | Sequence[Func] = (), /) -> Func:
        """A Func that copies this input, and that the given consumers, or else all, read in its place."""
        reader: Func = call("Func", self)
        self._hold([reader])
        return reader.in_(f)

    def trace_loads(self) -> None:
        """Reports every read to the trace handler."""
        change(self, "TraceLoads", self)
        self._is_traced = True

    def __getitem__(self, index: ExprLike | Sequence[ExprLike]) -> Expr:
        value: Expr = call("At", self, *as_coordinates(index))
        return value

    __iter__ = None

    # As for Param. Wrappers are left out, since they are saved with the Funcs that read them.
    def __reduce__(self) -> tuple[Any, ...]:
        if not self._id:
            return ImageParam, ()
        constraints = [tuple(call("DimDeclared", self.dim(index))) for index in range(self.dimensions())]
        state = self._bound, self._is_traced, self.host_alignment(), constraints
        declaration = self.type(), self.dimensions(), self.name()
        if isinstance(self, EmbeddedImage):
            return *reduced(EmbeddedImage, *declaration), state
        return type(self), declaration, state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._bound, is_traced, alignment, dims = state
        if is_traced:
            self.trace_loads()
        if alignment != self.host_alignment():
            self.set_host_alignment(alignment)
        for index, (low, extent, stride, *estimate) in enumerate(dims):
            self.dim(index).set_bounds(low, extent).set_stride(stride).set_estimate(*estimate)


class EmbeddedImage(ImageParam):
    """The input that stands for a concrete Buffer used in a definition. It is always bound."""

    _constructor = "NewEmbeddedImage"

    def _bounds(self) -> list[Range]:
        dims = map(self._bound.dim, range(self.dimensions()))
        return [Range(dim.min(), dim.extent()) for dim in dims]


# Keyed by id, which is safe because each image keeps its Buffer alive.
_embedded: weakref.WeakValueDictionary[int, EmbeddedImage] = weakref.WeakValueDictionary()


def buffer_param(buffer: Buffer) -> ImageParam:
    """The always-bound input through which definitions read a Buffer."""
    if not buffer.defined():
        raise HalideError("An undefined Buffer cannot be used in a definition")
    image = _embedded.get(id(buffer))
    if image is None or (image.type(), image.dimensions()) != (buffer.type(), buffer.dimensions()):
        image = EmbeddedImage(buffer.type(), buffer.dimensions(), buffer.name())
        image._bound = buffer
        _embedded[id(buffer)] = image
    return image


def index_buffer(buffer: Buffer, index: ExprLike | Sequence[ExprLike]) -> Expr:
    """`buffer[index]` for coordinates that are not all numbers."""
    return buffer_param(buffer)[index]


def as_image(source: object) -> ImageParam:
    """The input for an ImageParam, Buffer or array."""
    if isinstance(source, ImageParam):
        return source
    from halgo._buffers.buffer import as_buffer

    return buffer_param(as_buffer(source))
