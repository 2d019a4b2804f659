"""Halide's functions and classes that halgo lacks. Using one raises an error that names it."""

from __future__ import annotations

from typing import NoReturn

from halgo._go.errors import ahead_of_time, unsupported

__all__ = [
    "Module",
    "compile_standalone_runtime",
    "install_dir",
    "link_modules",
    "main",
    "user_context_value",
]


def user_context_value(*args: object, **kwargs: object) -> NoReturn:
    """Not supported: keep per-call state on a JITUserContext."""
    raise unsupported("user_context_value", "keep per-call state on a JITUserContext")


Module = ahead_of_time("Module")
compile_standalone_runtime = ahead_of_time("compile_standalone_runtime")
install_dir = ahead_of_time("install_dir")
link_modules = ahead_of_time("link_modules")
main = ahead_of_time("main")
