"""Settings of the whole process."""

from __future__ import annotations

from halgo._go.bridge import change
from halgo._go.library import after_load, is_loaded


class Config:
    """Settings of the whole process. `auto_schedule` says whether pipelines are scheduled automatically."""

    __slots__ = ("_auto_schedule",)

    def __init__(self) -> None:
        self._auto_schedule = True
        after_load(self._send)

    @property
    def auto_schedule(self) -> bool:
        """Whether a pipeline with no directives is scheduled automatically. If not, it runs inlined and serially."""
        return self._auto_schedule

    @auto_schedule.setter
    def auto_schedule(self, enabled: bool) -> None:
        self._auto_schedule = bool(enabled)
        if is_loaded():
            self._send()

    def _send(self) -> None:
        change(None, "SetAutoSchedule", self._auto_schedule)

    def __repr__(self) -> str:
        return f"<halgo.config auto_schedule={self._auto_schedule}>"


config = Config()
