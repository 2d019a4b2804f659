"""Radii, strides and the lengths of tables give right results, whether or not they are compiled in."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl

x, y = hl.vars("x y")
IMAGE = np.random.default_rng(0).integers(0, 9, (70, 264), np.int32)


def correlated(image, taps):
    for axis in (0, 1):
        places = np.arange(image.shape[axis]) - len(taps) // 2
        image = sum((tap * image.take(places + i, axis, mode="clip") for i, tap in enumerate(taps)), 0 * image)
    return image


def test_tables_of_any_length(device):
    @hl.jit
    def separable(src, taps):
        r, half, down = hl.RDom([(0, taps.width())]), taps.width() / 2, hl.Func("down")
        down[x, y] = hl.sum(hl.BoundaryConditions.repeat_edge(src)[x, y + r - half] * taps[r])
        return hl.lambda_func(x, y, hl.sum(down[x + r - half, y] * taps[r]))

    # Five are constants. The others are under a limit, or too long for one.
    for length in (5, 2, 6, 1, 7, 8, 16, 9, 5, 17, 32, 130, 7):
        taps, got = np.arange(length, dtype=np.int32) % 3 + 1, device.array(np.zeros_like(IMAGE))
        separable(device.array(IMAGE), device.array(taps), out=got)
        assert_array_equal(device.numpy(got), correlated(IMAGE, taps), length)


@pytest.mark.parametrize("kind", [int, float])
def test_a_radius_that_only_the_kernel_reads(kind):
    @hl.jit
    def weighted(src, size):
        r = hl.RDom([(0, hl.i32(size * 2) + 1)])
        return hl.lambda_func(x, y, hl.sum(src[x, y] * r * hl.i32(size)))

    for size in map(kind, (2, 3.6, 2.2, 0, -4, 1, 4, 5, 6, 7.9, 2, 300, 3.1)):
        assert_array_equal(weighted(IMAGE, size), IMAGE * sum(range(int(size * 2) + 1)) * int(size), size)


def test_a_param_is_read_again_at_each_call():
    step, src = hl.Param(hl.Int(32), "step"), hl.Buffer(IMAGE)
    out = hl.lambda_func(x, y, hl.BoundaryConditions.repeat_edge(src)[x * step, y / step])
    for value in (2, 3, 2, 20, 30, 3):
        step.set(value)
        want = IMAGE[np.arange(70) // value].take(np.arange(100) * value, 1, mode="clip")
        assert_array_equal(out.realize([100, 70]), want, value)


def test_sizes_that_share_code_are_right(device):
    @hl.jit
    def centred(src):
        r, total = hl.RDom([(0, src.width())]), hl.Func("total")
        total[y] = hl.sum(src[r, y])
        return hl.lambda_func(x, y, src[x, y] - total[y])

    rng = np.random.default_rng(1)
    for shape in [(64, 256), (64, 128), (32, 384), *rng.integers(40, 280, (30, 2))]:
        image = rng.integers(0, 9, shape, np.int32)
        got = device.array(np.zeros_like(image))
        centred(device.array(image), out=got)
        assert_array_equal(device.numpy(got), image - image.sum(1, keepdims=True))


@pytest.mark.parametrize("size", [24, 40, 333])
def test_a_resize_is_scheduled_for_its_scale(size):
    @hl.jit(shape=lambda src, size: (size, size))
    def resize(src, size):
        image, n = hl.BoundaryConditions.repeat_edge(src), hl.Var("n")
        for axis, length in ((1, src.height()), (0, src.width())):
            scale, first, weight, resized = hl.f32(length) / size, hl.Func(), hl.Func(), hl.Func()
            r = hl.RDom([(0, hl.i32(hl.ceil(2 * scale)) + 1)])
            first[x] = hl.i32(hl.floor(x * scale)) - 1
            weight[x, n] = (x + n) % 3
            term = weight[y, r] * image[x, first[y] + r] if axis else weight[x, r] * image[first[x] + r, y]
            resized[x, y] = hl.sum(term)
            image = resized
        return image

    want, places = IMAGE, np.arange(size)
    for axis in (0, 1):
        scale = np.float32(want.shape[axis]) / np.float32(size)
        first = np.floor(places.astype("f") * scale).astype(int) - 1
        taps = range(int(np.ceil(2 * scale)) + 1)
        want = sum(np.expand_dims((places + n) % 3, 1 - axis) * want.take(first + n, axis, mode="clip") for n in taps)
    assert_array_equal(resize(IMAGE, size), want)
    assert "rfactor" not in resize.schedule_source(IMAGE, size)  # as if there were thousands of taps
