"""Takes each call of a NumPy function: to NumPy if all that it needs is known, and otherwise into the graph."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from halgo._functions.structures import is_a, leaves
from halgo._numpy import (  # noqa: F401
    bits,
    calculus,
    counting,
    creation,
    elementwise,
    matrices,
    padding,
    places,
    products,
    quantiles,
    shapes,
    signals,
    sorting,
)
from halgo._numpy.array import Array, is_traced
from halgo._numpy.conversion import as_array, assign, cast, is_scalar, result_type
from halgo._numpy.dtypes import is_float, is_supported
from halgo._numpy.indexing import accumulate_at
from halgo._numpy.number import Number, by_ufunc, converted, example
from halgo._numpy.plain import evaluate
from halgo._numpy.reductions import FOLDS, ON_BOOLS, fold, fold_runs, log_sum_exp, scan
from halgo._numpy.registry import FUNCTIONS, Role, signature_of
from halgo._numpy.samples import apply_to_samples
from halgo._numpy.selection import Selection, on_data, on_each, reduce_selection, selection_in
from halgo._numpy.trace import OUTSIDE, current, refuse
from halgo._numpy.ufuncs import apply_ufunc, is_traceable

_DATA_DEPENDENT = {np.unique, np.trim_zeros, np.intersect1d, np.union1d, np.setdiff1d}
_ELEMENTWISE_IN: dict[Any, str] = {
    np.interp: "x", np.digitize: "x", np.polyval: "x", np.searchsorted: "v", np.isin: "element",
    **dict.fromkeys((np.zeros_like, np.ones_like, np.empty_like, np.full_like), "a"),
}  # fmt: skip
"""The functions that take a selection for just one parameter."""
_ON_NUMBERS: dict[Any, np.ufunc] = {np.prod: np.multiply, np.sum: np.add, np.max: np.maximum, np.min: np.minimum}
_KEEP_FLOATS = {np.diag, np.dot, np.matmul, np.outer, np.cross, np.interp, np.ravel, np.sum, np.mean, np.linalg.norm}
"""They often make a small matrix or a coefficient of a parameter, which stays a variable."""
_REMEDIES: dict[Any, str] = {
    np.apply_along_axis: "Write the function for whole arrays, with axis=",
    np.linalg.lstsq: "Use np.polyfit, or np.linalg.solve on the normal equations",
}
_WITHOUT_EFFECT = {"order": "K", "subok": True, "like": None, "optimize": None, "kind": None}


def dispatch(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if isinstance(function, np.ufunc) and function not in FUNCTIONS:
        inputs, outputs = args[: function.nin], tuple(args[function.nin :])
        return dispatch_ufunc(function, "__call__", inputs, {**kwargs, "out": outputs} if outputs else kwargs)
    if function in _ON_NUMBERS and len(args) == 1 and not kwargs and _are_sizes(args[0]):
        return functools.reduce(_ON_NUMBERS[function], (converted(each, np.int64) for each in args[0]))
    entry = FUNCTIONS.get(function)
    keeps_numbers = entry is not None and Role.KEEPS_NUMBERS in entry.role
    if function in _KEEP_FLOATS:
        keeps_numbers = any(is_a(each, Number) and isinstance(each, float) for each in leaves(args))
    if _is_known((args, kwargs), keeps_numbers=keeps_numbers):
        return evaluate(function, args, kwargs)
    if entry is None:
        if function in _DATA_DEPENDENT:
            refuse(f"{_title(function)}, whose result's size depends on data", "Use a mask, or np.where with x and y")
        refuse(f"{_title(function)}, which halgo lacks", _REMEDIES.get(function, OUTSIDE))
    bound = _bind(function, entry.implementation, args, kwargs)
    out = bound.arguments.get("out")
    if out is not None:
        bound.arguments["out"] = None
    model = None if Role.TAKES_SELECTIONS in entry.role else selection_in((args, kwargs))
    if model is None:
        result = entry.implementation(*bound.args, **bound.kwargs)
    elif Role.ELEMENTWISE in entry.role:
        result = on_data(function, args, kwargs)
    elif function in _ELEMENTWISE_IN:
        result = on_each(entry.implementation, dict(bound.arguments), _ELEMENTWISE_IN[function])
    elif Role.REDUCTION in entry.role:
        result = reduce_selection(entry.implementation, dict(bound.arguments))
    else:
        result = apply_to_samples(function, args, kwargs)
    return result if out is None else assign_results(out, result)


def _are_sizes(value: Any) -> bool:
    return (
        type(value) in (tuple, list)
        and all(type(example(each)) is int for each in value)
        and any(is_a(each, Number) for each in value)
    )


def _is_known(given: Any, *, keeps_numbers: bool) -> bool:
    """Whether NumPy is to compute with some arguments now."""
    items = list(leaves(given))
    if any(map(is_traced, items)):
        return False
    if not keeps_numbers or not any(is_a(item, Number) for item in items) or current().folds_constants:
        return True
    if any(is_a(item, (Array, np.ndarray, np.generic)) and not is_supported(item.dtype) for item in items):
        return True
    current().has_open_constants = True
    return False


def _title(function: Any) -> str:
    module = str(getattr(function, "__module__", "numpy")).replace("numpy", "np")
    return f"{module}.{getattr(function, '__name__', function)}"


def _bind(
    function: Callable[..., Any], implementation: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> inspect.BoundArguments:
    signature = signature_of(implementation)
    kept = {
        name: value for name, value in kwargs.items() if name in signature.parameters or name not in _WITHOUT_EFFECT
    }
    try:
        return signature.bind(*args, **kept)
    except TypeError as error:
        with contextlib.suppress(ValueError):  # some have no signature
            signature_of(function).bind(*args, **kwargs)
        refuse(f"{_title(function)} with arguments that halgo lacks ({error})", "Leave those out")


def assign_results(out: Any, results: Any) -> Any:
    """For `out=`, which may be a tuple."""
    targets, values = (each if type(each) in (tuple, list) else [each] for each in (out, results))
    for target, value in zip(targets, values, strict=True):
        if np.shape(target) != np.shape(value):
            raise ValueError(f"out= has the shape {np.shape(target)}, but the result has {np.shape(value)}")
        assign(as_array(target), value)
    return out if type(results) in (tuple, list) else targets[0]


def dispatch_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Besides a ufunc's own methods there is "as_array", which gives an array of the graph even for scalars."""
    if method == "as_array":
        return apply_ufunc(ufunc, inputs)
    if method == "__call__" and ufunc in FUNCTIONS:
        return dispatch(ufunc, inputs, options)
    is_ours = method == "__call__" and is_traceable(ufunc) and not any(type(each) is complex for each in inputs)
    is_on_numbers = all(map(is_scalar, inputs)) and any(is_a(each, Number) for each in inputs)
    if is_ours and is_on_numbers and ufunc.nout == 1 and not options:
        return by_ufunc(ufunc, inputs)
    if _is_known((inputs, options), keeps_numbers=is_ours):
        return evaluate(ufunc if method == "__call__" else getattr(ufunc, method), inputs, options)
    if method not in _METHODS:
        refuse(f"np.{ufunc.__name__}.{method}, which halgo lacks", OUTSIDE)
    if method != "at" and (model := selection_in((inputs, options))) is not None:
        return on_data(ufunc, inputs, options) if method == "__call__" else model._refuse()
    bound = _bind(getattr(ufunc, method), _METHODS[method], (ufunc, *inputs), options)
    return _METHODS[method](*bound.args, **bound.kwargs)


