"""Products, convolutions, distances and block matching on the CPU are right for any shape, and stay in registers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl
from support.axes import func
from support.contractions import Contraction

x, y, dx, dy = hl.vars("x y dx dy")
RNG = np.random.default_rng(15)


@hl.jit(shape=lambda a, b: (a.shape[0], b.shape[1]))
def matmul(a, b):
    k = hl.RDom([(0, a.width())])
    return func((x, y), hl.sum(a[k, y] * b[x, k]))


@pytest.mark.parametrize("seed", range(10))
def test_a_random_contraction(seed):
    case = Contraction(seed)
    assert_array_equal(case.function()(*case.arrays), case.expected())


@pytest.mark.parametrize("seed", range(10, 13))
def test_a_printed_schedule_can_be_pasted(seed):
    case, scope = Contraction(seed), {"hl": hl}
    source = case.function().schedule_source(*case.arrays)
    assert "stage_operands()" in source
    exec(source, scope)

    def pasted(a, b):
        out = case.define(a, b)
        scope["apply_schedule"](hl.Pipeline(out))
        return out

    assert_array_equal(hl.jit(pasted, shape=case.shape)(*case.arrays), case.expected())


@pytest.mark.parametrize(("rows", "columns", "depth"), [(70, 90, 3000), (12, 20, 100_000)])
def test_a_long_product_is_accurate_and_repeats_its_bits(rows, columns, depth):
    a, b = np.full((rows, depth), 0.1, np.float32), np.ones((columns, depth), np.float32).T
    assert_allclose(matmul(a, b), 0.1 * depth, rtol=2e-6)
    a = RNG.standard_normal(a.shape, np.float32)
    assert len({np.asarray(matmul(a, b)).tobytes() for _ in range(5)}) == 1


def test_a_separable_filter_runs_in_one_loop_over_tiles():
    @hl.jit
    def blur(a, taps):
        r, edge = hl.RDom([(0, taps.width())]), hl.BoundaryConditions.repeat_edge(a)
        down = func((x, y), hl.sum(edge[x, y + r - 10] * taps[r]))
        return func((x, y), hl.sum(down[x + r - 10, y] * taps[r]))

    a, taps = RNG.integers(0, 9, (1031, 1201)).astype(np.float32), RNG.integers(-3, 4, 21).astype(np.float32)
    want = np.pad(a, 10, "edge")
    for axis in 0, 1:
        want = np.lib.stride_tricks.sliding_window_view(want, 21, axis) @ taps
    assert_array_equal(blur(a, taps), want)
    assert blur.schedule_source(a, taps).count(".parallel(") <= 1


@pytest.mark.parametrize(
    ("side", "term", "reference"),
    [
        (16, lambda a, b: hl.u16(hl.absd(a, b)), np.abs),
        (12, lambda a, b: hl.abs(hl.i32(a) - hl.i32(b)), np.abs),
        (8, lambda a, b: (hl.i32(a) - hl.i32(b)) ** 2, np.square),
    ],
)
def test_block_matching_finds_the_first_best_displacement(side, term, reference):
    rows, columns = 7, 9

    @hl.jit(shape=(rows, columns))
    def match(a, b):
        r, search, edge = hl.RDom([(0, side)] * 2), hl.RDom([(-2, 5)] * 2), hl.BoundaryConditions.repeat_edge(b)
        u, v = side * x + r.x, side * y + r.y
        cost = func((dx, dy, x, y), hl.sum(term(a[u, v], edge[u + dx, v + dy])))
        best = hl.argmin(cost[search.x, search.y, x, y])
        return func((x, y), (best[1] + 2) * 5 + best[0] + 2)

    a, b = RNG.integers(0, 256, (2, rows * side, columns * side), np.uint8)
    b[: 3 * side] = 255  # where all displacements tie
    moved = np.lib.stride_tricks.sliding_window_view(np.pad(b, 2, "edge").astype(int), a.shape)
    want = reference(moved - a).reshape(25, rows, side, columns, side).sum((2, 4)).argmin(0)
    assert_array_equal(match(a, b), want)
    assert ".atomic()" in match.schedule_source(a, b)


def test_sums_with_the_same_weights_work_them_out_once():
    @hl.jit
    def bilateral(a):
        r = hl.RDom([(-20, 41)])
        near = hl.BoundaryConditions.repeat_edge(a)[x + r, y]
        weight = hl.exp(-9 * (near - a[x, y]) ** 2)
        return func((x, y), hl.sum(weight * near) / hl.sum(weight))

    a = RNG.random((33, 301), np.float32)
    near = np.lib.stride_tricks.sliding_window_view(np.pad(a, [(0, 0), (20, 20)], "edge"), 41, 1)
    weight = np.exp(-9 * (near - a[..., None]) ** 2)
    assert_allclose(bilateral(a), (weight * near).sum(2) / weight.sum(2), rtol=1e-5)
    assert "sweep_with(" in bilateral.schedule_source(a)


def test_the_first_pass_over_a_volume_shares_its_planes():
    @hl.jit
    def blur(a, taps):
        passed, at = hl.BoundaryConditions.repeat_edge(a), hl.vars("x y z")
        for axis in reversed(range(3)):
            r, moved = hl.RDom(taps).x, list(at)
            moved[axis] += r - 8
            passed = func(at, hl.sum(passed[tuple(moved)] * taps[r]))
        return passed

    assert "split(z, " in blur.schedule_source(np.empty((64, 256, 256), np.float32), np.empty(17, np.float32))
