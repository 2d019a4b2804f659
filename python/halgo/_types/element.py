"""Element types as the C call path takes them, and as NumPy knows them."""

from __future__ import annotations

from functools import cache
from typing import Any

from halgo._go.errors import HalideError
from halgo._types.enums import TypeCode
from halgo._types.type import BFloat, Bool, Float, Handle, Int, Type, UInt

Element = tuple[int, int]
"""A scalar type's code and bits."""


def element_of(scalar_type: Type) -> Element:
    return scalar_type.code().value, scalar_type.bits()


@cache
def type_of(element: Element) -> Type:
    return Type(TypeCode(element[0]), element[1], 1)


BOOL, BFLOAT16, HANDLE = map(element_of, (Bool(), BFloat(16), Handle()))
NUMPY_ELEMENTS = {
    BOOL,
    *(element_of(family(bits)) for family in (Int, UInt) for bits in (8, 16, 32, 64)),
    *(element_of(Float(bits)) for bits in (16, 32, 64)),
}
BUFFER_ELEMENTS = {*NUMPY_ELEMENTS, BFLOAT16, HANDLE}


def element_bytes(element: Element) -> int:
    return (element[1] + 7) // 8


def typestr_of(element: Element) -> str:
    """NumPy's name for how the elements are stored. bfloat16 and handles pass for unsigned integers."""
    return "|b1" if element == BOOL else f"<{'iufuu'[element[0]]}{element_bytes(element)}"


def numpy_dtype(name: str) -> Any:
    """The NumPy type with one of halgo's names. NumPy has bfloat16 only through ml_dtypes."""
    if name != "bfloat16":
        return name
    try:
        import ml_dtypes
    except ImportError:
        raise HalideError("NumPy has no bfloat16; install ml_dtypes, or use PyTorch tensors") from None
    return ml_dtypes.bfloat16
