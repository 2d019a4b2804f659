"""Settles which hooks a call has, and runs them when Go asks."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from halgo._calls.callpath import HOOK_NAMES, Binder, connect, cuda_is_inherited, prepare_cuda, send_settings
from halgo._calls.context import JITUserContext, Task, as_address, stream_reader
from halgo._calls.handlers import Hook, JITHandlers, default_jit_handlers
from halgo._go.errors import HalideError, described
from halgo._go.library import go

if TYPE_CHECKING:
    from halgo._buffers.framework import Framework

# C reads these three.
BITS = {name: 1 << number for number, name in enumerate(HOOK_NAMES)}
BUILT_IN = {name: getattr(JITUserContext, name) for name in HOOK_NAMES if hasattr(JITUserContext, name)}
PROCESS_HOOKS = default_jit_handlers()._hooks
_WITHOUT_HOOK: dict[str, Callable[[str], None]] = {
    "print": JITUserContext().print,
    "before_compile": lambda _: send_settings(),
}


class _Running(threading.local):
    scope = 0  # Go's ID of the hook that this thread is in


_running = _Running()


class Binding(Binder):  # type: ignore[misc]
    """One call's own copy of its hooks, with its stream and the first exception that a hook raised.

    `Binding(context, stream, pipeline_hooks)` is made in C, which takes the context's methods and handles.
    """

    if not TYPE_CHECKING:  # mypy would take the fields below to be missing
        __slots__ = ()

    hooks: dict[str, Hook]
    stream: Any  # as the caller gave it
    error: BaseException | None
    scratch: dict[int, Callable[[], object]] | None  # what frees each block from a framework
    cuda_context: int
    has_stream: bool
    stream_handle: int
    device: int

    def add_handlers(self, context: JITUserContext | None, pipeline_hooks: Mapping[str, Hook] | None) -> None:
        """Puts the context's handlers above its methods, and those of the pipeline and the process below."""
        context = JITUserContext() if context is None else context
        shared = {**PROCESS_HOOKS, **(pipeline_hooks or {})}
        # A CudaContext's handles stand for hooks of the call's own.
        if self.cuda_context:
            shared.pop("cuda_acquire_context", None)
            shared.pop("cuda_release_context", None)
        if self.has_stream:
            shared.pop("cuda_get_stream", None)
        for name, hook in shared.items():
            self.hooks.setdefault(name, partial(hook, context))
        if "handlers" in vars(context):
            if not isinstance(context.handlers, JITHandlers):
                raise HalideError(f"The context's handlers must be a JITHandlers, not {described(context.handlers)}")
            self.hooks.update({name: partial(hook, context) for name, hook in context.handlers._hooks.copy().items()})

    def chooses_context(self) -> bool:
        """Whether the caller supplies the CUDA context."""
        return self.cuda_context != 0 or "cuda_acquire_context" in self.hooks

    def chooses_nothing_of_cuda(self) -> bool:
        """Whether the device, context, stream and device memory are all left to their defaults."""
        chooses_place = self.cuda_context != 0 or self.has_stream or self.device >= 0
        return not chooses_place and not any(name.startswith(("cuda", "device")) for name in self.hooks)

    def default_to(self, device: int, stream: int | None) -> None:
        """Gives an operation that has no arrays the device and the stream that arrays would."""
        if stream is not None and not self.chooses_context() and not self.has_stream:
            self.has_stream, self.stream_handle = True, stream
        self.device = device

    def take_error(self) -> BaseException:
        """The first exception that a hook raised, which is then forgotten."""
        error, self.error = self.error, None
        return HalideError("A hook failed") if error is None else error

    def dispatch(
        self, number: int, scope: int, first: int, second: int, text: str, framework: Framework | None, device: int
    ) -> int:
        """Runs one hook. Where the caller has set none, Go still asks Python to print, to allocate and for settings."""
        name = HOOK_NAMES[number]
        hook = self.hooks.get(name)
        if hook is None:
            if name in _WITHOUT_HOOK:
                _WITHOUT_HOOK[name](text)
                return 0
            return self._manage_scratch(name, scope, first, second, framework, device)
        outer, _running.scope = _running.scope, scope
        try:
            return _RESULTS.get(name, _nothing)(name, hook(*self._arguments(name, scope, first, second, text)))
        finally:
            _running.scope = outer

    def _arguments(self, name: str, scope: int, first: int, second: int, text: str) -> tuple[Any, ...]:
        match name:
            case "cuda_get_stream" | "malloc" | "free":
                return (first,)
            case "device_malloc" | "device_free":
                return first, second
            case "print" | "error" | "get_symbol" | "load_library":
                return (text,)
            case "trace":
                from halgo._calls.tracing import parse_event

                return (parse_event(text),)
            case "do_par_for":
                return _Iterations(scope, self), _signed(first), second
            case "do_task":
                return _Iterations(scope, self), _signed(first)
            case "cuda_acquire_context":
                return (bool(first),)
            case "cuda_release_context":
                return ()
        return first, text

    def _manage_scratch(
        self, name: str, scope: int, first: int, stream: int, framework: Framework | None, device: int
    ) -> int:
        """Takes device memory from the arrays' framework where that is safe, and otherwise from halgo's pool."""
        if self.scratch is None:
            self.scratch = {}
        if name == "device_free" and first in self.scratch:
            self.scratch.pop(first)()
            return 0
        if name == "device_malloc" and framework is not None and not self.chooses_context():
            block = framework.allocate(first, device, stream, self)
            if block is not None:
                address, self.scratch[address] = block
                return address
        return int(go.RunDefaultHook(scope, HOOK_NAMES.index(name), first, stream))


