"""The elements that a traced mask selects.

How many there are depends on data, so they stay in their places, beside the mask. That serves elementwise functions,
reductions, and assignments through the same mask.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from halgo._functions.structures import is_a, leaves, mapped
from halgo._go.bridge import call
from halgo._numpy.array import METHODS, Array
from halgo._numpy.conversion import as_array, cast, checked, is_scalar
from halgo._numpy.dtypes import DType
from halgo._numpy.operand import BINARY, Operand
from halgo._numpy.trace import refuse

_REMEDY = (
    "A selection can be reduced, computed with elementwise, and assigned through the same mask; otherwise use np.where"
)


class Selection(Operand):
    __slots__ = ("_data", "_mask", "_trailing")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, data: Array, mask: Array, trailing: int) -> None:
        """The mask covers some axes of data, which stand for one. trailing counts those after them."""
        self._data, self._mask, self._trailing = data, mask, trailing

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    @property
    def dtype(self) -> DType:
        return self._data.dtype

    @property
    def ndim(self) -> int:
        return self._data.ndim - self._mask.ndim + 1

    @property
    def size(self) -> Any:
        return np.broadcast_to(self.condition(), self._data.shape).sum().item()

    @property
    def shape(self) -> tuple[Any, ...]:
        end = self._data.ndim - self._trailing
        return *self._data.shape[: end - self._mask.ndim], self._mask.sum().item(), *self._data.shape[end:]

    def condition(self) -> Any:
        """The mask, to be broadcast with the data."""
        return self._mask[(..., *[None] * self._trailing)]

    def astype(self, *args: Any, **kwargs: Any) -> Selection:
        return Selection(self._data.astype(*args, **kwargs), self._mask, self._trailing)

    def copy(self) -> Selection:
        return self.astype(self.dtype)

    def lifted(self, value: Any) -> Any:
        """An operand of this selection, as one of its data."""
        if is_scalar(value) or value is None:
            return value
        if is_a(value, Selection):
            if value._trailing != self._trailing or not call("Equals", value._mask._node(), self._mask._node()):
                refuse("selections by different masks together", _REMEDY)
            return value._data
        array = as_array(value)
        if array.ndim <= self._trailing:
            return array
        if array.shape[-1 - self._trailing] != 1:
            self._refuse()
        return array[(..., *[None] * (self._mask.ndim - 1), *[slice(None)] * self._trailing)]

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        is_whole = type(first) is slice and (first.start, first.stop, first.step) == (None,) * 3
        if type(first) is int and first in (0, -1) and self.ndim == self._trailing + 1:
            return self._at_end(first)[tuple(rest)] if rest else self._at_end(first)
        if type(key) is list and self.ndim == 1 and all(type(each) is int and each in (0, -1) for each in key):
            return np.stack([self._at_end(each) for each in key])
        if is_a(key, Selection) and (key.dtype, key.ndim, self.ndim) == (bool, 1, self._trailing + 1):
            chosen = Selection(self._data, self._mask, 0).lifted(key)
            return selected(self._data, self._mask & chosen, self._trailing)
        is_basic = all(each is None or each is ... or type(each) is slice or is_scalar(each) for each in rest)
        if self.ndim != self._trailing + 1 or not is_basic or not (is_whole or (first is ... and len(rest) == 1)):
            self._refuse()
        if first is ... and rest[0] is not None and not self._trailing:
            self._refuse()
        data = self._data[(*([first] * self._mask.ndim if is_whole else [first]), *rest)]
        return Selection(data, self._mask, data.ndim - self._mask.ndim)

    def _at_end(self, end: int) -> Any:
        mask = self._mask.ravel()[:: end or 1]
        place = checked(mask.argmax(), ~mask.any(), IndexError, f"index {end} is out of bounds for axis 0 with size 0")
        rows = self._data.copy().reshape(mask.size, *self._data.shape[self._mask.ndim :])
        return rows[:: end or 1][place].copy()

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        refuse("an array whose size depends on data, from a mask", _REMEDY)

    __len__ = __iter__ = __bool__ = __array__ = __setitem__ = __float__ = __int__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        self._refuse()


class Coordinates(Selection):
    """Those along one of the mask's axes, as `np.nonzero` gives them."""

    __slots__ = ("_axis", "_original")

    def __init__(self, data: Array, mask: Array, axis: int) -> None:
        super().__init__(data, mask, 0)
        self._axis, self._original = axis, data  # which is read-only, so an operator in place replaces it


