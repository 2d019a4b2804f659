"""PyTorch's elementwise operators as Exprs."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import halgo as hl
from halgo import Expr
from halgo.torch._numbers import Number, bits_of, like, unsigned

Formula = Callable[..., Expr]


class Promotion(enum.Enum):
    """The dtype to which an operator converts its operands."""

    RESULT = enum.auto()
    COMMON = enum.auto()  # that of their sum
    BOOL = enum.auto()
    CONDITION = enum.auto()  # bool for the first, and the result's for the others


class Rule(NamedTuple):
    formula: Formula
    promotion: Promotion = Promotion.RESULT
    jumps: bool = False  # the result is discontinuous, so 16-bit operands must be rounded first


def _wrapping(combine: Formula, on_bools: Formula) -> Formula:
    def formula(a: Expr, b: Expr) -> Expr:
        return on_bools(a, b) if a.type().is_bool() else hl.cast(a.type(), combine(unsigned(a), unsigned(b)))

    return formula


add = _wrapping(operator.add, operator.or_)
subtract = _wrapping(operator.sub, operator.xor)
multiply = _wrapping(operator.mul, operator.and_)


def _negate(x: Expr) -> Expr:
    return -x if x.type().is_float() else subtract(like(x, 0), x)


def _abs(x: Expr) -> Expr:
    return x if x.type().is_uint() else hl.cast(x.type(), hl.abs(x))


def _sign(x: Expr) -> Expr:
    return x if x.type().is_bool() else hl.cast(x.type(), x > 0) - hl.cast(x.type(), x < 0)


def _signbit(x: Expr) -> Expr:
    return bits_of(x) < 0 if x.type().is_float() else hl.i64(x) < 0


def _copysign(size: Expr, sign: Expr) -> Expr:
    return hl.select(_signbit(sign), -hl.abs(size), hl.abs(size))


def _is_nan(x: Expr) -> Expr:
    return hl.is_nan(x) if x.type().is_float() else Expr(False)


def _is_inf(x: Expr) -> Expr:
    return hl.is_inf(x) if x.type().is_float() else Expr(False)


def _ordering(compare: Formula) -> Formula:
    return lambda a, b: compare(hl.u8(a), hl.u8(b)) if a.type().is_bool() else compare(a, b)


_less, _greater = _ordering(operator.lt), _ordering(operator.gt)


def _extremum(combine: Formula, on_bools: Formula) -> Rule:
    return Rule(lambda a, b: on_bools(a, b) if a.type().is_bool() else combine(a, b))


def _clamp(x: Expr, low: Expr | None, high: Expr | None) -> Expr:
    """Unlike hl.clamp, it keeps the sign of a zero that equals a bound."""
    x = x if low is None else hl.select(_greater(low, x) | _is_nan(low), low, x)
    return x if high is None else hl.select(_less(high, x) | _is_nan(high), high, x)


def _whole(function: Formula) -> Rule:
    return Rule(lambda x: function(x) if x.type().is_float() else x, jumps=True)


def _fmod(a: Expr, b: Expr) -> Expr:
    """C's remainder. For float32 it is exact: each step takes up to 48 bits off the quotient, in float64."""
    if not a.type().is_float():
        return hl.mod_round_to_zero(a, b)
    rest, size = hl.f64(hl.abs(a)), hl.f64(hl.abs(b))
    for shift in range(240, -1, -48):
        step = size * like(size, 2.0**shift)
        rest = hl.fma(-hl.trunc(rest / step), step, rest)
        rest = hl.select(rest < 0, rest + step, rest)
    return hl.select(hl.is_inf(b) & hl.is_finite(a), a, _copysign(hl.f32(rest), a))


def _rounded_up(rest: Expr, divisor: Expr) -> Expr:
    """Whether a quotient that was rounded towards zero is above the true one."""
    return (rest != 0) & ((rest < 0) != (divisor < 0))


def _remainder(a: Expr, b: Expr) -> Expr:
    rest = _fmod(a, b)
    return hl.select(_rounded_up(rest, b), add(rest, b), rest)


def _floor_divide(a: Expr, b: Expr) -> Expr:
    rest = _fmod(a, b)
    excess = hl.cast(a.type(), _rounded_up(rest, b))
    if not a.type().is_float():
        return hl.div_round_to_zero(a, b) - excess
    near = (a - rest) / b - excess
    whole = hl.floor(near) + hl.cast(a.type(), near - hl.floor(near) > 0.5)
    return hl.select(b == 0, a / b, near == 0, _copysign(near, a / b), whole)


def _divide_by_reciprocal(a: Expr, b: Expr) -> Expr:
    """Within two units of float32's last place. The scale keeps a tiny divisor's reciprocal finite."""
    scale = hl.select(hl.abs(b) < 2.0**-100, like(b, 2.0**64), like(b, 1))
    return (a * scale) * (1 / (b * scale))


def _trunc_divide(a: Expr, b: Expr) -> Expr:
    return hl.trunc(a / b) if a.type().is_float() else hl.div_round_to_zero(a, b)


