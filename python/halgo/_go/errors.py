"""The exceptions that halgo raises."""

import reprlib
from typing import Any


class HalideError(Exception):
    """An invalid definition, schedule or argument, or a failure while a pipeline ran."""

    __module__ = "halgo"

    def _render_traceback_(self) -> list[str]:
        from halgo._display.tracebacks import traceback_lines

        return traceback_lines(self)


class ArgumentTypeError(HalideError, TypeError):
    """An argument of the wrong Python type."""


def check_type(value: object, kind: Any, expected: str) -> None:
    """Raises unless value is an instance of kind, which expected puts in words."""
    if not isinstance(value, kind):
        raise ArgumentTypeError(f"incompatible function arguments: expected {expected}, got {type(value).__name__}")


def described(value: object) -> str:
    """A value as a message shows it: only the type of anything that could hold an array's contents."""
    is_plain = value is None or isinstance(value, int | float | str)
    return reprlib.repr(value) if is_plain else f"an object of type {type(value).__name__}"


def unsupported(feature: str, remedy: str) -> HalideError:
    """The error for a part of Halide that halgo lacks."""
    return HalideError(f"halgo does not support {feature}: {remedy}")
