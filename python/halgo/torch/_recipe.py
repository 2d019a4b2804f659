"""A group's computation as plain data. Groups with equal recipes, such as a model's layers, share one pipeline."""

from __future__ import annotations

from dataclasses import dataclass

import torch

from halgo.torch._nodes import Operation

Loops = tuple[int, ...]
"""Loops by number, innermost first."""


@dataclass(frozen=True)
class Load:
    """An element of an input tensor."""

    dtype: torch.dtype
    index: tuple[int | None, ...]  # the loop along each dimension, innermost first; None where the size is 1


@dataclass(frozen=True)
class Scalar:
    """A number that is passed with each call."""

    dtype: torch.dtype


@dataclass(frozen=True)
class Constant:
    text: str  # its repr, which unlike its value tells 0.0 from -0.0
    dtype: torch.dtype | None  # of the tensor that it fills; None for a Python number


@dataclass(frozen=True)
class Step:
    operation: Operation
    operands: tuple[int | None, ...]  # earlier values
    reduced: Loops = ()
    extents: tuple[int | None, ...] = ()  # a value for each reduced loop, or None to take it from an input
    is_long: bool = False  # too long a sum for a float32 accumulator

    @property
    def dtype(self) -> torch.dtype:
        return self.operation.dtype


Value = Load | Scalar | Constant | Step


@dataclass(frozen=True)
class OutputGroup:
    """Outputs that are written in the same loops."""

    loops: Loops
    values: tuple[int, ...]
    broadcast: tuple[int, ...]  # those of the values whose buffers have a stride of 0 in the innermost loop


@dataclass(frozen=True)
class Recipe:
    """The pipeline takes an argument for each Load and Scalar, then for each value of each OutputGroup."""

    values: tuple[Value, ...]
    output_groups: tuple[OutputGroup, ...]


def loops_of(values: list[Value] | tuple[Value, ...]) -> list[frozenset[int]]:
    """The loops on which each value depends."""
    found: list[frozenset[int]] = []
    for value in values:
        loops: frozenset[int] = frozenset()
        if isinstance(value, Load):
            loops = frozenset(loop for loop in value.index if loop is not None)
        elif isinstance(value, Step):
            loops = loops.union(*(found[each] for each in value.operands if each is not None)) - set(value.reduced)
        found.append(loops)
    return found
