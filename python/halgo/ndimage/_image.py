"""Funcs with a shape, indexed in NumPy's order: what the definitions in this package are written with."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from halgo import BoundaryConditions
from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._language.func import Func
from halgo._language.var import Var
from halgo._types.type import Bool, Type

_CONDITIONS = {
    "reflect": BoundaryConditions.mirror_image,
    "mirror": BoundaryConditions.mirror_interior,
    "nearest": BoundaryConditions.repeat_edge,
    "wrap": BoundaryConditions.repeat_image,
}


def axis_vars(ndim: int) -> tuple[Var, ...]:
    """A Var for each axis, in NumPy's order: ..., z, y, x."""
    return tuple(Var("xyz"[dimension] if dimension < 3 else f"w{dimension}") for dimension in reversed(range(ndim)))


@dataclasses.dataclass(frozen=True)
class Image:
    """An array inside a pipeline."""

    func: Any  # a Func or an ImageParam, which take their coordinates in the other order
    shape: tuple[Any, ...]

    @staticmethod
    def of(array: Any) -> Image:
        """For an array argument of a jit function."""
        return Image(array, tuple(array.dim(each).extent() for each in reversed(range(array.dimensions()))))

    @staticmethod
    def define(name: str, shape: Sequence[Any], value: Any) -> Image:
        """value is in terms of `axis_vars`."""
        func = Func(name)
        func[axis_vars(len(shape))[::-1]] = value
        return Image(func, tuple(shape))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> Type:
        element: Type = self.func.type()
        return element

    @property
    def vars(self) -> tuple[Var, ...]:
        return axis_vars(self.ndim)

    def __getitem__(self, index: Sequence[Any]) -> Expr:
        return Expr(self.func[tuple(index)[::-1]])

    def here(self) -> Expr:
        return self[self.vars]

    def shifted(self, offsets: Mapping[int, Any]) -> Expr:
        """The element that lies some way from this one along some axes."""
        return self[[var + offsets[axis] if axis in offsets else var for axis, var in enumerate(self.vars)]]

    def like(self, name: str, value: Any) -> Image:
        """A new Image of the same shape."""
        return Image.define(name, self.shape, value)

    def to(self, element: Type) -> Image:
        """With its values converted as by `stored`."""
        return self if self.type == element else self.like("converted", stored(self.here(), element))

    def extended(self, axes: Sequence[int], mode: str, cval: Any = 0) -> Image:
        """Defined beyond its bounds along axes, by a mode from `filter_mode`. cval is converted as by `stored`."""
        bounds = [(0, size) if axis in axes else (Expr(), Expr()) for axis, size in enumerate(self.shape)][::-1]
        if not axes:
            return self
        if mode == "constant":
            return Image(BoundaryConditions.constant_exterior(self.func, stored(cval, self.type), bounds), self.shape)
        return Image(_CONDITIONS[mode](self.func, bounds), self.shape)


def stored(value: Any, element: Type) -> Expr:
    """value as SciPy's filters store it: a float is truncated, and an integer wraps."""
    value = op.f64(value) if isinstance(value, float) else Expr(value)
    if value.type() == element or element.is_float() or value.type() == Bool():
        return op.cast(element, value)
    if value.type().is_float():
        if element.is_uint() and element.bits() == 64:
            return Expr(op.select(value < 0, op.u64(op.i64(value)), op.u64(value)))
        value = op.i32(value) if element.bits() < 32 or (element.is_int() and element.bits() == 32) else op.i64(value)
    return op.u8(value) != 0 if element == Bool() else op.cast(element, value)
