"""Division, NaN and infinity mean the same however they are compiled."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl
from support import bind, euclid, run, variables

x, y, c, xo, xi, yo, yi, u, v = variables()


def test_division_is_the_same_folded_scalar_and_vectorized():
    a = np.arange(-128, 128).astype(np.int8)
    src, out = bind(a), hl.Func()
    out[x, y] = (src[x] / src[y], src[x] % src[y], (hl.i32(src[x]) * -10 + 4) / 6, hl.i32(src[x]) / -7)
    wide = a.astype(np.int64)
    q, r = euclid(wide, wide[:, None])
    want = (q.astype(np.int8), r, euclid(wide * -10 + 4, 6)[0], euclid(wide, -7)[0])
    for vectorized in (False, True):
        if vectorized:
            out.vectorize(x, 16)
        for got, w in zip(out.realize([256, 256]), want, strict=True):
            assert_array_equal(np.asarray(got), np.broadcast_to(w, (256, 256)))


def test_nan_and_infinity_are_seen_without_a_strict_target():
    a = np.float32([np.nan, np.inf, -np.inf, 0, -1.5, 3e38, -np.nan, 1e-30])
    src, out = bind(a), hl.Func()
    out[x] = hl.u8(hl.is_nan(src[x])) + 2 * hl.u8(hl.is_inf(src[x])) + 4 * hl.u8(hl.is_finite(src[x]))
    out.vectorize(x, 8)
    assert_array_equal(run(out, 8), np.isnan(a) + 2 * np.isinf(a) + 4 * np.isfinite(a))


def test_masked_rows_keep_their_infinities():
    a = np.float32([[-np.inf] * 4, [-np.inf, 2, -np.inf, 1], [0, 0, 0, 0], [-0.0] * 4])
    src, out = bind(a), hl.Func()
    k = hl.RDom([(0, 4)])
    top = hl.maximum(src[k.x, y])
    out[y] = (top, 1 / src[0, y], (src[1, y] + 1) / hl.f32(0))
    out.vectorize(y, 4)
    got = out.realize([4], hl.get_host_target().with_feature(hl.TargetFeature.StrictFloat))
    with np.errstate(all="ignore"):
        for g, want in zip(got, (a.max(1), 1 / a[:, 0], (a[:, 1] + 1) / 0), strict=True):
            assert_array_equal(np.asarray(g), want)


def test_numpy_scalars_keep_their_value():
    gain = np.float32([0.229, 2.75])[1]  # what indexing an array of constants yields
    out = hl.Func()
    out[x] = hl.f32(x) * hl.Expr(gain)
    assert_allclose(run(out, 5), np.arange(5) * gain)


def test_narrow_integers_wrap_where_they_are_written_to():
    wide, i = hl.i16(hl.i8(x)), np.arange(600)
    out = hl.Func("out")
    out[x] = hl.i8((wide + 512) >> 10) + hl.i8(wide << 9), hl.select(hl.u8(x) + 200 < 100, hl.likely(x), -x)
    shifted, chosen = out.realize([600])
    assert_array_equal(shifted, (i.astype(np.int8).astype(np.int16) + 512) >> 10)
    assert_array_equal(chosen, np.where((i + 200) % 256 < 100, i, -i))


def test_powers_of_negative_bases_and_roots_of_doubles():
    bases, powers = np.float32([-1, -2, -3, 0.5, -2] * 4), np.float32([2, 3, 0, 0, -2] * 4)
    base, power, out = bind(bases)[x], bind(powers)[x], hl.Func("out")
    out[x] = hl.pow(base, 2.0), hl.pow(base, power), base**-2, hl.f64(base) ** -2, 1 / hl.sqrt(hl.f64(x + 1))
    *raised, roots = out.realize([20])
    for got, want in zip(raised, (bases**2, bases**powers, bases**-2, np.float64(bases) ** -2), strict=True):
        assert_allclose(got, want, rtol=4 * np.finfo(want.dtype).eps)
    assert_array_equal(roots, 1 / np.sqrt(np.arange(1.0, 21)))
