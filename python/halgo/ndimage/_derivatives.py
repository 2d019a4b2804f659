"""Sobel, Prewitt and Laplace, and the two ways to combine derivatives along several axes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._types.type import Float, Int, Type
from halgo.ndimage._arguments import check_axes, check_axis, per_axis
from halgo.ndimage._arrays import as_array, dtype_of, shape_of
from halgo.ndimage._image import Image
from halgo.ndimage._passes import Boundary, boundaries, holds, separable, working_type
from halgo.ndimage._steps import CallOptions, Step, Subject, Variable, output_for, run

__all__ = ["generic_gradient_magnitude", "generic_laplace", "laplace", "prewitt", "sobel"]


def sobel(
    input: Any,
    axis: int = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    **options: Unpack[CallOptions],
) -> Any:
    """A central difference along one axis, smoothed by (1, 2, 1) along the others."""
    return run("sobel", _plan_edges, input, output, options, axis, mode, cval, 2)


def prewitt(
    input: Any,
    axis: int = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    **options: Unpack[CallOptions],
) -> Any:
    """A central difference along one axis, smoothed by (1, 1, 1) along the others."""
    return run("prewitt", _plan_edges, input, output, options, axis, mode, cval, 1)


def laplace(
    input: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    *,
    axes: Any = None,
    **options: Unpack[CallOptions],
) -> Any:
    """The sum of the second differences along the axes."""
    return run("laplace", _plan_laplace, input, output, options, mode, cval, axes)


def generic_laplace(
    input: Any,
    derivative2: Callable[..., Any],
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Any = None,
    **options: Unpack[CallOptions],
) -> Any:
    """The sum over the axes of what `derivative2(input, axis, dtype, mode, cval, ...)` returns."""
    given = input, output, mode, cval, extra_arguments, extra_keywords, axes, options
    return _combine_results("generic_laplace", total, derivative2, *given)


def generic_gradient_magnitude(
    input: Any,
    derivative: Callable[..., Any],
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    extra_arguments: Sequence[Any] = (),
    extra_keywords: Mapping[str, Any] | None = None,
    *,
    axes: Any = None,
    **options: Unpack[CallOptions],
) -> Any:
    """The root of the sum of the squares of what `derivative(input, axis, dtype, mode, cval, ...)` returns."""
    given = input, output, mode, cval, extra_arguments, extra_keywords, axes, options
    return _combine_results("generic_gradient_magnitude", magnitude, derivative, *given)


def _three_taps(subject: Subject, axis: int, boundary: Boundary, cval: Any, middle: int, sign: int) -> Step:
    is_whole = boundary.cval is None or holds(Int(16), cval)
    return Step(_stencil, axis, boundary, subject.element, is_whole, middle, sign)


def _stencil(
    image: Image, axis: int, boundary: Boundary, element: Type, is_whole: bool, middle: int, sign: int
) -> Image:
    """Weighs the neighbours by (sign, middle, 1). is_whole says that the padding is a small integer."""
    work = working_type(image.type, element)
    if is_whole and not image.type.is_float() and image.type.bits() <= 16 and not element.is_float():
        work = Int(32)
    line = boundary.fill(image.to(work), axis)
    before, after = line.shifted({axis: -1}), line.shifted({axis: 1})
    return image.like(f"along_{axis}", line.here() * middle + (after + before if sign > 0 else after - before))


def _plan_edges(subject: Subject, axis: int, mode: Any, cval: float, middle: int) -> Step:
    axis, edges = check_axis(axis, subject.ndim), boundaries(per_axis(mode, subject.ndim, "mode"), cval)
    smoothing = [
        _three_taps(subject, each, edges[each], cval, middle, 1) for each in range(subject.ndim) if each != axis
    ]
    return Step(separable, subject.element, (_three_taps(subject, axis, edges[axis], cval, 0, -1), *smoothing))


def _plan_laplace(subject: Subject, mode: Any, cval: float, axes: Any) -> Step:
    axes = check_axes(axes, subject.ndim)
    edges = boundaries(per_axis(mode, len(axes), "mode"), cval)
    terms = tuple((_three_taps(subject, *each, cval, -2, 1),) for each in zip(axes, edges, strict=True))
    return Step(combined, total, subject.element, terms)


def combined(image: Image, combine: Callable[..., Expr], element: Type, terms: Sequence[Sequence[Step]]) -> Image:
    """Combines the results of some separable filters. Those that begin alike share their first passes."""
    if not terms:
        return image
    made: dict[Any, Image] = {}
    results = [separable(image, element, passes, made).here() for passes in terms]
    return image.like("combined", combine(results))


def total(terms: Sequence[Expr]) -> Expr:
    """Their sum as NumPy takes it in their own type."""
    result: Expr = functools.reduce(operator.or_ if terms[0].type().is_bool() else operator.add, terms)
    return result


def magnitude(terms: Sequence[Expr]) -> Expr:
    """Likewise. Integer squares wrap, and NumPy takes their root in the narrowest float that holds them."""
    element = terms[0].type()
    if element.is_bool():
        return total(terms)
    squares = total([each * each for each in terms])
    if element.is_float():
        is_zero = squares == 0  # where the slope is taken to be 0, as that of hypot is
        return op.select(is_zero, squares, op.sqrt(op.select(is_zero, op.cast(element, 1), squares)))
    root = op.sqrt(op.cast(Float(32 if element.bits() <= 16 else 64), squares))
    return op.cast(element, op.f32(op.cast(Float(16), root)) if element.bits() == 8 else root)


def _combine_results(
    name: str,
    combine: Callable[..., Expr],
    derivative: Callable[..., Any],
    input: Any,
    output: Any,
    mode: Any,
    cval: float,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any] | None,
    axes: Any,
    options: CallOptions,
) -> Any:
    source = as_array(input)
    shape, element = shape_of(source), output_for(name, output, dtype_of(source), options).dtype
    dtype = element if element == "bfloat16" else np.dtype(element)
    axes = check_axes(axes, len(shape))
    modes = per_axis(mode, len(axes), "mode")
    terms = [
        derivative(source, axis, dtype, each, cval, *arguments, **keywords or {})
        for axis, each in zip(axes, modes, strict=True)
    ]
    for term in terms:
        if term is None or shape_of(as_array(term)) != shape:
            raise RuntimeError(f"The derivative given to {name} must return an array of the input's shape, {shape}")
    return run(name, _plan_given, source, output, options, combine, *terms)


def _plan_given(subject: Subject, combine: Callable[..., Expr], *terms: Any) -> Step:
    return Step(_combine_given, combine, subject.element, tuple(Variable(as_array(each)) for each in terms))


def _combine_given(image: Image, combine: Callable[..., Expr], element: Type, terms: Sequence[Image]) -> Image:
    return image.like("combined", combine([each.to(element).here() for each in terms])) if terms else image
