"""Python's own functions and math's, for traced values. Each leaves any other arguments to the real one."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from halgo._functions.structures import is_a
from halgo._numpy.array import Array, is_traced, length
from halgo._numpy.conversion import as_array, cast, fits, is_scalar, result_type
from halgo._numpy.dtypes import BOOL, INT64, is_float
from halgo._numpy.elementwise import where
from halgo._numpy.number import Number, by_math, converted, example, rounded
from halgo._numpy.operand import Operand
from halgo._numpy.weak import as_float, as_int, is_python_number, weak_math, weakened

_SAME_NAMES = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh cbrt fabs hypot radians degrees"
_UFUNCS = {
    **{name: getattr(np, name) for name in (*_SAME_NAMES.split(), "copysign", "isnan", "isinf", "isfinite")},
    **{name: getattr(np, f"arc{name[1:]}") for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")},
    "pow": np.power,
}


def _is_data(value: Any) -> bool:
    return is_a(value, Array) and is_traced(value)


def _by_ufunc(function: Callable[..., Any], ufunc: np.ufunc, *args: Any) -> Any:
    if len(args) == ufunc.nin and all(is_scalar(each) or is_a(each, Array) for each in args):
        if any(map(_is_data, args)):
            return weak_math(ufunc, args)
        if all(map(is_scalar, args)) and any(is_a(each, Number) for each in args):
            return by_math(function, ufunc, args)
    if function is math.log and len(args) == 2 and any(is_a(each, Operand) for each in args):
        return _by_ufunc(function, ufunc, args[0]) / _by_ufunc(function, ufunc, args[1])
    return function(*args)


def _on_one(function: Callable[..., Any], on_data: Callable[[Any], Any], on_number: Any = None) -> Callable[..., Any]:
    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:
            if _is_data(args[0]):
                return on_data(args[0])
            if is_a(args[0], Number) and on_number is not None:
                return on_number(args[0])
        return function(*args, **kwargs)

    return stand_in


def _truth(array: Array) -> Any:
    return weakened(cast(array, BOOL)) if array.size == 1 else bool(array)


def _is_line(value: Any) -> bool:
    return is_traced(value) and value.ndim == 1


def _extreme(function: Callable[..., Any], beats: np.ufunc, skipping_nan: Callable[..., Any]) -> Callable[..., Any]:
    """The first stays unless another beats it. The result has the type that they would have together."""

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if kwargs or not args:
            return function(*args, **kwargs)
        if len(args) == 1 and _is_line(line := args[0]):
            best = skipping_nan(line)
            return np.where(np.isnan(line[0]), line[0], best)[()] if is_float(line.dtype) else best
        items = list(args[0]) if len(args) == 1 else args
        are_scalars = all(is_scalar(each) or (is_a(each, Array) and not each.ndim) for each in items)
        if not are_scalars or not any(map(_is_data, items)):
            return function(items)
        dtype = result_type(*items)
        if dtype.kind in "iu" and any(map(is_python_number, items)):  # whichever wins, Python's must not wrap
            if dtype.itemsize <= 2:
                items = [weakened(each) if _is_data(each) else converted(each, int) for each in items]
            elif not all(fits(each, dtype) for each in items if is_scalar(each)):
                items = [cast(each, INT64) for each in items]
        best = functools.reduce(lambda a, b: where(as_array(beats(b, a)), b, a)[()], items)
        return weakened(best) if all(map(is_python_number, items)) else best

    return stand_in


def _sum(*args: Any, **kwargs: Any) -> Any:
    """It adds in the elements' own type."""
    if len(args) != 1 or kwargs or not is_traced(args[0]) or not args[0].ndim:
        return sum(*args, **kwargs)
    return np.sum(args[0], 0, result_type(args[0], 0))


def _over_truths(function: Callable[[Any], bool], ufunc: np.ufunc) -> Callable[[Any], Any]:
    def stand_in(items: Any, /) -> Any:
        if _is_line(items):
            return weakened((np.any if function is any else np.all)(items))
        open_items = []
        for item in items:
            if _is_data(item):
                open_items.append(_truth(item))
            elif bool(item) == (function is any):
                return function is any
        return weakened(functools.reduce(ufunc, open_items)) if open_items else function is all

    return stand_in


def _type(*args: Any, **kwargs: Any) -> Any:
    return args[0].__class__ if len(args) == 1 and is_a(args[0], Operand) else type(*args, **kwargs)


def _hasattr(value: Any, name: str, /) -> bool:
    is_element = is_a(value, Number) or (is_a(value, Array) and value._is_scalar)
    return hasattr(example(value).__class__ if is_element else value, name)


STAND_INS: dict[Any, Callable[..., Any]] = {
    float: _on_one(float, as_float, lambda number: converted(number, float)),
    int: _on_one(int, as_int, lambda number: rounded(int, np.trunc, number)),
    bool: _on_one(bool, _truth),
    round: _on_one(round, functools.partial(as_int, rounding=np.rint)),
    max: _extreme(max, np.greater, np.nanmax),
    min: _extreme(min, np.less, np.nanmin),
    any: _over_truths(any, np.logical_or),
    all: _over_truths(all, np.logical_and),
    sum: _sum,
    len: length,
    type: _type,
    builtins.hasattr: _hasattr,
    **{
        getattr(math, name): _on_one(getattr(math, name), functools.partial(as_int, rounding=getattr(np, name)))
        for name in ("floor", "ceil", "trunc")
    },
    **{getattr(math, name): functools.partial(_by_ufunc, getattr(math, name), each) for name, each in _UFUNCS.items()},
}
