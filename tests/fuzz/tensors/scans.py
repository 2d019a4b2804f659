"""Scans of monoids and linear recurrences, forwards and backwards."""

import numpy as np

from .folds import draw_fold
from .graph import EPSILON, LIMITS, call, magnitude, plus, replaced, require, variables
from .pointwise import numeric, real
from .reductions import unpack


class Sweep:
    """An RDom along one axis of a Func, whose coordinates are those of the tensor plus some shifts."""

    def __init__(self, g, a, name, shifts, order=1):
        rng, self.axis, self.own = g.rng, g.some_axis(a), variables(a.rank)
        self.way, self.shifts, n, length = rng.choice([1, 1, -1]), shifts, a.extents[self.axis], a.shape[self.axis]
        skipped, spared, counter = rng.choice([0, 0, 0, 3]), rng.choice([0, 0, 0, 2]), rng.choice([0, 0, 0, -4, 9])
        require(length >= skipped + order + spared + g.is_smooth)  # the gradient of an empty scan reads too much
        self.covered = slice(skipped, length - spared)  # with the points that it starts from
        first, shift = skipped + order, shifts[self.axis]
        self.line = f"{name} = hl.RDom([({first + counter}, {n} - {first + spared})])"
        self.here = plus(f"{name}.x", shift - counter) if self.way > 0 else f"{n} + {shift + counter - 1} - {name}.x"

    def back(self, points=0):
        return replaced(self.own, self.axis, plus(self.here, -self.way * points))

    def unshifted(self):
        return [plus(place, -shift) for place, shift in zip(self.back(), self.shifts, strict=True)]

    def part(self, array):
        """A view of the points that it covers, in its order, along the first axis."""
        return np.moveaxis(array, self.axis, 0)[:: self.way][self.covered]

    def spliced(self, array, part):
        array = np.array(array)
        self.part(array)[...] = part
        return array


def _draw_shifts(g, a):
    return [g.rng.choice([0, -9, 5]) for _ in a.shape] if g.rng.random() < 0.25 else [0] * a.rank


def _define(g, a, shifts, values, error, updates, others=()):
    """The updates call the Func @s, which starts as a copy of a."""
    own = variables(a.rank)
    lines = [f"{call('@s', own)} = {a.at([plus(v, -shift) for v, shift in zip(own, shifts, strict=True)])}", *updates]
    if not any(shifts):
        return g.define(a.dtype, values, error, a.extents, [a, *others], *(line.replace("@s", "@") for line in lines))
    text = call("@s", list(map(plus, own, shifts)))
    return g.pure(a.dtype, values, error, a.extents, [a, *others], text, ['@s = hl.Func("@s")', *lines])


def _scanned(fold, dtype, values, error, sweep):
    terms, errors = sweep.part(values), None if error is None else sweep.part(error)
    part, errors = fold.apply(dtype, terms, errors, lambda ufunc, v: ufunc.accumulate(v, 0, v.dtype), len(terms))
    if errors is not None:
        error = sweep.spliced(np.zeros(values.shape) if error is None else error, errors)
    return sweep.spliced(values, part), error


def scan(g, a):
    """One Func, scanned up to three times, as an integral image is."""
    fold, a = draw_fold(g, a)
    values, error, shifts, lines = a.values, a.error, _draw_shifts(g, a), []
    for i in range(g.rng.choice([1, 1, 1, 2, 3])):
        sweep = Sweep(g, a, f"$_{i}", shifts)
        values, error = _scanned(fold, a.dtype, values, error, sweep)
        here = call("@s", sweep.back())
        terms = [call("@s", sweep.back(1)), a.at(sweep.unshifted()) if i == 0 and g.rng.random() < 0.5 else here]
        lines += [sweep.line, f"{here} = {fold.text(*g.rng.sample(terms, 2))}"]
    _define(g, a, shifts, values, error, lines)


def scan_together(g, a):
    """Two scans in one tuple."""
    pairs, sweep = [draw_fold(g, a), draw_fold(g, g.alike(a))], Sweep(g, a, "$", [0] * a.rank)
    site, here, before = call("@t", sweep.own), call("@t", sweep.back()), call("@t", sweep.back(1))
    steps = ", ".join(fold.text(f"{before}[{i}]", f"{here}[{i}]") for i, (fold, _) in enumerate(pairs))
    starts = ", ".join(b.at() for _, b in pairs)
    lines = [sweep.line, '@t = hl.Func("@t")', f"{site} = ({starts})", f"{here} = ({steps})"]
    results = [(b.dtype, *_scanned(fold, b.dtype, b.values, b.error, sweep)) for fold, b in pairs]
    unpack(g, results, a.extents, [a, *(b for _, b in pairs)], [f"{site}[0]", f"{site}[1]"], lines)


