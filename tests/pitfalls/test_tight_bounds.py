"""An input that holds just what a pipeline reads is enough."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import bind, noise, run, variables

x, y, c, xo, xi, yo, yi, u, v = variables()

PERMUTATIONS = {
    "mirrored in blocks": lambda i: i // 8 * 16 + 7 - i,
    "mirrored about a remainder": lambda i: i - 2 * (i % 4) + 3,
    "blocks reversed": lambda i: i + 28 - i // 4 * 8,
}


@pytest.mark.parametrize("index", PERMUTATIONS.values(), ids=PERMUTATIONS)
def test_butterfly_reads_only_its_own_range(index):
    a = noise(32)
    out = hl.Func()
    out[x] = bind(a)[index(x)]
    assert_array_equal(run(out, 32), a[index(np.arange(32))])


def test_reinterpreted_integer_keeps_its_bounds():
    a = noise(8)
    out = hl.Func()
    out[x] = bind(a)[hl.i32(hl.reinterpret(hl.UInt(32), x))]
    assert_array_equal(run(out, 8), a)


def test_rounding_up_in_a_guarded_tile_adds_less_than_one_vector():
    src, first, second, out = hl.ImageParam(hl.Int(32), 1), hl.Func(), hl.Func(), hl.Func()
    first[x] = src[x]
    second[x] = first[20 - x] + first[22 - x]
    out[x] = second[x // 2] + second[x // 2 + 2]
    out.split(x, xo, xi, 8, hl.TailStrategy.GuardWithIf)
    first.compute_at(out, xo).vectorize(x, 4, hl.TailStrategy.RoundUp)
    out.infer_input_bounds([32])
    assert src.get().dim(0).min() == 3
    assert 22 <= src.get().dim(0).max() <= 22 + 3
