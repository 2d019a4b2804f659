"""The elementwise functions that are not ufuncs."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from halgo._language import operators as ops
from halgo._numpy.array import Array
from halgo._numpy.conversion import (
    as_array,
    as_floats,
    as_operand,
    as_result,
    assign,
    cast,
    copied,
    elementwise,
    fits,
    is_scalar,
    kind_of,
    result_type,
)
from halgo._numpy.dtypes import BOOL, is_float
from halgo._numpy.registry import ELEMENTWISE, Role, implements

_NOT_GIVEN: Any = object()


def _wraps(function: Any, *args: Any) -> bool:
    try:
        function(*args)
    except OverflowError:
        return False
    return True


_WHERE_WRAPS, _SELECT_WRAPS = _wraps(np.where, True, np.uint8(0), -1), _wraps(np.select, [True], [np.uint8(0)], -1)


def _wrapped(value: Any, dtype: Any, wraps: bool) -> Any:
    """Some versions of NumPy wrap a Python integer that does not fit, and others refuse it."""
    is_outside = kind_of(value) is int and dtype.kind in "iu" and not (is_scalar(value) and fits(value, dtype))
    return as_array(value) if is_outside and wraps else value


@implements(np.where, role=ELEMENTWISE)
def where(condition: Any, x: Any = _NOT_GIVEN, y: Any = _NOT_GIVEN, /) -> Array:
    if x is _NOT_GIVEN and y is _NOT_GIVEN:
        return np.nonzero(as_array(condition))  # type: ignore[return-value]
    if x is _NOT_GIVEN or y is _NOT_GIVEN:
        raise ValueError("either both or neither of x and y should be given")
    x, y = as_operand(x), as_operand(y)
    dtype = result_type(x, y)
    result: Array = elementwise(
        "where",
        ops.select,
        [condition, *(_wrapped(each, dtype, _WHERE_WRAPS) for each in (x, y))],
        [BOOL, dtype, dtype],
    )
    result._is_scalar = False
    return result


@implements(np.select, role=ELEMENTWISE)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions, choices = [as_array(each) for each in condlist], [as_operand(each) for each in (*choicelist, default)]
    if len(conditions) != len(choices) - 1:
        raise ValueError("list of cases must be same length as list of conditions")
    for number, condition in enumerate(conditions):
        if condition.dtype != BOOL:
            raise TypeError(f"invalid entry {number} in condlist: should be boolean ndarray")
    dtype = result_type(*choices)
    *options, result = (cast(_wrapped(each, dtype, _SELECT_WRAPS), dtype) for each in choices)
    for condition, option in zip(conditions[::-1], options[::-1], strict=True):
        result = where(condition, option, result)
    return result


@implements(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x, conditions = (
        as_array(x),
        [cast(each, BOOL) for each in (condlist if isinstance(condlist, list | tuple) else [condlist])],
    )
    if len(funclist) == len(conditions) + 1:
        conditions.append(~functools.reduce(operator.or_, conditions))
    if len(funclist) != len(conditions):
        raise ValueError(f"with {len(conditions)} condition(s), either as many or one more functions are expected")
    result = np.zeros_like(x)
    for condition, function in zip(conditions, funclist, strict=True):
        result[condition] = function(x[condition], *args, **kw) if callable(function) else function
    return result


@implements(np.clip, role=ELEMENTWISE)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, out: None = None, *, min: Any = None, max: Any = None) -> Any:
    result = as_array(a)
    bounds = [a_min if min is None else min, a_max if max is None else max]
    if result.dtype.kind in "iu":  # a Python integer that bounds nothing need not fit
        limits = np.iinfo(result.dtype)
        is_open: Any = (lambda low: low <= limits.min), (lambda high: high >= limits.max)
        bounds = [
            None
            if is_scalar(bound) and kind_of(bound) is int and not fits(bound, result.dtype) and test(bound)
            else bound
            for bound, test in zip(bounds, is_open, strict=True)
        ]
    given = [
        (ufunc, as_operand(bound))
        for ufunc, bound in zip((np.maximum, np.minimum), bounds, strict=True)
        if bound is not None
    ]
    result = cast(result, result_type(result, *(bound for _, bound in given)))
    for ufunc, bound in given:
        result = ufunc(result, bound)
    return as_result(result)


@implements(np.round, np.around, role=ELEMENTWISE)
def _round(a: Any, decimals: Any = 0, out: None = None) -> Any:
    array, digits = as_array(a), operator.index(decimals)
    if array.dtype.kind in "iu" and digits >= 0:
        return as_result(array)
    if digits == 0:
        return np.rint(array)
    scale = 10.0 ** abs(digits)
    rounded = np.rint(array * scale) / scale if digits > 0 else np.rint(array / scale) * scale
    return cast(rounded, array.dtype)


@implements(np.nan_to_num, role=ELEMENTWISE)
def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    array = result = as_array(x)
    if is_float(array.dtype):
        largest = np.nextafter(array.dtype.type(np.inf), array.dtype.type(0))
        values = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
        for condition, value in zip((np.isnan(array), array == np.inf, array == -np.inf), values, strict=True):
            result = where(condition, cast(value, array.dtype), result)
    if copy or not array.ndim:
        return as_result(result)
    assign(array, result)
    return array


@implements(np.isclose, role=ELEMENTWISE)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = as_operand(a), b if is_scalar(b) and isinstance(kind_of(b), type) else as_floats(b)
    result = (np.abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return result | np.isnan(a) & np.isnan(b) if equal_nan else result


@implements(np.sinc, role=ELEMENTWISE)
def _sinc(x: Any) -> Any:
    angle = np.pi * as_array(x)
    safe = where(angle == 0, 1, angle)
    return as_result(where(angle == 0, 1, np.sin(safe) / safe))


@implements(np.isin)
def _isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    found = (as_array(element)[..., None] == as_array(test_elements).ravel()).any(-1)
    return copied(~found if invert else found)


@implements(np.polyval, role=Role.KEEPS_NUMBERS)
def _polyval(p: Any, x: Any) -> Any:
    x = as_array(x)
    return functools.reduce(lambda total, coefficient: total * x + coefficient, as_array(p), np.zeros_like(x))


implements(np.real, role=ELEMENTWISE)(lambda val: val)
implements(np.imag, role=ELEMENTWISE)(lambda val: np.zeros_like(val))
implements("fix", role=ELEMENTWISE)(lambda x, out=None: np.trunc(x))
implements(np.isposinf, role=ELEMENTWISE)(lambda x, out=None: np.isinf(x) & (x > 0))
implements(np.isneginf, role=ELEMENTWISE)(lambda x, out=None: np.isinf(x) & (x < 0))
implements(np.real_if_close, role=ELEMENTWISE)(lambda a, tol=100: a)
implements(np.isreal, role=ELEMENTWISE)(lambda x: as_result(as_array(np.ones_like(x, bool))))
implements(np.iscomplex, role=ELEMENTWISE)(lambda x: as_result(as_array(np.zeros_like(x, bool))))


@implements(np.allclose)
def _allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return _isclose(a, b, rtol, atol, equal_nan).all().item()


@implements(np.array_equal)
def _array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = as_array(a1), as_array(a2)
    return a.shape == b.shape and np.all((a == b) | np.isnan(a) & np.isnan(b) if equal_nan else a == b).item()
