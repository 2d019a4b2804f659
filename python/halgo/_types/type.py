"""Element types."""

from __future__ import annotations

import operator
import re
from typing import TYPE_CHECKING

from halgo._go.bridge import call, value_decoders
from halgo._go.errors import HalideError, check_type
from halgo._types.enums import TypeCode

__all__ = ["BFloat", "Bool", "Float", "Handle", "Int", "Type", "UInt"]

if TYPE_CHECKING:
    from halgo._language.expr import Expr


class Type:
    """The type of a value. Make one with `Int`, `UInt`, `Float`, `BFloat`, `Bool` or `Handle`."""

    __slots__ = ("_bits", "_code", "_lanes")

    def __init__(self, code: TypeCode = TypeCode.Handle, bits: int = 0, lanes: int = 0) -> None:
        self._code = TypeCode(code)
        self._bits = operator.index(bits)
        self._lanes = operator.index(lanes)

    def code(self) -> TypeCode:
        """The family of the type."""
        return self._code

    def bits(self) -> int:
        """The width of one element."""
        return self._bits

    def bytes(self) -> int:
        """The size of one element in memory."""
        return (self._bits + 7) // 8

    def lanes(self) -> int:
        """The number of elements: 1 for every type that an Expr can have."""
        return self._lanes

    def with_code(self, code: TypeCode) -> Type:
        """The same width in another family."""
        return Type(code, self._bits, self._lanes)

    def with_bits(self, bits: int) -> Type:
        """The same family at another width."""
        return Type(self._code, bits, self._lanes)

    def with_lanes(self, lanes: int) -> Type:
        """The same elements in another number."""
        return Type(self._code, self._bits, lanes)

    def element_of(self) -> Type:
        """The type of one lane."""
        return self.with_lanes(1)

    def is_bool(self) -> bool:
        """Whether this is the 1-bit unsigned type."""
        return self.is_uint() and self._bits == 1

    def is_vector(self) -> bool:
        """Whether it has more than one lane."""
        return self._lanes != 1

    def is_scalar(self) -> bool:
        """Whether it has one lane."""
        return self._lanes == 1

    def is_float(self) -> bool:
        """Whether this is any floating-point type, bfloat16 included."""
        return self._code in (TypeCode.Float, TypeCode.BFloat)

    def is_bfloat(self) -> bool:
        """Whether this is a brain floating-point type."""
        return self._code is TypeCode.BFloat

    def is_int(self) -> bool:
        """Whether this is a signed integer."""
        return self._code is TypeCode.Int

    def is_uint(self) -> bool:
        """Whether this is an unsigned integer or bool."""
        return self._code is TypeCode.UInt

    def is_handle(self) -> bool:
        """Whether this is an opaque pointer."""
        return self._code is TypeCode.Handle

    def same_handle_type(self, other: Type) -> bool:
        """Always true: Python's handles do not say what they point to."""
        return isinstance(other, Type)

    def can_represent(self, other: Type) -> bool:
        """Whether every value of other is exactly a value of this type."""
        check_type(other, Type, "a Type")
        return self._lanes == other.lanes() and bool(call("CanRepresent", self.element_of(), other.element_of()))

    def is_max(self, value: int) -> bool:
        """Whether value is the greatest of an integer type."""
        return bool(values := self._integers()) and value == values[-1]

    def is_min(self, value: int) -> bool:
        """Whether value is the least of an integer type."""
        return bool(values := self._integers()) and value == values[0]

    def max(self) -> Expr:
        """The greatest value: infinity for a float."""
        highest: Expr = call("Highest", self)
        return highest

    def min(self) -> Expr:
        """The least value: minus infinity for a float."""
        lowest: Expr = call("Lowest", self)
        return lowest

    def _integers(self) -> range:
        """The values of an integer type; empty for any other."""
        if self.is_int():
            return range(-(1 << self._bits - 1), 1 << self._bits - 1)
        return range(1 << self._bits if self.is_uint() else 0)

    def _encode(self, held: object) -> str:
        if self._lanes != 1 or not 0 < self._bits <= 64:
            raise HalideError(f"halgo does not support the type {self}: use a scalar type, and vectorize a loop")
        return f"t{self._code.value}:{self._bits}"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Type):
            return NotImplemented
        return (self._code, self._bits, self._lanes) == (other._code, other._bits, other._lanes)

    def __hash__(self) -> int:
        return hash((self._code, self._bits, self._lanes))

    def __str__(self) -> str:
        element = "bool" if self.is_bool() else f"{self._code.name.lower()}{self._bits}"
        return f"{element}x{self._lanes}" if self._lanes > 1 else element

    def __repr__(self) -> str:
        return f"<halide.Type {self}>"


def Int(bits: int, lanes: int = 1) -> Type:
    """A signed integer type of 8, 16, 32 or 64 bits."""
    return Type(TypeCode.Int, bits, lanes)


def UInt(bits: int, lanes: int = 1) -> Type:
    """An unsigned integer type of 8, 16, 32 or 64 bits."""
    return Type(TypeCode.UInt, bits, lanes)


def Float(bits: int, lanes: int = 1) -> Type:
    """An IEEE floating-point type of 16, 32 or 64 bits."""
    return Type(TypeCode.Float, bits, lanes)


def BFloat(bits: int, lanes: int = 1) -> Type:
    """The brain floating-point type, of 16 bits."""
    return Type(TypeCode.BFloat, bits, lanes)


def Bool(lanes: int = 1) -> Type:
    """The type of conditions."""
    return UInt(1, lanes)


def Handle(lanes: int = 1) -> Type:
    """The type of an opaque pointer."""
    return Type(TypeCode.Handle, 64, lanes)


def parse_type(name: str) -> Type:
    """The type that prints as name."""
    if name == "bool":
        return Bool()
    for code in TypeCode:
        if match := re.fullmatch(rf"{code.name.lower()}(8|16|32|64)", name):
            return Type(code, int(match[1]), 1)
    raise HalideError(f"The value {name} cannot be parsed as a Type.")


def _decode(text: str) -> Type:
    code, bits = text.split(":")
    return Type(TypeCode(int(code)), int(bits), 1)


value_decoders["t"] = _decode