def running_best(g, a):
    """The greatest value so far and its first place."""
    a, sweep = numeric(g, a), Sweep(g, a, "$", [0] * a.rank)
    require(a.is_exact and not g.is_smooth and not np.isnan(a.values).any())
    places = np.broadcast_to(np.indices(a.shape, sparse=True)[sweep.axis], a.shape)
    best = np.maximum.accumulate(sweep.part(a.values))
    is_record = np.concatenate([np.ones_like(best[:1], bool), best[1:] > best[:-1]])
    steps = np.maximum.accumulate(is_record * np.indices(best.shape, sparse=True)[0])
    found = np.take_along_axis(sweep.part(places), steps, 0)
    site, here, before = call("@t", sweep.own), call("@t", sweep.back()), call("@t", sweep.back(1))
    picks = ", ".join(f"hl.select({here}[1] > {before}[1], {here}[{i}], {before}[{i}])" for i in range(2))
    lines = [sweep.line, '@t = hl.Func("@t")', f"{site} = ({sweep.own[sweep.axis]}, {a.at()})", f"{here} = ({picks})"]
    results = [("int32", sweep.spliced(places, found), None), (a.dtype, sweep.spliced(a.values, best), None)]
    unpack(g, results, a.extents, [a], [f"{site}[0]", f"{site}[1]"], lines)


def _affine(terms, factors):
    """y[i] = factors[i] * y[i - 1] + terms[i], by doubling. No factor is 0, so none that underflows hides a value."""
    terms, factors, reach = np.array(terms), np.array(np.broadcast_to(factors, terms.shape)), 1
    while reach < len(terms):
        earlier = terms[:-reach]
        terms[reach:] += np.where(np.isfinite(earlier), factors[reach:] * earlier, earlier)
        factors[reach:] = factors[reach:] * factors[:-reach]
        reach *= 2
    return terms


def _filtered(terms, poles):
    """A recursive filter that leaves as many terms alone as it has poles."""
    terms = np.array(terms)
    if len(poles) == 2:
        terms[1] -= sum(poles) * terms[0]
    for pole in poles:
        terms = _affine(terms, pole)
    return terms


def recursive_filter(g, a):
    """Of the first or second order, perhaps several times over."""
    a = real(g, a)
    values, error, shifts, lines = a.values, a.slack, _draw_shifts(g, a), []
    for i in range(g.rng.choice([1, 1, 2])):
        poles = g.rng.choice([[0.5], [0.875], [-0.75], [1 - 2**-10], [0.5, 0.75], [-0.5, 0.875]])
        require(not np.isinf(values).any() or (len(poles) == 1 and poles[0] > 0))
        sweep, weights = Sweep(g, a, f"$_{i}", shifts, len(poles)), -np.poly(poles)[1:]
        terms, gain = sweep.part(values), np.prod([1 / (1 - abs(pole)) for pole in poles])
        # Rounding passes through the filter as a term does.
        sizes, doubt = magnitude(terms), np.array(sweep.part(error))
        for pole in poles:
            sizes = _affine(sizes, abs(pole))
        doubt += 8 * EPSILON[a.dtype] * sizes
        for pole in poles:
            doubt = _affine(doubt, abs(pole))
        require(gain * magnitude(terms).max() < LIMITS[a.dtype])
        values, error = sweep.spliced(values, _filtered(terms, poles)), sweep.spliced(error, 3 * doubt)
        earlier = " + ".join(f"{weight} * {call('@s', sweep.back(k + 1))}" for k, weight in enumerate(weights))
        lines += [sweep.line, f"{call('@s', sweep.back())} = {call('@s', sweep.back())} + {earlier}"]
    _define(g, a, shifts, values, error, lines)


def gated(g, a):
    """A recurrence whose factor is data: a decay for floats, and a rolling hash for integers that wrap."""
    a = a if a.dtype not in (*LIMITS, "bool") else real(g, a)
    shifts = _draw_shifts(g, a)
    sweep = Sweep(g, a, "$", shifts)
    drawn = (g.noise.integers(4, 16, a.shape) / 16) if a.is_float else g.noise.integers(0, 50, a.shape) * 2 + 1
    gates = g.input(a.shape, a.dtype, drawn.astype(a.values.dtype))
    terms, factors, error = sweep.part(a.values), sweep.part(gates.values), None
    if a.is_float:
        doubt = sweep.part(a.slack) + 8 * EPSILON[a.dtype] * _affine(magnitude(terms), factors)
        error = sweep.spliced(a.slack, _affine(doubt, factors))
    here = call("@s", sweep.back())
    line = f"{here} = {gates.at(sweep.unshifted())} * {call('@s', sweep.back(1))} + {here}"
    _define(g, a, shifts, sweep.spliced(a.values, _affine(terms, factors)), error, [sweep.line, line], [gates])
