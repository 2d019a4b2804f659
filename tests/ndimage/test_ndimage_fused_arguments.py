"""Inside hl.fuse, an argument besides the image may be traced too, or made in the function."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import halgo as hl
import halgo.ndimage

scipy_ndimage = pytest.importorskip("scipy.ndimage")
IMAGE, TABLE = (np.random.default_rng(0).random(shape) for shape in ((23, 31), (3, 3)))

CALLS = {
    "convolve": lambda n, a, k: n.convolve(a, k),
    "correlate": lambda n, a, k: n.correlate(a, k / k.sum(), mode="constant"),
    "correlate1d": lambda n, a, k: n.correlate1d(a, k[0], 0),
    "structure": lambda n, a, k: n.grey_erosion(a, structure=k),
    "matrix": lambda n, a, k: n.affine_transform(a, k[:2, :2], k[2, :2], order=1),
    "shift": lambda n, a, k: n.shift(a, k[0, :2], order=1),
    "coordinates": lambda n, a, k: n.map_coordinates(a, k[:2] * 20, order=1),
    "made weights": lambda n, a, k: n.convolve(a, np.ones((3, 3)) / 9),
    "made matrix": lambda n, a, k: n.affine_transform(a, np.eye(3), order=1),
    "made footprint": lambda n, a, k: n.median_filter(a, footprint=np.eye(3, dtype=bool)),
    "made sigmas": lambda n, a, k: n.gaussian_filter(a, np.array([1.0, 2.0])),
    "made zoom": lambda n, a, k: n.zoom(a, np.array([1.0, 2.0]), order=1),
    "made output": lambda n, a, k: n.sobel(a, output=np.empty_like(a)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_the_result_is_scipys(call):
    fused = hl.fuse(lambda a, k: call(halgo.ndimage, a, k) + 1)
    for table in TABLE, TABLE.T.copy():
        assert_allclose(fused(IMAGE, table), call(scipy_ndimage, IMAGE, table) + 1, 1e-9)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda a, k: halgo.ndimage.gaussian_filter(a, k.std()), "sigma"),
        (lambda a, k: halgo.ndimage.binary_erosion(a, k), "a footprint or a structure"),
        (lambda a, k: halgo.ndimage.histogram(a, 0, a.max(), 4), "a histogram's range"),
    ],
)
def test_an_argument_that_cannot_be_traced_is_named(call, name):
    with pytest.raises(hl.HalideError, match=f"a traced array for {name}"):
        hl.fuse(call)(IMAGE, TABLE)
