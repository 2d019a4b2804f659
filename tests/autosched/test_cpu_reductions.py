"""On the CPU, reductions, scans and transposes use vectors and threads whatever the shape, and sums stay accurate."""

import os
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl
from support import axes
from support.axes import func

x = hl.Var("x")
RNG = np.random.default_rng(14)


@pytest.mark.skipif(os.cpu_count() == 1, reason="one core gets no parallel loops")
@pytest.mark.parametrize("name", ["sum", "argmax", "variance", "softmax", "cumsum", "decay"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((2**22,), 0), ((2**21, 2), 0), ((2**21, 2), 1), ((3, 2**20), 1), ((5, 2**17, 7), 1), ((2**11, 2**11), 0)],
)
def test_every_shape_gets_vectors_and_threads(name, shape, axis):
    function = hl.jit(
        lambda a: axes.OPERATIONS[name][0](axes.Along(a, (axis,))),
        shape=shape if name in ("softmax", "cumsum", "decay") else shape[:axis] + shape[axis + 1 :],
    )
    source = function.schedule_source(np.empty(shape, np.float32))
    assert ".parallel(" in source
    assert ".vectorize(" in source


@pytest.mark.parametrize(
    ("shape", "summed"),
    [((2**23,), (0,)), ((2**21, 3), (0,)), ((2**17, 45), (0,)), ((37, 6, 30_000), (0, 2)), ((2**20, 7), (0, 1))],
)
def test_a_long_sum_is_accurate_along_any_axes(shape, summed):
    values = np.full(shape, 0.1, np.float32)  # whose rounding errors all go one way
    function, want = axes.build("sum", values, summed)
    assert_allclose(function(values), want, rtol=2e-6)


def test_an_output_with_short_rows_sums_along_a_middle_axis():
    @hl.jit(shape=(7, 16, 16, 5))
    def total(a):
        r, (y, z, n) = hl.RDom([(0, a.dim(2).extent())]), hl.vars("y z n")
        out = func((x, y, z, n), hl.i64(0))
        out[x, y, z, n] += a[x, y, r, z, n]
        return out

    values = RNG.integers(-9, 9, (7, 16, 32, 16, 5))
    assert_array_equal(total(values), values.sum(2))


def test_sums_and_scans_give_the_same_bits_each_time():
    values = RNG.standard_normal(2**20, np.float32)
    for name in "sum", "cumsum":
        function, _ = axes.build(name, values, (0,))
        assert len({np.asarray(function(values)).tobytes() for _ in range(10)}) == 1


@pytest.mark.parametrize("shape", [(3000, 45), (40_000, 3), (9, 4001, 6)])
def test_the_first_extremum_down_a_column_wins(shape):
    values = RNG.integers(0, 50, shape).astype(np.float32)
    function, want = axes.build("argmax", values, (len(shape) - 2,))
    assert_array_equal(function(values), want)


@pytest.mark.parametrize(
    ("dtype", "shape", "order"),
    [
        (np.uint8, (517, 301), (1, 0)),
        (np.float16, (19, 23, 301), (2, 0, 1)),
        (np.float32, (3001, 2, 3, 7), (3, 0, 2, 1)),
        (np.float64, (131, 5, 67), (1, 2, 0)),
        (np.int16, (9001, 7), (0, 1)),
    ],
)
def test_a_permutation_of_axes(dtype, shape, order):
    @hl.jit(shape=lambda a: tuple(a.shape[i] for i in order))
    def permute(a):
        every = [hl.Var() for _ in shape]
        return func(tuple(every[i] for i in reversed(order)), a[tuple(every[::-1])])

    values = RNG.integers(0, 256, shape).astype(dtype)
    assert_array_equal(permute(values), values.transpose(order))


def test_sibling_reductions_share_their_parts():
    @hl.jit(shape=(2,))
    def extremes(a):
        r = hl.RDom(a)
        least, most = func((), hl.minimum(a[r.x, r.y]))[()], func((), hl.maximum(a[r.x, r.y]))[()]
        return func(x, hl.select(x == 0, least, most))

    values = RNG.standard_normal((4096, 4096), np.float32)
    assert extremes.schedule_source(values).count("compute_with") == 1
    assert_array_equal(extremes(values), [values.min(), values.max()])


def test_a_variance_takes_one_sweep_of_an_array_that_no_cache_holds():
    function = hl.jit(lambda a: axes.REDUCTIONS["variance"][0](axes.Along(a, (0, 1))), shape=())
    assert "sweep_moments" not in function.schedule_source(np.empty((256, 256), np.float32))
    assert "sweep_moments" in function.schedule_source(np.empty((2**14, 2**14), np.float32))


@pytest.mark.parametrize(("name", "along"), [("sum", (1, 2)), ("sum", (0,)), ("cumsum", (0,))])
@pytest.mark.parametrize("row", [3, 6])
def test_short_rows_run_on_into_each_other_unless_they_have_gaps(name, along, row):
    planes = (40, 300) if name == "cumsum" else (20, 6000)
    padded = axes.draw_values(random.Random(row), (*planes, row + 1), np.float32)
    cropped = padded[:, :, :row]
    function, want = axes.build(name, cropped, along)
    dense = cropped.copy()
    assert "_rows" in function.schedule_source(dense)
    for values in dense, cropped, dense[:, ::-1].copy()[:, ::-1], dense:
        assert_allclose(function(values), want, rtol=1e-6)


def test_a_sum_of_an_output_with_short_rows():
    shape = (3, 7, 68, 4)

    @hl.jit(shape=[shape, ()])
    def cropped_and_total(a):
        u, *rest = point = hl.vars("u v w n")
        r = hl.RDom([(0, a.width() - 4), *((0, a.dim(d).extent()) for d in (1, 2, 3))])
        cropped = func(tuple(point), a[(u + 2, *rest)])
        return cropped, func((), hl.sum(cropped[r.x, r.y, r.z, r.w]))

    cropped, total = cropped_and_total(np.ones((3, 7, 68, 8), np.float32))
    assert (cropped == 1).all() and total == cropped.size
