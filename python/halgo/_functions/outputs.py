"""Runs a trace into out=, or into new arrays of the inputs' framework and device."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from halgo._buffers import geometry
from halgo._buffers.buffer import as_buffer
from halgo._buffers.framework import Allocator
from halgo._calls.callpath import ON_HOST
from halgo._calls.context import JITUserContext
from halgo._calls.hooks import Binding
from halgo._functions.arguments import Arguments
from halgo._functions.kinds import ArrayArgument
from halgo._functions.traced import Output, Traced
from halgo._go.errors import HalideError
from halgo._language.callable import Program
from halgo._language.realize import new_output
from halgo._types.element import numpy_dtype


def model_among(arrays: Iterable[ArrayArgument]) -> ArrayArgument | None:
    """The array whose framework and device the outputs take: the first on a device, or else the first."""
    model = None
    for array in arrays:
        if model is None or model.device == ON_HOST != array.device:
            model = array
    return model


def allocator_for(model: ArrayArgument | None, dtype: str) -> Allocator | None:
    """None if the outputs have to be Buffers."""
    if model is None or isinstance(model.array, np.ndarray):
        empty, numpy_type = np.empty, numpy_dtype(dtype)
        return lambda shape, _: empty(shape, numpy_type)
    return None if model.framework is None else model.framework.allocator(model.device, dtype)


def run_traced(
    traced: Traced,
    compiled: Program,
    arguments: Arguments,
    described: Sequence[ArrayArgument | None],
    out: Any,
    stream: Any,
    context: JITUserContext | None,
) -> list[Any]:
    """Returns the outputs. compiled is the trace's program or a probe of it, and described comes from `classify`."""
    inputs = traced.inputs(arguments.values)
    if out is None:
        arrays = [array for array in described if array is not None]
        shapes = traced.shapes(arguments, arrays[0].shape() if arrays else None)
        return _run_into_new_arrays(compiled, inputs, traced.outputs, shapes, model_among(arrays), context, stream)
    outputs = list(out) if isinstance(out, tuple | list) else [out]
    if len(outputs) != len(traced.outputs):
        raise HalideError(f"{traced.name} has {len(traced.outputs)} output(s), but out= holds {len(outputs)}")
    compiled(*inputs, *outputs, stream=stream, context=context)
    return outputs


def _run_into_new_arrays(
    compiled: Program,
    inputs: Sequence[Any],
    outputs: Sequence[Output],
    shapes: Sequence[Sequence[int]],
    model: ArrayArgument | None,
    context: JITUserContext | None,
    stream: Any,
) -> list[Any]:
    pairs = list(zip(outputs, shapes, strict=True))
    arrays = [
        allocate(tuple(shape), geometry.dense_strides(shape))
        for output, shape in pairs
        if (allocate := allocator_for(model, output.dtype)) is not None
    ]
    if arrays or model is None:
        compiled(*inputs, *arrays, stream=stream, context=context)
        return arrays

    beside = None if model.device == ON_HOST else as_buffer(model.array)._memory
    buffers = [
        new_output(output.element, geometry.dense(shape[::-1]), beside, Binding(context, stream, compiled._hooks))
        for output, shape in pairs
    ]
    compiled(*inputs, *buffers, stream=stream, context=context)
    for buffer in buffers:
        if beside is not None and buffer.host_dirty():  # its last stage was scheduled on the CPU
            buffer.copy_to_device(context=context, stream=stream)
    return buffers if model.framework is None else [model.framework.adopt(buffer) for buffer in buffers]
