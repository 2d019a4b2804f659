"""The language's free functions. Their type rules are in Go; this file has their signatures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

from halgo._go.bridge import call
from halgo._go.errors import HalideError
from halgo._language.expr import Expr, ExprLike, Operand, Tuple, apply, as_operand, as_operands
from halgo._language.funcref import FuncRef
from halgo._language.scope import thread
from halgo._types.type import Float, Int, Type, UInt

__all__ = [
    "abs", "absd", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cast", "ceil", "clamp", "concat_bits",
    "cos", "cosh", "count_leading_zeros", "count_trailing_zeros", "div_round_to_zero", "erf", "exp", "extract_bits",
    "f32", "f64", "fast_cos", "fast_exp", "fast_inverse", "fast_inverse_sqrt", "fast_log", "fast_pow", "fast_sin",
    "floor", "fma", "fract", "gather", "halving_add", "halving_sub", "hypot", "i8", "i8_sat", "i16", "i16_sat", "i32",
    "i32_sat", "i64", "i64_sat", "is_finite", "is_inf", "is_nan", "lerp", "likely", "likely_if_innermost", "log",
    "logical_not", "max", "memoize_tag", "min", "mod_round_to_zero", "mul_shift_right", "mux", "popcount", "pow",
    "print", "print_when", "random_float", "random_int", "random_uint", "reinterpret", "require", "round",
    "rounding_halving_add", "rounding_mul_shift_right", "rounding_shift_left", "rounding_shift_right", "saturating_add",
    "saturating_cast", "saturating_sub", "scatter", "select", "sin", "sinh", "sqrt", "strict_float", "tan", "tanh",
    "tf32", "trunc", "u8", "u8_sat", "u16", "u16_sat", "u32", "u32_sat", "u64", "u64_sat", "undef",
    "unsafe_promise_clamped",
    "widen_right_add", "widen_right_mul", "widen_right_sub", "widening_add", "widening_mul", "widening_shift_left",
    "widening_shift_right", "widening_sub",
]  # fmt: skip

_Function = TypeVar("_Function", bound=Callable[..., Expr])
TupleLike = Sequence[ExprLike] | Tuple


def _named(function: _Function, name: str, doc: str) -> _Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    function.__annotations__ = dict.fromkeys(function.__code__.co_varnames, "ExprLike") | {"return": "Expr"}
    return function


def _unary(name: str, doc: str) -> Callable[[ExprLike], Expr]:
    return _named(lambda x: apply(name, as_operand(x)), name, doc)


def _binary(name: str, doc: str) -> Callable[[ExprLike, ExprLike], Expr]:
    return _named(lambda a, b: apply(name, as_operand(a), as_operand(b)), name, doc)


def _ternary(name: str, doc: str) -> Callable[[ExprLike, ExprLike, ExprLike], Expr]:
    return _named(lambda a, b, c: apply(name, as_operand(a), as_operand(b), as_operand(c)), name, doc)


def _concise_cast(name: str, target: Type) -> Callable[[ExprLike], Expr]:
    operator, how = ("saturating_cast", "to the nearest") if name.endswith("_sat") else ("cast", "to")
    return _named(lambda x: apply(operator, target, as_operand(x)), name, f"Converts x {how} {target}.")


sin = _unary("sin", "The sine of an angle in radians.")
cos = _unary("cos", "The cosine of an angle in radians.")
tan = _unary("tan", "The tangent of an angle in radians.")
asin = _unary("asin", "The inverse sine.")
acos = _unary("acos", "The inverse cosine.")
atan = _unary("atan", "The inverse tangent.")
atan2 = _binary("atan2", "The angle of the point (b, a).")
sinh = _unary("sinh", "The hyperbolic sine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
tanh = _unary("tanh", "The hyperbolic tangent.")
asinh = _unary("asinh", "The inverse hyperbolic sine.")
acosh = _unary("acosh", "The inverse hyperbolic cosine.")
atanh = _unary("atanh", "The inverse hyperbolic tangent.")
sqrt = _unary("sqrt", "The square root.")
hypot = _binary("hypot", "The square root of a*a + b*b.")
exp = _unary("exp", "e to the power of x.")
log = _unary("log", "The natural logarithm.")
pow = _binary("pow", "a to the power of b. A constant integer b multiplies in the type of a.")
erf = _unary("erf", "The error function.")
fma = _ternary("fma", "a*b + c with one rounding.")
fast_sin = _unary("fast_sin", "An approximate float32 sine.")
fast_cos = _unary("fast_cos", "An approximate float32 cosine.")
fast_exp = _unary("fast_exp", "An approximate float32 exponential.")
fast_log = _unary("fast_log", "An approximate float32 logarithm.")
fast_pow = _binary("fast_pow", "An approximate float32 power.")
fast_inverse = _unary("fast_inverse", "An approximate float32 1/x.")
fast_inverse_sqrt = _unary("fast_inverse_sqrt", "An approximate float32 1/sqrt(x).")

floor = _unary("floor", "Rounds down, to a float.")
ceil = _unary("ceil", "Rounds up, to a float.")
round = _unary("round", "Rounds to the nearest whole float, ties to even.")
trunc = _unary("trunc", "Rounds towards zero, to a float.")
tf32 = _unary("tf32", "Rounds to 11 significant bits, so that sums of products of such values can use tensor cores.")
fract = _unary("fract", "x - trunc(x), which has the sign of x.")
is_nan = _unary("is_nan", "Whether a float is NaN.")
is_inf = _unary("is_inf", "Whether a float is infinite.")
is_finite = _unary("is_finite", "Whether a float is neither NaN nor infinite.")

abs = _unary("abs", "The magnitude, which is unsigned for an integer.")
absd = _binary("absd", "The magnitude of a - b, without overflow.")
clamp = _ternary("clamp", "Limits a to the interval from b to c.")
lerp = _ternary("lerp", "Goes from a to b as the weight c goes from 0 to 1, or to the greatest unsigned value.")
div_round_to_zero = _binary("div_round_to_zero", "Integer division that rounds as C's does.")
mod_round_to_zero = _binary("mod_round_to_zero", "The remainder of `div_round_to_zero`.")
logical_not = _unary("logical_not", "The opposite of a condition.")
popcount = _unary("popcount", "The number of set bits.")
count_leading_zeros = _unary("count_leading_zeros", "The number of clear bits above the highest set one.")
count_trailing_zeros = _unary("count_trailing_zeros", "The number of clear bits below the lowest set one.")

likely = _unary("likely", "Marks the side of a min, max or select that a loop's interior takes.")
likely_if_innermost = _unary("likely_if_innermost", "`likely`, for the innermost loop only.")
strict_float = _unary("strict_float", "Keeps every rounding of x as written.")
unsafe_promise_clamped = _ternary("unsafe_promise_clamped", "Tells bounds inference, unchecked, that b <= a <= c.")

widen_right_add = _binary("widen_right_add", "a + b, where b is half as wide as a.")
widen_right_sub = _binary("widen_right_sub", "a - b, where b is half as wide as a.")
widen_right_mul = _binary("widen_right_mul", "a * b, where b is half as wide as a.")
widening_add = _binary("widening_add", "a + b at twice the width.")
widening_sub = _binary("widening_sub", "a - b, signed, at twice the width.")
widening_mul = _binary("widening_mul", "a * b at twice the width.")
widening_shift_left = _binary("widening_shift_left", "a << b at twice the width.")
widening_shift_right = _binary("widening_shift_right", "a >> b at twice the width.")
rounding_shift_left = _binary("rounding_shift_left", "a << b, rounding to nearest when b is negative.")
rounding_shift_right = _binary("rounding_shift_right", "a >> b, rounding to nearest.")
saturating_add = _binary("saturating_add", "a + b, limited to the type's range.")
saturating_sub = _binary("saturating_sub", "a - b, limited to the type's range.")
halving_add = _binary("halving_add", "(a + b) / 2 without overflow, rounding down.")
halving_sub = _binary("halving_sub", "(a - b) / 2 without overflow, rounding down.")
rounding_halving_add = _binary("rounding_halving_add", "(a + b + 1) / 2 without overflow.")
mul_shift_right = _ternary("mul_shift_right", "(a * b) >> c, computed at twice the width and saturated.")
rounding_mul_shift_right = _ternary("rounding_mul_shift_right", "`mul_shift_right`, rounding to nearest.")

f32, f64 = _concise_cast("f32", Float(32)), _concise_cast("f64", Float(64))
i8, i8_sat = _concise_cast("i8", Int(8)), _concise_cast("i8_sat", Int(8))
i16, i16_sat = _concise_cast("i16", Int(16)), _concise_cast("i16_sat", Int(16))
i32, i32_sat = _concise_cast("i32", Int(32)), _concise_cast("i32_sat", Int(32))
i64, i64_sat = _concise_cast("i64", Int(64)), _concise_cast("i64_sat", Int(64))
u8, u8_sat = _concise_cast("u8", UInt(8)), _concise_cast("u8_sat", UInt(8))
u16, u16_sat = _concise_cast("u16", UInt(16)), _concise_cast("u16_sat", UInt(16))
u32, u32_sat = _concise_cast("u32", UInt(32)), _concise_cast("u32_sat", UInt(32))
u64, u64_sat = _concise_cast("u64", UInt(64)), _concise_cast("u64_sat", UInt(64))


def _apply_typed(name: str, target: Type, *values: ExprLike) -> Expr:
    if not isinstance(target, Type):
        raise TypeError(f"{name}(): incompatible function arguments: the first must be a Type")
    return apply(name, target, *map(as_operand, values))


def cast(type: Type, value: ExprLike) -> Expr:
    """Converts a value. Integers wrap, and floats truncate towards zero."""
    return _apply_typed("cast", type, value)


def saturating_cast(type: Type, value: ExprLike) -> Expr:
    """Converts a value to the nearest one that the type holds."""
    return _apply_typed("saturating_cast", type, value)


def reinterpret(type: Type, value: ExprLike) -> Expr:
    """The bits of a value, as another type of the same width."""
    return _apply_typed("reinterpret", type, value)


def extract_bits(type: Type, value: ExprLike, lsb: ExprLike) -> Expr:
    """As many bits of a value as the type holds, from bit lsb up."""
    return _apply_typed("extract_bits", type, value, lsb)


def undef(type: Type) -> Expr:
    """A value whose store is skipped, which leaves the memory as it was."""
    return _apply_typed("undef", type)


def concat_bits(values: Sequence[ExprLike]) -> Expr:
    """Joins integers into a wider one, the first in the lowest bits."""
    return apply("concat_bits", *as_operands(values))


def _extremum(name: str, values: Sequence[ExprLike]) -> Expr:
    if len(values) < 2:
        raise ValueError(f"{name}() must have at least 2 arguments; hl.{name}imum reduces over an RDom")
    return apply(name, *map(as_operand, values))


def min(*args: ExprLike) -> Expr:
    """The least of two or more values."""
    return _extremum("min", args)


def max(*args: ExprLike) -> Expr:
    """The greatest of two or more values."""
    return _extremum("max", args)


def _is_tuple(value: object) -> bool:
    return len(value) > 1 if isinstance(value, FuncRef) else isinstance(value, tuple | list | Tuple)


def _columns(name: str, rows: Sequence[object]) -> list[tuple[Any, ...]]:
    elements = [as_operands(row) for row in rows]
    if len({len(row) for row in elements}) > 1:
        raise HalideError(f"{name}() on Tuples requires all Tuples to have identical sizes.")
    return list(zip(*elements, strict=True))


@overload
def select(*args: ExprLike) -> Expr: ...  # type: ignore[overload-overlap]
@overload
def select(*args: ExprLike | TupleLike) -> tuple[Expr, ...]: ...
def select(*args: ExprLike | TupleLike) -> Expr | tuple[Expr, ...]:
    """Takes pairs of a condition and a value, then a default. Every value is evaluated.

    The values may be tuples of one size, and then the conditions may be too.
    """
    if len(args) < 3:
        raise ValueError("select() must have at least 3 arguments")
    if len(args) % 2 == 0:
        raise ValueError("select() must have an odd number of arguments")
    if not any(map(_is_tuple, args)):
        return apply("select", *map(as_operand, args))
    conditions = range(0, len(args) - 1, 2)
    if len({_is_tuple(args[index]) for index in conditions}) > 1:
        raise HalideError("select() on Tuples may not mix Expr and Tuple for the condition elements.")
    size = len(as_operands(args[-1]))
    rows = [[arg] * size if index in conditions and not _is_tuple(arg) else arg for index, arg in enumerate(args)]
    return tuple(apply("select", *column) for column in _columns("select", rows))


@overload
def mux(index: ExprLike, values: TupleLike | Operand) -> Expr: ...
@overload
def mux(index: ExprLike, values: Sequence[TupleLike]) -> Tuple: ...
def mux(index: ExprLike, values: Any) -> Expr | Tuple:
    """`values[index]`, or the last value if there is no such element. The values may be tuples of one size."""
    choices = list(values)
    if any(map(_is_tuple, choices)):
        return Tuple(apply("mux", as_operand(index), *column) for column in _columns("mux", choices))
    return apply("mux", as_operand(index), *as_operands(choices))


def message_parts(parts: Sequence[ExprLike | str]) -> list[Any]:
    return [part if isinstance(part, str) else as_operand(part) for part in parts]


def print(*args: ExprLike | str) -> Expr:
    """The first argument, with the effect of printing all of them whenever it is computed."""
    return apply("print", *message_parts(args))


def print_when(condition: ExprLike, *args: ExprLike | str) -> Expr:
    """`print` that prints only where a condition holds."""
    return apply("print_when", as_operand(condition), *message_parts(args))


def require(condition: ExprLike, value: ExprLike, *args: ExprLike | str) -> Expr:
    """The value, except that the call fails with args as the message where a condition does not hold."""
    return apply("require", as_operand(condition), as_operand(value), *message_parts(args))


def memoize_tag(result: ExprLike, *args: ExprLike) -> Expr:
    """The result, with args standing for it in the key of a memoized Func."""
    return apply("memoize_tag", *as_operands((result, *args)))


def scatter(coordinates: Sequence[ExprLike], /) -> Expr:
    """Makes an update store at each of several coordinates in turn, after it has read all that it needs."""
    return apply("scatter_gather", *as_operands(coordinates))


def gather(values: Sequence[ExprLike], /) -> Expr:
    """One value for each of the stores that a `scatter` makes."""
    return scatter(values)


def _random(name: str, seed: ExprLike | None) -> Expr:
    seeds = () if seed is None else (as_operand(seed),)
    if thread.scope is None:
        return apply(name, *seeds)
    value: Expr = call("RandomIn", thread.scope.random._id, name, *seeds)
    return value


def random_float(seed: ExprLike | None = None) -> Expr:
    """A float32 in [0, 1), which depends on this call, the seed and the coordinates, and never on the schedule."""
    return _random("random_float", seed)


def random_int(seed: ExprLike | None = None) -> Expr:
    """A random int32, chosen as `random_float` is."""
    return _random("random_int", seed)


def random_uint(seed: ExprLike | None = None) -> Expr:
    """A random uint32, chosen as `random_float` is."""
    return _random("random_uint", seed)
