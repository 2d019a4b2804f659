"""Expressions, and the operators of everything that stands for one."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, SupportsFloat, TypeAlias

from halgo._go.bridge import NOTHING_HELD, GoObject, Held, as_number, call, encode_all
from halgo._go.caller import user_frame
from halgo._go.errors import ArgumentTypeError, HalideError
from halgo._go.library import go
from halgo._language.habits import Symbolic, foreign_function_error, operand_error
from halgo._types.type import Type

ExprLike: TypeAlias = "Operand | SupportsFloat"
"""An Expr, Var, RVar, one-dimensional RDom, Param, FuncRef, or a Python or NumPy number."""

# The operators that may take an integer beside a float without converting it.
_TAKE_INTEGERS = ("mux", "print", "print_when", "require", "memoize_tag", "random_float", "reinterpret", "extract_bits")

# The operator for each of NumPy's ufuncs that has one. Its scalars reach the arithmetic ones.
_UFUNCS = {
    **{name: name for name in "sin cos tan sinh cosh tanh exp log sqrt floor ceil trunc".split()},  # noqa: SIM905
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "isnan": "is_nan", "isinf": "is_inf", "isfinite": "is_finite", "rint": "round", "minimum": "min", "maximum": "max",
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%", "power": "**",
    "left_shift": "<<", "right_shift": ">>", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "invert": "~",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!=",
    "negative": "neg",
}  # fmt: skip


def as_operand(value: object) -> Any:
    """Checks that value is an ExprLike, and turns a NumPy scalar into a Python number."""
    if isinstance(value, Operand):
        return value
    number = as_number(value)
    if number is not None:
        return number
    if isinstance(value, tuple | Tuple) and len(value) == 1:
        return as_operand(value[0])
    raise operand_error(value)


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


def apply(name: str, *operands: object) -> Expr:
    """Applies the operator that Halide calls name."""
    held: Held = set()
    result = Expr._wrap(go.Apply(name, encode_all(operands, held)), held or NOTHING_HELD)
    if name == "/" or any(map(_is_quotient, operands)):
        _follow_quotient(name, operands, result)
    return result


def _follow_quotient(name: str, operands: Sequence[object], result: Expr) -> None:
    """Warns of an integer `/` that can only have been meant for floats, and marks any other."""
    quotients = sum(map(_is_quotient, operands))
    is_float = result.type().is_float()
    if quotients and name not in _TAKE_INTEGERS and (is_float or any(map(_is_float, operands))):
        _warn_of_division("its quotient is then used as a float")
    elif name == "/" and call("IsBinaryQuotient", result):
        _warn_of_division("this one can give no more than 1")
    elif not is_float and (name in ("/", "neg", "**", "pow") or (name == "*" and quotients == 2)):
        result._is_quotient = True


def _is_quotient(operand: object) -> bool:
    return hasattr(operand, "_is_quotient")


def _is_float(operand: object) -> bool:
    return Expr(operand).type().is_float() if isinstance(operand, Operand) else isinstance(operand, float)


def _warn_of_division(evidence: str) -> None:
    warnings.warn(
        f"/ on integers drops the fraction, and {evidence}. "
        "Cast an operand first, as in hl.f32(a) / b, or write // if that is meant.",
        RuntimeWarning,
        user_frame()[1],
    )


def _binary(name: str, *, reflected: bool = False) -> Callable[[Operand, ExprLike], Expr]:
    def operator(self: Operand, other: Any) -> Any:
        if not isinstance(other, Operand) and (other := as_number(other)) is None:
            return NotImplemented
        return apply(name, other, self) if reflected else self._combine(name, other)

    return operator


class Operand(Symbolic):
    """The operators of an Expr, shared by everything that stands for one."""

    __slots__ = ()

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

    def __pos__(self) -> Expr:
        return Expr(self)

    def __abs__(self) -> Expr:
        """The magnitude, in the same type. That of `hl.abs` is unsigned, and would wrap in `abs(a) - b`."""
        return apply("cast", kind, apply("abs", self)) if (kind := Expr(self).type()).is_int() else apply("abs", self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: object, **options: object) -> Expr:
        name = ufunc.__name__
        if method == "__call__" and not options:
            if name in _UFUNCS:
                return apply(_UFUNCS[name], *map(as_operand, inputs))
            if name in ("absolute", "square"):
                return abs(self) if name == "absolute" else apply("*", self, self)
        raise foreign_function_error("NumPy", name, self._subject())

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

    __slots__ = ("_is_quotient",)
    _is_quotient: bool  # of integers, by `/`; unset on most

    def __init__(self, value: ExprLike | str | None = None, /) -> None:
        if value is None:
            self._attach(0, NOTHING_HELD)
            return
        self._create("ExprOf", value if isinstance(value, str) else as_operand(value))

    def type(self) -> Type:
        """The type of the value."""
        if not self._id:
            raise HalideError("An undefined Expr has no type")
        result: Type = call("Type", self)
        return result

    def defined(self) -> bool:
        """Whether it has a value."""
        return self._id != 0

    def _subject(self) -> str:
        return f"the Expr {call('Describe', self)}" if self._id else "an undefined Expr"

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

    def __bool__(self) -> bool:
        return bool(self._values[0])  # which raises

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
