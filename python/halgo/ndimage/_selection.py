"""The pipelines that find the element of some rank in each window.

Those that take `*window` have the sizes and then the starts of a Window there, so that neither is traced. A footprint
is then an array of bools, or None for the whole box.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from halgo._functions.jit import jit
from halgo._language import operators as op, reductions
from halgo._language.expr import Expr
from halgo._language.loops import while_loop
from halgo.ndimage._arrays import TYPES
from halgo.ndimage._families import family
from halgo.ndimage._image import Image
from halgo.ndimage._keys import from_unsigned, key_of, unsigned, value_of
from halgo.ndimage._networks import all_merged, element_of_rank, in_order
from halgo.ndimage._positions import clamped, every_position
from halgo.ndimage._sliding import slid
from halgo.ndimage._sorted_lines import kept_sorted


@family()
def by_network(
    sizes: tuple[int, ...],
    starts: tuple[int, ...],
    footprint: bytes | None,
    is_median: bool,
    source: Any,
    mode: str,
    cval: float,
    dtype: str,
    rank: int,
) -> Any:
    """For a small window. In a box, neighbours along the last axis share the sorting of its columns.

    The median has a network of its own. All other ranks share one that sorts, so that a new rank compiles nothing.
    """
    image = Image.of(source)
    keys, places = _keys(image, mode, cval, starts), list(itertools.product(*map(range, sizes)))
    if footprint is not None:
        lists = [[_at(keys, place)] for place in itertools.compress(places, footprint)]
    elif sizes and 1 < sizes[-1] < len(places):
        columns = keys.like("columns", in_order([_at(keys, place) for place in places if not place[-1]])).func
        x, *outer = keys.vars[::-1]
        lists = [list(columns[(x + each, *outer)]) for each in range(sizes[-1])]
    else:
        lists = [[_at(keys, place)] for place in places]
    found = element_of_rank(lists, sum(map(len, lists)) // 2) if is_median else op.mux(rank, all_merged(lists))
    return _result(image, found, dtype)


@jit
def by_bisection(source: Any, mode: str, cval: float, dtype: str, footprint: Any, rank: int, *window: int) -> Any:
    """Halves the range of a window's keys until just rank + 1 of them lie at or below its middle."""
    image = Image.of(source)
    keys = _keys(image, mode, cval, window[image.ndim :])

    def each_key() -> Expr:
        return _at(keys, _each_place(window[: image.ndim], footprint))

    def halve(low: Expr, high: Expr) -> tuple[Any, Any]:
        middle = op.halving_add(low, high)
        excess = reductions.sum(each_key() <= middle) - (rank + 1)
        above = middle + op.cast(keys.type, excess < 0)
        return op.select(excess <= 0, above, low), op.select(excess >= 0, middle, high)

    extremes = reductions.minimum(each_key()), reductions.maximum(each_key())
    limit, key = image.like("limit", while_loop(operator.lt, halve, extremes, keys.type.bits())[1]), each_key()
    return _result(image, reductions.maximum(op.select(key <= limit.here(), key, keys.type.min())), dtype)


@jit
def next_bit(
    source: Any,
    found: Any,
    bit: int,
    mode: str,
    cval: float,
    counts: str,
    footprint: Any,
    rank: int,
    *window: int,
) -> Any:
    """For bytes: finds one bit of the key, after those above it. All elements step together, in narrow lanes."""
    image, counter = Image.of(source), TYPES[counts]
    keys = _keys(image, mode, cval, window[image.ndim :])
    known = op.u8(Image.of(found).here()) & op.u8(-2 << bit)
    trial = image.like("trial", from_unsigned(known | op.u8(1 << bit), keys.type))
    is_below = _at(keys, _each_place(window[: image.ndim], footprint)) < trial.here()
    is_set = reductions.sum(op.cast(counter, is_below)) <= op.cast(counter, rank)
    return image.like("found", op.select(is_set, unsigned(trial.here()), known)).func


@jit
def next_threshold(
    source: Any, found: Any, key: int, mode: str, cval: float, counts: str, rank: int, *window: int
) -> Any:
    """For bytes in a box: raises the key that is found, from 0, where no more than rank keys are this one or less."""
    image, counter = Image.of(source), TYPES[counts]
    keys = _keys(image, mode, cval, window[image.ndim :])
    is_below = image.like("below", op.cast(counter, unsigned(keys.here()) <= op.u8(key)))
    is_higher = reductions.sum(_at(is_below, _each_place(window[: image.ndim], None))) <= op.cast(counter, rank)
    return image.like("found", op.select(key > 0, op.u8(Image.of(found).here()), 0) + op.u8(is_higher)).func


@jit
def from_keys(source: Any, found: Any, dtype: str) -> Any:
    """The elements whose keys `next_bit` or `next_threshold` has found."""
    image = Image.of(source)
    return _result(image, from_unsigned(Image.of(found).here(), key_of(image.here()).type()), dtype)


@jit(static=("axis",))
def by_sliding(
    source: Any, mode: str, cval: float, dtype: str, places: Any, changes: Any, axis: int, rank: int, *window: int
) -> Any:
    """For elements of 8 or 16 bits, with the tables of `window_tables`."""
    image = Image.of(source)
    keys = _keys(image, mode, cval, window[image.ndim :])
    return _result(image, slid(keys, window[: image.ndim], places, changes, rank, axis), dtype)


@jit(static=("axis",))
def by_sorting(
    source: Any, mode: str, cval: float, dtype: str, axis: int, stretch: int, rank: int, *window: int
) -> Any:
    """For a window along one axis."""
    image = Image.of(source)
    keys = _keys(image, mode, cval, window[image.ndim :])
    return _result(image, kept_sorted(keys, window[: image.ndim], stretch, rank, axis), dtype)


@jit
def located(source: Any, ranked: Any, mode: str, cval: float, dtype: str, footprint: Any, *window: int) -> Any:
    """A filter's result again, read from the first place in each window that has it, to which gradients then flow."""
    image = Image.of(source)
    around, sizes = _around(image, mode, cval, window[image.ndim :]), window[: image.ndim]
    value, wanted = _at(around, _each_place(sizes, footprint)), Image.of(ranked).here()
    *place, _ = reductions.argmax(op.u8((value == wanted) | (op.is_nan(value) & op.is_nan(wanted))))
    return image.like("located", _at(around, clamped(place[::-1], sizes))).to(TYPES[dtype]).func


def _around(image: Image, mode: str, cval: Any, starts: Sequence[Any]) -> Image:
    """The extended image, moved so that each window begins at its own element."""
    return image.like("around", _at(image.extended(range(image.ndim), mode, op.f64(cval)), starts))


def _keys(image: Image, mode: str, cval: Any, starts: Sequence[Any]) -> Image:
    return image.like("keys", key_of(_around(image, mode, cval, starts).here()))


def _at(image: Image, offset: Sequence[Any]) -> Expr:
    return image.shifted(dict(enumerate(offset)))


def _each_place(sizes: Sequence[Any], footprint: Any) -> list[Any]:
    domain, place = every_position(sizes)
    if footprint is not None:
        domain.where(Image.of(footprint)[place])
    return place


def _result(image: Image, key: Expr, dtype: str) -> Any:
    return image.like("ranked", value_of(key, image.type)).to(TYPES[dtype]).func
