"""A bound on an intermediate Func does not make each tile compute all of it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support.axes import func

x, y = hl.vars("x y")
SIZE = 128
VALUES = np.random.default_rng(3).integers(0, 8, (SIZE + 8, SIZE + 8)).astype(np.float32)
BOUNDS = {
    "none": lambda f: f,
    "bound": lambda f: f.bound(x, 0, SIZE),
    "extent": lambda f: f.bound_extent(x, SIZE),
}


def product(a, bounded):
    k, total = hl.RDom([(0, a.width())]), func((x, y), 0.0)
    total[x, y] += a[k, y] * a[x, k]
    return func((x, y), bounded(total)[x, y] + 1)


def blur(a, bounded):
    rows = bounded(func((x, y), sum(a[x + i, y] for i in range(9))))
    return func((x, y), sum(rows[x, y + i] for i in range(9)))


def less_column_sums(a, bounded):
    r, total = hl.RDom([(0, a.height())]), func(x, 0.0)
    total[x] += a[x, r]
    return func((x, y), a[x, y] - bounded(total)[x])


@pytest.mark.parametrize(
    ("define", "want"),
    [
        (product, VALUES @ VALUES + 1),
        (blur, np.lib.stride_tricks.sliding_window_view(VALUES, (9, 9)).sum((2, 3))),
        (less_column_sums, VALUES - VALUES.sum(0)),
    ],
    ids=["product", "blur", "column sums"],
)
def test_a_bound_adds_no_work(cuda, standin, define, want):
    work, source = {}, cuda.array(VALUES)
    for name, bounded in BOUNDS.items():
        standin.costs()
        result = hl.jit(lambda a, bounded=bounded: define(a, bounded), shape=(SIZE, SIZE))(source)
        work[name] = standin.costs().work
        assert_array_equal(cuda.numpy(result), want[:SIZE, :SIZE])
    assert max(work.values()) == work["none"]
