"""Packs truths into bytes, and unpacks them."""

from __future__ import annotations

from typing import Any

import numpy as np

from halgo._numpy.conversion import as_array, cast, copied
from halgo._numpy.dtypes import BOOL, UINT8
from halgo._numpy.registry import implements


def _shifts(bitorder: str) -> Any:
    if bitorder not in ("big", "little"):
        raise ValueError("'order' must be either 'little' or 'big'")
    return np.arange(8, dtype=UINT8)[:: -1 if bitorder == "big" else 1]


def _lines(a: Any, axis: Any) -> Any:
    return as_array(a).flatten() if axis is None else np.moveaxis(as_array(a), axis, -1)


@implements(np.packbits)
def _packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Any:
    lines = _lines(a, axis)
    if lines.dtype.kind not in "iub":
        raise TypeError("Expected an input array of integer or boolean data type")
    count = (lines.shape[-1] + 7) // 8
    bits = np.pad(cast(cast(lines, BOOL), UINT8), [*[(0, 0)] * (lines.ndim - 1), (0, 8 * count - lines.shape[-1])])
    packed = (bits.reshape(*lines.shape[:-1], count, 8) << _shifts(bitorder)).sum(-1, UINT8)
    return copied(np.moveaxis(packed, -1, axis or 0))


@implements(np.unpackbits)
def _unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: str = "big") -> Any:
    lines = _lines(a, axis)
    if lines.dtype != UINT8:
        raise TypeError("Expected an input array of unsigned byte data type")
    size = 8 * lines.shape[-1]
    bits = (lines[..., None] >> _shifts(bitorder) & 1).reshape(*lines.shape[:-1], size)
    if count is not None and count < -size:
        raise ValueError("-count larger than number of elements")
    if count is not None and count > size:
        bits = np.pad(bits, [*[(0, 0)] * (lines.ndim - 1), (0, count - size)])
    return copied(np.moveaxis(bits[..., :count], -1, axis or 0))
