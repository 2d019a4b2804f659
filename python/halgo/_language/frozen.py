"""A pipeline and its inputs as they were at one moment, from which to make copies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from halgo._go.bridge import call
from halgo._language.param import EmbeddedImage, Input

if TYPE_CHECKING:
    from halgo._language.pipeline import Pipeline
    from halgo._language.runnable import Runnable


class Frozen(NamedTuple):
    """Later directives and declarations do not reach it. The elements of its Buffers are shared."""

    data: bytes
    buffers: dict[int, Any]  # those that definitions read, by position among the inputs

    def thaw(self, wholes: Mapping[int, Sequence[int]] | None = None) -> tuple[Pipeline, list[Input]]:
        """A new pipeline, and its inputs. Those at the positions in wholes are windows on arrays of such extents."""
        windows = [(1 + position, list(extents)) for position, extents in (wholes or {}).items()]
        pipeline, *inputs = call("UnmarshalWindows", self.data, *windows)
        for position, buffer in self.buffers.items():
            inputs[position].__class__, inputs[position]._bound = EmbeddedImage, buffer
        pipeline._hold(inputs)
        return pipeline, inputs


def freeze(source: Runnable, inputs: Sequence[Input]) -> Frozen:
    buffers = {position: each._bound for position, each in enumerate(inputs) if isinstance(each, EmbeddedImage)}
    return Frozen(call("Marshal", source._pipeline(), *inputs), buffers)
