"""Tensors that know their source text, their values and how far a right result may be from those."""

import math
import random
from dataclasses import dataclass, field

import numpy as np

INTEGERS = ("uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64")
EPSILON = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23, "float64": 2.0**-52}
UNDERFLOW = {"float16": 2.0**-24, "bfloat16": 1e-37, "float32": 1e-37, "float64": 1e-300}
# Other types wrap. These must not overflow, and the oracle holds them as int64 or float64.
LIMITS = {"int32": 2**30, "int64": 2**52, "float16": 3e4, "bfloat16": 1e12, "float32": 1e12, "float64": 1e12}
INPUT_TYPES = (*INTEGERS, "bool", "float16", "float64", "float64", "uint8", "int32", *["float32"] * 9)
MOST_AXES = 5


class Unsuitable(Exception):
    """The operation has no result that could be checked, for this operand."""


def require(condition):
    if not condition:
        raise Unsuitable


def type_source(dtype):
    kind = dtype.rstrip("0123456789")
    names = {"bool": "Bool", "uint": "UInt", "int": "Int", "float": "Float", "bfloat": "BFloat"}
    return f"hl.{names[kind]}({dtype[len(kind) :]})"


def cast(dtype, text):
    return f"hl.cast({type_source(dtype)}, {text})"


def held_as(dtype):
    return "float64" if dtype in EPSILON else "int64" if dtype == "int32" else dtype


def rounded(values, dtype):
    if dtype != "bfloat16":
        return np.asarray(values).astype(dtype).astype(np.float64)
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.rint(fraction * 256) / 256, exponent)


def magnitude(values):
    """Of the finite values. The others are compared exactly, so they add no error."""
    sizes = np.abs(values, dtype=np.float64)
    return np.where(sizes < np.inf, sizes, 0)


def variables(rank):
    """Axes are in NumPy's order everywhere but in the source text."""
    return [f"v{axis}" for axis in reversed(range(rank))]


def call(name, index):
    return f"{name}[{', '.join(reversed(index)) or '()'}]"


def replaced(items, axis, *news):
    return [*items[:axis], *news, *items[axis + 1 :]]


def plus(text, offset):
    return f"{text} + {offset}" if offset else text


@dataclass(eq=False)
class Tensor:
    name: str
    dtype: str
    values: np.ndarray
    error: np.ndarray | None  # none if the values are exact
    extents: list[str]  # as source text
    operands: list["Tensor"] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # none for an input
    mins: list[int] | None = None  # of an input that does not start at 0
    repeats_along: int | None = None  # the axis of an input whose stride is 0
    is_sibling: bool = False  # it needs the lines of its operand, but does not read it

    shape = property(lambda self: self.values.shape)
    rank = property(lambda self: self.values.ndim)
    is_float = property(lambda self: self.dtype in EPSILON)
    is_exact = property(lambda self: self.error is None)
    slack = property(lambda self: np.zeros(self.shape) if self.is_exact else self.error)

    def at(self, index=None):
        index = variables(self.rank) if index is None else index
        return call(self.name, list(map(plus, index, self.mins)) if self.mins else index)

    def moved(self, move):
        """The values and the errors, rearranged alike."""
        return move(self.values), None if self.is_exact else move(self.error)


