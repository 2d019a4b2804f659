"""Each method of the rank filters, whichever is quickest for the arrays that the tests can afford."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from whole_calls import any_values, assert_agrees

from halgo import ndimage
from halgo.ndimage import _ranks
from halgo.ndimage._arguments import check_window
from halgo.ndimage._rank_costs import quickest_method


@pytest.mark.parametrize(
    ("method", "dtype"), [("counting", "int8"), ("counting", "uint16"), ("sliding", "int16"), ("thresholds", "int8")]
)
def test_a_method_for_large_windows(device, monkeypatch, method, dtype):
    monkeypatch.setattr(_ranks, "quickest_method", lambda *_: (method, 0))
    limits = np.iinfo(dtype)
    values = np.random.default_rng(0).integers(limits.min, limits.max, (14, 20), dtype, endpoint=True)
    values[:9, :9], values[6:, 11:] = limits.min, limits.max
    options = {"size": (9, 8), "origin": (1, -2), "mode": "constant", "cval": 7}
    want = scipy.ndimage.rank_filter(values, 30, **options)
    assert {limits.min, limits.max} <= set(want.flat)
    assert_agrees(ndimage.rank_filter(device.array(values), 30, **options), want)


@pytest.mark.parametrize(("dtype", "method"), [("uint8", "thresholds"), ("uint16", "sliding")])
def test_a_large_window_is_not_counted(dtype, method):
    assert quickest_method(np.empty((2000, 2000), dtype), check_window(2, 101, None, 0, None), 101**2)[0] == method


@pytest.mark.parametrize("method", ["network", "counting", "sorting"])
def test_nan_is_the_greatest(monkeypatch, method, size=9):
    monkeypatch.setattr(_ranks, "quickest_method", lambda *_: (method, 0))
    rng = np.random.default_rng(1)
    values = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 1e-45, -2, 0, 3], 2000).astype(np.float32)
    want = np.sort(sliding_window_view(np.pad(values, size // 2, "wrap"), size))[:, size * 3 // 4]
    assert_array_equal(ndimage.percentile_filter(values, 75, size, mode="wrap"), want)


def test_a_window_along_any_one_axis_is_kept_sorted():
    values = any_values(np.random.default_rng(3), (170, 90), "float64")
    for size in (41, 1), (1, 200):
        assert quickest_method(values, check_window(2, size, None, 0, None), max(size))[0] == "sorting"
        assert_agrees(ndimage.rank_filter(values, 7, size), scipy.ndimage.rank_filter(values, 7, size))


def test_the_least_rank_keeps_a_fraction_of_cval():
    arguments = np.array([[3, 4, 5]], np.uint8), 0, (1, 3), None, float, "constant", 1.5
    assert ndimage.rank_filter(*arguments).tolist() == scipy.ndimage.rank_filter(*arguments).tolist() == [[1.5, 3, 1.5]]


def test_the_output_may_be_the_input(device):
    values = any_values(np.random.default_rng(2), (40, 50), "float32")
    array = device.array(values)
    assert ndimage.median_filter(array, 3, output=array) is array
    assert_array_equal(device.numpy(array), scipy.ndimage.median_filter(values, 3))


def test_the_gradient_goes_to_the_chosen_element():
    torch = pytest.importorskip("torch")
    values = torch.randperm(30, generator=torch.manual_seed(0)).double().requires_grad_()
    weights = torch.arange(30.0)
    want = torch.cat([values[:1], values, values[-1:]]).unfold(0, 3, 1).median(1).values
    got = ndimage.median_filter(values, 3)
    assert torch.equal(got, want)
    assert torch.equal(*(torch.autograd.grad(each, values, weights)[0] for each in (got, want)))
