"""The conditions under which a trace is still true."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from halgo._functions.constants import ATOMS, is_same

ABSENT: Any = object()
"""What is expected of a key or an attribute that must not appear."""

ELEMENTS = "the elements of an array"
"""The name of a reading, whose function is a `partial` of the array."""

Entry = tuple[dict[Any, Any], Any, Any]
"""A dictionary, a key, and the object expected there."""
Attribute = tuple[Any, str, Any]
"""An object, the name of an attribute, and the object expected there."""
Reading = tuple[Callable[[], Sequence[Any]], str, Sequence[Any]]
"""A function, a name for what it reads, and the objects that it is expected to give."""


class Guards:
    """Flat data, so that C can check it too.

    They hold if every entry and attribute is the very object expected and there are no readings. Otherwise
    `changed` decides.
    """

    __slots__ = ("attributes", "entries", "readings")

    def __init__(
        self, entries: Iterable[Entry] = (), attributes: Iterable[Attribute] = (), readings: Iterable[Reading] = ()
    ) -> None:
        self.entries, self.attributes, self.readings = tuple(entries), tuple(attributes), tuple(readings)

    def hold(self) -> bool:
        for dictionary, key, expected in self.entries:
            if dictionary.get(key, ABSENT) is not expected:
                return self.changed() is None
        try:
            for owner, name, expected in self.attributes:
                if getattr(owner, name, ABSENT) is not expected:
                    return self.changed() is None
        except (ValueError, ReferenceError):
            return False
        return not self.readings or self._changed_reading() is None

    def changed(self) -> str | None:
        """The name of something that is no longer the same, if there is any."""
        entries, attributes = self._entries_now(), self._attributes_now()
        for (_, name, expected), (_, _, found) in zip(
            self.entries + self.attributes, entries + attributes, strict=True
        ):
            if not is_same(expected, found):
                return "a variable of an enclosing function" if name == "cell_contents" else repr(name)
        # An equal atom takes the old one's place, so the next call is quick. Other objects have guards of their own.
        self.entries = tuple(map(_renewed, self.entries, entries))
        self.attributes = tuple(map(_renewed, self.attributes, attributes))
        return self._changed_reading()

    def arrays(self) -> list[Any]:
        """Those whose elements they compare."""
        return [read.args[0] for read, name, _ in self.readings if name == ELEMENTS]  # type: ignore[attr-defined]

    def accept_changes(self) -> None:
        """Expects what is there now."""
        self.entries, self.attributes = self._entries_now(), self._attributes_now()
        self.readings = tuple((read, name, _or_absent(read)) for read, name, _ in self.readings)

    def _entries_now(self) -> tuple[Entry, ...]:
        return tuple((dictionary, key, dictionary.get(key, ABSENT)) for dictionary, key, _ in self.entries)

    def _attributes_now(self) -> tuple[Attribute, ...]:
        return tuple((owner, name, attribute_of(owner, name)) for owner, name, _ in self.attributes)

    def _changed_reading(self) -> str | None:
        for read, name, expected in self.readings:
            found = _or_absent(read)
            if len(found) != len(expected) or not (
                all(map(operator.is_, found, expected)) or all(map(is_same, found, expected))
            ):
                return name
        return None


def attribute_of(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name, ABSENT)
    except (ValueError, ReferenceError):  # an empty cell, or an object that has died
        return ABSENT


def _or_absent(read: Callable[[], Sequence[Any]]) -> Sequence[Any]:
    try:
        return read()
    except Exception:  # it worked for the last trace, and the next one will raise for itself
        return (ABSENT,)


def _renewed(old: Any, new: Any) -> Any:
    return new if isinstance(new[2], ATOMS) else old
