"""Settles which hooks a call has, and runs them when Go asks."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from halgo._callpath import HOOK_NAMES, connect, prepare_cuda
from halgo._context import CudaContext, JITUserContext, Task, as_address, stream_handle
from halgo._errors import HalideError
from halgo._handlers import Hook, JITHandlers, default_jit_handlers
from halgo._library import go

if TYPE_CHECKING:
    from halgo._frameworks import Framework

_BITS = {name: 1 << number for number, name in enumerate(HOOK_NAMES)}
_BUILT_IN = {name: getattr(JITUserContext, name) for name in HOOK_NAMES if hasattr(JITUserContext, name)}
_NO_HOOKS: Mapping[str, Hook] = {}
PROCESS_HOOKS = default_jit_handlers()._hooks


class _Running(threading.local):
    scope = 0  # Go's ID of the hook that this thread is in


_running = _Running()


def _own_hooks(context: JITUserContext) -> dict[str, Hook]:
    """The hooks that a context sets or overrides, with the context already bound."""
    hooks: dict[str, Hook] = {}
    attributes = vars(context)
    if type(context) not in (CudaContext, JITUserContext) or not _BUILT_IN.keys().isdisjoint(attributes):
        for name, built_in in _BUILT_IN.items():
            method = getattr(context, name)
            if getattr(method, "__func__", None) is not built_in:
                hooks[name] = method
    if "handlers" in attributes:
        if not isinstance(context.handlers, JITHandlers):
            raise HalideError(f"The context's handlers must be a halgo.JITHandlers, not {context.handlers!r}")
        hooks.update({name: partial(hook, context) for name, hook in context.handlers._hooks.copy().items()})
    return hooks


class Binding:
    """One call's own copy of its hooks, with its stream and the first exception that a hook raised.

    The C call path reads `options` and `error`, and calls `dispatch` and `take_error`.
    """

    __slots__ = ("__weakref__", "error", "hooks", "options", "scratch", "stream")

    def __init__(
        self,
        context: JITUserContext | None = None,
        stream: Any = None,
        pipeline_hooks: Mapping[str, Hook] = _NO_HOOKS,
    ) -> None:
        if not isinstance(context, JITUserContext | None):
            raise HalideError(
                f"context= takes a halgo.JITUserContext, not a {type(context).__name__}; "
                "for a raw CUcontext use halgo.CudaContext(context=handle)"
            )
        self.error: BaseException | None = None
        self.scratch: dict[int, Callable[[], object]] | None = None
        self.stream = stream  # as the caller gave it
        handle, cuda_context, device = context._handles if isinstance(context, CudaContext) else (None, 0, -1)
        hooks: dict[str, Hook] = {}
        if pipeline_hooks or PROCESS_HOOKS:
            context = JITUserContext() if context is None else context
            hooks = {name: partial(hook, context) for name, hook in {**PROCESS_HOOKS, **pipeline_hooks}.items()}
            # A CudaContext's handles stand for hooks of the call's own.
            if cuda_context:
                hooks.pop("cuda_acquire_context", None)
                hooks.pop("cuda_release_context", None)
            if handle is not None:
                hooks.pop("cuda_get_stream", None)
        if context is not None:
            hooks.update(_own_hooks(context))
        if stream is not None:
            handle = stream_handle(stream)
            hooks.pop("cuda_get_stream", None)
        elif isinstance(context, CudaContext) and "cuda_get_stream" not in hooks:
            self.stream = context.stream
        self.hooks = hooks
        self.options = _mask(hooks) if hooks else 0, cuda_context, handle is not None, handle or 0, device

    def chooses_context(self) -> bool:
        """Whether the caller supplies the CUDA context."""
        return self.options[1] != 0 or "cuda_acquire_context" in self.hooks

    def chooses_nothing_of_cuda(self) -> bool:
        """Whether the device, context, stream and device memory are all left to their defaults."""
        return self.options[1:] == (0, False, 0, -1) and not any(
            name.startswith(("cuda", "device")) for name in self.hooks
        )

    def default_to(self, device: int, stream: int | None) -> None:
        """Gives an operation that has no arrays the device and the stream that arrays would."""
        hooks, cuda_context, has_stream, handle, _ = self.options
        if stream is not None and not self.chooses_context() and not has_stream:
            has_stream, handle = True, stream
        self.options = hooks, cuda_context, has_stream, handle, device

    def take_error(self) -> BaseException:
        """The first exception that a hook raised, which is then forgotten."""
        error, self.error = self.error, None
        return HalideError("A hook failed") if error is None else error

    def dispatch(
        self, number: int, scope: int, first: int, second: int, text: str, framework: Framework | None, device: int
    ) -> int:
        """Runs one hook. Go also asks for those that print or allocate when the caller has not set them."""
        name = HOOK_NAMES[number]
        outer, _running.scope = _running.scope, scope
        try:
            hook = self.hooks.get(name)
            if hook is not None:
                return _result(name, hook(*self._arguments(name, scope, first, second, text)))
            if name == "print":
                JITUserContext().print(text)
                return 0
            return self._manage_scratch(name, first, second, framework, device)
        finally:
            _running.scope = outer

    def _arguments(self, name: str, scope: int, first: int, second: int, text: str) -> tuple[Any, ...]:
        match name:
            case "print" | "error" | "get_symbol" | "load_library":
                return (text,)
            case "trace":
                from halgo._tracing import parse_event

                return (parse_event(text),)
            case "do_par_for":
                return _Iterations(scope, self), _signed(first), second
            case "do_task":
                return _Iterations(scope, self), _signed(first)
            case "cuda_acquire_context":
                return (bool(first),)
            case "cuda_release_context":
                return ()
            case "device_malloc" | "device_free":
                return first, second
            case "get_library_symbol":
                return first, text
        return (first,)

    def _manage_scratch(self, name: str, first: int, stream: int, framework: Framework | None, device: int) -> int:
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
        return run_built_in(name, first, stream)


def _mask(hooks: Mapping[str, Hook]) -> int:
    return sum(map(_BITS.__getitem__, hooks))


def _signed(word: int) -> int:
    return word - (word >> 63 << 64)


def _result(name: str, value: Any) -> int:
    """Checks the form of what a hook returned. Go checks its value."""
    if name in ("get_symbol", "load_library", "get_library_symbol"):
        value = 0 if value is None else getattr(value, "_handle", value)  # that of a ctypes.CDLL
    elif name == "cuda_get_stream":
        try:
            return stream_handle(value)
        except HalideError as error:
            raise HalideError(f"The cuda_get_stream handler returned no stream: {error}") from None
    elif name not in ("malloc", "device_malloc", "cuda_acquire_context"):
        return 0
    address = as_address(value)
    if address is None:
        raise HalideError(f"The {name} handler returned {value!r}; it must return an address, as an integer")
    return address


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
    binding.hooks = {"do_task": lambda _, index: task(index)}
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
    _library_binding.hooks = default_jit_handlers()._library_hooks.copy()
    go.SetLibraryHooks(id(_library_binding), _mask(_library_binding.hooks))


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
