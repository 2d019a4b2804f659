"""Coalesces a group's axes into as few loops as its tensors' strides allow.

An axis joins the loop inside it if each tensor and each reduction has both or neither, and each tensor steps through
them as through one. Take `x + bias`, with a contiguous x of shape (N, C, H, W) = (2, 3, 4, 5) and a bias of (3, 1, 1):

    axis  size  stride in x  in bias  loop
    W     5     1            -        0
    H     4     5            -        0     its stride is W's stride times W's size
    C     3     20           1        1     bias has C but not H
    N     2     60           -        2     bias has C but not N

The pipeline then has three loops, of 20, 3 and 2 iterations, and sees x with the shape (2, 3, 20).
"""

from __future__ import annotations

import math
from collections.abc import Iterable

from torch import fx

from halgo.torch._axes import Axis, Dims, leaves
from halgo.torch._recipe import Loops
from halgo.torch._sizes import Size, Symbols, are_equal, product, strides_of

_MOST_ITERATIONS = 2**30  # coordinates are int32, and tiles round them up


class Strided:
    """A tensor's axes, outermost first, and its stride along each."""

    def __init__(self, node: fx.Node, dims: Dims) -> None:
        self.node, self.axes = node, leaves(dims)
        self.strides: dict[Axis, Size] = {}
        for dim, stride in zip(dims, strides_of(node), strict=True):
            for axis in reversed(leaves([dim])):
                self.strides[axis] = stride
                stride = stride * axis.size


def size_of(axes: Iterable[Axis]) -> Size:
    return product(axis.size for axis in axes)


class LoopNest:
    """Loops are numbered from the innermost. Where sizes are symbols, those of the example inputs decide the order."""

    def __init__(self, tensors: list[Strided], domains: list[list[Axis]], symbols: Symbols) -> None:
        """domains holds the axes that each operator iterates over, and those that each reduces."""
        self._tensors, self._domains, self._symbols = tensors, domains, symbols
        self.axes: list[list[Axis]] = []
        """Those of each loop, outermost first."""
        for axis in self._innermost_first():
            if self.axes and self._can_coalesce(axis, self.axes[-1]):
                self.axes[-1].insert(0, axis)
            else:
                self.axes.append([axis])
        self._loop_of = {axis: loop for loop, axes in enumerate(self.axes) for axis in axes}

    def loops_of(self, axes: Iterable[Axis]) -> Loops:
        """The loops that some axes are in, in their order and each once."""
        return tuple(dict.fromkeys(self._loop_of[axis] for axis in axes))

    def extent(self, loop: int) -> Size:
        return size_of(self.axes[loop])

    def example_size(self, axes: Iterable[Axis]) -> int:
        return self._symbols.example(size_of(axes))

    def largest_first(self, tensors: Iterable[Strided]) -> list[Strided]:
        return sorted(tensors, key=lambda tensor: -self.example_size(tensor.axes))

    def in_memory_order(self, tensor: Strided) -> list[Axis]:
        """Innermost first. A broadcast axis says nothing about memory, and goes last."""
        return sorted(tensor.axes, key=lambda axis: self._symbols.example(tensor.strides[axis]) or math.inf)

    def _innermost_first(self) -> list[Axis]:
        """Follows the memory of the largest tensor, which has the most to gain from being read in order."""
        in_tensors = [axis for tensor in self.largest_first(self._tensors) for axis in self.in_memory_order(tensor)]
        in_domains = [axis for axes in self._domains for axis in reversed(axes)]
        return list(dict.fromkeys(in_tensors + in_domains))

    def _can_coalesce(self, outer: Axis, loop_axes: list[Axis]) -> bool:
        inner = loop_axes[0]
        axis_sets = self._domains + [tensor.axes for tensor in self._tensors]
        if any((inner in axes) != (outer in axes) for axes in axis_sets):
            return False
        if self.example_size([outer, *loop_axes]) > _MOST_ITERATIONS:
            return False
        strides = [tensor.strides for tensor in self._tensors if inner in tensor.axes]
        return all(are_equal(stride[outer], stride[inner] * inner.size) for stride in strides)
