"""NumPy's ufuncs as Exprs, by name. Operands arrive in the types of NumPy's own loop."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from halgo._language import operators as ops
from halgo._language.expr import Expr
from halgo._numpy.dtypes import dtype_of, like
from halgo._types.type import Int, UInt

Formula = Callable[..., Any]


def _by_kind(floats: Formula, integers: Formula, bools: Formula | None = None) -> Formula:
    def formula(*operands: Expr) -> Any:
        kind = operands[0].type()
        return (floats if kind.is_float() else bools if bools and kind.is_bool() else integers)(*operands)

    return formula


def multiply(a: Expr, b: Expr) -> Expr:
    """NumPy rounds a product before it adds to it."""
    return ops.strict_float(a * b) if a.type().is_float() else a & b if a.type().is_bool() else a * b


def _bits(x: Expr) -> Expr:
    return ops.reinterpret(Int(x.type().bits()), x)


def _unsigned(x: Expr) -> Expr:
    return ops.cast(UInt(x.type().bits()), x)


def _flat(x: Expr) -> Expr:
    """The same value, through which no gradient flows. It suits a correction to the rounding of another."""
    return ops.reinterpret(x.type(), _bits(x))


def _same(x: Expr) -> Expr:
    return x


def _false(x: Expr) -> Expr:
    return Expr(False)


def _negate(x: Expr) -> Expr:
    return ops.cast(x.type(), 0 - _unsigned(x))


def copysign(size: Expr, sign: Expr) -> Expr:
    return ops.select(_bits(sign) < 0, -ops.abs(size), ops.abs(size))


def _sign(x: Expr) -> Expr:
    return ops.select(x > 0, like(x, 1), x < 0, ops.cast(x.type(), -1), x == 0, like(x, 0), x)


def _ordering(compare: Formula) -> Formula:
    return _by_kind(compare, compare, lambda a, b: compare(ops.u8(a), ops.u8(b)))


def _past_floor(a: Expr, b: Expr) -> Expr:
    """Whether the language's Euclidean quotient is one more than the floor."""
    return (b < 0) & (a % b != 0) if a.type().is_int() else Expr(False)


def _integer_reciprocal(x: Expr) -> Expr:
    return ops.select(ops.abs(x) == 1, x, like(x, 0))


def power_by_squaring(x: Expr, exponent: int) -> Expr:
    result = like(x, 1) if exponent == 0 else x
    for bit in f"{exponent:b}"[1:]:
        result = multiply(result, result)
        result = multiply(result, x) if bit == "1" else result
    return result


def _shift(apply: Formula) -> Formula:
    return lambda a, count: apply(a, ops.min(_unsigned(count), like(_unsigned(count), a.type().bits())))


def _finfo(x: Expr) -> Any:
    return np.finfo(dtype_of(x.type()))


def _exponent(x: Expr) -> Expr:
    """The field of a float's exponent, without its bias."""
    info = _finfo(x)
    return ops.i32((_bits(x) >> info.nmant) & (2 * info.maxexp - 1)) - int(info.maxexp - 1)


def _power_of_two(model: Expr, exponent: Expr) -> Expr:
    info, word = _finfo(model), Int(model.type().bits())
    return ops.reinterpret(model.type(), ops.cast(word, exponent + (info.maxexp - 1)) << info.nmant)


def _ldexp(x: Expr, exponent: Expr) -> Expr:
    """Only the last of three steps can leave the normal range downwards, so a subnormal is rounded once."""
    info = _finfo(x)
    rest = ops.i32(ops.clamp(ops.i64(exponent), -3 * info.maxexp, 3 * info.maxexp))
    last = ops.clamp(rest, info.minexp, info.maxexp - 1)
    middle = ops.clamp(rest - last, info.minexp, info.maxexp - 1)
    first = ops.clamp(rest - last - middle, info.minexp, info.maxexp - 1)
    return functools.reduce(multiply, (_power_of_two(x, each) for each in (first, middle, last)), x)


def _frexp(x: Expr) -> tuple[Expr, Expr]:
    info = _finfo(x)
    is_tiny, is_special = ops.abs(x) < like(x, info.tiny), (x == 0) | ~ops.is_finite(x)
    normal = ops.select(is_tiny, multiply(x, like(x, 2.0**info.nmant)), x)
    exponent = ops.select(is_special, 0, _exponent(normal) + 1 - ops.select(is_tiny, info.nmant, 0))
    return _ldexp(x, -exponent), exponent


