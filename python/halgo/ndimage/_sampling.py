"""Evaluates the spline through an array at coordinates that need not be whole, by SciPy's rules for its edges."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._language.func import Func
from halgo._language.var import RDom
from halgo._types.type import Float, Type
from halgo.ndimage import _splines
from halgo.ndimage._image import Image, axis_vars, stored
from halgo.ndimage._passes import summed, summed_in_order, working_type

_PADDING = 12  # samples that SciPy adds before it prefilters, for the modes in which the array has no symmetry
_MOST_UNROLLED_TAPS = 64


class Spline(NamedTuple):
    """The arguments that all interpolating functions share."""

    order: int
    mode: str  # not grid-mirror, which is reflect
    cval: Any  # None, unless the mode has one
    is_prefiltered: bool  # false below order 2
    element: Type
    late: frozenset[int]  # as for the prefilter

    @property
    def padding(self) -> int:
        return _PADDING if self.is_prefiltered and self.mode in ("nearest", "grid-constant") else 0

    @property
    def is_exact(self) -> bool:
        """Whether to round as SciPy does at each step. Linear interpolation of integers often lands on a half."""
        return self.order == 1 and not self.element.is_float()


class _Taps(NamedTuple):
    """The samples along one axis that one coordinate draws on."""

    indices: list[Expr]
    weights: list[Expr]  # none for order 0
    are_outside: list[Expr]  # none, unless each may be cval
    is_lost: Any  # whether the whole result is cval; None, unless the mode is constant


def at_points(image: Image, spline: Spline, shape: Sequence[Any], places: Mapping[int, Expr]) -> Image:
    """places holds a coordinate for some axes, in terms of the result's Vars. The others are left as they are."""
    source = _coefficients(image, spline, list(places))
    taps = {axis: _taps(place, source, axis, spline) for axis, place in places.items()}
    return _finished(_blended(source, spline, shape, taps), spline, taps)


def on_grid(
    image: Image, spline: Spline, shape: Sequence[Any], places: Mapping[int, Expr], passes: Sequence[int]
) -> Image:
    """The same, if each coordinate depends only on the Var of its axis. passes is the order to take the axes in."""
    source = _coefficients(image, spline, list(places))
    taps = {axis: _tabulated(_taps(place, source, axis, spline), axis, source) for axis, place in places.items()}
    if spline.order == 0 or spline.is_exact:
        return _finished(_blended(source, spline, shape, taps), spline, taps)
    for axis in passes:
        source = _blended(
            source, spline, [*source.shape[:axis], shape[axis], *source.shape[axis + 1 :]], {axis: taps[axis]}
        )
    return _finished(source, spline, taps)


def _coefficients(image: Image, spline: Spline, axes: Sequence[int]) -> Image:
    if spline.order == 0:
        return image
    image = image.to(working_type(image.type, spline.element))
    if spline.padding:
        beyond = (
            image.extended(axes, "nearest")
            if spline.cval is None
            else image.extended(axes, "constant", op.f64(spline.cval))
        )
        shape = [size + 2 * _PADDING if axis in axes else size for axis, size in enumerate(image.shape)]
        image = Image.define("padded", shape, beyond.shifted(dict.fromkeys(axes, -_PADDING)))
    return (
        _splines.prefilter(axes, spline.late, spline.order, spline.mode, image.type)(image)
        if spline.is_prefiltered
        else image
    )


