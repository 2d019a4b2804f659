"""Labelling, measuring and rank filters inside hl.fuse."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose
from whole_calls import on_host

import halgo as hl
from halgo import ndimage

IMAGE = np.random.default_rng(0).random((40, 50), np.float32)


def test_objects_are_measured_in_one_pipeline():
    def thickness(image, module=ndimage):
        mask = module.median_filter(image, 3) > 0.55
        labels, count = module.label(mask)
        return module.mean(module.distance_transform_edt(mask), labels, np.arange(1, 9)) + count

    fused = hl.fuse(thickness)
    for image in IMAGE, IMAGE[:37, :45].copy():
        assert_allclose(fused(image), thickness(image, scipy.ndimage))


def test_an_index_may_be_traced(device):
    index = np.array([[3, 3 + 288, -1, 9], [3, 2**40, 3 + 2 * 288, 0]])  # of 288 buckets, several share one
    labels = np.random.default_rng(1).choice([3, 3 + 288, 3 + 2 * 288, 3 + 3 * 288, -1, 0, 5], IMAGE.shape).astype("i2")
    sums = hl.fuse(lambda *arrays: ndimage.sum_labels(*arrays))(*map(device.array, (IMAGE, labels, index)))
    assert_allclose(on_host(sums), [[IMAGE.sum(dtype=float, where=labels == each) for each in row] for row in index])


@pytest.mark.parametrize("name", ["mean", "maximum", "median"])
def test_the_index_may_be_a_traced_scalar(name):
    def of_the_last(image, module=ndimage):
        labels, count = module.label(image > 0.5)
        return getattr(module, name)(image, labels, count) + getattr(module, name)(image, labels, labels.max() // 2)

    assert_allclose(hl.fuse(of_the_last)(IMAGE), of_the_last(IMAGE, scipy.ndimage), 1e-6)


@pytest.mark.parametrize("name", ["find_objects", "value_indices", "maximum_position", "center_of_mass"])
def test_python_results_are_refused_by_name(name):
    with pytest.raises(hl.HalideError, match=f"{name} inside hl.fuse"):
        hl.fuse(lambda image: getattr(ndimage, name)(image > 0.5))(IMAGE)