def _modf(x: Expr) -> tuple[Expr, Expr]:
    return copysign(ops.select(ops.is_inf(x), like(x, 0), x - ops.trunc(x)), x), ops.trunc(x)


def _nextafter(a: Expr, b: Expr) -> Expr:
    away = ops.reinterpret(a.type(), _bits(a) + ops.select((b > a) == (a > 0), like(_bits(a), 1), like(_bits(a), -1)))
    smallest = ops.reinterpret(a.type(), like(_bits(a), 1))
    zero = dtype_of(a.type()).type(0)
    same = b if np.signbit(np.nextafter(zero, -zero)) else a  # NumPy's float16 differs from C here
    return ops.select(ops.is_nan(a) | ops.is_nan(b), a + b, a == b, same, a == 0, copysign(smallest, b), away)


def _log2(x: Expr) -> Expr:
    """The exponent is taken out first, so powers of two are exact."""
    info = _finfo(x)
    exponent = ops.clamp(_exponent(x * like(x, math.sqrt(2))), info.minexp, info.maxexp - 2)
    exponent = ops.select(x > 0, exponent, 0)
    return ops.cast(x.type(), exponent) + ops.log(x * _power_of_two(x, -exponent)) * like(x, 1 / math.log(2))


def _log10(x: Expr) -> Expr:
    """A result within rounding of a whole number becomes that, so powers of ten are exact."""
    near = multiply(ops.log(x), like(x, 1 / math.log(10)))
    error = ops.round(near) - near
    return near + _flat(ops.select(ops.abs(error) <= ops.abs(near) * like(x, 1.5 * _finfo(x).eps), error, like(x, 0)))


def _log1p(x: Expr) -> Expr:
    """The second term is what the rounding of 1 + x lost."""
    near = 1 + x
    lost = ops.select((near > 0) & ops.is_finite(near), (x - (near - 1)) / near, like(x, 0))
    return ops.log(near) + _flat(lost)


def _expm1(x: Expr) -> Expr:
    """The ratio undoes the rounding of exp(x)."""
    near = ops.exp(x)
    exact = ops.select(near == 1, x, multiply(near - 1, x / ops.log(near)))
    return (near - 1) + _flat(ops.select(ops.abs(x) < 1, exact - (near - 1), like(x, 0)))


def _cbrt(x: Expr) -> Expr:
    """One step of Newton's makes up for the rounding of a third."""
    size = ops.abs(x)
    near = ops.pow(size, like(x, 1 / 3))
    step = (size / multiply(near, near) - near) * like(x, 1 / 3)
    return copysign(near + _flat(ops.select(ops.is_finite(step), step, like(x, 0))), x)


def _logaddexp(base: float) -> Formula:
    def formula(a: Expr, b: Expr) -> Expr:
        gap = ops.select(a == b, like(a, 0), ops.abs(a - b))
        lesser = ops.exp(-gap) if base == math.e else ops.pow(like(a, base), -gap)
        excess = _log1p(lesser) * like(a, 1 / math.log(base))
        return ops.max(a, b) + ops.select(a == b, like(a, math.log(2, base)), excess)

    return formula


def _scaled(factor: float) -> Formula:
    return lambda x: multiply(x, like(x, factor))


@functools.cache
def _erfc_series(degree: int) -> list[float]:
    """log(erfc(x) / t) + x*x in Chebyshev's polynomials, for t = 2 / (2 + x), up to where erfc underflows."""

    def smooth(u: Any) -> Any:
        t = _ERFC_MIDDLE + u * (1 - _ERFC_MIDDLE)
        return np.array([math.log(math.erfc(x) * math.exp(x * x) * (2 + x) / 2) for x in 2 / t - 2])

    return [float(each) for each in np.polynomial.chebyshev.chebinterpolate(smooth, degree)]


_ERFC_LARGEST = 26.5
_ERFC_MIDDLE = (1 + 2 / (2 + _ERFC_LARGEST)) / 2


def _erfc(x: Expr) -> Expr:
    """Unlike 1 - erf(x), it keeps its digits in the tail."""
    size = ops.min(ops.select(x < 0, -x, x), like(x, 30))
    t = 2 / (2 + size)
    u = (t - like(x, _ERFC_MIDDLE)) * like(x, 1 / (1 - _ERFC_MIDDLE))
    first, *rest = _erfc_series(26 if x.type().bits() == 64 else 10)
    later, latest = like(x, 0), like(x, 0)
    for coefficient in reversed(rest):  # Clenshaw's recurrence
        later, latest = 2 * u * later - latest + like(x, coefficient), later
    tail = t * ops.exp(u * later - latest + like(x, first) - size * size)
    return ops.select(x < 0, 2 - tail, tail)


