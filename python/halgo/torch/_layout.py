"""Turns a group into a recipe with as few loops as its tensors' strides allow, and says how to pass each tensor."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TypeAlias

import sympy
import torch
from torch import fx

from halgo.torch._axes import Axis, Dims, leaves
from halgo.torch._groups import Member, Unit, Use
from halgo.torch._nodes import Operand, base_of, fill_of, is_view
from halgo.torch._recipe import Constant, Head, Load, Loops, Recipe, Scalar, Step, Value
from halgo.torch._sizes import Size, Symbols, are_equal, product, shape_of, strides_of, value_of

_LONGEST_LOOP = 2**30
_LONG_SUM = 2**13  # a CPU adds in few lanes, where a GPU's many threads keep the error small


@dataclass
class Input:
    """A tensor, and the methods that give it the pipeline's dimensions."""

    node: fx.Node
    views: list[tuple[str, list[Size]]]


@dataclass
class Output:
    node: fx.Node
    shape: list[Size]  # as the pipeline sees it
    strides: list[Size]


Argument: TypeAlias = Input | fx.Node | Size
"""A node alone is a number, or a tensor with one element on the CPU."""


class _Tensor:
    def __init__(self, node: fx.Node, dims: Dims) -> None:
        self.node, self.axes = node, leaves(dims)
        self.strides: dict[Axis, Size] = {}
        for dim, stride in zip(dims, strides_of(node), strict=True):
            for axis in leaves([dim])[::-1]:
                self.strides[axis], stride = stride, stride * axis.size


