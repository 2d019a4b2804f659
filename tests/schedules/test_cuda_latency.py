"""What keeps CUDA threads from waiting, on main memory or on each other, leaves the results alone."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from bench.workloads import WORKLOADS
from halgo._go.bridge import call_slow
from support import Tail, bind, noise, variables

x, y, c, xo, xi, yo, yi, u, v = variables()


def kernels_of(out, *shapes):
    layouts = [([(0, width, 1), (0, height, width)], 16) for height, width in shapes]
    source = call_slow("Source", hl.Pipeline(out), hl.Target("host-cuda"), layouts)
    return source[source.index("__global__") :]


def computed(cuda, src, out, data, like):
    result = cuda.array(np.zeros_like(like))
    out.compile_to_callable([src])(cuda.array(data), result)
    return cuda.numpy(result)


def row_histograms():
    """Each thread of a row's block takes four neighbours in each of two places, for as many turns as there are."""
    src, counts = hl.ImageParam(hl.UInt(8), 2), hl.Func()
    r, (step, thread, pair) = hl.RDom([(0, src.width())]), map(hl.RVar, ("step", "thread", "pair"))
    counts[x, y] = 0
    counts[hl.i32(src[r.x, y]), y] += 1
    counts.gpu_tile(x, y, xo, yo, xi, yi, 32, 1)
    update = counts.update().atomic().split(r.x, r.x, step, 4).split(r.x, r.x, thread, 32).split(r.x, r.x, pair, 2)
    update.reorder(step, pair, r.x, thread, y).unroll(step).unroll(pair).gpu_threads(thread).gpu_blocks(y)
    return src, counts


@pytest.mark.parametrize("width", [1, 3, 127, 129, 255, 256, 257, 643, 1023])
def test_the_last_turn_of_a_long_loop_covers_the_rest(cuda, width):
    data = noise((3, width), np.uint8, high=256)
    want = np.stack([np.bincount(row, minlength=256) for row in data]).astype(np.int32)
    assert_array_equal(computed(cuda, *row_histograms(), data, want), want)


def test_only_the_last_turn_is_guarded_and_it_reads_first():
    source = kernels_of(row_histograms()[1], (8, 1021), (8, 256))
    steps = "".join(word[0] for word in re.findall(r"for \(|atomicAdd|= p1\[", source[source.index("for (") :]))
    assert re.fullmatch(r"fa{8}f(=+a+)+", steps) and "====aaaa" in steps


def test_loads_come_before_the_divisions_of_a_step(cuda):
    data = noise((40, 70), np.float32, low=1)
    src, out = bind(data), hl.Func()
    out[x, y] = 840 / src[x, y]
    out.split(y, y, v, 20).unroll(v).reorder(v, x, y).gpu_tile(x, y, xo, yo, xi, yi, 32, 1)
    steps = "".join(word[0] for word in re.findall(r"= p1\[|/ ", kernels_of(out, (40, 64), (40, 64))))
    assert steps == "=" * 16 + "/" * 16 + "=" * 4 + "/" * 4
    assert_array_equal(computed(cuda, src, out, data, data), 840 / data)


def test_a_value_that_the_step_writes_is_not_loaded_early(cuda):
    data, r = noise((9, 70), np.float32, low=1), hl.RDom([(1, 8)])
    src, out = bind(data), hl.Func()
    out[x, y] = src[x, y]
    out[x, r.x] = src[x, r.x] / out[x, r.x - 1]
    out.gpu_tile(x, y, xo, yo, xi, yi, 32, 1).update().unroll(r.x).reorder(r.x, x).gpu_tile(x, xo, xi, 32)
    want = data.copy()
    for row in range(1, 9):
        want[row] /= want[row - 1]
    assert_array_equal(computed(cuda, src, out, data, want), want)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_planes_of_shared_memory_start_in_different_banks(cuda, dtype):
    data = noise((32, 64), dtype, high=4)
    src, planes, out = bind(data), hl.Func(), hl.Func()
    planes[x, y, c] = src[x, y] + hl.cast(src.type(), 10 * c)
    out[x, y] = planes[x, y, hl.clamp(hl.i32(src[x, y]), 0, 3)]
    out.gpu_tile(x, y, xo, yo, xi, yi, 32, 8, Tail.ShiftInwards)
    planes.compute_at(out, xo).gpu_threads(x, y)
    assert f"* {256 + 16 // data.itemsize};" in kernels_of(out, (32, 64), (32, 64))
    assert_array_equal(computed(cuda, src, out, data, data), 11 * data)


def test_planes_are_not_padded_past_the_limit_of_shared_memory(cuda, standin):
    """A plane takes 1 KiB, and the stand-in's first device has 227."""

    def through_planes(count):
        data = noise((8, 32), np.float32, high=count)
        src, planes, out = bind(data), hl.Func(), hl.Func()
        planes[x, y, c] = src[x, y] + c
        out[x, y] = planes[x, y, hl.clamp(hl.i32(src[x, y]), 0, count - 1)]
        out.gpu_tile(x, y, xo, yo, xi, yi, 32, 8, Tail.ShiftInwards)
        planes.compute_at(out, xo).gpu_threads(x, y)
        assert_array_equal(computed(cuda, src, out, data, data), 2 * data)

    through_planes(227)
    with pytest.raises(hl.HalideError, match=f"needs {228 << 10} bytes of shared memory"):
        through_planes(228)


def test_a_tail_that_seems_to_overrun_an_input_costs_no_wide_steps(cuda):
    """The shifted tail of a tile of a clamped Func has a footprint far beyond the input."""
    arrays = [cuda.array(np.zeros((4096, 4096), np.float32)) for _ in range(2)]
    parameters, out = WORKLOADS["local_laplacian"].build(hl, "none")
    source = out.compile_to_callable(parameters).schedule_source(*arrays)
    assert re.search(r"boosted_wrapper.*align_bounds", source)