_SAME_NAMES = "sin cos tan sinh cosh tanh exp log sqrt hypot"
_WHOLE = {"floor": ops.floor, "ceil": ops.ceil, "trunc": ops.trunc, "rint": ops.round}
_ORDERINGS = {"less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge}
_maximum, _minimum = _by_kind(ops.max, ops.max, operator.or_), _by_kind(ops.min, ops.min, operator.and_)

FORMULAS: dict[str, Formula] = {
    **{name: getattr(ops, name) for name in _SAME_NAMES.split()},
    **{f"arc{name}": getattr(ops, f"a{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **{name: _by_kind(function, _same) for name, function in _WHOLE.items()},
    **{name: _ordering(compare) for name, compare in _ORDERINGS.items()},
    "equal": operator.eq,
    "not_equal": operator.ne,
    "add": _by_kind(operator.add, operator.add, operator.or_),
    "subtract": operator.sub,
    "multiply": multiply,
    "divide": operator.truediv,
    "floor_divide": lambda a, b: a // b - ops.cast(a.type(), _past_floor(a, b)),
    "remainder": lambda a, b: a % b + ops.select(_past_floor(a, b), b, like(a, 0)),
    "fmod": ops.mod_round_to_zero,
    "power": ops.pow,
    "float_power": ops.pow,
    "square": lambda x: multiply(x, x),
    "reciprocal": _by_kind(lambda x: 1 / x, _integer_reciprocal),
    "negative": _by_kind(operator.neg, _negate),
    "positive": _same,
    "conjugate": _same,
    "absolute": _by_kind(ops.abs, lambda x: ops.cast(x.type(), ops.abs(x)), _same),
    "fabs": ops.abs,
    "sign": _sign,
    "signbit": lambda x: _bits(x) < 0,
    "copysign": copysign,
    "heaviside": lambda x, half: ops.select(x > 0, like(x, 1), x < 0, like(x, 0), x == 0, half, x),
    "maximum": _maximum,
    "minimum": _minimum,
    "fmax": _by_kind(lambda a, b: ops.select((b > a) | ops.is_nan(a), b, a), _maximum),
    "fmin": _by_kind(lambda a, b: ops.select((b < a) | ops.is_nan(a), b, a), _minimum),
    "exp2": lambda x: ops.pow(like(x, 2), x),
    "expm1": _expm1,
    "log2": _log2,
    "log10": _log10,
    "log1p": _log1p,
    "logaddexp": _logaddexp(math.e),
    "logaddexp2": _logaddexp(2),
    "cbrt": _cbrt,
    **dict.fromkeys(("deg2rad", "radians"), _scaled(math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), _scaled(180 / math.pi)),
    "isnan": _by_kind(ops.is_nan, _false),
    "isinf": _by_kind(ops.is_inf, _false),
    "isfinite": _by_kind(ops.is_finite, lambda _: Expr(True)),
    **{
        f"{family}_{name}": getattr(operator, f"__{name}__")
        for family in ("bitwise", "logical")
        for name in ("and", "or", "xor")
    },
    "invert": operator.invert,
    "logical_not": operator.invert,
    "left_shift": _shift(lambda a, count: ops.cast(a.type(), _unsigned(a) << count)),
    "right_shift": _shift(operator.rshift),
    "bitwise_count": lambda x: ops.popcount(ops.abs(x)),
    "ldexp": _ldexp,
    "frexp": _frexp,
    "modf": _modf,
    "nextafter": _nextafter,
}

SPECIAL: dict[str, Formula] = {
    "erf": ops.erf,
    "erfc": _erfc,
    "ndtr": lambda x: _erfc(x * like(x, -math.sqrt(0.5))) * 0.5,
    "expit": lambda x: 1 / (1 + ops.exp(-x)),
    "logit": lambda p: ops.select(ops.abs(p - 0.5) < 0.2, _log1p(2 * p - 1) - _log1p(1 - 2 * p), ops.log(p / (1 - p))),
    "xlogy": lambda x, y: ops.select((x == 0) & ~ops.is_nan(y), like(x, 0), x * ops.log(y)),
}
"""Those of `scipy.special`."""

AT_OWN_WIDTH = frozenset({"nextafter"})
"""Those that do not widen 16-bit floats."""
