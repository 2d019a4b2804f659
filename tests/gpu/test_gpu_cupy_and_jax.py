"""CuPy's streams, pool and graphs, and JAX's arrays, on a real GPU.

Each test of a busy stream runs twice. The first time it is idle, and takes the waits that loading a kernel may cause.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support.calling import Mirrored, mirror, mirrored, ramp, scale

VALUES = ramp(96, 200)
WANT = Mirrored.reference(VALUES, 2)
IDLE_THEN_BUSY = 1, 500_000_000  # clock cycles: about a quarter of a second
SPIN = 'extern "C" __global__ void spin(long long n) { for (long long t = clock64(); clock64() - t < n;) {} }'


@pytest.fixture
def cupy(real_gpu):
    module = pytest.importorskip("cupy")
    yield module
    module.cuda.Device().synchronize()


@pytest.fixture
def spin(cupy):
    kernel = cupy.RawKernel(SPIN, "spin")
    return lambda cycles: kernel((1,), (1,), (np.int64(cycles),))


@pytest.fixture
def values(cupy):
    array = cupy.asarray(VALUES)
    cupy.cuda.Device().synchronize()
    return array


@pytest.fixture
def jax(real_gpu, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip("jax")
    if module.default_backend() != "gpu":
        pytest.skip("this JAX has no CUDA")
    return module


@pytest.mark.parametrize("through_jit", [False, True])
def test_a_call_takes_its_place_on_a_busy_stream_and_returns(cupy, spin, values, through_jit):
    stream, run = cupy.cuda.Stream(non_blocking=True), mirrored(on_gpu=True).call
    for cycles in IDLE_THEN_BUSY:
        with stream:
            src, got = cupy.zeros_like(values), cupy.zeros_like(values)
            spin(cycles)
            src += values
            if through_jit:
                got = mirror(src, 2.0)
            else:
                run(src, 2, got)
            result = got + 1
            was_busy = not stream.done
            assert isinstance(result, cupy.ndarray)
            assert_array_equal(result.get(), WANT + 1)
            del src, got, result
    assert was_busy


def test_another_stream_waits_for_the_producer(cupy, spin, values):
    other = cupy.cuda.Stream(non_blocking=True)
    for cycles in IDLE_THEN_BUSY:
        src, got = cupy.zeros_like(values), cupy.zeros_like(values)
        spin(cycles)
        src += values
        mirrored(on_gpu=True).call(src, 2, got, stream=other)
        was_busy = not other.done
        with other:
            assert_array_equal(got.get(), WANT)
    assert was_busy


def test_an_input_is_not_recycled_while_another_stream_needs_it(cupy, spin, values):
    other = cupy.cuda.Stream(non_blocking=True)
    for cycles in IDLE_THEN_BUSY:
        src, got = values.copy(), cupy.zeros_like(values)
        with other:
            spin(cycles)
        mirrored(on_gpu=True).call(src, 2, got, stream=other)
        del src
        squatters = [cupy.full_like(values, -1) for _ in range(32)]
        cupy.cuda.Device().synchronize()
        assert_array_equal(got.get(), WANT)
        del squatters


def test_scratch_comes_from_cupy_and_goes_back(cupy, values):
    got, pool = cupy.empty_like(values), cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        mirrored(on_gpu=True).call(values, 2, got)
    assert pool.total_bytes() >= VALUES.nbytes
    assert pool.used_bytes() == 0
    assert_array_equal(got.get(), WANT)


def test_a_graph_replays_with_new_inputs(cupy, values):
    stream, call = cupy.cuda.Stream(non_blocking=True), mirrored(on_gpu=True).call
    with stream:
        src, got = cupy.zeros_like(values), cupy.zeros_like(values)
        call(src, 2, got)
        stream.begin_capture()
        try:
            call(src, 2, got)
        finally:
            graph = stream.end_capture()
        for offset in 1, 2:
            bystanders = [cupy.full_like(values, 7) for _ in range(8)]
            cupy.add(values, offset, out=src)
            graph.launch(stream)
            assert_array_equal(got.get(), Mirrored.reference(VALUES + offset, 2))
            assert all((array.get() == 7).all() for array in bystanders)


def test_negative_strides_and_the_per_thread_stream(cupy, values):
    with cupy.cuda.Stream.ptds:
        got = cupy.zeros((48, 200), np.float32)
        scale(on_gpu=True).call(values[::-2, ::-1], 3, got)
        assert_array_equal(got.get(), VALUES[::-2, ::-1] * 3)


def test_cupy_takes_buffers_and_lends_managed_memory(cupy):
    buffer = hl.Buffer(VALUES.copy())
    buffer.copy_to_device()
    assert_array_equal(cupy.asarray(buffer).get(), VALUES)
    assert_array_equal(cupy.from_dlpack(buffer).get(), VALUES)
    managed = cupy.ndarray(VALUES.shape, np.float32, cupy.cuda.malloc_managed(VALUES.nbytes))
    assert hl.cuda.is_managed(managed.data.ptr)
    mirrored(on_gpu=True).call(buffer, 2, managed)
    assert_array_equal(hl.Buffer(managed), WANT)


def test_cupy_and_pytorch_arrays_meet_in_one_call(cupy, spin, values):
    torch = pytest.importorskip("torch")
    theirs, got = torch.cuda.Stream(), torch.zeros(VALUES.shape, device="cuda")
    torch.cuda.synchronize()
    for gain, cycles in enumerate(IDLE_THEN_BUSY, 1):
        with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(theirs):
            spin(cycles)
            mirrored(on_gpu=True).call(values, gain, got)
            assert_array_equal(got.cpu().numpy(), Mirrored.reference(VALUES, gain))


def test_jax_arrays_are_inputs_but_not_outputs(real_gpu, jax):
    got, src = real_gpu.array(np.zeros_like(VALUES)), jax.numpy.asarray(VALUES / 2)
    mirrored(on_gpu=True).call(src * 2, 2, got, stream=real_gpu.stream())
    assert_array_equal(got.numpy(), WANT)
    with pytest.raises(hl.HalideError, match="out is read-only"):
        mirrored(on_gpu=True).call(got, 2, src)


def test_jit_gives_jax_arrays_on_the_device(jax):
    src = jax.numpy.asarray(VALUES)
    result = mirror(src, 2.0)
    assert isinstance(result, jax.Array)
    assert result.devices() == src.devices()
    assert_array_equal(np.asarray(result + 1), WANT + 1)
