"""Gradients of hl.while_loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from slopes import check, image

import halgo as hl

NO_LIMIT = 2**31 - 1
x, y = hl.Var("x"), hl.Var("y")


def func(args, value):
    f = hl.Func()
    f[args] = value
    return f


def sample(table, t):
    i = hl.clamp(hl.i32(hl.floor(t)), 0, table.width() - 2)
    return hl.lerp(table[i], table[i + 1], t - i)


def test_state_stencils_and_scalars():
    start, shift, gain = image(5, 2), image(6, 2, seed=1), hl.Param(hl.Float(64), "gain", 0.7)
    a, _, _ = hl.while_loop(
        lambda a, b, k: k < x + 2 * y,
        lambda a, b, k: (hl.sin(b) * gain + a * shift[x, y], a - shift[x + 1, y] * k, k + 1),
        (start[x, y], 0.25, 0),
        5,
    )
    check(func((x, y), a), [5, 2], start, shift, gain)


@pytest.mark.parametrize("limit", [9, 300])  # in one block, and in several
def test_reads_that_follow_the_state(limit):
    start, speed, colour = image(3, low=0, high=2), image(6, low=0.5, high=1.5), image(6, seed=1)
    _, total = hl.while_loop(
        lambda t, total: t < 4.5,
        lambda t, total: (t + sample(speed, t) * 4 / limit, 0.99 * total + sample(colour, t) * t),
        (start[x], 0),
        limit,
    )
    check(func(x, total), [3], start, speed, colour)


def test_a_where_on_the_state():
    start, r, f = image(6, low=0.3), hl.RDom([(2, 8)]), hl.Func()
    f[x] = start[x]
    r.where((f[x] < 3) & (r.x < 4 + x))
    f[x] = f[x] * f[x] + 1.0 / r.x
    check(func(x, f[x] * 1), [6], start)


def results(device, pipeline, arguments, values, like):
    outputs = [device.array(np.zeros_like(array)) for array in like]
    pipeline.compile_to_callable(arguments)(*map(device.array, values), *outputs)
    return [device.numpy(output) for output in outputs]


def assert_slopes(device, build, *values):
    """Compares with differences along random directions. It suits more elements than `check` does."""
    rng, sources = np.random.default_rng(0), [hl.ImageParam(hl.Float(64), array.ndim) for array in values]
    out, weights, weighting = func(x, build(*sources)), hl.ImageParam(hl.Float(64), 1), rng.normal(size=len(values[0]))
    derivative = hl.propagate_adjoints(out, weights)
    backward = hl.Pipeline([derivative[source] for source in sources])
    gradients = results(device, backward, [*sources, weights], [*values, weighting], values)
    forward = out.compile_to_callable(sources)

    def loss(i, step):
        result = np.empty_like(weighting)
        forward(*(array + step if j == i else array for j, array in enumerate(values)), result)
        return result @ weighting

    for i, gradient in enumerate(gradients):
        step = 1e-8 * rng.normal(size=gradient.shape)
        assert_allclose((gradient * step).sum(), (loss(i, step) - loss(i, -step)) / 2, rtol=1e-4)


def test_time_and_scratch_do_not_follow_the_limit(device):
    def march(start, speed):
        def body(t, total):
            return t + sample(speed, t) / 60, total + hl.sin(t)

        return hl.while_loop(lambda t, total: t < 5, body, (start[x], 0), NO_LIMIT)[1]

    rng = np.random.default_rng(1)
    assert_slopes(device, march, rng.uniform(0, 5.5, 700), rng.uniform(0.5, 1.5, 7))


def test_inner_loops_and_reductions(device):
    def nested(start, weights):
        short, long = hl.RDom([(0, 3)]), hl.RDom([(0, weights.width())])
        long.where(long.x % 5 != 1)

        def root(value):
            return hl.while_loop(lambda s: abs(s * s - value) > 1e-13, lambda s: (s + value / s) / 2, 1, NO_LIMIT)

        def body(a, k):
            return root(2 + hl.sum(hl.sin(a * weights[long])) ** 2) + hl.maximum(a * weights[short]), k + 1

        return hl.while_loop(lambda a, k: (k < x % 4) & (root(a * a + 1) < 9), body, (start[x], 0), NO_LIMIT)[0]

    rng = np.random.default_rng(2)
    assert_slopes(device, nested, rng.uniform(0, 1, 20), rng.uniform(-0.3, 0.3, 40))


def test_the_bits_of_the_state_have_no_derivative():
    start = image(4)
    doubled = hl.while_loop(
        lambda a: a < 9, lambda a: hl.reinterpret(hl.Float(64), hl.reinterpret(hl.Int(64), a) + 1), start[x], 3
    )
    with pytest.raises(hl.HalideError, match="reinterpret"):
        hl.propagate_adjoints(func(x, doubled), image(4))[start]


def test_as_an_operator_of_pytorch():
    torch = pytest.importorskip("torch")
    import halgo.torch

    @halgo.torch.op
    def root(values, limit):
        value = values[x]
        return func(x, hl.while_loop(lambda s: abs(s * s - value) > 1e-5, lambda s: (s + value / s) / 2, 1, limit))

    values = torch.linspace(0.1, 9, 50).requires_grad_()
    root(values, NO_LIMIT).sum().backward()
    torch.testing.assert_close(values.grad, 0.5 / values.detach().sqrt(), rtol=1e-3, atol=0)
