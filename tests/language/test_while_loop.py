"""hl.while_loop. A test whose limit is NO_LIMIT would take hours if a loop ran to it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl
from halgo._language.oracle import interpret
from support import bind, noise, run
from support.evaluation import evaluate, every_way

NO_LIMIT = 2**31 - 1
x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")


def func(args, value):
    f = hl.Func()
    f[args] = value
    return f


def plain_loop(cond, body, state, limit=NO_LIMIT):
    for _ in range(limit):
        if not cond(*state):
            break
        state = body(*state)
    return state


def collatz(loop, select, n, limit):
    return loop(lambda n, k: n > 1, lambda n, k: (select(n % 2 == 0, n // 2, 3 * n + 1), k + 1), (n, 0), limit)


def plain_collatz(n, limit=NO_LIMIT):
    return collatz(plain_loop, lambda test, a, b: a if test else b, int(n), int(limit))


@every_way
def test_each_element_loops_by_itself(way):
    starts, limits = np.arange(-2, 75, dtype=np.int64), noise(77, low=-3, high=30)
    common = NO_LIMIT, 7, 1, 0, -5

    def formulas(n, limit):
        return [collatz(hl.while_loop, hl.select, n, most)[1] for most in (limit, *common)]

    for steps, most in zip(evaluate(way, formulas, starts, limits), (limits, *common), strict=True):
        assert steps.tolist() == [plain_collatz(n, limit)[1] for n, limit in np.broadcast(starts, most)]


@every_way
def test_every_type_of_state_reaches_inner_loops(way):
    """Inner loops and reductions take the state as coordinates, bit by bit."""
    limit, r = NO_LIMIT, hl.RDom([(0, 40)])
    kinds = ["int8", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]
    arrays = [np.array([-100, -1, 0, 3, 90, 17, 5] * 3).astype(kind) for kind in kinds]
    arrays[4] <<= 33
    arrays[-1] /= 7

    def copied(value):
        def body(s, k):
            return hl.while_loop(lambda t, j: j < 2, lambda t, j: (s, j + 1), (0, 0), limit)[0], k + 1

        return hl.while_loop(lambda s, k: k < 3, body, (value, 0), limit)[0]

    def formulas(*values):
        flips = hl.while_loop(lambda b: b, lambda b: hl.sum(hl.select(b, r, 0)) < 5, values[2] > 0, limit)
        return [*map(copied, values), flips]

    *copies, flips = evaluate(way, formulas, *arrays)
    for copy, array in zip(copies, arrays, strict=True):
        assert_array_equal(copy, array, strict=True)
    assert not flips.any()


@hl.jit
def mandelbrot(real, imaginary, limit):
    cx, cy = real[x, y], imaginary[x, y]
    re, _, steps = hl.while_loop(
        lambda re, im, k: re * re + im * im < 4,
        lambda re, im, k: (re * re - im * im + cx, 2 * re * im + cy, k + 1),
        (cx, cy, 0),
        limit=limit,
    )
    return func((x, y), steps), func((x, y), re)


def test_mandelbrot_with_a_limit_from_the_call(device):
    real, imaginary = np.meshgrid(np.linspace(-2, 1, 67), np.linspace(-1, 1, 31))
    for limit in (25, 0, -3):
        z, want = real + 1j * imaginary, np.zeros(real.shape, np.int32)
        for _ in range(limit):
            going = abs(z) < 2
            z, want = np.where(going, z * z + real + 1j * imaginary, z), want + going
        steps, re = device.array(np.zeros_like(want)), device.array(np.zeros_like(real))
        mandelbrot(device.array(real), device.array(imaginary), limit, out=(steps, re))
        assert_array_equal(device.numpy(steps), want)
        assert_allclose(device.numpy(re), z.real, atol=1e-6)


def call(device, function, like, *args):
    out = device.array(np.zeros_like(like))
    function(*(device.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args), out=out)
    return device.numpy(out)


def test_binary_search(device):
    @hl.jit
    def search(keys, table):
        def halve(low, high):
            middle = (low + high) // 2
            is_below = table[hl.clamp(middle, 0, table.width() - 1)] < keys[x]
            return hl.select(is_below, middle + 1, low), hl.select(is_below, high, middle)

        return func(x, hl.while_loop(lambda low, high: low < high, halve, (0, table.width()), NO_LIMIT)[0])

    keys, table = noise(301, high=5000), np.sort(noise(1000, high=4000, seed=1))
    assert_array_equal(call(device, search, keys, keys, table), np.searchsorted(table, keys))


def test_pointer_chasing_under_a_stencil_and_a_sum(device):
    @hl.jit
    def depths(parents):
        r = hl.RDom([(0, 50)])
        parent = func(x, parents[x] + hl.u8(0))

        def depth(node):
            return hl.while_loop(lambda i, k: i != 0, lambda i, k: (parent[i], k + 1), (hl.u8(node), 0), NO_LIMIT)[1]

        own = func(x, depth(x))
        return func(x, own[x] + 2 * own[x + 100] + hl.sum(depth(x + r)))

    parents = (np.arange(256) * 0.8).astype(np.uint8)
    depth = np.array([plain_loop(lambda i, k: i, lambda i, k: (parents[i], k + 1), (i, 0))[1] for i in range(256)])
    want = depth[:99] + 2 * depth[100:199] + [depth[i : i + 50].sum() for i in range(99)]
    assert_array_equal(call(device, depths, want.astype(np.int32), parents), want)


def test_ray_marching_with_a_reduction_in_the_condition_and_the_body(device):
    @hl.jit
    def march(heights, spheres):
        r = hl.RDom([(0, spheres.height())])

        def distance(t):
            return hl.minimum(hl.hypot(t - spheres[0, r], heights[x] - spheres[1, r]) - spheres[2, r])

        t = hl.while_loop(lambda t: (distance(t) > 1e-3) & (t < 20), lambda t: t + distance(t), 0, NO_LIMIT)
        return func((c, x), t * (c + 1))

    heights, spheres = np.linspace(-3, 3, 45), np.random.default_rng(0).uniform([2, -3, 0.1], [15, 3, 0.3], (9, 3))

    def plain_march(height):
        def distance(t):
            return (np.hypot(t - spheres[:, 0], height - spheres[:, 1]) - spheres[:, 2]).min()

        return plain_loop(lambda t: distance(t) > 1e-3 and t < 20, lambda t: (t + distance(t),), (0,))[0]

    want = np.outer([plain_march(height) for height in heights], [1, 2, 3])
    assert_allclose(call(device, march, want, heights, spheres), want, rtol=1e-9)


def test_an_inner_loop_does_not_run_once_the_outer_has_ended(device):
    @hl.jit
    def total_steps(counts):
        def body(n, total):  # from 0, the inner loop would not end
            inner = hl.while_loop(lambda m, k: m != 1, lambda m, k: (m // 2, k + 1), (n, 0), NO_LIMIT)
            return n - 1, total + inner[1]

        return func(x, hl.while_loop(lambda n, total: n > 0, body, (counts[x], 0), NO_LIMIT)[1])

    counts = noise(1001, high=40)
    want = [sum(m.bit_length() - 1 for m in range(1, n + 1)) for n in counts]
    assert_array_equal(call(device, total_steps, counts, counts), want)


def test_numbers_take_the_types_that_the_body_gives():
    def types(body, init):
        return [str(value.type()) for value in hl.while_loop(lambda *_: x < 3, body, init, 5)]

    assert types(lambda a, b, k: (b, b + hl.f64(x), k + 1), (0, 0.5, 0)) == ["float64", "float64", "int32"]
    assert types(lambda a, b, c: (hl.u8(a), 0, False), [1, 1.5, True]) == ["uint8", "float32", "bool"]
    assert types(lambda a: a + 0.5, (0,)) == ["float32"]
    tenth = hl.while_loop(lambda a: a < 0, lambda a: a + hl.f64(x), 0.1, 5)
    assert run(func(x, tenth), 1)[0] == 0.1


@pytest.mark.parametrize(
    ("cond", "body", "init", "limit", "message"),
    [
        (lambda a: a < 3, lambda a: (a, a), 0, 5, "returns 2 values, but its state has 1"),
        (lambda a: a < 3, lambda a: a + 0.5, x, 5, "changes value 0 of its state from int32 to float32"),
        (lambda a: a < 3, hl.u8, 300, 5, "changes value 0 of its state from int32 to uint8"),
        (lambda a: a < 3, hl.i32, 0.5, 5, "changes value 0 of its state from float32 to int32"),
        (lambda a: a, lambda a: a, 0, 5, "must be a bool"),
        (lambda: True, lambda: (), (), 5, "from 1 to"),
        (lambda a: a < 3, lambda a: a, 0, 2**31, "fits an int32"),
        (lambda a: a < 3, lambda a: a, 0, hl.f32(x), "fits an int32"),
        (lambda a: a < 3, lambda a: hl.undef(hl.Int(32)), 0, 5, "may not use undef"),
        (lambda a: a < 3, lambda a: func(x, a)[0], 0, 5, "depends on the state of a while_loop"),
        (lambda a: a < 3, lambda a: None, 0, 5, "body returned None"),
        (x < 3, lambda a: a, 0, 5, "cond must be a function"),
    ],
)
def test_mistakes_are_named(cond, body, init, limit, message):
    with pytest.raises((hl.HalideError, TypeError), match=message):
        hl.while_loop(cond, body, init, limit)


def test_an_index_that_the_state_decides_needs_bounds():
    table = bind(noise(9))
    with pytest.raises(hl.HalideError, match="clamp"):
        run(func(x, hl.while_loop(lambda i: i > 0, lambda i: table[i], x, 5)), 4)


def test_a_random_condition_is_drawn_at_each_step_and_ends_the_loop():
    steps = run(func(x, hl.while_loop(lambda k: hl.random_float() < 0.75, lambda k: k + 1, 0 * x, NO_LIMIT)), 20000)
    assert_allclose(np.bincount(steps)[:4] / steps.size, 0.25 * 0.75 ** np.arange(4), atol=0.015)


def test_a_pickle_keeps_nested_loops():
    def body(n, total):
        return n - 1, total + collatz(hl.while_loop, hl.select, n, 50)[1]

    out = pickle.loads(pickle.dumps(func(x, hl.while_loop(lambda n, total: n > 0, body, (x, 0), 20)[1])))
    want, interpreted = np.cumsum([plain_collatz(n)[1] for n in range(12)]), np.zeros(12, np.int32)
    interpret(out, [interpreted])
    assert run(out, 12).tolist() == interpreted.tolist() == want.tolist()


def test_lanes_that_leave_together_may_give_a_wider_result():
    @hl.jit
    def nearest(values, counts):
        r, least, out = hl.RDom([(0, values.width())]), hl.Func(), hl.Func()
        r.where(r.x < counts[x // 8, y])
        least[x, y] = 1000
        least[x, y] = hl.min(least[x, y], values[r.x, y] + hl.i32(hl.absd(x, r.x)))
        out[x, y] = hl.f64(least[x, y]) / 2
        return out.vectorize(x, 8, hl.TailStrategy.GuardWithIf)

    rng, columns = np.random.default_rng(0), np.arange(43)
    values, counts = rng.integers(0, 30, (5, 43), np.int32), rng.integers(0, 50, (5, 6), np.int32)
    costs = values[:, None] + abs(columns[:, None] - columns)
    want = costs.min(2, initial=1000, where=columns < counts[:, columns // 8, None]) / 2
    assert_array_equal(nearest(values, counts), want)
