"""The directives that rewrite definitions keep a pipeline's results, or say why they cannot apply."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl
from support.axes import func, numpy_filter

x, y = hl.vars("x y")
VALUES = np.random.default_rng(16).integers(-50, 50, (5, 103), np.int32)
FLOATS = VALUES.astype(np.float32)
BUFFER = hl.Buffer(FLOATS)


def realized(f, *sizes):
    return np.asarray(f.realize(list(sizes)))


def scan(step, values=VALUES, first=1):
    f, r = func((x, y), hl.Buffer(values)[x, y]), hl.RDom([(first, 103 - first)])
    f[r, y] = step(lambda back: f[r - back, y], f[r, y])
    return f


def along_rows(fold, value=lambda each: each, extent=103):
    f, r = func(y, 1.0), hl.RDom([(0, extent)])
    f[y] = fold(f[y], value(BUFFER[r, y]))
    return f


def test_detach_leaves_later_updates_to_the_func():
    f = scan(lambda back, here: back(1) + here)
    f[x, y] *= 3
    inner = f.detach(2).compute_root()
    assert (inner.num_update_definitions(), f.num_update_definitions()) == (1, 1)
    assert_array_equal(realized(f, 103, 5), 3 * VALUES.cumsum(1))


@pytest.mark.parametrize("length", [2, 7, 200])
def test_block_scan_of_any_length(length):
    f = scan(lambda back, here: hl.max(here, back(1)))
    _, totals, carries, local = f.update().block_scan(length)
    local.compute_root()
    totals.compute_root().update().parallel(x)
    carries.compute_root()
    assert_array_equal(realized(f, 103, 5), np.maximum.accumulate(VALUES, 1))


def test_the_carries_of_a_filter_can_be_cut_again():
    f = scan(lambda back, here: here + back(1) - 0.5 * back(2), FLOATS, first=2)
    carries = f.update().block_scan(4)[2]
    for each in carries, *carries.update().block_scan(3)[1:3]:
        each.compute_root()
    assert_allclose(realized(f, 103, 5), numpy_filter(FLOATS.astype(np.float64), 1, [1, -0.5]), atol=1e-4)


def test_sweep_with_keeps_each_initial_value():
    total, least = along_rows(lambda a, b: a + b), along_rows(hl.min, hl.abs)
    total.update().sweep_with(least.update()).compute_root()
    want = (1 + FLOATS.sum(1)) * 2 + np.abs(FLOATS).min(1, initial=1)
    assert_array_equal(realized(func(y, total[y] * 2 + least[y]), 5), want)


def test_sweep_moments_takes_any_centre():
    total = along_rows(lambda a, b: a + b)
    spread = along_rows(lambda a, b: a + b, lambda each: (each - total[y] / 50) ** 2)
    spread.update().sweep_moments(total.update()).compute_root()
    centre = (1 + FLOATS.sum(1, keepdims=True)) / 50
    assert_allclose(realized(spread, 5), 1 + ((FLOATS - centre) ** 2).sum(1), rtol=1e-5)


def test_stage_operands_takes_what_follows_from_each_element():
    narrow, r = hl.Buffer(VALUES.astype(np.int8)), hl.RDom([(0, 103)])
    scaled, total = hl.f64(BUFFER[r, y]) * 2, func((x, y), hl.f64(0))
    total[x, y] += (scaled + 1) * hl.i32(narrow[r, x]) + scaled * r
    first, second = total.update().stage_operands()
    assert (first.type(), second.type()) == (hl.Float(64), hl.Int(8))
    assert_array_equal(realized(first, 103, 5), VALUES * 2)
    first.compute_at(total, y)
    second.compute_root().reorder_storage(hl._1, hl._0)
    assert_array_equal(realized(total, 5, 5), (VALUES * 2 + 1) @ VALUES.T + (VALUES * 2 @ np.arange(103))[:, None])


def dependent_sums():
    total = along_rows(lambda a, b: a + b)
    total.update().sweep_with(along_rows(lambda a, b: a + b, lambda each: each * total[y]).update())


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: scan(lambda back, here: back(1) + here).detach(3), "which has 2"),
        (lambda: scan(lambda back, here: back(1) * back(1) + here).update().block_scan(8), "block_scan"),
        (lambda: scan(lambda back, here: back(1) + here).update().block_scan(0), "block_scan"),
        (lambda: scan(lambda back, here: back(1) + here).update().sweep_with(), "no sum, product"),
        (lambda: along_rows(hl.min).update().sweep_with(along_rows(hl.max, extent=9).update()), "a like RDom"),
        (dependent_sums, "depends on"),
        (lambda: hl.Stage(func(x, x + 1)).stage_operands(), "reads another Func"),
        (lambda: along_rows(lambda a, b: a + b).update().sweep_moments(), "not a float sum"),
    ],
)
def test_misuse_is_refused(misuse, message):
    with pytest.raises(hl.HalideError, match=message):
        misuse()
