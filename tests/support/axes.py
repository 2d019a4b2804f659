"""NumPy's operations along axes, written in halgo's language as a user would, each with its oracle."""

import math

import numpy as np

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


def draw_shape(rng, elements):
    """From nearly square to needle-thin."""
    weights = [rng.random() ** 2 + 0.02 for _ in range(rng.randint(1, 4))]
    return tuple(max(2, round(elements ** (weight / sum(weights)))) for weight in weights)


def draw_axes(rng, name, rank):
    return tuple(sorted(rng.sample(range(rank), rng.randint(1, rank) if name in REDUCTIONS else 1)))


def draw_values(rng, shape, dtype):
    """Few distinct values, so that extrema tie."""
    return (np.random.default_rng(rng.getrandbits(32)).integers(0, 257, shape) / 256).astype(dtype)


def build(name, values, axes):
    """The jit function of an operation, and what it should give."""
    define, oracle = OPERATIONS[name]
    want = np.asarray(oracle(values.astype(np.float64), axes))
    return hl.jit(lambda a: define(Along(a, axes)), shape=want.shape), want
