"""Has the array graph lower a group, and says how to pass each tensor to the pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import sympy
from torch import fx

import halgo as hl
from halgo._calls.target import target_text
from halgo._go.bridge import call
from halgo.torch._arrays import Arrays
from halgo.torch._nodes import Member, readers_of
from halgo.torch._numbers import TYPES
from halgo.torch._sizes import Size, shape_of, strides_of, value_of

_MOST_PIPELINES = 1024
_pipelines: dict[tuple[str, str], hl.Callable] = {}  # equal groups, such as a model's layers, share one; oldest first

View = tuple[str, list[Size]]
"""A method of a tensor, `reshape` or `permute`, with its argument."""


@dataclass
class Input:
    """A tensor, and the views that give it the pipeline's dimensions."""

    node: fx.Node
    views: list[View]


@dataclass
class Output:
    """A tensor to allocate, with the shape and strides that the pipeline sees it with."""

    node: fx.Node
    shape: list[Size]
    strides: list[Size]


Argument: TypeAlias = Input | fx.Node | Size
"""A node alone is a number, or a tensor with one element on the CPU."""


class Launch:
    """`pipeline` runs on `device`, and takes `arguments` and then `outputs`."""

    def __init__(self, members: Sequence[Member], arrays: Arrays) -> None:
        results, self.device = arrays.of_group(members), value_of(members[0].node).device
        stored = [node for node in results if any(reader not in results for reader in readers_of(node))]
        wanted = [(results[node], TYPES[value_of(node).dtype], arrays.sizes(strides_of(node))) for node in stored]
        key, inputs, extents, outputs = call("Arrange", arrays.graph, wanted)
        self.arguments = [_argument(arrays, *each) for each in inputs] + arrays.from_sizes(extents)
        self.outputs = [Output(stored[position], *map(arrays.from_sizes, layout)) for position, *layout in outputs]

        target = target_text(None)
        known = _pipelines.pop((key, target), None)
        self.pipeline = _compile(arrays, wanted, inputs, len(extents), target) if known is None else known
        _pipelines[key, target] = self.pipeline
        if len(_pipelines) > _MOST_PIPELINES:
            del _pipelines[next(iter(_pipelines))]


def _argument(arrays: Arrays, source: int, _: hl.Type, is_number: bool, *layout: list[Any]) -> Argument:
    node = arrays.sources[source]
    if is_number:
        return node
    parts, order, shape = map(arrays.from_sizes, layout)
    views, present = list[View](), shape_of(node)
    if order != sorted(order):  # as in a channels-last tensor, whose C is to be inside W
        views += [("reshape", parts)] * (not _is_same(parts, present)) + [("permute", order)]
        present = [parts[axis] for axis in order]
    return Input(node, views + [("reshape", shape)] * (not _is_same(shape, present)))


def _is_same(a: list[Size], b: list[Size]) -> bool:
    return list(map(sympy.expand, a)) == list(map(sympy.expand, b))


def _compile(arrays: Arrays, outputs: list[Any], inputs: list[Any], extent_count: int, target: str) -> hl.Callable:
    parameters = [
        hl.Param(kind, f"scalar{i}") if is_number else hl.ImageParam(kind, len(shape), f"input{i}")
        for i, (_, kind, is_number, *_, shape) in enumerate(inputs)
    ] + [hl.Param(hl.Int(32), f"extent{i}") for i in range(extent_count)]
    pipeline = hl.Pipeline(call("LowerNest", arrays.graph, outputs, parameters))
    # compile_to_callable would also lower it for typical host arrays, to check a schedule that it does not have.
    return hl.Callable._compile(pipeline, parameters, target)
