"""Every ufunc on every pair of types, with special values, against NumPy.

A seeded share of the pairs runs by default. HALGO_TEST_EXHAUSTIVE=1 runs them all.
"""

import itertools
import os
import random

import numpy as np
import pytest
import scipy.special

import devices
import halgo as hl
from halgo._numpy.formulas import FORMULAS, SPECIAL
from halgo._numpy.ufuncs import COMPOSITES
from support.numpy_oracle import in_numpy

TYPES = [np.dtype(each) for each in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]]
UFUNCS = [getattr(np, name) for name in (*FORMULAS, *sorted(COMPOSITES))] + [
    getattr(scipy.special, name) for name in SPECIAL
]
PAIRS = list(itertools.product(TYPES, repeat=2))
if not os.environ.get("HALGO_TEST_EXHAUSTIVE"):
    PAIRS = [(each, each) for each in map(np.dtype, ("i1", "u8", "f4", "f8"))] + random.Random(16).sample(PAIRS, 4)
EXACT = {"add", "subtract", "multiply", "divide", "sqrt", "square", "reciprocal", "remainder", "fmod", "floor_divide"}
EXACT |= {"divmod", "nextafter", "ldexp", "frexp", "modf", "floor", "ceil", "trunc", "rint", "copysign", "negative"}


def special_values(dtype):
    if dtype.kind == "f":
        info, sizes = np.finfo(dtype), [0, 1e-4, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7.3, 10, 100, 1000, np.inf]
        sizes = np.array([*sizes, info.max, info.tiny, info.smallest_subnormal], dtype)
        return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])
    if dtype.kind == "b":
        return np.array([False, True])
    info = np.iinfo(dtype)
    numbers = [0, 1, 2, 3, 7, 8, 31, 64, 100, -1, -2, -7, -100, info.max, info.max - 1, info.min, info.min + 1]
    return np.array([each for each in numbers if info.min <= each <= info.max], dtype)


def operands_for(ufunc, a, b):
    if ufunc is np.power and np.result_type(a, b).kind == "i":
        b = np.abs(b // 2)  # a negative power is an error
    return (a, b)[: ufunc.nin]


def expected(a, b):
    """By ufunc, of those that take these types. Those of one operand are left to a pair of equal types."""
    results = {}
    for ufunc in UFUNCS:
        if ufunc.nin == 2 or a.dtype == b.dtype:
            try:
                results[ufunc] = in_numpy(ufunc, *operands_for(ufunc, a, b))
            except TypeError:
                with pytest.raises(TypeError):
                    hl.fuse(ufunc.__call__)(*(a, b)[: ufunc.nin])
    return results


def mismatches(ufunc, got, want, a):
    assert (got.dtype, got.shape) == (want.dtype, want.shape), ufunc
    if want.dtype.kind != "f":  # NumPy's reciprocal of the integer 0 depends on the processor
        return (got != want) & ((a != 0) | (ufunc is not np.reciprocal))
    is_same = (got == want) | np.isnan(got) & np.isnan(want)
    if ufunc.__name__ in EXACT:
        return ~is_same | (np.signbit(got) != np.signbit(want)) & ~np.isnan(want)
    info, units = np.finfo(want.dtype), 128 if ufunc.__name__ in SPECIAL else 4
    scale = np.abs(want) + ufunc.__name__.startswith("logaddexp")  # which adds up to 1 to an operand, and may cancel it
    return ~is_same & ~(
        np.abs(got - want) <= units * (info.eps * scale + info.tiny * (units > 4) + info.smallest_subnormal)
    )


def check_pair(first, second, device):
    a, b = (each.copy() for each in np.broadcast_arrays(special_values(first)[:, None], special_values(second)))
    wanted = expected(a, b)
    every = hl.fuse(lambda a, b: [ufunc(*operands_for(ufunc, a, b)) for ufunc in wanted])
    failures = []
    for (ufunc, want), got in zip(wanted.items(), every(device.array(a), device.array(b)), strict=True):
        for ours, theirs in zip(got, want, strict=True) if ufunc.nout > 1 else [(got, want)]:
            ours = device.numpy(ours)
            for at in map(tuple, np.argwhere(in_numpy(mismatches, ufunc, ours, theirs, a))[:3]):
                failures.append(f"{ufunc.__name__}({a[at]}, {b[at]}) is {ours[at]}, not {theirs[at]}")
    assert not failures, "\n".join(failures)


def test_float64_is_rounded_to_float16_once(device):
    halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(float)
    ties = np.append((halves[:-1] + halves[1:]) / 2, [65520, 1e300, 1e-300, np.nan])
    values = ties * np.array([1 - 1e-12, 1, 1 + 1e-12, -1 - 1e-12])[:, None]
    got = hl.fuse(lambda a: a.astype(np.float16))(device.array(values))
    np.testing.assert_array_equal(device.numpy(got), in_numpy(values.astype, np.float16))


def test_ties():
    zero, one = np.zeros(1, np.float16), np.ones(1, np.float32)
    following, total = hl.fuse(lambda zero, one: (np.nextafter(zero, -zero), np.logaddexp2(-one, -one)))(zero, one)
    assert following.tobytes() == np.nextafter(zero, -zero).tobytes() and total == 0


@pytest.mark.parametrize(("first", "second"), PAIRS, ids=str)
def test_every_ufunc(first, second):
    check_pair(first, second, devices.HOST)


@pytest.mark.parametrize(("first", "second"), PAIRS, ids=str)
def test_every_ufunc_on_a_real_gpu(real_gpu, first, second):
    check_pair(first, second, real_gpu)
