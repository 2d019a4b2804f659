"""The half of Buffer that moves its elements to and from devices, and lends them to calls and other libraries."""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from halgo._buffers import geometry
from halgo._buffers.framework import DLPACK_CUDA, DLPACK_HOST, LEGACY_STREAM, Framework
from halgo._buffers.memory import Memory, host_block
from halgo._buffers.view import View
from halgo._calls.callpath import ON_HOST, Operation, prepare_cuda
from halgo._calls.context import JITUserContext
from halgo._calls.hooks import Binding
from halgo._calls.target import Target
from halgo._go.errors import HalideError, described, unsupported
from halgo._go.library import go
from halgo._types.element import BFLOAT16, element_bytes, numpy_dtype, typestr_of
from halgo._types.enums import DeviceAPI

_NOTHING_TO_LEND = None, None, None, 0


class Exchange(View):
    """Dirty flags and device memory belong to the memory, and so are shared by all the views of a Buffer."""

    def _allocated(self) -> Memory:
        self._defined_element()
        if self._memory is None:
            raise HalideError(f"Buffer {self.name()} has no memory; call allocate() first")
        return self._memory

    def _lend(
        self, subject: str, is_output: bool, wants_mirror: bool, binding: Binding | None
    ) -> tuple[object, Framework | None, Any, int]:
        """Gives the C call path what to keep alive, the framework and its array, and the ID of a Buffer in Go."""
        memory = self._memory
        if memory is None:
            if self._element is None:
                raise HalideError(f"Undefined buffer passed as {subject}; give it an array, or a type and sizes")
            return _NOTHING_TO_LEND
        memory.check_unchanged(subject)
        if memory.framework is None and memory.managed:
            borrowed = memory.borrowed(memory.address, memory.dims)
            return (memory, borrowed), None, None, borrowed._id
        if wants_mirror and memory.mirrors_itself and (binding is None or binding.chooses_nothing_of_cuda()):
            memory.device_malloc(binding or Binding())
        if is_output:
            memory.expect_write()
        return memory, memory.framework, memory.source, 0 if memory._mirror is None else memory.mirror_id()

    def has_device_allocation(self) -> bool:
        """Whether it is in device memory, or has a copy there."""
        return self._memory is not None and self._memory.mirror_state()[1] != ON_HOST

    def host_dirty(self) -> bool:
        """Whether the host's side is newer than the device's."""
        return self._memory is not None and self._memory.device == ON_HOST and self._memory.mirror_state()[2]

    def device_dirty(self) -> bool:
        """Whether the device's side is newer than the host's."""
        return self._memory is not None and self._memory.mirror_state()[3]

    def set_host_dirty(self, dirty: bool = True) -> None:
        """Must follow a write through another view of the host's side, if there is a copy on a device."""
        self._allocated().set_host_dirty(bool(dirty))

    def set_device_dirty(self, dirty: bool = True) -> None:
        """Must follow a write to the device's side that halgo did not make."""
        self._allocated().set_device_dirty(bool(dirty))

    def device_malloc(
        self,
        device_api: DeviceAPI | Target | None = None,
        target: Target | None = None,
        *,
        context: JITUserContext | None = None,
        stream: Any = None,
    ) -> int:
        """Gives the Buffer CUDA memory, which is filled when it is first needed."""
        _check_is_cuda(device_api)
        self._allocated().device_malloc(Binding(context, stream))
        return 0

    def copy_to_device(
        self,
        device_api: DeviceAPI | Target | None = None,
        target: Target | None = None,
        *,
        context: JITUserContext | None = None,
        stream: Any = None,
    ) -> int:
        """Gives the Buffer CUDA memory, and brings that up to date."""
        _check_is_cuda(device_api)
        self._allocated().copy_to_device(Binding(context, stream))
        return 0

    def copy_to_host(self, *, context: JITUserContext | None = None, stream: Any = None) -> int:
        """Brings the host's side up to date, and waits for that."""
        binding, memory = Binding(context, stream), self._memory
        if memory is not None and memory.device != ON_HOST:
            memory.device_sync(binding)
        elif memory is not None:
            memory.copy_to_host(binding)
            memory.prefers_device = False
        return 0

    def device_sync(self, *, context: JITUserContext | None = None, stream: Any = None) -> int:
        """Waits for the queued work that uses the Buffer."""
        binding = Binding(context, stream)
        if self._memory is not None:
            self._memory.device_sync(binding)
        return 0

    def device_free(self, *, context: JITUserContext | None = None, stream: Any = None) -> int:
        """Frees the copy on the device, with any changes that only it has. Borrowed device memory is left alone."""
        binding = Binding(context, stream)
        if self._memory is not None:
            self._memory.device_free(binding)
        return 0

    def device_deallocate(self) -> None:
        """`device_free`, with the default context."""
        self.device_free()

    def device_detach_native(self) -> int:
        """Lets go of borrowed device memory, which leaves the Buffer unallocated."""
        if self._memory is not None and self._memory.device != ON_HOST:
            self._place(self._defined_element(), self._dims, None, 0)
        return 0

    def _interface(self, address: int, read_only: bool) -> dict[str, Any]:
        element = self._defined_element()
        return {
            "version": 3,
            "data": (address, read_only),
            "typestr": typestr_of(element),
            "shape": tuple(dim[1] for dim in reversed(self._dims)),
            "strides": tuple(dim[2] * element_bytes(element) for dim in reversed(self._dims)),
        }

    def _stored(self, *, writing: bool = False, lasting: bool = False) -> Any:
        """The current elements as a NumPy array, in the type of `typestr_of`. For device memory it is a snapshot."""
        memory = self._allocated()
        if memory.framework is not None:
            memory.check_unchanged(f"Buffer {self.name()}")
        owner, address, read_only = memory.pinned() if lasting else memory, self._address, memory.read_only
        if writing and (read_only or (memory.device != ON_HOST and not memory.managed)):
            where = "read-only" if read_only else "in device memory"
            raise HalideError(f"Cannot write to Buffer {self.name()} from Python: it is {where}; write to a copy()")
        if memory.device == ON_HOST:
            memory.copy_to_host()
        elif memory.managed:
            prepare_cuda()  # a forked child has no such memory
            if memory.framework is not None:
                memory.device_sync(Binding())
        else:
            size = element_bytes(memory.element)
            lowest, count = geometry.reach(self._dims)
            owner, start = host_block(count * size, zeroed=False)
            address, read_only = start - lowest * size, True
            if count:
                memory.operate_in_place(Operation.download, self._address, self._dims, Binding(), address)
        if writing:
            memory.set_host_dirty(True)
            if memory.framework is not None and memory.framework.mark_written is not None:
                memory.framework.mark_written(memory.source)
        return np.asarray(types.SimpleNamespace(__array_interface__=self._interface(address, read_only), owner=owner))

    def numpy_view(self, reverse_axes: bool = True) -> Any:
        """A NumPy array on the host's side, brought up to date. Borrowed device memory gives a read-only copy."""
        array = self._stored(lasting=True)
        if self._element == BFLOAT16:
            array = array.view(numpy_dtype("bfloat16"))
        return array if reverse_axes else array.T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        # NumPy comes here when the buffer protocol has failed, and would otherwise make an array of one object.
        view, memory = self.numpy_view(), self._allocated()
        array = np.asarray(view, dtype)
        if copy is False and (array is not view or (memory.device != ON_HOST and not memory.managed)):
            raise ValueError(f"Buffer {self.name()} is in device memory or of another type, so it needs a copy")
        return array.copy() if copy else array

    def _shared_view(self) -> Any:
        """Serves the buffer protocol, whose consumers take it that nothing was copied."""
        memory = self._allocated()
        if memory.device != ON_HOST and not memory.managed:
            raise BufferError(f"Buffer {self.name()} is in device memory; use numpy.asarray or copy() for a copy")
        return self.numpy_view()

    def _device_side(self, memory: Memory, stream: int | None) -> tuple[int, int]:
        """The address and ordinal on the device, ready for work on stream if that is not None."""
        memory.check_unchanged(f"Buffer {self.name()}")
        if memory.device == ON_HOST:
            memory.copy_to_device(Binding())
        producer = memory.stream() if memory.device != ON_HOST else None
        if stream is not None and producer is None:
            memory.device_sync(Binding())
        elif stream is not None:
            prepare_cuda()
            go.OrderStreams(memory.device, producer, stream)
        shift, device, _, _ = memory.mirror_state()
        return self._address + shift, device

    def __dlpack_device__(self) -> tuple[int, int]:
        # Managed memory passes for plain device memory, since PyTorch refuses its own code.
        memory = self._allocated()
        _, device, host_dirty, _ = memory.mirror_state()
        on_device = memory.device != ON_HOST or (device != ON_HOST and memory.prefers_device and not host_dirty)
        return (DLPACK_CUDA, device) if on_device else (DLPACK_HOST, 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Exports the side that was used last, unless dl_device asks for the other."""
        memory = self._allocated()
        place = self.__dlpack_device__() if dl_device is None else (int(dl_device[0]), dl_device[1])
        versioned = max_version is not None and max_version[0] >= 1
        if place == (DLPACK_HOST, 0) and (copy or (memory.device != ON_HOST and not memory.managed)):
            if copy is False:
                raise BufferError("A Buffer in device memory cannot be exported to the host without a copy")
            return self.copy().__dlpack__(max_version=max_version)
        if memory.read_only and not versioned:
            raise BufferError("A read-only Buffer can be exported only to a consumer of DLPack 1.0 or later")
        if place == (DLPACK_HOST, 0):
            self._stored()
            return self._export_dlpack(memory.pinned(), place, versioned)
        if copy or place != (DLPACK_CUDA, memory.mirror_state()[1]):
            raise BufferError(
                f"Buffer {self.name()} cannot be {'copied' if copy else 'exported'} to the device {place}"
            )
        address, _ = self._device_side(memory, None if stream == -1 else stream or LEGACY_STREAM)
        on_device = View._of(memory.element, self._dims, memory, address)
        return on_device._export_dlpack(memory.lease(), place, versioned)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        memory = self._memory
        if memory is None or self._element == BFLOAT16 or not self.has_device_allocation():
            raise AttributeError("Only a Buffer with device memory, and not of bfloat16, has __cuda_array_interface__")
        stream = memory.stream() if memory.device != ON_HOST else None
        address, _ = self._device_side(memory, LEGACY_STREAM if stream is None else None)
        interface = self._interface(address if self.number_of_elements() else 0, memory.read_only)
        return {**interface, "stream": LEGACY_STREAM if stream == 0 else stream}


def _check_is_cuda(device_api: DeviceAPI | Target | None) -> None:
    if isinstance(device_api, DeviceAPI) and device_api not in (DeviceAPI.CUDA, DeviceAPI.Default_GPU):
        raise unsupported(f"{device_api} for a Buffer's device memory", "use DeviceAPI.CUDA")
    if not isinstance(device_api, DeviceAPI | Target | None):
        raise TypeError(
            f"incompatible function arguments: expected a DeviceAPI or a Target, not {described(device_api)}"
        )
