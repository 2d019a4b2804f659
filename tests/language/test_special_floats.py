"""NaN, infinities and the sign of zero survive every operator that should keep them, under any schedule."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl
from support import Tail, bind, run, variables
from support.evaluation import assert_same_floats, evaluate, every_way, on_host, realized

x, y, c, xo, xi, yo, yi, u, v = variables()
ro, ri = hl.RVar("ro"), hl.RVar("ri")
NAN, INF = float("nan"), float("inf")
FLOATS = [hl.Float(16), hl.BFloat(16), hl.Float(32), hl.Float(64)]
SPECIAL = [NAN, INF, -INF, 0.0, -0.0, 0.25, -3.0]
A, B = np.array(list(itertools.product(SPECIAL, repeat=2))).T.copy()


class Ieee:
    """NumPy, with the minimum and maximum of IEEE 754, which order the zeros."""

    abs, floor, ceil, trunc, round, sqrt = np.abs, np.floor, np.ceil, np.trunc, np.round, np.sqrt

    @staticmethod
    def max(a, b):
        return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))

    @staticmethod
    def min(a, b):
        return -Ieee.max(-a, -b)

    @staticmethod
    def clamp(a, low, high):
        return Ieee.max(Ieee.min(a, high), low)


def formulas(m, number, a, b):
    zero, minus_zero, one, nan = map(number, (0.0, -0.0, 1.0, NAN))
    values = {name: getattr(m, name)(a) for name in ("abs", "floor", "ceil", "trunc", "round", "sqrt")}
    for name, other in {"b": b, "0": zero, "-0": minus_zero, "1": one, "nan": nan, "inf": number(INF)}.items():
        values |= {f"max(a, {name})": m.max(a, other), f"max({name}, a)": m.max(other, a)}
        values |= {f"min(a, {name})": m.min(a, other), f"min({name}, a)": m.min(other, a)}
    values |= {"clamp": m.clamp(a, zero, one), "low": m.clamp(a, b, one), "high": m.clamp(a, zero, b)}
    values |= {"-a": -a, "a + 0": a + zero, "a + -0": a + minus_zero, "a - 0": a - zero, "a - -0": a - minus_zero}
    values |= {"0 - a": zero - a, "a * 0": a * zero, "a * -1": a * -one, "a - a": a - a, "-(a - b)": -(a - b)}
    return values


def expected(a, b):
    with np.errstate(all="ignore"):
        return formulas(Ieee, np.float64, a, b)


@every_way
@pytest.mark.parametrize("kind", FLOATS, ids=str)
def test_operators_keep_nan_and_the_sign_of_zero(way, kind):
    def in_kind(a, b):
        values = formulas(hl, lambda number: hl.cast(kind, number), hl.cast(kind, a), hl.cast(kind, b))
        return {name: hl.f64(value) for name, value in values.items()}

    got = evaluate(way, in_kind, A, B)
    for name, want in expected(A, B).items():
        assert_same_floats(got[name], want, name)


@pytest.mark.parametrize(("a", "b"), [(NAN, 0.25), (0.25, NAN), (0.0, -0.0), (-0.0, 0.0)])
def test_constants_fold_to_the_same_values(a, b):
    got = evaluate("scalar", lambda _: formulas(hl, hl.f32, hl.f32(a), hl.f32(b)), A[:1])
    for name, want in expected(np.array([a]), np.array([b])).items():
        assert_same_floats(got[name], want, name)


def test_minus_zero_is_printed_and_saved():
    assert "-0.0" in repr(hl.f32(-0.0))
    f = hl.Func()
    f[x] = (-0.0, 0.0, -hl.f32(x))
    assert_array_equal(np.signbit(realized(pickle.loads(pickle.dumps(f)), 1)), [[True], [False], [True]])


@every_way
def test_a_clamped_nan_converts_to_zero(way):
    limits = [(0, 255), (2, 9), (-9, -2), (-0.0, 3)]
    got = evaluate(
        way,
        lambda a: [to(hl.clamp(a, *ends)) for ends in limits for to in (hl.i16, hl.i32, hl.i64)],
        np.float32(A),
    )
    want = [np.nan_to_num(A.clip(*ends)).astype(int) for ends in limits for _ in range(3)]
    assert_array_equal(got, want)


@pytest.mark.parametrize("stored", [False, True], ids=["input", "func"])
def test_an_index_clamped_as_a_float_reads_only_its_table(device, stored):
    @hl.jit
    def look_up(places, table, low, high):
        entries = hl.lambda_func(x, table[hl.clamp(x, 0, 9)]).compute_root() if stored else table
        return hl.lambda_func(x, entries[hl.i32(hl.clamp(places[x], low, high))])

    places, table = np.float32(SPECIAL * 5), device.array(np.int32([-1] * 9 + list(range(10)) + [-1] * 9))[9:19]
    for low, high in [(2.0, 9.0), (NAN, 9.0), (2.0, NAN)]:
        (got,) = on_host([look_up(device.array(places), table, low, high)])
        want = places.clip(low, high)
        assert got.min() >= 0
        assert_array_equal(got[~np.isnan(want)], want[~np.isnan(want)])


REDUCTIONS = {
    "automatic": lambda out, r: None,
    "serial": lambda out, r: out.update().unscheduled(),
    "vector of rows": lambda out, r: out.update().vectorize(y, 4, Tail.GuardWithIf),
    "rfactor": lambda out, r: out.update().split(r.x, ro, ri, 8).rfactor(ri, u).compute_root().update().vectorize(u),
    "atomic lanes": lambda out, r: out.update().atomic().vectorize(r.x, 8),
    "atomic threads": lambda out, r: out.update().atomic().split(r.x, ro, ri, 16).parallel(ro),
    "cuda warps": lambda out, r: out.update().atomic().split(r.x, ro, ri, 64).gpu_blocks(y).gpu_threads(ri),
    "cuda atomics": lambda out, r: out.update().atomic().gpu_blocks(r.x),
}


def rows_to_reduce():
    rows = np.random.default_rng(0).integers(-99, 99, (8, 150)).astype(np.float32)
    rows[0, 0] = rows[1, 70] = rows[1, 99] = rows[2, 149] = NAN
    rows[3], rows[4], rows[5], rows[6] = -INF, INF, -0.0, 0.0
    rows[5, 33], rows[6, 33] = 0.0, -0.0
    return rows


@pytest.mark.parametrize(
    "schedule", [pytest.param(name, marks=[pytest.mark.cuda] * ("cuda" in name)) for name in REDUCTIONS]
)
def test_minimum_and_maximum_are_the_same_under_any_schedule(schedule):
    rows = rows_to_reduce()
    src, r, out = bind(rows), hl.RDom([(0, 150)]), hl.Func("out")
    kinds = [hl.Float(16), hl.Float(32), hl.Float(64)]
    out[y] = tuple(hl.cast(kind, start) for kind in kinds for start in (INF, -INF))
    pairs = itertools.product(kinds, (hl.min, hl.max))
    out[y] = tuple(pick(out[y][i], hl.cast(kind, src[r.x, y])) for i, (kind, pick) in enumerate(pairs))
    REDUCTIONS[schedule](out, r)
    least, most = rows.min(1), rows.max(1)
    least[5:7], most[5:7] = -0.0, 0.0
    for got, want in zip(realized(out, 8), [least, most] * 3, strict=True):
        assert_same_floats(got, want)


def test_inline_reductions_find_nan_as_numpy_does(device):
    @hl.jit(shape=lambda src: src.shape[:1])
    def extremes(src):
        r = hl.RDom([(0, src.width())])
        value = src[r.x, y]
        values = hl.minimum(value), hl.maximum(value), *hl.argmin(value), *hl.argmax(value)
        return [hl.lambda_func(y, each) for each in values]

    rows = rows_to_reduce()
    want = rows.min(1), rows.max(1), rows.argmin(1), rows.min(1), rows.argmax(1), rows.max(1)
    assert_array_equal(on_host(extremes(device.array(rows))), want)


def test_argmax_of_part_of_a_row_stays_in_that_part_when_factored():
    rows = rows_to_reduce()
    r = hl.RDom([(5, 145)])
    out = hl.lambda_func(y, hl.argmax(bind(rows)[r.x, y])[0])
    best = next(f for f in map(hl.Pipeline(out).get_func, range(2)) if f.has_update_definition())
    best.compute_root().update().split(r.x, ro, ri, 16).rfactor(ro, u).compute_root().update().parallel(u)
    assert_array_equal(run(out, 8), 5 + rows[:, 5:].argmax(1))


def test_a_factored_sum_of_minus_zeros_is_minus_zero():
    r, total = hl.RDom([(0, 20)]), hl.Func("total")
    total[()] = -0.0
    total[()] += bind(np.full(20, -0.0, np.float32))[r.x]
    total.update().split(r.x, ro, ri, 8).rfactor(ri, u).compute_root()
    assert np.signbit(run(total))


@every_way
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_hypot_neither_overflows_nor_underflows(way, dtype):
    limits = np.finfo(dtype)
    sizes = np.exp2(np.linspace(limits.minexp - 5, limits.maxexp - 1, 90))
    a, b = np.append(sizes, A).astype(dtype), np.append(sizes * np.resize([1, -0.75, 1e-3, 0], 90), B).astype(dtype)
    (got,) = evaluate(way, lambda a, b: [hl.hypot(a, b)], a, b)
    assert_allclose(got, np.hypot(a, b), rtol=2 * limits.eps, atol=limits.smallest_subnormal, strict=True)


def test_hypot_of_integers_is_a_float_that_can_index():
    table = hl.lambda_func(x, x * 2).compute_root()
    out = hl.lambda_func(x, table[hl.i32(hl.hypot(hl.u8(x * 30), hl.u8(x * 40)))])
    assert_array_equal(run(out, 6), np.arange(6) * 100)


def test_nothing_is_cancelled_across_an_overflow_or_a_large_term():
    def formulas(big, power, score, keep):
        return [hl.sqrt(hl.abs(big * big)), hl.log(hl.exp(power)), score + -1e30 * (1 - keep)]

    arrays = np.float32([[3e38, 2e19, 4], [95, -120, 0], [0.25, 0.75, 2], [1, 1, 1]]).repeat(8, 1)
    want = np.float32([[INF, INF, 4], [INF, -INF, 0], [0.25, 0.75, 2]]).repeat(8, 1)
    assert_array_equal(evaluate("vector", formulas, *arrays), want)


@pytest.mark.parametrize("length", [9, 300_001])
def test_a_running_sum_stays_infinite(length):
    costs = np.ones(length)
    costs[4::1000] = INF
    src, r, out = bind(costs), hl.RDom([(1, length - 1)]), hl.Func("out")
    out[x] = src[x]
    out[r.x] = out[r.x - 1] + src[r.x]
    assert_array_equal(run(out, length), np.cumsum(costs))