def as_mask(key: Any, shape: Sequence[Any]) -> Any:
    """The same subscript, but if it starts with all the coordinates of a mask that fits the shape, with that mask."""
    items = key if is_a(key, tuple) else (key,)
    if not items or not is_a(items[0], Coordinates):
        return key
    mask = items[0]._mask
    for axis, item in enumerate(items[: mask.ndim]):
        if not is_a(item, Coordinates) or item._mask is not mask or item._data is not item._original:
            return key
        if item._axis != axis:
            return key
    fits = len(items) >= mask.ndim and mask.shape == tuple(shape[: mask.ndim])
    return (mask, *items[mask.ndim :]) if fits else key


def _in_place(ufunc: np.ufunc) -> Callable[[Selection, Any], Selection]:
    def operator(self: Selection, other: Any) -> Selection:
        if not self._data.flags.writeable:
            self._data = self._data.copy()
        ufunc(self._data, self.lifted(other), out=self._data)
        return self

    return operator


for _name, _ufunc in BINARY.items():
    if _ufunc is not np.matmul:
        setattr(Selection, f"__i{_name}__", _in_place(_ufunc))


def selected(data: Array, mask: Array, trailing: int) -> Selection:
    """The other elements become 1, so that they cause neither errors nor NaN in gradients."""
    selection = Selection(data, mask.copy(), trailing)
    selection._data = np.where(selection.condition(), data, cast(1, data.dtype))  # type: ignore[assignment]
    return selection


def selection_in(value: Any) -> Selection | None:
    return next((leaf for leaf in leaves(value) if is_a(leaf, Selection)), None)


def on_data(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Applies an elementwise function to selections."""
    model = selection_in((args, kwargs))
    assert model is not None
    if kwargs.get("out") is not None or "where" in kwargs:
        model._refuse()

    def lift(value: Any) -> Any:
        return model.lifted(value) if is_a(value, (Operand, np.ndarray)) else value

    result = function(*mapped(lift, tuple(args)), **mapped(lift, dict(kwargs)))
    return mapped(lambda data: Selection(data, model._mask, model._trailing), result)


def on_each(function: Callable[..., Any], arguments: dict[str, Any], name: str) -> Selection:
    """Applies a function that works on each element of one argument, by name."""
    model = arguments[name]
    if not is_a(model, Selection) or selection_in({**arguments, name: None}) is not None:
        selection_in(arguments)._refuse()  # type: ignore[union-attr]
    data = function(**{**arguments, name: model._data})
    if data.shape != model._data.shape:
        model._refuse()
    return Selection(as_array(data), model._mask, model._trailing)


def reduce_selection(implementation: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """arguments has those of a reduction by name. Its first is the selection."""
    (name, selection), *_ = arguments.items()
    if is_a(selection, Selection) and is_a(arguments.get("weights"), Selection):
        arguments["weights"] = selection.lifted(arguments["weights"])
    if not is_a(selection, Selection) or selection_in([*arguments.values()][1:]) is not None or "where" in arguments:
        selection_in(arguments)._refuse()  # type: ignore[union-attr]
    axis, count = arguments.get("axis"), selection._mask.ndim
    own = selection.ndim - selection._trailing - 1
    axes = range(selection.ndim) if axis is None else normalize_axis_tuple(axis, selection.ndim)
    spread = [
        at for each in axes for at in (range(own, own + count) if each == own else [each + (each > own) * (count - 1)])
    ]
    arguments = {**arguments, name: selection._data, "axis": tuple(spread)}
    if own not in axes:
        lost = 0 if arguments.get("keepdims") else sum(each > own for each in axes)
        return Selection(implementation(**arguments), selection._mask, selection._trailing - lost)
    result = implementation(**arguments, where=selection.condition())
    return (
        result[(..., *[0] * (count - 1), *[slice(None)] * selection._trailing)] if arguments.get("keepdims") else result
    )
