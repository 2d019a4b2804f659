"""Random contractions from a seed: products, filters and distances over any axes, layouts and element types."""

import dataclasses
import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

import halgo as hl

LEAST_POINTS, MOST_POINTS = 300_000, 6_000_000  # iterations in all
EXTENTS = [1, 2, 3, 4, 5, 7, 9, 14, 16, 17, 24, 31, 33, 50, 64, 67, 130, 257, 601, 1100, 4500]
TYPES = [("f4", "f4")] * 4 + [("f2", "f4"), ("f8", "f8"), ("u1", "f4"), ("u1", "i4"), ("i1", "i4"), ("i2", "i4")]
TERMS: dict[str, Callable[[Any, Any], Any]] = {
    "product": lambda a, b: a * b,
    "square": lambda a, b: (a - b) * (a - b),
    "distance": lambda a, b: abs(a - b),
}
BOUNDARIES = {"edge": hl.BoundaryConditions.repeat_edge, "symmetric": hl.BoundaryConditions.mirror_image}


@dataclasses.dataclass
class Coordinate:
    """One variable, or `stride * variable + tap - padding`."""

    variable: str
    tap: str = ""
    stride: int = 1
    padding: int = 0

    def at(self, values: dict[str, Any]) -> Any:
        place = values[self.variable]
        return self.stride * place + values[self.tap] - self.padding if self.tap else place


class Contraction:
    """Its arrays hold small whole numbers, so that its sums are exact in any order."""

    def __init__(self, seed: int) -> None:
        rng = self.rng = random.Random(seed)
        self.term, (self.stored, self.summed) = rng.choice([*TERMS, "product"]), rng.choice(TYPES)
        self.boundary = rng.choice(["constant", "constant", *BOUNDARIES])
        self.form = rng.choice(["sum", "sum", "update", "term", "bias", "bias", "argmin", "pair"])
        self.choose_axes()
        self.arrays = [self.array(coordinates) for coordinates in self.operands]
        # Either of two is the axis of an argmin.
        self.searched = rng.choice(self.pure) if self.form == "argmin" and len(self.pure) > 1 else None
        self.kept = [v for v in self.pure if v != self.searched]
        self.shape = tuple(self.extents[v] for v in reversed(self.kept))

    def choose_axes(self) -> None:
        rng = self.rng
        windows = rng.choice([0, 0, 1, 2])
        pad, stride = rng.choice([0, 1, 2]), rng.choice([1, 1, 1, 2, 3])
        first = [Coordinate("xy"[i], "uv"[i], stride, pad) for i in range(windows)] or [Coordinate("x")]
        second = [Coordinate(each.tap) for each in first if each.tap]
        self.pure, self.reduced = [each.variable for each in first], [each.tap for each in first if each.tap]
        for name, chance, operands, kind in [
            ("k", 0.5 if windows else 1, (first, second), self.reduced),
            ("c", 0.5 if windows else 1, (second,), self.pure),
            ("n", 0.3, rng.choice([(first,), (first, second)]), self.pure),
        ]:
            if rng.random() < chance:
                kind.append(name)
                for operand in operands:
                    operand.append(Coordinate(name))
        for each in first, second, self.pure, self.reduced:
            rng.shuffle(each)
        self.operands, self.extents = (first, second), {}
        while not LEAST_POINTS <= math.prod(self.extents.values()) <= MOST_POINTS:
            self.extents = {v: rng.choice(EXTENTS[: 15 if v in "uv" else None]) for v in self.pure + self.reduced}
            if self.pure == ["x"]:
                self.extents["x"] *= 20

    def array(self, coordinates: list[Coordinate]) -> np.ndarray:
        last = {v: extent - 1 for v, extent in self.extents.items()}
        shape = [max(each.at(last) + 1 - each.padding, 1) for each in reversed(coordinates)]
        values = np.random.default_rng(self.rng.getrandbits(32)).integers(0, 8, shape)
        values = (values if self.stored == "u1" else values - 4).astype(self.stored)
        return np.asfortranarray(values) if self.rng.random() < 0.2 else values

    def define(self, *images: hl.ImageParam) -> hl.Func:
        # An extent comes from an array where one has it, and is otherwise a constant.
        known = {
            each.variable: image.dim(d).extent()
            for image, coordinates in zip(images, self.operands, strict=True)
            for d, each in enumerate(coordinates)
            if not each.tap
        }
        extents = self.extents | known
        r, names = hl.RDom([(0, extents[v]) for v in self.reduced]), {v: hl.Var(v) for v in self.pure + self.reduced}
        values, point = names | {v: r[i] for i, v in enumerate(self.reduced)}, tuple(names[v] for v in self.pure)
        t = {"f4": hl.Float(32), "f8": hl.Float(64), "i4": hl.Int(32)}[self.summed]

        def term(name: str, values: dict[str, Any]) -> hl.Expr:
            operands = []
            for image, coordinates in zip(images, self.operands, strict=True):
                source: Any = image
                if any(each.padding for each in coordinates):
                    zeros = hl.BoundaryConditions.constant_exterior(image, hl.cast(image.type(), 0))
                    source = BOUNDARIES[self.boundary](image) if self.boundary in BOUNDARIES else zeros
                operands.append(hl.cast(t, source[tuple(each.at(values) for each in coordinates)]))
            return hl.cast(t, TERMS[name](*operands))

        total, out = hl.Func("total"), hl.Func("out")
        if self.form == "update":
            total[point] = hl.cast(t, 3)
            total[point] += term(self.term, values)
            return total
        if self.form == "term":
            terms = hl.Func("terms")
            terms[tuple(names.values())] = term(self.term, names)
            total[point] = hl.sum(terms[tuple(values[v] for v in names)])
        else:
            total[point] = hl.sum(term(self.term, values))
        if self.searched:
            searched = values | {self.searched: hl.RDom([(0, extents[self.searched])]).x}
            out[tuple(names[v] for v in self.kept)] = hl.argmin(total[tuple(searched[v] for v in self.pure)])[0]
        elif self.form == "bias":
            out[point] = hl.max(total[point] + hl.cast(t, point[-1]), 5)
        elif self.form == "pair":
            out[point] = total[point] - hl.sum(term("square", values)) * 2
        else:
            return total
        return out

    def sums(self, name: str) -> np.ndarray:
        order = [*reversed(self.pure), *self.reduced]
        values = dict(zip(order, np.ix_(*(np.arange(self.extents[v]) for v in order)), strict=True))
        operands = []
        for array, coordinates in zip(self.arrays, self.operands, strict=True):
            padding = [(each.padding, each.padding) for each in reversed(coordinates)]
            padded = np.pad(array.astype(np.int8), padding, self.boundary)
            operands.append(padded[tuple(each.at(values) + each.padding for each in reversed(coordinates))])
        return TERMS[name](*operands).sum(tuple(range(len(self.pure), len(order))))

    def expected(self) -> np.ndarray:
        total = self.sums(self.term)
        if self.searched:
            return total.argmin(len(self.pure) - 1 - self.pure.index(self.searched))
        if self.form == "bias":
            return np.maximum(total.T + np.arange(len(total)), 5).T
        if self.form == "pair":
            return total - self.sums("square") * 2
        return total + 3 * (self.form == "update")

    def function(self) -> Any:
        return hl.jit(lambda a, b: self.define(a, b), shape=self.shape)
