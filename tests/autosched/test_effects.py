"""Pipelines with a require, or with scatter and gather, are scheduled automatically and keep their meaning."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support.axes import func

x, y, k = hl.vars("x y k")
SHAPE = 61, 131
r = hl.RDom([(0, 3), (0, 3)])

# How a checked Func is read, by the offsets and the step of each read.
READS = {
    "box": ([(dx, dy) for dx in range(3) for dy in range(3)], 1),
    "cross": ([(1, 0), (0, 1), (2, 1), (1, 2)], 1),
    "strided": ([(0, 0), (0, 1), (0, 2)], 2),
}


@pytest.mark.parametrize("name", READS)
def test_a_require_fails_just_where_it_is_read(device, name):
    offsets, step = READS[name]

    @hl.jit
    def checked(src):
        positive, near, out = hl.funcs("positive near out")
        positive[x, y] = hl.require(src[x, y] > 0, src[x, y], "at", x, y)
        near[x, y] = sum(positive[step * x + dx, y + dy] for dx, dy in offsets)
        out[x, y] = hl.sum(near[x + r.x, y + r.y])
        return out

    values, read = np.ones((80, 280), np.int32), np.zeros((80, 280), bool)
    for dx, dy in offsets:
        read[dy : dy + SHAPE[0] + 2, dx : dx + step * (SHAPE[1] + 2) : step] = True
    values[~read] = -1
    out = device.array(np.zeros(SHAPE, np.int32))
    checked(device.array(values), out=out)
    assert (device.numpy(out) == 9 * len(offsets)).all()
    source = checked.schedule_source(device.array(values), out=out)
    assert ("positive.compute_root" in source) == (name == "box")
    assert ("gpu_" if device.name == "cuda" else "vectorize") in source

    for row, column in np.argwhere(read)[[0, -1]]:
        spoiled = values.copy()
        spoiled[row, column] = 0
        with pytest.raises(hl.HalideError, match=f"Requirement Failed.* at {column} {row}"):
            checked(device.array(spoiled), out=out)


def test_a_require_is_not_evaluated_past_a_narrow_region(device):
    @hl.jit
    def checked(gain):
        inside, out = hl.funcs("inside out")
        inside[x, y] = hl.require((x >= 0) & (x < gain), x * gain)
        out[x, y] = inside[x, y] + inside[x + 1, y]
        return out

    out = device.array(np.zeros((40, 21), np.int32))
    checked(22, out=out)
    assert_array_equal(device.numpy(out), np.broadcast_to(22 * (2 * np.arange(21) + 1), (40, 21)))
    with pytest.raises(hl.HalideError, match="Requirement Failed"):
        checked(21, out=out)


def test_a_sorting_network(device):
    @hl.jit
    def median(src):
        edge, sorting, out = hl.BoundaryConditions.repeat_edge(src), hl.Func("sorting"), hl.Func("out")
        sorting[x, y, k] = edge[x + k - 1, y]
        for i, j in (0, 1), (1, 2), (0, 1):
            a, b = sorting[x, y, i], sorting[x, y, j]
            sorting[x, y, hl.scatter([i, j])] = hl.gather([hl.min(a, b), hl.max(a, b)])
        out[x, y] = sorting[x, y, 1]
        return out

    values = np.random.default_rng(0).integers(0, 99, (300, 500)).astype(np.int32)
    src, out = device.array(values), device.array(np.zeros_like(values))
    median(src, out=out)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, ((0, 0), (1, 1)), mode="edge"), 3, 1)
    assert_array_equal(device.numpy(out), np.median(windows, 2))
    assert ("gpu_" if device.name == "cuda" else "parallel") in median.schedule_source(src)


def test_swaps_along_a_domain_keep_their_order(device):
    @hl.jit
    def rotate(src):
        along, out = hl.RDom([(0, src.width() - 1)]), hl.Func("out")
        out[x, y] = src[x, y]
        out[hl.scatter([along, along + 1]), y] = hl.gather([out[along + 1, y], out[along, y]])
        return out

    values = np.arange(300 * 500, dtype=np.int32).reshape(300, 500)
    out = device.array(np.zeros_like(values))
    rotate(device.array(values), out=out)
    assert_array_equal(device.numpy(out), np.roll(values, -1, 1))


def test_an_output_that_is_mapped_in_place_is_scheduled(device):
    @hl.jit
    def accumulate(a):
        edge, total = hl.BoundaryConditions.repeat_edge(a), func((x, y), hl.undef(hl.Int(32)))
        total[x, y] = total[x, y] * 2 + edge[x - 1, y] + edge[x + 1, y]
        return total

    a, total = device.array(np.ones((67, 131), np.int32)), device.array(np.ones((67, 131), np.int32))
    assert (device.numpy(accumulate(a, out=total)) == 4).all()
    assert ".update(0)" in accumulate.schedule_source(a)
