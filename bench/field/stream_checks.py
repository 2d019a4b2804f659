"""Streams, contexts and graphs on a real GPU, as a user would try them. Each check raises if it does not hold."""

from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np
import torch
from cuda.bindings import driver
from torch import Tensor

import halgo as hl

from .case import x
from .small import centre


def assert_centred(got: Tensor, a: Tensor, gain: float) -> None:
    torch.testing.assert_close(got, (a - a.mean()) * gain, atol=1e-4, rtol=1e-4)


def busy_stream_keeps_its_order() -> None:
    stream, a = torch.cuda.Stream(), torch.zeros(1000, 1003, device="cuda")
    fresh = torch.rand_like(a)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(1)  # loading any kernel for the first time waits for the device
        centre(a, 2.0) + 0
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**9)
        a.copy_(fresh)
        got = centre(a, 2.0) + 0
    assert not stream.query(), "the call waited"
    stream.synchronize()
    assert_centred(got, fresh, 2)


def subclass_supplies_raw_context_and_cupy_stream() -> None:
    a, stream, seen = cupy.random.rand(2500, 1301, dtype="f"), cupy.cuda.Stream(non_blocking=True), []

    class Mine(hl.JITUserContext):
        def cuda_acquire_context(self, create: bool) -> int:
            seen.append("acquire")
            return int(driver.cuCtxGetCurrent()[1])

        def cuda_release_context(self) -> None:
            seen.append("release")

        def cuda_get_stream(self, context: int) -> int:
            seen.append("stream")
            return stream.ptr

        def device_malloc(self, size: int, on: int) -> int:
            seen.append(on)
            return super().device_malloc(size, on)

    got = centre(a, 3.0, context=Mine())
    stream.synchronize()
    assert_centred(torch.as_tensor(got), torch.as_tensor(a), 3)
    assert seen.count("acquire") == seen.count("release") > 0 and stream.ptr in seen, seen


def graph_replays_with_scratch() -> None:
    a, graph = torch.rand(700, 900, device="cuda"), torch.cuda.CUDAGraph()
    centre(a, 2.0)
    with torch.cuda.graph(graph):
        got = centre(a, 2.0)
    a.uniform_()
    graph.replay()
    assert_centred(got, a, 2)


def threads_have_their_own_streams() -> None:
    def work(n: int) -> None:
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(200):
                a = torch.rand(200 + n, 300, device="cuda")
                assert_centred(centre(a, float(n)), a, n)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def managed_memory_and_size_zero() -> None:
    address = hl.cuda.malloc_managed(0)
    assert hl.cuda.is_managed(address)
    hl.cuda.free(address)
    b, f = hl.Buffer(hl.Int(32), [999], managed=True), hl.Func()
    f[x] = 2 * x
    f.gpu_tile(x, hl.Var(), hl.Var(), 64).realize(b)
    assert (np.asarray(b) == 2 * np.arange(999)).all()


CHECKS = [
    busy_stream_keeps_its_order,
    subclass_supplies_raw_context_and_cupy_stream,
    graph_replays_with_scratch,
    threads_have_their_own_streams,
    managed_memory_and_size_zero,
]
