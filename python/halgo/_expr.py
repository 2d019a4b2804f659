"""Expressions, and the operators of everything that stands for one."""

from __future__ import annotations

import array
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, SupportsFloat, TypeAlias

from halgo._bridge import NOTHING_HELD, GoObject, Held, as_number, call, encode_all
from halgo._caller import user_frame
from halgo._errors import ArgumentTypeError, HalideError
from halgo._library import go
from halgo._type import Float, Type

ExprLike: TypeAlias = "Operand | SupportsFloat"
"""An Expr, Var, RVar, one-dimensional RDom, Param, FuncRef, or a Python or NumPy number."""


def as_operand(value: object) -> Any:
    """Checks that value is an ExprLike, and turns a NumPy scalar into a Python number."""
    if isinstance(value, Operand):
        return value
    number = as_number(value)
    if number is not None:
        return number
    if isinstance(value, tuple | Tuple) and len(value) == 1:
        return as_operand(value[0])
    raise TypeError(f"incompatible function arguments: expected an Expr or a number, got {type(value).__name__}")


def as_index(value: object) -> Any:
    """`as_operand` for a coordinate or a size, which may be a whole float such as `width / 2`."""
    operand = as_operand(value)
    if isinstance(operand, float) and not operand.is_integer():
        raise ArgumentTypeError(f"incompatible function arguments: expected a whole number, got {operand}; use //")
    return int(operand) if isinstance(operand, float) else operand


