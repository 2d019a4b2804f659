"""Sliding windows under guards, vectors and consumers that run backwards."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import Tail, bind, noise, run, variables

x, y, c, xo, xi, yo, yi, u, v = variables()


def test_reduction_slides_inside_a_guarded_split():
    a = noise((6, 40))
    src, peak, out = bind(a), hl.Func(), hl.Func()
    k = hl.RDom([(0, 3)])
    peak[x, y] = -1
    peak[x, y] = hl.max(peak[x, y], src[x + k.x, y])
    out[x, y] = peak[x, y] * 2
    out.split(x, xo, xi, 3, Tail.GuardWithIf)
    peak.store_root().compute_at(out, xi)
    want = 2 * np.maximum(np.maximum(a[:, :-2], a[:, 1:-1]), a[:, 2:])
    for w in (1, 2, 3, 10, 36, 38):
        assert_array_equal(run(out, w, 6), want[:, :w], f"width {w}")


@pytest.mark.parametrize("tail", ["GuardWithIf", "ShiftInwards", "RoundUp", "PredicateLoads"])
def test_mirrored_consumer_of_a_vectorized_sliding_producer(tail):
    a = noise(90, low=1)
    edge = hl.BoundaryConditions.repeat_edge(bind(a))
    first, second, out = hl.Func(), hl.Func(), hl.Func()
    first[x] = edge[x] + 1
    second[x] = first[x] * 2
    out[x] = second[70 - x] - 3 * second[73 - x]
    first.compute_root()
    second.store_root().compute_at(out, x).vectorize(x, 4, getattr(Tail, tail))
    i, b = np.arange(61), (a + 1) * 2
    assert_array_equal(run(out, 61), b[70 - i] - 3 * b[73 - i])


@pytest.mark.parametrize("index", [lambda i: i, lambda i: 2 * i, lambda i: i // 2, lambda i: 40 - i, lambda i: i % 7])
@pytest.mark.parametrize("tail", ["GuardWithIf", "ShiftInwards", "RoundUp"])
def test_window_moves_at_any_pace_in_a_split_consumer(index, tail):
    producer, consumer, out = hl.Func(), hl.Func(), hl.Func()
    producer[x] = x * x
    consumer[x] = producer[index(x) - 1] + 2 * producer[index(x) + 2]
    out[x] = consumer[x]
    consumer.compute_root().split(x, xo, xi, 4, getattr(Tail, tail))
    producer.store_root().compute_at(consumer, xi)
    for width in (1, 4, 23):
        at = index(np.arange(width))
        assert_array_equal(run(out, width), (at - 1) ** 2 + 2 * (at + 2) ** 2, f"width {width}")


def test_split_window_demands_no_more_input_than_it_reads():
    a = noise((34, 4))
    src, rows, pairs, out = bind(a), hl.Func(), hl.Func(), hl.Func()
    rows[x, y] = src[x, y]
    pairs[x, y] = rows[x, 2 * y] + rows[x, 2 * y + 1]
    out[x, y] = pairs[x, y // 2] + pairs[x, y // 2 + 1]
    out.split(y, yo, yi, 16).unroll(yi, 2)
    rows.store_at(out, yo).compute_at(out, yi).unroll(y, 2)
    pairs.store_at(out, yo).compute_at(out, yi)
    sums, i = a[::2] + a[1::2], np.arange(32) // 2
    assert_array_equal(run(out, 4, 32), sums[i] + sums[i + 1])


@pytest.mark.parametrize("reach", [0, 2])
def test_a_window_that_is_filled_a_vector_at_a_time(reach):
    a = noise((22, 80))
    src, rows, out = bind(a), hl.Func(), hl.Func()
    rows[x, y] = src[x, y] * 3
    out[x, y] = rows[x, y] + rows[x + reach, y + 2]
    out.split(y, y, yi, 8).vectorize(x, 8)
    rows.store_at(out, y).compute_at(out, x).vectorize(x, 8)
    for w, h in ((8, 8), (9, 20), (64, 9), (77, 20)):
        assert_array_equal(run(out, w, h), 3 * (a[:h, :w] + a[2 : h + 2, reach : w + reach]), (w, h))
