"""Turns a group of operators into a recipe, and says how to pass each tensor to the recipe's pipeline.

Values are numbered as they are met. With the three loops of the example in _loops.py, `x + bias` becomes:

    0  Load(index=(0, 1, 2))         x, passed as x.reshape(2, 3, 20)
    1  Load(index=(None, None, 1))   bias, passed as it is
    2  Step(add, operands=(0, 1))    stored by OutputGroup(loops=(0, 1, 2), values=(2,))
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import sympy
import torch
from torch import fx

from halgo.torch._axes import leaves
from halgo.torch._groups import Member, Unit, Use
from halgo.torch._loops import LoopNest, Strided
from halgo.torch._nodes import Operand, base_of, fill_of, is_view
from halgo.torch._recipe import Constant, Load, Loops, OutputGroup, Recipe, Scalar, Step, Value
from halgo.torch._sizes import Size, Symbols, shape_of, value_of

# Longer sums accumulate in float64 on a CPU, which adds in few lanes. A GPU's many threads keep the error small.
_MOST_FLOAT32_TERMS = 2**13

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


class Layout:
    """The pipeline of `recipe` runs on `device`, and takes `arguments` and then `outputs`."""

    def __init__(self, group: Unit, symbols: Symbols) -> None:
        members, self._nodes = group.members, set(group.nodes)
        self.device = value_of(group.nodes[0]).device
        written = [Strided(each.node, each.dims) for each in members if self._is_used_outside(each.node)]
        uses = [use for each in members for use in each.uses if base_of(use.node) not in self._nodes]
        read = [Strided(use.node, use.dims) for use in uses]
        domains = [leaves(dims) for each in members for dims in (each.domain, each.reduced)]
        self._nest = LoopNest(written + read, domains, symbols)

        self.arguments: list[Argument] = []
        self._values: list[Value] = []
        self._numbers: dict[object, int] = {}  # the position in _values of each node, size, constant and load
        for member in members:
            self._number(member.node, self._step(member))

        by_loops = self._outputs_by_loops(written)
        self.outputs = [self._output(tensor, loops) for loops, tensors in by_loops.items() for tensor in tensors]
        groups = [self._output_group(loops, tensors) for loops, tensors in by_loops.items()]
        self.recipe = Recipe(tuple(self._values), tuple(groups))

    def _is_used_outside(self, node: fx.Node) -> bool:
        return any(self._is_used_outside(user) if is_view(user) else user not in self._nodes for user in node.users)

    def _number(self, key: object, value: Value, argument: Argument | None = None) -> int:
        """The number of a value. It joins the recipe, and its argument the call, unless the key is known."""
        if key not in self._numbers:
            self._numbers[key] = len(self._values)
            self._values.append(value)
            if argument is not None:
                self.arguments.append(argument)
        return self._numbers[key]

    def _constant(self, number: object, dtype: torch.dtype | None = None) -> int:
        constant = Constant(repr(number), dtype)
        return self._number(constant, constant)

    def _step(self, member: Member) -> Step:
        operands = tuple(map(self._operand, member.operands))
        reduced_axes = leaves(member.reduced)
        reduced = tuple(sorted(self._nest.loops_of(reduced_axes)))
        is_long = self.device.type == "cpu" and self._nest.example_size(reduced_axes) > _MOST_FLOAT32_TERMS
        return Step(member.operation, operands, reduced, tuple(map(self._extent, reduced)), is_long)

    def _extent(self, loop: int) -> int | None:
        """The value that holds a reduced loop's extent, or None if the shape of an input tells it."""
        extent = self._nest.extent(loop)
        if extent.is_Integer:
            return self._constant(int(extent))
        if any(isinstance(value, Load) and loop in value.index for value in self._values):
            return None
        return self._number(extent, Scalar(torch.int64), extent)

    def _operand(self, operand: Use | Operand) -> int | None:
        if isinstance(operand, fx.Node):  # a symbolic number
            is_float = isinstance(value_of(operand), torch.SymFloat)
            return self._number(operand, Scalar(torch.float64 if is_float else torch.int64), operand)
        if not isinstance(operand, Use):
            return None if operand is None else self._constant(operand)
        node, tensor = operand.node, value_of(operand.node)
        if (fill := fill_of(node)) is not None:
            return self._constant(fill, tensor.dtype)
        if base_of(node) in self._nodes:
            return self._numbers[base_of(node)]
        if tensor.device != self.device:  # PyTorch lets a CPU tensor with no dimensions meet a GPU's
            return self._number(node, Scalar(tensor.dtype), node)
        index, views = self._index_and_views(operand)
        load = Load(tensor.dtype, tuple(reversed(index)))
        return self._number((node, tuple(leaves(operand.dims))), load, Input(node, views))

    def _index_and_views(self, use: Use) -> tuple[list[int | None], list[View]]:
        """The views that leave a tensor with one loop along each dimension, and those loops, outermost first."""
        nest, axes = self._nest, leaves(use.dims)
        loops = nest.loops_of(axes)
        if [leaves([dim]) for dim in use.dims if dim] == [nest.axes[loop] for loop in loops]:
            return [nest.loops_of(leaves([dim]))[0] if dim else None for dim in use.dims], []

        views: list[View] = []
        in_loop_order = [axis for loop in loops for axis in nest.axes[loop]]
        if in_loop_order != axes:  # as in a channels-last tensor, whose C is to be inside W
            views.append(("reshape", [axis.size for axis in axes]))
            views.append(("permute", [sympy.Integer(axes.index(axis)) for axis in in_loop_order]))
        views.append(("reshape", [nest.extent(loop) for loop in loops]))
        has_the_first_shape = views[0][1] == shape_of(use.node)
        return list(loops), views[1:] if has_the_first_shape else views

    def _outputs_by_loops(self, written: list[Strided]) -> dict[Loops, list[Strided]]:
        """Sorts the outputs into those that can be stored together. Each set's largest gives the order of its loops."""
        by_loops: dict[Loops, list[Strided]] = {}
        for tensor in self._nest.largest_first(written):
            own = self._nest.loops_of(self._nest.in_memory_order(tensor))
            shared = [loops for loops in by_loops if set(loops) == set(own)]
            shared += [loops for loops in by_loops if self._is_row_statistic(own, loops)]
            by_loops.setdefault(shared[0] if shared else own, []).append(tensor)
        return by_loops

    def _is_row_statistic(self, own: Loops, rows: Loops) -> bool:
        """Whether an output has one element for each reduced row of another, as a layer norm's mean has.

        Stored along with the row, it saves reading the row again.
        """
        along_row, across_rows = rows[:1], rows[1:]
        is_reduced = any(isinstance(value, Step) and value.reduced == along_row for value in self._values)
        return bool(own) and set(own) == set(across_rows) and is_reduced

    def _output(self, tensor: Strided, loops: Loops) -> Output:
        """A loop that the tensor lacks has a stride of 0."""
        outermost_first = loops[::-1]
        strides = [tensor.strides.get(self._nest.axes[loop][-1], sympy.Integer(0)) for loop in outermost_first]
        return Output(tensor.node, [self._nest.extent(loop) for loop in outermost_first], strides)

    def _output_group(self, loops: Loops, tensors: list[Strided]) -> OutputGroup:
        values = [self._numbers[each.node] for each in tensors]
        broadcast = [self._numbers[each.node] for each in tensors if len(self._nest.loops_of(each.axes)) < len(loops)]
        return OutputGroup(loops, tuple(values), tuple(broadcast))
