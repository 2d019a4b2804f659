"""generic_filter and geometric_transform give what SciPy's do with the same function, or refuse it."""

import itertools
import math

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

from halgo import ndimage

RNG = np.random.default_rng(17)
IMAGE = RNG.uniform(-20, 90, (9, 14))
WEIGHTS = RNG.random(12)


def centred_in_place(values):
    values -= values[5]
    values[::2] = 1
    total = first = values[1]
    total += 3
    return values.max() + total * first


def reductions(v):
    return v.var(ddof=1) + np.ptp(v) + v.argmin() + 2 * np.argmax(v) + v[:3].prod() + np.average(v, weights=WEIGHTS)


def ranks(v):
    return np.median(v) + np.sort(v)[2:-2].mean() + np.percentile(v, 30) + np.diff(np.quantile(v[1:], [0.25, 0.9]))[0]


def skipping_nans(v):
    return np.nanmedian(v) + np.nanstd(v) + np.nanmax(v) - np.nanmin(v) + np.nansum(v) + np.sort(v)[8]


def conditions(v):
    bits = (v > v[6]).astype(int) << np.arange(12)
    return bits.sum() / 7 + np.where((v[0] > 0) & ~(v[1] > 9), v[2], 4) + ((v[3] > 9) + (v[4] > 9)) + (v > 80).any()


def arithmetic(v):
    grid = v.reshape(3, 4)
    parts = v[0] // 0.1, v[1] % -7, np.sign(v[2]) * abs(v[3]) ** 1.5, np.round(v[4], 1), np.arctan2(v[5], v[6])
    return sum(parts) + np.linalg.norm(grid.T @ WEIGHTS[:3]) + grid.max(axis=0, keepdims=True).clip(0, 70).sum()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("function", [centred_in_place, reductions, ranks, skipping_nans, conditions, arithmetic])
def test_numpy_keeps_its_meaning(function):
    image = np.where(RNG.random(IMAGE.shape) < (0.3 if function is skipping_nans else 0.02), np.nan, IMAGE)
    given = {"size": (3, 4), "mode": "constant", "cval": 2.5, "origin": (1, -1)}
    expected = scipy.ndimage.generic_filter(image, function, **given)
    assert_allclose(ndimage.generic_filter(image, function, **given), expected, rtol=1e-13)


def test_integer_results_have_the_same_last_bit(device):
    image, footprint = (
        np.kron(RNG.integers(0, 256, (4, 2, 5), "u1"), np.ones((4, 1, 4), "u1")),
        RNG.random((4, 5)) < 0.9,
    )
    given = {"footprint": footprint, "axes": (0, 2), "extra_arguments": (footprint.sum(),)}
    expected = scipy.ndimage.generic_filter(image, lambda v, n: np.sum(v / n), **given)
    actual = ndimage.generic_filter(device.array(image), lambda v, n: np.sum(v / n), **given)
    assert_array_equal(device.numpy(actual), expected)


def test_what_the_function_reads_may_change_between_calls():
    weights = np.zeros(3)

    def weighted(values):
        return values @ weights

    for weights[:] in (1, 2, 3), (0, -1, 0.5):
        assert_allclose(ndimage.generic_filter(IMAGE, weighted, (1, 3)), scipy.ndimage.correlate1d(IMAGE, weights))


def test_a_mapping_is_traced(device):
    def swirl(index, strength, *, centre):
        y, x = index[0] - centre, index[1] - centre
        angle = strength * np.exp(-np.hypot(x, y) / 5)
        return centre + y * np.cos(angle) + x * np.sin(angle), centre + x * np.cos(angle) - index[0] // 2

    given = {"output_shape": (11, 8), "order": 1, "mode": "mirror", "extra_arguments": (2,)}
    given["extra_keywords"] = {"centre": 4.5}
    actual = device.numpy(ndimage.geometric_transform(device.array(IMAGE), swirl, **given))
    assert_allclose(actual, scipy.ndimage.geometric_transform(IMAGE, swirl, **given), atol=1e-10)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda v: v[0] if v[1] > 0 else v[2], "use np.where"),
        (max, "np.maximum"),
        (lambda v: math.sqrt(v[0]), "the math module"),
        (lambda v: v[v > 0].sum(), "np.where for a mask"),
        (lambda v: WEIGHTS[v.argmax()], "which is traced"),
        (lambda v: np.unique(v).size, "np.unique"),
        (lambda v: np.linalg.norm(v, 1), "these arguments of norm"),
        (lambda v: len(set(v)), "a set or a dictionary"),
        (lambda v: v.sum(dtype="u1"), "argument dtype"),
        (lambda v, count=itertools.count(): v[0] + next(count), "keeps a state"),  # noqa: B008
    ],
)
def test_what_cannot_be_traced_is_refused(function, message):
    with pytest.raises(NotImplementedError, match=message):
        ndimage.generic_filter(IMAGE, function, 3)


@pytest.mark.parametrize(
    "given",
    [
        {"size": (4, 3), "axes": (1, 0), "origin": (1, -1), "mode": "constant", "cval": 7},
        {"footprint": np.eye(2, 3), "mode": "valid"},
    ],
)
def test_a_vectorized_function_is_fused(given):
    def spread(windows, *, axis):
        return windows.sum(axis) - np.min(windows, axis=axis)

    image = IMAGE.astype(np.int16)
    expected = scipy.ndimage.vectorized_filter(image, spread, **given)
    assert_array_equal(ndimage.vectorized_filter(image, spread, **given), expected, strict=True)
