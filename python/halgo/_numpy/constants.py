"""Puts arrays whose elements are known into the graph."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from halgo._buffers.buffer import Buffer
from halgo._go.bridge import call
from halgo._go.graph import Node
from halgo._language.param import as_image
from halgo._numpy.dtypes import constant, scalar_type
from halgo._numpy.trace import current


def embedded(values: np.ndarray[Any, Any]) -> Node:
    """A copy of the elements as they are now. Axes along which nothing changes take no memory."""
    trace, dtype = current(), values.dtype.newbyteorder("=")
    scalar_type(dtype)
    distinct = np.array(_without_repeats(values), dtype, order="C")
    key = (
        "constant",
        dtype,
        values.shape,
        distinct.shape,
        hashlib.sha256(distinct.reshape(-1).view(np.uint8).data).digest(),
    )
    if key not in trace.kept:
        trace.constants.append(key)
        if distinct.size <= 1:
            node = call("Fill", trace.graph, constant(distinct.flat[0] if distinct.size else 0, dtype), values.shape)
        else:
            is_small_integer = dtype.kind in "iu" and distinct.min() >= -(1 << 31) and distinct.max() < 1 << 31
            limits = [int(distinct.min()), int(distinct.max())] if is_small_integer else []
            node = _table(Buffer(distinct, "constant"), distinct.shape, limits)
        trace.kept[key] = call("BroadcastTo", node, values.shape)
    result: Node = trace.kept[key]
    return result


def viewed(array: Any) -> Node:
    """An array that is not NumPy's, such as one on a GPU. The pipeline reads it when it runs."""
    buffer = array._alias() if isinstance(array, Buffer) else Buffer(array, "constant")
    buffer.set_min([0] * buffer.dimensions())
    result: Node = call("ReadOnly", _table(buffer, [dim[1] for dim in reversed(buffer._dims)], []))
    return result


def _table(buffer: Buffer, shape: Any, limits: list[int]) -> Node:
    trace, image = current(), as_image(buffer)
    trace.kept[id(image)] = image
    result: Node = call("Table", trace.graph, image, shape, *limits)
    return result


def _without_repeats(values: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    bits = values.view(f"u{values.itemsize}")
    for axis in range(values.ndim if values.size else 0):
        first, last = ((slice(None),) * axis + (part,) for part in (slice(1), slice(-1, None)))
        if not bits.strides[axis] or ((bits[first] == bits[last]).all() and (bits == bits[first]).all()):
            bits = bits[first]
    return np.asarray(bits.view(values.dtype))
