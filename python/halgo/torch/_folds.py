"""PyTorch's reductions as updates that the scheduler can recognise as associative, and so reorder."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

import halgo as hl
from halgo import Expr
from halgo.torch._numbers import bits_of, like, unsigned

_Limit = Callable[[hl.Type], Expr]


class Fold(NamedTuple):
    term: Callable[[Expr], Expr]  # an element, in the accumulator's type
    identity: Callable[[Expr], Expr]  # given a term
    combine: Callable[[Expr, Expr], Expr]
    result: Callable[[Expr, hl.Type], Expr]


def _widened(x: Expr) -> Expr:
    return x if x.type().bits() >= 32 else hl.i32(x)


def _cast_back(total: Expr, kind: hl.Type) -> Expr:
    return total != 0 if kind.is_bool() else hl.cast(kind, total)


def _flip_negatives(bits: Expr) -> Expr:
    """Turns a float's bits into an integer of the same order, and back."""
    return bits ^ ((bits >> (bits.type().bits() - 1)) & bits.type().max())


def _extremum(combine: Callable[[Expr, Expr], Expr], best: _Limit, worst: _Limit) -> Fold:
    """Floats are compared as integers, among which NaN can be made to win in any order."""

    def term(x: Expr) -> Expr:
        if not x.type().is_float():
            return _widened(x)
        key = _flip_negatives(bits_of(x))
        return hl.select(hl.is_nan(x), best(key.type()), key)

    def result(key: Expr, kind: hl.Type) -> Expr:
        return hl.reinterpret(kind, _flip_negatives(key)) if kind.is_float() else _cast_back(key, kind)

    return Fold(term, lambda key: worst(key.type()), combine, result)


_SUM = Fold(lambda x: unsigned(_widened(x)), lambda x: like(x, 0), operator.add, _cast_back)
_MAXIMUM = _extremum(hl.max, hl.Type.max, hl.Type.min)

FOLDS = {
    "sum": _SUM,
    "mean": _SUM,
    "prod": _SUM._replace(identity=lambda x: like(x, 1), combine=operator.mul),
    "amax": _MAXIMUM,
    "amin": _extremum(hl.min, hl.Type.min, hl.Type.max),
    "any": _MAXIMUM,
}
