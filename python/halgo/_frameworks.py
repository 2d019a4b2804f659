"""What halgo must know of the libraries that own arrays: their streams, allocators and bookkeeping.

None is imported here. A framework is met only through one of its arrays, and so is loaded already.
"""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from halgo import _library
from halgo._element import numpy_dtype
from halgo._errors import HalideError
from halgo._library import go

if TYPE_CHECKING:
    from halgo._hooks import Binding

Queue = tuple[int, int, int]
"""Where a call ran: a device, a CUcontext and a CUstream."""
Scratch = tuple[int, Callable[[], object]]
"""The address of device memory, and the function that frees it."""

DLPACK_HOST, DLPACK_CUDA, DLPACK_MANAGED = go.DL_CPU, go.DL_CUDA, go.DL_CUDA_MANAGED
_DLPACK_VERSION = go.DLPACK_MAJOR, go.DLPACK_MINOR
LEGACY_STREAM = 1
_NO_ORDERING = -1


class Framework:
    """Arrays with the buffer protocol, from any library. The C call path calls these methods."""

    has_current_stream = False

    def export(self, array: Any, subject: str) -> Any:
        """A memoryview, DLPack capsule or Buffer for the array, which keeps its memory alive."""
        try:
            return memoryview(array)
        except TypeError:
            raise HalideError(
                f"Cannot use {subject}: Object of type '{type(array).__name__}' is not an instance of 'buffer'; pass "
                "a halgo.Buffer, or an array with the buffer protocol, DLPack or __cuda_array_interface__"
            ) from None
        except (BufferError, ValueError) as error:
            raise _refusal(subject, error) from error

    def stream_of(self, array: Any, device: int) -> int | None:
        """The stream on which work on a device array may be pending."""
        return None

    def tracks(self, binding: Binding) -> bool:
        """Whether `after_launch` keeps an array from being recycled on the call's stream, so that none has to wait."""
        return False

    def after_launch(self, array: Any, owner: object, binding: Binding | None, queue: Queue) -> None:
        """Hears that work on a device array is queued."""

    def mark_written(self, arrays: tuple[Any, ...]) -> None:
        """Hears that arrays were outputs."""

    def check_unchanged(self, array: Any, address: int, subject: str) -> None:
        """Refuses an array whose memory has moved since a Buffer was made of it."""

    def allocate(self, size: int, device: int, stream: int, binding: Binding) -> Scratch | None:
        """Device memory for use on stream, or None if the framework cannot safely give any."""
        return None

    def empty(self, like: Any, shape: Sequence[int], dtype: str) -> Any:
        """A new, writable array on the device of like, or None if the framework has no such thing."""
        return None

    def adopt(self, buffer: Any) -> Any:
        """The framework's array for a Buffer that was made where `empty` gave none."""
        return buffer


def _refusal(subject: str, error: Exception) -> HalideError:
    return HalideError(f"Cannot use {subject}: its array could not be exported ({error})")


def _export_dlpack(array: Any, subject: str, stream: int | None) -> Any:
    keywords = {} if stream is None else {"stream": stream}
    try:
        try:
            return array.__dlpack__(**keywords, max_version=_DLPACK_VERSION)
        except TypeError:
            return array.__dlpack__(**keywords)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise _refusal(subject, error) from error


class _InFlight:
    """Keeps arrays alive until the work that uses them is done, where their framework would not wait for it.

    They are let go at the next such call, or at a full garbage collection.
    """

    def __init__(self) -> None:
        self._start()
        _library.after_fork(self._start)

    def _start(self) -> None:
        self._lock, self._process = threading.Lock(), os.getpid()
        self._held: list[tuple[int, object]] = []

    def hold(self, owner: object, queue: Queue) -> None:
        if self._on_collection not in gc.callbacks:
            gc.callbacks.append(self._on_collection)
        self.release_finished()
        _, context, stream = queue
        mark = go.MarkStream(context, stream)
        if mark:  # a stream that is being captured has none, and the graph's owner keeps its arrays
            self._held.append((mark, owner))

    def release_finished(self, *, wait: bool = False) -> None:
        finished = []  # dropped after the lock, since a deleter may do anything
        if self._lock.acquire(blocking=wait):
            try:
                while self._held and go.FinishMark(self._held[0][0], wait):
                    finished.append(self._held.pop(0))
            finally:
                self._lock.release()

    def _on_collection(self, phase: str, details: dict[str, int]) -> None:
        # A collection can come in a forked child before any fork handler, where entering Go would hang.
        if self._held and details["generation"] == 2 and not sys.is_finalizing() and os.getpid() == self._process:
            self.release_finished()


in_flight = _InFlight()


class _ArrayInterface(Framework):
    """Arrays that have only `__cuda_array_interface__`."""

    def export(self, array: Any, subject: str) -> Any:
        from halgo._buffer import from_cuda_array_interface

        interface = getattr(array, "__cuda_array_interface__", None)
        if interface is None:
            return super().export(array, subject)
        return from_cuda_array_interface(interface, array, subject)

    def stream_of(self, array: Any, device: int) -> int | None:
        stream: int | None = array.__cuda_array_interface__.get("stream")
        return stream


class _DLPack(Framework):
    """Arrays with `__dlpack__`, such as JAX's. They are asked to be ready on the legacy stream."""

    def export(self, array: Any, subject: str) -> Any:
        try:
            on_device = array.__dlpack_device__()[0] in (DLPACK_CUDA, DLPACK_MANAGED)
        except (AttributeError, BufferError, RuntimeError, TypeError) as error:
            raise _refusal(subject, error) from error
        return _export_dlpack(array, subject, LEGACY_STREAM if on_device else None)

    def stream_of(self, array: Any, device: int) -> int | None:
        return LEGACY_STREAM

    def after_launch(self, array: Any, owner: object, binding: Binding | None, queue: Queue) -> None:
        in_flight.hold((array, owner), queue)


