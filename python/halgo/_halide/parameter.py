"""Halide's low-level view of a Param or ImageParam."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from halgo._go.bridge import Held, call, change
from halgo._go.errors import HalideError
from halgo._halide.argument import Argument, ArgumentEstimates
from halgo._language.expr import Expr, ExprLike, Range, apply, as_operand
from halgo._language.param import ImageParam, Input, OutputImageParam, Param
from halgo._types.enums import MemoryType
from halgo._types.type import Type

if TYPE_CHECKING:
    from halgo._buffers.buffer import Buffer


class BufferConstraint(NamedTuple):
    """What is declared of one dimension of a buffer. What is not is an undefined Expr."""

    min: Expr
    extent: Expr
    stride: Expr
    min_estimate: Expr
    extent_estimate: Expr


class Parameter:
    """A scalar or buffer parameter: `Parameter(type, is_buffer, dimensions, name)`, or `param.parameter()`."""

    def __init__(
        self, p: Parameter | Input | Type | None = None, is_buffer: bool = False, dimensions: int = 0, name: str = ""
    ) -> None:
        if isinstance(p, Type):
            p = ImageParam(p, dimensions, name) if is_buffer else Param(p, name)
        self._source: Input | None = p._source if isinstance(p, Parameter) else p

    def defined(self) -> bool:
        """Whether it stands for a parameter."""
        return self._source is not None

    def same_as(self, other: Parameter) -> bool:
        """Whether the two stand for one parameter."""
        return self._source is other._source

    def name(self) -> str:
        """The name."""
        return self._input().name()

    def type(self) -> Type:
        """The type of the scalar, or of the buffer's elements."""
        return self._input().type()

    def is_buffer(self) -> bool:
        """Whether it is a buffer."""
        return isinstance(self._input(), OutputImageParam)

    def dimensions(self) -> int:
        """The number of coordinates: 0 for a scalar."""
        return self._image().dimensions() if self.is_buffer() else 0

    def scalar(self) -> Any:
        """The bound number."""
        if self._scalar()._bound is None:
            raise HalideError(f"Parameter {self.name()} does not have a valid scalar value.")
        return self._scalar()._bound

    def scalar_expr(self) -> Expr:
        """The bound number, as a constant of the parameter's type."""
        return apply("cast", self.type(), self.scalar())

    def set_scalar(self, value: float) -> None:
        """Binds a number."""
        self._scalar().set(value)

    def min_value(self) -> Expr:
        """The least value declared."""
        return self._scalar().min_value()

    def set_min_value(self, expr: ExprLike) -> None:
        """Declares the least value that calls may pass."""
        self._scalar().set_min_value(expr)

    def max_value(self) -> Expr:
        """The greatest value declared."""
        return self._scalar().max_value()

    def set_max_value(self, expr: ExprLike) -> None:
        """Declares the greatest value that calls may pass."""
        self._scalar().set_max_value(expr)

    def estimate(self) -> Expr:
        """The typical value."""
        value: Expr = call("Estimate", self._scalar())
        return value

    def set_estimate(self, expr: ExprLike) -> None:
        """Gives a typical value."""
        change(self._scalar(), "SetEstimate", self._scalar(), as_operand(expr))

    def default_value(self) -> Expr:
        """What `set_default_value` noted."""
        return Expr(self._scalar()._default)

    def set_default_value(self, expr: ExprLike) -> None:
        """Notes a default, as a description only."""
        self._scalar()._default = Expr(expr)

    def buffer(self) -> Buffer:
        """The bound Buffer."""
        return self._input_image().get()

    def set_buffer(self, buffer: Any) -> None:
        """Binds a Buffer or array."""
        self._input_image().set(buffer)

    def buffer_constraints(self) -> list[BufferConstraint]:
        """What is declared of each dimension."""
        return [self._declared(dim) for dim in range(self._image().dimensions())]

    def min_constraint(self, dim: int) -> Expr:
        """The first coordinate required along a dimension."""
        return self._declared(dim).min

    def set_min_constraint(self, dim: int, expr: ExprLike) -> None:
        """Requires a first coordinate along a dimension."""
        self._image().dim(dim).set_min(expr)

    def extent_constraint(self, dim: int) -> Expr:
        """The extent required along a dimension."""
        return self._declared(dim).extent

    def set_extent_constraint(self, dim: int, expr: ExprLike) -> None:
        """Requires an extent along a dimension."""
        self._image().dim(dim).set_extent(expr)

    def stride_constraint(self, dim: int) -> Expr:
        """The stride required along a dimension."""
        return self._declared(dim).stride

    def set_stride_constraint(self, dim: int, expr: ExprLike) -> None:
        """Requires a stride along a dimension."""
        self._image().dim(dim).set_stride(expr)

    def min_constraint_estimate(self, dim: int) -> Expr:
        """The typical first coordinate along a dimension."""
        return self._declared(dim).min_estimate

    def set_min_constraint_estimate(self, dim: int, expr: ExprLike) -> None:
        """Gives a typical first coordinate along a dimension."""
        self._image().dim(dim).set_estimate(expr, self.extent_constraint_estimate(dim))

    def extent_constraint_estimate(self, dim: int) -> Expr:
        """The typical extent along a dimension."""
        return self._declared(dim).extent_estimate

    def set_extent_constraint_estimate(self, dim: int, expr: ExprLike) -> None:
        """Gives a typical extent along a dimension."""
        self._image().dim(dim).set_estimate(self.min_constraint_estimate(dim), expr)

    def host_alignment(self) -> int:
        """The alignment in bytes that calls must meet."""
        return self._image().host_alignment()

    def set_host_alignment(self, bytes: int) -> None:
        """Requires an alignment in bytes of every call."""
        self._image().set_host_alignment(bytes)

    def memory_type(self) -> MemoryType:
        """Always `Auto`: the caller's array decides where an argument is."""
        return MemoryType.Auto

    def store_in(self, memory_type: MemoryType) -> None:
        """Accepts the kinds of memory that an argument can have."""
        self._image().store_in(memory_type)

    def get_argument_estimates(self) -> ArgumentEstimates:
        """The declared range and typical values."""
        if self.is_buffer():
            dims = self.buffer_constraints()
            return ArgumentEstimates(buffer_estimates=[Range(dim.min_estimate, dim.extent_estimate) for dim in dims])
        return ArgumentEstimates(self.default_value(), self.min_value(), self.max_value(), self.estimate())

    def _to_argument(self) -> Argument:
        return Argument(self._input())

    def _declared(self, dim: int) -> BufferConstraint:
        return BufferConstraint(*call("DimDeclared", self._image().dim(dim)))

    def _input(self) -> Input:
        if self._source is None:
            raise HalideError("Parameter is undefined")
        return self._source

    def _scalar(self) -> Param:
        if not isinstance(source := self._input(), Param):
            raise HalideError(f"Parameter {self.name()} is a Buffer")
        return source

    def _image(self) -> OutputImageParam:
        if not isinstance(source := self._input(), OutputImageParam):
            raise HalideError(f"Parameter {self.name()} is not a Buffer")
        return source

    def _input_image(self) -> ImageParam:
        if not isinstance(image := self._image(), ImageParam):
            raise HalideError(f"Parameter {self.name()} is an output: pass its Buffer to realize")
        return image

    def _encode(self, held: Held) -> str:
        return self._input()._encode(held)

    def __repr__(self) -> str:
        return f"<halide.Parameter '{self.name()}' type {self.type()}>"
