"""Shows a HalideError in IPython, ending at the user's line."""

from __future__ import annotations

import sys
import traceback
from types import TracebackType

from halgo._go.bridge import change
from halgo._go.caller import is_internal
from halgo._go.errors import HalideError

_RERUN_HINT = (
    "This cell has run before. A Func keeps its definitions and schedule, so first run again the cell that creates it."
)


def traceback_lines(error: HalideError) -> list[str]:
    shell, frames = sys.modules["IPython"].get_ipython(), list(traceback.walk_tb(error.__traceback__))
    shown = None
    for frame, line in reversed(frames):
        if not is_internal(frame):
            shown = TracebackType(shown, frame, frame.f_lasti, line)
    lines: list[str] = shell.InteractiveTB.structured_traceback(type(error), error, shown)
    *earlier, this_cell = shell.history_manager.input_hist_raw
    if any(frame.f_code is change.__code__ for frame, _ in frames) and this_cell in earlier:
        lines.append(_RERUN_HINT)
    return lines
