"""Buffer on the host: beside the halide wheel where that is defined, and on its own where it is not."""

import array
import copy
import ctypes
import gc
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support.calling import ramp, x

AS_IN_HALIDE = """
b; hl.Buffer(); hl.Buffer(a, reverse_axes=False); hl.Buffer(buffer=a, name="n").name(); hl.Buffer(b.translated([1, 2]))
hl.Buffer(hl.Int(8), [2, 3, 4], [1, 2, 0]); hl.Buffer(type=hl.Bool(), sizes=[2], name="n"); hl.Buffer(hl.Handle(), [2])
hl.Buffer(hl.Float(16), [2], "n").name(); hl.Buffer.make_scalar(hl.UInt(8))
hl.Buffer.make_bounds_query(hl.Int(8), [2, 3]); b.dim(dimension=0).max(); b.set_min([1] * 4)
hl.Buffer.make_interleaved(hl.UInt(8), 4, 5, 3); hl.Buffer.make_with_shape_of(b.transposed(0, 1).translated([3, 4]))
b.type(); b.dimensions(); b.width(); b.height(); b.channels(); b.left(); b.right(); b.top(); b.bottom(); b.defined()
b.number_of_elements(); b.size_in_bytes(); b.cropped(0, 0, 1).size_in_bytes(); b.dim(1).stride()
b.same_as(b); b.same_as(b.copy()); b.contains([1]); b.contains(coords=[4, 0]); b.contains([1, 1, 1, 1])
b.cropped(dimension=1, min=1, extent=2); b.cropped([(1, 2)]); b.cropped(rect=[(1, 2), (2, 1)]); b.crop(0, 1, 2)
b.sliced(0); b.sliced(1, pos=2); b.slice(2, 1); b.embedded(0); b.embedded(3, 5); b.embed(1, pos=3); b.add_dimension()
b.translated([1]); b.translated(1, dx=-4); b.translate(delta=[1, 2]); b.set_min(mins=[5, -6]); b.reverse_axes()
b.transposed([1, 2, 0]); b.transposed(d1=0, d2=2); b.transpose(order=[2, 0, 1]); b.transposed(0, 1).copy()
b.cropped(0, 1, 2).copy(); b.copy_from(hl.Buffer(-a).cropped(1, 1, 1).translated([2])); b.fill(7); b.all_equal(0)
b[1, 2, 1]; b[[3, 0, 0]]; b.translated([-2])[-1, 0, 0]; b[4, 0, 0]; b[0]; b.__setitem__((1, 1, 1), -5) and None
b.fill(1.5); b.fill(2**40); b.host_dirty(); b.device_dirty(); b.has_device_allocation(); b.set_host_dirty(False)
b.copy_to_host(); b.device_sync(); b.device_free(); b.device_deallocate(); hl.Buffer(hl.Int(8), [2]).host_dirty()
(seen := [], b.sliced(2).for_each_element(seen.append))[0]; hl.Buffer(np.zeros(2, complex)); hl.Buffer([1, 2])
hl.Buffer(np.zeros(2, ">i4")); b[x, x, x]; b[x]; hl.Buffer(np.array(True))[()]; hl.Buffer(np.float64([0.1]))[0]
"""


def outcome(module, expression):
    values = ramp(2, 3, 4, dtype=np.int32)
    buffer = module.Buffer(values, "b")
    try:
        result = eval(expression, {"hl": module, "np": np, "a": values, "b": buffer, "x": module.Var("x")})
    except Exception as error:
        return error
    has_elements = expression.startswith("b.") and isinstance(result, module.Buffer)
    return repr(result), np.array(result).tolist() if has_elements else None, repr(buffer), np.array(buffer).tolist()


@pytest.mark.parametrize("expression", [part.strip() for part in AS_IN_HALIDE.strip().replace("\n", ";").split(";")])
def test_agrees_with_halide(expression):
    got, want = outcome(hl, expression), outcome(pytest.importorskip("halide"), expression)
    if isinstance(want, Exception):
        assert type(want).__name__ in [base.__name__ for base in type(got).__mro__]
    else:
        assert got == want


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("b.cropped(0, 2, 5)", "Cannot crop dimension 0"),
        ("b.sliced(0, 7)", "Cannot crop dimension 0"),
        ("b.dim(3)", "out of range"),
        ("b.transposed([0, 0, 1])", "each of the Buffer's 3 dimensions once"),
        ("b.translated(0, 2**70)", "too large"),
        ("b.copy_from(np.zeros(3))", "types or numbers of dimensions differ"),
        ("hl.Buffer().type()", "Undefined buffer"),
        ("hl.Buffer(hl.Int(8), [-2])", "negative"),
        ("hl.Buffer(hl.Int(8), [2**30, 2**30])", "Out of memory"),
        ("hl.Buffer(hl.Int(8), [1] * 33)", "at most 32 dimensions"),
        ("hl.Buffer.make_bounds_query(hl.Int(8), [2])[0]", "no memory"),
        ("np.asarray(hl.Buffer())", "Undefined buffer"),
        ("hl.Buffer(b'abc').fill(0)", "read-only"),
        ("hl.Buffer(b'abc').__setitem__(0, 0)", "read-only"),
        ("hl.Buffer(np.zeros(9, np.uint8)[1:].view(np.int32))", "not aligned"),
        ("hl.Buffer.from_pointer(0, hl.Int(8), [2])", "non-zero address"),
        ("hl.Buffer.from_pointer(a.ctypes.data, hl.Int(8), [2], [1, 1])", "2 strides for 1 dimensions"),
        ("b.copy_to_device(hl.DeviceAPI.Metal)", "Metal"),
    ],
)
def test_what_halide_leaves_undefined_is_refused(expression, message):
    error = outcome(hl, expression)
    assert isinstance(error, hl.HalideError)
    assert message in str(error)


