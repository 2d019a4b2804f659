"""Sizes and strides, which are polynomials in a graph's symbols when its shapes are dynamic."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import sympy
import torch
from torch import fx

Size: TypeAlias = sympy.Expr


def size_of(value: int | torch.SymInt) -> Size:
    return value.node.expr if isinstance(value, torch.SymInt) else sympy.Integer(value)


def value_of(node: fx.Node) -> Any:
    """A fake tensor or symbolic number that stands for the node's result."""
    return node.meta.get("val")


def shape_of(node: fx.Node) -> list[Size]:
    return [size_of(size) for size in value_of(node).shape]


def strides_of(node: fx.Node) -> list[Size]:
    return [size_of(stride) for stride in value_of(node).stride()]


def product(sizes: Iterable[Size]) -> Size:
    return sympy.Mul(*sizes)


def are_equal(a: Size, b: Size) -> bool:
    """Whether two sizes are equal for all values of their symbols."""
    return bool(a == b or (not (a.is_Integer and b.is_Integer) and sympy.expand(a - b) == 0))


class Symbols:
    """The symbols that a graph's inputs bind."""

    def __init__(self, graph: fx.Graph) -> None:
        self._examples: dict[Size, int] = {}
        self._sources: dict[Size, tuple[fx.Node, Any, int]] = {}
        for node in graph.find_nodes(op="placeholder"):
            value = value_of(node)
            if isinstance(value, torch.SymInt):
                self._bind(value, node, None, 0)
            elif isinstance(value, torch.Tensor) and value.layout == torch.strided:
                for dim in range(value.dim()):
                    self._bind(value.size(dim), node, torch.Tensor.size, dim)
                    self._bind(value.stride(dim), node, torch.Tensor.stride, dim)

    def _bind(self, value: int | torch.SymInt, node: fx.Node, getter: Any, dim: int) -> None:
        symbol = size_of(value)
        if isinstance(value, torch.SymInt) and symbol.is_Symbol and value.node.hint is not None:
            self._examples[symbol] = value.node.hint
            self._sources.setdefault(symbol, (node, getter, dim))

    def determine(self, size: Size) -> bool:
        return all(symbol in self._sources for symbol in size.free_symbols)

    def example(self, size: Size) -> int:
        """The value in the call that is being compiled."""
        return int(size.xreplace(self._examples))

    def source(self, symbol: Size) -> tuple[fx.Node, Any, int]:
        """An input, and if that is a tensor, the method and the dimension that give the symbol."""
        return self._sources[symbol]
