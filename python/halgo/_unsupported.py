"""Halide's free functions and classes that halgo lacks. Using one raises an error that names it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from halgo._errors import unsupported
from halgo._pipeline import ahead_of_time

__all__ = [
    "Module",
    "compile_standalone_runtime",
    "install_dir",
    "link_modules",
    "main",
    "user_context_value",
]


def _lacking(name: str, remedy: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise unsupported(name, remedy)

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Not supported: {remedy}."
    return refuse


Module = ahead_of_time("Module")
compile_standalone_runtime = ahead_of_time("compile_standalone_runtime")
install_dir = ahead_of_time("install_dir")
link_modules = ahead_of_time("link_modules")
main = ahead_of_time("main")

user_context_value = _lacking("user_context_value", "keep per-call state on a JITUserContext")
