"""Integers that are ordered as an array's elements are, with NaN last. They compare faster, and can be bisected."""

from __future__ import annotations

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._types.type import Bool, Int, Type, UInt


def key_of(value: Expr) -> Expr:
    element = value.type()
    if not element.is_float():
        return op.u8(value) if element == Bool() else value
    signed = Int(element.bits())
    return Expr(op.select(op.is_nan(value), signed.max(), _with_order_of_sign(op.reinterpret(signed, value))))


def value_of(key: Expr, element: Type) -> Expr:
    if element.is_float():
        return op.reinterpret(element, _with_order_of_sign(key))
    return key != 0 if element == Bool() else key


def unsigned(key: Expr) -> Expr:
    """The key counted from the least of its type."""
    bits = op.reinterpret(UInt(key.type().bits()), key)
    return bits ^ op.reinterpret(bits.type(), key.type().min())


def from_unsigned(count: Expr, key_type: Type) -> Expr:
    return op.reinterpret(key_type, op.cast(UInt(key_type.bits()), count)) ^ key_type.min()


def _with_order_of_sign(bits: Expr) -> Expr:
    """Reverses the order of the negative numbers."""
    return bits ^ ((bits >> (bits.type().bits() - 1)) & bits.type().max())
