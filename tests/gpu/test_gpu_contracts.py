"""Stream order among other libraries' contexts, streams and allocators, on a real GPU. Each case has its own process.

The children run four at a time, with 40 s each and 80 s in all. None faults or resets the device. They use plain
allocations, and a few KB of managed memory. Exit code 77 means that the machine lacks something.
"""

import os
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

PRELUDE = '''
import ctypes, sys, threading
import numpy as np, halgo as hl
x = hl.Var("x")

@hl.jit
def twice(a):
    f = hl.Func("f"); f[x] = a[x] * 2
    return f

@hl.jit
def with_scratch(a):
    g, f = hl.Func("g"), hl.Func("f")
    g[x] = a[x] + 1
    f[x] = g[a.width() - 1 - x] * 2
    g.compute_root().gpu_tile(x, hl.Var("o"), hl.Var("i"), 64)
    f.gpu_tile(x, hl.Var("o"), hl.Var("i"), 64)
    return f

def skip(why):
    print(why); sys.exit(77)

def cu(name, *words):
    code = getattr(ctypes.CDLL("libcuda.so.1"), name)(*map(ctypes.c_uint64, words))
    assert code == 0, f"the test's own {name} gave {code}"

def make(name, *words):
    out = ctypes.c_uint64()
    cu(name, ctypes.addressof(out), *words)
    return out.value

def delay(stream):
    """Holds a stream up for 0.4 s, with no kernel and no Python."""
    cu("cuLaunchHostFunc", stream, ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p).value, 400_000)

def start():
    cu("cuInit", 0)
    cu("cuCtxSetCurrent", make("cuDevicePrimaryCtxRetain", 0))

def counter():
    f = hl.Func("counter"); f[x] = x + 1
    f.gpu_tile(x, hl.Var("o"), hl.Var("i"), 4)
    return f

def green(torch):
    try:
        from torch.cuda.green_contexts import GreenContext
        torch.zeros(1, device="cuda")
        return GreenContext.create(num_sms=16, device_id=0)
    except Exception as error:
        skip(f"no green contexts: {error!r}")
'''

SCRATCH_AND_GRAPH = """
    import torch
    a = torch.arange(1024.0, device="cuda")
    for _ in range(3):
        assert torch.equal(with_scratch(a), (a.flip(0) + 1) * 2)
    side = torch.cuda.Stream()
    got = with_scratch(a, stream=side); side.synchronize()
    assert torch.equal(got, (a.flip(0) + 1) * 2)
    if %s:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            got = with_scratch(a)
        a.add_(5); graph.replay(); torch.cuda.synchronize()
        assert torch.equal(got, (a.flip(0) + 1) * 2)
"""

