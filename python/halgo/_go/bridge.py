"""Calls the language's Go API. pybind/wire.go describes the tokens that carry arguments and results.

Bindings (the array of an ImageParam, the value of a Param) live on Python objects, so each object here holds on to the
Entities that its Go object refers to. A bound array therefore lives exactly as long as something that could read it.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self, TypeVar

from halgo._go.handle import Handle, drop
from halgo._go.library import go
from halgo._go.pickles import reduced

Held = set["Entity"]
NOTHING_HELD: Held = set()  # shared, and never changed

_Object = TypeVar("_Object", bound="GoObject")
_object_classes: dict[str, type[GoObject]] = {}
_entities: weakref.WeakValueDictionary[int, Entity] = weakref.WeakValueDictionary()


def to_hex(text: str) -> str:
    return text.encode(errors="surrogatepass").hex()


def from_hex(digits: str) -> str:
    return bytes.fromhex(digits).decode(errors="replace")


value_decoders: dict[str, Callable[[str], Any]] = {
    "n": lambda _: None,
    "b": lambda text: text == "1",
    "i": int,
    "s": from_hex,
    "y": bytes.fromhex,
}
"""Reads the tokens that are not IDs, by their letter. Type, Var and Target add theirs."""


class GoObject(Handle):
    """An object of the language. An ID of 0 makes it the undefined one of its class."""

    __slots__ = ("_held",)
    _letter: ClassVar[str]
    _held: Held

    def __init_subclass__(cls, letter: str = "") -> None:
        if letter:
            cls._letter = letter
            _object_classes[letter] = cls

    @classmethod
    def _wrap(cls, handle_id: int, held: Held) -> Self:
        self = object.__new__(cls)
        self._attach(handle_id, held)
        return self

    def _attach(self, handle_id: int, held: Held) -> None:
        self._own(handle_id)
        self._held = held

    def _create(self, name: str, *args: object) -> None:
        """Makes this the object that a Go function returns."""
        held: Held = set()
        reply = go.Invoke(name, encode_all(args, held), True)
        _check(reply)
        self._attach(int(reply[1:]), held)

    def _encode(self, held: Held) -> str:
        held |= self._held
        return f"{self._letter}{self._id}" if self._id else "n"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the graph behind it whole, but its parameters one by one, so that they stay shared."""
        kind = next(base for base in type(self).__mro__ if not base.__module__.startswith("halgo._"))
        if not self._id:
            return kind, ()
        return reduced(_rebuild, kind, call("Marshal", self), inputs_of(self))


class Entity(GoObject):
    """An object with an identity, which can change. Python has one object for each."""

    @classmethod
    def _wrap(cls, handle_id: int, held: Held) -> Any:
        known = _entities.get(handle_id)
        if known is None:
            return super()._wrap(handle_id, held)
        drop(handle_id)
        return known

    def _attach(self, handle_id: int, held: Held) -> None:
        super()._attach(handle_id, set(held))
        if handle_id:
            _entities[handle_id] = self

    def _hold(self, others: Iterable[Entity]) -> None:
        self._held.update(other for other in others if other is not self)

    def _encode(self, held: Held) -> str:
        held.add(self)
        return f"{self._letter}{self._id}" if self._id else "n"


def as_number(value: Any) -> bool | int | float | None:
    """The Python number that value is, which may be a NumPy scalar. None if it is no number."""
    if type(value) in (int, float, bool):
        return value  # type: ignore[no-any-return]
    if type(value).__module__ in ("numpy", "ml_dtypes") and getattr(value, "ndim", None) == 0:
        value = value.item()
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind(value)
    return None


def encode(value: Any, held: Held) -> str:
    """The tokens of value. Adds the Entities that it refers to to held."""
    kind = type(value)
    if kind is int:
        return f"i{value}"
    method = getattr(kind, "_encode", None)
    if method is not None:
        return method(value, held)  # type: ignore[no-any-return]
    if kind is float:
        return f"f{value!r}"
    if kind is bool:
        return f"b{value:d}"
    if value is None:
        return "n"
    if isinstance(value, list | tuple):
        return f"[ {encode_all(value, held)} ]"
    if isinstance(value, str):
        return f"s{to_hex(value)}"
    if isinstance(value, bytes):
        return f"y{value.hex()}"
    number = as_number(value)
    if number is None:
        raise TypeError(f"incompatible function arguments: halgo cannot use a {kind.__name__} here")
    return encode(number, held)


def encode_all(values: Iterable[object], held: Held) -> str:
    return " ".join([encode(value, held) for value in values])


def _check(reply: str) -> None:
    if reply.startswith("!"):
        raise {"T": TypeError, "V": ValueError, "I": IndexError}[reply[1]](from_hex(reply[2:]))


def _decode(reply: str, held: Held, classes: dict[str, type[GoObject]]) -> Any:
    _check(reply)
    lists: list[list[Any]] = [[]]
    for token in reply.split():
        letter, text = token[0], token[1:]
        if letter == "[":
            lists.append([])
        elif letter == "]":
            lists[-2].append(lists.pop())
        elif letter in classes:
            lists[-1].append(classes[letter]._wrap(int(text), held or NOTHING_HELD))
        else:
            lists[-1].append(value_decoders[letter](text))
    return lists[0][0]


def call(name: str, *args: object, as_class: type[GoObject] | None = None) -> Any:
    """Calls a function of the facade, or a method of the first argument. A new object holds what the arguments do."""
    held: Held = set()
    classes = _object_classes if as_class is None else {**_object_classes, as_class._letter: as_class}
    return _decode(go.Invoke(name, encode_all(args, held), True), held, classes)


def call_slow(name: str, *args: object) -> Any:
    """`call` for long work, during which other Python threads run."""
    held: Held = set()
    return _decode(go.InvokeSlow(name, encode_all(args, held)), held, _object_classes)


def change(owner: Entity | None, name: str, *args: object) -> None:
    """`call` for its effect on owner, which from then on holds what the arguments do."""
    held: Held = set()
    _check(go.Invoke(name, encode_all(args, held), False))
    if owner is not None:
        owner._hold(held)


def inputs_of(source: GoObject) -> list[Any]:
    """The Params and ImageParams that an object mentions."""
    return list(call("InputsOf", source))


def holding_inputs(root: _Object) -> _Object:
    """Makes a freshly loaded object hold the parameters that it mentions."""
    inputs = inputs_of(root)
    for parameter in inputs:
        parameter._held = {other for other in parameter._held if other is not root}
    root._held = {*root._held, *inputs}
    return root


def _rebuild(kind: type[GoObject], data: bytes, inputs: list[Entity]) -> Any:
    return holding_inputs(call("Unmarshal", data, *inputs, as_class=kind)[0])
