"""What a worker needs to compute any chunk of a result."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from halgo._buffers import geometry
from halgo._buffers.buffer import Buffer
from halgo._go.errors import HalideError
from halgo._language.callable import Callable
from halgo._types.element import numpy_dtype, type_of
from halgo.dask._chunks import Box, shape_of, within


class Plan(NamedTuple):
    """The boxes of one call."""

    kept: Box
    computed: list[Box]  # of each output, which a schedule or an update may make larger than what is kept
    windows: list[Box]  # of each chunked input


@dataclasses.dataclass(frozen=True)
class Job:
    """A traced pipeline and its arguments. It travels to each worker once, and is compiled there."""

    compiled: Callable
    inputs: Sequence[Any]  # with an empty array of the chunks' kind for each chunked one
    chunked: Sequence[int]  # the positions of those

    def dtypes(self) -> list[np.dtype[Any]]:
        """Those of the outputs."""
        return [np.dtype(numpy_dtype(str(type_of(slot.element)))) for slot in self.compiled._outputs]

    def like(self) -> Any:
        """An array of the outputs' kind. A device array outranks a host one."""
        examples = [self.inputs[position] for position in self.chunked]
        return next((each for each in examples if not isinstance(each, np.ndarray)), examples[0])

    def plan(self, kept: Box) -> Plan:
        """Asks bounds inference what it takes to compute a box of the outputs."""
        compiled, inputs = self.compiled, list(self.inputs)
        for position in self.chunked:
            slot = compiled._slots[position]
            inputs[position] = Buffer._of(slot.element, ((0, 0, 0),) * (slot.rank or 0), None, 0)
        dims = geometry.dense(shape_of(kept)[::-1], mins=_mins(kept))
        outputs = [Buffer._of(slot.element, dims, None, 0) for slot in compiled._outputs]
        tables = [slot.input._bound for slot in compiled._slots[len(inputs) :] if slot.input is not None]
        compiled._query_bounds((*inputs, *tables, *outputs), None)
        return Plan(kept, [_box(each) for each in outputs], [_box(inputs[position]) for position in self.chunked])

    def run(self, plan: Plan, *pieces: Sequence[tuple[Box, Any]]) -> Any:
        """Computes a chunk, or a tuple of them, from the pieces of each window."""
        inputs, dtypes = list(map(_aligned, self.inputs)), self.dtypes()
        if not all(plan.kept):
            outputs = [_empty(self.like(), plan.kept, dtype) for dtype in dtypes]
            return outputs[0] if len(outputs) == 1 else tuple(outputs)
        for position, window, parts in zip(self.chunked, plan.windows, pieces, strict=True):
            for box, values in parts:
                _check_chunk(values, box, inputs[position], self.compiled._slots[position].name)
            inputs[position] = _placed(_joined(parts, window, inputs[position]), window)
        outputs = [_empty(self.like(), box, dtype) for box, dtype in zip(plan.computed, dtypes, strict=True)]
        self.compiled(*inputs, *map(_placed, outputs, plan.computed))
        for index, box in enumerate(plan.computed):
            if box != plan.kept:
                outputs[index] = outputs[index][within(plan.kept, box)].copy()
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _check_chunk(values: Any, box: Box, like: Any, name: str) -> None:
    """Dask takes on trust what an array declares of its chunks, and joining them would convert or broadcast."""
    is_plain = hasattr(values, "dtype") and not isinstance(values, np.ma.MaskedArray)
    if not is_plain or (values.dtype, values.shape) != (like.dtype, shape_of(box)):
        found = f"{values.dtype} of shape {values.shape}" if is_plain else f"a {type(values).__name__}"
        raise HalideError(
            f"Part of a chunk of {name} is {found}, where its Dask array declares {like.dtype} of shape "
            f"{shape_of(box)}; correct the dtype=, chunks= or meta= of the step that made it"
        )


def _mins(box: Box) -> list[int]:
    return [span.start for span in reversed(box)]


def _box(buffer: Buffer) -> Box:
    return tuple(range(low, low + extent) for low, extent, _ in reversed(buffer._dims))


def _empty(like: Any, box: Box, dtype: Any) -> Any:
    return np.empty_like(like, dtype, order="C", shape=shape_of(box))


def _aligned(value: Any) -> Any:
    """An array that came over the network may lie anywhere in its message."""
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value


def _joined(parts: Sequence[tuple[Box, Any]], window: Box, like: Any) -> Any:
    if len(parts) == 1 and window:
        return _aligned(parts[0][1])
    joined = _empty(like, window, like.dtype)
    for box, values in parts:
        joined[within(box, window)] = values
    return joined


def _placed(array: Any, box: Box) -> Buffer:
    buffer = Buffer(array)
    buffer.set_min(_mins(box))
    return buffer
