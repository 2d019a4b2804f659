"""What a caller brings to a call: hooks, a CUDA context and a stream."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from halgo._calls.handlers import JITHandlers
from halgo._go.errors import HalideError, described
from halgo._go.extensions import extensions

if TYPE_CHECKING:
    from halgo._calls.tracing import TraceEvent

Task = Callable[[int], None]
CURRENT_DEVICE = "cuda"  # as in PyTorch

# These classes' attributes need no checks, and are quicker than the protocol.
_HANDLE_ATTRIBUTES = {"torch.cuda.streams.Stream": "cuda_stream", "cupy.cuda.stream.Stream": "ptr"}


class JITUserContext:
    """The hooks of a call, passed as `context=`. Override any of them; `super()` runs the built-in one.

    halgo only reads a context, so one can serve many calls and threads at once. An exception from a hook ends the call,
    and is raised from it. The CUDA hooks run on the calling thread; the others may run on any.
    """

    @cached_property
    def handlers(self) -> JITHandlers:
        """Hooks as plain functions, which outrank this object's methods."""
        return JITHandlers()

    def print(self, message: str) -> None:
        """Receives the text of `halgo.print`, and of the default `trace`. By default it goes to `sys.stdout`."""
        if sys.stdout is not None:
            sys.stdout.write(message)

    def error(self, message: str) -> None:
        """Hears why the call has failed. The call raises `HalideError` afterwards."""

    def trace(self, event: TraceEvent) -> None:
        """Receives the events of traced Funcs. By default they go to the call's `print` hook."""
        _built_in("trace", text=str(event))

    def malloc(self, size: int) -> int:
        """Returns the address of host memory for an intermediate Func, aligned to 32 bytes."""
        return _built_in("malloc", size)

    def free(self, address: int) -> None:
        """Frees what `malloc` returned."""
        _built_in("free", address)

    def do_par_for(self, task: Task, min: int, extent: int) -> None:
        """Calls `task(i)` once for each i from min up to min + extent, on any threads, and waits for them all."""
        extensions.run_on_pool(task, min, extent)

    def do_task(self, task: Task, index: int) -> None:
        """Calls `task(index)`: one iteration of a parallel loop."""
        task(index)

    def cuda_acquire_context(self, create: bool) -> int:
        """Returns the CUcontext to run in. By default that is the stream's, or the primary one of the device."""
        return _built_in("cuda_acquire_context", bool(create))

    def cuda_release_context(self) -> None:
        """Follows each `cuda_acquire_context`, even one that raised."""

    def cuda_get_stream(self, cuda_context: int) -> int:
        """Returns the CUstream to run on. By default that is the current stream of the arrays' framework."""
        return _built_in("cuda_get_stream", cuda_context)

    def device_malloc(self, size: int, stream: int) -> int:
        """Returns the address of device memory, aligned to 32 bytes, for work that is queued on stream from now on."""
        return _built_in("device_malloc", size, stream)

    def device_free(self, address: int, stream: int) -> None:
        """Frees what `device_malloc` returned. Work already queued on stream may still be using it."""
        _built_in("device_free", address, stream)


def _built_in(hook: str, first: int = 0, second: int = 0, text: str = "") -> int:
    return int(extensions.run_built_in(hook, first, second, text))


class CudaContext(JITUserContext):
    """A context that names a stream, a CUcontext or a device, and calls no Python to supply them.

    Each may be a raw handle or a framework's object, which is kept alive. What is None takes its default.
    """

    # A subclass need not call __init__.
    _given: tuple[Any, Any, Any] = (None, None, None)
    _handles: tuple[int | None, int, int] = (None, 0, -1)

    def __init__(self, stream: Any = None, context: Any = None, device: Any = None) -> None:
        self._given = stream, context, device
        self._handles = (
            None if stream is None else stream_handle(stream),
            0 if context is None else context_handle(context),
            -1 if device is None or str(device) == CURRENT_DEVICE else device_ordinal(device),
        )

    @property
    def stream(self) -> Any:
        """The stream, as it was given."""
        return self._given[0]

    @property
    def context(self) -> Any:
        """The CUDA context, as it was given."""
        return self._given[1]

    @property
    def device(self) -> Any:
        """The device, as it was given."""
        return self._given[2]

    def __repr__(self) -> str:
        return f"halgo.CudaContext(stream={self.stream!r}, context={self.context!r}, device={self.device!r})"


def as_address(value: Any) -> int | None:
    """The address that an integer, a ctypes pointer or one of cuda-python's handles stands for; otherwise None."""
    if type(value).__name__ == "c_void_p":
        return value.value or 0
    is_integer = hasattr(value, "__int__") and (hasattr(value, "__index__") or not hasattr(value, "__float__"))
    if isinstance(value, bool) or not is_integer:
        return None
    return int(value) if 0 <= int(value) < 1 << 64 else None


@lru_cache(maxsize=32)
def stream_reader(stream_type: type) -> Callable[[Any], int]:
    """The function that gives the CUstream of a framework's stream, or of a raw handle."""
    name = f"{stream_type.__module__}.{stream_type.__name__}"
    if name in _HANDLE_ATTRIBUTES:
        return operator.attrgetter(_HANDLE_ATTRIBUTES[name])
    return _read_accelerator_stream if name == "torch.Stream" else _read_stream


def stream_handle(stream: Any) -> int:
    """The CUstream of a framework's stream, or of a raw handle."""
    stream_type: type = type(stream)
    return stream_reader(stream_type)(stream)


def _read_accelerator_stream(stream: Any) -> int:
    if stream.device.type != "cuda":
        raise HalideError(f"{stream!r} is not a CUDA stream; make one with torch.Stream(device='cuda')")
    return int(stream.native_handle)


def _read_stream(stream: Any) -> int:
    if type(stream) is int and 0 <= stream < 1 << 64:
        return stream
    protocol = getattr(stream, "__cuda_stream__", None)
    if protocol is None:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    else:
        match protocol() if callable(protocol) else protocol:
            case (0, handle):
                pass
            case other:
                raise HalideError(f"The stream's __cuda_stream__ gave {other!r} where (0, handle) is expected")
    address = as_address(handle)
    if address is None:
        raise HalideError(
            f"{described(stream)} is not a CUDA stream; pass a PyTorch or CuPy stream, an object with __cuda_stream__, "
            "or an integer handle"
        )
    return address


def context_handle(context: Any) -> int:
    """The CUcontext of a framework's context, or of a raw handle."""
    address = as_address(getattr(context, "handle", context))
    if not address:
        raise HalideError(f"{described(context)} is not a CUDA context; pass a CUcontext handle, as an integer")
    return address


def device_ordinal(device: Any) -> int:
    """The number of a CUDA device, given as that, as a string such as "cuda:1", or as a framework's object."""
    kind, _, index = str(device).partition(":")
    if kind == "cuda" and index.isdecimal():
        return int(index)
    try:
        ordinal = operator.index(getattr(device, "device_id", getattr(device, "id", device)))
    except TypeError:
        ordinal = -1
    if not 0 <= ordinal < 1 << 31:
        raise HalideError(f"{described(device)} is not a CUDA device; pass its number, counting from 0")
    return ordinal
