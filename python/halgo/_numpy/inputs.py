"""The traced arrays and numbers that stand for a call's arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from halgo._functions.kinds import shape_of
from halgo._functions.traced import ExamplesNeeded
from halgo._go.bridge import call
from halgo._language import operators as ops
from halgo._language.expr import Expr
from halgo._language.param import ImageParam, Param
from halgo._numpy.aliasing import is_contiguous
from halgo._numpy.array import Array
from halgo._numpy.number import Number
from halgo._numpy.trace import current


def input_array(image: ImageParam, position: int, example: Any) -> Array:
    trace = current()
    shape = trace.tape.assign(trace.tape.call(shape_of, f"values[{position}]"))
    sizes = [
        call("Symbol", trace.graph, trace.tape.assign(f"{shape}[{axis}]"), image.dim(dim).extent(), int(size))
        for axis, (dim, size) in enumerate(
            zip(reversed(range(image.dimensions())), shape_of(_shown(example)), strict=True)
        )
    ]
    return Array(call("Input", trace.graph, image, sizes, is_contiguous(example)))


def input_number(parameter: Param, position: int, example: Any, kind: type) -> Any:
    """kind is the Python or NumPy type that it has in the function. A bool is real, since code asks `flag is True`."""
    source = ops.f64(parameter) if kind is float else Expr(parameter)
    number = Number(kind(_shown(example)), current().tape.number(position, kind), source)
    return bool(number) if kind is bool else number


def number_type(value: Any) -> type | None:
    """None for a value that does not stay a variable, such as a member of an IntEnum."""
    is_plain = type(value) in (bool, float) or (type(value) is int and -(1 << 63) <= value < 1 << 63)
    return type(value) if is_plain or isinstance(value, np.number | np.bool_) else None


def _shown(example: Any) -> Any:
    if example is None:
        raise ExamplesNeeded(f"{current().name} is NumPy code, so it needs the shapes and numbers of a call")
    return example
