"""A `where` that stays false ends its loop, and no other does. With NO_LIMIT, a loop that did not would take hours."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from halgo._language.oracle import interpret
from support import Tail, bind, noise
from support.evaluation import realized

NO_LIMIT, SIZE = 2**31 - 64, 203
x, xo, xi, ro, ri = hl.Var("x"), hl.Var("xo"), hl.Var("xi"), hl.RVar("ro"), hl.RVar("ri")

SCHEDULES = {
    "automatic": lambda f, out, r: None,
    "inline": lambda f, out, r: out.serial(x),
    "inline in vectors": lambda f, out, r: out.vectorize(x, 16, Tail.GuardWithIf).parallel(x),
    "vectors inside": lambda f, out, r: (
        f.compute_root().update().split(x, xo, xi, 16, Tail.GuardWithIf).reorder(xi, r.x, xo).vectorize(xi)
    ),
    "registers": lambda f, out, r: (
        out.split(x, xo, xi, 8),
        f.compute_at(out, xo).vectorize(x).update().reorder(x, r.x).vectorize(x),
    ),
    "steps outside": lambda f, out, r: f.compute_root().update().reorder(x, r.x),
    "split steps": lambda f, out, r: f.compute_root().update().split(r.x, ro, ri, 5),
    "unrolled steps": lambda f, out, r: f.compute_root().update().split(r.x, ro, ri, 3).unroll(ri),
    "threads": lambda f, out, r: out.gpu_tile(x, xo, xi, 32),
    "unrolled in threads": lambda f, out, r: (
        out.split(x, x, hl.Var("u"), 2).gpu_tile(x, xo, xi, 32),
        f.compute_at(out, xi).update().reorder(x, r.x).unroll(x),
    ),
}


@pytest.mark.parametrize(
    "schedule", [pytest.param(name, marks=[pytest.mark.cuda] * ("threads" in name)) for name in SCHEDULES]
)
@pytest.mark.parametrize("kind", ["state", "count"])
def test_the_loop_ends_under_each_schedule(kind, schedule):
    counts, r, f, out = noise(SIZE, low=-3, high=40), hl.RDom([(0, NO_LIMIT)]), hl.Func("f"), hl.Func("out")
    count = bind(counts)
    f[x] = (0, hl.u8(0))
    r.where(f[x][0] < count[x] if kind == "state" else r.x < count[x])
    f[x] = (f[x][0] + 1, f[x][1] + hl.u8(r.x))
    out[x] = f[x][0] * 256 + f[x][1]
    SCHEDULES[schedule](f, out, r)
    taken = np.maximum(counts, 0)
    assert_array_equal(realized(out, SIZE)[0], taken * 256 + taken * (taken - 1) // 2 % 256)


def test_bounds_from_data_in_other_forms(device):
    @hl.jit
    def counted(count):
        def counter(condition, *extents):
            r = hl.RDom([(0, extent) for extent in extents or [NO_LIMIT]])
            r.where(condition(r))
            return hl.sum(r, hl.i32(1))

        out = hl.Func()
        out[x] = (
            counter(lambda r: count[x] >= 2 * r.x + 1)
            + counter(lambda r: hl.f32(r.x) < hl.f32(count[x]) - 0.5)
            + counter(lambda r: r.x < hl.i64(count[x]))
            + counter(lambda r: (r.x % 3 == 1) & (r.x < hl.u8(count[x])))
            + counter(lambda r: (r.x < count[x]) & (r.y < count[x]), NO_LIMIT, NO_LIMIT)
            + counter(lambda r: count[x] + r.x < 2 * count[x], 2**30)
        )
        return out

    counts, out = noise(1001, high=20), device.array(np.zeros(1001, np.int32))
    counted(device.array(counts), out=out)
    assert_array_equal(device.numpy(out), (counts + 1) // 2 + 3 * counts + (counts + 1) // 3 + counts**2)


@pytest.mark.parametrize("vectorized", [False, True])
def test_a_where_that_turns_true_again_does_not_end_its_loop(vectorized):
    data, large = bind(noise(64, high=9)), bind(2**31 - 1 - noise(64, high=9))
    inner = hl.RDom([(0, 40)])
    conditions = [
        lambda r, old: r.x > data[x],
        lambda r, old: data[r.x] > 4,
        lambda r, old: (r.x % 4 == 3) & (old < 50 * data[x]),
        lambda r, old: (r.x > 5) & (r.y < data[x]),
        lambda r, old: (r.x < data[r.y]) & (old < 900),
        lambda r, old: (r.y < r.x) & (data[r.y] > 3) & (r.y < data[x]),
        lambda r, old: old < 3 * r.x - data[x],
        lambda r, old: hl.u8(r.x * 50) < data[x] * 9,
        lambda r, old: large[x] + r.x < 0,
        lambda r, old: hl.sum(inner, data[inner + r.x]) < 150 + data[x],
    ]
    totals, out = [], hl.Func()
    for condition in conditions:
        r, f = hl.RDom([(0, 12), (0, 6)]), hl.Func()
        f[x] = 0
        r.where(condition(r, f[x]))
        f[x] += r.x + 2 * r.y + 1
        totals.append(f[x])
    out[x] = tuple(totals)
    out.vectorize(x, 8) if vectorized else out.serial(x)
    want = [np.zeros(24, np.int32) for _ in totals]
    interpret(out, want)
    assert all(values.any() for values in want)
    assert_array_equal(realized(out, 24), want)


@pytest.mark.parametrize("limit", [2**20, 2**31 - 1])
def test_a_single_sum_with_a_bound_from_data(limit):
    r, total = hl.RDom([(0, limit)]), hl.Func()
    r.where(r.x < bind(np.int32([1000]))[0])
    total[()] = hl.sum(r.x)
    assert realized(total)[0] == 499500


def test_a_sum_over_ragged_rows_and_a_loop_that_requires(device):
    @hl.jit
    def pairs(count):
        r, out = hl.RDom([(0, NO_LIMIT), (0, count.width())]), hl.Func()
        r.where(r.x < count[r.y])
        out[x] = hl.sum(r.x + x)
        return out

    @hl.jit
    def halved(count):
        out = hl.Func()
        out[x] = hl.while_loop(lambda n: hl.require(n >= 0, n, "negative") > 9, lambda n: n // 2, count[x], 2**31 - 1)
        return out

    counts = noise(5000)
    totals, small = device.array(np.zeros(2, np.int32)), device.array(np.zeros_like(counts))
    pairs(device.array(counts), out=totals)
    halved(device.array(counts), out=small)
    assert_array_equal(device.numpy(totals), [(counts * (counts + step) // 2).sum() for step in (-1, 1)])
    assert_array_equal(device.numpy(small), [next(v >> k for k in range(9) if v >> k <= 9) for v in counts])
    with pytest.raises(hl.HalideError, match="negative"):
        halved(device.array(-counts), out=small)


def test_an_output_and_a_scatter_that_end_early(device):
    @hl.jit
    def halved(values):
        r, out = hl.RDom([(0, NO_LIMIT)]), hl.Func()
        out[x] = values[x]
        r.where(out[x] > 9)
        out[x] = out[x] // 2 + 0 * r.x
        return out

    @hl.jit
    def remainders(values):
        r, out = hl.RDom([(0, NO_LIMIT), (0, values.width())]), hl.Func()
        r.where(r.x < values[r.y])
        out[x] = 0
        out[(r.x + values[r.y]) % 7] += 1
        return out

    values = noise(5000)
    small, counts = device.array(np.zeros_like(values)), device.array(np.zeros(7, np.int32))
    halved(device.array(values), out=small)
    remainders(device.array(values), out=counts)
    assert_array_equal(device.numpy(small), [next(v >> k for k in range(9) if v >> k <= 9) for v in values])
    assert_array_equal(device.numpy(counts), np.bincount(np.concatenate([np.arange(v, 2 * v) % 7 for v in values])))
