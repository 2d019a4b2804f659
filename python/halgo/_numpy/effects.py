"""Refuses the effects of NumPy code that no later call would have, or that its pipeline could not see."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from halgo._functions.arguments import Arguments
from halgo._functions.guards import ABSENT
from halgo._functions.structures import is_a, leaves
from halgo._functions.watch import is_library
from halgo._numpy.aliasing import overlap
from halgo._numpy.array import is_traced
from halgo._numpy.number import Number
from halgo._numpy.results import FusedTrace
from halgo._numpy.trace import Untraceable


@contextlib.contextmanager
def containers_kept(name: str, arguments: Any) -> Iterator[None]:
    before = _contents(arguments)
    yield
    if _contents(arguments) != before:
        raise Untraceable(
            f"{name} cannot be fused: it changes a list or a dictionary among its arguments, of which it "
            "has a copy. Assign into the arrays, as in state['u'][...] = new, or return the new ones."
        )


def _contents(value: Any) -> Any:
    """What tells a container from the same one after a change."""
    if is_a(value, dict):
        return [(key, _contents(item)) for key, item in value.items()]
    return [_contents(item) for item in value] if is_a(value, (tuple, list)) else id(value)


@contextlib.contextmanager
def attributes_kept(name: str, objects: Sequence[Any]) -> Iterator[None]:
    """An attribute that got a traced value, or an array in place of another, gets back what it had."""
    owners = [
        each for each in objects if type(each).__name__ == "SimpleNamespace" or not is_library(type(each).__module__)
    ]
    stores = [(vars(each), dict(vars(each))) for each in owners if type(getattr(each, "__dict__", None)) is dict]
    lost = []
    try:
        yield
    finally:
        for store, before in stores:
            for key, value in list(store.items()):
                old = before.get(key, ABSENT)
                is_open = any(is_traced(leaf) or is_a(leaf, Number) for leaf in leaves(value))
                if value is not old and (is_open or type(old) is np.ndarray):
                    lost.append(key)
                    store.pop(key) if old is ABSENT else store.update({key: old})
    if lost:
        raise Untraceable(
            f"{name} cannot be fused: it assigns to the attribute {lost[0]}, which only its first call would do. "
            "Return the new value, and assign it outside."
        )


def keep_apart(traced: FusedTrace, arguments: Arguments) -> None:
    """An array from outside is a constant, so it would not change with an argument that shares its memory."""
    arrays, written, conditions = traced.guards.arrays(), traced.written, traced.conditions
    if not arrays or not written or conditions is None:
        return

    def shared(values: Sequence[Any]) -> list[int]:
        return [at for at in written if any(overlap(values[at], array) for array in arrays)]

    for at in shared(arguments.values):
        raise Untraceable(
            f"{traced.name} cannot be fused for these arguments: it assigns to {arguments.names[at]}, and also reads "
            "that array from outside. Use only the parameter."
        )
    traced.conditions = conditions._replace(
        evaluate=lambda values: None if shared(values) else conditions.evaluate(values), watches_addresses=True
    )