def _taps(place: Expr, source: Image, axis: int, spline: Spline) -> _Taps:
    size, order, mode = source.shape[axis], spline.order, spline.mode
    if spline.padding or order == 0 or source.type == Float(64) or mode not in ("constant", "nearest", "grid-constant"):
        place = op.f64(place)
    if spline.padding:
        place = op.strict_float(place) + _PADDING
    last, is_lost = op.cast(place.type(), size - 1), None
    if mode == "constant":
        is_lost, place = ~((place >= 0) & (place <= last)), op.clamp(place, 0, last)
    elif mode in ("nearest", "grid-constant"):
        place = op.clamp(place, -order - 1, last + (order + 1))
    else:
        place = op.clamp(_folded(place, op.f64(size), mode), -1, op.f64(size))
    place = place if order % 2 else place + 0.5
    whole = op.floor(place)
    indices = [op.i32(whole) + (tap - order // 2) for tap in range(order + 1)]
    are_outside = [(index < 0) | (index >= size) for index in indices] if mode == "grid-constant" else []
    weights = _splines.weights(order, op.cast(source.type, place - whole)) if order else []
    if spline.is_exact:
        weights[1] = 1 - op.strict_float(weights[0])
    return _Taps([_inside(index, size, spline) for index in indices], weights, are_outside, is_lost)


def _folded(place: Expr, size: Expr, mode: str) -> Expr:
    """An equivalent coordinate between -1 and size. Which one it is decides how order 0 rounds a half."""
    period = op.max({"mirror": 2 * size - 2, "reflect": 2 * size, "wrap": size - 1, "grid-wrap": size}[mode], 1)
    is_below, rest = place < 0, place - period * op.trunc(place / period)
    if mode == "mirror":
        rest = op.abs(rest)
        outside = op.select(rest >= op.select(is_below, size - 1, size), period - rest, rest)
    elif mode == "reflect":
        below = op.select(rest < -size, rest + period, -rest - 1)
        outside = op.select(is_below, below, rest >= size, period - rest - 1, rest)
    else:
        outside = op.select(is_below if mode == "wrap" else rest < 0, rest + period, rest)
    return op.select(is_below | (place > size - 1), outside, place)


def _inside(index: Expr, size: Expr, spline: Spline) -> Expr:
    """The sample for an index at most 3 beyond the array. Two folds reach even the shortest, with no division."""
    symmetry = _splines.symmetry_of(spline.mode)
    for _ in range(0 if spline.mode in ("nearest", "grid-constant") else 1 if spline.order < 2 else 2):
        if symmetry == "wrap":
            index = op.select(index < 0, index + size, index >= size, index - size, index)
        else:
            repeats = int(symmetry == "reflect")
            index = op.max(index, -repeats - index)
            index = op.min(index, 2 * size - 2 + repeats - index)
    return op.clamp(index, 0, size - 1)


def _tabulated(taps: _Taps, axis: int, source: Image) -> _Taps:
    """With Funcs of one Var, so that the scheduler can compute them once."""

    def table(name: str, value: Expr) -> Expr:
        func = Func(f"{name}_{axis}")
        func[source.vars[axis]] = value
        return Expr(func[source.vars[axis]])

    return _Taps(
        [op.clamp(table("index", each), 0, source.shape[axis] - 1) for each in taps.indices],
        [table("weight", each) for each in taps.weights],
        [table("is_outside", each) for each in taps.are_outside],
        None if taps.is_lost is None else table("is_lost", taps.is_lost),
    )


def _blended(source: Image, spline: Spline, shape: Sequence[Any], taps: Mapping[int, _Taps]) -> Image:
    """The sum over all the combinations of taps. Where those are many, the first axes get loops."""
    count, axes = spline.order + 1, list(taps)
    looped = next(skipped for skipped in itertools.count() if count ** (len(axes) - skipped) <= _MOST_UNROLLED_TAPS)
    looped = len(axes) if looped and spline.is_exact else looped
    domain: Any = RDom([(0, count)] * looped) if looped else None
    turns = [domain[looped - 1 - each] for each in range(looped)]
    own = axis_vars(len(shape))

    def pick(values: list[Expr], tap: Any) -> Expr:
        return values[tap] if isinstance(tap, int) else op.mux(tap, values)

    def sample(chosen: Sequence[Any]) -> Expr:
        pairs = list(zip(axes, chosen, strict=True))
        index = {axis: op.clamp(pick(taps[axis].indices, tap), 0, source.shape[axis] - 1) for axis, tap in pairs}
        value = source[[index[axis] if axis in index else own[axis] for axis in range(source.ndim)]]
        value = value if spline.order else _rounded(value, spline.element)
        if spline.mode != "grid-constant":
            return value
        is_outside = functools.reduce(operator.or_, (pick(taps[axis].are_outside, tap) for axis, tap in pairs))
        return op.select(is_outside, _rounded(op.f64(spline.cval), value.type()), value)

    def nested(chosen: tuple[Any, ...]) -> Expr:
        if len(chosen) == len(axes):
            return sample(chosen)
        weights = taps[axes[len(chosen)]].weights
        return functools.reduce(operator.add, (nested((*chosen, tap)) * weights[tap] for tap in range(count)))

    def weighted(value: Expr, chosen: Sequence[Any]) -> Expr:
        for axis, tap in zip(axes, chosen, strict=False):
            value = value * pick(taps[axis].weights, tap)
        return value

    if spline.order == 0:
        return Image.define("nearest", shape, sample([0] * len(axes)))
    blank = Image(None, tuple(shape))
    if spline.is_exact and looped:
        return summed_in_order(blank, "blended", op.f64(0), weighted(sample(turns), turns))
    if spline.is_exact:
        terms = (weighted(sample(each), each) for each in itertools.product(range(count), repeat=len(axes)))
        return blank.like("blended", op.strict_float(functools.reduce(operator.add, terms)))
    value = weighted(nested(tuple(turns)), turns)
    return summed(blank, "blended", value) if looped else blank.like("blended", value)


def _finished(image: Image, spline: Spline, taps: Mapping[int, _Taps]) -> Image:
    value = _rounded(image.here(), spline.element)
    if spline.mode == "constant":
        is_lost = functools.reduce(operator.or_, (each.is_lost for each in taps.values()))
        value = op.select(is_lost, _rounded(op.f64(spline.cval), spline.element), value)
    return image.like("interpolated", value)


def _rounded(value: Expr, element: Type) -> Expr:
    """Unlike the filters, interpolation rounds halves away from zero, and saturates."""
    if element.is_float() or element.is_bool() or value.type().is_bool():
        return stored(value, element)
    if not value.type().is_float():
        return op.saturating_cast(element, value)
    value = op.f64(value)
    return op.cast(element, op.select(value > 0, value + 0.5, value - 0.5) if element.is_int() else value + 0.5)
