"""The C functions and arguments of `Func.define_extern`."""

from __future__ import annotations

from typing import Any

from halgo._go.bridge import Entity, as_number, call
from halgo._go.errors import HalideError, described
from halgo._go.library import after_load
from halgo._language.expr import Operand, as_operand
from halgo._language.param import EmbeddedImage, ImageParam, Param, as_image

# By name. A compiled pipeline may call one at any time, so they are never let go.
_functions: dict[str, tuple[int, object]] = {}


class ExternFuncArgument:
    """An argument of an extern function: a Func, an ImageParam, a Buffer, or an expression of parameters."""

    _source: Any

    def __init__(self, source: Any = None, /) -> None:
        if isinstance(source, ExternFuncArgument):
            self._source = source._source
        elif isinstance(source, Operand) or as_number(source) is not None:
            self._source = as_operand(source)
        else:
            self._source = source if source is None or isinstance(source, Entity) else as_image(source)

    def defined(self) -> bool:
        """Whether it was made from anything."""
        return self._source is not None

    def is_buffer(self) -> bool:
        """Whether it is a concrete Buffer."""
        return isinstance(self._source, EmbeddedImage)

    def is_image_param(self) -> bool:
        """Whether it is an ImageParam."""
        return isinstance(self._source, ImageParam) and not self.is_buffer()

    def is_func(self) -> bool:
        """Whether it is a Func."""
        return isinstance(self._source, Entity) and not isinstance(self._source, ImageParam | Param)

    def is_expr(self) -> bool:
        """Whether it is a scalar."""
        return self.defined() and not (self.is_func() or isinstance(self._source, ImageParam))


def symbol_of(function: object) -> str:
    """The name under which the runtime finds a function."""
    if isinstance(function, str):
        return function
    address = _address_of(function)
    if address <= 0:
        raise HalideError("define_extern was given a null function pointer")
    name = f"{getattr(function, '__name__', 'function')}@{address:#x}"
    _functions.setdefault(name, (address, function))
    call("RegisterExtern", name, address)
    return name


def _address_of(function: Any) -> int:
    import ctypes

    if type(function) is int:
        return function
    if isinstance(function, ctypes._CFuncPtr | ctypes.c_void_p):  # type: ignore[attr-defined]
        return ctypes.cast(function, ctypes.c_void_p).value or 0
    if type(function).__module__ == "_cffi_backend":
        return int(__import__("cffi").FFI().cast("uintptr_t", function))
    raise TypeError(f"define_extern takes a name, a ctypes or cffi function or an address, not {described(function)}")


def _register_again() -> None:
    for name, (address, _) in _functions.items():
        call("RegisterExtern", name, address)


after_load(_register_again)
