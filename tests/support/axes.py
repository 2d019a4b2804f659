"""NumPy's operations along axes, written in halgo's language as a user would, each with its oracle."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import halgo as hl


def func(args, value, name="f"):
    f = hl.Func(name)
    f[args] = value
    return f


class Along:
    """The coordinates of an array, of which some axes are reduced. Axes count as in NumPy."""

    def __init__(self, a, axes):
        rank = a.dimensions()
        self.a, self.axes = a, axes
        self.vars, self.sizes = [hl.Var() for _ in range(rank)], [a.dim(d).extent() for d in reversed(range(rank))]
        self.whole = tuple(self.vars[::-1])
        self.kept = tuple(v for i, v in enumerate(self.vars) if i not in axes)[::-1]
        self.r = hl.RDom([(0, self.sizes[i]) for i in reversed(axes)])
        self.swept = self.at(*reversed([self.r[i] for i in range(len(axes))]))
        self.count = hl.f32(math.prod(self.sizes[i] for i in axes))

    def at(self, *positions):
        places = dict(zip(self.axes, positions, strict=True))
        return tuple(places.get(i, v) for i, v in enumerate(self.vars))[::-1]

    def reduced(self, fold, value):
        return func(self.kept, fold(value))[self.kept]

    def mean(self):
        return self.reduced(hl.sum, hl.f32(self.a[self.swept])) / self.count

    def variance(self, mean):
        return self.reduced(hl.sum, (hl.f32(self.a[self.swept]) - mean) ** 2) / self.count

    def scan(self, step, first=1, backwards=False, start=hl.f32):
        """`step` takes a function that gives the result some places back, and the value here."""
        size, out = self.sizes[self.axes[0]], func(self.whole, start(self.a[self.whole]), "scan")
        r = hl.RDom([(first, size - first)])
        here, way = (size - 1 - r.x, -1) if backwards else (r.x, 1)
        out[self.at(here)] = step(lambda back: out[self.at(here - way * back)], out[self.at(here)])
        return out


def softmax(along):
    top = along.reduced(hl.maximum, hl.f32(along.a[along.swept]))
    total = along.reduced(hl.sum, hl.exp(along.a[along.swept] - top))
    return func(along.whole, hl.exp(along.a[along.whole] - top) / total)


def normalize(along):
    mean = along.mean()
    return func(along.whole, (along.a[along.whole] - mean) / hl.sqrt(along.variance(mean) + 1e-5))


def numpy_softmax(a, axes):
    weights = np.exp(a - a.max(axes, keepdims=True))
    return weights / weights.sum(axes, keepdims=True)


def numpy_filter(a, axis, weights):
    """y[i] = x[i] + the weighted y before it, from the first place that has them all."""
    out = np.moveaxis(a.copy(), axis, 0)
    for i in range(len(weights), len(out)):
        out[i] += sum(weight * out[i - 1 - back] for back, weight in enumerate(weights))
    return np.moveaxis(out, 0, axis)


def window(fold, radius):
    def define(along):
        r, edged = hl.RDom([(-radius, 2 * radius + 1)] * len(along.axes)), hl.BoundaryConditions.repeat_edge(along.a)
        places = [along.vars[axis] + r[i] for i, axis in enumerate(reversed(along.axes))]
        return func(along.whole, fold(hl.f32(edged[along.at(*reversed(places))])))

    return define


def numpy_window(fold, radius):
    def oracle(a, axes):
        for axis in axes:
            padded = np.pad(a, [(radius, radius) if i == axis else (0, 0) for i in range(a.ndim)], "edge")
            a = fold(sliding_window_view(padded, 2 * radius + 1, axis), -1)
        return a

    return oracle


def rotate(along):
    """Moves the axes to the end, last first."""
    return func((*(along.vars[axis] for axis in along.axes), *along.kept), along.a[along.whole])


def histogram(bins):
    """Of values from 0 to 1, with a last axis of bins."""

    def define(along):
        counts = func((hl.Var(), *along.kept), 0, "counts")
        counts[(hl.clamp(hl.i32(hl.f32(along.a[along.swept]) * bins), 0, bins - 1), *along.kept)] += 1
        return counts

    return define


def numpy_histogram(bins):
    def oracle(a, axes):
        keys = np.moveaxis(np.minimum(a * bins, bins - 1).astype(np.int64), axes, range(-len(axes), 0))
        kept = keys.shape[: -len(axes)]
        rows = np.arange(math.prod(kept)).reshape(*kept, *[1] * len(axes))
        return np.bincount((rows * bins + keys).ravel(), minlength=rows.size * bins).reshape(*kept, bins)

    return oracle


def _fold(fold):
    return lambda along: func(along.kept, fold(along.a[along.swept]))


REDUCTIONS = {
    "sum": (_fold(lambda value: hl.sum(hl.f32(value))), np.sum),
    "max": (_fold(hl.maximum), np.max),
    "variance": (lambda along: func(along.kept, along.variance(along.mean())), np.var),
    "softmax": (softmax, numpy_softmax),
    "normalize": (
        normalize,
        lambda a, axes: (a - a.mean(axes, keepdims=True)) / np.sqrt(a.var(axes, keepdims=True) + 1e-5),
    ),
}

ALONG_ONE_AXIS = {
    "argmax": (_fold(lambda value: hl.argmax(value)[0]), lambda a, axes: a.argmax(*axes)),
    "argmin": (_fold(lambda value: hl.argmin(value)[0]), lambda a, axes: a.argmin(*axes)),
    "cumsum": (lambda along: along.scan(lambda back, here: back(1) + here), lambda a, axes: a.cumsum(*axes)),
    "suffix maximum": (
        lambda along: along.scan(lambda back, here: hl.max(here, back(1)), backwards=True),
        lambda a, axes: np.flip(np.maximum.accumulate(np.flip(a, axes), *axes), axes),
    ),
    "decay": (
        lambda along: along.scan(lambda back, here: 0.9 * back(1) + here),
        lambda a, axes: numpy_filter(a, *axes, [0.9]),
    ),
    "resonance": (
        lambda along: along.scan(lambda back, here: here + 1.25 * back(1) - 0.5 * back(2), first=2),
        lambda a, axes: numpy_filter(a, *axes, [1.25, -0.5]),
    ),
}

OPERATIONS = REDUCTIONS | ALONG_ONE_AXIS

WINDOWS = {
    "window sum": (window(hl.sum, 40), numpy_window(np.sum, 40)),
    "window maximum": (window(hl.maximum, 15), numpy_window(np.max, 15)),
}

REARRANGEMENTS = {
    "permute": (rotate, lambda a, axes: np.moveaxis(a, axes[::-1], range(-len(axes), 0))),
    "histogram": (histogram(16), numpy_histogram(16)),
    "fine histogram": (histogram(16384), numpy_histogram(16384)),
}

EVERYTHING = OPERATIONS | WINDOWS | REARRANGEMENTS


def draw_shape(rng, elements):
    """From nearly square to needle-thin."""
    weights = [rng.random() ** 2 + 0.02 for _ in range(rng.randint(1, 4))]
    return tuple(max(2, round(elements ** (weight / sum(weights)))) for weight in weights)


def draw_axes(rng, name, rank):
    most = 1 if name in ALONG_ONE_AXIS else min(rank, 2) if name in WINDOWS else rank
    return tuple(sorted(rng.sample(range(rank), rng.randint(1, most) if most > 1 else 1)))


def draw_values(rng, shape, dtype):
    """Few distinct values, so that extrema tie."""
    return (np.random.default_rng(rng.getrandbits(32)).integers(0, 257, shape) / 256).astype(dtype)


def build(name, values, axes):
    """The jit function of an operation, and what it should give."""
    define, oracle = EVERYTHING[name]
    want = np.asarray(oracle(values.astype(np.float64), axes))
    return hl.jit(lambda a: define(Along(a, axes)), shape=want.shape), want
