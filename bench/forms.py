"""The main workloads on other arrays than dense, aligned and large ones. A name such as "blur/odd" selects one."""

import dataclasses
import functools
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .workloads import SIZES, WORKLOADS, Shape, Workload, pipelines
from .workloads.references import Array, Namespace, astype

MOST_CHANNELS = 4


def _with_shapes(workload: Workload, change: Callable[[Shape, int], Shape]) -> Workload:
    """change takes a shape and the axis of its rows."""
    rows = len(workload.cuda) - (3 if workload.cuda[-1] <= MOST_CHANNELS else 2)
    return dataclasses.replace(workload, **{size: change(getattr(workload, size), rows) for size in SIZES})


def _odd(workload: Workload) -> Workload | None:
    if workload.step > 1:
        return None
    return _with_shapes(workload, lambda s, i: (*s[:i], s[i] - 4 | 1, s[i + 1] - 6 | 1, *s[i + 2 :]))


def _tiny(workload: Workload) -> Workload:
    def change(s: Shape, i: int) -> Shape:
        return (*(n if n <= MOST_CHANNELS else 1 for n in s[:i]), 256, 256, *s[i + 2 :])

    return _with_shapes(workload, change)


def _tenfold(workload: Workload) -> Workload:
    outer = next(axis for axis, n in enumerate(workload.cuda) if n > MOST_CHANNELS)
    return _with_shapes(workload, lambda s, _: (*s[:outer], 10 * s[outer], *s[outer + 1 :]))


class _Cropped(Workload):
    """Each image is a view into a larger one, and none of its rows starts on an aligned address."""

    def inputs(self, size: str, xp: Namespace = np, uniform: Callable[[Shape], Array] | None = None) -> list[Array]:
        larger = _with_shapes(self, lambda s, i: (*s[:i], s[i] + 16, s[i + 1] + 16, *s[i + 2 :]))
        return [
            whole[tuple(slice(3, 3 + n) if n < has else slice(None) for n, has in zip(shape, whole.shape, strict=True))]
            for whole, shape in zip(Workload.inputs(larger, size, xp, uniform), self.shapes(size), strict=True)
        ]


class _HalfImage:
    """Stands for an ImageParam of float32, and reads one of float16."""

    def __init__(self, hl: ModuleType, element: Any, *rest: Any) -> None:
        is_float = element.is_float()
        self.image = hl.ImageParam(hl.Float(16) if is_float else element, *rest)
        self.widen = hl.f32 if is_float else lambda value: value

    def __getitem__(self, coordinates: Any) -> Any:
        return self.widen(self.image[coordinates])

    def __getattr__(self, name: str) -> Any:
        return getattr(self.image, name)


class _Half(Workload):
    """The arrays hold float16, and the arithmetic stays float32."""

    tolerance = 2**-10  # the result's rounding may differ by one place

    def build(self, hl: ModuleType, schedule: str) -> pipelines.Built:
        library: Any = SimpleNamespace(**{name: getattr(hl, name) for name in dir(hl)})
        library.ImageParam = functools.partial(_HalfImage, hl)
        inputs, wide = super().build(library, schedule)
        narrow, point = hl.Func(f"{self.name}_half"), tuple(wide.args())
        narrow[point] = hl.cast(hl.Float(16), wide[point])
        return [each.image for each in inputs], narrow

    def inputs(self, size: str, xp: Namespace = np, uniform: Callable[[Shape], Array] | None = None) -> list[Array]:
        return _with_floats(super().inputs(size, xp, uniform), xp.float16)

    @property
    def reference(self) -> Callable[..., Array]:
        wide = super().reference
        return lambda xp, *inputs: astype(wide(xp, *_with_floats(inputs, xp.float32)), xp.float16)


def _with_floats(arrays: Any, dtype: Any) -> list[Array]:
    return [astype(array, dtype) if "float" in str(array.dtype) else array for array in arrays]


def _half(workload: Workload) -> Workload | None:
    has_floats = "float" in str(workload.reference(np, *workload.inputs("small")).dtype)
    return _Half(**vars(workload)) if has_floats else None


FORMS: dict[str, Callable[[Workload], Workload | None]] = {
    "odd": _odd,
    "cropped": lambda workload: _Cropped(**vars(workload)),
    "float16": _half,
    "256": _tiny,
    "tenfold": _tenfold,
}
"""Each gives None for a workload that has no such form."""


@functools.cache
def workload_named(name: str) -> Workload | None:
    base, _, form = name.partition("/")
    return FORMS[form](WORKLOADS[base]) if form else WORKLOADS[base]
