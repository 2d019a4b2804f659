"""Finds the user's line, for messages."""

from __future__ import annotations

import os
import sys
from types import FrameType

_PACKAGE = os.path.dirname(__file__) + os.sep


def user_frame() -> tuple[FrameType, int]:
    """The innermost frame outside halgo, with the `stacklevel` at which the caller would warn there."""
    frame, level = sys._getframe(1), 1
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back is not None:
        frame, level = frame.f_back, level + 1
    return frame, level


def user_line() -> str:
    """The file:line that the user's code is at."""
    frame, _ = user_frame()
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