class Graph:
    """In the lines of a definition, @ stands for its name and $ for that of its RDom."""

    def __init__(self, seed, elements, nudge=None):
        """With a nudge, floats are all float64, and each input is moved that far along its own direction."""
        self.rng, self.noise = random.Random(seed), np.random.default_rng(seed)
        self.elements, self.nudge, self.is_smooth = elements, nudge, nudge is not None
        self.tensors, self.inputs, self.directions = [], [], {}
        self.has_fixed_sizes = self.rng.random() < 0.25
        self.has_special_values = not self.is_smooth and self.rng.random() < 0.2

    def _floats(self, shape, dtype):
        rng, values = self.rng, np.asarray(self.noise.standard_normal(shape))
        if self.is_smooth:
            return values
        if rng.random() < 0.45:  # so that extrema tie, and long sums are exact
            values = np.rint(values * 2) / 2
        values = np.asarray(rounded(values + rng.choice([0, 0, 0, 1, 100]), dtype))
        if self.has_special_values and values.size > 4:
            specials = rng.choice([[np.nan], [np.nan], [np.inf], [-np.inf], [np.nan, np.inf, -np.inf]])
            for _ in range(rng.choice([1, 3, 10])):
                values.flat[rng.choice([0, -1, *rng.sample(range(values.size), 4)])] = rng.choice(specials)
        return values

    def _values(self, shape, dtype):
        if dtype in EPSILON:
            return self._floats(shape, dtype)
        if dtype == "bool":
            return np.asarray(self.noise.random(shape) < self.rng.choice([0.5, 0.01, 0.9999]))
        if dtype in LIMITS:
            bound = self.rng.choice([3, 1000, 2**36 if dtype == "int64" else 10000])
            return np.asarray(self.noise.integers(-bound, bound, shape))
        return np.asarray(self.noise.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))

    def input(self, shape, dtype=None, values=None):
        rng, name, rank = self.rng, f"a{len(self.inputs)}", len(shape)
        dtype = dtype or ("float64" if self.is_smooth else rng.choice(INPUT_TYPES))
        require(dtype != "bfloat16")  # which NumPy lacks
        extents = [f"{name}.dim({rank - 1 - axis}).extent()" for axis in range(rank)]
        tensor = Tensor(name, dtype, self._values(shape, dtype) if values is None else values, None, extents)
        if self.has_fixed_sizes:
            tensor.extents = list(map(str, shape))
        if not self.is_smooth and rank and rng.random() < 0.15:
            tensor.mins = [rng.choice([0, -7, 3, 1000]) for _ in shape]
        if not self.is_smooth and rank and rng.random() < 0.05:
            tensor.repeats_along = rng.randrange(rank)
            tensor.values = np.broadcast_to(tensor.values.take([0], tensor.repeats_along), shape)
        if self.is_smooth and tensor.is_float:
            self.directions[name] = self.noise.standard_normal(shape)
            tensor.values = np.asarray(tensor.values + self.nudge * self.directions[name])
        self.inputs.append(tensor)
        self.tensors.append(tensor)
        return tensor

    def define(self, dtype, values, error, extents, operands, *lines):
        """Adds the rounding of the result itself to an error."""
        values = np.asarray(values)
        require(0 < values.size <= 2 * self.elements and values.ndim <= MOST_AXES)
        if dtype in LIMITS:
            sizes = magnitude(values)
            require(sizes.max() < LIMITS[dtype])
        if dtype in EPSILON and error is not None:
            error = np.where(np.isfinite(values), error + EPSILON[dtype] * sizes + UNDERFLOW[dtype], 0)
            require(error.mean() <= 0.02 * sizes.mean() + 1e-6)
        else:
            error = None
        name = f"f{len(self.tensors)}"
        lines = [line.replace("@", name).replace("$", f"r{len(self.tensors)}") for line in ('@ = hl.Func("@")', *lines)]
        values = values.astype(held_as(dtype), copy=False)
        self.tensors.append(Tensor(name, dtype, values, error, list(extents), list(operands), lines))
        return self.tensors[-1]

    def pure(self, dtype, values, error, extents, operands, text, before=()):
        line = f"{call('@', variables(len(extents)))} = {text}"
        return self.define(dtype, values, error, extents, operands, *before, line)

    def operands(self):
        return [tensor for tensor in self.tensors if tensor.is_float or not self.is_smooth]

    def alike(self, a):
        """Any tensor of the same shape."""
        return self.rng.choice([b for b in self.operands() if b.shape == a.shape])

    def some_axis(self, a):
        """The longest is the likeliest."""
        require(a.rank)
        return self.rng.choice([*range(a.rank), int(np.argmax(a.shape))])

    def some_axes(self, a):
        require(a.rank)
        return sorted(self.rng.sample(range(a.rank), self.rng.choice([1, 1, self.rng.randint(1, a.rank), a.rank])))

    def needed_by(self, outputs):
        needed = set(outputs)
        for tensor in reversed(self.tensors):
            if tensor in needed:
                needed.update(tensor.operands)
        return [tensor for tensor in self.tensors if tensor in needed]


def draw_shape(rng, elements):
    """Short and awkward axes, and one or two that take up the rest."""
    rank, size = rng.choice([1, 1, 2, 2, 2, 3, 3, 4, 4, 5]), elements // rng.choice([1, 1, 3, 10, 100, 1000]) + 1
    shape = [rng.choice([1, 2, 3, 3, 4, 5, 7, 8, 16, 17, 31, 33, 64, 100, 129, 256, 257]) for _ in range(rank)]
    while math.prod(shape) > size:
        shape[shape.index(max(shape))] //= 2
    for axis in rng.sample(range(rank), min(rank, rng.choice([1, 2]))):
        shape[axis] = int(shape[axis] * max(1, size / math.prod(shape)) ** rng.choice([0.5, 1, 1]))
        if rng.random() < 0.3:
            shape[axis] = (1 << shape[axis].bit_length() - 1) + rng.choice([0, 0, 1])
    return shape
