"""Scatters are shared between threads with the serial result, whatever their bins and however skewed their data."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl

x, y, c, b = hl.vars("x y c b")
SHAPE = 150, 404


def labels_of(bins, shape=SHAPE):
    """Uniform rows, then rows that favour a few bins, then long runs."""
    rng, third = np.random.default_rng(bins), shape[0] // 3
    labels = rng.integers(0, bins, shape)
    labels[third:] = np.minimum(rng.zipf(1.5, labels[third:].shape) * 7, bins - 1)
    labels[2 * third :] = np.sort(labels[:third], None)[: labels[2 * third :].size].reshape(-1, *shape[1:])
    return labels.astype(np.int32)


def whole_numbers(shape=SHAPE, dtype=np.float32):
    """Their sums are exact in any order."""
    return np.random.default_rng(1).integers(-9, 10, shape).astype(dtype)


def on_host(result):
    if isinstance(result, hl.Buffer):
        result.copy_to_host()
    return np.array(result)


def run(device, algorithm, shape, *inputs):
    """Also checks that many threads share the scatter."""
    function, inputs = hl.jit(algorithm, shape=shape), list(map(device.array, inputs))
    assert "gpu_single_thread" not in function.schedule_source(*inputs)
    result = function(*inputs)
    return list(map(on_host, result)) if isinstance(result, tuple) else on_host(result)


def folded(ufunc, start, bins, labels, values):
    result = np.full(bins, start, values.dtype)
    ufunc.at(result, labels, values)
    return result


@pytest.mark.parametrize("bins", [5, 1000, 300_000])
def test_statistics_by_label(device, bins):
    def statistics(labels, values):
        r, out = hl.RDom(labels), hl.Func()
        at, value = hl.clamp(labels[r.x, r.y], 0, bins - 1), values[r.x, r.y]
        out[b] = 1.0, 0, np.inf, hl.i8(-100)
        out[at] = out[at][0] + value, out[at][1] + 1, hl.min(out[at][2], value), hl.max(out[at][3], hl.i8(value))
        return out

    labels, values = labels_of(bins), whole_numbers()
    sums, counts, least, most = run(device, statistics, (bins,), labels, values)
    assert_array_equal(sums, folded(np.add, 1, bins, labels, values))
    assert_array_equal(counts, np.bincount(labels.ravel(), minlength=bins))
    assert_array_equal(least, folded(np.minimum, np.inf, bins, labels, values))
    assert_array_equal(most, folded(np.maximum, -100, bins, labels, values))


def test_a_long_scatter_into_few_bins_is_not_left_to_its_readers_threads(cuda):
    @hl.jit(shape=(7, 3))
    def shares(labels):
        r, counts, out = hl.RDom([(0, labels.width()), (0, 2)]), hl.Func(), hl.Func()
        counts[b, y] = 0
        counts[labels[r.x, y] % 2 + r.y, y] += 1
        out[b, y] = counts[b, y] * 2
        return out

    assert "atomic" in shares.schedule_source(cuda.array(labels_of(9, (21, 900))[:7]))


def test_a_histogram_for_each_row(device):
    def by_row(labels, values):
        r, out = hl.RDom([(0, labels.width())]), hl.Func()
        out[b, y] = 0.0
        out[labels[r, y] % 16, y] += values[r, y]
        return out

    labels, values = labels_of(16, (42, 1500)), whole_numbers((42, 1500))
    want = [np.bincount(row, weights, 16) for row, weights in zip(labels, values, strict=True)]
    assert_array_equal(run(device, by_row, (42, 16), labels, values), want)


@pytest.mark.parametrize("channels", [3, 70])
def test_a_histogram_for_each_interleaved_channel(device, channels):
    def by_channel(src):
        r, out = hl.RDom([(0, src.height())]), hl.Func()
        out[b, c] = 0
        out[hl.i32(src[c, r]), c] += 1
        return out

    src = labels_of(256, (70_000 // channels * 3, channels)).astype(np.uint8)
    want = [np.bincount(column, minlength=256) for column in src.T]
    assert_array_equal(run(device, by_channel, (channels, 256), src), want)


@pytest.mark.parametrize("width", [12, 300])
def test_rows_are_added_by_label(device, width):
    def add_rows(labels, rows):
        r, out = hl.RDom(labels), hl.Func()
        out[c, b] = 0.0
        out[c, hl.clamp(labels[r], 0, 49)] += rows[c, r]
        return out

    labels = labels_of(50, (3, 24_000 // width)).ravel()
    rows = whole_numbers((len(labels), width))
    assert_array_equal(run(device, add_rows, (50, width), labels, rows), folded(np.add, 0, (50, width), labels, rows))


def test_rows_are_overwritten_by_label(device):
    def set_rows(labels, rows):
        r, out = hl.RDom(labels), hl.Func()
        out[c, b] = -50.0
        out[c, hl.clamp(labels[r], 0, 499)] = rows[c, r]
        return out

    labels = labels_of(500, (3, 300)).ravel()
    rows, want = whole_numbers((len(labels), 20)), np.full((500, 20), -50.0)
    for label, row in zip(labels, rows, strict=True):
        want[label] = row
    assert_array_equal(run(device, set_rows, want.shape, labels, rows), want)


def test_a_splat_with_taps_in_its_domain(device):
    def splat(labels, values):
        r, out = hl.RDom([(0, 2), (0, 3), (0, labels.width()), (0, labels.height())]), hl.Func()
        label = hl.clamp(labels[r.z, r.w], 0, 9999)
        out[x, y] = 0.0
        out[label % 100 + r.x, label / 100 + r.y] += values[r.z, r.w] * (1 + r.x + 2 * r.y)
        return out

    labels, values, want = labels_of(10_000), whole_numbers(), np.zeros((102, 101), np.float32)
    for j, i in np.ndindex(3, 2):
        np.add.at(want, (labels // 100 + j, labels % 100 + i), values * (1 + i + 2 * j))
    assert_array_equal(run(device, splat, want.shape, labels, values), want)


def serially(step, start, bins, labels, values):
    places = [start] * bins
    for position, (label, value) in enumerate(zip(labels.ravel().tolist(), values.ravel().tolist(), strict=True)):
        places[label] = step(*places[label], value, position)
    return np.array(places).T


def nan_minimum(a, v):
    return v if v != v or v < a else a


# Each is an update of (key, position), and the same in Python.
CHOICES = {
    "overwrite": (lambda k, p, v, r: (v, r),) * 2,
    "overwrite_if": (
        lambda k, p, v, r: (hl.select(v > 3, v, k), hl.select(v > 3, r, p)),
        lambda k, p, v, r: (v, r) if v > 3 else (k, p),
    ),
    "first_least": (
        lambda k, p, v, r: (hl.select(v < k, v, k), hl.select(v < k, r, p)),
        lambda k, p, v, r: (v, r) if v < k else (k, p),
    ),
    "last_greatest": (
        lambda k, p, v, r: (hl.select(v >= k, v, k), hl.select(v >= k, r, p)),
        lambda k, p, v, r: (v, r) if v >= k else (k, p),
    ),
    "least_until_nan": (
        lambda k, p, v, r: (hl.min(k, v), hl.select(v < k, r, p)),
        lambda k, p, v, r: (nan_minimum(k, v), r if v < k else p),
    ),
}


@pytest.mark.parametrize("name", CHOICES)
def test_the_iteration_that_wins_a_bin_is_the_serial_one(device, name):
    def choose(labels, values):
        r, out = hl.RDom(labels), hl.Func()
        at = hl.clamp(labels[r.x, r.y], 0, 2999)
        out[b] = 2.0, -1
        out[at] = CHOICES[name][0](out[at][0], out[at][1], values[r.x, r.y], r.y * labels.width() + r.x)
        return out

    labels, values = labels_of(3000), whole_numbers()
    values[np.random.default_rng(2).random(SHAPE) < 0.03] = np.nan
    want = serially(CHOICES[name][1], (2.0, -1), 3000, labels, values)
    assert_array_equal(run(device, choose, (3000,), labels, values), want)


def test_a_tuple_that_mixes_a_sum_and_a_search(device):
    def summary(labels, values):
        r, out = hl.RDom(labels), hl.Func()
        at, value = hl.clamp(labels[r.x, r.y], 0, 99), values[r.x, r.y]
        out[b] = 0, 0, -1
        total, peak, where = (out[at][i] for i in range(3))
        out[at] = total + value, hl.max(peak, value), hl.select(value > peak, r.y * labels.width() + r.x, where)
        return out

    labels, values = labels_of(100), whole_numbers(dtype=np.int32)
    want = serially(lambda t, k, p, v, r: (t + v, max(k, v), r if v > k else p), (0, 0, -1), 100, labels, values)
    assert_array_equal(run(device, summary, (100,), labels, values), want)


def test_the_gradient_of_an_interpolated_lookup_is_one_sweep(device):
    def gradient(grid, guide, adjoint):
        u, v, out = (x + 0.5) * (grid.width() - 1) / guide.width(), hl.clamp(guide[x, y], 0.0, 3.5), hl.Func()
        i, j, edged = hl.i32(hl.floor(u)), hl.i32(hl.floor(v)), hl.BoundaryConditions.repeat_edge(grid)
        out[x, y, c] = hl.lerp(*(hl.lerp(edged[i, k, c], edged[i + 1, k, c], u - i) for k in (j, j + 1)), v - j)
        return hl.propagate_adjoints(out, adjoint)[grid]

    rng, want = np.random.default_rng(3), np.zeros((6, 5, 9))
    guide, adjoint = rng.random((40, 200), np.float32) * 3.5, rng.random((6, 40, 200), np.float32)
    u = np.broadcast_to((np.arange(200) + 0.5) * 8 / 200, guide.shape)
    for j, i in np.ndindex(2, 2):
        weights = abs(1 - i - u % 1) * abs(1 - j - guide % 1)
        np.add.at(want, (slice(None), guide.astype(int) + j, u.astype(int) + i), adjoint * weights)
    inputs = want.astype(np.float32), guide, adjoint
    assert_allclose(run(device, gradient, want.shape, *inputs), want, rtol=1e-4)
    if device.name == "cuda":
        assert hl.jit(gradient).schedule_source(*map(device.array, inputs)).count("gpu_combine") == 1


def by_hand(update):
    labels, r, out = hl.Buffer(labels_of(500).ravel()), hl.RDom([(0, 20_000)]), hl.Func("out")
    at = hl.clamp(labels[r], 0, 499)
    out[b] = 0
    out[at] = update(out[at], r)
    return out, r.x, np.array(labels)[:20_000]


@pytest.mark.parametrize(("slots", "runs"), [(16, 0), (0, 2), (1024, 1)])
def test_combining_by_hand(cuda, slots, runs):
    (out, r, labels), thread = by_hand(lambda old, r: old + r), hl.RVar("thread")
    out.update().atomic().gpu_combine(slots, runs).unroll(r, 2).gpu_tile(r, thread, 96)
    got = pickle.loads(pickle.dumps(out)).realize([500], hl.Target("host-cuda"))
    assert_array_equal(got, np.bincount(labels, np.arange(20_000), 500))


def test_finding_winners_by_hand():
    out, r, labels = by_hand(lambda old, r: r * 3)
    (winner,) = out.update().find_winners()
    winner.update().atomic().parallel(r, 1000)
    out.update().parallel(r, 1000)
    want = folded(np.maximum, 0, 500, labels, np.arange(20_000) * 3)
    assert_array_equal(pickle.loads(pickle.dumps(out)).realize([500]), want)


@pytest.mark.parametrize(
    ("direct", "message"),
    [
        (lambda stage: stage.gpu_combine(64), "call atomic"),
        (lambda stage: stage.atomic().gpu_combine(100), "a power of two"),
        (lambda stage: stage.atomic().gpu_combine(64, -1), "from 0 to 32 runs"),
        (lambda stage: stage.atomic().gpu_combine(64), "each tuple element by itself"),
        (lambda stage: stage.find_winners(), "overwrites its places"),
    ],
)
def test_what_the_directives_refuse(direct, message):
    with pytest.raises(hl.HalideError, match=message):
        direct(by_hand(lambda old, r: old * 2 + r)[0].update())
