"""The memory that the views of a Buffer share, with its copy on a device."""

from __future__ import annotations

import contextlib
import operator
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from halgo._buffers.framework import LEGACY_STREAM, PER_THREAD_STREAM, Framework
from halgo._buffers.geometry import Dims, reach
from halgo._calls.callpath import ON_HOST, Operation, describe_array, operate, prepare_cuda
from halgo._calls.hooks import Binding, with_library_hooks
from halgo._go import library
from halgo._go.bridge import call, call_slow
from halgo._go.errors import HalideError
from halgo._go.handle import Handle
from halgo._go.library import go
from halgo._types.element import Element, element_bytes, type_of

_ALIGNMENT = 64

# A driver call from a finalizer could end a graph capture, so dropped device memory waits here for a safe moment.
_unfreed: list[Callable[[Binding | None], object]] = []
library.after_fork(_unfreed.clear)


def free_dropped(binding: Binding | None = None) -> None:
    """Frees the device memory of Buffers that no longer exist. binding is that of the work that comes next."""
    while _unfreed:
        try:
            free = _unfreed.pop()
        except IndexError:  # another thread took the last
            return
        free(binding)


def host_block(size: int, *, zeroed: bool) -> tuple[Any, int]:
    """The owner and the address of new host memory."""
    try:
        block = (np.zeros if zeroed else np.empty)(size + _ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise HalideError(f"Out of memory: could not allocate a Buffer of {size} bytes; use smaller sizes") from None
    return block, -(-describe_array(block, "")[2] // _ALIGNMENT) * _ALIGNMENT


def allocate_managed(size: int, binding: Binding) -> int:
    """The address of new managed memory."""
    if not 0 <= operator.index(size) < 1 << 63:
        raise HalideError(f"Cannot allocate {size} bytes of managed memory; the size is negative or far too large")
    prepare_cuda()
    free_dropped()
    return int(operate(Operation.malloc_managed, 0, binding, operator.index(size)))


class ManagedBlock:
    """Owns managed memory."""

    address = 0

    def __init__(self, size: int, binding: Binding) -> None:
        self._generation = library.generation
        self.address = allocate_managed(size, binding)

    def __del__(self, unfreed: list[Any] = _unfreed, library: Any = library) -> None:
        if self.address and self._generation == library.generation:
            unfreed.append(lambda _, address=self.address: go.FreeAddress(address))


class _Mirror:
    """Owns a Buffer in Go that has a copy on a device."""

    # Go frees the copy through the hooks that allocated it, so their Binding must outlive any failure to free it.
    _allocators: ClassVar[dict[int, tuple[Handle, Binding]]] = {}

    def __init__(self, buffer: Handle, binding: Binding) -> None:
        self.buffer, self.generation = buffer, library.generation
        self.leases: weakref.WeakSet[_Lease] = weakref.WeakSet()
        self._allocators[buffer._id] = buffer, binding
        operate(Operation.device_malloc, buffer._id, binding)

    def __del__(self, unfreed: list[Any] = _unfreed, library: Any = library, defer: Any = partial) -> None:
        if self.generation == library.generation and self.buffer._id in self._allocators:
            unfreed.append(defer(self._free_later, self.buffer))

    @staticmethod
    def _free_later(buffer: Handle, binding: Binding | None) -> None:
        # The stream that is about to be used spares a wait, but it may be of another device.
        if binding is not None and not binding.hooks:
            with contextlib.suppress(HalideError):
                return _free_copy(buffer, binding)
        return _free_copy(buffer, Binding())


def _free_copy(buffer: Handle, binding: Binding) -> None:
    operate(Operation.device_free, buffer._id, binding)
    _Mirror._allocators.pop(buffer._id, None)


class _Lease:
    def __init__(self, *owners: object) -> None:
        self._owners = owners


class Memory:
    """Host memory, device memory or managed memory, laid out as it was when it was first wrapped.

    Only host memory has a mirror: a copy on a device, whose dirty flags Go keeps.
    """

    device = ON_HOST
    read_only = False
    managed = False
    framework: Framework | None = None
    source: Any = None  # the framework's own array
    source_memory: Any = None  # from the framework's `memory_of`
    mirrors_itself = True  # when a pipeline runs on a GPU; false for an array that the caller never made a Buffer of
    prefers_device = False  # whether the mirror was the last side to be used
    host_dirty = False  # while there is no mirror
    words: tuple[memoryview, int] | None = None  # a flat view of it all, and its address

    _mirror: _Mirror | None = None
    _thread: threading.Thread | None = None  # that wrapped the source
    _may_be_stale = False  # on the host
    _lock = threading.RLock()

    def __init__(self, owner: object, address: int, element: Element, dims: Dims) -> None:
        self.owner, self.address, self.element, self.dims = owner, address, element, dims

    def come_from(self, framework: Framework, source: Any) -> None:
        """Notes the array that this is the memory of."""
        self.framework, self.source, self.source_memory = framework, source, framework.memory_of(source)
        self._thread = threading.current_thread()

    def check_unchanged(self, subject: str) -> None:
        """Refuses memory that its array has left."""
        if self.framework is not None:
            self.framework.check_unchanged(self.source, self.source_memory, self.address, subject)

    def pinned(self) -> object:
        """What a view of the host's side must keep, for the memory to stay where it is."""
        if self.framework is None or self.device != ON_HOST:
            return self
        return self, self.framework.pin(self.source_memory)

    def bytes_spanned(self) -> tuple[int, int]:
        """The lowest address and the number of bytes from there."""
        lowest, count = reach(self.dims)
        return self.address + lowest * element_bytes(self.element), count * element_bytes(self.element)

    def is_plain(self) -> bool:
        """Whether the host can use it with nothing to wait for and nobody to tell."""
        return self._mirror is None and self.framework is None and self.device == ON_HOST

    def mirror_id(self) -> int:
        """The ID of Go's Buffer, or 0 if there is no mirror."""
        if self._mirror is not None and self._mirror.generation != library.generation:
            if self._may_be_stale:
                prepare_cuda()  # which explains that a forked child cannot reach the results
            self._mirror = None
        return 0 if self._mirror is None else self._mirror.buffer._id

    def mirror_state(self) -> tuple[int, int, bool, bool]:
        """What to add to a host address to get the device's, the device, and the host's and device's dirty flags."""
        if not self.mirror_id():
            return 0, self.device, self.host_dirty, False
        address, device, host_dirty, device_dirty = call_slow("BufferState", self.mirror_id())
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
        mirror = _Mirror(self.borrowed(self.address, self.dims), binding)
        with self._lock:
            self._mirror = self._mirror or mirror  # another thread may have been quicker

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
        if self._mirror is not None and self.mirror_id():
            # If freeing fails, or has to wait for an export, dropping the mirror has it done later.
            mirror, self._mirror = self._mirror, None
            self._may_be_stale = self.prefers_device = self.host_dirty = False
            if not mirror.leases:
                _free_copy(mirror.buffer, binding)

    def lease(self) -> object:
        """An object that keeps the device's side allocated for as long as it lives, even past `device_free`."""
        lease = _Lease(self, self._mirror)
        if self._mirror is not None:
            self._mirror.leases.add(lease)
        return lease

    def operate_in_place(self, operation: int, address: int, dims: Dims, binding: Binding, host: int = 0) -> None:
        """Performs an operation on part of device memory, in the order of its framework's current stream."""
        prepare_cuda()
        part = self.borrowed(address, dims)
        operate(operation, part._id, binding, host)

    def stream(self) -> int | None:
        """The stream on which device memory's pending work is, if that is known."""
        if self.framework is None:
            return None
        stream = self.framework.stream_of(self.source, self.device)
        is_foreign = not self.framework.has_current_stream and threading.current_thread() is not self._thread
        # Another thread's own stream has no handle here, but the legacy stream is ordered with it.
        return LEGACY_STREAM if stream == PER_THREAD_STREAM and is_foreign else stream

    def borrowed(self, address: int, dims: Dims) -> Handle:
        """A Buffer in Go for part of this memory."""
        stream = None if self.device == ON_HOST else self.stream()
        place = self.device, self.managed, stream is not None, stream or 0
        return Handle._adopt(call("BorrowBuffer", type_of(self.element), dims, address, *place))


class Location(NamedTuple):
    """Where an address lies."""

    device: int  # ON_HOST for memory that no device can reach
    is_managed: bool
    is_pinned: bool  # it stays on the host, where the device reaches it


def locate(address: int) -> Location:
    """Finds an address, whoever allocated it."""
    prepare_cuda()
    return Location(*with_library_hooks(call_slow, "LocateAddress", address))


def _new_lock() -> None:
    Memory._lock = threading.RLock()


library.after_fork(_new_lock)
