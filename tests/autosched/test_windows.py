"""Large windows share their work with no schedule, and give what their definitions do."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl

x, y, z = hl.vars("x y z")
RNG = np.random.default_rng(8)


def func(args, value):
    f = hl.Func()
    f[args] = value
    return f


def around(*radii):
    return hl.RDom([(-radius, 2 * radius + 1) for radius in radii])


def folded(fold, values, radii, mode="edge"):
    """NumPy's fold over windows, with radii in its order of axes."""
    values = np.pad(values, [(radius, radius) for radius in radii], mode)
    for axis, radius in enumerate(radii):
        values = fold(sliding_window_view(values, 2 * radius + 1, axis), -1)
    return values


def run(device, function, *arguments, slides):
    arguments = [device.array(each) if isinstance(each, np.ndarray) else each for each in arguments]
    assert function.schedule_source(*arguments).count("slide_window") == slides
    result = function(*arguments)
    return np.array(result.numpy() if hasattr(result, "numpy") else result)


def box(src):
    r = around(25, 70)
    return func((x, y), hl.sum(hl.BoundaryConditions.repeat_edge(src)[x + r.x, y - r.y]))


def test_special_values_spoil_only_the_windows_that_hold_them(device):
    values = RNG.random((403, 301), np.float32)
    values[5, 7], values[200, 150], values[390, 280], values[330, 60] = np.nan, 1e30, np.inf, -np.inf
    got = run(device, hl.jit(box), values, slides=2)
    assert_allclose(got, folded(np.sum, values.astype(np.float64), (70, 25)), rtol=4e-7)


def test_windows_may_be_longer_than_the_array(device):
    values = RNG.integers(-(2**31), 2**31, (37, 45), np.int32)
    assert_array_equal(run(device, hl.jit(box), values, slides=2), folded(np.sum, values, (70, 25)).astype(np.int32))


def test_an_opening(device):
    @hl.jit
    def opening(src):
        r = around(20, 20)
        eroded = func((x, y), hl.minimum(hl.BoundaryConditions.mirror_interior(src)[x + r.x, y + r.y]))
        return func((x, y), hl.maximum(eroded[x - r.x, y - r.y]))

    values = (RNG.random((150, 261)) ** 0.002 * 65535).astype(np.uint16)
    want = folded(np.max, folded(np.min, values, (20, 20), "reflect"), (20, 20), "reflect")
    assert_array_equal(run(device, opening, values, slides=4), want)


def test_products_of_volumes_that_are_just_large_enough(device):
    @hl.jit(shape=(21, 35, 41))
    def correlation(a, b):
        r, out = hl.RDom([(0, 30), (0, 5), (0, 27)]), hl.Func()
        out[x, y, z] += hl.i32(a[x + r.x, y + r.y, z + r.z]) * b[x + r.x + 1, y + r.y, z + r.z] * 3
        return out

    a, b = RNG.integers(0, 256, (47, 39, 70), np.uint8), RNG.integers(0, 256, (47, 39, 71), np.uint8)
    want = 3 * a.astype(np.int32) * b[..., 1:]
    for axis, length in enumerate((27, 5, 30)):
        want = sliding_window_view(want, length, axis).sum(-1)
    assert_array_equal(run(device, correlation, a, b, slides=3), want)


def test_half_floats_are_summed_in_float32_and_rounded_once(device):
    @hl.jit
    def rolling(src):
        return func(x, hl.sum(hl.BoundaryConditions.repeat_edge(src)[x + around(600)]))

    values = np.resize(np.repeat([30_000, -30_000, 1], [20, 20, 9]), 5000).astype(np.float16)
    with np.errstate(over="ignore"):
        want = folded(np.sum, values.astype(np.float64), (600,)).astype(np.float16)
    assert np.isfinite(want).any()
    assert_array_equal(run(device, rolling, values, slides=1), want)


def test_a_radius_may_arrive_at_run_time(device):
    @hl.jit
    def dilate(src, radius):
        r = hl.RDom([(-radius, 2 * radius + 1)] * 2)
        return func((x, y), hl.maximum(hl.BoundaryConditions.repeat_edge(src)[x + r.x, y + r.y]))

    values = RNG.standard_normal((90, 133), np.float32)
    values[3, 4] = np.nan
    for radius in 40, 33, 0, -1:
        got, want = device.array(np.zeros_like(values)), np.full_like(values, -np.inf)
        dilate(device.array(values), radius, out=got)
        assert_array_equal(device.numpy(got), folded(np.max, values, (radius, radius)) if radius >= 0 else want)


@pytest.mark.parametrize(
    "value",
    [
        lambda src: hl.sum(src[x + (r := around(1, 1)).x, y + r.y]),
        lambda src: hl.sum(src[x + (r := around(30)), y] * hl.f32(r)),
        lambda src: hl.maximum(src[32 * x + around(15), y]),
    ],
    ids=["small", "weighted", "apart"],
)
def test_windows_with_nothing_to_gain_are_left(device, value):
    function = hl.jit(lambda src: func((x, y), value(hl.BoundaryConditions.repeat_edge(src))))
    assert "slide_window" not in function.schedule_source(device.array(np.zeros((64, 512), np.float32)))


def test_a_pasted_schedule_gives_the_same_code(device, tmp_path):
    def lowered(schedule):
        target = hl.Target("host-cuda" if device.name == "cuda" else "host")
        out = box(hl.ImageParam(hl.Float(32), 2, "src"))
        result = schedule(hl.Pipeline(out), target)
        out.compile_to_lowered_stmt(tmp_path / "code", target=target)
        return result, re.sub(r"(?<=[A-Za-z_$])\d+", "#", (tmp_path / "code").read_text())

    results, applied = lowered(lambda pipeline, target: pipeline.apply_autoscheduler(target, hl.AutoschedulerParams()))
    assert "slide_window" in results.schedule_source
    scope = {"hl": hl}
    exec(results.schedule_source, scope)
    assert lowered(lambda pipeline, _: scope["apply_schedule"](pipeline))[1] == applied


@pytest.mark.parametrize("shape", [(3, 70), (101, 203), (600, 700)])
def test_a_long_filter_between_two_kernels_shifts_its_last_step(cuda, shape):
    @hl.jit
    def smooth(a, taps):
        edge, r = hl.BoundaryConditions.repeat_image(a), hl.RDom(taps)
        columns = func((x, y), hl.sum(edge[x, y + r.x] * taps[r.x]))
        return func((x, y), hl.sum(columns[x + r.x, y] * taps[r.x]))

    want = values = np.random.default_rng(0).integers(0, 9, shape, np.int32)
    taps = np.arange(81, dtype=np.int32) % 3
    for axis in 0, 1:
        want = sum(np.roll(want, -k, axis) * tap for k, tap in enumerate(taps))
    assert_array_equal(cuda.numpy(smooth(cuda.array(values), cuda.array(taps))), want)
