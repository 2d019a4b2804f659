"""Halide's functions and classes that halgo lacks. Using one raises an error that names it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from halgo._go.errors import HalideError, unsupported

__all__ = [
    "Module",
    "compile_standalone_runtime",
    "install_dir",
    "link_modules",
    "main",
    "user_context_value",
]


def jit_only(feature: str) -> HalideError:
    """The error for a part of Halide that writes compiled code to files."""
    return unsupported(f"{feature} (ahead-of-time compilation)", "it compiles just in time, so use compile_to_callable")


def ahead_of_time(name: str) -> Callable[..., NoReturn]:
    """A stand-in for a function that does so."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        """Not supported: halgo compiles just in time."""
        raise jit_only(name)

    refuse.__name__ = refuse.__qualname__ = name
    return refuse


def user_context_value(*args: object, **kwargs: object) -> NoReturn:
    """Not supported: keep per-call state on a JITUserContext."""
    raise unsupported("user_context_value", "keep per-call state on a JITUserContext")


Module = ahead_of_time("Module")
compile_standalone_runtime = ahead_of_time("compile_standalone_runtime")
install_dir = ahead_of_time("install_dir")
link_modules = ahead_of_time("link_modules")
main = ahead_of_time("main")
