"""Seeded calls of the filters, morphology and interpolation, and their comparison with SciPy's results."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.ndimage

from halgo import ndimage

MODES = "reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-mirror", "grid-wrap"
DTYPES = "u1", "u1", "i1", "u2", "i2", "i4", "u4", "i8", "f4", "f4", "f4", "f8", "f8"


class Call(NamedTuple):
    name: str
    source: np.ndarray
    keywords: dict
    slack: int = 0  # for integer results that SciPy's own rounding errors decide

    def __str__(self):
        return f"{self.name}({self.source.dtype} {self.source.shape} by {self.source.strides}, {self.keywords})"


class Draws:
    def __init__(self, seed, is_large=False):
        """Large arrays get the scheduler's other strategies, and threads."""
        self.rng, self.is_large = np.random.default_rng(seed), is_large
        self.ndim = self.choice(1, 2, 2, 2, 3, 3, 4)

    def choice(self, *values):
        return values[self.rng.integers(len(values))]

    def maybe(self, chance=0.3):
        return self.rng.random() < chance

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def array(self, dtype=None, shape=None):
        """Noise with flat regions, in which truncation shows the last bit of a sum."""
        longest = {1: 90, 2: 40, 3: 11, 4: 5}[self.ndim]
        if self.is_large and not shape:
            side = {1: 200_000, 2: 500, 3: 64, 4: 22}[self.ndim]
            shape = [self.between(side // 2, side) for _ in range(self.ndim)]
            shape[-1] = 3 if self.ndim > 2 and self.maybe() else shape[-1]
        shape = shape or [self.between(1, self.choice(3, longest, longest)) for _ in range(self.ndim)]
        dtype = np.dtype(dtype or self.choice(*DTYPES))
        values = self.rng.uniform(-120 if dtype.kind in "if" else 0, 127 if dtype == "i1" else 255, shape)
        values[: shape[0] // 2] = values.flat[0] if self.maybe() else values[: shape[0] // 2]
        values = values > self.choice(40, 128, 220) if dtype.kind == "b" else values.astype(dtype)
        if self.maybe(0.15):
            return np.asfortranarray(values)
        return np.flip(np.repeat(np.flip(values), 2, -1)[..., ::2]) if self.maybe(0.15) else values

    def each(self, count, draw):
        """One value for all the axes, or one for each."""
        return [draw() for _ in range(count)] if self.maybe() else draw()

    def axes(self):
        """How many there are, and the keyword."""
        if not self.maybe():
            return self.ndim, {}
        count = self.between(1, self.ndim)
        return count, {
            "axes": [int(axis) - self.choice(0, self.ndim) for axis in self.rng.permutation(self.ndim)[:count]]
        }

    def axis(self):
        return {"axis": self.between(-self.ndim, self.ndim - 1)}

    def sizes(self, count):
        return [self.between(1, self.choice(3, 5, {1: 40, 2: 12}.get(count, 4))) for _ in range(count)]

    def origin(self, sizes):
        if not self.maybe(0.4):
            return {}
        return {"origin": [self.between(-(size // 2), (size - 1) // 2) for size in sizes]}

    def edges(self, count=0):
        mode = self.each(count, lambda: self.choice(*MODES)) if count else self.choice(*MODES)
        return {"mode": mode, "cval": self.choice(0.0, 7, 2.5, -3.0)}

    def output(self):
        return {"output": np.dtype(self.choice(*DTYPES))} if self.maybe(0.25) else {}

    def footprint(self, sizes):
        mask = self.rng.random(sizes) < self.choice(0.4, 0.8, 1)
        mask.flat[self.rng.integers(mask.size)] = True
        return mask

    def window(self, count, keywords):
        """Sizes that all of keywords' origins suit, whichever axis they meet."""
        sizes = self.sizes(count)
        return sizes, keywords | self.origin([min(sizes)] * count if keywords else sizes)


def correlation(d):
    def weights(sizes):
        values = d.rng.uniform(-1, 1, sizes) * (d.rng.random(sizes) < d.choice(0.7, 1))
        return d.choice(values, values + np.flip(values), values - np.flip(values), abs(values) / values.size)

    if d.maybe(0.5):
        size = d.sizes(1)
        keywords = {"weights": weights(size), "origin": d.origin(size).get("origin", [0])[0]} | d.axis()
        return Call(d.choice("correlate1d", "convolve1d"), d.array(), keywords | d.edges() | d.output())
    sizes, keywords = d.window(*d.axes())
    keywords |= {"weights": weights(sizes)} | d.edges() | d.output()
    return Call(d.choice("correlate", "convolve"), d.array(), keywords)


def gaussian(d):
    def sigma():
        return d.choice(0.6, 1, 2, float(d.rng.uniform(0.3, 5)))

    name = d.choice(
        "gaussian_filter", "gaussian_filter", "gaussian_filter1d", "gaussian_laplace", "gaussian_gradient_magnitude"
    )
    keywords = d.output() | d.choice({}, {}, {"truncate": 2.5}, {"radius": d.between(0, 6)})
    if name == "gaussian_filter1d":
        return Call(name, d.array(), keywords | {"sigma": sigma(), "order": d.between(0, 3)} | d.axis() | d.edges())
    count, axes = d.axes()
    sigmas = d.each(d.ndim if name == "gaussian_gradient_magnitude" else count, lambda: 0 if d.maybe(0.1) else sigma())
    if name == "gaussian_filter":
        keywords["order"] = d.each(count, lambda: d.choice(0, 0, 0, 1, 2))
    return Call(name, d.array(), keywords | {"sigma": sigmas} | axes | d.edges(count))


def derivative(d):
    if d.maybe():
        count, axes = d.axes()
        return Call("laplace", d.array(), axes | d.edges(count) | d.output())
    return Call(d.choice("sobel", "prewitt"), d.array(), d.axis() | d.edges(d.ndim) | d.output())


def box(d):
    name, source, keywords = d.choice("uniform_filter", "minimum_filter", "maximum_filter"), d.array(), d.output()
    # SciPy's running sum of floats drifts, which truncation shows.
    slack = d.ndim if name == "uniform_filter" and source.dtype.kind == "f" else 0
    if d.maybe():
        size = d.sizes(1)
        keywords |= {"size": size[0], "origin": d.origin(size).get("origin", [0])[0]} | d.axis() | d.edges()
        return Call(name + "1d", source, keywords, slack)
    count, axes = d.axes()
    sizes = d.sizes(count)
    return Call(name, source, keywords | {"size": sizes} | d.origin(sizes) | axes | d.edges(count), slack)


def grey(d):
    name = d.choice(
        "minimum_filter", "maximum_filter", "grey_erosion", "grey_dilation", "grey_opening", "grey_closing",
        "white_tophat", "black_tophat", "morphological_gradient", "morphological_laplace",
    )  # fmt: skip
    count, axes = d.axes()
    axes = {key: sorted(value, key=lambda axis: axis % d.ndim) for key, value in axes.items()}
    sizes, keywords = d.window(count, axes)
    keywords |= {"size": sizes} if d.maybe() else {"footprint": d.footprint(sizes)}
    if not name.endswith("filter") and "footprint" in keywords and d.maybe(0.4):
        keywords["structure"] = d.rng.uniform(-9, 9, sizes).round(d.choice(0, 2))
        if d.maybe():
            del keywords["footprint"]
    keywords |= d.output() if name.startswith(("m", "grey")) else {}
    return Call(name, d.array(), keywords | d.edges())


def binary(d):
    name = "binary_" + d.choice("erosion", "dilation", "opening", "closing", "hit_or_miss")
    source, (count, axes) = d.array(d.choice("?", "?", "?", "u1", "f4")), d.axes()
    axes = {key: sorted(value, key=lambda axis: axis % d.ndim) for key, value in axes.items()}
    sizes = [min(size, 5) for size in d.sizes(count)]
    if name == "binary_hit_or_miss":
        keywords = {"structure1": d.rng.random(sizes) < 0.2, "structure2": d.rng.random(sizes) < 0.1}
        return Call(name, source, axes | keywords | {"origin1": d.origin(sizes).get("origin", 0)})
    keywords = {"iterations": d.choice(1, 1, 2, 3, 8), "border_value": d.choice(0, 1), "brute_force": True}
    keywords |= {"structure": d.footprint(sizes)} | d.origin(sizes) if d.maybe(0.7) else {}
    keywords |= {"mask": d.array("?", source.shape)} if d.maybe() else {}
    return Call(name, source, axes | keywords)


def interpolation(d):
    def number(spread):
        return d.choice(d.between(-2 * spread, 2 * spread) / 2, float(d.rng.uniform(-spread, spread)))

    source, order = d.array(), d.choice(0, 1, 1, 2, 3, 3, 4, 5)
    name = d.choice("map_coordinates", "affine_transform", "shift", "zoom", "rotate" if d.ndim > 1 else "shift")
    keywords = {"order": order, "prefilter": not d.maybe(0.2)} | d.edges() | d.output()
    if order > 1 and keywords["mode"] in ("reflect", "grid-mirror"):  # SciPy's prefilter is inexact on short axes
        source = d.array(source.dtype, [max(size, 14) for size in source.shape[:3]] + [1] * (d.ndim - 3))
    if name == "map_coordinates":
        shape = [d.between(1, 12) for _ in range(d.between(1, 2))]
        places = np.array([d.rng.uniform(-1.5 * size - 14, 2.5 * size + 14, shape) for size in source.shape])
        places = places if d.maybe() else places / 4 % np.reshape(source.shape, (-1, *[1] * len(shape))) - 0.5
        keywords["coordinates"] = (np.round(2 * places) / 2 if d.maybe() else places).astype(
            d.choice("f4", "f8", "f8", "i8")
        )
        keywords["coordinates"] = list(keywords["coordinates"]) if d.maybe() else keywords["coordinates"]
    elif name == "affine_transform":
        matrix = np.eye(d.ndim) + np.reshape([number(3) / 3 for _ in range(d.ndim**2)], (d.ndim, d.ndim))
        keywords |= {"offset": d.each(d.ndim, lambda: number(4)), "output_shape": d.array().shape}
        keywords["matrix"] = d.choice(matrix, matrix, np.diag(matrix) + 0.25, np.column_stack([matrix, matrix[0]]))
    elif name == "shift":
        keywords["shift"] = d.each(d.ndim, lambda: number(d.choice(2, 2, 60)))
    elif name == "zoom":
        keywords |= {"zoom": d.each(d.ndim, lambda: abs(number(2)) + 0.5), "grid_mode": d.maybe()}
    else:
        plane = [int(axis) for axis in d.rng.permutation(d.ndim)[:2]]
        keywords |= {"angle": d.choice(15 * d.between(-30, 30), number(360)), "axes": plane, "reshape": d.maybe(0.5)}
    return Call(name, source, keywords, slack=int(order > 1))


def prefilter(d):
    keywords = {"order": d.between(2, 5), "mode": d.choice(*MODES), "output": np.dtype(d.choice("f4", "f8"))}
    shape = [d.between(20, 30) for _ in range(min(d.ndim, 2))] + [1] * (d.ndim - 2)
    source = d.array(shape=shape if keywords["mode"] in ("reflect", "grid-mirror", "nearest") else None)
    return (
        Call("spline_filter1d", source, keywords | d.axis()) if d.maybe() else Call("spline_filter", source, keywords)
    )


FAMILIES = {
    each.__name__: each for each in (correlation, gaussian, derivative, box, grey, binary, interpolation, prefilter)
}


def random_call(family, seed, is_large=False):
    return FAMILIES[family](Draws([seed, list(FAMILIES).index(family)], is_large))


def check(call, to_device=np.asarray, to_host=np.asarray):
    """Arrays of weights go to the device too."""
    moved = {
        key: list(map(to_device, value)) if isinstance(value, list) else to_device(value)
        for key, value in call.keywords.items()
        if key in ("weights", "coordinates", "mask")
    }
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):
        warnings.filterwarnings("ignore", "It is recommended to use mode")
        expected = getattr(scipy.ndimage, call.name)(call.source, **call.keywords)
        actual = to_host(getattr(ndimage, call.name)(to_device(call.source), **call.keywords | moved))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), str(call)
    if expected.dtype.kind == "f":
        scale = max(abs(expected).max(initial=0), 255)
        tolerance = scale * (4e-6 if expected.dtype == "f4" else 1e-9 if call.slack else 1e-13)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=str(call))
    else:
        distance = np.minimum(actual - expected, expected - actual) if actual.dtype.kind == "u" else None
        distance = abs(actual.astype(int) - expected) if distance is None else distance
        assert distance.max(initial=0) <= call.slack, f"{np.count_nonzero(distance)} differ in {call}"