def _power_of_constant(x: Expr, *, exponent: Number) -> Expr:
    if abs(exponent) == 0.5:
        return hl.sqrt(x) if exponent > 0 else 1 / hl.sqrt(x)
    if x.type().is_float() and exponent not in (-2, -1, 0, 1, 2, 3):
        return hl.pow(x, like(x, exponent))
    result = like(x, 1)
    for bit in f"{abs(int(exponent)):b}":
        result = multiply(result, result)
        result = multiply(result, x) if bit == "1" else result
    return result if exponent >= 0 else 1 / result


def _log1p(x: Expr) -> Expr:
    """The ratio undoes the rounding of 1 + x."""
    near = 1 + x
    return hl.select((near == 1) | (x == like(x, math.inf)), x, hl.log(near) * (x / (near - 1)))


def _expm1(x: Expr) -> Expr:
    """The ratio undoes the rounding of exp(x)."""
    near = hl.exp(x)
    return hl.select(near == 1, x, hl.abs(x) < 1, (near - 1) * (x / hl.log(near)), near - 1)


def _predicate(formula: Formula) -> Rule:
    return Rule(formula, Promotion.COMMON, jumps=True)


_SAME_NAMES = "acos acosh asin asinh atan atan2 atanh cos cosh erf exp log sin sinh sqrt tan tanh"

RULES: dict[str, Rule] = {name: Rule(getattr(hl, name)) for name in _SAME_NAMES.split()} | {
    "copy": Rule(lambda x: x),
    "add": Rule(lambda a, b, alpha=None: add(a, b if alpha is None else multiply(b, alpha))),
    "sub": Rule(lambda a, b, alpha=None: subtract(a, b if alpha is None else multiply(b, alpha))),
    "mul": Rule(multiply),
    "div": Rule(operator.truediv),
    "divide_by_reciprocal": Rule(_divide_by_reciprocal),
    "floor_divide": Rule(_floor_divide, jumps=True),
    "trunc_divide": Rule(_trunc_divide, jumps=True),
    "fmod": Rule(_fmod, jumps=True),
    "remainder": Rule(_remainder, jumps=True),
    "pow": Rule(hl.pow),
    "power_of_constant": Rule(_power_of_constant),
    "neg": Rule(_negate),
    "abs": Rule(_abs),
    "sign": Rule(_sign, jumps=True),
    "sgn": Rule(_sign, jumps=True),
    "copysign": Rule(_copysign),
    "reciprocal": Rule(lambda x: 1 / x),
    "rsqrt": Rule(lambda x: 1 / hl.sqrt(x)),
    "sigmoid": Rule(lambda x: 1 / (1 + hl.exp(-x))),
    "exp2": Rule(lambda x: hl.pow(like(x, 2), x)),
    "expm1": Rule(_expm1),
    "log1p": Rule(_log1p),
    "log2": Rule(lambda x: hl.cast(x.type(), hl.log(hl.f64(x)) / hl.f64(math.log(2)))),
    "log10": Rule(lambda x: hl.cast(x.type(), hl.log(hl.f64(x)) / hl.f64(math.log(10)))),
    "floor": _whole(hl.floor),
    "ceil": _whole(hl.ceil),
    "round": _whole(hl.round),
    "trunc": _whole(hl.trunc),
    "minimum": _extremum(hl.min, operator.and_),
    "maximum": _extremum(hl.max, operator.or_),
    "fmin": Rule(lambda a, b: hl.select(_less(b, a) | _is_nan(a), b, a)),
    "fmax": Rule(lambda a, b: hl.select(_greater(b, a) | _is_nan(a), b, a)),
    "clamp": Rule(_clamp),
    "clamp_min": Rule(lambda x, low: _clamp(x, low, None)),
    "clamp_max": Rule(lambda x, high: _clamp(x, None, high)),
    "relu": Rule(lambda x: hl.select(x < 0, like(x, 0), x)),
    "where": Rule(hl.select, Promotion.CONDITION),
    "eq": _predicate(operator.eq),
    "ne": _predicate(operator.ne),
    "lt": _predicate(_less),
    "le": _predicate(_ordering(operator.le)),
    "gt": _predicate(_greater),
    "ge": _predicate(_ordering(operator.ge)),
    "isnan": _predicate(_is_nan),
    "isinf": _predicate(_is_inf),
    "signbit": Rule(_signbit, Promotion.COMMON),
    "bitwise_and": Rule(operator.and_),
    "bitwise_or": Rule(operator.or_),
    "bitwise_xor": Rule(operator.xor),
    "bitwise_not": Rule(operator.invert),
    "logical_and": Rule(operator.and_, Promotion.BOOL),
    "logical_or": Rule(operator.or_, Promotion.BOOL),
    "logical_xor": Rule(operator.xor, Promotion.BOOL),
    "logical_not": Rule(operator.invert, Promotion.BOOL),
}
DIVISIONS = ("floor_divide", "trunc_divide", "fmod", "remainder")
