"""What the call path asks of any framework."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from halgo._go.errors import HalideError
from halgo._go.library import go

if TYPE_CHECKING:
    from halgo._calls.hooks import Binding

Queue = tuple[int, int, int]
"""Where a call ran: a device, a CUcontext and a CUstream."""
Scratch = tuple[int, Callable[[], object]]
"""The address of device memory, and the function that frees it."""

Allocator = Callable[[tuple[int, ...], tuple[int, ...]], Any]
"""Gives a new array from a shape, and from the strides that make it dense. Both are in NumPy's order."""
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
DLPACK_HOST, DLPACK_CUDA, DLPACK_MANAGED = go.DL_CPU, go.DL_CUDA, go.DL_CUDA_MANAGED


class Framework:
    """Arrays with the buffer protocol, from any library. The C call path calls these methods."""

    has_current_stream = False
    mark_written: Callable[[Any], object] | None = None
    """Hears that an array was an output."""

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
            raise refusal(subject, error) from error

    def stream_of(self, array: Any, device: int) -> int | None:
        """The stream on which work on a device array may be pending."""
        return None

    def tracks(self, binding: Binding) -> bool:
        """Whether `after_launch` keeps an array from being recycled on the call's stream, so that none has to wait."""
        return False

    def after_launch(self, array: Any, owner: object, binding: Binding | None, queue: Queue) -> None:
        """Hears that work on a device array is queued."""

    def memory_of(self, array: Any) -> Any:
        """What keeps an array's present memory alive, where the array itself may move on to other memory."""
        return None

    def check_unchanged(self, array: Any, memory: Any, address: int, subject: str) -> None:
        """Refuses an array that has left the memory that `memory_of` gave."""

    def pin(self, memory: Any) -> object:
        """Keeps host memory from `memory_of` at its address while the result lives, for a view that cannot check."""
        return None

    def allocate(self, size: int, device: int, stream: int, binding: Binding) -> Scratch | None:
        """Device memory for use on stream, or None if the framework cannot safely give any."""
        return None

    def allocator(self, device: int, dtype: str) -> Allocator | None:
        """What makes new, writable arrays on a device, or None if the framework has no such thing."""
        return None

    def adopt(self, buffer: Any) -> Any:
        """The framework's array for a Buffer that was made where there was no allocator."""
        return buffer


def refusal(subject: str, error: Exception) -> HalideError:
    return HalideError(f"Cannot use {subject}: its array could not be exported ({error})")
