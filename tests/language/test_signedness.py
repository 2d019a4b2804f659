"""Signed and unsigned integers are ordered by value."""

import itertools
import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import bind, run
from support.evaluation import evaluate, every_way

x = hl.Var("x")
COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]
WIDTHS = (8, 16, 32, 64)


def edges(dtype):
    near = {
        sign * 2 ** (bits - less) + step for bits in WIDTHS for less in (0, 1) for sign in (1, -1) for step in (-1, 0)
    }
    return sorted(n for n in near | {-1, 0, 1} if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max)


def orderings(least, most, a, b):
    return [
        *(compare(p, q) for compare in COMPARISONS for p, q in ((a, b), (b, a))),
        least(a, b),
        most(a, b),
        most(b, a),
    ]


@every_way
@pytest.mark.parametrize("bits", WIDTHS)
def test_every_pair_of_widths(way, bits):
    pairs = list(itertools.product(edges(f"u{bits // 8}"), edges("i8")))
    unsigned, wide = (
        np.array(column, dtype) for column, dtype in zip(zip(*pairs, strict=True), (f"u{bits // 8}", "i8"), strict=True)
    )
    signed = [wide.astype(f"i{width // 8}") for width in WIDTHS]
    got = evaluate(
        way, lambda a, *others: [e for b in others for e in orderings(hl.min, hl.max, a, b)], unsigned, *signed
    )
    want = [e for b in signed for e in orderings(np.minimum, np.maximum, unsigned.astype(object), b.astype(object))]
    assert [each.tolist() for each in got] == [each.tolist() for each in want]


@pytest.mark.parametrize("dtype", ["u1", "i1", "u4", "i4", "u8", "i8"])
def test_python_integers_of_any_size(dtype):
    values, literals = np.array(edges(dtype), dtype), [-(2**63), -1, 0, 200, 256, 2**31, 2**32, 2**63, 2**64 - 1]
    got = evaluate("interpreted", lambda a: [e for n in literals for e in orderings(hl.min, hl.max, a, n)], values)
    exact = values.astype(object)
    want = [e for n in literals for e in orderings(np.minimum, np.maximum, exact, np.array([n], object))]
    assert [each.tolist() for each in got] == [each.tolist() for each in want]


@pytest.mark.parametrize("size", [1, 4, 8])
def test_differences_and_exact_sums_go_by_value(size):
    kinds = f"u{size}", f"i{size}"
    exact = np.array(list(itertools.product(*map(edges, kinds))), object).T
    (u, s), limits = exact, np.iinfo(kinds[1])
    formulas = {
        hl.absd: np.minimum(abs(u - s), 2**64 - 1),
        lambda a, b: hl.absd(b, a): np.minimum(abs(u - s), 2**64 - 1),
        lambda a, b: hl.absd(a, 5): abs(u - 5),
    }
    if size < 8:
        formulas[hl.widening_add], formulas[hl.widening_sub] = u + s, u - s
        for function, value in (hl.saturating_add, u + s), (hl.saturating_sub, u - s), (hl.halving_add, (u + s) // 2):
            formulas[function] = np.clip(value, limits.min, limits.max)
    got = evaluate("interpreted", lambda a, b: [each(a, b) for each in formulas], *map(np.array, exact, kinds))
    assert [each.tolist() for each in got] == [each.tolist() for each in formulas.values()]


def test_a_minimum_keeps_the_common_type_and_a_maximum_widens_it():
    assert hl.min(hl.u32(x), 5).type() == hl.Int(32)
    assert [hl.max(to(x), hl.i8(x)).type() for to in (hl.u8, hl.u32, hl.u64)] == [hl.Int(16), hl.Int(64), hl.UInt(64)]


def test_a_maximum_that_must_fit_the_common_type_keeps_it():
    assert [hl.max(size, 1).type() for size in (hl.abs(x), hl.u32(hl.u8(x)), hl.u32(7))] == [hl.Int(32)] * 3


@pytest.mark.parametrize(
    "formula",
    [lambda: hl.select(x > 0, hl.u8(x), -1), lambda: hl.select(x > 0, 2**31, x), lambda: hl.lerp(hl.u8(x), 300, 0.5)],
)
def test_a_constant_that_would_wrap_is_refused(formula):
    with pytest.raises(hl.HalideError, match="which changes its value"):
        formula()


def test_a_clamp_to_limits_of_another_signedness_is_refused():
    with pytest.raises(hl.HalideError, match="Use an explicit cast"):
        hl.clamp(hl.i16(x), 0, hl.u16(x))


@pytest.mark.parametrize("limit", [0, 3, 2**32 - 1])
def test_an_unsigned_limit_still_bounds_what_a_reduction_reads(limit):
    count = min(limit, 10)
    r, total = hl.RDom([(0, 10)]), hl.Func("total")
    bound = hl.Param(hl.UInt(32), "bound")
    bound.set(limit)
    r.where(r.x < bound)
    total[()] = hl.sum(bind(np.ones(max(count, 1), np.int32))[r.x])
    assert run(total) == count


def test_a_chain_of_casts_keeps_each_change_of_signedness():
    data = np.int8([-128, -1, 0, 127] * 8)
    got = evaluate("vector", lambda a: [hl.i64(hl.u16(a)), hl.u64(hl.i16(hl.u8(a)))], data)
    assert_array_equal(got, [data.astype(np.uint16), data.astype(np.uint8)])
