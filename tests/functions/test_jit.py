"""Functions on arrays."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support.calling import Counting, ramp, x, y

VALUES = ramp(3, 5)


def define(value, variables=(x, y)):
    out = hl.Func()
    out[variables] = value
    return out


def plain_brighten(src, gain=2):
    return define(src[x, y] * gain)


@hl.jit
def brighten(src, gain=2):
    """Multiplies."""
    return plain_brighten(src, gain)


def test_arrays_come_out_like_those_that_went_in():
    result = brighten(VALUES, 1.5)
    assert (type(result), result.dtype, brighten.__doc__) == (np.ndarray, np.float32, "Multiplies.")
    assert_array_equal(result, VALUES * 1.5)
    assert_array_equal(brighten(VALUES.T, gain=np.float32(3)), VALUES.T * 3)
    assert_array_equal(brighten(src=VALUES), VALUES * 2)
    assert brighten(VALUES[:0]).shape == (0, 5)
    assert brighten(hl.Buffer(VALUES))[4, 2] == 28


def test_repeated_calls_still_tell_their_arguments_apart():
    for _ in range(3):
        for values, gain in (
            (VALUES, 2),
            (VALUES[:2].T, 0.5),
            (VALUES.astype(np.int64), 3),
            (VALUES.astype(int), 1 << 40),
        ):
            assert_array_equal(brighten(values, gain), values * gain, strict=True)
            assert_array_equal(brighten(values, gain, out=[np.empty_like(values)]), values * gain)


def test_a_float_keeps_its_precision_beside_a_float64():
    assert_array_equal(brighten(VALUES.astype(np.float64), 0.1), VALUES.astype(np.float64) * 0.1)


def test_out_is_filled_and_returned():
    got = np.zeros((3, 10), np.float32)[:, ::2]
    assert brighten(VALUES, 1.5, out=got, context=hl.JITUserContext()) is got
    assert_array_equal(got, VALUES * 1.5)


def test_each_signature_is_traced_once_across_threads():
    traced = []

    @hl.jit
    def noted(src, gain):
        traced.append((str(src.type()), str(gain.type())))
        return plain_brighten(src, gain)

    def is_right(number):
        values = ramp(number + 1, 5, dtype=[np.float32, np.int32][number % 2])
        return np.array_equal(noted(values, number), values * number)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(is_right, range(24)))
    assert sorted(traced) == [("float32", "int32"), ("int32", "int32")]


def test_several_outputs_each_have_a_shape():
    @hl.jit(shape=lambda src: [src.shape[::-1], src.shape[:1], ()])
    def summarize(src):
        r, whole = hl.RDom([(0, src.width())]), hl.RDom(src)
        return define(src[y, x]), define(hl.sum(src[r.x, y]), (y,)), define(hl.maximum(src[whole.x, whole.y]), ())

    for got, want in zip(summarize(VALUES), (VALUES.T, VALUES.sum(1), VALUES.max()), strict=True):
        assert_array_equal(got, want, strict=True)
    low, is_high = hl.jit(lambda src: define((src[x, y] - 1, src[x, y] > 6)))(VALUES)
    assert_array_equal(low, VALUES - 1)
    assert_array_equal(is_high, VALUES > 6, strict=True)


def test_constants_and_static_arguments_reach_the_function():
    @hl.jit(static=["copies"])
    def combine(*sources, how, copies=1):
        terms = [source[x, y] for source in sources] * copies
        return define(sum(terms) if how == "sum" else hl.max(*terms))

    assert_array_equal(combine(VALUES, -VALUES, how="max"), VALUES)
    assert_array_equal(combine(VALUES, how="sum", copies=3), VALUES * 3)
    assert_array_equal(combine(VALUES, how="sum", copies=2), VALUES * 2)


def test_a_param_from_outside_has_its_value_at_each_call():
    offset = hl.Param(hl.Float(32), "offset")
    shifted = hl.jit(lambda src: define(src[x, y] + offset))
    for value in 1, 2:
        offset.set(value)
        assert_array_equal(shifted(VALUES), VALUES + value)


def test_a_function_of_no_arrays_gives_numpy():
    assert hl.jit(lambda n: define(x * n, (x,)), shape=lambda n: n)(3).tolist() == [0, 3, 6]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: hl.jit(lambda src: src[x, y])(VALUES), "must return a Func"),
        (lambda: hl.jit(lambda src: define(src[x, 0], (x,)))(VALUES), r"shape would be \(3, 5\).*shape="),
        (lambda: hl.jit(plain_brighten, shape=[(1, 1), (1, 1)])(VALUES), "gave 2 shapes"),
        (lambda: hl.jit(plain_brighten, static="gian"), "not a parameter"),
        (lambda: hl.jit(lambda stream: None), "another name"),
        (lambda: brighten([[1.0]], 1.5), "not an array, a number or a hashable constant"),
        (lambda: brighten(VALUES, 1.5, out=(VALUES, VALUES)), "out= holds 2"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(hl.HalideError, match=message):
        mistake()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda function: pickle.loads(pickle.dumps(function))])
def test_it_pickles_decorated_or_not(clone):
    assert clone(brighten) is brighten
    assert_array_equal(clone(hl.jit(plain_brighten, shape=(2, 2)))(VALUES, 1.5), VALUES[:2, :2] * 1.5)


def test_device_arrays_of_no_known_framework_give_buffers_on_the_device(cuda):
    context = Counting()
    result = brighten(cuda.array(VALUES), 1.5, stream=cuda.stream(), context=context)
    assert result.__dlpack_device__() == (2, 0)
    assert_array_equal(brighten(result, 2.0), VALUES * 3)
    result.device_free()
    assert context.is_balanced()
