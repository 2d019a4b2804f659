"""PyTorch's dtypes as halgo's types, and conversions between them.

An Expr holds a 16-bit float as a float32, which is rounded only where a rule asks for it.
"""

from __future__ import annotations

import math

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true

import halgo as hl

Number = bool | int | float

TYPES = {
    torch.bool: hl.Bool(),
    torch.uint8: hl.UInt(8),
    torch.int8: hl.Int(8),
    torch.int16: hl.Int(16),
    torch.int32: hl.Int(32),
    torch.int64: hl.Int(64),
    torch.float16: hl.Float(16),
    torch.bfloat16: hl.BFloat(16),
    torch.float32: hl.Float(32),
    torch.float64: hl.Float(64),
}
HALVES = (torch.float16, torch.bfloat16)


def held_type(dtype: torch.dtype) -> hl.Type:
    return TYPES[torch.float32 if dtype in HALVES else dtype]


def rounded(value: hl.Expr, dtype: torch.dtype) -> hl.Expr:
    """The value that a tensor of this dtype would hold."""
    if dtype == torch.bool:
        return value if value.type().is_bool() else value != 0
    return hl.cast(held_type(dtype), hl.cast(TYPES[dtype], value))


def convert(value: hl.Expr, source: torch.dtype, target: torch.dtype) -> hl.Expr:
    """Converts as `Tensor.to` does."""
    if source == target or (source in HALVES and target == torch.float32):
        return value
    if source in HALVES:
        value = rounded(value, source)
    if source.is_floating_point and target in (torch.uint8, torch.int8, torch.int16):
        value = hl.i64(value)  # PyTorch wraps where halgo would saturate
    return rounded(value, target)


def literal(number: Number) -> hl.Expr:
    """A Python number, with all its precision."""
    return hl.f64(number) if isinstance(number, float) else hl.i64(int(number))


def like(value: hl.Expr, number: Number) -> hl.Expr:
    return hl.cast(value.type(), literal(number))


def bits_of(value: hl.Expr) -> hl.Expr:
    return hl.reinterpret(hl.Int(value.type().bits()), value)


def unsigned(value: hl.Expr) -> hl.Expr:
    """An integer in a type that wraps on overflow, as all of PyTorch's do."""
    kind = value.type()
    return hl.cast(hl.UInt(kind.bits()), value) if kind.is_int() else value


def fits(number: Number | torch.SymInt | torch.SymFloat, dtype: torch.dtype) -> bool:
    """For a symbolic number, the graph is then used only while the answer stays the same."""
    if dtype in (torch.bool, torch.float64):
        return True
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    if isinstance(number, Number):
        return bool(limits.min <= number <= limits.max or (dtype.is_floating_point and not math.isfinite(number)))
    if isinstance(number, torch.SymInt) and limits.max >= torch.iinfo(torch.int64).max:
        return True
    # A backward graph is compiled too late to add a guard.
    holds = statically_known_true if number.node.shape_env.frozen else guard_or_false
    return bool(holds(number >= limits.min) and holds(number <= limits.max))