CASES = {
    "default_stream_of_a_context_of_ones_own": (
        {},
        """
        start()
        class Managed:  # which every context can reach
            def __init__(self):
                self.address = make("cuMemAllocManaged", 1024, 1)
                self.host = np.ctypeslib.as_array((ctypes.c_float * 256).from_address(self.address))
                self.host[:] = 0
                self.__cuda_array_interface__ = dict(
                    version=3, data=(self.address, False), shape=(256,), typestr="<f4", stream=1)
        a, out = Managed(), Managed()
        twice(a, out=out); cu("cuCtxSynchronize")
        make("cuCtxCreate_v2", 0, 0)
        twice(a, out=out); cu("cuCtxSynchronize")
        delay(1); cu("cuMemsetD32Async", a.address, 0x3F800000, 256, 1)
        twice(a, out=out)
        cu("cuCtxSynchronize"); make("cuCtxPopCurrent_v2"); cu("cuCtxSynchronize")
        assert (out.host == 2).all(), f"stale input: {out.host[:4]}"
    """,
    ),
    "default_stream_of_a_torch_green_context": (
        {},
        """
        import torch
        context = green(torch)
        a, out = torch.zeros(1024, device="cuda"), torch.zeros(1024, device="cuda")
        context.set_context()
        a.fill_(0); twice(a, out=out); torch.cuda.synchronize()
        delay(torch.cuda.current_stream().cuda_stream); a.fill_(1)
        twice(a, out=out)
        torch.cuda.synchronize(); context.pop_context(); torch.cuda.synchronize()
        assert (out == 2).all().item(), f"stale input: {out[:4]}"
    """,
    ),
    "per_thread_streams_of_two_threads": (
        {},
        """
        start()
        f, buffer, queued, done = counter(), hl.Buffer(hl.Int(32), [8]), threading.Event(), threading.Event()
        f.realize([8]).copy_to_host()
        def write():
            try:
                start(); buffer.copy_to_device(stream=2); f.realize(buffer, stream=2)
                buffer.copy_to_host(stream=2); buffer.fill(0); buffer.copy_to_device(stream=2)
                delay(2); f.realize(buffer, stream=2)
            finally:
                queued.set(); done.wait(5)
        thread = threading.Thread(target=write); thread.start(); queued.wait()
        buffer.copy_to_host(stream=2); got = np.asarray(buffer).tolist()
        done.set(); thread.join(); cu("cuCtxSynchronize")
        assert got == list(range(1, 9)), f"stale result: {got}"
    """,
    ),
    "buffer_changes_stream_while_another_thread_captures": (
        {},
        """
        from concurrent.futures import ThreadPoolExecutor
        start()
        f, buffer = counter(), hl.Buffer(hl.Int(32), [8])
        first, second, captured = (make("cuStreamCreate", 1) for _ in range(3))
        buffer.copy_to_device(stream=first); f.realize(buffer, stream=first)
        cu("cuStreamBeginCapture_v2", captured, 1)  # thread-local mode
        with ThreadPoolExecutor(1) as pool:
            error = pool.submit(lambda: buffer.copy_to_host(stream=second)).exception()
        graph = ctypes.c_uint64()
        ended = ctypes.CDLL("libcuda.so.1").cuStreamEndCapture(ctypes.c_uint64(captured), ctypes.byref(graph))
        assert error is None and ended == 0, f"{error!r}; the other thread's capture ended with {ended}"
    """,
    ),
    "numba_managed_array_waits_for_its_stream": (
        {},
        """
        from numba import cuda
        stream = cuda.stream()
        a = cuda.managed_array(256, np.float32, stream=stream); a[:] = 0
        handle, address = a.__cuda_array_interface__["stream"], a.__cuda_array_interface__["data"][0]
        if not handle:
            skip("this numba names no stream")
        twice(a); cuda.synchronize()
        delay(handle); cu("cuMemsetD32Async", address, 0x3F800000, 256, handle)
        got = twice(a); cuda.synchronize()
        assert (np.asarray(got) == 2).all(), f"stale input: {np.asarray(got)[:4]}"
    """,
    ),
    "torch_accelerator_stream": (
        {},
        """
        import torch
        a, stream = torch.ones(1024, device="cuda"), torch.Stream(device="cuda")
        got = twice(a, stream=stream); stream.synchronize()
        assert (got == 2).all().item()
    """,
    ),
    "allocating_and_waiting_during_another_threads_global_capture": (
        {},
        """
        from concurrent.futures import ThreadPoolExecutor
        start()
        values, mine, captured = np.ones(256, "f"), make("cuStreamCreate", 1), make("cuStreamCreate", 1)
        with_scratch(values, stream=mine)
        cu("cuStreamBeginCapture_v2", captured, 0)
        with ThreadPoolExecutor(1) as pool:
            got = pool.submit(lambda: with_scratch(values, stream=mine)).result()
        graph = ctypes.c_uint64()
        cu("cuStreamEndCapture", captured, ctypes.addressof(graph))
        assert (got == 4).all()
    """,
    ),
    "numba_mapped_array_and_its_views": (
        {},
        """
        from numba import cuda
        stream = cuda.stream()
        a = cuda.mapped_array(256, np.float32, stream=stream); a[:] = 0
        interface = a.__cuda_array_interface__
        class OnlyInterface:
            __cuda_array_interface__ = interface
        for value, view in enumerate([a, a[8:], OnlyInterface()], 1):
            twice(view); cuda.synchronize()
            delay(interface["stream"])
            cu("cuMemsetD32Async", interface["data"][0], int(np.float32(value).view("u4")), 256, interface["stream"])
            assert (np.asarray(twice(view)) == 2 * value).all(), value
    """,
    ),
    "green_stream_with_scratch": (
        {},
        """
        import torch
        context = green(torch)
        if not hasattr(context, "Stream"):
            skip("this PyTorch has no GreenContext.Stream")
        a, stream = torch.zeros(1024, device="cuda"), context.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            a.fill_(0); with_scratch(a); stream.synchronize()
            delay(stream.cuda_stream); a.fill_(1)
            got = with_scratch(a)
        stream.synchronize()
        assert (got == 4).all().item(), got[:4]
        assert (with_scratch(a) == 4).all().item()
    """,
    ),
    "torch_with_cuda_malloc_async": ({"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}, SCRATCH_AND_GRAPH % True),
    "torch_with_no_caching": ({"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}, SCRATCH_AND_GRAPH % False),
    "cupy_with_per_thread_default_stream": (
        {"CUPY_CUDA_PER_THREAD_DEFAULT_STREAM": "1"},
        """
        import cupy
        a = cupy.zeros(1024, "f"); with_scratch(a); cupy.cuda.Device().synchronize()
        delay(2); cu("cuMemsetD32Async", a.data.ptr, 0x3F800000, 1024, 2)
        assert (with_scratch(a).get() == 4).all()
    """,
    ),
    "cuda_core_and_numba_objects": (
        {},
        """
        try:
            from cuda.core import Device
        except ImportError:
            from cuda.core.experimental import Device
        from numba import cuda
        device = Device(0); device.set_current()
        theirs = cuda.stream()
        a = cuda.to_device(np.ones(256, "f"), stream=theirs)
        for options in ({}, dict(stream=theirs), dict(stream=cuda.default_stream()), dict(stream=device.default_stream),
                        dict(context=hl.CudaContext(device.create_stream(), device.context, device)),
                        dict(context=hl.CudaContext(theirs, cuda.current_context(), cuda.get_current_device()))):
            got = with_scratch(a, **options); cuda.synchronize()
            assert (cuda.as_cuda_array(got).copy_to_host() == 4).all(), options
    """,
    ),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder, deadline = tmp_path_factory.mktemp("contracts"), time.monotonic() + 80

    def run(name):
        env, code = CASES[name]
        (folder / f"case_{name}.py").write_text(PRELUDE + textwrap.dedent(code))
        try:
            done = subprocess.run(
                [sys.executable, "-W", "ignore", folder / f"case_{name}.py"],
                capture_output=True,
                text=True,
                env={**os.environ, "HALGO_CACHE_DIR": str(folder / "cache"), **env},
                timeout=max(0.1, min(40, deadline - time.monotonic())),
            )
        except subprocess.TimeoutExpired:
            return -1, "timed out"
        return done.returncode, (done.stdout + done.stderr)[-1500:]

    with ThreadPoolExecutor(4) as pool:
        return dict(zip(CASES, pool.map(run, CASES), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_contract(real_gpu, request, name):
    code, output = request.getfixturevalue("results")[name]
    if code == 77:
        pytest.skip(output)
    assert code == 0, f"exit {code}\n{output}"
