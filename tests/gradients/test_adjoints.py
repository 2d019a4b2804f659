"""propagate_adjoints agrees with finite differences, and refuses what it cannot differentiate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from slopes import check, image, interpreted, values_of

import halgo as hl

x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
Edges = hl.BoundaryConditions


def func(args, value):
    f = hl.Func()
    f[args] = value
    return f


def over(*extents):
    return hl.RDom([(0, extent) for extent in extents])


def test_every_operator():
    a, b = image(6, low=0.1, high=0.9), image(6, low=1.1, high=1.9, seed=1)
    p, q = a[x], b[x]
    unary = ["sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh"]
    unary += ["atanh", "erf", "fract", "likely", "strict_float"]
    values = [getattr(hl, name)(p) for name in unary]
    values += [hl.acosh(q), hl.abs(p - 0.5), -p, p - q, p * q, p / q, q % p, p**3, p**-2, hl.pow(p, q), hl.atan2(p, q)]
    values += [hl.hypot(p, q), hl.min(p, q - 1), hl.max(p, q - 1), hl.clamp(p, 0.3, 0.6), hl.lerp(p, q, p * p)]
    values += [hl.select(p < 0.5, p * q, q), hl.fma(p, q, p), hl.floor(q * 3) * p, hl.f64(hl.i32(q * 3)) * q]
    check(func((x, y), hl.mux(y, values)), [6, len(values)], a, b)


INDICES = {
    "stencil": lambda f, r: f[x, y] * f[x + 2, y + 1] + f[x + 1, y],
    "transposed": lambda f, r: f[y, x] * f[x, y],
    "flipped": lambda f, r: f[9 - x, y],
    "sheared": lambda f, r: f[x + y, x - y + 4],
    "diagonal": lambda f, r: f[x, x] * f[y, 3],
    "strided": lambda f, r: f[2 * x + 1, 3 * y] * f[9 - 2 * x, y],
    "upsampled": lambda f, r: f[x // 2, (y + 1) // 3] * f[(x + 1) // 2, y],
    "interpolated": lambda f, r: f[x // 2 + 2 * (x % 2), y // 3 + (y + 1) % 3] * f[(x + 1) // 2 - (x + 1) % 2 + 1, y],
    "resampled": lambda f, r: f[3 * x // 2, y // 2 * 2],
    "window": lambda f, r: hl.sum(f[x + r.x, y + r.y] * f[r.x, r.y]),
    "pooled": lambda f, r: hl.sum(hl.sin(f[2 * x + r.y, 2 * y - r.x + 2])),
    "dilated": lambda f, r: hl.sum(f[x + 2 * r.x, y] * r.y),
    "shuffled": lambda f, r: f[x // 2 + 3 * (y % 2), 2 * (y // 2) + x % 2],
    "flattened": lambda f, r: f[x + (f.height() - 9) * y, 0],
    "scaled": lambda f, r: f[hl.i32(x * 1.7), y],
    "clamped": lambda f, r: f[hl.clamp(3 * x - 2, 1, 7), hl.max(y - 2, 0)] * f[hl.min(x + 7, 9), y],
    "promised": lambda f, r: f[hl.unsafe_promise_clamped(x + y, 0, 9), y],
    "looked up": lambda f, r: f[hl.clamp(hl.i32(f[x, y] * 5 + 5), 0, 9), y] * f[x, y],
}


@pytest.mark.parametrize("name", INDICES)
def test_indices(name):
    src = image(10, 10)
    check(func((x, y), INDICES[name](src, over(3, 2))), [5, 4], src)


BOUNDARIES = {name: getattr(Edges, name) for name in ("repeat_edge", "repeat_image", "mirror_image", "mirror_interior")}
BOUNDARIES["constant_exterior"] = lambda source: Edges.constant_exterior(source, 0.5)


@pytest.mark.parametrize("name", BOUNDARIES)
def test_boundary_conditions_at_every_size(name):
    src = image(5, 4)
    edged = BOUNDARIES[name](src)
    out = func((x, y), edged[x - 2, y] * edged[x + 1, y - 1] + edged[x, y + 7])
    for extents in ((1, 1), (2, 3), (5, 4)):
        src.set(values_of(image(*extents)))
        check(out, [6, 3], src, compiled=extents == (5, 4))


@pytest.mark.parametrize("name", ["repeat_edge", "constant_exterior"])
def test_stencils_become_gathers(name):
    src, r = image(8, 8), over(3, 3)
    edged = BOUNDARIES[name](src)
    out = func((x, y), hl.sum(edged[2 * x + r.x - 1, y // 2 + 2 * (y % 2) + r.y - 1]))
    pipeline = hl.Pipeline(hl.propagate_adjoints(out, image(4, 16))[src])
    funcs = hl._go.bridge.call("Funcs", pipeline)
    assert any("margins" in f.name() for f in funcs) == (name == "repeat_edge")
    for f in funcs:
        for update in range(f.num_update_definitions()):
            assert [str(arg) for arg in f.update_args(update)] == [str(hl.Expr(v)) for v in f.args()]


def test_a_warp_by_coordinates_that_nothing_bounds():
    src, flow = image(6, 3), image(6, 3, low=-4, high=4, seed=1)
    edged, at = Edges.repeat_edge(src), x + flow[x, y]
    left = hl.i32(hl.floor(at))
    d = check(func((x, y), hl.lerp(edged[left, y], edged[left + 1, y], at - left)), [6, 3], src, flow)
    with pytest.raises(hl.HalideError, match="could be anything"):
        d[edged]


def test_an_index_that_another_func_limits():
    src, table = image(8), image(4, seed=1)
    level = func(x, hl.u8(hl.clamp(src[x] * 2 + 2, 0, 3)))
    curve = func(x, hl.sin(table[x]))
    check(func(x, curve[level[x]] * src[x]), [8], src, table)


def test_scalars():
    src, gain, scale = image(9), hl.Param(hl.Float(64), "gain", 0.7), hl.Param(hl.Float(64), "scale", 1.37)
    left = hl.i32((x + 0.25) * scale)
    value = hl.lerp(src[left], src[left + 1], (x + 0.25) * scale - left)
    check(func(x, hl.exp(gain * value) + gain), [5], src, gain, scale)


@pytest.mark.parametrize("name", ["sum", "product", "minimum", "maximum", "argmin", "argmax"])
def test_inline_reductions(name):
    src, r = image(6, 4), over(3, 2)
    value = getattr(hl, name)(src[x + r.x, y + r.y] * (r.x + 1))
    check(func((x, y), value[2] if name.startswith("arg") else value), [4, 3], src)


def test_a_product_with_zeros():
    src = image(4, 3)
    src.set(np.array([[1.0, 2, 3, 4], [1, 0, 3, 4], [0, 2, 0, 4]]))
    check(func(y, hl.product(src[over(src.width()).x, y])), [3], src)


def test_a_factored_reduction():
    src, outer, inner = image(11), hl.RVar("outer"), hl.RVar("inner")
    r, total = over(src.width()), func((), hl.f64(0))
    total[()] += hl.sin(src[r.x])
    total.update().split(r.x, outer, inner, 4).rfactor(outer, x).compute_root()
    check(total, [], src)


def overwrite(f, src):
    f[2, y] = f[3, y] * src[0, y]
    f[x, 1] = hl.sin(f[x, 1]) * f[x, 0]
    f[x, y] = f[x, y] * f[x, y]


def overwrite_many_times(f, src):
    r = over(6, 3)
    f[r.x // 2, y] = src[r.x, r.y] * src[r.x, y]


def histogram(f, src):
    r = over(6, 3)
    f[hl.clamp(hl.i32(src[r.x, r.y] * 3 + 3), 0, 5), r.y] -= src[r.x, r.y] ** 2


def scattered_maximum(f, src):
    r = over(6)
    f[r.x % 2, y] = hl.max(f[r.x % 2, y], src[r.x, y] * 0.9)


def triangle(f, src):
    r = over(6)
    r.where(r.x <= x)
    f[x, y] += src[x - r.x, y] * src[r.x, y]


def where_data_say(f, src):
    r = over(6)
    r.where(src[r.x, y] > 0)
    f[r.x, y] = f[r.x, y] * src[5 - r.x, y]


def prefix_sum(f, src):
    r = hl.RDom([(1, 5)])
    f[r.x, y] += f[r.x - 1, y]


def recursive_filter(f, src):
    r = hl.RDom([(2, 4)])
    f[r.x, y] = hl.tanh(f[r.x - 1, y] * src[0, 0] + f[r.x - 2, y] * f[r.x, y])
    f[5 - r.x, y] = f[6 - r.x, y] * f[5 - r.x, y] + src[r.x, y]


def relaxation(f, src):
    r = hl.RDom([(1, 4), (1, 2)])
    f[r.x, r.y] = f[r.x - 1, r.y] * f[r.x + 1, r.y - 1] + f[r.x + 1, r.y]


def every_other(f, src):
    r = hl.RDom([(1, 2)])
    f[2 * r.x, y] = f[2 * r.x - 2, y] * f[2 * r.x - 1, y] * f[0, y]


def horner(f, src):
    r = over(3, 2)
    r.where(r.x + r.y < 3)
    f[x, y] = f[x, y] * src[x, y] + src[r.x, r.y]


def sometimes_undefined(f, src):
    f[x, y] = hl.select(src[x, y] > 0, f[x, y] * f[x, y], hl.undef(hl.Float(64)))


UPDATES = [overwrite, overwrite_many_times, histogram, scattered_maximum, triangle, where_data_say, prefix_sum]
UPDATES += [recursive_filter, relaxation, every_other, horner, sometimes_undefined]


@pytest.mark.parametrize("update", UPDATES)
def test_updates(update):
    src = image(6, 3)
    f = func((x, y), hl.cos(src[x, y]) * src[x, y])
    update(f, src)
    check(func((x, y), f[x, y] * f[x, y]), [6, 3], src)


def test_coupled_tuples():
    src, r = image(5, 2), hl.RDom([(1, 4)])
    turning = func(x, (src[x, 0], src[x, 1], x))
    re, im, count = turning[r.x - 1]
    turning[r.x] = re * turning[r.x][0] - im * turning[r.x][1], re * turning[r.x][1] + im * turning[r.x][0], count + 1
    running = func((), (hl.f64(-10), hl.f64(0)))
    peak = hl.max(running[()][0], src[r.x, 0])
    running[()] = peak, running[()][1] * hl.exp(running[()][0] - peak) + hl.exp(src[r.x, 0] - peak)
    d = check(func(x, turning[x][0] * turning[x][2] + running[()][1]), [5], src)
    assert d[turning].types() == turning.types()


def test_second_derivatives():
    src = image(5)
    edged = Edges.repeat_edge(src)
    loss = func((), hl.sum(hl.exp(edged[(r := over(5)).x - 1]) / (2 + edged[r.x + 1])))
    check(hl.propagate_adjoints(loss)[src], [5], src)


def test_a_discarded_nan_stays_out_of_the_gradient():
    src = image(8)
    root = func(x, hl.sqrt(src[x]))
    scaled = func(x, root[x] * src[x])
    check(func(x, hl.select(src[x] > 0, scaled[x] + hl.log(src[x]), src[x])), [8], src)


def test_schedules_effects_and_output_sizes_stay_with_the_forward_pipeline(capfd):
    src, out = image(9), hl.Func(hl.Float(64), 1, "out")
    inner = func(x, hl.print(hl.sin(src[x])))
    out[x] = inner[x] * inner[x + 1] / out.output_buffer().width()
    inner.compute_at(out, x)
    gradient = hl.propagate_adjoints(out, np.ones(8))[src].realize([9])
    s = np.pad(np.sin(values_of(src)), 1)
    assert_allclose(gradient, (s[:-2] + s[2:]) * np.cos(values_of(src)) / 8)
    assert capfd.readouterr() == ("", "")


def test_each_overload_and_each_update():
    data = hl.Buffer(np.arange(1, 5, dtype=np.float32))
    f = func(x, data[x] * 2)
    f[x] = f[x] * 3
    f[1] = 0.0
    by_func = hl.propagate_adjoints(f, func(x, hl.f32(x)), [hl.Range(1, 2)])
    by_buffer = hl.propagate_adjoints(f, hl.Buffer(np.float32([0, 1, 2])))
    for d in (by_func, by_buffer):
        found = [list(np.array(d[key].realize([4]))) for key in ((f, 1), (f, 0), (f, -1), f, data)]
        assert found == [[0, 1, 2, 0], [0, 0, 2, 0], [0, 0, 6, 0], [0, 0, 6, 0], [0, 0, 12, 0]]


def test_half_floats_are_summed_in_float32():
    gain = hl.Buffer(np.ones(1, np.float16))
    d = hl.propagate_adjoints(func(x, gain[hl.Expr(0)]), np.ones(5000, np.float16))
    assert_array_equal(d[gain].realize([1]), np.float16([5000]))


def test_a_gradient_may_be_realized_over_any_region():
    src = image(9)
    d = hl.propagate_adjoints(func(x, src[x * x]), np.ones(3))
    assert_array_equal(d[src].realize([2]), [1, 1])
    assert_array_equal(interpreted(d[src], [12]), np.isin(range(12), [0, 1, 4]))


def test_what_has_no_gradient_raises():
    names = "fine", "rounded", "bits", "tangled", "unread"
    fine, rounded, bits, tangled, unread = (image(4, name=name) for name in names)
    count, r = hl.Param(hl.Int(32), "count", 2), over(4)
    pattern = func(x, hl.reinterpret(hl.UInt(64), bits[x]) >> 1)
    shuffled = hl.Func("shuffled")
    shuffled[x] = tangled[x]
    shuffled[r.x] = shuffled[r.x] * shuffled[3 - r.x]
    parts = fine[x] * count, hl.floor(rounded[x]), hl.reinterpret(hl.Float(64), pattern[x]), bits[x], shuffled[x]
    d = hl.propagate_adjoints(func(x, sum(parts)), np.ones(4))
    assert_array_equal(d[fine].realize([4]), [2] * 4)
    causes = {
        rounded: '"rounded".*zero wherever it exists',
        bits: '"bits".*reinterpret',
        tangled: '"tangled".*update 0 of Func "shuffled" overwrites',
        unread: '"unread".*does not read it',
        count: '"count".*Only floating-point',
        (shuffled, 1): "no update 1",
    }
    for key, cause in causes.items():
        with pytest.raises(hl.HalideError, match=cause):
            d[key]


def test_bad_seeds_raise():
    f = func(x, hl.f32(x))
    causes = {
        "undefined Func": (hl.Func(),),
        "in floating point": (func((), 1),),
        "Sum it to a scalar": (f,),
        "They must match": (f, func((x, y), 1.0), [(0, 4)]),
        "only parameters": (f, f, [(0, x)]),
    }
    for cause, args in causes.items():
        with pytest.raises(hl.HalideError, match=cause):
            hl.propagate_adjoints(*args)


def test_gathers_scatters_and_scans_on_cuda(cuda):
    src, weights, gain = image(6, 3), image(6, 3, seed=1), hl.Param(hl.Float(64), "gain", 0.7)
    edged = Edges.repeat_edge(src)
    f = func((x, y), edged[x - 1, y] * edged[hl.i32(src[x, y] * 9), y + 1] * gain)
    prefix_sum(f, src)
    derivative = hl.propagate_adjoints(f, weights)
    funcs, results = [derivative[src], derivative[gain]], [cuda.array(np.zeros(shape)) for shape in ((3, 6), ())]
    call = hl.Pipeline(funcs).compile_to_callable([src, weights, gain])
    call(cuda.array(values_of(src)), cuda.array(values_of(weights)), 0.7, *results)
    assert_allclose(results[0].numpy(), interpreted(funcs[0], [6, 3]))
    assert_allclose(results[1].numpy(), interpreted(funcs[1], []))
