"""What the filters promise beyond SciPy's results on ordinary data."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

from halgo import ndimage
from halgo._calls.callpath import send_settings

RNG = np.random.default_rng(3)


@pytest.fixture
def compilations(monkeypatch, capfd):
    """Counts those since it was last called."""
    monkeypatch.setenv("HALGO_DEBUG", "1")
    yield lambda: capfd.readouterr().err.count("halgo: compile ")
    monkeypatch.undo()
    send_settings()


def test_fifty_sigmas_compile_at_most_eight_times(compilations):
    image = RNG.random((64, 256), np.float32)
    for sigma in np.geomspace(60, 0.5, 50):  # internal/compile tests a rising sweep
        given = {"sigma": sigma, "mode": ("nearest", "mirror")}  # which no other test has compiled
        assert_allclose(ndimage.gaussian_filter(image, **given), scipy.ndimage.gaussian_filter(image, **given), 1e-5)
    assert 1 <= compilations() <= 8


def test_new_angles_and_shapes_seldom_compile(compilations):
    for angle, shape in enumerate(RNG.integers(40, 120, (30, 2))):
        image = RNG.random(shape)
        assert_allclose(
            ndimage.rotate(image, angle, order=0, cval=-1), scipy.ndimage.rotate(image, angle, order=0, cval=-1)
        )
    assert 1 <= compilations() <= 8


def test_a_large_integer_convolution_has_scipys_last_bit():
    image, weights = RNG.integers(0, 256, (300, 400), np.uint8), np.full((5, 5), 1 / 25)
    assert_array_equal(ndimage.convolve(image, weights), scipy.ndimage.convolve(image, weights))


@pytest.mark.parametrize("name", ["uniform_filter", "maximum_filter"])
def test_a_nan_spoils_only_the_windows_that_hold_it(name):
    image = np.ones((70, 90), np.float32)
    image[30, 40] = np.nan
    expected = np.ones_like(image)
    expected[15:46, 25:56] = np.nan
    assert_array_equal(getattr(ndimage, name)(image, 31), expected)


def test_a_nan_under_a_weight_of_zero_does_not_spread():
    assert_array_equal(ndimage.correlate([1, np.nan, 3, 4], [1, 0, 1]), [np.nan, 4, np.nan, 7])


def test_the_output_may_be_the_input(device):
    image = RNG.random((40, 50), np.float32)
    array = device.array(image)
    assert ndimage.sobel(array, output=array) is array
    assert_allclose(device.numpy(array), scipy.ndimage.sobel(image), atol=1e-6)


def test_float16_is_computed_in_float32_and_rounded_once():
    image = RNG.integers(0, 2000, (20, 30)).astype(np.float16)
    assert_array_equal(ndimage.prewitt(image), scipy.ndimage.prewitt(image.astype(np.float32)).astype(np.float16))


@pytest.mark.parametrize("name", ["white_tophat", "grey_closing"])
def test_heights_on_bools_wrap_as_scipys_do(name):
    image, heights = RNG.random((9, 12)) < 0.7, np.ones((3, 3), bool)
    expected = getattr(scipy.ndimage, name)(image, structure=heights).view(np.uint8) != 0
    assert_array_equal(getattr(ndimage, name)(image, structure=heights), expected)


def test_windows_far_longer_than_the_array_take_no_more_room():
    """Had the first pass covered the margins of the other two, it would have 4e10 results."""
    volume = RNG.random((4, 5, 6))
    given = {"size": (3, 100_001, 100_001), "mode": ("reflect", "wrap", "constant"), "cval": 0.5}
    assert_allclose(ndimage.uniform_filter(volume, **given), scipy.ndimage.uniform_filter(volume, **given))


def test_a_shift_beyond_32_bits_wraps():
    assert ndimage.shift([1.0, 2, 3], 3e12 + 1, order=1, mode="grid-wrap").tolist() == [3, 1, 2]


def test_an_empty_input_has_nothing_to_interpolate():
    assert ndimage.zoom(np.ones((0, 3)), 2).shape == (0, 6)
    with pytest.raises(ValueError, match="no samples"):
        ndimage.map_coordinates(np.ones((0, 3)), [[1], [1]])


@pytest.mark.parametrize("sigma", [np.float32(1.3), np.array([1.3, 0.7], np.float32)], ids=["scalar", "array"])
def test_a_float32_sigma_gives_scipys_integers(sigma):
    flat = np.full((12, 14), 1000, np.uint16)  # the last bit of each sum decides how it is truncated
    assert_array_equal(ndimage.gaussian_filter(flat, sigma), scipy.ndimage.gaussian_filter(flat, sigma))
