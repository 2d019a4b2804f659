"""CUDA devices, managed memory, and what halgo keeps on them. The driver is loaded when it is first needed."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from halgo._buffers.frameworks.dlpack import in_flight
from halgo._buffers.memory import allocate_managed, free_dropped, locate
from halgo._calls.callpath import cuda_is_inherited, prepare_cuda
from halgo._calls.context import JITUserContext, as_address, context_handle
from halgo._calls.hooks import Binding, cuda_is_available, with_library_hooks
from halgo._go.errors import HalideError, described
from halgo._go.library import go

__all__ = [
    "Device",
    "devices",
    "free",
    "is_available",
    "is_managed",
    "malloc_managed",
    "release_context",
    "release_unused_allocations",
]


@dataclasses.dataclass(frozen=True)
class Device:
    """A GPU. It serves wherever a device's number does."""

    ordinal: int
    name: str
    compute_capability: tuple[int, int]
    memory_bytes: int
    multiprocessors: int
    max_shared_bytes: int
    """The most shared memory that one block can have."""

    def __index__(self) -> int:
        return self.ordinal


def is_available() -> bool:
    """Whether this process can use a CUDA device. It creates no context."""
    return cuda_is_available()


def devices() -> list[Device]:
    """The GPUs, of which there are none if CUDA is not available."""
    if not is_available():
        return []
    return [
        Device(
            ordinal=fields["Ordinal"],
            name=fields["Name"],
            compute_capability=divmod(fields["Architecture"], 10),
            memory_bytes=fields["MemoryBytes"],
            multiprocessors=fields["Multiprocessors"],
            max_shared_bytes=fields["MaxSharedBytes"],
        )
        for fields in json.loads(go.CUDADevices())
    ]


def malloc_managed(size: int, *, context: JITUserContext | None = None) -> int:
    """Allocates memory that the host and every device can use. Size 0 gives an address of its own too."""
    return allocate_managed(size, Binding(context))


def free(address: int) -> None:
    """Frees what `malloc_managed` or the built-in `malloc` hook returned, and refuses any other address."""
    go.FreeAddress(_address(address))


def is_managed(address: int) -> bool:
    """Whether an address lies in managed memory, whoever allocated it."""
    checked = _address(address)
    free_dropped()
    return is_available() and locate(checked).is_managed


def release_context(context: Any) -> None:
    """Waits for a CUcontext's work and unloads halgo's kernels from it. Call this before destroying the context."""
    handle = context_handle(getattr(context, "context", context))
    _release_leftovers()
    with_library_hooks(go.ReleaseCUDAContext, handle)


def release_unused_allocations() -> None:
    """Gives back the host and device memory that is kept for later calls. It waits for the devices in use."""
    if not cuda_is_inherited():
        _release_leftovers()
    go.ReleaseUnusedAllocations()


def _release_leftovers() -> None:
    prepare_cuda()
    in_flight.release_finished(wait=True)
    free_dropped()


def _address(value: int) -> int:
    address = as_address(value)
    if address is None:
        raise HalideError(f"{described(value)} is not an address; pass an integer")
    return address
