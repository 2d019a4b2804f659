"""Arrays with `__cuda_array_interface__`, such as Numba's."""

from __future__ import annotations

from typing import Any

from halgo._buffers.framework import Framework


class ArrayInterface(Framework):
    """Serves arrays that have no `__dlpack__`."""

    def export(self, array: Any, subject: str) -> Any:
        from halgo._buffers.buffer import from_cuda_array_interface

        interface = getattr(array, "__cuda_array_interface__", None)
        if interface is None:
            return super().export(array, subject)
        return from_cuda_array_interface(interface, array, subject)

    def stream_of(self, array: Any, device: int) -> int | None:
        stream: int | None = array.__cuda_array_interface__.get("stream")
        return stream
