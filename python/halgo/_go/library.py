"""Loads the Go library on first use, and a fresh copy of it in a forked child.

The Go runtime does not survive `fork`: its threads are gone, and a call into it can hang. So the parent saves the
language's live objects just before each fork, and the child restores them, under the same IDs, in a copy of its own.
"""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import os
from _thread import RLock
from collections.abc import Callable
from types import ModuleType
from typing import Any

from halgo._go.errors import HalideError

_MODULE_NAME = "halgo._native"

generation = 0
"""The number of forks since the process that first loaded the library. IDs of compiled code last one generation."""

_lock = RLock()
_module: ModuleType | None = None
_saved_objects = ""
_fork_callbacks: list[Callable[[], None]] = []
_load_callbacks: list[Callable[[], None]] = []


class _Library:
    """The facade's functions and the hand-written C types, as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        module = _load()
        member = getattr(module, f"pybind_{name}", None) or getattr(module, name)
        setattr(self, name, member)
        return member


go = _Library()


def is_loaded() -> bool:
    """Whether this process has a working copy of the library yet."""
    return _module is not None


def after_fork(callback: Callable[[], None]) -> None:
    """Has callback run in each forked child, to drop what refers to the parent's library. It must not use `go`."""
    _fork_callbacks.append(callback)


def after_load(callback: Callable[[], None]) -> None:
    """Has callback run whenever a copy of the library has been loaded, to give it its settings."""
    _load_callbacks.append(callback)


def _load() -> ModuleType:
    global _module, _saved_objects
    with _lock:
        if _module is None:
            from halgo._go import resources

            resources.check_room_for_go()
            open_files = resources.limit_on_open_files()
            _module = _load_copy(_installed_path()) if generation else _load_file(_installed_path())
            _module.pybind_Settle(open_files, resources.spare_threads())
            if generation:
                saved, _saved_objects = _saved_objects, ""
                _restore_objects(_module, saved)
            for callback in _load_callbacks:
                callback()
        return _module


@functools.cache  # once a copy is loaded, the import system would answer with that
def _installed_path() -> str:
    spec = importlib.util.find_spec(_MODULE_NAME)
    if spec is None or spec.origin is None:
        raise ImportError("halgo's extension library is not built: run `pip install .` or `make ext`")
    return spec.origin


def _restore_objects(module: ModuleType, saved: str) -> None:
    try:
        module.pybind_RestoreObjects(saved, generation)
    except HalideError as error:
        raise HalideError(f"The Funcs and Exprs made before this process forked are lost: {error}") from None


def _load_file(path: str) -> ModuleType:
    loader = importlib.machinery.ExtensionFileLoader(_MODULE_NAME, path)
    return importlib.util.module_from_spec(importlib.machinery.ModuleSpec(_MODULE_NAME, loader, origin=path))


def _load_copy(path: str) -> ModuleType:
    """Loads the library from a new file, since the dynamic loader would hand back the inherited one."""
    try:
        return _write_and_load(path)
    except OSError as error:
        raise HalideError(
            f"A forked process needs its own copy of halgo's library, and making one failed: {error}"
        ) from None


def _write_and_load(path: str) -> ModuleType:
    import shutil
    import tempfile

    with open(path, "rb") as original:
        if hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"):
            with open(os.memfd_create("halgo"), "wb") as copy:
                shutil.copyfileobj(original, copy)
                copy.flush()
                # The loader also knows libraries by name, and an ancestor may have used this descriptor.
                return _load_file(f"/proc/self/fd/{'./' * generation}{copy.fileno()}")
        with tempfile.NamedTemporaryFile(prefix="halgo-", suffix=".so") as named_copy:
            shutil.copyfileobj(original, named_copy)
            named_copy.flush()
            return _load_file(named_copy.name)


def _before_fork() -> None:
    global _saved_objects
    _lock.acquire()
    if _module is not None:
        _module.pybind_BeginFork()
        _saved_objects = _module.pybind_SaveObjects()


def _after_fork_in_parent() -> None:
    global _saved_objects
    if _module is not None:
        _saved_objects = ""
        _module.pybind_EndFork()
    _lock.release()


def _after_fork_in_child() -> None:
    global _lock, _module, generation
    _lock = RLock()
    if _module is not None:
        generation += 1
        _module = None
        vars(go).clear()
    for callback in _fork_callbacks:
        callback()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
