"""Where the elements of each label lie. The results are Python objects, on the host."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from halgo._functions.jit import jit
from halgo._language import operators as op
from halgo._language.func import Func
from halgo._language.var import Var
from halgo.ndimage._arrays import TYPES, dtype_of, shape_of
from halgo.ndimage._groups import Grouping, Groups, grouping
from halgo.ndimage._image import Image
from halgo.ndimage._positions import every_position, flat_index, running_total, size_of
from halgo.ndimage._statistics import maximum, minimum
from halgo.ndimage._whole import WholeCall

__all__ = ["find_objects", "labeled_comprehension", "value_indices"]

_NOWHERE = 2**31 - 1


def find_objects(input: Any, max_label: int = 0, *, stream: Any = None, context: Any = None) -> list[Any]:
    """For each label from 1 to max_label, or to the greatest, the slices of the box around it; None if it is absent."""
    call = WholeCall("find_objects", stream, context)
    call.refuse_traced(input := call.mask(input))
    ndim = len(shape_of(input))
    if max_label < 1:
        if TYPES[dtype_of(input)].is_float():
            raise TypeError(
                f"find_objects needs integer labels, not {dtype_of(input)}; convert them, or pass max_label"
            )
        max_label = int(call.to_host(call.array(maximum(input, stream=stream, context=context))))
    if (count := operator.index(max_label)) >= _NOWHERE:
        raise MemoryError(f"find_objects would list {count} labels; number them from 1, or pass a smaller max_label")
    if count < 1:
        return []
    boxes = call.to_host(call.run(_boxes, input, count))
    slices = [map(slice, *boxes[2 * axis : 2 * axis + 2].tolist()) for axis in range(ndim)]
    found = zip(*slices, strict=True) if ndim else itertools.repeat(())
    return [box if end else None for box, end in zip(found, boxes[1].tolist(), strict=False)]


@jit(shape=lambda source, count: (2 * max(len(shape_of(source)), 1), count))
def _boxes(source: Any, count: int) -> Any:
    """The start and the end along each axis. Only the ends of a run along the last axis can move them."""
    image = Image.of(source)
    whole = image.here() if image.type.bits() >= 32 and not image.type.is_float() else op.i32(image.here())
    labels = Image.define("labels", image.shape or (1,), whole)
    around, (domain, position) = labels.extended([labels.ndim - 1], "constant"), every_position(labels.shape)
    *across, x = position
    label = labels[position]
    domain.where((label != around[(*across, x - 1)]) | (label != around[(*across, x + 1)]))
    domain.where((label > 0) & (label <= count))

    ends, boxes, slot, side = Func("ends"), Func("boxes"), Var("slot"), Var("side")
    ends[slot] = (_NOWHERE, 0) * labels.ndim
    place = op.clamp(op.i32(label) - 1, 0, count - 1)
    old = list(ends[place])
    ends[place] = [
        end for axis, i in enumerate(position) for end in (op.min(old[2 * axis], i), op.max(old[2 * axis + 1], i + 1))
    ]
    boxes[slot, side] = op.mux(side, list(ends[slot]))
    return boxes


def labeled_comprehension(
    input: Any,
    labels: Any,
    index: Any,
    func: Callable[..., Any],
    out_dtype: Any,
    default: Any,
    pass_positions: bool = False,
    *,
    stream: Any = None,
    context: Any = None,
) -> Any:
    """`func(values)` for each group, or `func(values, positions)` with flat positions; default for an absent label.

    func gets NumPy arrays, in C order, so arrays on a device are copied to the host.
    """
    call = WholeCall("labeled_comprehension", stream, context)
    if labels is None and index is not None:
        raise ValueError("index without defined labels; pass labels too")
    input, labels = (None if each is None else call.to_host(call.mask(each)) for each in (input, labels))
    listed = None if index is None else np.atleast_1d(call.to_host(call.array(index)))
    groups = grouping(call, input, labels, listed)
    if listed is not None and (listed.astype(groups.labels.dtype) != listed).any():
        raise ValueError(
            f"Cannot convert index values from <{listed.dtype}> to <{groups.labels.dtype}> (labels' type) without "
            "loss of precision"
        )
    order, starts = _in_groups(groups)
    columns = [np.broadcast_to(groups.source, groups.array_shape).ravel()[order], order][: 1 + bool(pass_positions)]
    if listed is None:
        return func(*columns)
    result = np.empty(listed.size, out_dtype)
    result[:] = default
    for at, slot in enumerate(range(listed.size) if groups.slots is None else groups.slots.ravel().tolist()):
        if starts[slot] < starts[slot + 1]:
            result[at] = func(*(column[starts[slot] : starts[slot + 1]] for column in columns))
    return result[0] if np.isscalar(index) else result.reshape(listed.shape)


def value_indices(
    arr: Any, *, ignore_value: int | None = None, stream: Any = None, context: Any = None
) -> dict[Any, Any]:
    """For each value in an array of integers, in rising order, what `np.nonzero(arr == value)` gives."""
    call = WholeCall("value_indices", stream, context)
    arr = call.to_host(call.array(arr))
    if arr.dtype.kind not in "iu":
        raise ValueError(f"Parameter 'arr' must be an integer array, not one of {arr.dtype}")
    if not arr.size:
        return {}
    least, greatest = int(minimum(arr)), int(maximum(arr))
    # Values that lie far apart are too many to try.
    values = np.arange(least, greatest + 1, dtype=arr.dtype) if greatest - least < arr.size + 256 else np.unique(arr)
    values = values if ignore_value is None else values[values != arr.dtype.type(ignore_value)]
    groups = grouping(call, arr, arr, values)
    order, starts = _in_groups(groups)
    coordinates = np.unravel_index(order, arr.shape) if arr.ndim else ()
    slots = np.arange(len(values)) if groups.slots is None else groups.slots
    present = np.diff(starts)[slots] > 0
    return {
        value: tuple(each[starts[slot] : starts[slot + 1]] for each in coordinates)
        for value, slot in zip(values[present], slots[present].tolist(), strict=True)
    }


def _in_groups(groups: Grouping) -> tuple[np.ndarray[Any, Any], list[int]]:
    """The flat positions of the members, slot by slot, and where each slot's start and the last's end."""
    if not math.prod(groups.array_shape):
        return np.empty(0, np.intp), [0] * (groups.size + 1)
    order, ends = _counting_sort(*groups)
    return order[: ends[-1]].astype(np.intp), [0, *ends.tolist()]


@jit(shape=lambda *groups: [(math.prod(Grouping(*groups).array_shape),), (Grouping(*groups).size,)])
def _counting_sort(*arguments: Any) -> Any:
    groups = Groups(*arguments)
    length, counts = size_of(groups.values.shape), groups.fold("counts", 0, lambda old, m: old + 1 + 0 * m.position[0])

    def count(slot: Any) -> Any:
        return counts[() if groups.is_single else op.clamp(slot, 0, groups.size - 1)]

    # Below 0 it holds where the next member of each slot goes.
    ends, state, place = running_total("ends", groups.size, count), Func("state"), Var("place")
    slot = op.clamp(-1 - place, 0, groups.size - 1)
    state[place] = op.select(place < 0, ends[slot] - count(slot), 0)
    member = groups.members()
    cursor = -1 - (member.slot or (0,))[0]
    at = op.clamp(state[cursor], 0, length - 1)
    state[op.scatter([cursor, at])] = op.gather([at + 1, flat_index(member.position, groups.values.shape)])

    order, copied = Func("order"), Func("slot_ends")
    order[place], copied[place] = state[place], ends[place]
    return order, copied
