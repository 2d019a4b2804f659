"""Bounds inference covers indices that depend on data."""

import numpy as np
from numpy.testing import assert_array_equal

import halgo as hl
from support import Tail, bind, euclid, noise, run, variables

x, y, c, xo, xi, yo, yi, u, v = variables()


def test_overcomputed_lookup_uses_only_initialized_indices():
    base = 400_000_000  # an index of zero, or of garbage, is far outside the table
    a = noise(5, high=16)
    src, slot, table, picked, out = bind(a), hl.Func(), hl.Func(), hl.Func(), hl.Func()
    slot[x] = base + src[x] % 16
    table[x] = (x - base) * 7
    picked[x] = table[slot[x]]
    out[x] = picked[x]
    slot.compute_root()
    table.compute_root()
    picked.compute_root().vectorize(x, 32, Tail.RoundUp)
    assert_array_equal(run(out, 5), a * 7)


def test_index_divided_by_data_over_negative_coordinates():
    d = np.int32([-1, 1, -3, 2, 0, 50, -50])
    src, table, out = bind(d), hl.Func(), hl.Func()
    table[x] = x * 11 + 3
    out[x, y] = table[hl.clamp(x, -40, 6) / src[y]]
    table.compute_root()
    got = np.zeros((7, 60), np.int32)
    buf = hl.Buffer(got)
    buf.set_min([-45, 0])
    out.realize(buf)
    assert_array_equal(got, euclid(np.arange(-45, 15).clip(-40, 6), d[:, None])[0] * 11 + 3)


def test_index_cast_from_a_large_unsigned_value():
    table, p = hl.lambda_func(x, x * 2).compute_root(), hl.Param(hl.UInt(32), "p", 2**32 - 5)
    assert_array_equal(run(hl.lambda_func(x, table[hl.min(hl.i32(p), 100) + x]), 8), (np.arange(8) - 5) * 2)