def _call(
    ufunc: np.ufunc, *inputs: Any, out: Any = None, where: Any = True, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    given = out if type(out) is tuple else (out,) if out is not None else (None,) * ufunc.nout
    if any(each is not None and not isinstance(each, np.ndarray) for each in given):
        raise TypeError("return arrays must be of ArrayType")
    targets = [None if each is None else as_array(each) for each in given]
    computed = apply_ufunc(ufunc, inputs, targets, dtype, casting)
    results = []
    for target, value in zip(targets, computed if ufunc.nout > 1 else [computed], strict=True):
        if target is not None:
            if value.ndim > target.ndim:
                raise ValueError(f"an output with the shape {target.shape} doesn't match the shape {value.shape}")
            assign(target, value if where is True else np.where(as_array(where), cast(value, target.dtype), target))
        results.append(value if target is None else target)
    return tuple(results) if ufunc.nout > 1 else results[0]


def _outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    return ufunc(as_array(a)[(..., *[None] * np.ndim(b))], as_array(b), **options)


def _reduce(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None, keepdims: Any = False,
    initial: Any = None, where: Any = True,
) -> Any:  # fmt: skip
    if ufunc in (np.fmax, np.fmin):
        result = (np.nanmax if ufunc is np.fmax else np.nanmin)(array, axis, None, keepdims, initial, where)
    elif ufunc is np.logaddexp and initial is None and where is True:
        result = log_sum_exp(array, axis, dtype, keepdims)
    else:
        result = fold(ufunc.__name__, array, axis, dtype, keepdims, initial, where)
    return result if out is None else assign_results(out, result)


def _accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    array = as_array(array)
    result = scan(ufunc.__name__, array, normalize_axis_index(operator.index(axis), array.ndim), dtype)
    return result if out is None else assign_results(out, result)


def _reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    result = fold_runs(ufunc.__name__, as_array(array), as_array(indices), axis, dtype)
    return result if out is None else assign_results(out, result)


def _at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    name, target = ufunc.__name__, as_array(a)
    if name not in (*FOLDS, "subtract") and not (target.dtype == bool and name in ON_BOOLS):
        refuse(f"np.{name}.at", "Use add, subtract, multiply, minimum, maximum or a bitwise ufunc")
    values = b if is_scalar(b) or is_a(b, Selection) else as_array(b)
    if is_float(result_type(values)) and not is_float(target.dtype):
        refuse(f"np.{name}.at with floats on integers, which rounds at each step", "Convert one side with astype")
    if target.dtype == bool and name in ON_BOOLS:
        truths = cast(target, np.uint8)
        accumulate_at(ON_BOOLS[name], truths, indices, values != 0)
        assign(target, truths)
    elif name == "subtract":
        accumulate_at("add", target, indices, np.negative(values, dtype=target.dtype, casting="unsafe"))
    else:
        accumulate_at(name, target, indices, values)


_METHODS: dict[str, Callable[..., Any]] = {
    "__call__": _call, "outer": _outer, "reduce": _reduce, "accumulate": _accumulate, "at": _at,
    "reduceat": _reduceat,
}  # fmt: skip
