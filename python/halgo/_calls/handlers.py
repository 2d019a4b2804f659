"""Hooks as plain functions, for a call, a pipeline or the process."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self, overload

from halgo._go.extensions import extensions
from halgo._go.library import is_loaded

Hook = Callable[..., Any]


class _Slot:
    """The attribute `custom_NAME`, which is kept under NAME in one of the owner's dictionaries while it is set."""

    def __init__(self, table: str = "_hooks") -> None:
        self._table = table

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name.removeprefix("custom_")

    @overload
    def __get__(self, handlers: None, owner: type) -> Self: ...
    @overload
    def __get__(self, handlers: JITHandlers, owner: type) -> Hook | None: ...
    def __get__(self, handlers: JITHandlers | None, owner: type) -> Any:
        return self if handlers is None else getattr(handlers, self._table).get(self._name)

    def __set__(self, handlers: JITHandlers, hook: Hook | None) -> None:
        if hook is None:
            getattr(handlers, self._table).pop(self._name, None)
        elif callable(hook):
            getattr(handlers, self._table)[self._name] = hook
        else:
            raise TypeError(f"custom_{self._name} must be a function or None, not a {type(hook).__name__}")
        handlers._changed()


class JITHandlers:
    """The hooks of a `JITUserContext` as functions, each of which takes the call's context before its arguments.

    Each is an attribute named for its hook: `custom_print`, `custom_malloc` and so on.
    A hook that is None is left to the next level: the call's context, the pipeline, the process, the built-in one.
    A change holds from the next call.
    """

    __slots__ = ("_hooks",)

    custom_print = _Slot()
    custom_error = _Slot()
    custom_trace = _Slot()
    custom_malloc = _Slot()
    custom_free = _Slot()
    custom_do_par_for = _Slot()
    custom_do_task = _Slot()
    custom_cuda_acquire_context = _Slot()
    custom_cuda_release_context = _Slot()
    custom_cuda_get_stream = _Slot()
    custom_device_malloc = _Slot()
    custom_device_free = _Slot()

    def __init__(self, **hooks: Hook | None) -> None:
        self._hooks: dict[str, Hook] = {}  # Callables hold this very dictionary
        for name, hook in hooks.items():
            setattr(self, name, hook)

    def reset(self) -> None:
        """Removes every hook."""
        self._hooks.clear()

    def _changed(self) -> None:
        pass

    def __repr__(self) -> str:
        return f"<halgo.JITHandlers {sorted(self._hooks)}>"


class ProcessHandlers(JITHandlers):
    """The hooks of the whole process. Three more, which take no context, find the CUDA driver and NVRTC.

    `custom_get_symbol(name)` is asked first for each function. Where it gives 0 or None, the function comes from
    `custom_get_library_symbol(custom_load_library(library_name), name)`. A library that is already loaded stays.
    """

    __slots__ = ("_library_hooks",)

    custom_get_symbol = _Slot("_library_hooks")
    custom_load_library = _Slot("_library_hooks")
    custom_get_library_symbol = _Slot("_library_hooks")

    def __init__(self) -> None:
        self._library_hooks: dict[str, Hook] = {}
        super().__init__()

    def reset(self) -> None:
        """Removes every hook."""
        super().reset()
        self._library_hooks.clear()
        self._changed()

    def _changed(self) -> None:
        if is_loaded():
            extensions.send_library_hooks()


_process_handlers = ProcessHandlers()


def default_jit_handlers() -> ProcessHandlers:
    """The hooks of every call whose context and pipeline do not have their own."""
    return _process_handlers
