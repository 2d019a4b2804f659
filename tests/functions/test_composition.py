"""jit functions as methods, inside one another, and on the arguments that users have."""

import ctypes
import io
import pickle
import pickletools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl

x, y = hl.vars("x y")
IMAGE = np.arange(48, dtype=np.float32).reshape(6, 8) % 7
BIAS = 1


def func(value):
    out = hl.Func()
    out[x, y] = value
    return out


class Sensor:
    def __init__(self, black):
        self.black = black

    @hl.jit
    def level(self, raw):
        return func(raw[x, y] - self.black)


def test_a_method_has_its_own_object():
    one, two = Sensor(1), Sensor(2)
    assert_array_equal([one.level(IMAGE), two.level(IMAGE)], [IMAGE - 1, IMAGE - 2])
    one.black = 2
    assert_array_equal(Sensor.level(one, IMAGE), IMAGE - 2)
    assert_array_equal(pickle.loads(pickle.dumps(one.level))(IMAGE), IMAGE - 2)
    assert "apply_schedule" in one.level.schedule_source(IMAGE)


@hl.jit
def slope(src, gain: float):
    edge = hl.BoundaryConditions.mirror_image(src)
    return func((edge[x + 1, y] - edge[x, y - 1]) * (gain / 2) + src.width())


@hl.jit(shape=lambda src, step: (src.shape[0] // step, src.shape[1] // step))
def shrink(src, step):
    out = func(src[x * step, y * step] + BIAS)
    out.vectorize(x, 2).parallel(y)
    return out


@hl.jit(shape=lambda src: [(), src.shape, src.shape])
def summary(src):
    r = hl.RDom(src)
    return hl.lambda_func(hl.sum(src[r.x, r.y])), func((src[x, y] + 1, hl.random_float(3)))


@pytest.mark.parametrize(
    "chain",
    [
        lambda src, n: slope(slope(src, n), 3),
        lambda src, n: hl.jit(lambda a, k: func(hl.f64(a[x, y]) * k))(src, 0.1),
        lambda src, n: slope(shrink(src, n), gain=0.5),
        lambda src, n: summary(Sensor(1).level(shrink(src, 2))),
    ],
)
def test_calls_inside_a_function_give_what_they_give_outside(chain):
    got, want = hl.jit(chain)(IMAGE, 2), chain(IMAGE, 2)
    for each, wanted in zip(got, want, strict=True):
        assert_array_equal(each, wanted, strict=True)


def test_an_inner_shape_function_reads_sizes_or_is_told_what_it_may_read():
    def first_column(shape):
        return hl.jit(lambda src: hl.lambda_func(y, src[0, y]), shape=shape)

    by_length = first_column(lambda src: len(src))
    assert_array_equal(hl.jit(lambda src: by_length(shrink(src, 2)))(IMAGE), by_length(shrink(IMAGE, 2)))
    of_a_pair = hl.jit(lambda pair: func(pair[1][x, y]), shape=lambda pair: pair[1].shape)
    assert_array_equal(hl.jit(lambda src: of_a_pair((src, shrink(src, 2))))(IMAGE), shrink(IMAGE, 2))
    with pytest.raises(hl.HalideError, match=r"a.shape\[0\] in place of len"):
        hl.jit(lambda src: func(by_length(src).width()))(IMAGE)
    with pytest.raises(AttributeError, match="only the shape and ndim of an array, not its size"):
        hl.jit(lambda src: func(first_column(lambda src: src.size)(src).width()))(IMAGE)


def test_what_an_inner_function_reads_is_guarded(monkeypatch):
    nested = hl.jit(lambda src: shrink(src, 1))
    through_a_table = hl.jit(lambda src: func(src[x, y] + hl.Buffer(shrink(IMAGE, 1))[x, y]))
    for bias in 1, 2:
        monkeypatch.setitem(globals(), "BIAS", bias)
        shrink(IMAGE, 1)
        assert_array_equal([nested(IMAGE), through_a_table(IMAGE)], [IMAGE + bias, 2 * IMAGE + bias])


def test_an_inner_function_keeps_its_requirements():
    @hl.jit
    def positive(src, gain):
        pipeline = hl.Pipeline(func(src[x, y] * gain))
        pipeline.add_requirement(gain > 0, "gain must be positive")
        return pipeline

    with pytest.raises(hl.HalideError, match="gain must be positive"):
        hl.jit(lambda src, gain: positive(src, gain))(IMAGE, -1)
    with pytest.raises(hl.HalideError, match=r"depends on an Expr.*shape="):
        hl.jit(lambda src, n: shrink(src, n + 1))(IMAGE, 1)


@pytest.mark.parametrize("static", [(), "sigma"])
@pytest.mark.parametrize("annotation", [float, "float", float | None])
def test_a_parameter_annotated_float_is_one(annotation, static):
    def ramp(src, sigma):
        return func(src[x, y] + x / sigma)

    ramp.__annotations__["sigma"] = annotation
    ramp = hl.jit(ramp, static=static)
    for sigma in 2, 2, np.int64(2):
        assert_allclose(ramp(IMAGE, sigma), IMAGE + np.arange(8) / 2)


def test_a_wide_numpy_integer_serves_as_an_offset_and_keeps_its_type_elsewhere():
    crop = hl.jit(lambda src, left: func(src[x + left, y]), shape=(6, 4))
    assert_array_equal(crop(IMAGE, np.int64(2)), IMAGE[:, 2:6])
    assert hl.jit(lambda src, k: func(hl.i32(src[x, y]) * k))(IMAGE, np.int64(2)).dtype == np.int64
    with pytest.raises(hl.HalideError):
        crop(IMAGE, np.int64(1 << 32))


def test_arrays_in_tuples_and_of_ctypes():
    add = hl.jit(lambda rest: func(rest[0][x, y] + sum(rest[1][0][x, y] for _ in range(rest[1][1]))))
    assert_array_equal(add((IMAGE, [IMAGE * 2, 2])), IMAGE * 5)
    assert np.asarray(slope(((ctypes.c_float * 2) * 1)((1, 2)), 2)).tolist() == [[3, 2]]


def test_a_seed_gives_the_same_numbers_whatever_was_traced_before():
    def noise(src, seed):
        shared = hl.random_float(seed)
        return func(shared), func(shared), func(hl.random_float(seed))

    first = hl.jit(noise)(IMAGE, 1)
    func(hl.random_float())
    assert_array_equal(hl.jit(noise)(IMAGE.astype(np.uint8), 1), first)
    assert len({each.tobytes() for each in first}) == 3


def test_a_function_shows_and_serializes_its_pipeline():
    function = hl.jit(slope.__wrapped__)
    assert function._repr_html_() is None
    data = hl.serialize_pipeline(function.pipeline(IMAGE, 2))
    loaded = hl.deserialize_pipeline(data).realize([8, 6], params={"src": IMAGE, "gain": 2.0})
    assert_array_equal(loaded, function(IMAGE, 2))
    assert "<svg" in function._repr_html_()


def test_a_pickled_callable_is_the_one_that_was_compiled():
    table, gain, f = hl.Buffer(np.int32([5, 6, 7])), hl.Param(hl.Int(32), "gain"), hl.Func()
    f[x] = table[x] * gain
    call, out = f.compile_to_callable([gain]), np.empty(3, np.int32)
    f.bound(x, 0, 2)
    gain.set_range(0, 1)
    pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(call))))(2, out)
    assert out.tolist() == [10, 12, 14]


