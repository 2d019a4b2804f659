"""Random calls of the rank filters, labelling, statistics, distances and propagation, to compare with SciPy's.

Each maker takes a generator and gives a function's name, its array arguments and its other arguments.
HALGO_NDIMAGE_SEEDS sets how many calls of each kind the tests make.
"""

import math
import os
import warnings

import numpy as np
import scipy.ndimage
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl
from halgo import ndimage

TYPES = "bool", "uint8", "int8", "uint16", "int16", "int32", "uint32", "int64", "uint64", "float32", "float64"
MODES = "reflect", "constant", "nearest", "mirror", "wrap"


def seeds(default):
    return range(int(os.environ.get("HALGO_NDIMAGE_SEEDS", default)))


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def any_shape(rng, ndim=None):
    """Sides around the sizes of a word and of a level, and thin ones."""
    sides = 1, 2, 3, 7, 16, 17, 31, 32, 33, 64, 65, 130, 300
    ndim = ndim or pick(rng, (1, 2, 2, 2, 3, 3, 4))
    while math.prod(shape := tuple(pick(rng, sides) for _ in range(ndim))) > 12_000:
        pass
    return shape


def any_values(rng, shape, dtype):
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if dtype.startswith("float"):
        return (rng.standard_normal(shape) * 10).round(pick(rng, (0, 9))).astype(dtype)
    limits = np.iinfo(dtype)
    reach = pick(rng, (5, 2**40))  # SciPy filters in float64
    return rng.integers(max(limits.min, -reach), min(limits.max, reach), shape, dtype, endpoint=True)


def any_mask(rng, shape, dtype=None):
    return (rng.random(shape) < pick(rng, (0, 0.1, 0.4, 0.6, 0.9, 0.998, 1))).astype(dtype or pick(rng, TYPES))


def symmetric(rng, shape):
    structure = rng.random(shape) < pick(rng, (0.2, 0.5, 1))
    return structure | np.flip(structure)


