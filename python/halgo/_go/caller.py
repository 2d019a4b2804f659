"""Finds the user's line, for messages."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import FrameType

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def is_internal(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE)


def user_frame(is_skipped: Callable[[FrameType], bool] = is_internal) -> tuple[FrameType, int]:
    """The innermost frame outside halgo, with the `stacklevel` at which the caller would warn there."""
    frame, level = sys._getframe(1), 1
    while is_skipped(frame) and frame.f_back is not None:
        frame, level = frame.f_back, level + 1
    return frame, level


def user_call() -> object:
    """Identifies the running call of the user's function, without keeping its variables alive."""
    frame, _ = user_frame()
    return id(frame), frame.f_code


def user_line(is_skipped: Callable[[FrameType], bool] = is_internal) -> str:
    """The file:line that the user's code is at. A notebook's cell is named as its tracebacks name it."""
    frame, _ = user_frame(is_skipped)
    file = frame.f_code.co_filename
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(file)
    return f"{' '.join(cell)}, line {frame.f_lineno}" if cell else f"{file}:{frame.f_lineno}"
