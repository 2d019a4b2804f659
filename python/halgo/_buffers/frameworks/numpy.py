"""Subclasses of NumPy's array, which may mean more than their memory. C reads the plain class alone."""

from __future__ import annotations

import sys
from typing import Any

from halgo._buffers.memory import locate
from halgo._calls.callpath import ON_HOST
from halgo._go.errors import HalideError
from halgo._go.library import go


def admit_subclass(array: Any, subject: str) -> None:
    """Refuses masked elements, and waits for the device's work on memory that it shares with the host."""
    masks = sys.modules.get("numpy.ma")
    if masks is not None and isinstance(array, masks.MaskedArray) and masks.is_masked(array):
        raise HalideError(
            f"Cannot use {subject}: it is a masked array, and a pipeline would use the values under the mask; pass "
            "array.filled(value), and array.mask as another argument if the pipeline needs it"
        )
    # Numba's views lose the interface, so their bases are asked too.
    while array is not None:
        interface = getattr(array, "__cuda_array_interface__", None)
        if interface is not None:
            return _wait_for(interface)
        array = getattr(array, "base", None)


def _wait_for(interface: Any) -> None:
    if interface.get("stream") and (device := locate(interface["data"][0] or 0).device) != ON_HOST:
        go.SynchronizeStream(device, interface["stream"])
