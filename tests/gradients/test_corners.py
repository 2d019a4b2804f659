"""Gradients where finite differences cannot judge: at ties, beside singularities and in 16 bits."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl
from support import bind, run

torch = pytest.importorskip("torch")

x, y = hl.Var("x"), hl.Var("y")


def gradients(build, arrays, weights):
    """The gradient, for each array, of the weighted sum of the Func that build makes of them."""
    sources = [bind(array) for array in arrays]
    derivative = hl.propagate_adjoints(build(*sources), bind(weights))
    return [run(derivative[source], *array.shape[::-1]) for source, array in zip(sources, arrays, strict=True)]


def pointwise_gradients(formula, *arrays):
    return gradients(
        lambda *sources: hl.lambda_func(x, formula(*(s[x] for s in sources))), arrays, np.ones_like(arrays[0])
    )


def eager_gradients(function, arrays, weights):
    leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
    function(*leaves).backward(torch.tensor(weights))
    return [leaf.grad.numpy() for leaf in leaves]


TRIPLES = np.float32(list(itertools.product([0, 1, 2], repeat=3))).T.copy()
CHAINS = {
    "sum": lambda least, most, a, b, c: most(a, b) + least(a, b) + c,
    "median": lambda least, most, a, b, c: a + b + c - most(a, most(b, c)) - least(a, least(b, c)),
    "network": lambda least, most, a, b, c: most(least(a, b), least(most(a, b), c)),
}


@pytest.mark.parametrize("name", CHAINS)
def test_tied_operands_share_the_gradient(name):
    want = eager_gradients(lambda *a: CHAINS[name](torch.minimum, torch.maximum, *a), TRIPLES, np.ones(27, np.float32))
    assert_array_equal(pointwise_gradients(lambda *a: CHAINS[name](hl.min, hl.max, *a), *TRIPLES), want)


def test_a_clamp_shares_the_gradient_with_a_limit_that_is_reached():
    arrays = np.float32([[-1, 0, 0.5, 1, 2], [0] * 5, [1] * 5])
    want = [[0, 0.5, 1, 0.5, 0], [1, 0.5, 0, 0, 0], [0, 0, 0, 0.5, 1]]
    assert_array_equal(pointwise_gradients(hl.clamp, *arrays), want)


@pytest.mark.parametrize(("reduce", "eager"), [(hl.maximum, torch.amax), (hl.minimum, torch.amin)], ids=["max", "min"])
def test_a_reduction_shares_evenly_among_ties(reduce, eager):
    rows = np.float32([[1, 5, 5, 1, 5], [2, 2, 2, 2, 2], [0, 1, 2, 3, 4], [-np.inf] * 5, [np.inf] * 5])
    r, weights = hl.RDom([(0, 5)]), np.float32([3, 10, 1, 5, 5])
    got = gradients(lambda src: hl.lambda_func(y, reduce(src[r.x, y])), [rows], weights)
    assert_allclose(got, eager_gradients(lambda src: eager(src, 1), [rows], weights))


def test_overlapping_windows_share_among_the_points_that_they_keep():
    def dilated(src):
        r = hl.RDom([(0, 3)])
        r.where(r.x != 1)
        return hl.lambda_func(x, hl.maximum(src[x + r.x] * 2))

    values, weights = np.float32([1, 1, 1, 3, 0, 3]), np.float32([1, 10, 100, 1000])
    want = eager_gradients(lambda src: (src * 2).unfold(0, 3, 1)[:, ::2].amax(1), [values], weights)
    assert_array_equal(gradients(dilated, [values], weights), want)


def test_a_scattered_maximum_shares_with_the_old_value_too():
    places = np.int32([-5, 0, 2, 0, 99, 3, 40, 1])
    arrays, weights = [np.float32([0, 5, 4, 0]), np.float32([9, 9, 4, 8, -1, 2, 6, 3])], np.float32([1, 10, 100, 1000])

    def scattered(start, values):
        r, top = hl.RDom([(0, 8)]), hl.lambda_func(x, start[x])
        slot = hl.clamp(bind(places)[r.x], 0, 3)
        top[slot] = hl.max(top[slot], values[r.x])
        return top

    slots = torch.tensor(places).long().clamp(0, 3)
    want = eager_gradients(lambda start, values: start.scatter_reduce(0, slots, values, "amax"), arrays, weights)
    for got, wanted in zip(gradients(scattered, arrays, weights), want, strict=True):
        assert_array_equal(got, wanted)


def test_the_value_of_argmax_and_a_nan_have_one_source():
    r, rows = hl.RDom([(0, 3)]), np.float32([[4, 7, 7], [1, np.nan, 9]])
    (got,) = gradients(lambda src: hl.lambda_func(y, hl.argmax(src[r.x, y])[1]), [rows], np.float32([2, 3]))
    assert_array_equal(got, [[0, 2, 0], [0, 3, 0]])
    (got,) = gradients(lambda src: hl.lambda_func(y, hl.maximum(src[r.x, y])), [rows], np.float32([2, 3]))
    assert_array_equal(got, [[0, 1, 1], [0, 3, 0]])


GUARDED = {
    "quotient": (lambda p: hl.select(p != 0, 4 / p, p), [1, -0.25, 1, -4]),
    "norm": (lambda p: hl.select(p > 0, p / hl.sqrt(p * p), 0), [0, 0, 0, 0]),
    "sqrt": (lambda p: hl.select(p > 0, hl.sqrt(hl.sqrt(p) * 2), 0), [0, 0.125, 0, 2**0.5 / 4]),
    "pow": (lambda p: hl.select(p > 0, hl.pow(p, 0.5), p), [1, 0.25, 1, 0.5]),
    "log": (lambda p: hl.select(p > 0, p * hl.log(p), 0), [0, np.log(4) + 1, 0, 1]),
    "hypot": (lambda p: hl.hypot(p, p * 0.75), [0, 1.25, 0, 1.25]),
}


@pytest.mark.parametrize("name", GUARDED)
def test_a_guarded_singularity_gives_no_nan(name):
    formula, want = GUARDED[name]
    assert_allclose(pointwise_gradients(formula, np.float32([0, 4, 0, 1]))[0], want, atol=1e-6)


def test_slopes_do_not_overflow_on_the_way():
    def formula(a, b, c, d):
        return hl.asinh(a) + hl.acosh(b) + hl.atan2(c, hl.f32(2.0**80)) + hl.hypot(d, hl.f32(0))

    got = pointwise_gradients(formula, *np.full((4, 1), 2.0**80, np.float32))
    assert_allclose(np.ravel(got), [2.0**-80, 2.0**-80, 2.0**-81, 1], rtol=1e-6)


def test_a_half_weight_sums_its_gradient_in_float32():
    ones = np.ones(5000, np.float16)
    _, got = gradients(lambda src, gain: hl.lambda_func(x, src[x] * gain[0]), [ones, ones[:1]], ones)
    assert got == 5000


@pytest.mark.parametrize("rank", [1, 2])
def test_zero_padding_of_a_normalized_func(rank):
    def neighbours(src):
        at, r = (x, y)[:rank], hl.RDom(src)
        total = hl.lambda_func(hl.sum(src[tuple(r[i] for i in range(rank))]))
        normalized = hl.lambda_func(*at, src[at] / total[()])
        padded = hl.BoundaryConditions.constant_exterior(normalized, 0.0, [(0, src.width())] * rank)
        return hl.lambda_func(*at, padded[tuple(v - 1 for v in at)] + padded[tuple(v + 1 for v in at)])

    def eager(src):
        padded = torch.nn.functional.pad(src / src.sum(), (1, 1) * rank)
        return padded[(slice(None, -2),) * rank] + padded[(slice(2, None),) * rank]

    values, weights = np.random.default_rng(0).uniform(1, 2, (2, *[5] * rank))
    assert_allclose(gradients(neighbours, [values], weights), eager_gradients(eager, [values], weights))


def test_updates_that_scale_their_own_value():
    def rotated(angle, start):
        state = hl.lambda_func(x, start[x])
        for _ in range(2):
            state[x] = state[x] * hl.cos(angle[x])
        return state

    angles, start = np.float32([[0.3, 1.1, 2.0], [2, 3, 5]])
    got, _ = gradients(rotated, [angles, start], np.ones(3, np.float32))
    assert_allclose(got, -start * np.sin(2 * angles), rtol=1e-5)


def test_a_product_over_nested_loops_of_run_time_lengths():
    data = np.float32([0.5, 1.5, -2, 3])
    src, r = bind(data), hl.RDom([(0, hl.Param(hl.Int(32), "m", 2)), (0, hl.Param(hl.Int(32), "n", 4))])
    product = hl.Func("product")
    product[()] *= src[r.y]
    assert_allclose(run(hl.propagate_adjoints(product)[src], 4), 2 * data.prod() ** 2 / data, rtol=1e-5)


def test_a_scatter_whose_where_limits_its_counter():
    keys, r = bind(np.array([1, 0, 1], np.int32)), hl.RDom([(0, 8)])
    r.where(r < 3)

    def totals(values):
        f = hl.Func()
        f[x] = 0.0
        f[hl.clamp(keys[r], 0, 1)] += values[r]
        return f

    (gradient,) = gradients(totals, [np.ones(3, np.float32)], np.array([2, 5], np.float32))
    assert_array_equal(gradient, [5, 2, 5])