def _signed(word: int) -> int:
    return word - (word >> 63 << 64)


def _nothing(name: str, value: Any) -> int:
    return 0


def _address(name: str, value: Any) -> int:
    address = as_address(value)
    if address is None:
        raise HalideError(f"The {name} handler returned {described(value)}; it must return an address, as an integer")
    return address


def _stream(name: str, value: Any) -> int:
    try:
        return stream_reader(type(value))(value)  # type: ignore[arg-type]
    except HalideError as error:
        raise HalideError(f"The {name} handler returned no stream: {error}") from None


def _library_handle(name: str, value: Any) -> int:
    return _address(name, 0 if value is None else getattr(value, "_handle", value))  # that of a ctypes.CDLL


# These check the form of what a hook returned. Go checks its value.
_RESULTS: dict[str, Callable[[str, Any], int]] = {
    "cuda_get_stream": _stream,
    **dict.fromkeys(["malloc", "device_malloc", "cuda_acquire_context"], _address),
    **dict.fromkeys(["get_symbol", "load_library", "get_library_symbol"], _library_handle),
}


class _Iterations:
    """The `task` that a do_par_for or do_task hook is given."""

    __slots__ = ("binding", "scope")

    def __init__(self, scope: int, binding: Binding) -> None:
        self.scope, self.binding = scope, binding

    def __call__(self, index: int) -> None:
        _raising_first_error(self.binding, go.RunTask, self.scope, _word(operator.index(index), 32, signed=True))


def _word(value: int, bits: int = 64, *, signed: bool = False) -> int:
    """gopy would wrap a number that is out of range."""
    lowest = -(1 << bits - 1) if signed else 0
    if not lowest <= value < lowest + (1 << bits):
        raise HalideError(f"{value} is out of range for {'a signed' if signed else 'an unsigned'} {bits}-bit number")
    return value


def _raising_first_error(binding: Binding, function: Callable[..., Any], *args: object) -> Any:
    """Calls into Go, and raises a hook's own exception in place of Go's word that one failed."""
    try:
        return function(*args)
    except HalideError:
        if binding.error is None:
            raise
    raise binding.error


def run_on_pool(task: Task, first: int, extent: int) -> None:
    """The built-in do_par_for."""
    bounds = [_word(operator.index(bound), 32, signed=True) for bound in (first, extent)]
    if isinstance(task, _Iterations):
        _raising_first_error(task.binding, go.RunTasksOnPool, task.scope, *bounds)
        return
    connect()
    binding = Binding()
    binding.hooks["do_task"] = lambda _, index: task(index)
    _raising_first_error(binding, go.RunHookOnPool, id(binding), *bounds)


def run_built_in(name: str, first: int = 0, second: int = 0, text: str = "") -> int:
    """Runs Go's default for a hook, as part of the call whose hook this thread is in, if any."""
    scope = _running.scope
    if name == "trace" and not scope:
        JITUserContext().print(f"{text}\n")
        return 0
    if not scope and name.startswith(("cuda", "device")):
        prepare_cuda()
    words = [_word(operator.index(value)) for value in (first, second)]
    return int(with_library_hooks(go.RunDefaultHook, scope, HOOK_NAMES.index(name), *words))


_library_binding = Binding()


def send_library_hooks() -> None:
    """Tells Go which of the hooks that find libraries are set."""
    hooks = default_jit_handlers()._library_hooks.copy()
    _library_binding.hooks.clear()
    _library_binding.hooks.update(hooks)
    go.SetLibraryHooks(id(_library_binding), sum(BITS[name] for name in hooks))


def with_library_hooks(function: Callable[..., Any], *args: object) -> Any:
    """Calls a function of the facade that may load the driver, and raises the exception of a hook that it ran."""
    try:
        result = function(*args)
    except HalideError:
        if _library_binding.error is None:
            raise
    if _library_binding.error is not None:
        raise _library_binding.take_error()
    return result


def cuda_is_available() -> bool:
    if cuda_is_inherited():
        return False
    prepare_cuda()
    return bool(with_library_hooks(go.CUDAIsAvailable))
