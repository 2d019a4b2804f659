"""Halide's way to ask for an automatic schedule. halgo has one scheduler, which needs no asking."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from halgo._calls.target import Target
from halgo._go.errors import HalideError, check_type

_PLUGINS = ("adams2019", "anderson2021", "li2018", "mullapudi2016")


class AutoschedulerParams:
    """The name of one of Halide's automatic schedulers, with its settings. Every name selects halgo's own."""

    def __init__(self, name: str = "", extra: Mapping[str, str] | None = None) -> None:
        check_type(name, str, "a scheduler's name")
        self.name = name
        self.extra = dict(extra or {})

    def __repr__(self) -> str:
        return "<halide.AutoschedulerParams>"


@dataclasses.dataclass(repr=False)
class AutoSchedulerResults:
    """What `apply_autoscheduler` returns. Its source is Python that defines `apply_schedule(pipeline)`."""

    target: Target = dataclasses.field(default_factory=Target)
    autoscheduler_params: AutoschedulerParams = dataclasses.field(default_factory=AutoschedulerParams)
    schedule_source: str = ""
    featurization: list[int] = dataclasses.field(default_factory=list)

    def __repr__(self) -> str:
        return "<halide.AutoSchedulerResults>"


def load_plugin(lib_name: str) -> None:
    """Accepts the name of one of Halide's scheduler plugins and loads nothing, since halgo's scheduler is built in."""
    check_type(lib_name, str, "a plugin's name")
    if not any(plugin in lib_name.lower() for plugin in _PLUGINS):
        raise HalideError(f"load_plugin: halgo does not support plugins, so it cannot load {lib_name}")
