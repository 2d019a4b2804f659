"""On a GPU, products, convolutions and filters stage their operands, and are right at every edge."""

import pickle

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl
from halgo._go.bridge import call_slow
from support.axes import func

x, y, c, n = hl.vars("x y c n")
RNG = np.random.default_rng(15)


def whole(dtype, *shape):
    """Sums of products of these are exact in any order."""
    return RNG.integers(0 if dtype == np.uint8 else -4, 5, shape).astype(dtype)


def widened(value):
    return hl.f32(value) if value.type().is_float() else hl.i32(value)


def check(cuda, function, arrays, want, *directives):
    arrays = [cuda.array(each) for each in arrays]
    assert_array_equal(cuda.numpy(function(*arrays)), want)
    source = function.schedule_source(*arrays)
    assert all(each in source for each in ("gpu_prefetch", *directives))
    return source


def product(a, b, factor=widened):
    k = hl.RDom([(0, a.width())])
    return func((x, y), hl.sum(factor(a[k, y]) * factor(b[x, k])))


def cuda_source(define, *types):
    inputs = [hl.ImageParam(each, 2) for each in types]
    return call_slow("Source", hl.Pipeline(define(*inputs)), hl.Target("host-cuda"), ())


@pytest.mark.parametrize(
    ("types", "orders", "depth"),
    [
        ((np.float32, np.float32), "CC", 100),
        ((np.float32, np.float32), "FF", 67),
        ((np.float16, np.float16), "CC", 208),
        ((np.float16, np.float16), "FF", 136),
        ((np.float16, np.float16), "CF", 83),
        ((np.int8, np.int8), "CF", 208),
        ((np.uint8, np.int8), "CC", 77),
    ],
)
def test_a_matrix_product(cuda, types, orders, depth):
    a, b = whole(types[0], 136, depth).copy(orders[0]), whole(types[1], depth, 152).copy(orders[1])
    source = check(cuda, hl.jit(lambda a, b: product(a, b), shape=(136, 152)), (a, b), a.astype(int) @ b.astype(int))
    assert ("gpu_tensor_cores" in source) == (types[0] != np.float32)


def test_the_padding_of_a_last_step_takes_in_no_infinity(cuda):
    a, b = whole(np.float16, 128, 200), np.abs(whole(np.float16, 200, 128)) + 1
    a[5, :] = np.inf  # which stays in shared memory from the chunk before
    want = a.astype(np.float32) @ b.astype(np.float32)
    check(cuda, hl.jit(lambda a, b: product(a, b), shape=want.shape), (a, b), want, "gpu_tensor_cores")


def test_float32_is_rounded_only_by_tf32(cuda):
    side = 1024 if cuda.is_real else 128  # enough tiles for every multiprocessor
    a, b = whole(np.float32, side, 72) * np.float32(1 + 2**-12), whole(np.float32, 72, side)
    check(cuda, hl.jit(lambda a, b: product(a, b), shape=(side, side)), (a, b), a @ b)
    rounding = hl.jit(lambda a, b: product(a, b, hl.tf32), shape=(side, side))
    check(cuda, rounding, (a, b), a.round() @ b, "gpu_tensor_cores")
    assert_array_equal(rounding(a, b), a.round() @ b)


@pytest.mark.parametrize(
    ("element", "factor", "instruction"),
    [
        (hl.Float(16), widened, "f32.f16.f16.f32"),
        (hl.Float(16), lambda value: value, "f32.f16.f16.f32"),
        (hl.BFloat(16), widened, "f32.bf16.bf16.f32"),
        (hl.UInt(8), widened, "s32.u8.u8.s32"),
        (hl.Float(32), hl.tf32, "f32.tf32.tf32.f32"),
        (hl.Float(32), widened, None),
        (hl.Int(16), widened, None),
        (hl.UInt(8), lambda value: value, None),  # whose products wrap
    ],
)
def test_which_products_use_tensor_cores(element, factor, instruction):
    source = cuda_source(lambda a, b: product(a, b, factor), element, element)
    assert instruction in source if instruction else "mma.sync" not in source