def rank_call(rng):
    shape = any_shape(rng, pick(rng, (1, 2, 2, 3)))
    longest = pick(rng, {1: (9, 300), 2: (5, 12, 40), 3: (3, 7)}[len(shape)])
    sizes = tuple(rng.integers(1, longest, len(shape), endpoint=True).tolist())
    options = {"mode": pick(rng, MODES), "cval": pick(rng, (0, 1, 1.5)), "size": sizes}
    options["origin"] = tuple(int(rng.integers(-(n // 2), (n + 1) // 2)) for n in sizes)
    if rng.random() < 0.4:
        options["footprint"] = rng.random(options.pop("size")) < 0.7
        options["footprint"].flat[0] = True
    # SciPy takes a shortcut in one dimension, which ignores the holes of a footprint.
    values = any_values(rng, shape, pick(rng, (*TYPES, "uint8", "uint16")))
    if len(shape) == 1:
        values = values[:, None]
        options |= {"origin": options["origin"][0], "axes": (0,)}
    options["output"] = pick(rng, (None, None, "float64"))
    name, extra = pick(rng, [("median_filter", {}), ("percentile_filter", {"percentile": rng.uniform(-90, 90)})])
    return name, [values], options | extra


def label_call(rng):
    shape = any_shape(rng)
    return "label", [any_mask(rng, shape)], {"structure": pick(rng, (None, symmetric(rng, (3,) * len(shape))))}


def propagation_call(rng):
    shape = any_shape(rng, pick(rng, (1, 2, 2, 3)))
    sizes = [pick(rng, (1, 3, 3, 5)) for _ in shape]
    structure = pick(rng, (symmetric(rng, sizes), rng.random(sizes) < 0.5))
    structure[tuple(n // 2 for n in sizes)] = True
    options = {"structure": pick(rng, (None, structure, structure))}
    if rng.random() < 0.4:
        return "binary_fill_holes", [any_mask(rng, shape)], options
    options |= {"mask": any_mask(rng, shape, "bool"), "border_value": pick(rng, (0, 1))}
    if rng.random() < 0.4:
        name = pick(rng, ("erosion", "dilation", "opening", "closing"))
        return f"binary_{name}", [any_mask(rng, shape)], options | {"iterations": 0}
    return "binary_propagation", [rng.random(shape) < 0.02], options


def distance_call(rng):
    shape = any_shape(rng)
    options = {"return_indices": rng.random() < 0.5}
    name = pick(rng, ("edt", "edt", "cdt", "bf"))
    if name == "edt":
        options["sampling"] = pick(rng, (None, 2, rng.uniform(0.3, 3, len(shape)).tolist()))
    else:
        other = "euclidean" if name == "bf" else rng.random((3,) * len(shape)) < 0.6
        options["metric"] = pick(rng, ("taxicab", "chessboard", other))
    return f"distance_transform_{name}", [any_mask(rng, shape)], options


STATISTICS = (
    "sum_labels", "mean", "variance", "standard_deviation", "minimum", "maximum", "median", "extrema", "center_of_mass",
    "histogram",
)  # fmt: skip


def statistic_call(rng, name):
    shape, spread = any_shape(rng), pick(rng, (1, 1, 1000))
    dtype = pick(rng, ("int32", "int64", "float64") if spread > 1 else ("uint8", "int16", "int32", "uint64"))
    labels = (rng.integers(0, 9, pick(rng, (shape, shape, shape[-1:]))) * spread).astype(dtype)
    labels.flat[0] = spread
    present = rng.permutation(np.unique(labels).astype(int))
    listed = present if name == "median" else [*present, 77, present[0]]  # SciPy's median of nothing is arbitrary
    options = {"index": pick(rng, (None, spread, listed, listed))}
    values = any_values(rng, shape, pick(rng, TYPES))
    if name == "extrema":  # SciPy's choice among equals follows an unstable sort
        values = rng.permutation(math.prod(shape)).reshape(shape).astype(pick(rng, ("int16", "float32")))
    if name == "center_of_mass":
        values = np.abs(values.astype(float)) + 1
    if name == "histogram":
        options |= {"min": -4, "max": 5, "bins": pick(rng, (1, 9, 20))}
    return name, [values], options | {"labels": labels}


def laid_out(rng, device, array):
    """The same values on a device, dense, reversed with gaps, or in Fortran order."""
    match rng.integers(4):
        case 0:
            return device.array(np.repeat(array[..., ::-1], 2, -1))[..., ::-2]
        case 1:
            return device.array(array.T.copy()).transpose()
    return device.array(array)


def on_host(result):
    if isinstance(result, hl.Buffer):
        result.copy_to_host()
    return np.asarray(result)


def assert_agrees(got, want):
    if want is None or isinstance(want, int):
        assert got == want
    elif isinstance(want, tuple | list) or want.dtype == object:
        assert len(got) == len(want)
        for mine, theirs in zip(got, want, strict=True):
            assert_agrees(mine, theirs)
    elif isinstance(got, int | float):
        assert_allclose(got, want, 1e-9)
    elif want.dtype.kind == "f":
        tolerance = 1e-4 if want.size == 1 else 1e-6 if want.dtype == "float32" else 1e-9  # SciPy may add in float32
        assert_allclose(on_host(got), want, tolerance, tolerance, strict=True)
    else:
        assert_array_equal(on_host(got), want, strict=True)


def check(device, make, seed, *details):
    rng = np.random.default_rng([seed, *map(ord, device.name)])
    name, arrays, options = make(rng, *details)
    print(name, [(each.dtype, each.shape) for each in arrays], options)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        want = getattr(scipy.ndimage, name)(*arrays, **options)
    placed = {key: laid_out(rng, device, options[key]) for key in ("labels", "mask") if key in options}
    got = getattr(ndimage, name)(*(laid_out(rng, device, each) for each in arrays), **options | placed)
    assert_agrees(got, want)
