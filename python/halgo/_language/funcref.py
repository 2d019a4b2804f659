"""What indexing a Func gives: a value to read, or the start of an update."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from halgo._go.bridge import Held, call, encode, encode_all
from halgo._go.errors import HalideError
from halgo._language.expr import Expr, ExprLike, Operand, as_operand, as_operands
from halgo._language.habits import Symbolic
from halgo._types.type import Type

if TYPE_CHECKING:
    from halgo._language.func import Func

_ACCUMULATIONS = ("+", "-", "*", "/")


def as_coordinates(index: object) -> list[Any]:
    """The operands that are written between square brackets."""
    return [index] if isinstance(index, Operand) else as_operands(index)


class FuncRef(Operand):
    """A Func at some coordinates. It stands for an Expr or, if the Func has several values, for a tuple of them."""

    __slots__ = ("_coordinates", "_func", "_values")

    def __init__(self, func: Func, coordinates: list[Any]) -> None:
        self._func = func
        self._coordinates = coordinates
        self._values: list[Expr] = call("Read", func, coordinates)

    def size(self) -> int:
        """The number of values: 0 while the Func is undefined."""
        if not self._values:
            self._values = call("Read", self._func, self._coordinates)
        return len(self._values)

    def type(self) -> Type:
        """The type of the only value."""
        return self._func.type()

    def types(self) -> list[Type]:
        """The type of each value."""
        return self._func.types()

    def __len__(self) -> int:
        return self.size()

    def __getitem__(self, index: int) -> FuncTupleElementRef:
        name = self._func.name
        if len(self._elements()) == 1:
            raise HalideError(f'Can\'t index into a reference to Func "{name()}", because it does not return a Tuple.')
        if not 0 <= index < self.size():
            raise HalideError(f'Tuple index out of range in reference to Func "{name()}".')
        return FuncTupleElementRef(self._values[index], index)

    def __iter__(self) -> Iterator[Expr]:
        return iter(self._elements())

    def _elements(self) -> list[Expr]:
        return self._values if self.size() else [self._only_value()]

    def _only_value(self) -> Expr:
        value: Expr = self._values[0] if self.size() == 1 else call("ReadOne", self._func, *self._coordinates)
        return value

    def _encode(self, held: Held) -> str:
        return self._only_value()._encode(held)

    def _subject(self) -> str:
        return f"{self._func.name()}[...]"

    def _combine(self, name: str, other: ExprLike) -> Any:
        if not self._values and name in _ACCUMULATIONS and not self.size():
            return PendingUpdate(self, name, other)
        return super()._combine(name, other)


class FuncTupleElementRef(Operand):
    """One value of a Func that has several."""

    __slots__ = ("_index", "_value")

    def __init__(self, value: Expr, index: int) -> None:
        self._value = value
        self._index = index

    def index(self) -> int:
        """Its position among the Func's values."""
        return self._index

    def _encode(self, held: Held) -> str:
        return encode(self._value, held)

    def _subject(self) -> str:
        return self._value._subject()


class PendingUpdate(Symbolic):
    """The right side of `f[x] += value` while f is undefined. Assigning it defines f from the operator's identity."""

    __slots__ = ("operator", "ref", "value")

    def __init__(self, ref: FuncRef, operator: str, value: ExprLike) -> None:
        self.ref, self.operator, self.value = ref, operator, as_operand(value)

    def _subject(self) -> str:
        return self.ref._subject()

    def check_target(self, func: Func, coordinates: list[Any]) -> None:
        """Refuses an assignment to anything but the place that was read."""
        if func is not self.ref._func or not _same_coordinates(coordinates, self.ref._coordinates):
            name = self.ref._func.name()
            raise HalideError(
                f"Cannot use an unevaluated reference to '{name}' to define an update at a different location. "
                f"Define {name} before reading it."
            )


def _same_coordinates(first: list[Any], second: list[Any]) -> bool:
    if encode_all(first, set()) == encode_all(second, set()):
        return True
    return [Expr(value)._text() for value in first] == [Expr(value)._text() for value in second]
