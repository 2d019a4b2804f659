"""Splits of update definitions neither repeat an update nor reach past a buffer."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import Tail, bind, noise, run, variables

x, y, c, xo, xi, yo, yi, u, v = variables()


def test_inner_split_of_an_update_applies_once():
    a = noise(30, low=1)
    for tail in (Tail.Auto, Tail.GuardWithIf, Tail.RoundUp):
        with contextlib.suppress(hl.HalideError) if tail == Tail.RoundUp else contextlib.nullcontext():
            acc, out = hl.Func(), hl.Func()
            acc[x] = 5
            acc[x] += hl.BoundaryConditions.repeat_edge(bind(a))[x]
            out[x] = acc[x]
            acc.compute_root().update(0).split(x, xo, xi, 6).split(xi, u, v, 4, tail)
            assert_array_equal(run(out, 30), a + 5, str(tail))


def test_tuple_outputs_are_bounds_checked():
    a = np.arange(23) ** 2
    pair, k = hl.Func(), hl.RDom([(0, 12)])
    pair[x] = (x * x, -(x * x))  # with no input buffer, whose checks could hide the fault
    pair[k.x] = (pair[k.x * 2][1], pair[k.x * 2][0])  # reads 23 elements of each output
    arenas = np.full((2, 64), -7, np.int32)
    with pytest.raises(hl.HalideError):
        pair.realize([hl.Buffer(row[:20]) for row in arenas])
    assert_array_equal(arenas[:, 20:], -7)
    pair.realize([hl.Buffer(row[:23]) for row in arenas])
    want = np.stack([a, -a])
    want[:, :12] = -a[::2], a[::2]
    assert_array_equal(arenas[:, :23], want)


def test_rfactor_vectorized_with_a_ragged_width():
    for w in (1, 5, 16, 27):
        a = noise((6, w), np.uint16, high=60000)
        src, total = bind(a), hl.Func()
        k = hl.RDom([(0, src.width()), (0, src.height())])
        total[c] = hl.u32(0)
        total[c] += hl.u32(src[k.x, k.y])
        columns = total.update(0).rfactor(k.x, u)
        columns.compute_root().vectorize(u, 8).update(0).vectorize(u, 8, Tail.GuardWithIf)
        assert run(total, 1)[0] == a.sum(dtype=np.uint32), f"width {w}"


def test_storage_shared_by_parallel_strips_does_not_race():
    a = noise((260, 512))
    with contextlib.suppress(hl.HalideError):
        src, acc, out = bind(a), hl.Func(), hl.Func()
        acc[x, y] = src[x, y]
        acc[x, y] *= 3
        out[x, y] = acc[x, y] + acc[x, y + 4]
        out.split(y, yo, yi, 2).parallel(yo)
        acc.store_root().compute_at(out, yo)
        for _ in range(200):
            assert_array_equal(run(out, 512, 256), 3 * (a[:-4] + a[4:]))


def split_then_factored(box, r):
    box.compute_root().update().split(x, xo, xi, 4).rfactor(r.x, u)


def with_predicated_stores(box, r):
    box.split(x, xo, xi, 3, Tail.PredicateStores).vectorize(xi).split(xo, u, v, 2, Tail.RoundUp).unroll(v)
    box.update().unscheduled()


@pytest.mark.parametrize("schedule", [split_then_factored, with_predicated_stores])
def test_a_window_sum_with_a_split_pure_var(schedule):
    data, (box, out), r = noise((40, 60)), hl.funcs("box out"), hl.RDom([(0, 3), (0, 3)])
    box[x, y] = 1
    box[x, y] += hl.BoundaryConditions.repeat_edge(bind(data))[x + r.x, y + r.y]
    out[x, y] = box[x, y] * 2
    schedule(box, r)
    assert_array_equal(run(out, 21, 10), 2 + 2 * sum(data[j : j + 10, i : i + 21] for i in range(3) for j in range(3)))


def test_an_overwrite_cannot_be_factored():
    r, out = hl.RDom([(2, 6)]), hl.Func("out")
    out[x] = -1
    out[r.x] = r.x * r.x + 3
    with pytest.raises(hl.HalideError, match="rfactor"):
        out.update().rfactor(r.x, u)


def test_loads_cannot_be_predicated_inside_another_split():
    out = hl.lambda_func(x, x).split(x, xo, xi, 3, Tail.GuardWithIf)
    with pytest.raises(hl.HalideError, match="PredicateLoads"):
        out.split(xi, u, v, 8, Tail.PredicateLoads)