class Layout:
    def __init__(self, unit: Unit, symbols: Symbols) -> None:
        self._symbols, self._members = symbols, unit.members
        self._inside = set(unit.nodes)
        self.device = value_of(unit.nodes[0]).device
        results = [_Tensor(each.node, each.dims) for each in unit.members if self._escapes(each.node)]
        uses = [use for member in unit.members for use in member.uses if base_of(use.node) not in self._inside]
        self._runs = self._collapse(results + [_Tensor(use.node, use.dims) for use in uses])
        self._loop = {axis: loop for loop, run in enumerate(self._runs) for axis in run}

        self.arguments: list[Argument] = []
        self.outputs: list[Output] = []
        self._values: list[Value] = []
        self._known: dict[object, int] = {}
        for member in unit.members:
            self._add(member.node, self._step(member))
        heads = self._heads(results)
        self.recipe = Recipe(tuple(self._values), heads)

    def _escapes(self, node: fx.Node) -> bool:
        return any(self._escapes(user) if is_view(user) else user not in self._inside for user in node.users)

    def _size(self, axes: list[Axis]) -> Size:
        return product(axis.size for axis in axes)

    def _example(self, axes: list[Axis]) -> int:
        return self._symbols.example(self._size(axes))

    def _in_memory_order(self, tensor: _Tensor) -> list[Axis]:
        """Innermost first. A broadcast axis says nothing about memory, and goes last."""
        strides = {axis: self._symbols.example(stride) or math.inf for axis, stride in tensor.strides.items()}
        return sorted(tensor.axes, key=strides.__getitem__)

    def _collapse(self, tensors: list[_Tensor]) -> list[list[Axis]]:
        """Runs of axes, innermost first, that everything in the group can treat as one."""
        spans = [leaves(dims) for member in self._members for dims in (member.domain, member.reduced)]
        largest_first = sorted(tensors, key=lambda tensor: -self._example(tensor.axes))
        ordered = [axis for tensor in largest_first for axis in self._in_memory_order(tensor)]

        def continues(run: list[Axis], outer: Axis) -> bool:
            inner = run[-1]
            return (
                all((inner in axes) == (outer in axes) for axes in spans + [tensor.axes for tensor in tensors])
                and self._example([*run, outer]) <= _LONGEST_LOOP
                and all(
                    are_equal(tensor.strides[outer], tensor.strides[inner] * inner.size)
                    for tensor in tensors
                    if inner in tensor.axes
                )
            )

        runs: list[list[Axis]] = []
        for axis in dict.fromkeys(ordered + [axis for axes in spans for axis in axes[::-1]]):
            if runs and continues(runs[-1], axis):
                runs[-1].append(axis)
            else:
                runs.append([axis])
        return runs

    def _loops(self, axes: list[Axis]) -> Loops:
        return tuple(dict.fromkeys(self._loop[axis] for axis in axes))

    def _add(self, key: object, value: Value, argument: Argument | None = None) -> int:
        if key not in self._known:
            self._known[key] = len(self._values)
            self._values.append(value)
            if argument is not None:
                self.arguments.append(argument)
        return self._known[key]

    def _constant(self, number: object, dtype: torch.dtype | None = None) -> int:
        constant = Constant(repr(number), dtype)
        return self._add(constant, constant)

    def _step(self, member: Member) -> Step:
        operands = tuple(map(self._operand, member.operands))
        axes = leaves(member.reduced)
        reduced = tuple(sorted(self._loops(axes)))
        is_long = self.device.type == "cpu" and self._example(axes) > _LONG_SUM
        return Step(member.operation, operands, reduced, tuple(map(self._extent, reduced)), is_long)

    def _extent(self, loop: int) -> int | None:
        size = self._size(self._runs[loop])
        if size.is_Integer:
            return self._constant(int(size))
        if any(isinstance(value, Load) and loop in value.index for value in self._values):
            return None
        return self._add(size, Scalar(torch.int64), size)

    def _operand(self, operand: Use | Operand) -> int | None:
        if isinstance(operand, fx.Node):
            is_float = isinstance(value_of(operand), torch.SymFloat)
            return self._add(operand, Scalar(torch.float64 if is_float else torch.int64), operand)
        if not isinstance(operand, Use):
            return None if operand is None else self._constant(operand)
        node, tensor = operand.node, value_of(operand.node)
        if (fill := fill_of(node)) is not None:
            return self._constant(fill, tensor.dtype)
        if base_of(node) in self._inside:
            return self._known[base_of(node)]
        if tensor.device != self.device:
            return self._add(node, Scalar(tensor.dtype), node)
        return self._load(operand)

    def _load(self, use: Use) -> int:
        axes = leaves(use.dims)
        loops = self._loops(axes)
        index: list[int | None] = list(loops)
        views = [("reshape", [self._size(self._runs[loop]) for loop in loops])]
        wanted = [axis for loop in loops for axis in self._runs[loop][::-1]]
        if wanted != axes:
            order = [sympy.Integer(axes.index(axis)) for axis in wanted]
            views[:0] = [("reshape", [axis.size for axis in axes]), ("permute", order)]
        elif [leaves([dim]) for dim in use.dims if dim] == [self._runs[loop][::-1] for loop in loops]:
            index, views = [self._loop[leaves([dim])[0]] if dim else None for dim in use.dims], []
        if views and views[0][1] == shape_of(use.node):
            del views[0]
        load = Load(value_of(use.node).dtype, tuple(index[::-1]))
        return self._add((use.node, tuple(axes)), load, Input(use.node, views))

    def _heads(self, results: list[_Tensor]) -> tuple[Head, ...]:
        """Largest first. A row's statistics are stored along with the row, which saves reading it again."""
        shared: dict[Loops, list[_Tensor]] = {}
        for tensor in sorted(results, key=lambda tensor: -self._example(tensor.axes)):
            loops = self._loops(self._in_memory_order(tensor))
            same = (other for other in shared if set(other) == set(loops))
            rows = (other for other in shared if set(other[1:]) == set(loops) and self._reduces_rows(other))
            shared.setdefault(next(same, next(rows, loops) if loops else loops), []).append(tensor)
        heads = []
        for loops, tensors in shared.items():
            runs = [self._runs[loop] for loop in loops[::-1]]
            for tensor in tensors:
                strides = [tensor.strides.get(run[0], sympy.Integer(0)) for run in runs]
                self.outputs.append(Output(tensor.node, [self._size(run) for run in runs], strides))
            repeated = [tensor for tensor in tensors if len(self._loops(tensor.axes)) < len(loops)]
            heads.append(Head(loops, *(tuple(self._known[t.node] for t in each) for each in (tensors, repeated))))
        return tuple(heads)

    def _reduces_rows(self, loops: Loops) -> bool:
        return any(isinstance(value, Step) and value.reduced == loops[:1] for value in self._values)
