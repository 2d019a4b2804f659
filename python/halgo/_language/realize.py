"""Runs a Func or Pipeline with the values that are bound to its parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from halgo._buffers import geometry
from halgo._buffers.buffer import Buffer, as_buffer
from halgo._buffers.geometry import Dims
from halgo._buffers.memory import Memory
from halgo._calls.callpath import ON_HOST, Operation, send_settings
from halgo._calls.context import JITUserContext
from halgo._calls.hooks import PROCESS_HOOKS, Binding
from halgo._calls.target import Target, target_text
from halgo._go import library
from halgo._go.bridge import GoObject
from halgo._go.errors import ArgumentTypeError, HalideError, described
from halgo._go.library import go
from halgo._language.callable import Diversion, Program, Slot
from halgo._language.expr import Operand
from halgo._language.param import ImageParam, Input
from halgo._types.element import HANDLE, Element, type_of
from halgo._types.type import Type

if TYPE_CHECKING:
    from halgo._language.runnable import Bindings, Runnable


def program_of(source: Runnable, target: Target | None) -> Program:
    """The code for source as it is defined and scheduled now."""
    pipeline, text = source._pipeline(), target_text(target)
    known: Program | None = pipeline._program if pipeline._program_generation == library.generation else None
    known_id = 0 if known is None else known._handle._id
    handle_id = go.CurrentCallable(source._pipeline_id(), text, known_id)
    if known is not None and handle_id == known_id:
        return known
    send_settings()
    program = Program()
    program._adopt(handle_id, source.jit_handlers()._hooks)
    pipeline._program, pipeline._program_generation = program, library.generation
    source._warn_of_waste()
    return program


def input_values(program: Program, params: Bindings | None, *, for_query: bool = False) -> list[Any]:
    """The value of each input: from params, or else the one that is bound to it."""
    given = _by_input(program, params) if params else {}
    values = []
    for slot in program._slots:
        if slot.input is None:
            break
        value = given.get(id(slot.input), slot.input._bound)
        if value is None and slot.rank is None and slot.element != HANDLE:
            raise HalideError(f"Parameter {slot.name} does not have a valid scalar value; call set(), or pass params=")
        if value is None and slot.rank is not None:
            if not for_query:
                raise HalideError(
                    f"Buffer argument {slot.name} is nullptr: the ImageParam is not bound to an array; "
                    "call set(), or pass params="
                )
            value = Buffer._of(slot.element, ((0, 0, 0),) * slot.rank, None, 0)
        values.append(value)
    return values


def _by_input(program: Program, params: Bindings) -> dict[int, Any]:
    if not isinstance(params, Mapping):
        raise TypeError(f"params= takes a dictionary from Params and ImageParams to values, not {described(params)}")
    given = {}
    for key, value in params.items():
        if isinstance(key, str):
            matches = [slot.input for slot in program._slots if slot.input is not None and slot.name == key]
            if len(matches) != 1:
                raise HalideError(f"params= names {key!r}, but the pipeline has {len(matches)} inputs of that name")
            given[id(matches[0])] = value
        elif isinstance(key, Input):
            given[id(key)] = value
        else:
            raise HalideError(
                f"params= has the key {described(key)}, which is not a Param, an ImageParam or the name of one"
            )
    return given


def _sizes_in(program: Program, destination: Any) -> list[int] | None:
    """The sizes, if that is what the first argument of realize holds."""
    if isinstance(destination, np.ndarray) and destination.dtype.kind in "iu":
        output = program._outputs[0]
        is_the_output = output.rank == 1 and str(type_of(output.element)) == destination.dtype.name
        return destination.tolist() if destination.shape == (output.rank,) and not is_the_output else None
    if isinstance(destination, list | tuple | range) and all(
        isinstance(item, int | np.integer) for item in destination
    ):
        return [int(item) for item in destination]
    return None


def output_arrays(program: Program, destination: Any) -> Sequence[Any]:
    if isinstance(destination, int):
        raise TypeError(f"incompatible function arguments: realize takes a list of sizes, as in [{destination}]")
    arrays = destination if isinstance(destination, list | tuple) else (destination,)
    if any(isinstance(array, float) for array in arrays):
        raise TypeError("incompatible function arguments: sizes are integers, not floats")
    for array in arrays:
        if array is None or isinstance(array, str | int | list | dict | Type | GoObject | Operand):
            raise ArgumentTypeError(
                f"incompatible function arguments: expected sizes or output arrays, got {type(array).__name__}"
            )
    if len(arrays) != len(program._outputs):
        raise HalideError(
            f"Realization requires {len(arrays)} output(s) but pipeline produces {len(program._outputs)} result(s)."
        )
    return arrays


def _unallocated(slot: Slot, sizes: list[int]) -> Buffer:
    if slot.rank != len(sizes):
        raise HalideError(
            f"Func {slot.name.removesuffix('.0')} is defined with {slot.rank} dimensions, "
            f"but realize() is requesting a realization with {len(sizes)} dimensions."
        )
    for dimension, size in enumerate(sizes):
        if size < 0:
            raise HalideError(f"The extents for buffer {slot.subject()} dimension {dimension} is negative ({size})")
    return Buffer._of(slot.element, geometry.dense(geometry.extents_of(sizes)), None, 0)


def _binding(program: Program, context: JITUserContext | None, stream: Any) -> Binding | None:
    if context is None and stream is None and not program._hooks and not PROCESS_HOOKS:
        return None
    return Binding(context, stream, program._hooks)


def _device_memory(values: Sequence[Any], slots: Sequence[Slot]) -> Memory | None:
    """That of the first input in device memory."""
    for value, slot in zip(values, slots, strict=False):
        if slot.rank is not None and not isinstance(value, np.ndarray):
            memory = as_buffer(value, slot.subject())._memory
            if memory is not None and memory.device != ON_HOST and (memory.framework or not memory.managed):
                return memory
    return None


def new_output(element: Element, dims: Dims, beside: Memory | None, binding: Binding | None) -> Buffer:
    """A Buffer for results, on the device of beside if there is one. binding is used up."""
    buffer = Buffer()
    mins, extents = [dim[0] for dim in dims], [dim[1] for dim in dims]
    if beside is not None and beside.framework is not None and dims == geometry.dense(extents, mins=mins):
        allocate = beside.framework.allocator(beside.device, str(type_of(element)))
        if allocate is not None:
            buffer._wrap(allocate(tuple(extents[::-1]), geometry.dense_strides(extents[::-1])))
            buffer.set_min(mins)
            return buffer
    buffer._allocate(element, dims, zeroed=False)
    if beside is not None:
        binding = binding or Binding()
        binding.default_to(beside.device, beside.stream())
        buffer._allocated().device_malloc(binding)
        buffer.set_host_dirty(False)
    return buffer


def realize(
    source: Runnable,
    destination: Any,
    target: Target | None,
    params: Bindings | None,
    context: JITUserContext | None,
    stream: Any,
    divert: Diversion | None = None,
) -> Buffer | tuple[Buffer, ...] | None:
    program = program_of(source, target) if divert is None else divert(program_of(source, target))
    sizes, binding = _sizes_in(program, destination), _binding(program, context, stream)
    if sizes is None:
        program._perform(Operation.run, (*input_values(program, params), *output_arrays(program, destination)), binding)
        return None

    queries = [_unallocated(slot, sizes) for slot in program._outputs]
    inputs = input_values(program, params)
    bounds = program._perform(Operation.output_bounds, (*inputs, *queries), binding)[len(inputs) :]
    beside = _device_memory(inputs, program._slots)
    outputs = [
        new_output(slot.element, dims, beside, _binding(program, context, stream))
        for slot, dims in zip(program._outputs, bounds, strict=True)
    ]
    for output in outputs:
        output._allocated().mirrors_itself = False  # so that results from host arrays come back to the host
    program._perform(Operation.run, (*inputs, *outputs), binding)
    for output, query in zip(outputs, queries, strict=True):
        output._allocated().mirrors_itself = True
        if output._dims != query._dims:
            output.crop([(0, size) for size in sizes])
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def infer_input_bounds(
    source: Runnable,
    destination: Any,
    target: Target | None,
    params: Bindings | None,
    context: JITUserContext | None,
    stream: Any,
) -> None:
    program = program_of(source, target)
    sizes = _sizes_in(program, destination)
    if isinstance(destination, int):
        raise ValueError("Invalid arguments to infer_input_bounds: pass a list of sizes, or the outputs")
    outputs = (
        output_arrays(program, destination) if sizes is None else [_unallocated(s, sizes) for s in program._outputs]
    )
    inputs = input_values(program, params, for_query=True)
    bounds = program._perform(Operation.input_bounds, (*inputs, *outputs), _binding(program, context, stream))
    for slot, value, dims in zip(program._slots, inputs, bounds, strict=False):
        if isinstance(slot.input, ImageParam) and isinstance(value, Buffer) and value._memory is None:
            buffer = Buffer()
            buffer._allocate(slot.element, dims)
            slot.input.set(buffer)
    for output, dims in zip(outputs, bounds[len(inputs) :], strict=True):
        if isinstance(output, Buffer) and output._memory is None:
            output._reshape(dims)
