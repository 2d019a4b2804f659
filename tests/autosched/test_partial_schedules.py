"""A hand schedule can be completed: its directives stay, and the scheduler settles what they leave open."""

import pickle
import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from devices import HOST

x, y, xi, yi = hl.vars("x y xi yi")
IMAGE = np.random.default_rng(0).integers(0, 9, (200, 300)).astype(np.int32)


def chain(src, count=4):
    """Each Func sums 3 x 3 points of the one before."""
    funcs = [hl.BoundaryConditions.repeat_edge(src)]
    for i in range(count):
        funcs.append(hl.Func(f"blur{i}"))
        funcs[-1][x, y] = sum(funcs[-2][x + dx, y + dy] for dx in (-1, 0, 1) for dy in (-1, 0, 1))
    return funcs[1:]


def expected(count=4):
    values = np.pad(IMAGE, count, mode="edge")
    for _ in range(count):
        values = np.lib.stride_tricks.sliding_window_view(values, (3, 3)).sum((2, 3))
    return values


def directed(source):
    """The Funcs that a printed schedule gives directives to."""
    return set(re.findall(r"^    (\w+)\.", source, re.MULTILINE))


def check(device, schedule):
    @hl.jit(complete_schedule=True)
    def blur(src):
        funcs = chain(src)
        schedule(*funcs)
        return funcs[-1]

    src, out = device.array(IMAGE), device.array(np.zeros_like(IMAGE))
    blur(src, out=out)
    assert_array_equal(device.numpy(out), expected())
    return blur.schedule_source(src)


def test_a_scheduled_output_keeps_its_loops(device):
    def schedule(a, b, c, out):
        out.gpu_tile(x, y, xi, yi, 16, 8) if device.name == "cuda" else out.parallel(y).vectorize(x, 8)

    source = check(device, schedule)
    assert "blur3" not in directed(source)
    assert "blur2.compute_root()" in source
    assert ("gpu_" in source) == (device.name == "cuda")


def test_a_func_that_is_only_placed_gets_loops(device):
    source = check(device, lambda a, b, c, out: (b.compute_root(), c.compute_inline()))
    assert "blur2" not in directed(source)
    assert "blur1.compute_at" not in source
    assert re.search(r"^    blur1\..*(vectorize|gpu_)", source, re.MULTILINE)


def test_the_funcs_between_a_loop_and_its_guest_stay_in_that_loop(device):
    source = check(device, lambda a, b, c, out: (out.split(y, y, yi, 16), b.compute_at(out, y)))
    assert "blur2.compute_at(blur3, y)" in source
    assert "blur0.compute_root()" in source


def test_nothing_is_moved_out_of_a_kernel(cuda):
    def schedule(a, b, c, out):
        out.gpu_tile(x, y, xi, yi, 16, 8)
        b.compute_at(out, x).gpu_threads(x, y)

    assert directed(check(cuda, schedule)) == {"blur0"}


def test_a_sliding_window_keeps_its_loop_serial():
    source = check(HOST, lambda a, b, c, out: c.store_root().compute_at(out, y))
    assert not re.search(r"^    blur3\..*parallel", source, re.MULTILINE)


def test_a_wrapper_and_an_open_update_are_scheduled(device):
    @hl.jit(shape=lambda src: src.shape[:1], complete_schedule=True)
    def row_sums(src):
        r, total, out = hl.RDom([(0, src.width())]), hl.Func("total"), hl.Func("out")
        total[y] += src[r, y]
        out[y] = total[y] - total[hl.max(y - 1, 0)]
        total.in_().compute_root()
        total.compute_root()
        return out

    src, out = device.array(IMAGE), device.array(np.zeros(200, np.int32))
    row_sums(src, out=out)
    assert_array_equal(device.numpy(out), np.diff(IMAGE.sum(1), prepend=IMAGE[0].sum()))


def test_apply_autoscheduler_keeps_directives():
    src = hl.Buffer(IMAGE)
    out = chain(src)[-1]
    out.parallel(y)
    source = hl.Pipeline(out).apply_autoscheduler(hl.Target("host"), hl.AutoschedulerParams()).schedule_source
    assert "blur2" in directed(source)
    assert "blur3" not in directed(source)
    assert_array_equal(out.realize([300, 200]), expected())


def by_rows(src):
    out = chain(src)[-1]
    out.parallel(y)
    return out


def test_completion_survives_pickling_and_reaches_a_caller():
    inner = pickle.loads(pickle.dumps(hl.jit(by_rows, complete_schedule=True)))
    assert "blur2" in directed(inner.schedule_source(IMAGE))
    assert "blur2" in directed(hl.jit(lambda src: inner(src)).schedule_source(IMAGE))
    copy = pickle.loads(pickle.dumps(inner.pipeline(IMAGE)))
    assert "blur2" in directed(copy.schedule_source([300, 200], params={"src": IMAGE}))


def test_inlining_that_multiplies_the_work_is_warned_of():
    with pytest.warns(hl.PerformanceWarning, match=r'"blur0".* about 4. times.*complete_schedule=True') as caught:
        hl.jit(by_rows).pipeline(IMAGE)
    assert caught[0].filename == __file__


def test_an_inlined_reduction_is_warned_of_by_realize():
    src, r, total, out = hl.Buffer(IMAGE), hl.RDom([(0, 300)]), hl.Func("total"), hl.Func("out")
    total[y] += src[r, y]
    out[x, y] = src[x, y] - total[y]
    with pytest.warns(hl.PerformanceWarning, match='"total"'):
        assert_array_equal(out.parallel(y).realize([300, 200]), IMAGE - IMAGE.sum(1, keepdims=True))


@pytest.mark.parametrize("remedy", [hl.Func.compute_root, hl.Func.compute_inline])
def test_a_schedule_that_places_its_funcs_is_not_warned_of(remedy):
    def placed(src):
        *stages, out = chain(src)
        for each in stages:
            remedy(each)
        return out

    with warnings.catch_warnings(action="error"):
        hl.jit(placed).pipeline(IMAGE)
