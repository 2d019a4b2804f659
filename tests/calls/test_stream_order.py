"""Default streams, which differ between contexts and threads, and other threads' captures, on the stand-in driver."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support.calling import Mirrored, mirrored, ramp, scale

VALUES = ramp(5, 21)
LEGACY, PER_THREAD = 1, 2


def elsewhere(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def queue_copy(standin, to, source, stream):
    words = to, source, VALUES.nbytes, stream
    assert standin.library.cuMemcpyDtoDAsync_v2(*map(ctypes.c_uint64, words)) == 0


@pytest.fixture
def own_context(standin):
    context = standin.new_context()
    yield context
    standin.set_current(0)
    hl.cuda.release_context(context)
    standin.destroy_context(context)


@pytest.mark.parametrize("stream", [LEGACY, PER_THREAD])
@pytest.mark.parametrize("written_in", ["own", "primary"])
def test_a_default_stream_is_that_of_the_current_context(cuda, standin, own_context, stream, written_in):
    src, got = (cuda.array(np.zeros_like(VALUES), stream=stream) for _ in range(2))
    fresh = cuda.array(VALUES)
    standin.set_current(own_context if written_in == "own" else standin.primary())
    queue_copy(standin, src.address, fresh.address, stream)
    standin.set_current(own_context)
    scale().call(src, 2, got)
    standin.set_current(standin.primary())
    standin.synchronize_stream(stream)
    assert_array_equal(got.numpy(), VALUES * 2)


def test_a_buffer_written_on_one_threads_stream_is_read_on_anothers(standin):
    got = hl.Buffer(hl.Float(32), [21, 5])

    def write():
        got.copy_to_device(stream=PER_THREAD)
        scale(on_gpu=True).call(VALUES, 2, got, stream=PER_THREAD)

    elsewhere(write)
    got.copy_to_host(stream=PER_THREAD)
    assert_array_equal(got, VALUES * 2)


def test_a_buffer_remembers_whose_per_thread_stream_its_array_named(cuda, standin):
    src, fresh = cuda.array(np.zeros_like(VALUES), stream=PER_THREAD), cuda.array(VALUES)

    def write():
        standin.set_current(standin.primary())
        queue_copy(standin, src.address, fresh.address, PER_THREAD)
        return hl.Buffer(src)

    got = np.empty_like(VALUES)
    scale().call(elsewhere(write), 2, got)
    assert_array_equal(got, VALUES * 2)


def test_another_threads_capture_survives_allocations_and_waits(cuda, standin):
    first, second, captured = (cuda.stream() for _ in range(3))
    call, kept, got = mirrored(on_gpu=True).call, hl.Buffer(hl.Float(32), [21, 5]), np.empty_like(VALUES)
    kept.copy_to_device(stream=first)
    call(VALUES, 2, kept, stream=first)
    with standin.capture(captured):
        elsewhere(lambda: kept.copy_to_host(stream=second))
        elsewhere(lambda: call(VALUES, 3, got, stream=second))
        elsewhere(lambda: kept.device_free(stream=second))
    assert_array_equal(kept, Mirrored.reference(VALUES, 2))
    assert_array_equal(got, Mirrored.reference(VALUES, 3))


def test_a_subclass_of_ndarray_waits_for_the_stream_that_it_names(cuda, standin):
    class Shared(np.ndarray):
        pass

    stream, fresh = cuda.stream(), cuda.array(VALUES)
    memory = hl.Buffer(hl.Float(32), [21, 5], managed=True)
    src = np.asarray(memory).view(Shared)
    src.__cuda_array_interface__ = {**memory.__cuda_array_interface__, "stream": stream}
    standin.set_current(standin.primary())
    queue_copy(standin, src.ctypes.data, fresh.address, stream)
    standin.set_current(0)
    got = np.empty_like(VALUES)
    scale().call(src, 2, got)
    assert_array_equal(got, VALUES * 2)


def test_cuda_with_no_number_is_the_current_device(cuda, standin):
    src, got = (cuda.array(VALUES, device=1) for _ in range(2))
    standin.set_current(standin.primary(1))
    scale().call(src, 2, got, context=hl.CudaContext(device="cuda"))
    assert_array_equal(hl.Buffer.from_pointer(got.address, hl.Float(32), (5, 21), device="cuda"), VALUES * 2)
    standin.set_current(0)


def test_a_stream_of_another_kind_of_device_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(hl.HalideError, match="not a CUDA stream"):
        scale().call(VALUES, 2, np.empty_like(VALUES), stream=torch.Stream(device="cpu"))
