"""Funcs of which little is read, or whose box is not known, are computed where they are read."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl

x, y = hl.vars("x y")


class Frugal(hl.JITUserContext):
    def malloc(self, size):
        assert size < 1 << 24
        return super().malloc(size)

    def device_malloc(self, size, on):
        assert size < 1 << 24
        return super().device_malloc(size, on)


def column_windows(frame):
    r, smooth = hl.RDom([(-20, 41)]), hl.Func("smooth")
    smooth[x, y] = hl.sum(hl.BoundaryConditions.repeat_edge(frame)[x, y + r])
    return smooth


@pytest.mark.parametrize(
    "displacement",
    [lambda step: step, lambda step: hl.i32(hl.u32(hl.u8(step + 9)) - 9)],
    ids=["any int16", "a range that wraps"],
)
def test_a_displaced_read_takes_little_scratch(device, displacement):
    @hl.jit
    def compensate(frame, motion):
        step = displacement(motion[x, y])
        return hl.lambda_func(x, y, column_windows(frame)[x + step, y + step])

    rng = np.random.default_rng(0)
    frame, motion = rng.integers(0, 99, (48, 64), np.int32), rng.integers(-9, 9, (48, 64), np.int16)
    rows, columns = np.indices(frame.shape) + motion
    want = sum(frame[np.clip(rows + r, 0, 47), np.clip(columns, 0, 63)] for r in range(-20, 21))
    got = device.array(np.zeros_like(frame))
    compensate(device.array(frame), device.array(motion), out=got, context=Frugal())
    assert_array_equal(device.numpy(got), want)


def test_a_diagonal_needs_only_what_it_reads():
    @hl.jit(shape=(100,))
    def diagonal(src):
        r, band = hl.RDom([(0, 40)]), hl.Func("band")
        band[x, y] = hl.sum(src[x - y + r] * x)
        return hl.lambda_func(x, band[x, x])

    assert_array_equal(diagonal(np.arange(40, dtype=np.int32)), np.arange(100) * 780)


def test_the_last_resort_still_stores_reductions():
    @hl.jit(shape=(300,))
    def centred(narrow, wide):
        r, band, total = hl.RDom(wide), hl.Func("band"), hl.Func("total")
        band[x, y] = sum(narrow[x - y + i] * (x + i) for i in range(100))
        total[()] = hl.sum(wide[r])
        return hl.lambda_func(x, band[x, x] + band[x + 1, x + 1] - total[()])

    arrays = np.ones(100, np.int32), np.ones(5000, np.int32)
    assert_array_equal(centred(*arrays), np.arange(300) * 200 + 10000 - 5000)
    source = centred.schedule_source(*arrays)
    assert "band" not in source
    assert "sum.compute_root()" in source


def test_a_reduction_that_is_factored_keeps_its_producer(device):
    """Two consumers read `costly`, one of them sparsely, and the other moves to a Func of partial results."""

    @hl.jit(shape=lambda src: [(2000,), (1,)])
    def both(src):
        r, costly, totals = hl.RDom([(0, src.height())]), hl.Func("costly"), hl.Func("totals")
        costly[x, y] = src[x, y] * src[x + 1, y] + src[x + 2, y] * 3
        totals[x] += costly[x, r] + costly[x + 1, r]
        return totals, hl.lambda_func(x, costly[x, 0])

    a = np.random.default_rng(0).integers(0, 9, (100, 2003), np.int32)
    costly = a[:, :-2] * a[:, 1:-1] + a[:, 2:] * 3
    got = [device.array(np.zeros(n, np.int32)) for n in (2000, 1)]
    both(device.array(a), out=got)
    assert_array_equal(device.numpy(got[0]), (costly[:, :-1] + costly[:, 1:]).sum(0))
    assert_array_equal(device.numpy(got[1]), costly[0, :1])


def test_a_table_of_all_pairs_is_not_stored(device):
    @hl.jit
    def smooth(a):
        i, j, r, weight, out = hl.Var("i"), hl.Var("j"), hl.RDom(a), hl.Func("weight"), hl.Func("out")
        weight[i, j] = hl.exp(-hl.pow(hl.abs(a[i] - a[j]), 1.5)) * hl.cos(a[i] * a[j]) + hl.tanh(a[i] + a[j])
        out[i] = hl.sum(weight[i, r] * a[r]) / hl.sum(weight[r, i])
        return out

    assert "weight.compute_root" not in smooth.schedule_source(device.array(np.zeros(60_000, np.float32)))
