"""Where the time and memory of a call go."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from halgo._functions.probes import prober
from halgo._go.extensions import extensions
from halgo._go.library import go


@dataclasses.dataclass(frozen=True)
class StageProfile:
    """One kernel or extern stage, over all its launches in one call."""

    __module__ = "halgo"

    name: str
    """The Funcs that it stores. Inline ones are part of those that call them."""
    device: str
    """Either cpu or cuda."""
    launches: int
    seconds: float
    memory_bytes: int
    """The intermediate buffers that it is first to write, and its peak use of the heap."""
    local_bytes: int
    """The stack that its Funcs take in one CPU thread, or one GPU block's shared memory."""
    bytes_read: int
    """Of the inputs and of other stages' buffers, each counted once."""
    bytes_written: int
    operations: int = 0
    """On values, with each function as one. Loads, stores and integer coordinates are not counted."""
    limits: Mapping[str, float] = dataclasses.field(default_factory=dict, hash=False)
    """The least seconds that it could take by each cause alone: memory, arithmetic, latency and launch.

    Empty for an extern stage, one that did not run, or one with a loop that data end.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"limits": {}} | state)  # which earlier releases did not store

    @property
    def bound(self) -> str | None:
        """The cause whose limit is longest."""
        return max(self.limits, key=self.limits.__getitem__, default=None)

    @property
    def efficiency(self) -> float | None:
        """That limit over the time that it took: 1 at the bound."""
        return max(self.limits.values()) / self.seconds if self.limits and self.seconds else None

    @property
    def bandwidth(self) -> float:
        """The bytes read and written in a second."""
        return (self.bytes_read + self.bytes_written) / self.seconds if self.seconds else 0.0


@dataclasses.dataclass(frozen=True, repr=False)
class Profile:
    """What `profile` measured. It prints as a table, and a notebook adds a chart. Times are medians."""

    __module__ = "halgo"

    stages: tuple[StageProfile, ...]
    seconds: float
    """For a whole call, with its copies to the GPU and the wait for its stream, but without Python's part."""
    peak_bytes: int
    """The most intermediate memory that is in use at once."""
    runs: int
    _program: Mapping[str, Any] = dataclasses.field(compare=False)

    def __repr__(self) -> str:
        return str(extensions.profile_text(self))

    def _repr_html_(self) -> str:
        return str(extensions.profile_html(self))


def profile(subject: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Profile:
    report = prober(subject, go.ProbeProfile, args, kwargs)()
    stages = tuple(
        StageProfile(
            stage["Name"],
            "cuda" if stage["OnGPU"] else "cpu",
            stage["Launches"],
            stage["Time"] / 1e9,
            stage["MemoryBytes"],
            stage["LocalBytes"],
            stage["ReadBytes"],
            stage["WrittenBytes"],
            round(stage["Work"]["Operations"]),
            {cause.lower(): seconds for cause, seconds in stage["Limits"].items() if any(stage["Limits"].values())},
        )
        for stage in report["Stages"] or ()
    )
    return Profile(stages, report["Time"] / 1e9, report["PeakBytes"], report["Runs"], report["Program"])