class _Jax(_DLPack):
    def export(self, array: Any, subject: str) -> Any:
        from halgo._buffer import read_only_buffer

        return read_only_buffer(super().export(array, subject), subject)

    def adopt(self, buffer: Any) -> Any:
        return sys.modules["jax"].numpy.from_dlpack(buffer)


class _Capsule(Framework):
    """A DLPack capsule that was passed as it is."""

    def export(self, array: Any, subject: str) -> Any:
        return array


class _Torch(Framework):
    has_current_stream = True

    def __init__(self) -> None:
        from halgo._torch_fields import find_fields

        self.torch = sys.modules["torch"]
        self.fields = find_fields(self.torch)
        # The C function saves a Python call. Before PyTorch 2.5 it took one tensor.
        if tuple(map(int, self.torch.__version__.split(".")[:2])) >= (2, 5):
            self.mark_written = self.torch._C._increment_version  # type: ignore[method-assign]

    def check_lazy_flags(self, tensor: Any, subject: str) -> None:
        if tensor.is_neg() or tensor.is_conj():
            raise HalideError(
                f"Cannot use {subject}: the tensor is a negated or conjugate view, whose memory does not hold its "
                "values; pass tensor.resolve_conj().resolve_neg()"
            )
        if tensor.requires_grad and self.torch.is_grad_enabled():
            raise HalideError(
                f"Cannot use {subject}: the tensor requires grad, and autograd would not see this call; pass "
                "tensor.detach(), or call under torch.no_grad()"
            )

    def export(self, array: Any, subject: str) -> Any:
        with self.torch.cuda.device(array.device) if array.is_cuda else contextlib.nullcontext():
            return _export_dlpack(array.detach(), subject, _NO_ORDERING if array.is_cuda else None)

    def stream_of(self, array: Any, device: int) -> int | None:
        return int(self.torch._C._cuda_getCurrentRawStream(device))

    def tracks(self, binding: Binding) -> bool:
        # PyTorch will use a recorded stream when the tensor is freed. A raw handle may be destroyed by then.
        return isinstance(binding.stream, self.torch.cuda.Stream)

    def after_launch(self, array: Any, owner: object, binding: Binding | None, queue: Queue) -> None:
        if binding is not None and self.tracks(binding):
            array.record_stream(binding.stream)

    def mark_written(self, arrays: tuple[Any, ...]) -> None:
        for tensor in arrays:
            self.torch.autograd.graph.increment_version(tensor)

    def check_unchanged(self, array: Any, address: int, subject: str) -> None:
        if array.data_ptr() != address:
            raise HalideError(f"Cannot use {subject}: its tensor was resized after the Buffer was made; wrap it again")

    def allocate(self, size: int, device: int, stream: int, binding: Binding) -> Scratch | None:
        native = self.torch._C
        if stream != native._cuda_getCurrentRawStream(device) and not self.tracks(binding):
            return None
        if native._cuda_getDevice() == device:
            address = native._cuda_cudaCachingAllocator_raw_alloc(size, stream)
        else:
            address = self.torch.cuda.caching_allocator_alloc(size, device, stream)
        return address, partial(native._cuda_cudaCachingAllocator_raw_delete, address)

    def empty(self, like: Any, shape: Sequence[int], dtype: str) -> Any:
        return self.torch.empty(shape, dtype=getattr(self.torch, dtype), device=like.device)


class _CuPy(Framework):
    has_current_stream = True

    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def export(self, array: Any, subject: str) -> Any:
        return _export_dlpack(array, subject, _NO_ORDERING)

    def stream_of(self, array: Any, device: int) -> int | None:
        return int(self.cupy.cuda.get_current_stream(device).ptr)

    def allocate(self, size: int, device: int, stream: int, binding: Binding) -> Scratch | None:
        cuda = self.cupy.cuda
        owner = binding.stream if isinstance(binding.stream, cuda.Stream) else cuda.get_current_stream(device)
        # CuPy's pool would hand out memory again that a captured graph still uses.
        if owner.ptr != stream or (stream > LEGACY_STREAM and owner.is_capturing()):
            return None
        with cuda.Device(device), owner:
            block = [cuda.alloc(size)]
        return block[0].ptr, block.clear

    def empty(self, like: Any, shape: Sequence[int], dtype: str) -> Any:
        with like.device:
            return self.cupy.empty(shape, numpy_dtype(dtype))


_BY_CLASS = {"torch._C.TensorBase": _Torch, "cupy.ndarray": _CuPy, "builtins.PyCapsule": _Capsule}
_instances: dict[type[Framework], Framework] = {}  # C holds no references to them


def _instance(kind: type[Framework]) -> Framework:
    return _instances.get(kind) or _instances.setdefault(kind, kind())


@cache
def framework_of(array_type: type) -> Framework:
    """The Framework for a type of array other than NumPy's."""
    names = [f"{base.__module__}.{base.__name__}" for base in array_type.__mro__]
    for name in names:
        if name in _BY_CLASS:
            return _instance(_BY_CLASS[name])
    if hasattr(array_type, "__dlpack__"):
        return _instance(_Jax if names[0].startswith("jax") else _DLPack)
    return _instance(_ArrayInterface)
