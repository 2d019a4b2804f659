"""Labelling, propagation and distances on their hardest pictures, and the rules that random calls seldom meet."""

import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_array_equal
from whole_calls import assert_agrees, on_host

from bench.field.ndimage_calls import one_zero, spiral
from halgo import ndimage

SIDE = 300  # all of one size, so that they share their code
Y, X = np.indices((SIDE, SIDE))
PICTURES = {
    "spiral": spiral(SIDE),
    "percolation": np.random.default_rng(0).random((SIDE, SIDE)) < 0.593,
    "checks": (X + Y) % 2 == 0,
    "comb": (X % 2 == 0) | (Y == SIDE - 1),
    "one zero": one_zero(SIDE),
    "diagonal": X != Y,
    "disc": (X - 140) ** 2 + (Y - 160) ** 2 < 130**2,
    "no zero": X >= 0,
    "nothing": X < 0,
}
CALLS = {
    "label": lambda module, picture: module.label(picture),
    "fill": lambda module, picture: module.binary_fill_holes(picture),
    "distance": lambda module, picture: module.distance_transform_edt(picture, return_indices=True),
}
MOST_WORK = {"label": 25, "fill": 30, "distance": 50}  # accesses to memory for each element


@pytest.mark.parametrize("name", CALLS)
def test_hard_pictures(device, name):
    for picture in PICTURES.values():
        assert_agrees(CALLS[name](ndimage, device.array(picture)), CALLS[name](scipy.ndimage, picture))


@pytest.mark.parametrize("name", CALLS)
def test_no_picture_takes_much_work(cuda, standin, name):
    for kind, picture in PICTURES.items():
        source = cuda.array(picture)
        standin.costs()
        result = CALLS[name](ndimage, source)
        on_host(result[0] if isinstance(result, tuple) else result)
        assert 0 < standin.costs().work / picture.size <= MOST_WORK[name], kind


def test_filling_holes_copies_nothing_and_does_not_wait(cuda, standin):
    source = cuda.array(PICTURES["spiral"])
    ndimage.binary_fill_holes(source)
    standin.calls()
    ndimage.binary_fill_holes(source)
    names = {call[0] for call in standin.calls()}
    assert "cuLaunchKernel" in names and not [name for name in names if "Memcpy" in name or "Synchronize" in name]


def test_a_structure_too_large_to_compile_in():
    seeds, structure = PICTURES["spiral"] & (X + Y < 3), np.ones((3, 35))
    mask = np.random.default_rng(0).random((SIDE, SIDE)) < 0.06
    want = scipy.ndimage.binary_propagation(seeds, structure, mask)
    assert 100 < want.sum() < mask.sum()
    assert_array_equal(ndimage.binary_propagation(seeds, structure, mask), want)


def test_labels_go_to_a_given_array(device):
    picture, labels = PICTURES["percolation"], device.array(np.zeros((SIDE, SIDE), np.int32))
    want, count = scipy.ndimage.label(picture)
    assert ndimage.label(device.array(picture), output=labels) == count
    assert_array_equal(device.numpy(labels), want)


def test_distances_go_to_given_arrays():
    picture, distances, indices = PICTURES["disc"], np.empty((SIDE, SIDE)), np.empty((2, SIDE, SIDE), np.int32)
    assert ndimage.distance_transform_edt(picture, None, True, True, distances, indices) is None
    assert_agrees((distances, indices), scipy.ndimage.distance_transform_edt(picture, return_indices=True))


def test_too_many_labels_for_the_output_are_refused():
    with pytest.raises(RuntimeError, match="300 labels do not fit uint8"):
        ndimage.label(np.arange(600) % 2, output=np.uint8)


def test_a_distance_whose_square_overflows_an_int32():
    assert ndimage.distance_transform_edt(np.arange(70_000) != 3)[-1] == 69_996


def test_an_empty_array_has_no_objects():
    labels, count = ndimage.label(np.zeros((0, 4)))
    assert (labels.shape, labels.dtype, count) == ((0, 4), np.int32, 0)


def test_a_propagation_that_would_cycle_for_ever_is_refused():
    with pytest.raises(RuntimeError, match="would never end"):
        ndimage.binary_propagation([1, 0], [1, 0, 1])


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("label", ([1j],)),
        ("label", ([[1]], [1, 1, 1])),
        ("label", ([1], [1, 1])),
        ("label", ([1], [1, 1, 0])),
        ("label", ([1], None, np.zeros(2, np.int32))),
        ("distance_transform_edt", ([1], None, False, False)),
        ("distance_transform_edt", ([1], (1, 2))),
        ("distance_transform_edt", ([1], None, True, False, np.zeros(1, np.float32))),
        ("distance_transform_cdt", ([1], "euclidean")),
        ("distance_transform_cdt", ([1], "taxicab", True, False, np.zeros(2, np.int32))),
        ("distance_transform_bf", ([1], "manhatten")),
        ("binary_propagation", ([1], None, [1, 1])),
        ("value_indices", ([1.0],)),
        ("sum_labels", ([1, 2], [1, 2, 3])),
        ("labeled_comprehension", ([1], None, [1], len, int, 0)),
        ("median_filter", ([1],)),
        ("rank_filter", ([1], 3, 3)),
        ("percentile_filter", ([1], 101, 3)),
    ],
)
def test_bad_arguments_raise_as_in_scipy(name, arguments):
    with pytest.raises((AssertionError, TypeError, ValueError, RuntimeError)) as expected:
        getattr(scipy.ndimage, name)(*arguments)
    with pytest.raises(expected.type):
        getattr(ndimage, name)(*arguments)


@pytest.mark.parametrize("name", ["label", "find_objects", "mean", "distance_transform_edt", "binary_fill_holes"])
def test_what_is_not_local_refuses_dask_by_name(name):
    chunked = pytest.importorskip("dask.array").ones((4, 4), chunks=2)
    with pytest.raises(NotImplementedError, match=f"{name} on Dask arrays"):
        getattr(ndimage, name)(chunked)
