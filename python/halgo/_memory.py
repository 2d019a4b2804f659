"""The memory that the views of a Buffer share, with its copy on a device."""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from halgo import _library
from halgo._callpath import Operation, describe_array, operate, prepare_cuda
from halgo._errors import HalideError
from halgo._frameworks import Framework
from halgo._geometry import Dims, reach
from halgo._handle import Handle
from halgo._hooks import Binding, with_library_hooks
from halgo._library import go

Element = tuple[int, int]
"""A type's code and bits."""
ON_HOST = -1
_ALIGNMENT = 64

# A driver call from a finalizer could end a graph capture, so dropped device memory waits here for a safe moment.
_unfreed: list[Callable[[Binding | None], object]] = []
_library.after_fork(_unfreed.clear)


def free_dropped(binding: Binding | None = None) -> None:
    """Frees the device memory of Buffers that no longer exist. binding is that of the work that comes next."""
    while _unfreed:
        with contextlib.suppress(IndexError):  # another thread took the last
            _unfreed.pop()(binding)


def element_bytes(element: Element) -> int:
    return (element[1] + 7) // 8


def host_block(size: int, *, zeroed: bool) -> tuple[Any, int]:
    """The owner and the address of new host memory."""
    try:
        block = (np.zeros if zeroed else np.empty)(size + _ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise HalideError(f"Out of memory: could not allocate a Buffer of {size} bytes; use smaller sizes") from None
    return block, -(-describe_array(block, "")[2] // _ALIGNMENT) * _ALIGNMENT


class ManagedBlock:
    """Owns managed memory."""

    address = 0

    def __init__(self, size: int, binding: Binding) -> None:
        from halgo.cuda import _allocate_managed

        self._generation = _library.generation
        self.address = _allocate_managed(size, binding)

    def __del__(self, unfreed: list[Any] = _unfreed, library: Any = _library) -> None:
        if self.address and self._generation == library.generation:
            unfreed.append(lambda _, address=self.address: go.FreeAddress(address))


class Memory:
    """Host memory, device memory or managed memory, laid out as it was when it was first wrapped.

    Only host memory has a mirror: a copy on a device, whose dirty flags Go keeps.
    """

    device = ON_HOST
    read_only = False
    managed = False
    framework: Framework | None = None
    source: Any = None  # the framework's own array
    mirrors_itself = True  # when a pipeline runs on a GPU; false for an array that the caller never made a Buffer of
    prefers_device = False  # whether the mirror was the last side to be used
    host_dirty = False  # while there is no mirror
    words: tuple[memoryview, int] | None = None  # a flat view of it all, and its address

    _mirror: Handle | None = None
    _mirror_generation = 0
    _allocator: Binding | None = None  # Go calls its hooks to free the mirror
    _may_be_stale = False  # on the host
    _lock = threading.RLock()

    def __init__(self, owner: object, address: int, element: Element, dims: Dims) -> None:
        self.owner, self.address, self.element, self.dims = owner, address, element, dims

    def __del__(self, unfreed: list[Any] = _unfreed, library: Any = _library) -> None:
        if self._mirror is not None and self._mirror_generation == library.generation:
            unfreed.append(partial(_free_mirror, self._mirror, self._allocator))

    def bytes_spanned(self) -> tuple[int, int]:
        """The lowest address and the number of bytes from there."""
        lowest, count = reach(self.dims)
        return self.address + lowest * element_bytes(self.element), count * element_bytes(self.element)

    def is_plain(self) -> bool:
        """Whether the host can use it with nothing to wait for and nobody to tell."""
        return self._mirror is None and self.framework is None and (self.device == ON_HOST or self.managed)

    def mirror_id(self) -> int:
        """The ID of Go's Buffer, or 0 if there is no mirror."""
        if self._mirror is not None and self._mirror_generation != _library.generation:
            if self._may_be_stale:
                prepare_cuda()  # which explains that a forked child cannot reach the results
            self._mirror = None
        return 0 if self._mirror is None else self._mirror._id

    def mirror_state(self) -> tuple[int, int, bool, bool]:
        """What to add to a host address to get the device's, the device, and the host's and device's dirty flags."""
        if not self.mirror_id():
            return 0, self.device, self.host_dirty, False
        address, device, host_dirty, device_dirty = json.loads(go.BufferState(self.mirror_id()))
        return address - self.address, device, host_dirty, device_dirty

    def set_host_dirty(self, dirty: bool) -> None:
        self.host_dirty = dirty
        if self._mirror is not None and self.mirror_id():
            self.prefers_device &= not dirty
            go.SetBufferDirty(self.mirror_id(), False, dirty)

    def set_device_dirty(self, dirty: bool) -> None:
        if self.mirror_id():
            self._may_be_stale = dirty
            self.prefers_device |= dirty
            go.SetBufferDirty(self.mirror_id(), True, dirty)

    def expect_write(self) -> None:
        """Notes that a pipeline is about to write here. Go updates the dirty flags of a mirror."""
        self.host_dirty = True
        self._may_be_stale = self.prefers_device = self._mirror is not None

    def device_malloc(self, binding: Binding) -> None:
        if self.device != ON_HOST or self.mirror_id() or not self.bytes_spanned()[1]:
            return
        prepare_cuda()
        free_dropped(binding)
        mirror = self.borrowed(self.address, self.dims)
        operate(Operation.device_malloc, mirror._id, binding)
        with self._lock:
            if self._mirror is None:
                self._mirror_generation, self._allocator, self._mirror = _library.generation, binding, mirror
                return
        _free_mirror(mirror, binding, binding)  # another thread was quicker

    def copy_to_device(self, binding: Binding) -> None:
        self.device_malloc(binding)
        if self.mirror_id():
            operate(Operation.copy_to_device, self.mirror_id(), binding)
            self.prefers_device = True

    def copy_to_host(self, binding: Binding | None = None) -> None:
        """Makes the host's side current, where it is a copy."""
        if self._mirror is not None and self.mirror_id() and self._may_be_stale:
            operate(Operation.copy_to_host, self.mirror_id(), binding or Binding())
            self._may_be_stale = False

    def device_sync(self, binding: Binding) -> None:
        if self.device != ON_HOST:
            self.operate_in_place(Operation.device_sync, self.address, self.dims, binding)
        elif self.mirror_id():
            operate(Operation.device_sync, self.mirror_id(), binding)

    def device_free(self, binding: Binding) -> None:
        if self.mirror_id():
            try:
                operate(Operation.device_free, self.mirror_id(), binding)
            finally:
                if self.mirror_state()[1] == ON_HOST:
                    self._mirror, self._allocator = None, None
                    self._may_be_stale = self.prefers_device = self.host_dirty = False

    def operate_in_place(self, operation: int, address: int, dims: Dims, binding: Binding, host: int = 0) -> None:
        """Performs an operation on part of device memory, in the order of its framework's current stream."""
        prepare_cuda()
        part = self.borrowed(address, dims)
        operate(operation, part._id, binding, host)

    def stream(self) -> int | None:
        """The stream on which device memory's pending work is, if that is known."""
        return None if self.framework is None else self.framework.stream_of(self.source, self.device)

    def borrowed(self, address: int, dims: Dims) -> Handle:
        """A Buffer in Go for part of this memory."""
        stream = None if self.device == ON_HOST else self.stream()
        place = self.device, self.managed, stream is not None, stream or 0
        return Handle._adopt(go.BorrowBuffer(*self.element, json.dumps(dims), address, *place))


def _free_mirror(mirror: Handle, allocator: Binding | None, binding: Binding | None) -> None:
    """The stream that is about to be used spares a wait, but it may be of another device."""
    with contextlib.suppress(HalideError):
        if binding is not None and not binding.hooks:
            operate(Operation.device_free, mirror._id, binding)
    operate(Operation.device_free, mirror._id, Binding())


def locate(address: int) -> tuple[int, bool]:
    """The device that an address is on, or ON_HOST, and whether the memory is managed."""
    prepare_cuda()
    device, managed = json.loads(with_library_hooks(go.LocateAddress, address))
    return device, managed


def _new_lock() -> None:
    Memory._lock = threading.RLock()


_library.after_fork(_new_lock)
