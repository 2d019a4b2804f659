"""Labelling and measuring PyTorch's and CuPy's arrays, at sizes at which a real GPU's threads race."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

from bench.field.ndimage_calls import blobs, one_zero, spiral
from halgo import ndimage

SIDE = 2048


@pytest.fixture(params=["torch", "cupy"])
def moves(request, torch):
    """To the device, and back."""
    if request.param == "torch":
        return lambda values: torch.from_numpy(values).cuda(), lambda tensor: tensor.cpu().numpy()
    cupy = pytest.importorskip("cupy")
    return cupy.asarray, lambda array: array.get()


def test_hard_pictures(moves):
    there, back = moves
    for picture in spiral(SIDE), np.random.default_rng(0).random((SIDE, SIDE)) < 0.593, one_zero(SIDE):
        source, (want, count) = there(picture), scipy.ndimage.label(picture)
        for _ in range(10):
            labels, found = ndimage.label(source)
            assert found == count
            assert_array_equal(back(labels), want)
        assert_array_equal(back(ndimage.binary_fill_holes(source)), scipy.ndimage.binary_fill_holes(picture))
        assert_array_equal(back(ndimage.distance_transform_edt(source)), scipy.ndimage.distance_transform_edt(picture))


def test_objects_are_measured(moves):
    there, back = moves
    labels, count = scipy.ndimage.label(blobs(SIDE // 2, SIDE // 2))
    arrays = np.random.default_rng(0).random(labels.shape, "f"), labels, np.arange(1, count + 1)
    for name in "sum_labels", "variance", "maximum", "median":
        got = getattr(ndimage, name)(*map(there, arrays))
        assert_allclose(back(got), getattr(scipy.ndimage, name)(*arrays), 1e-6, 1e-12)
    assert ndimage.find_objects(there(labels)) == scipy.ndimage.find_objects(labels)
