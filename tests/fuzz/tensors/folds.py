"""The operators that reductions, scans, windows and scatters fold with, and how much each may round."""

from dataclasses import dataclass

import numpy as np

from .graph import EPSILON, LIMITS, cast, magnitude, require, type_source
from .pointwise import numeric, summable


def roundings(terms):
    """How many epsilons of the terms' magnitude a sum may lose, in any order. Errors of both signs mostly cancel."""
    return min(terms, 4 + 2 * terms**0.5)


@dataclass(frozen=True)
class Fold:
    ufunc: np.ufunc
    form: str
    inline: str = ""  # the name of its inline reduction

    def text(self, old, new):
        return self.form.format(old, new)

    def identity(self, dtype):
        """As a value, and as source text."""
        if self.ufunc not in (np.maximum, np.minimum):
            one = int(self.ufunc in (np.multiply, np.logical_and))
            return one, cast(dtype, one)
        end, sign = ("min", -1) if self.ufunc is np.maximum else ("max", 1)
        return sign * np.inf if dtype in EPSILON else getattr(np.iinfo(dtype), end), f"{type_source(dtype)}.{end}()"

    def apply(self, dtype, values, error, over, terms):
        """Gives the results and their errors. over(ufunc, array) folds at most so many terms into each result."""
        results = np.asarray(over(self.ufunc, values))
        if self.ufunc is not np.add or dtype not in LIMITS:
            return results, None if error is None else over(np.maximum, error)
        sizes = over(np.add, magnitude(values))
        require(np.max(sizes) < LIMITS[dtype])
        if dtype not in EPSILON:
            return results, None
        if error is None and np.max(sizes) * EPSILON[dtype] < 0.5 and not (magnitude(values) % 0.5).any():
            return results, None  # so one missing term in a million shows
        return results, sizes * EPSILON[dtype] * roundings(terms) + (0 if error is None else over(np.add, error))


SUM, PRODUCT = Fold(np.add, "{} + {}", "sum"), Fold(np.multiply, "{} * {}", "product")
MAXIMUM, MINIMUM = Fold(np.maximum, "hl.max({}, {})", "maximum"), Fold(np.minimum, "hl.min({1}, {0})", "minimum")
ANY, ALL, PARITY = Fold(np.logical_or, "{} | {}"), Fold(np.logical_and, "{} & {}"), Fold(np.bitwise_xor, "{} ^ {}")


def draw_fold(g, a):
    """An operator, and the operand in a type that suits it."""
    if a.dtype == "bool" and g.rng.random() < 0.6:
        return g.rng.choice([ANY, ALL]), a
    if a.dtype not in (*LIMITS, "bool") and g.rng.random() < 0.3:
        if g.rng.random() < 0.5:
            return PARITY, a
        return PRODUCT, g.pure(a.dtype, a.values | 1, None, a.extents, [a], f"{a.at()} | 1")  # or it would soon be 0
    fold = g.rng.choice([SUM, SUM, SUM, MAXIMUM, MINIMUM])
    return fold, summable(g, a) if fold is SUM else numeric(g, a)
