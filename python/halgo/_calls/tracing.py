"""The events that a trace hook receives."""

from __future__ import annotations

import dataclasses
import enum
import json

from halgo._go.library import go
from halgo._types.element import type_of
from halgo._types.type import Type


class TraceEventCode(enum.IntEnum):
    """The kinds of trace event, numbered as in Halide."""

    Load = 0
    Store = 1
    BeginRealization = 2
    EndRealization = 3
    Produce = 4
    EndProduce = 5
    Consume = 6
    EndConsume = 7
    BeginPipeline = 8
    EndPipeline = 9
    Tag = 10


@dataclasses.dataclass(frozen=True, slots=True)
class TraceEvent:
    """One event of a traced Func. `str` gives the line that the default hook prints."""

    event: TraceEventCode
    func: str
    coordinates: tuple[int, ...]
    """Those of a load or store; for other events, a minimum and an extent for each dimension."""
    value: bool | int | float | None
    """What was loaded or stored."""
    type: Type | None
    value_index: int
    """Which of a Tuple's elements the value is."""
    trace_tag: str
    id: int
    parent_id: int
    _text: str = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return self._text


def parse_event(text: str) -> TraceEvent:
    """The event that Go has described as JSON."""
    fields = json.loads(text)
    code, bits = fields["Type"]["Code"], fields["Type"]["Bits"]
    return TraceEvent(
        event=TraceEventCode(fields["Code"]),
        func=fields["Func"],
        coordinates=tuple(fields["Coordinates"] or ()),
        value=go.decode_scalar(fields["Stored"], (code, bits)) if bits else None,
        type=type_of((code, bits)) if bits else None,
        value_index=fields["Element"],
        trace_tag=fields["Tag"],
        id=fields["ID"],
        parent_id=fields["ParentID"],
        _text=fields["Text"],
    )
