"""Where labels lie, and the statistics' rules for NaN, ties and absent labels."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_array_equal, assert_equal

from halgo import ndimage

RNG = np.random.default_rng(0)
LABELS = np.kron(RNG.choice([-1, 0, 1, 2, 4, 7, 40], (5, 9)), np.ones((3, 4), int))
VALUES = RNG.standard_normal(LABELS.shape)


def test_find_objects(device):
    for most in 0, 5, 50:
        assert ndimage.find_objects(device.array(LABELS), most) == scipy.ndimage.find_objects(LABELS, most)


def test_a_label_is_not_mistaken_for_its_low_bits():
    assert ndimage.find_objects(np.array([2**63 + 1, 1, 2**32 + 2], np.uint64), 2) == [(slice(1, 2),), None]


def test_value_indices(device):
    want = scipy.ndimage.value_indices(LABELS, ignore_value=0)
    got = ndimage.value_indices(device.array(LABELS), ignore_value=0)
    assert list(got) == list(want)
    assert_equal(got, want)


def test_labeled_comprehension(device):
    arguments = [7, 3, 1], lambda values, positions: values @ positions, float, -1, True
    got = ndimage.labeled_comprehension(device.array(VALUES), device.array(LABELS), *arguments)
    assert got == pytest.approx(scipy.ndimage.labeled_comprehension(VALUES, LABELS, *arguments))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["mean", "minimum", "maximum"])
def test_a_nan_and_an_absent_label(name):
    values, index = VALUES.round(), [1, 2, 3]
    values[tuple(np.argwhere(LABELS == 1)[2])] = np.nan
    want = getattr(scipy.ndimage, name)(values, LABELS, index)
    assert_array_equal(getattr(ndimage, name)(values, LABELS, index), want)


def test_tied_positions():
    values, labels = [5, 1, 5, 1], [1, 1, 1, 1]
    assert ndimage.extrema(values, labels, [1])[2:] == ([(1,)], [(2,)])
    assert ndimage.extrema(values, labels, 1)[2:] == ((1,), (0,))


def test_no_elements_have_no_maximum():
    with pytest.raises(ValueError, match="maximum of no elements"):
        ndimage.maximum([5, 1, 5, 1], [1, 1, 1, 1], 2)


def test_a_histogram_is_exact_at_its_edges():
    for least, greatest, bins in (0.1, 0.7, 37), (1, 1 + 1e-15, 20), (2, 2, 3):
        edges = np.linspace(least, greatest, bins + 1)
        values = np.concatenate([edges, np.nextafter(edges, 9), np.nextafter(edges, -9), [np.inf, -np.inf]])
        assert_array_equal(ndimage.histogram(values, least, greatest, bins), np.histogram(values, edges)[0])


def test_a_variance_has_a_gradient_and_a_maximum_says_that_it_has_none():
    torch = pytest.importorskip("torch")
    values, labels = torch.from_numpy(VALUES).requires_grad_(), torch.from_numpy(LABELS)
    got = ndimage.variance(values, labels, [7, 1])
    want = torch.stack([values[labels == each].var(correction=0) for each in (7, 1)])
    weights = torch.tensor([2.0, 3.0])
    torch.testing.assert_close(*(torch.autograd.grad(each, values, weights)[0] for each in (got, want)))
    with pytest.raises(NotImplementedError, match="a gradient of maximum"):
        ndimage.maximum(values, labels, [7, 1])
