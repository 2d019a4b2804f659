"""Has NumPy itself compute with arrays whose elements are known, and keeps track of which share memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from halgo._functions.structures import is_a, leaves, mapped
from halgo._go.extensions import extensions
from halgo._numpy.array import Array, Memory, is_traced
from halgo._numpy.number import Number
from halgo._numpy.trace import running


class Table(np.ndarray[Any, Any]):
    """A view of an array from outside the function, which takes traced indices where NumPy's own would not."""

    def __getitem__(self, key: Any) -> Any:
        if any(map(is_traced, leaves(key))):
            return Array.plain(values := self.view(np.ndarray), Memory(values, None))[key]
        return super().__getitem__(key)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """What is computed from it is the trace's own, and so can be assigned to."""
        inputs, options = mapped(_as_ndarray, (inputs, options))
        if running() is None:
            return getattr(ufunc, method)(*inputs, **options)
        return extensions.dispatch_ufunc(ufunc, method, inputs, options)


def _as_ndarray(value: Any) -> Any:
    return value.view(np.ndarray) if type(value) is Table else value


def _copying(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: evaluate(getattr(np.ndarray, name), (_as_ndarray(self), *args), kwargs)


def _method_of_table(name: str) -> Callable[..., Any]:
    def method(self: Table, *args: Any, **kwargs: Any) -> Any:
        is_ours = any(map(is_traced, leaves((args, kwargs))))
        return extensions.dispatch(getattr(np, name), (self, *args), kwargs) if is_ours else own(self, *args, **kwargs)

    own = getattr(np.ndarray, name)
    return method


for _name in "clip", "dot", "searchsorted", "take":
    setattr(Table, _name, _method_of_table(_name))
for _name in "astype", "copy", "flatten":
    setattr(Table, _name, _copying(_name))


def evaluate(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Calls a function on plain arrays. The trace is tied to the values of its numbers."""
    given = [leaf for leaf in leaves((args, kwargs)) if is_a(leaf, (Array, np.ndarray))]
    result = function(*mapped(_unwrapped, tuple(args)), **mapped(_unwrapped, dict(kwargs)))
    trace, places = running(), iter(range(1 << 62))

    def replay(place: int) -> Any:
        return [*leaves(extensions.dispatch(function, args, kwargs))][place]

    def wrap(value: Any) -> Any:
        place = next(places)
        if type(value) not in (np.ndarray, Table):
            return value
        for source in given:
            if value is _unwrapped(source):
                return source
        for source in given:
            if np.may_share_memory(value, _unwrapped(source)):
                memory = source._memory if is_a(source, Array) else Memory(value, None)
                return Array.plain(value.view(np.ndarray), memory, functools.partial(replay, place))
        return Array.plain(value := value.view(np.ndarray), Memory(value, trace))

    return result if trace is None else mapped(wrap, result)


def _unwrapped(value: Any) -> Any:
    return value._plain if is_a(value, Array) else value.fixed() if is_a(value, Number) else value
