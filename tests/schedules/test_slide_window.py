"""slide_window keeps an update's results and its reads, for any length of window."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl

x, y, xi, yi = hl.vars("x y xi yi")
RNG = np.random.default_rng(5)


def store_all(device, funcs):
    for f in funcs:
        f.compute_root()
        if device.name == "cuda":
            for stage in f, *map(f.update, range(f.num_update_definitions())):
                stage.gpu_tile(x, xi, 32, hl.TailStrategy.GuardWithIf)


@pytest.mark.parametrize(("blocks", "overlap", "stride"), [([4, 2], False, 1), ([3, 2], True, -1), ([5], False, 2)])
def test_any_length_at_run_time_reads_only_its_windows(device, blocks, overlap, stride):
    src, first, length = hl.ImageParam(hl.Int(32), 1), hl.Param(hl.Int(32)), hl.Param(hl.Int(32))
    r, out = hl.RDom([(first, length)]), hl.Func("out")
    out[x] = x
    out[x] += src[x + 90 - first - (r - first) if stride < 0 else stride * x + r - first]
    store_all(device, [*out.update().slide_window(r, blocks, overlap=overlap), out])
    run = out.compile_to_callable([src, first, length])
    for count in *range(-2, 20), 33, 64:
        start, width = int(RNG.integers(-9, 9)), int(RNG.integers(4, 45))
        last = 90 - start + width - 1 if stride < 0 else stride * (width - 1) + count - 1
        values, got = RNG.integers(-(2**31), 2**31, last + 1, np.int32), device.array(np.zeros(width, np.int32))
        run(device.array(values), start, count, got)
        places = np.arange(width)[:, None] * abs(stride) + (
            90 - start - np.arange(count) if stride < 0 else np.arange(count)
        )
        assert_array_equal(device.numpy(got), (np.arange(width) + values[places].sum(1)).astype(np.int32), f"{count}")


def extremes(values):
    r, out = hl.RDom([(0, 19), (0, 11)], "r"), hl.Func("out")
    value = hl.Buffer(values)[x + r.x, y + r.y]
    out[x, y] = hl.u8(255), hl.u8(0)
    out[x, y] = hl.min(out[x, y][0], value), hl.max(value, out[x, y][1])
    terms, *others = out.update().slide_window(r.x, [4], overlap=True)
    return out, [*terms.update().slide_window(r.y, [2, 2]), terms, *others]


def test_a_box_slides_one_axis_after_another_and_is_pickled():
    values = RNG.integers(0, 256, (23, 47), np.uint8)
    out, made = extremes(values)
    assert [f.name() for f in made[6:]] == ["out_terms", "out_blocks1", "out_window1", "out_window"]
    for f in made:
        f.compute_root()
    windows = np.lib.stride_tricks.sliding_window_view(values, (11, 19))
    least, most = pickle.loads(pickle.dumps(out)).realize([29, 13])
    assert_array_equal(least, windows.min((2, 3)))
    assert_array_equal(most, windows.max((2, 3)))


def test_it_leaves_the_rest_to_the_automatic_scheduler():
    out, _ = extremes(np.zeros((23, 47), np.uint8))
    assert "compute_root" in out.schedule_source([29, 13])


def test_a_where_on_other_variables_moves_with_them():
    values = RNG.integers(0, 99, (5, 40), np.int32)
    r, out = hl.RDom([(0, 21), (0, 5)]), hl.Func()
    r.where(r.y != 2)
    out[x] -= hl.Buffer(values)[x + r.x, r.y] * r.y
    out.update().slide_window(r.x)
    assert_array_equal(out.realize([20]), -np.convolve([0, 1, 0, 3, 4] @ values, np.ones(21), "valid"))


@pytest.mark.parametrize(
    "update",
    [
        lambda f, g, r: f[x] + g[x + r] * g[r],
        lambda f, g, r: f[x] + g[x + r] * x,
        lambda f, g, r: f[x] + g[x + r] * g[x - r],
        lambda f, g, r: f[x] + g[x + 2 * r],
        lambda f, g, r: f[x] + g[x / 2 + r],
        lambda f, g, r: f[x] + g[x + r] * hl.random_int(),
        lambda f, g, r: f[x] + hl.print(g[x + r]),
    ],
)
def test_other_reductions_are_refused(update):
    f, g, r = hl.Func(), hl.ImageParam(hl.Int(32), 1), hl.RDom([(0, 30)])
    f[x] = 0
    f[x] = update(f, g, r)
    with pytest.raises(hl.HalideError, match="do not share their terms"):
        f.update().slide_window(r)


def test_misuse_is_refused():
    def attempt(directive, message, value=lambda old, term: old + term, condition=None):
        f, g, r = hl.Func(), hl.ImageParam(hl.Int(32), 1), hl.RDom([(0, 30), (0, 2)])
        if condition:
            r.where(condition(r))
        f[x] = 0
        f[x] = value(f[x], g[x + r.x])
        with pytest.raises(hl.HalideError, match=message):
            directive(f.update(), r.x)

    slide = hl.Stage.slide_window
    attempt(slide, "associativity", value=lambda old, term: 2 * old + term)
    attempt(slide, "in no where", condition=lambda r: x + r.x > 0)
    attempt(lambda s, r: s.slide_window(x), "not in the reduction domain")
    attempt(lambda s, r: s.unroll(r, 2).slide_window(r), "before any split")
    for blocks in [1], [-4], [2000], [64] * 5:
        attempt(lambda s, r, blocks=blocks: s.slide_window(r, blocks), "blocks of 2 to 1024")