def test_a_pickled_scan_still_runs_in_order():
    r, f = hl.RDom([(1, 44)]), hl.Func()
    f[x] = 1
    f[r] += f[r - 1]
    loaded = pickle.loads(pickle.dumps(f))
    assert_array_equal(loaded.realize([45]), np.arange(1, 46))
    with pytest.raises(hl.HalideError, match="parallel or vectorized"):
        loaded.update().parallel(loaded.rvars()[0])


def test_pickles_name_no_private_module():
    src, gain = hl.ImageParam(hl.Float(32), 2), hl.Param(hl.Float(32))
    f = func(src[x, y] * gain + hl.Buffer(IMAGE)[x, y])
    objects = [f, hl.Pipeline(f), f.compile_to_callable([src, gain]), x, x + 1, hl.RDom([(0, 1)]), hl.Target("host")]
    objects += [hl.TailStrategy.RoundUp, hl.TargetFeature.CUDA, hl.jit(func), hl.Tuning(1, 1, 0, 0, 0, False, "")]
    objects += [hl.sqrt, hl.lambda_func, hl.CudaContext()]
    data = pickle.dumps(objects)
    assert [text for _, text, _ in pickletools.genops(data) if str(text).startswith("halgo.")] == []
    assert list(map(type, pickle.loads(data))) == list(map(type, objects))


@pytest.mark.parametrize(
    "path",
    [
        "_jit.JitFunction",
        "_tuning.Tuning",
        "_func.Func",
        "_context.TraceEvent",
        "_operators.sqrt",
        "_errors.ArgumentTypeError",
        "_buffer.ArrayError",
        "_view.BufferDimension",
        "_serialize._rebuild",
    ],
)
def test_pickles_that_name_a_moved_module_load(path):
    module, name = path.split(".")
    assert pickle.Unpickler(io.BytesIO()).find_class(f"halgo.{module}", name).__name__ == name
