"""A filter whose function is NumPy code on all the windows at once, which `hl.fuse` compiles."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np

from halgo._numpy.function import fuse
from halgo.ndimage._arguments import check_axes, is_sequence, spread, window_start
from halgo.ndimage._arrays import TYPES, as_array, dtype_of, on_host, shape_of
from halgo.ndimage._image import Image, axis_vars
from halgo.ndimage._passes import Boundary, boundaries
from halgo.ndimage._steps import CallOptions, Reshaping, Step, Subject, Variable, output_for, run

__all__ = ["vectorized_filter"]

_NAME = "vectorized_filter"
_MODES = "reflect", "constant", "nearest", "mirror", "wrap", "valid"
_Integers = tuple[int, ...]


def vectorized_filter(
    input: Any,
    function: Callable[..., Any],
    *,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = None,
    origin: Any = None,
    axes: Any = None,
    batch_memory: float = 2**30,
    **options: Unpack[CallOptions],
) -> Any:
    """What `function(windows, axis=...)` gives, where the last axes of windows run over each element's neighbours."""
    source = as_array(input)
    dtype, axes = dtype_of(source), check_axes(axes, len(shape_of(source)))
    if not callable(function):
        raise ValueError(f"function must be callable, not a {type(function).__name__}")
    if (size is None) == (footprint is None):
        raise ValueError("Pass exactly one of size and footprint")
    mask = None if footprint is None else on_host(footprint).astype(bool)
    sizes = _integers(size if mask is None else mask.shape, axes, "size" if mask is None else "The footprint's shape")
    if any(each < 1 for each in sizes):
        raise ValueError(f"The window has the shape {sizes}; it must be at least 1 on each axis")
    origins = _integers(0 if origin is None else origin, axes, "origin")
    _check_edges(mode, cval, origin)
    if not isinstance(batch_memory, numbers.Real) or not batch_memory >= math.prod(sizes) * TYPES[dtype].bytes():
        raise ValueError(f"batch_memory must be a number of bytes that holds a window, not {batch_memory!r}")

    chosen = None if mask is None else tuple(np.flatnonzero(mask).tolist())
    arguments = float(cval or 0), function, axes, sizes, origins, chosen, mode
    result = output_for(_NAME, None, dtype, {**options, "out": None}).call(_filtered, source, *arguments)
    is_done = output is None and options.get("out") is None
    return as_array(result) if is_done else run(_NAME, _plan_copy, result, output, options)


def _integers(value: Any, axes: Sequence[int], name: str) -> _Integers:
    values = tuple(value) if is_sequence(value) else (value,) * len(axes)
    if len(values) != len(axes) or not all(isinstance(each, numbers.Integral) for each in values):
        raise ValueError(f"{name} is {value!r}; it must have an integer for each of the {len(axes)} axes to filter")
    return tuple(map(int, values))


def _check_edges(mode: Any, cval: Any, origin: Any) -> None:
    if not isinstance(mode, str) or mode not in _MODES:
        raise ValueError(f"The boundary mode {mode!r} is not supported; choose one of {', '.join(_MODES)}")
    if mode == "valid" and origin is not None:
        raise ValueError("The mode 'valid' takes every window that fits, so it has no origin; leave that out")
    if cval is not None and (mode != "constant" or not isinstance(cval, numbers.Real)):
        raise ValueError(f"cval must be a real number, and needs the mode 'constant'; it is {cval!r}, in {mode!r}")


@fuse(static=("function", "axes", "sizes", "origins", "chosen", "mode"))
def _filtered(
    source: Any,
    cval: float,
    function: Callable[..., Any],
    axes: _Integers,
    sizes: _Integers,
    origins: _Integers,
    chosen: _Integers | None,
    mode: str,
) -> Any:
    """chosen holds the footprint's places in the flattened window."""
    windows = run(_NAME, _plan_windows, source, None, {}, axes, sizes, origins, mode, cval)
    if chosen is None:
        return function(windows, axis=tuple(range(-len(axes), 0)))
    index = np.unravel_index(np.array(chosen, int), sizes or (1,))
    return function((windows if sizes else windows[..., None])[..., *index], axis=-1 if sizes else ())


def _plan_windows(
    subject: Subject, axes: _Integers, sizes: _Integers, origins: _Integers, mode: str, cval: Any
) -> Reshaping:
    shape, starts, boundary = list(subject.shape), (0,) * len(axes), None
    if mode == "valid":
        margins = spread([size - 1 for size in sizes], axes, subject.ndim, 0)
        shape = [extent - margin for extent, margin in zip(shape, margins, strict=True)]
        if any(shape[axis] < 1 for axis in axes):
            raise ValueError(f"A window of {sizes} does not fit in the input; choose another mode than 'valid'")
    else:
        starts, (boundary,) = tuple(map(window_start, sizes, origins)), boundaries([mode], cval)
    extents = tuple(map(Variable, (*shape, *sizes)))
    return Reshaping(Step(_windows, extents, axes, starts, boundary), extents)


def _windows(
    image: Image, shape: Sequence[Any], axes: _Integers, starts: _Integers, boundary: Boundary | None
) -> Image:
    index = axis_vars(len(shape))
    place: list[Any] = list(index[: image.ndim])
    for axis, start, tap in zip(axes, starts, index[image.ndim :], strict=True):
        place[axis] += start + tap
    return Image.define("windows", shape, (image if boundary is None else boundary.extend(image, axes))[place])


def _plan_copy(subject: Subject) -> Step:
    return Step(Image.to, subject.element)