class OnlyDLPack:
    def __init__(self, source):
        self.__dlpack_device__, self.source = source.__dlpack_device__, source

    def __dlpack__(self, **keywords):
        return self.source.__dlpack__(**keywords)


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()


@pytest.mark.parametrize("wrap", [np.asarray, memoryview, OnlyDLPack, OldDLPack])
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", "f8"])
def test_every_protocol_shares_memory_both_ways(wrap, dtype):
    values = ramp(4, 6).astype(dtype)[::-2, 1::2]
    buffer = hl.Buffer(wrap(values))
    for view in np.asarray(buffer), np.from_dlpack(buffer), buffer.numpy_view(reverse_axes=False).T:
        assert (view.dtype, view.strides, view.ctypes.data) == (values.dtype, values.strides, values.ctypes.data)
    buffer[1, 0] = 0
    assert values[0, 1] == 0


def test_a_negative_stride_that_was_divided_as_unsigned_is_understood():
    values = ramp(4)
    as_cupy_has_it = hl.Buffer.from_pointer(values[3:].ctypes.data, hl.Float(32), [4], [(-4 % 2**64) // 4])
    capsule = as_cupy_has_it._export_dlpack(values, (1, 0), True)
    assert_array_equal(hl.Buffer(capsule), values[::-1])


def test_the_standard_librarys_arrays_work():
    assert hl.Buffer(array.array("h", [1, -2]))[1] == -2
    assert hl.Buffer((ctypes.c_float * 2 * 3)()).dim(1).extent() == 3
    assert hl.Buffer(b"abc")[2] == ord("c")


def test_read_only_memory_stays_read_only():
    buffer = hl.Buffer(np.broadcast_to(np.float32(2), (3, 4)))
    assert not np.asarray(buffer).flags.writeable
    assert not np.from_dlpack(buffer).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        buffer.__dlpack__()


@pytest.mark.parametrize("export", [np.asarray, memoryview, np.from_dlpack, hl.Buffer.__dlpack__, copy.copy])
def test_an_export_keeps_the_memory_and_then_lets_go(export):
    values = ramp(5)
    alive, buffer = weakref.ref(values), hl.Buffer(values)
    exported = export(buffer)
    buffer.deallocate()
    del values, buffer
    gc.collect()
    assert alive() is not None
    del exported
    assert alive() is None


def test_from_pointer_borrows_with_strides_and_keeps_its_owner():
    values = ramp(3, 4)
    buffer = hl.Buffer.from_pointer(values.ctypes.data, hl.Float(32), (4, 3), strides=(1, 4), owner=values)
    want, alive = values.T.copy(), weakref.ref(values)
    del values
    assert alive() is not None
    assert_array_equal(buffer, want)


def test_16_bit_floats_round_as_numpy_does():
    rng, half = np.random.default_rng(0), hl.Buffer.make_scalar(hl.Float(16))
    corners = [0.0, -0.0, 65519.9, 65520, 2.0**-25, 2.0**-25 * 1.001, 1 + 2.0**-11, 1 + 3 * 2.0**-11, np.inf, np.nan]
    for value in [*corners, *(rng.normal(size=500) * 10.0 ** rng.integers(-9, 6, 500))]:
        half[()] = value
        with np.errstate(over="ignore"):
            assert_array_equal(half[()], np.float16(value))
    brain = hl.Buffer(hl.BFloat(16), [3])
    brain.fill(1 + 3 * 2.0**-8)
    assert brain[2] == 1 + 2.0**-6
    assert brain.all_equal(1 + 2.0**-6)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda buffer: pickle.loads(pickle.dumps(buffer))])
def test_pickling_keeps_coordinates_and_elements(clone):
    buffer = hl.Buffer(ramp(4, 6)[::-1, ::2], "image")
    buffer.set_min([-1, 5])
    twin = clone(buffer)
    assert (twin.name(), twin.left(), twin.top()) == ("image", -1, 5)
    assert_array_equal(twin, buffer)
    assert not np.shares_memory(twin, buffer)
    assert not clone(hl.Buffer()).defined()


def test_a_buffer_in_a_definition_is_read_at_each_call():
    table, out = hl.Buffer(ramp(4)), hl.Func()
    out[x] = table[3 - x]
    call, got = out.compile_to_callable([]), np.zeros(4, np.float32)
    table[0] = 9
    call(got)
    assert got.tolist() == [3, 2, 1, 9]
