"""A program's parameters, and the arguments of its calls."""

import random
from dataclasses import dataclass

import numpy as np

from ..arrays import Layout

DTYPES = ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16")
DTYPES += ("float32", "float64") * 3 + ("int32", "int64", "uint8")
SIZES = (0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 8, 9, 10, 12, 16, 17, 24, 33, 70)
INTEGERS = (0, 1, 1, 2, 2, 3, 3, 4, 5, 7, -1, -1, -2, -3, 100, 255, 256, -129, 70_000, 1 << 31, -(1 << 40))
FLOATS = (0.0, 0.5, 1.0, 2.0, -1.5, 0.1, 3.25, -7.0, 1e-3, 300.7, 1e10)
MOST_ELEMENTS = 6000


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: str  # or "int" or "float", for Python's
    axes: str | None  # a letter for each size, or 1; None for a scalar
    twin: str = ""  # an earlier parameter, which some calls pass for this one too


def random_parameters(rng):
    axes = "".join(rng.choice("nmk") if rng.random() < 0.15 else each for each in "nmkn"[: rng.choice((1, 2, 2, 3, 4))])
    parameters = [first := Parameter("a", rng.choice(DTYPES), axes)]
    for name in "bc"[: rng.randrange(3)]:
        own = "".join("1" if rng.random() < 0.15 else each for each in axes[rng.choice((0, 0, 0, 1, 2)) :])
        own = own[::-1] if rng.random() < 0.15 else own
        is_twin = rng.random() < 0.1
        parameters.append(
            Parameter(name, first.dtype, axes, "a") if is_twin else Parameter(name, rng.choice(DTYPES), own)
        )
    indices = Parameter("i", rng.choice(("int64", "int64", "int32", "int8", "uint8", "uint64")), rng.choice("nmj"))
    scalars = Parameter("s", "float", None), Parameter("t", "int", None), Parameter("u", rng.choice(DTYPES), None)
    return [*parameters, indices, *scalars]


def _elements(rng, dtype, shape):
    """Small ones with many ties, and in some arrays the extremes of their type."""
    dtype, is_wild = np.dtype(dtype), rng.random(shape) < rng.choice([0, 0, 0.1])
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "f":
        tame = rng.normal(0, 3, shape) if rng.random() < 0.6 else rng.integers(-8, 9, shape) / 2
        wild = np.array([np.nan, np.inf, -np.inf, -0.0, 6e4], dtype)
    else:
        limits = np.iinfo(dtype)
        tame = rng.integers(max(limits.min, -9), rng.choice([10, 100]), shape)
        wild = np.array([limits.min, limits.max, limits.max // 2 + 1], dtype)
    return np.where(is_wild, rng.choice(wild, shape), np.asarray(tame).astype(dtype))


class Call:
    """Sizes, strides, elements and numbers. Each of a later call's sizes and numbers may be the first's."""

    def __init__(self, parameters, seed, number):
        first, own = random.Random(f"{seed}/0"), random.Random(f"{seed}/{number}")
        rng = np.random.default_rng([seed, number])

        def choose(options):
            kept, new = first.choice(options), own.choice(options)
            return kept if number == 0 or rng.random() < 0.5 else new

        sizes = {"1": 1, **{letter: choose(SIZES) for letter in "nmkj"}}
        while any(np.prod([sizes[axis] for axis in each.axes or ""]) > MOST_ELEMENTS for each in parameters):
            sizes[max(sizes, key=sizes.get)] //= 3
        self.values, self.layouts, self.twins = {}, {}, {}
        for each in parameters:
            shape = tuple(sizes[axis] for axis in each.axes or "")
            if each.dtype in ("int", "float"):
                self.values[each.name] = choose(INTEGERS if each.dtype == "int" else FLOATS)
            elif each.axes is None:
                self.values[each.name] = _elements(rng, each.dtype, ())[()]
            elif each.twin and choose((True, False)):
                self.twins[each.name] = each.twin
            elif each.name == "i":
                reach = max(min(sizes[axis] for axis in parameters[0].axes), 1) + 2 * (rng.random() < 0.1)
                self.values["i"] = rng.integers(0 if each.dtype[0] == "u" else -reach, reach, shape).astype(each.dtype)
            else:
                self.values[each.name] = _elements(rng, each.dtype, shape)
            if shape and each.name in self.values and choose((True, False)):
                self.layouts[each.name] = Layout(rng, shape, awkward=True, most_elements=8 * MOST_ELEMENTS)

    def place(self, device):
        """New arguments, and the arrays that hold them, by name."""
        arguments, arenas = dict(self.values), {}
        for name, values in self.values.items():
            if (layout := self.layouts.get(name)) is not None:
                arena = layout.arena(values.dtype)
                layout.view(arena)[...] = values
                arenas[name] = device.array(arena)
                arguments[name] = layout.view(arenas[name])
            elif isinstance(values, np.ndarray):
                arguments[name] = arenas[name] = device.array(np.array(values, order="C"))
        return {**arguments, **{name: arguments[twin] for name, twin in self.twins.items()}}, arenas

    def afterwards(self, device, arenas):
        """The elements of each array. Nothing beside them may have been written."""
        arrays = {name: device.numpy(arena) for name, arena in arenas.items()}
        return {name: self.layouts[name].guarded(a) if name in self.layouts else a for name, a in arrays.items()}

    def __str__(self):
        def describe(value):
            if not isinstance(value, np.ndarray):
                return repr(value)
            return f"{value.dtype}{list(value.shape)}"

        parts = [
            f"{name}={describe(value)}{' strided' * (name in self.layouts)}" for name, value in self.values.items()
        ]
        return ", ".join([*parts, *(f"{name}={twin}" for name, twin in self.twins.items())])