@pytest.mark.parametrize(("keeps", "fits"), [(lambda k: k < 77, True), (lambda k: k % 3 != 1, False)])
def test_tensor_cores_are_asked_for_only_if_a_condition_leaves_them_whole_steps(cuda, keeps, fits):
    def some_terms(a, b):
        k, total = hl.RDom([(0, a.width())]), func((x, y), 0.0)
        k.where(keeps(k.x))
        total[x, y] += widened(a[k, y]) * widened(b[x, k])
        return total

    arrays = cuda.array(whole(np.float16, 256, 256)), cuda.array(whole(np.float16, 256, 256))
    assert ("gpu_tensor_cores" in hl.jit(some_terms).schedule_source(*arrays)) == fits
    assert ("mma.sync" in cuda_source(some_terms, hl.Float(16), hl.Float(16))) == fits


@pytest.mark.parametrize(("dtype", "channels_last"), [(np.float32, False), (np.float16, True)])
def test_a_convolution_with_a_bias_and_an_activation(cuda, dtype, channels_last):
    images, weights, bias = whole(dtype, 2, 24, 18, 21), whole(dtype, 40, 24, 3, 3), whole(np.float32, 40)
    if channels_last:
        images, weights = (np.moveaxis(np.moveaxis(each, 1, 3).copy(), 3, 1) for each in (images, weights))

    @hl.jit(shape=(2, 40, 18, 21))
    def layer(a, w, b):
        r, padded = hl.RDom([(0, 3), (0, 3), (0, w.channels())]), hl.BoundaryConditions.constant_exterior(a, 0)
        total = hl.sum(hl.f32(padded[x + r.x - 1, y + r.y - 1, r.z, n]) * hl.f32(w[r.x, r.y, r.z, c]))
        return func((x, y, c, n), hl.max(total + b[c], 0))

    windows = sliding_window_view(np.pad(images.astype(np.float32), [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    want = np.maximum(np.einsum("niyxvu,oivu->noyx", windows, weights.astype(np.float32)) + bias[:, None, None], 0)
    source = check(cuda, layer, (images, weights, bias), want)
    assert source.count("compute_root") == 1 and ("gpu_tensor_cores" in source) == (dtype == np.float16)


@pytest.mark.parametrize(("dtype", "depth"), [(np.uint8, 32), (np.uint8, 45), (np.uint16, 32), (np.int8, 32)])
def test_hamming_distances(cuda, dtype, depth):
    a, b = (RNG.integers(-(2**15), 2**15, (rows, depth)).astype(dtype) for rows in (130, 150))

    @hl.jit(shape=(130, 150))
    def distances(a, b):
        k = hl.RDom([(0, a.width())])
        return func((x, y), hl.sum(hl.i32(hl.popcount(a[k, y] ^ b[k, x] & 125))))

    want = np.unpackbits((a[:, None] ^ b & 125).view(np.uint8), axis=2).sum(2)
    assert_array_equal(cuda.numpy(distances(cuda.array(a), cuda.array(b))), want)


def test_sums_share_their_costly_terms(cuda):
    a = RNG.random((40, 80), np.float32)

    @hl.jit(shape=(40, 48))
    def bilateral(a):
        r = hl.RDom([(0, 33)])
        weight = hl.exp(-((a[x + r, y] - a[x, y]) ** 2))
        return func((x, y), hl.sum(weight * a[x + r, y]) / hl.sum(weight))

    near = sliding_window_view(a, 33, 1)
    weight = np.exp(-((near - near[..., :1]) ** 2))
    assert_allclose(cuda.numpy(bilateral(cuda.array(a))), (weight * near).sum(2) / weight.sum(2), rtol=1e-5)
    assert "sweep_with(" in bilateral.schedule_source(cuda.array(a))


def test_a_depthwise_filter(cuda):
    images, weights = whole(np.float32, 32, 37, 45), whole(np.float32, 32, 5, 5)

    @hl.jit
    def depthwise(a, w):
        r, padded = hl.RDom([(0, 5), (0, 5)]), hl.BoundaryConditions.constant_exterior(a, 0)
        return func((x, y, c), hl.sum(padded[x + r.x - 2, y + r.y - 2, c] * w[r.x, r.y, c]))

    windows = sliding_window_view(np.pad(images, [(0, 0), (2, 2), (2, 2)]), (5, 5), (1, 2))
    check(cuda, depthwise, (images, weights), np.einsum("cyxvu,cvu->cyx", windows, weights))


def test_the_first_nearest_centre_is_found_with_no_table_of_distances(cuda):
    points, centres = whole(np.float32, 4100, 36), whole(np.float32, 70, 36)
    centres[50:] = centres[:20]

    @hl.jit(shape=lambda p, q: p.shape[:1])
    def nearest(p, q):
        d, k = hl.RDom([(0, p.width())]), hl.RDom([(0, q.height())])
        return func(x, hl.argmin(func((c, x), hl.sum((p[d, x] - q[d, c]) ** 2))[k, x])[0])

    source = check(cuda, nearest, (points, centres), ((points[:, None] - centres) ** 2).sum(2).argmin(1))
    assert cuda.is_real or source.count("compute_root") == 1


def test_a_long_product_with_few_results_is_cut_into_parts(cuda):
    side = 128 if cuda.is_real else 32
    a, b = whole(np.float16, side, 17_000), whole(np.float16, 17_000, side)
    want = a.astype(np.float32) @ b.astype(np.float32)
    check(cuda, hl.jit(lambda a, b: product(a, b), shape=want.shape), (a, b), want, "rfactor", "gpu_tensor_cores")


def test_a_printed_schedule_can_be_pasted_and_saved(cuda):
    a, b, scope = whole(np.float16, 128, 160), whole(np.float16, 160, 128), {"hl": hl}
    arrays = cuda.array(a), cuda.array(b)
    exec(hl.jit(lambda a, b: product(a, b), shape=(128, 128)).schedule_source(*arrays), scope)
    inputs = hl.ImageParam(hl.Float(16), 2, "a"), hl.ImageParam(hl.Float(16), 2, "b")
    scope["apply_schedule"](pipeline := hl.Pipeline(product(*inputs)))
    copy = pickle.loads(pickle.dumps(pipeline))
    assert "mma.sync" in call_slow("Source", copy, hl.Target("host-cuda"), ())
    out = cuda.array(np.empty((128, 128), np.float32))
    pipeline.compile_to_callable(list(inputs), hl.Target("host-cuda"))(*arrays, out)
    assert_array_equal(cuda.numpy(out), a.astype(int) @ b.astype(int))


@pytest.mark.parametrize("turns", [0, 1, 3])
@pytest.mark.parametrize("shift", [0, 1], ids=["own points", "a neighbour's"])
def test_registers_and_prefetching_by_hand(cuda, turns, shift):
    @hl.jit(shape=(64,))
    def column_sums(a):
        r, (ro, ri), (xo, xi) = hl.RDom([(0, a.height())]), map(hl.RVar, "oi"), hl.vars("xo xi")
        rows, sums = func((x, y), a[x, y]), func(x, 0.0)
        sums[x] += rows[x, r]
        out = func(x, sums[x] + sums[x + shift]).gpu_tile(x, xo, xi, 32, hl.TailStrategy.RoundUp)
        sums.compute_at(out, xo).store_in(hl.MemoryType.Register).gpu_threads(x)
        sums.update().split(r, ro, ri, 4).reorder(ri, x, ro).gpu_threads(x)
        rows.compute_at(sums, ro).gpu_threads(x).gpu_prefetch(turns)
        return out

    for height in 0, 3, 22:
        totals = (a := whole(np.float32, height, 65)).sum(0)
        assert_array_equal(cuda.numpy(column_sums(cuda.array(a))), totals[:64] + totals[shift : 64 + shift])


def test_misplaced_directives_are_refused():
    def in_a_thread(a):
        doubled = func((x, y), a[x, y] * 2)
        out = func((x, y), doubled[x, y] + doubled[x + 1, y]).gpu_tile(x, c, 32)
        doubled.compute_at(out, c).gpu_prefetch()
        return out

    with pytest.raises(hl.HalideError, match="inside gpu_blocks and outside gpu_threads"):
        cuda_source(in_a_thread, hl.Float(32))
    with pytest.raises(hl.HalideError, match="from 0 to 7 turns"):
        func(x, 1).gpu_prefetch(8)
    total, r = func(x, 0.0), hl.RDom([(0, 64)])
    total[x] += hl.f32(r) * hl.f32(x)
    with pytest.raises(hl.HalideError, match="two results of tf32"):
        total.gpu_tensor_cores()


def test_tf32_rounds_ties_away_and_quiets_a_nan(device):
    values = np.array([1 + 2**-11, -1 - 2**-11, 1 + 2**-12, np.finfo(np.float32).max, -0.0, 0], np.float32)
    values.view(np.uint32)[-1] = 0x7F800001
    got = device.numpy(hl.jit(lambda a: func(x, hl.tf32(a[x])))(device.array(values)))
    assert_array_equal(got, [1 + 2**-10, -1 - 2**-10, 1, np.inf, 0, np.nan])
    assert not (got.view(np.uint32) % 2**13).any()
