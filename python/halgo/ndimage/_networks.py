"""Sorts and selects among a few Exprs, with minima and maxima alone."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from halgo._language import operators as op
from halgo._language.expr import Expr


def in_order(values: Sequence[Expr]) -> list[Expr]:
    return all_merged([[each] for each in values])


def all_merged(lists: Sequence[Sequence[Expr]]) -> list[Expr]:
    """One sorted list from some."""
    half = len(lists) // 2
    return _merged(all_merged(lists[:half]), all_merged(lists[half:])) if half else list(lists[0])


def element_of_rank(lists: Sequence[Sequence[Expr]], rank: int) -> Expr:
    """The element of that rank in some sorted lists together.

    The shortest two are merged in turn. After each merge, the elements that are sure to lie below or above the rank
    are dropped, so that later merges are shorter.
    """
    pending = [list(each) for each in lists]
    while True:
        total = sum(map(len, pending))
        for index, each in enumerate(pending):
            below = max(rank - (total - len(each)), 0)
            pending[index] = each[below : rank + 1]
            total, rank = total - len(each) + len(pending[index]), rank - below
        first, *others = sorted(pending, key=len)
        if not others:
            return first[rank]
        if len(others) == 1:
            return _of_two(first, others[0], rank)
        pending = [*others[1:], _merged(first, others[0])]


def _merged(a: Sequence[Expr], b: Sequence[Expr]) -> list[Expr]:
    """Batcher's odd-even merge, for any lengths."""
    if not a or not b:
        return [*a, *b]
    if len(a) == len(b) == 1:
        return [op.min(a[0], b[0]), op.max(a[0], b[0])]
    (least, *evens), odds = _merged(a[::2], b[::2]), _merged(a[1::2], b[1::2])
    pairs = [each for even, odd in zip(evens, odds, strict=False) for each in _merged([even], [odd])]
    return [least, *pairs, *evens[len(odds) :], *odds[len(evens) :]]


def _of_two(a: Sequence[Expr], b: Sequence[Expr], rank: int) -> Expr:
    """The least, over the ways to take rank + 1 elements from the starts of the lists, of the greatest one taken."""
    ways = range(max(rank + 1 - len(b), 0), min(rank + 1, len(a)) + 1)
    return functools.reduce(op.min, (functools.reduce(op.max, [*a[:n][-1:], *b[: rank + 1 - n][-1:]]) for n in ways))
