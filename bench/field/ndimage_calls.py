"""Calls of scipy.ndimage that people wait on. `s` is the side of a typical image."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.ndimage

from .case import floats, pixels


@dataclasses.dataclass(frozen=True)
class Job:
    call: Callable[..., Any]  # takes (an ndimage module, *arrays)
    arrays: Callable[[int], list[np.ndarray]]
    opencv: Callable[..., Any] | None = None  # takes (cv2, *arrays), and gives the same result


def blobs(*shape: int) -> np.ndarray:
    return scipy.ndimage.uniform_filter(floats(*shape), 7) > 0.505


def volume(s: int) -> tuple[int, int, int]:
    return s // 32, s // 8, s // 8


def displaced(s: int) -> np.ndarray:
    return np.indices(volume(s), "f") + floats(3, 1, 1, s // 8) * 3


def spiral(s: int) -> np.ndarray:
    """One path, a pixel wide, that winds from a corner to the middle."""
    y, x = np.indices((s, s))
    depth = np.minimum(np.minimum(x, s - 1 - x), np.minimum(y, s - 1 - y))
    return (depth % 2 == 0) ^ ((y == x + 1) & (x == depth))


def one_zero(s: int) -> np.ndarray:
    mask = np.ones((s, s), bool)
    mask[s // 3, s // 2] = False
    return mask


def tiled(s: int) -> list[np.ndarray]:
    """Values, 256 labels in squares, and their index."""
    return [floats(s, s), np.kron(pixels(s // 16, s // 16), np.ones((16, 16), "i4")), np.arange(256)]


def _image(s: int) -> list[np.ndarray]:
    return [floats(s, s)]


def _opencv_gaussian(sigma: int) -> Callable[..., Any]:
    return lambda cv, a: cv.GaussianBlur(a, (8 * sigma + 1,) * 2, sigma, borderType=cv.BORDER_REFLECT)


def _opencv_median_15(cv: Any, a: np.ndarray) -> Any:
    return cv.medianBlur(cv.copyMakeBorder(a, 7, 7, 7, 7, cv.BORDER_REFLECT), 15)[7:-7, 7:-7]


def _opencv_rotate(cv: Any, a: np.ndarray) -> Any:
    matrix = cv.getRotationMatrix2D(((len(a) - 1) / 2,) * 2, 17, 1)
    return cv.warpAffine(a, matrix, a.shape, flags=cv.INTER_LINEAR, borderMode=cv.BORDER_REPLICATE)


def _opencv_label(cv: Any, a: np.ndarray) -> Any:
    return cv.connectedComponents(a.view(np.uint8), connectivity=4)[1]


def _opencv_distance(cv: Any, a: np.ndarray) -> Any:
    return cv.distanceTransform(a.view(np.uint8), cv.DIST_L2, cv.DIST_MASK_PRECISE)


MAIN = {
    "gaussian_2": Job(lambda n, a: n.gaussian_filter(a, 2), _image, _opencv_gaussian(2)),
    "gaussian_10": Job(lambda n, a: n.gaussian_filter(a, 10), _image, _opencv_gaussian(10)),
    "laplace_of_gaussian_3d": Job(lambda n, a: n.gaussian_laplace(a, 1.5), lambda s: [floats(*volume(s))]),
    "uniform_31": Job(
        lambda n, a: n.uniform_filter(a, 31), _image, lambda cv, a: cv.blur(a, (31, 31), borderType=cv.BORDER_REFLECT)
    ),
    "convolve_7x7": Job(
        lambda n, a, k: n.convolve(a, k),
        lambda s: [floats(s, s), floats(7, 7)],
        lambda cv, a, k: cv.filter2D(a, -1, cv.flip(k, -1), borderType=cv.BORDER_REFLECT),
    ),
    "sobel": Job(lambda n, a: n.sobel(a), _image, lambda cv, a: cv.Sobel(a, -1, 1, 0, borderType=cv.BORDER_REFLECT)),
    "median_3": Job(lambda n, a: n.median_filter(a, 3), _image, lambda cv, a: cv.medianBlur(a, 3)),
    "median_15": Job(lambda n, a: n.median_filter(a, 15), lambda s: [pixels(s // 4, s // 4)], _opencv_median_15),
    "tophat_21": Job(
        lambda n, a: n.white_tophat(a, 21),
        lambda s: [pixels(s, s)],
        lambda cv, a: cv.morphologyEx(a, cv.MORPH_TOPHAT, np.ones((21, 21), np.uint8)),
    ),
    "binary_closing_3d": Job(lambda n, a: n.binary_closing(a), lambda s: [blobs(*volume(s))]),
    "fill_holes": Job(lambda n, a: n.binary_fill_holes(a), lambda s: [blobs(s // 2, s // 2)]),
    "zoom_cubic": Job(lambda n, a: n.zoom(a, 1.7), lambda s: [floats(s // 2, s // 2)]),
    "rotate_linear": Job(lambda n, a: n.rotate(a, 17, reshape=False, order=1, mode="nearest"), _image, _opencv_rotate),
    "warp_3d": Job(
        lambda n, a, at: n.map_coordinates(a, at, order=1, mode="nearest"), lambda s: [floats(*volume(s)), displaced(s)]
    ),
    "label": Job(lambda n, a: n.label(a)[0], lambda s: [blobs(s, s)], _opencv_label),
    "label_3d": Job(lambda n, a: n.label(a)[0], lambda s: [blobs(*volume(s))]),
    "sum_labels": Job(lambda n, a, k, index: n.sum_labels(a, k, index), tiled),
    "distance": Job(lambda n, a: n.distance_transform_edt(a), lambda s: [blobs(s, s)], _opencv_distance),
}

# The hardest pictures for labelling and distances, and other windows and statistics. They run only when named.
MORE = {
    "label_spiral": Job(lambda n, a: n.label(a)[0], lambda s: [spiral(s)], _opencv_label),
    "label_percolation": Job(lambda n, a: n.label(a)[0], lambda s: [floats(s, s) < 0.593], _opencv_label),
    "fill_spiral": Job(lambda n, a: n.binary_fill_holes(a), lambda s: [~spiral(s // 16)]),
    "distance_one_zero": Job(lambda n, a: n.distance_transform_edt(a), lambda s: [one_zero(s)], _opencv_distance),
    "distance_3d": Job(lambda n, a: n.distance_transform_edt(a), lambda s: [blobs(*volume(s))]),
    "median_9_floats": Job(lambda n, a: n.median_filter(a, 9), lambda s: [floats(s // 4, s // 4)]),
    "median_15_words": Job(lambda n, a: n.median_filter(a, 15), lambda s: [pixels(s // 4, s // 2).view(np.uint16)]),
    "median_31": Job(lambda n, a: n.median_filter(a, 31), lambda s: [pixels(s // 8, s // 8)]),
    "variance": Job(lambda n, a, k, index: n.variance(a, k, index), tiled),
    "maximum": Job(lambda n, a, k, index: n.maximum(a, k, index), tiled),
    "median": Job(lambda n, a, k, index: n.median(a, k, index), tiled),
}
