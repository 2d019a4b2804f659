"""Arrays with odd lifetimes, strides and sizes."""

import contextlib
import gc
import weakref

import numpy as np
from numpy.testing import assert_array_equal

import halgo as hl
from support import Tail, bind, noise, run, variables

x, y, c, xo, xi, yo, yi, u, v = variables()


def test_image_param_holds_its_array_then_lets_go():
    src, out = hl.ImageParam(hl.Int(32), 1), hl.Func()
    out[x] = src[x] + 1
    out.compile_jit()
    a = noise(64)
    want, alive = a + 1, weakref.ref(a)
    src.set(hl.Buffer(a))
    del a
    gc.collect()
    assert alive() is not None, "the array was freed while still bound"
    assert_array_equal(run(out, 64), want)
    src.reset()
    gc.collect()
    assert alive() is None, "the array leaked"


def test_sliced_flipped_transposed_and_repeated_views():
    a = noise((12, 20))
    src, out = hl.ImageParam(hl.Int(32), 2), hl.Func()
    src.dim(0).set_stride(hl.Expr())
    out[x, y] = src[x, y] * 2 + x
    out.vectorize(x, 4, Tail.GuardWithIf)
    repeat = np.lib.stride_tricks.as_strided
    for view in (
        a[:, 5:],
        a[1::3, ::2],
        a[::-1],
        a[:, ::-1],
        a.T,
        a[::-2, ::-3].T,
        repeat(a, (6, 20), (0, 4)),
        repeat(a, (12, 9), (80, 0)),
    ):
        src.set(hl.Buffer(view))
        h, w = view.shape
        assert_array_equal(run(out, w, h), view * 2 + np.arange(w), str(view.strides))


def test_batch_of_zero_images():
    a = np.zeros((0, 6), np.float32)
    src, out = bind(a), hl.Func()
    out[x, y] = src[x, y] + 1
    got = run(out, 6, 0)
    assert got.shape == (a + 1).shape and got.dtype == a.dtype


def test_output_that_is_also_the_input():
    """The call gives the right answer or is refused."""
    a = noise(21)
    want = a + 10
    src, out = bind(a), hl.Func()
    out[x] = src[x] + 10
    out.vectorize(x, 8)
    with contextlib.suppress(hl.HalideError):
        out.realize(hl.Buffer(a))
        assert_array_equal(a, want)


def test_offsets_beyond_two_to_the_31():
    a = np.zeros((5, 1 << 30), np.uint8)  # address space only: five pages get touched
    a[:, 8:16] = noise((5, 8), np.uint8, low=1)
    src, out = bind(a), hl.Func()
    out[x, y] = src[x + 8, y]
    with contextlib.suppress(hl.HalideError):
        assert_array_equal(run(out, 8, 5), a[:, 8:16])
    large = hl.get_host_target().with_feature(hl.TargetFeature.LargeBuffers)
    assert_array_equal(np.asarray(out.realize([8, 5], large)), a[:, 8:16])