def as_estimate(value: object) -> Any:
    """`as_operand` for a typical coordinate or size, whose fraction does not matter."""
    operand = as_operand(value)
    return as_index(operand // 1 if isinstance(operand, float) else operand)


def as_operands(values: Any) -> list[Any]:
    """The elements of a tuple, or of any other sequence, or else the value alone."""
    if isinstance(values, Operand):
        return values._elements()
    is_whole = isinstance(values, str) or hasattr(values, "dimensions")  # a Buffer is iterable, but is no tuple
    if isinstance(values, Iterable | Sized) and as_number(values) is None and not is_whole:
        return [as_operand(value) for value in values]  # type: ignore[union-attr]
    return [as_operand(values)]


def warn_of_rounding(operands: Sequence[object], neighbours: Sequence[object] = ()) -> None:
    """Warns, as Halide does, of a Python float that float32 cannot hold, unless a float64 is beside it."""
    for value in operands:
        if type(value) is float and array.array("f", (value,))[0] != value and not math.isnan(value):
            if not any(map(_is_float64, (*operands, *neighbours))):
                warnings.warn(
                    f"The floating-point value {value:.17g} will be interpreted as a float32 and lose precision; "
                    "add an explicit `f32()` or `f64()` cast to avoid this warning.",
                    RuntimeWarning,
                    user_frame()[1],
                )
            return


def _is_float64(value: object) -> bool:
    return (Expr(value).type() if isinstance(value, Operand) else value) == Float(64)


def apply_quietly(name: str, *operands: object) -> Expr:
    """Applies the operator that Halide calls name."""
    held: Held = set()
    return Expr._wrap(go.Apply(name, encode_all(operands, held)), held or NOTHING_HELD)


def apply(name: str, *operands: object) -> Expr:
    """`apply_quietly`, with a warning for a float that gets rounded."""
    result = apply_quietly(name, *operands)
    warn_of_rounding(operands)
    return result


def _binary(name: str, *, reflected: bool = False) -> Callable[[Operand, ExprLike], Expr]:
    def operator(self: Operand, other: Any) -> Any:
        if not isinstance(other, Operand) and (other := as_number(other)) is None:
            return NotImplemented
        return apply(name, other, self) if reflected else self._combine(name, other)

    return operator


class Operand:
    """The operators of an Expr, shared by everything that stands for one."""

    __slots__ = ()
    __array_ufunc__ = None  # makes NumPy's scalars defer to the reflected operators

    __add__, __radd__ = _binary("+"), _binary("+", reflected=True)
    __sub__, __rsub__ = _binary("-"), _binary("-", reflected=True)
    __mul__, __rmul__ = _binary("*"), _binary("*", reflected=True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", reflected=True)
    __floordiv__, __rfloordiv__ = _binary("//"), _binary("//", reflected=True)
    __mod__, __rmod__ = _binary("%"), _binary("%", reflected=True)
    __pow__, __rpow__ = _binary("**"), _binary("**", reflected=True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", reflected=True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", reflected=True)
    __and__, __rand__ = _binary("&"), _binary("&", reflected=True)
    __or__, __ror__ = _binary("|"), _binary("|", reflected=True)
    __xor__, __rxor__ = _binary("^"), _binary("^", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __eq__, __ne__ = _binary("=="), _binary("!=")  # type: ignore[assignment]

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __invert__(self) -> Expr:
        return apply("~", self)

    def logical_not(self) -> Expr:
        """The opposite of a condition."""
        return apply("logical_not", self)

    def _combine(self, name: str, other: ExprLike) -> Any:
        return apply(name, self, other)

    def _elements(self) -> list[Any]:
        return [self]


class Expr(Operand, GoObject, letter="E"):
    """An immutable scalar expression. `Expr()` is the undefined one."""

    __slots__ = ()

    def __init__(self, value: ExprLike | str | None = None, /) -> None:
        if value is None:
            self._attach(0, NOTHING_HELD)
            return
        operand = value if isinstance(value, str) else as_operand(value)
        warn_of_rounding([operand])
        self._create("ExprOf", operand)

    def type(self) -> Type:
        """The type of the value."""
        if not self._id:
            raise HalideError("An undefined Expr has no type")
        result: Type = call("Type", self)
        return result

    def defined(self) -> bool:
        """Whether it has a value."""
        return self._id != 0

    def __bool__(self) -> bool:
        raise ValueError(
            f"The halide.Expr ({self._text()}) cannot be converted to a bool. If this error occurs using the "
            "'and'/'or' keywords, consider using the '&'/'|' operators instead."
        )

    def _text(self) -> str:
        return str(call("String", self)) if self._id else "(undefined)"

    def __repr__(self) -> str:
        return f"<halide.Expr of type {self.type()}: {self._text()}>" if self._id else "<undefined halide.Expr>"


class Tuple:
    """A fixed number of Exprs, as a Func with several values returns. A Python tuple serves wherever one does."""

    __slots__ = ("_values",)

    def __init__(self, values: Iterable[ExprLike], /) -> None:
        self._values = tuple(Expr(value) for value in as_operands(values))
        if not self._values:
            raise HalideError("Tuples must have at least one element")

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: int) -> Expr:
        return self._values[index]

    def __iter__(self) -> Iterator[Expr]:
        return iter(self._values)

    def __repr__(self) -> str:
        return f"<halide.Tuple of size {len(self)}>"


class Range:
    """The `extent` integers from `min` on. A pair serves wherever one does."""

    __slots__ = ("extent", "min")

    def __init__(self, min: ExprLike | Sequence[ExprLike] | None = None, extent: ExprLike | None = None) -> None:
        if isinstance(min, Sequence):
            if len(min) != 2:
                raise ValueError("Halide::Range requires exactly two values")
            min, extent = min
        is_undefined = min is None and extent is None
        self.min, self.extent = (Expr() if is_undefined else Expr(as_index(each)) for each in (min, extent))

    def _encode(self, held: Held) -> str:
        return f"[ {encode_all((self.min, self.extent), held)} ]"


Region: TypeAlias = Iterable[Range | Sequence[Any]]


def as_ranges(region: Region) -> list[Range]:
    """Converts a sequence of Ranges or (min, extent) pairs."""
    ranges = list(region)
    if not all(isinstance(item, Range | tuple | list) for item in ranges):
        raise TypeError("incompatible function arguments: expected a list of (min, extent) pairs")
    return [item if isinstance(item, Range) else Range(item) for item in ranges]
