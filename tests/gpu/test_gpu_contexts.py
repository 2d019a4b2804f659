"""Borrowed contexts, threads and device memory on a real GPU, through the driver alone."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support.calling import Counting, Mirrored, mirrored, oversized, ramp

VALUES = ramp(16, 64)
THREADS, CALLS = 8, 1000


class Driver:
    def __init__(self, library):
        self.library = library

    def call(self, name, *words):
        assert getattr(self.library, name)(*map(ctypes.c_uint64, words)) == 0, name

    def result(self, name, *words):
        first = ctypes.c_uint64()
        self.call(name, ctypes.addressof(first), *words)
        return first.value

    def inside(self, context, work, *args):
        self.call("cuCtxPushCurrent_v2", context)
        try:
            return work(*args)
        finally:
            self.result("cuCtxPopCurrent_v2")

    def new_context(self):
        context = self.result("cuCtxCreate_v2", 0, 0)
        self.result("cuCtxPopCurrent_v2")
        return context

    def free_bytes(self):
        total = ctypes.c_uint64()
        return self.inside(self.primary(), self.result, "cuMemGetInfo_v2", ctypes.addressof(total))

    def primary(self):
        return self.result("cuDevicePrimaryCtxRetain", 0)


@pytest.fixture
def driver(real_gpu):
    return Driver(real_gpu.driver.library)


class Worker(Counting):
    """Has a stream and memory of its own in a context: an input, and an output for each call."""

    def __init__(self, driver, context, calls):
        super().__init__()
        self.driver, self.context, self.results = driver, context, np.empty((calls, *VALUES.shape), np.float32)
        self.stream = self.ask("cuStreamCreate", 1)
        self.src, self.out = (self.ask("cuMemAlloc_v2", array.nbytes) for array in (VALUES, self.results))
        self.tell("cuMemcpyHtoDAsync_v2", self.src, VALUES.ctypes.data, VALUES.nbytes, self.stream)

    def ask(self, *call):
        return self.driver.inside(self.context, self.driver.result, *call)

    def tell(self, *call):
        self.driver.inside(self.context, self.driver.call, *call)

    def cuda_acquire_context(self, create):
        self.note("cuda_acquire_context")
        return self.context

    def cuda_get_stream(self, cuda_context):
        assert cuda_context == self.context
        return self.stream

    def run(self, first_gain):
        def borrow(address):
            return hl.Buffer.from_pointer(address, hl.Float(32), VALUES.shape, device=0)

        call, src, current = mirrored(on_gpu=True).call, borrow(self.src), self.driver.result("cuCtxGetCurrent")
        gains = first_gain + np.arange(len(self.results), dtype=np.float32)
        self.counts.clear()
        for index, gain in enumerate(gains):
            call(src, gain, borrow(self.out + index * VALUES.nbytes), context=self)
        assert self.driver.result("cuCtxGetCurrent") == current
        self.tell("cuMemcpyDtoHAsync_v2", self.results.ctypes.data, self.out, self.results.nbytes, self.stream)
        self.tell("cuStreamSynchronize", self.stream)
        assert_array_equal(self.results, Mirrored.reference(VALUES, 1) * gains[:, None, None])  # all exact
        assert self.is_balanced()
        assert self.counts["cuda_acquire_context"] == self.counts["device_malloc"] == len(gains)

    def close(self):
        self.tell("cuMemFree_v2", self.src)
        self.tell("cuMemFree_v2", self.out)
        self.tell("cuStreamDestroy_v2", self.stream)


def test_eight_threads_in_two_contexts(driver):
    mirrored(on_gpu=True)
    contexts = driver.primary(), driver.new_context()
    workers = [Worker(driver, contexts[number % 2], CALLS) for number in range(THREADS)]

    def free_after_a_round(first_gain):
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(Worker.run, workers, range(first_gain, first_gain + 100 * THREADS, 100)))
        hl.cuda.release_unused_allocations()
        return driver.free_bytes()

    before = free_after_a_round(1)  # which loads the kernels
    # Losing each call's scratch would cost 32 MB.
    assert before - free_after_a_round(1000) <= 2 << 20
    for worker in workers:
        worker.close()
    hl.cuda.release_context(contexts[1])
    driver.call("cuCtxDestroy_v2", contexts[1])


@pytest.mark.parametrize("released", [True, False])
def test_a_destroyed_context_leaves_nothing_stale(driver, released):
    for gain in 1, 2:  # the second context may well have the address of the first
        context = driver.new_context()
        worker = Worker(driver, context, 2)
        worker.run(gain)
        got = np.zeros_like(VALUES)
        mirrored(on_gpu=True).call(VALUES, gain, got, context=hl.CudaContext(worker.stream, context))
        assert_array_equal(got, Mirrored.reference(VALUES, gain))
        worker.close()
        if released:
            hl.cuda.release_context(context)
        driver.call("cuCtxDestroy_v2", context)


def test_running_out_of_device_memory_is_an_exception(real_gpu):
    indices = real_gpu.array(np.zeros(4, np.int32))
    with pytest.raises(hl.HalideError, match="could not allocate"):
        oversized()(indices, real_gpu.array(np.zeros(4, np.int32)))
    got = real_gpu.array(np.zeros_like(VALUES))
    mirrored(on_gpu=True).call(VALUES, 2, got)
    assert_array_equal(got.numpy(), Mirrored.reference(VALUES, 2))
