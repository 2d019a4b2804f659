"""PyTorch's reductions as updates that the scheduler can recognise as associative, and so reorder."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

import halgo as hl
from halgo import Expr
from halgo.torch._numbers import like, unsigned


class Fold(NamedTuple):
    term: Callable[[Expr], Expr]  # an element, in the accumulator's type
    identity: Callable[[Expr], Expr]  # given a term
    combine: Callable[[Expr, Expr], Expr]


def _widened(x: Expr) -> Expr:
    return x if x.type().bits() >= 32 else hl.i32(x)


_SUM = Fold(lambda x: unsigned(_widened(x)), lambda x: like(x, 0), operator.add)
_MAXIMUM = Fold(_widened, lambda x: x.type().min(), hl.max)

FOLDS = {
    "sum": _SUM,
    "mean": _SUM,
    "prod": _SUM._replace(identity=lambda x: like(x, 1), combine=operator.mul),
    "amax": _MAXIMUM,
    "amin": Fold(_widened, lambda x: x.type().max(), hl.min),
    "any": _MAXIMUM,
}
