"""Finds a value in an array of one dimension, inside a pipeline."""

from __future__ import annotations

import operator
from typing import Any

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._language.func import Func
from halgo._language.loops import while_loop
from halgo._language.var import RDom, Var


def count_up_to(table: Any, value: Expr, guess: Expr | None = None) -> Expr:
    """How many of a sorted table's elements are at most value. A right guess saves the search."""

    def halve(low: Expr, high: Expr) -> tuple[Any, Any]:
        middle = (low + high) >> 1
        is_past = table[op.clamp(middle, 0, table.width() - 1)] <= value
        return op.select(is_past, middle + 1, low), op.select(is_past, high, middle)

    low, high = Expr(0), table.width()
    if guess is not None:
        guess = op.clamp(guess, 1, high - 1)
        low, high = op.select(table[guess - 1] <= value, guess, low), op.select(table[guess] <= value, high, guess)
    return while_loop(operator.lt, halve, (low, high), 32)[0]


def first_place(table: Any, value: Expr) -> Expr:
    """Where value first is in a table in any order, or -1.

    It searches between the first and the last element that leave value's remainder. Unless the elements are spread over
    more than four times their number, those are all equal.
    """
    length, each = table.width(), RDom([(0, table.width())]).x
    buckets, has_floats = 4 * length + 256, table.type().is_float() or value.type().is_float()

    def comparable(number: Any) -> Expr:
        return op.f64(number) if has_floats else op.u8(number) if Expr(number).type().is_bool() else Expr(number)

    def bucket_of(number: Any) -> Expr:
        return op.clamp(op.i32(op.i64(comparable(number)) % op.i64(buckets)), 0, buckets - 1)

    spans, own = Func("spans"), bucket_of(table[each])
    spans[Var("bucket")] = length, -1
    spans[own] = op.min(spans[own][0], each), op.max(spans[own][1], each)
    first, last = spans[bucket_of(value)]

    def is_other(place: Expr) -> Expr:
        return (place <= last) & (comparable(table[op.clamp(place, 0, length - 1)]) != comparable(value))

    place = while_loop(is_other, lambda place: place + 1, first, length)
    return Expr(op.select(place <= last, place, -1))
