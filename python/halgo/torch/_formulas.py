"""What an operator computes from one element of each operand, with PyTorch's conversions and roundings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

import halgo as hl
from halgo import Expr
from halgo.torch._elementwise import RULES
from halgo.torch._numbers import HALVES, TYPES, Number, convert, held_type, rounded, unsigned

FOLDS = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "maximum", "amin": "minimum", "any": "maximum"}
"""The array graph's operator for each reduction."""


@dataclass(frozen=True)
class Operation:
    name: str  # in RULES or FOLDS
    dtype: torch.dtype
    operand_dtypes: tuple[torch.dtype, ...]  # to which the operands are converted
    options: tuple[tuple[str, Number], ...] = ()


class Element(NamedTuple):
    value: Expr  # a 16-bit float that is not rounded yet is a float32
    dtype: torch.dtype | None  # None for a Python number
    is_single: bool  # its operand has no other value
    is_repeated: bool  # it serves several elements of the result


def _converted(operation: Operation, position: int, element: Element, *, exact: bool = False) -> Expr:
    value, source, dtype = element.value, element.dtype, operation.operand_dtypes[position]
    if source is not None:
        value = hl.cast(held_type(source), value)
    if source == dtype:
        return rounded(value, dtype) if exact and element.value.type() != TYPES[dtype] else value
    if element.is_single and operation.name != "copy" and dtype in HALVES and not exact:
        return hl.f32(value)  # PyTorch keeps a scalar operand in the precision of the arithmetic
    return rounded(value, dtype) if source is None else convert(value, source, dtype)


def elementwise(operation: Operation, elements: Sequence[Element | None], *, is_compared: bool) -> Expr:
    """is_compared says that the result must be the same wherever it is computed."""
    name, first, last = operation.name, elements[0], elements[-1]
    if name == "copy" and operation.dtype in HALVES and first is not None and first.dtype == torch.float32:
        return hl.cast(TYPES[operation.dtype], first.value)  # ready to be stored
    if name == "div" and operation.dtype in HALVES and last is not None and last.is_repeated:
        name = "divide_by_reciprocal"  # which is then taken once, outside the loop
    rule = RULES[name]
    # Unlike the remainder, floor division does not round its divisor to 16 bits.
    operands = [
        each and _converted(operation, i, each, exact=rule.jumps and (name, i) != ("floor_divide", 1))
        for i, each in enumerate(elements)
    ]
    result = rule.formula(*operands, **dict(operation.options))
    # A product would otherwise fuse with an addition in one place, and be rounded in another.
    return hl.strict_float(result) if is_compared and name != "copy" and result.type().is_float() else result


def fold_term(operation: Operation, element: Element | None, *, is_long: bool) -> Expr:
    """An element in the type of a reduction's accumulator."""
    assert element is not None
    term, operator = _converted(operation, 0, element), FOLDS[operation.name]
    if is_long and operator == "add" and operation.dtype.is_floating_point:
        return hl.f64(term)
    term = term if term.type().bits() >= 32 else hl.i32(term)
    return unsigned(term) if operator in ("add", "multiply") else term


def fold_result(operation: Operation, total: Expr, divisor: Expr | None) -> Expr:
    if divisor is not None:
        total = total / hl.cast(total.type(), divisor)
    return total != 0 if operation.dtype == torch.bool else hl.cast(held_type(operation.dtype), total)
