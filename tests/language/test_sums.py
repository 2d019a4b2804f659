"""Sums of bools count, and sums of 16-bit floats run in float32."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from halgo._language.oracle import interpret
from support import Tail, bind, noise, run, variables
from support.evaluation import evaluate, every_way, on_host, realized

x, y, c, xo, xi, yo, yi, u, v = variables()
ro, ri = hl.RVar("ro"), hl.RVar("ri")


@every_way
def test_bools_add_and_subtract_as_integers(way):
    def formulas(a, b):
        return [a + b, a - b, sum([a, b, a]), a + 5, 2 - a, -a, a + True]

    a, b = noise((2, 40), bool, high=2)
    assert_array_equal(evaluate(way, formulas, a, b), formulas(np.int32(a), np.int32(b)))


def test_arithmetic_that_fits_a_bool_gives_one():
    mask = x > 0
    assert [(1 - mask).type(), (mask * mask).type(), (mask + hl.u8(x)).type()] == [hl.Bool(), hl.Bool(), hl.UInt(8)]


@every_way
def test_any_byte_but_zero_is_true(way):
    def formulas(mask, true):
        return [hl.i32(mask), hl.logical_not(mask), mask & true, mask == true, hl.select(mask, 1, 0), mask + true]

    stored = np.uint8([0, 1, 2, 255] * 8)
    truth = np.int32(stored != 0)
    got = evaluate(way, formulas, stored.view(bool), np.ones(32, bool))
    assert_array_equal(got, [truth, 1 - truth, truth, truth, truth, truth + 1])


def test_reductions_count_a_mask(device):
    @hl.jit(shape=lambda mask: mask.shape[:1])
    def counts(mask):
        r, added = hl.RDom([(0, mask.width())]), hl.Func("added")
        added[y] += mask[r.x, y]
        return hl.lambda_func(y, hl.sum(mask[r.x, y])), added

    stored = noise((6, 1024), np.uint8, high=3) * 127
    for got in on_host(counts(device.array(stored.view(bool)))):
        assert_array_equal(got, np.int32((stored != 0).sum(1)), strict=True)


def test_a_func_of_bools_cannot_be_added_to():
    seen = hl.lambda_func(x, x > 0)
    with pytest.raises(hl.HalideError, match="has type int32, but pure definition has type uint1"):
        seen[x] += x > 1


@pytest.mark.parametrize("kind", [hl.Float(16), hl.BFloat(16)], ids=str)
def test_inline_sums_and_products_round_once(device, kind):
    @hl.jit(shape=lambda src: src.shape[:1])
    def totals(src):
        r, few = hl.RDom([(0, src.width())]), hl.RDom([(0, 4)])
        factor = hl.cast(kind, hl.mux(few.x, [2.0**15, 2.0**15, 2.0**-14, 2.0**-14]))
        values = hl.sum(hl.cast(kind, src[r.x, y])), hl.product(factor)
        assert [value.type() for value in values] == [kind, kind]
        return [hl.lambda_func(y, hl.f32(value)) for value in values]

    got = totals(device.array(np.ones((3, 8192), np.float32)))
    assert_array_equal(on_host(got), [[8192] * 3, [4] * 3])


SCHEDULES = {
    "automatic": lambda out, r: None,
    "vector": lambda out, r: out.vectorize(y, 2).update().vectorize(y, 2, Tail.GuardWithIf),
    "specialized": lambda out, r: out.specialize(r.x.extent() > 5).parallel(y),
    "rfactor": lambda out, r: (
        out.update().split(r.x, ro, ri, 8).rfactor(ri, u).compute_at(out, y).update().vectorize(u)
    ),
    "atomic": lambda out, r: out.update().atomic().split(r.x, ro, ri, 512).parallel(ro),
    "cuda": lambda out, r: out.gpu_blocks(y).update().atomic().split(r.x, ro, ri, 32).gpu_blocks(y).gpu_threads(ri),
}


def row_sums():
    rows = noise((5, 5000), np.float16, high=8)
    r, out = hl.RDom([(0, 5000)]), hl.Func("out")
    out[y] += bind(rows)[r.x, y]
    return out, r, rows.sum(1, np.float32).astype(np.float16)


@pytest.mark.parametrize(
    "schedule", [pytest.param(name, marks=[pytest.mark.cuda] * (name == "cuda")) for name in SCHEDULES]
)
def test_an_output_that_is_added_to_rounds_once(schedule):
    out, r, want = row_sums()
    SCHEDULES[schedule](out, r)
    assert_array_equal(run(out, 5), want, strict=True)


def test_the_interpreter_rounds_once_too():
    out, _, want = row_sums()
    got = np.empty_like(want)
    interpret(out, [got])
    assert_array_equal(got, want)


def test_consumers_read_the_rounded_sum():
    total, _, want = row_sums()
    wide = hl.lambda_func(y, hl.f32(total[y]))
    assert_array_equal(run(wide, 5), want)
    assert_array_equal([np.array(each) for each in hl.Pipeline([total, wide]).realize([5])], [want, want])


def test_scatters_scans_and_tuples_of_halves(device):
    @hl.jit(shape=lambda src: [(2,), src.shape])
    def accumulate(src):
        r, later, bins, running = hl.RDom(src), hl.RDom([(1, src.width() - 1)]), hl.Func("bins"), hl.Func("running")
        bins[x] = (hl.cast(hl.Float(16), 0), 0)
        bins[r.x % 2] = (bins[r.x % 2][0] + src[r.x], bins[r.x % 2][1] + 1)
        running[x] = src[x]
        running[later.x] += running[later.x - 1]
        return hl.lambda_func(x, bins[x][0] / bins[x][1]), running

    means, running = on_host(accumulate(device.array(np.ones(8192, np.float16))))
    assert_array_equal(means, [1, 1])
    assert_array_equal(running, np.arange(1, 8193).astype(np.float16))


@pytest.mark.parametrize("schedule", ["none", "rfactor", "atomic"])
def test_a_parallel_reduction_may_subtract(schedule):
    data = noise(5000, low=-50, high=50)
    src, r, out = bind(data), hl.RDom([(0, 5000)]), hl.Func("out")
    out[()] = (10, 10)
    out[()] = (out[()][0] + src[r.x], out[()][1] - src[r.x])
    if schedule == "rfactor":
        out.update().split(r.x, ro, ri, 64).rfactor(ro, u).compute_root().update().parallel(u)
    if schedule == "atomic":
        out.update().atomic().split(r.x, ro, ri, 64).parallel(ro)
    assert realized(out) == [10 + data.sum(), 10 - data.sum()]
