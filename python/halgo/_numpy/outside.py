"""What NumPy code reaches outside itself: tables that it indexes, functions that it imported, and random generators."""

from __future__ import annotations

import contextlib
import functools
import pickle
import random
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from halgo._functions.guards import Guards
from halgo._functions.watch import is_library
from halgo._numpy.interception import lock, stand_in_for
from halgo._numpy.plain import Table
from halgo._numpy.registry import FUNCTIONS


class Place(NamedTuple):
    """A variable, an attribute or an item, and what it holds."""

    key: tuple[int, Any]
    value: Any
    read: Callable[[], Any]
    write: Callable[[Any], None]


def places_in(guards: Guards) -> list[Place]:
    """Those that the guards watch."""
    entries = [
        Place((id(owner), key), value, functools.partial(owner.get, key), functools.partial(owner.__setitem__, key))
        for owner, key, value in guards.entries
        if not is_library(owner.get("__name__"))
    ]
    attributes = [
        Place(
            (id(owner), name), value, functools.partial(getattr, owner, name), functools.partial(setattr, owner, name)
        )
        for owner, name, value in guards.attributes
        if isinstance(owner, types.CellType | type)
    ]
    return [*entries, *attributes]


def substitute_for(value: Any) -> Any:
    """An object that does the same, and takes traced values too; or the value itself."""
    if type(value) is np.ndarray:
        return value.view(Table)
    if type(value) in (tuple, list) and any(type(item) is np.ndarray for item in value):
        return type(value)(map(substitute_for, value))
    is_function = isinstance(value, type(np.sum) | types.BuiltinFunctionType | types.FunctionType)
    return stand_in_for(value) if is_function and (value in FUNCTIONS or value.__module__ == "numpy") else value


@contextlib.contextmanager
def substituted(places: Sequence[Place]) -> Iterator[None]:
    if not places:
        yield
        return
    with lock():
        changes = [(place, substitute_for(place.value)) for place in places if place.read() is place.value]
        try:
            for place, substitute in changes:
                place.write(substitute)
            yield
        finally:
            for place, substitute in changes:
                if place.read() is substitute:
                    place.write(place.value)


def generators_among(guards: Guards, constants: Sequence[Any]) -> list[Any] | None:
    """The random generators that some code may have drawn from. None if it has nothing to do with any."""
    values = [*constants, *(value for _, _, value in (*guards.entries, *guards.attributes))]
    kinds = np.random.Generator, np.random.RandomState, random.Random
    owners = [value.__self__ if callable(value) and hasattr(value, "__self__") else value for value in values]
    found = [owner for owner in owners if isinstance(owner, kinds) and not isinstance(owner, random.SystemRandom)]
    makers = np.random.default_rng, np.random.RandomState, np.random.Generator
    return found if found or any(value is maker for value in values for maker in makers) else None


def states_of(generators: Sequence[Any]) -> bytes:
    return pickle.dumps(generators)
