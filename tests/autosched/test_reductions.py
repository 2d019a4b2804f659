"""Reductions along any axes, with no schedule, give what NumPy does."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl
from support import axes
from support.axes import func

x, y = hl.vars("x y")
RNG = np.random.default_rng(14)


def run(device, function, *arrays):
    return device.numpy(function(*map(device.array, arrays)))


def schedule(device, function, *arrays):
    return function.schedule_source(*map(device.array, arrays))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", axes.OPERATIONS)
def test_random_shapes_and_axes(device, name, seed):
    rng = random.Random(f"{name} {seed}")
    values = axes.draw_values(rng, axes.draw_shape(rng, 70_000), rng.choice([np.float32, np.float16]))
    function, want = axes.build(name, values, axes.draw_axes(rng, name, values.ndim))
    assert_allclose(run(device, function, values), want, atol=2e-5 * np.abs(want).max())


@pytest.mark.parametrize("shape", [(3, 40_000), (700, 300)], ids=["few", "many"])
def test_the_first_of_equal_extrema_wins(device, shape):
    function, _ = axes.build("argmax", values := np.zeros(shape, np.float32), (1,))
    values[0], values[1, [-1, 211, 37]], values[2] = -np.inf, 5, 7
    assert_array_equal(run(device, function, values)[:4], values.argmax(1)[:4])


def test_the_first_extremum_of_a_plane_is_in_the_order_of_its_rdom(device):
    @hl.jit(shape=(2,))
    def brightest(a):
        r = hl.RDom(a)
        column, row, _ = hl.argmax(r, a[r.x, r.y])
        return func(x, hl.select(x == 0, row, column))

    values = RNG.integers(0, 200, (301, 517), np.uint8)
    values[[280, 44, 44, 45], [3, 500, 499, 0]] = 255
    assert run(device, brightest, values).tolist() == [44, 499]
    assert run(device, brightest, np.asfortranarray(values)).tolist() == [44, 499]


def test_an_initial_value_beats_its_equals(device):
    @hl.jit(shape=lambda a: a.shape[:1])
    def first_above(a):
        r, best = hl.RDom([(0, a.width())]), func(y, (-1, 0.5))
        is_better = a[r, y] > best[y][1]
        best[y] = hl.select(is_better, r, best[y][0]), hl.select(is_better, a[r, y], best[y][1])
        return func(y, best[y][0])

    values = np.full((3, 30_000), 0.5, np.float32)
    values[1, [20_000, 9]], values[2] = 0.75, np.nan
    assert run(device, first_above, values).tolist() == [-1, 9, -1]


def test_parts_with_no_keys_do_not_win_where_the_last_of_equals_does(device):
    @hl.jit(shape=lambda a, _: a.shape[:1])
    def last_peak(a, count):
        r, best = hl.RDom([(0, a.width())]), func(y, (-1, -np.inf))
        r.where(r % 30_000 < count)
        is_better = a[r, y] >= best[y][1]
        best[y] = hl.select(is_better, r, best[y][0]), hl.select(is_better, a[r, y], best[y][1])
        return func(y, best[y][0])

    values = np.full((3, 60_000), -np.inf, np.float32)
    values[1], values[2, [5, 30_002]] = np.nan, 1
    assert device.numpy(last_peak(device.array(values), 9)).tolist() == [30_008, -1, 30_002]
    assert device.numpy(last_peak(device.array(values), 0)).tolist() == [-1, -1, -1]


def test_a_domain_may_be_filtered_offset_or_empty(device):
    @hl.jit(shape=lambda a, *_: a.shape[:1])
    def positive_total(a, first, count):
        r, total = hl.RDom([(first, count)]), func(y, 100)
        r.where(a[r, y] > 0)
        total[y] += a[r, y]
        return total

    values = RNG.integers(-9, 9, (5, 50_000), np.int32)
    for first, count in (3, 49_990), (17, 40_001), (5, 0):
        got = device.numpy(positive_total(device.array(values), first, count))
        assert_array_equal(got, 100 + values[:, first : first + count].clip(0).sum(1))


def test_a_variance_survives_a_large_mean(device):
    values = (RNG.standard_normal((2, 60_000)) + 10_000).astype(np.float32)
    function, want = axes.build("variance", values, (1,))
    assert_allclose(run(device, function, values), want, rtol=1e-3)


def test_reductions_of_one_array_share_a_sweep(cuda):
    @hl.jit
    def stretch(a):
        r = hl.RDom(a)
        least, most = func((), hl.minimum(a[r.x, r.y]))[()], func((), hl.maximum(a[r.x, r.y]))[()]
        return func((x, y), (a[x, y] - least) / (most - least))

    values = RNG.standard_normal((600, 700), np.float32)
    assert schedule(cuda, stretch, values).count("sweep_with") == 1
    assert_allclose(run(cuda, stretch, values), (values - values.min()) / np.ptp(values), atol=1e-6)


def test_sums_into_single_places_need_no_atomics_in_main_memory(cuda):
    @hl.jit(shape=(2,))
    def totals(a):
        r, out = hl.RDom(a), func(x, 0.0)
        out[0] += a[r.x, r.y]
        out[1] += a[r.x, r.y] ** 2
        return out

    values = RNG.random((300, 400), np.float32)
    assert "sweep_with" in schedule(cuda, totals, values)
    assert_allclose(run(cuda, totals, values), [values.sum(), (values**2).sum()], rtol=1e-6)


@pytest.mark.parametrize(
    "key", [lambda wins, new, old: hl.select(wins, new, old), lambda _, new, old: hl.max(old, new)]
)
def test_a_part_with_no_iterations_wins_no_tie(device, key):
    """The last of equal values is wanted, and here they equal the identity."""

    @hl.jit(shape=(2,))
    def last_best(a):
        r, best = hl.RDom([(0, a.width())]), func(y, (-1, hl.u8(0)))
        r.where(r % 70_000 < 1000 * y)
        wins = a[r, y] >= best[y][1]
        best[y] = hl.select(wins, r, best[y][0]), key(wins, a[r, y], best[y][1])
        return func(y, best[y][0])

    assert run(device, last_best, np.zeros((2, 200_000), np.uint8)).tolist() == [-1, 140_999]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_no_part_of_a_product_overflows(device, dtype):
    @hl.jit(shape=lambda a: a.shape[:1])
    def products(a):
        return func(y, hl.product(a[hl.RDom([(0, a.width())]), y]))

    rows, limits = np.full((9, 40_000), 8, dtype), np.finfo(dtype)
    rows[0, 0] = 0
    rows[1, ::2] = -0.125
    rows[2, :20_000], rows[2, 7] = 0.125, -0.375
    rows[3, 9] = -8
    rows[4] = 0.125
    rows[5, [0, -1]] = 0, np.inf
    rows[6, [0, -1]] = 0, np.nan
    rows[7], rows[7, 5] = 1, limits.smallest_subnormal
    rows[8], rows[8, [5, 6, 30_000]] = 1, (limits.max, 2, 0.5)
    want = [0, 1, -3, -np.inf, 0, np.nan, np.nan, limits.smallest_subnormal, limits.max]
    assert_array_equal(run(device, products, rows), np.array(want, dtype))


@pytest.mark.parametrize("kind", ["filter", "window", "long", "scan"])
def test_strict_float_keeps_the_order_of_a_sum(device, kind):
    shape = (3, 40_000) if kind in ("long", "scan") else (200, 300)
    a, weights = RNG.random(shape, np.float32), RNG.random((5, 5), np.float32)

    @hl.jit(shape=lambda a, weights: a.shape[:1] if kind == "long" else a.shape)
    def ordered(a, weights):
        edge = hl.BoundaryConditions.repeat_edge(a)
        if kind == "long":
            total = func((y,), hl.f32(0))
            total[y] = hl.strict_float(total[y] + a[hl.RDom([(0, a.width())]).x, y])
        elif kind == "scan":
            total, r = func((x, y), a[x, y]), hl.RDom([(1, a.width() - 1)]).x
            total[r, y] = hl.strict_float(total[r - 1, y] + total[r, y])
        else:
            total, r = func((x, y), hl.f32(0)), hl.RDom(weights) if kind == "filter" else hl.RDom([(0, 90), (0, 1)])
            term = edge[x + r.x, y + r.y] * (weights[r.x, r.y] if kind == "filter" else 1)
            total[x, y] = hl.strict_float(total[x, y] + term)
        return total

    if kind in ("long", "scan"):
        want = np.cumsum(a, 1)[:, -1 if kind == "long" else slice(None)]
    else:
        taps, padded = weights if kind == "filter" else np.ones((1, 90), "f4"), np.pad(a, (0, 90), "edge")
        want = sum(padded[i : i + 200, j : j + 300] * weight for (i, j), weight in np.ndenumerate(taps))
    assert_array_equal(run(device, ordered, a, weights), want)


def test_a_long_reduction_over_few_points_has_several_tasks():
    @hl.jit(shape=lambda bodies: bodies.shape[:1])
    def pulls(bodies):
        other = hl.RDom([(0, bodies.height())]).x
        apart = [bodies[k, other] - bodies[k, x] for k in range(3)]
        total, distance = func(x, (0.0, 0.0, 0.0)), hl.sqrt(sum(d * d for d in apart) + 1)
        total[x] = tuple(total[x][k] + apart[k] / distance for k in range(3))
        return func(x, total[x][0] + total[x][1] + total[x][2])

    class Counting(hl.JITUserContext):
        def do_par_for(self, task, min, extent):
            tasks.append(extent)
            for index in range(min, min + extent):
                task(index)

    bodies, tasks = RNG.random((4096, 4), np.float32), []
    got, apart = pulls(bodies, context=Counting()), bodies[:, :3] - bodies[-1, :3]
    assert_allclose(got[-1], (apart.sum(1) / np.sqrt((apart**2).sum(1) + 1)).sum(), atol=0.05)
    assert 1 not in tasks
