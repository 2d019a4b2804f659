"""Calling and realizing on the host."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from halgo._go.library import go
from halgo._language.oracle import interpret
from support.calling import Scale, ramp, scale, x, y


def test_arguments_go_by_position_or_keyword():
    call, values = scale().call, ramp(3, 5)
    for gain, arguments in enumerate(
        [lambda o: call(values, 0, o), lambda o: call(out=o, gain=1.0, src=values), lambda o: call(values, 2, out=o)]
    ):
        got = np.full_like(values, -1)
        assert arguments(got) is None
        assert_array_equal(got, values * gain)


def read_only(values):
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda call, a, o: call(a, 1), "Expected exactly 3 positional arguments, but saw 2"),
        (lambda call, a, o: call(a, 1, o, o), "Expected at most 3 positional arguments, but saw 4"),
        (lambda call, a, o: call(a, 1, o, gain=1), "Argument gain specified multiple times"),
        (lambda call, a, o: call(a, 1, z=o), "Unknown argument 'z'"),
        (lambda call, a, o: call(src=a, out=o), "Argument gain was not specified"),
        (lambda call, a, o: call(1, 1, o), "Input buffer src: Object of type 'int'"),
        (lambda call, a, o: call(a, 1, None), "Output buffer out: Object of type 'NoneType'"),
        (lambda call, a, o: call(a, a[:1, :1], o), "Parameter gain: pass a number, not an array"),
        (lambda call, a, o: call(a, "2", o), "Parameter gain"),
        (
            lambda call, a, o: call(a.astype("f8"), 1, o),
            "src has type float32 but type of the buffer passed in is float64",
        ),
        (lambda call, a, o: call(a.astype("c8"), 1, o), "Unsupported Buffer<> type for Input buffer src"),
        (lambda call, a, o: call(a[0], 1, o), "src requires a buffer of exactly 2 dimensions"),
        (lambda call, a, o: call(a[:2], 1, o), "src is accessed at 2"),
        (lambda call, a, o: call(a, 1, read_only(o[:])), "out is read-only"),
        (lambda call, a, o: call(hl.Buffer(), 1, o), "Undefined buffer"),
        (lambda call, a, o: call(a, 1, o, context=3), "context= takes a halgo.JITUserContext"),
        (lambda call, a, o: call(a, 1, o, stream=1.5), "is not a CUDA stream"),
        (lambda call, a, o: hl.Callable()(a), "Callable is undefined"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(mistake, message):
    got = np.full((3, 5), -1, np.float32)
    with pytest.raises(hl.HalideError, match=message):
        mistake(scale().call, ramp(3, 5), got)
    assert_array_equal(got, -1)


INTEGERS = [hl.Bool(), *(kind(bits) for kind in (hl.Int, hl.UInt) for bits in (8, 16, 32, 64))]
FLOATS = [hl.Float(16), hl.BFloat(16), hl.Float(32), hl.Float(64)]


@pytest.fixture(scope="module")
def echo():
    """Passes one scalar of each type, which is more arguments than a call keeps on its stack."""
    params, out = [hl.Param(kind, str(kind)) for kind in INTEGERS + FLOATS], hl.Func()
    out[()] = tuple(params)
    call = out.compile_to_callable(params)

    def through(kind, value):
        outputs = [hl.Buffer.make_scalar(param.type()) for param in params]
        call(*(value if param.type() == kind else 0 for param in params), *outputs)
        return outputs[(INTEGERS + FLOATS).index(kind)][()]

    return through


@pytest.mark.parametrize("kind", INTEGERS, ids=str)
def test_integers_are_range_checked(echo, kind):
    low = -(1 << kind.bits() - 1) if kind.is_int() else 0
    high = low + (1 << kind.bits()) - 1
    for value in low, high, np.uint8(1), np.True_, np.array(1):
        assert echo(kind, value) == value
    for value in low - 1, high + 1, 1 << 80, 1.0, np.float32(1):
        with pytest.raises(hl.HalideError, match=f"Unable to cast .* for Parameter {kind}"):
            echo(kind, value)


@pytest.mark.parametrize("kind", FLOATS, ids=str)
def test_floats_keep_their_value(echo, kind):
    for value in -2.75, 3, np.float32(0.5), np.int64(-7), np.float16(1.5), float("inf"):
        assert echo(kind, value) == value
    assert (echo(kind, 0.1) == 0.1) == (kind.bits() == 64)


def test_a_parameter_may_be_named_stream():
    stream, out = hl.Param(hl.Int(32), "stream"), hl.Func("out")
    out[x] = x + stream
    got = np.zeros(2, np.int32)
    out.compile_to_callable([stream])(stream=5, out=got, context=None)
    assert got.tolist() == [5, 6]


def test_an_illegal_schedule_is_reported_by_compiling():
    out = hl.Func("out")
    out[x] = x
    with pytest.raises(hl.HalideError, match="constant"):
        out.vectorize(x).compile_to_callable([])


def test_calls_hold_on_to_nothing():
    call, values, got, context = scale().call, ramp(3, 5), ramp(3, 5), hl.JITUserContext()
    view, buffer = memoryview(values), hl.Buffer(got)

    def exercise():
        for _ in range(300):
            call(values, 2.0, got)
            call(view, 2.0, buffer, context=context)
            with pytest.raises(hl.HalideError):
                call(view, 2.0, None)
        return [sys.getrefcount(each) for each in (values, got, view, buffer, context, None) if each is not None]

    counts, handles = exercise(), go.LiveHandles()
    assert exercise() == counts
    assert go.LiveHandles() <= handles


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda call: pickle.loads(pickle.dumps(call))])
def test_a_callable_pickles_and_copies(clone):
    values, got = ramp(3, 5), np.zeros((3, 5), np.float32)
    clone(scale().call)(values, gain=3, out=got)
    assert_array_equal(got, values * 3)


def test_realize_takes_sizes_buffers_or_arrays():
    pair, want = hl.Func(), np.add.outer(10 * np.arange(2), np.arange(3))
    pair[x, y] = (x + 10 * y, -x - 10 * y)
    first, second = pair.realize([3, np.int64(2)])
    assert_array_equal(first, want)
    assert_array_equal(second, -want)
    assert_array_equal(pair.realize(np.array([3, 2]))[0], want)
    got = np.zeros((2, 2, 3), np.int32)
    assert pair.realize(dst=[hl.Buffer(got[0]), got[1]]) is None
    assert_array_equal(got, [want, -want])
    for destination, message in (
        ([3], "defined with 2 dimensions"),
        ([3, -1], "negative"),
        (got[0], "produces 2 result"),
    ):
        with pytest.raises(hl.HalideError, match=message):
            pair.realize(destination)
    with pytest.raises(TypeError, match="list of sizes"):
        pair.realize(3)


def test_realize_computes_a_larger_region_and_crops_it():
    out = hl.Func()
    out[x, y] = x + y
    result = out.vectorize(x, 8, hl.TailStrategy.RoundUp).realize([3, 2])
    assert result.dim(1).stride() == 8
    assert np.asarray(result).tolist() == [[0, 1, 2], [1, 2, 3]]


def test_one_parallel_callable_serves_many_threads():
    pipeline = Scale()
    call = pipeline.out.parallel(y).compile_to_callable([pipeline.src, pipeline.gain])

    def is_right(gain):
        values, got = ramp(16, 33) + gain, np.empty((16, 33), np.float32)
        call(hl.Buffer(values), gain, hl.Buffer(got))
        return np.array_equal(got, values * gain)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(is_right, range(1800)))


def test_params_bind_for_one_call_in_each_thread():
    pipeline, values = Scale(), ramp(3, 5)
    with pytest.raises(hl.HalideError, match=r"src .* not bound"):
        pipeline.out.realize([5, 3], params={pipeline.gain: 1})
    with pytest.raises(hl.HalideError, match="gain does not have a valid scalar value"):
        pipeline.out.realize([5, 3], params={"src": values})
    with pytest.raises(hl.HalideError, match="0 inputs of that name"):
        pipeline.out.realize([5, 3], params={"source": values})
    pipeline.src.set(values)
    pipeline.gain.set(-1)

    def is_right(gain):
        return np.array_equal(pipeline.out.realize([5, 3], params={pipeline.gain: gain}), values * gain)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(200)))
    assert_array_equal(pipeline.out.realize([5, 3]), -values)


def test_realize_follows_a_change_of_schedule(capsys):
    inner, out = hl.Func(), hl.Func()
    inner[x] = hl.print(x)
    out[x] = inner[x] + inner[x + 1]
    out.compile_jit()
    out.realize([2])
    assert capsys.readouterr().out.split() == ["0", "1", "1", "2"]
    inner.compute_root()
    out.invalidate_cache()
    out.realize([2])
    assert capsys.readouterr().out.split() == ["0", "1", "2"]


def test_infer_input_bounds_binds_what_is_unbound():
    src, out = hl.ImageParam(hl.UInt(8), 1, "src"), hl.Func()
    out[x] = src[x - 1] + src[2 * x]
    out.infer_input_bounds([5])
    assert (src.get().left(), src.get().right()) == (-1, 8)
    src.get().fill(2)
    assert np.asarray(out.realize([5])).tolist() == [4] * 5


def test_a_buffer_with_no_memory_makes_the_call_a_bounds_query():
    src, out = hl.ImageParam(hl.Int(32), 1, "src"), hl.Func()
    out[x] = src[x - 1]
    call = out.vectorize(x, 8, hl.TailStrategy.RoundUp).compile_to_callable([src])
    needed, computed = (hl.Buffer.make_bounds_query(hl.Int(32), [size]) for size in (1, 11))
    call(needed, computed)
    assert (needed.left(), needed.right(), computed.left(), computed.right()) == (-1, 14, 0, 15)
    untouched = np.full(8, 7, np.int32)
    call(needed, untouched)
    assert (needed.left(), needed.right(), set(untouched)) == (-1, 6, {7})
    needed.allocate()
    call(needed, untouched)
    assert not untouched.any()


def test_infer_arguments_lists_buffers_first():
    pipeline = Scale()
    arguments = pipeline.out.infer_arguments()
    assert [argument.name for argument in arguments] == ["src", "gain"]
    assert repr(pipeline.out.compile_to_callable(arguments)) == "<halgo.Callable(src, gain, out)>"


def test_evaluate_gives_python_numbers():
    assert hl.evaluate(hl.u8(200) + 100) == 44
    assert hl.evaluate_may_gpu((hl.f32(1) / 4, hl.Expr(1) > 0)) == (0.25, True)


def test_the_interpreter_takes_the_same_arguments():
    pipeline, values, got = scale(), ramp(3, 5), np.zeros((3, 5), np.float32)
    interpret(pipeline.out, [got], {pipeline.src: values[::-1], pipeline.gain: 2})
    assert_array_equal(got, values[::-1] * 2)
