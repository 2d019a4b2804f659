"""Reductions over any axes, and what is made of them."""

import math

import numpy as np

from .folds import MAXIMUM, MINIMUM, SUM, draw_fold, roundings
from .graph import EPSILON, call, cast, magnitude, plus, replaced, require, variables
from .pointwise import numeric, real, summable


class Domain:
    """An RDom over some axes of a tensor. An irregular one may be offset, partial, empty or filtered."""

    def __init__(self, g, a, axes, name="$", is_regular=True, own=None):
        rng, self.axes, self.name = g.rng, tuple(axes), name
        self.kept = [axis for axis in range(a.rank) if axis not in axes]
        self.own, self.extents = own or variables(len(self.kept)), [a.extents[axis] for axis in self.kept]
        self.terms = math.prod(a.shape[axis] for axis in axes)
        self.mask, self.offsets = None, dict.fromkeys(axes, 0)
        places, ranges, grid = dict(zip(self.kept, self.own, strict=True)), [], np.indices(a.shape, sparse=True)
        for dimension, axis in enumerate(reversed(axes)):
            n, length, first, count, extent = a.extents[axis], a.shape[axis], 0, a.shape[axis], a.extents[axis]
            if not is_regular and rng.random() < 0.3:
                self.offsets[axis] = rng.choice([-5, 1, 100000])
            if not is_regular and rng.random() < 0.3:
                parts = [(1, length - 1, f"{n} - 1"), (0, length // 2, f"{n} // 2")] * 2
                first, count, extent = rng.choice([*parts, (0, 0, f"hl.max({n} - {length}, 0) % 2")])
                self._restrict((grid[axis] >= first) & (grid[axis] < first + count))
            places[axis] = plus(f"{name}[{dimension}]", -self.offsets[axis])
            ranges.append(f"({first + self.offsets[axis]}, {extent})")
        self.index = [places[axis] for axis in range(a.rank)]
        self.lines = [f"{name} = hl.RDom([{', '.join(ranges)}])"]
        if not is_regular and rng.random() < 0.4:
            self._filter(g, a, grid)

    def _restrict(self, mask):
        self.mask = mask if self.mask is None else self.mask & mask

    def _filter(self, g, a, grid):
        i, j = g.rng.choice(self.axes), g.rng.randrange(a.rank)
        x, y = f"({self.index[i]})", f"({self.index[j]})"
        tests = {
            f"{x} <= {y}": grid[i] <= grid[j],
            f"({x} + {y}) % 3 == 0": (grid[i] + grid[j]) % 3 == 0,
            f"{x} * 2 < {y} + 5": grid[i] * 2 < grid[j] + 5,
            f"{x} > {a.extents[i]} // 2": grid[i] > a.shape[i] // 2,
        }
        if a.is_exact and not g.is_smooth:
            tests[f"{a.at(self.index)} > {cast(a.dtype, 0)}"] = a.values > 0
            tests[f"{a.at(self.index)} < {cast(a.dtype, 1)}"] = a.values < 1
        test, mask = g.rng.choice(list(tests.items()))
        self._restrict(mask)
        self.lines.append(f"{self.name}.where({test})")

    def folded(self, fold, a):
        values, error = a.values, a.error
        if self.mask is not None:
            values = np.where(self.mask, values, values.dtype.type(fold.identity(a.dtype)[0]))
        return fold.apply(a.dtype, values, error, lambda ufunc, v: ufunc.reduce(v, self.axes, v.dtype), self.terms)

    def spread(self, results):
        return np.expand_dims(results, self.axes)


def define_fold(g, fold, a, results, extents, term, before, others=()):
    """As an inline reduction, or as an update."""
    if fold.inline and g.rng.random() < 0.5:
        return g.pure(a.dtype, *results, extents, [a, *others], f"hl.{fold.inline}({term})", before)
    site = call("@", variables(len(extents)))
    lines = f"{site} = {fold.identity(a.dtype)[1]}", f"{site} = {fold.text(site, term)}"
    return g.define(a.dtype, *results, extents, [a, *others], *before, *lines)


def _reduced(g, fold, a, over):
    return define_fold(g, fold, a, over.folded(fold, a), over.extents, a.at(over.index), over.lines)


def reduce(g, a):
    fold, a = draw_fold(g, a)
    _reduced(g, fold, a, Domain(g, a, g.some_axes(a)))


def siblings(g, a):
    """Separate reductions of the same values, which may share a sweep."""
    a = summable(g, a)
    axes = g.some_axes(a)
    for fold in g.rng.sample([SUM, MAXIMUM, MINIMUM], g.rng.choice([2, 3])):
        _reduced(g, fold, a, Domain(g, a, axes))


def accumulate(g, a):
    """Updates of one Func over irregular domains, from an initial value that is no identity."""
    fold, a = draw_fold(g, a)
    axes = g.some_axes(a)
    domains = [Domain(g, a, axes, f"$_{i}", is_regular=False) for i in range(g.rng.choice([1, 1, 2, 3]))]
    site, shape, operands = call("@", domains[0].own), [a.shape[axis] for axis in domains[0].kept], [a]
    if g.rng.random() < 0.5:
        operands.append(start := g.input(shape, a.dtype))
        values, error, lines = start.values, None, [f"{site} = {start.at()}"]
    else:
        values, error, lines = np.full(shape, 3).astype(a.values.dtype), None, [f"{site} = {cast(a.dtype, 3)}"]
    for over in domains:
        more, more_error = over.folded(fold, a)
        errors = [np.zeros(shape) if each is None else each for each in (error, more_error)]
        errors = None if error is None and more_error is None else np.stack(errors)
        values, error = fold.apply(
            a.dtype, np.stack([values, more]), errors, lambda ufunc, v: ufunc.reduce(v, 0, v.dtype), over.terms + 1
        )
        lines += [*over.lines, f"{site} = {fold.text(site, a.at(over.index))}"]
        if a.dtype != "bool" and g.rng.random() < 0.3 and (a.is_float or a.values.dtype == a.dtype != "int64"):
            values, error = values * 2, None if error is None else error * 2
            lines.append(f"{site} = {site} * 2")
        if a.dtype in ("float32", "float64") and g.rng.random() < 0.3:
            fold = g.rng.choice([SUM, MAXIMUM])
    g.define(a.dtype, values, error, domains[0].extents, operands, *lines)


def together(g, a):
    """Two reductions in one tuple."""
    pairs = [draw_fold(g, a), draw_fold(g, g.alike(a))]
    over = Domain(g, a, g.some_axes(a), is_regular=g.rng.random() < 0.6)
    site = call("@t", over.own)
    starts = ", ".join(fold.identity(b.dtype)[1] for fold, b in pairs)
    steps = ", ".join(fold.text(f"{site}[{i}]", b.at(over.index)) for i, (fold, b) in enumerate(pairs))
    lines = [*over.lines, '@t = hl.Func("@t")', f"{site} = ({starts})", f"{site} = ({steps})"]
    results = [(b.dtype, *over.folded(fold, b)) for fold, b in pairs]
    unpack(g, results, over.extents, [a, *(b for _, b in pairs)], [f"{site}[0]", f"{site}[1]"], lines)


def unpack(g, results, extents, operands, texts, lines):
    """Gives a tensor for each element of the Func @t, which the lines define."""
    first = g.pure(*results[0], extents, operands, texts[0], lines)
    for result, text in zip(results[1:], texts[1:], strict=True):
        g.pure(*result, extents, [first], text.replace("@t", f"{first.name}t")).is_sibling = True


def _linear(site, lengths, offsets):
    """The place in the flattened axes that a tuple of coordinates stands for."""
    strides = [math.prod(lengths[len(lengths) - i :]) for i in range(len(lengths))]
    return " + ".join(f"({site}[{i}] - {offsets[-1 - i]}) * {stride}" for i, stride in enumerate(strides))


def _flattened(array, shape, over):
    array = np.broadcast_to(array, shape).transpose(*over.kept, *over.axes)
    return array.reshape(*array.shape[: len(over.kept)], -1)


def arg_best(g, a):
    """hl.argmin or hl.argmax: the first best point, or the first NaN."""
    a, name = numeric(g, a), g.rng.choice(["argmin", "argmax"])
    require(a.is_exact and not g.is_smooth)
    over = Domain(g, a, g.some_axes(a))
    site, flat = call("@t", over.own), _flattened(a.values, a.shape, over)
    place = getattr(np, name)(flat, -1)
    results = [("int32", place, None), (a.dtype, np.take_along_axis(flat, place[..., None], -1)[..., 0], None)]
    texts = [_linear(site, [a.shape[axis] for axis in over.axes], [0] * a.rank), f"{site}[{len(over.axes)}]"]
    lines = [*over.lines, '@t = hl.Func("@t")', f"{site} = hl.{name}({a.at(over.index)})"]
    count = g.rng.choice([1, 2])
    unpack(g, results[:count], over.extents, [a], texts[:count], lines)


def contest(g, a):
    """An argmax or argmin written with select. It passes over NaN, and may keep the last of a tie or find nothing."""
    a, rng = numeric(g, a), g.rng
    require(a.is_exact and not g.is_smooth)
    over, beats = Domain(g, a, g.some_axes(a), is_regular=rng.random() < 0.5), rng.choice([">", "<", ">=", "<="])
    fold = MAXIMUM if ">" in beats else MINIMUM
    start, start_text = rng.choice([fold.identity(a.dtype), (1, cast(a.dtype, 1))])
    start = a.values.dtype.type(start)
    compare = {">": np.greater, "<": np.less, ">=": np.greater_equal, "<=": np.less_equal}[beats]
    flat = _flattened(a.values, a.shape, over)
    runs = _flattened(compare(a.values, start) & (True if over.mask is None else over.mask), a.shape, over)
    best = fold.ufunc.reduce(np.where(runs, flat, start), -1)
    wins = runs & (flat == best[..., None])
    place = flat.shape[-1] - 1 - wins[..., ::-1].argmax(-1) if "=" in beats else wins.argmax(-1)

    site, count, x = call("@t", over.own), len(over.axes), a.at(over.index)
    offsets = [over.offsets[axis] for axis in over.axes]
    starts = [str(offset - (i == 0)) for i, offset in enumerate(reversed(offsets))]
    news = [*(f"$[{i}]" for i in range(count)), x]
    steps = [f"hl.select({x} {beats} {site}[{count}], {new}, {site}[{i}])" for i, new in enumerate(news)]
    lines = [*over.lines, '@t = hl.Func("@t")', f"{site} = ({', '.join(starts)}, {start_text})"]
    results = [("int32", np.where(wins.any(-1), place, -1), None), (a.dtype, best, None)]
    texts = [_linear(site, [a.shape[axis] for axis in over.axes], offsets), f"{site}[{count}]"]
    unpack(g, results, over.extents, [a], texts, [*lines, f"{site} = ({', '.join(steps)})"])


def softmax(g, a):
    a = real(g, a)
    over, epsilon = Domain(g, a, g.some_axes(a)), EPSILON[a.dtype]
    kept = [variables(a.rank)[axis] for axis in over.kept]
    top = _reduced(g, MAXIMUM, a, over)
    below = a.values - over.spread(top.values)
    doubt = a.slack + over.spread(top.slack) + epsilon * (magnitude(below) + 4)
    require(doubt.max() < 0.01)
    text, weights = f"hl.exp({a.at()} - {top.at(kept)})", np.exp(below)
    weight = g.pure(a.dtype, weights, 1.1 * magnitude(weights) * doubt, a.extents, [a, top], text)
    total = _reduced(g, SUM, weight, over)
    shares = weights / over.spread(total.values)
    error = 1.1 * (weight.error + shares * over.spread(total.error)) / over.spread(total.values)
    g.pure(a.dtype, shares, error, a.extents, [weight, total], f"{weight.at()} / {total.at(kept)}")


def variance(g, a):
    """About a mean that is a Func of its own. Half of them go on to normalize."""
    a = real(g, a)
    over, epsilon = Domain(g, a, g.some_axes(a)), EPSILON[a.dtype]
    count = cast(a.dtype, " * ".join(a.extents[axis] for axis in over.axes))
    total = _reduced(g, SUM, a, over)
    values, error = total.values / over.terms, total.slack / over.terms
    mean = g.pure(a.dtype, values, error, over.extents, [total], f"{total.at()} / {count}")
    distance = a.values - over.spread(mean.values)
    size = magnitude(distance)
    own_doubt = a.slack + epsilon * (size + 4 * magnitude(a.values))
    squares = (distance**2).mean(over.axes)
    # An error in the mean moves a variance only by its square.
    error = (own_doubt * (2 * size + own_doubt)).mean(over.axes) + 2 * mean.error**2
    error += magnitude(squares) * epsilon * (roundings(over.terms) + 4)
    apart = f"({a.at(over.index)} - {mean.at()})"
    text = f"hl.sum({g.rng.choice([f'{apart} ** 2', f'{apart} * {apart}'])}) / {count}"
    spread = g.pure(a.dtype, squares, error, over.extents, [a, mean], text, over.lines)
    if g.rng.random() < 0.5:
        kept, scale = [variables(a.rank)[axis] for axis in over.kept], over.spread(np.sqrt(squares + 1))
        error = (own_doubt + over.spread(mean.error) + size * (over.spread(spread.error) + 4 * epsilon)) / scale
        text = f"({a.at()} - {mean.at(kept)}) / hl.sqrt({spread.at(kept)} + 1)"
        g.pure(a.dtype, distance / scale, error, a.extents, [a, mean, spread], text)


def contract(g, a):
    """A product with a matrix, along any axis."""
    a, columns = real(g, a), g.rng.choice([1, 3, 8, 17, 64, 100])
    axis, own = g.some_axis(a), variables(a.rank)
    length = a.shape[axis]
    require(a.values.size * columns <= 20 * g.elements and length * columns <= g.elements)
    b = g.input([length, columns], a.dtype)
    require(np.isfinite(a.values).all() and np.isfinite(b.values).all())

    def times(left, right):
        return np.moveaxis(np.tensordot(left, right, (axis, 0)), -1, axis)

    error = times(a.slack + abs(a.values) * EPSILON[a.dtype] * roundings(length + 1), abs(b.values))
    term = f"{a.at(replaced(own, axis, '$.x'))} * {b.at(['$.x', own[axis]])}"
    extents, lines = replaced(a.extents, axis, b.extents[1]), [f"$ = hl.RDom([(0, {a.extents[axis]})])"]
    define_fold(g, SUM, a, (times(a.values, b.values), error), extents, term, lines, [b])
