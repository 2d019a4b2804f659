"""Checks gradients against finite differences."""

import numpy as np
from numpy.testing import assert_allclose

import halgo as hl
from halgo._language.oracle import interpret

STEP = 1e-6


def image(*extents, seed=0, low=-1.0, high=1.0, name=""):
    """A float64 ImageParam, bound to noise."""
    param = hl.ImageParam(hl.Float(64), len(extents), name)
    param.set(np.random.default_rng([seed, *extents]).uniform(low, high, extents[::-1]))
    return param


def values_of(source):
    return np.array(source._bound, np.float64)


def assign(source, values):
    source.set(float(values) if isinstance(source, hl.Param) else np.array(values))


def interpreted(func, extents):
    result = np.empty(extents[::-1])
    interpret(func, [result])
    return result


def check(out, extents, *sources, compiled=True):
    """Differentiates a random weighting of out, and compares it with the slope along each element of each source."""
    weights = image(*extents, seed=99)
    derivative = hl.propagate_adjoints(out, weights)
    funcs = [derivative[source] for source in sources]
    centres, weighting = [values_of(source) for source in sources], values_of(weights)
    gradients = [interpreted(func, centre.shape[::-1]) for func, centre in zip(funcs, centres, strict=True)]
    for source, centre, gradient in zip(sources, centres, gradients, strict=True):
        slopes = np.empty_like(centre)
        for index in np.ndindex(centre.shape):
            losses = []
            for step in (STEP, -STEP):
                moved = centre.copy()
                moved[index] += step
                assign(source, moved)
                losses.append((interpreted(out, extents) * weighting).sum())
            slopes[index] = (losses[0] - losses[1]) / (2 * STEP)
        assign(source, centre)
        assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-6 * (1 + abs(slopes).max()))
    if compiled:
        results = [np.empty_like(centre) for centre in centres]
        hl.Pipeline(funcs).realize([hl.Buffer(result) for result in results])
        for result, gradient in zip(results, gradients, strict=True):
            assert_allclose(result, gradient, rtol=1e-9, atol=1e-9 * (1 + abs(gradient).max()))
    return derivative
