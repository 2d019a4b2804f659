"""The stand-in driver runs correct kernels correctly and catches the faults that it claims to."""

import ctypes
import os
import subprocess
import sys
from ctypes import byref, c_uint64
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

PRELUDE = """
#ifndef HALGO_HOST_EMULATION
#define HALGO_SHARED_MEMORY(name) extern __shared__ __align__(16) unsigned char name[]
#endif
#define KERNEL_BODY HALGO_SHARED_MEMORY(bytes); int *shared = (int *)bytes, t = threadIdx.x;
"""
BODIES = {
    "reverse": "shared[t] = data[t]; __syncthreads(); data[t] = shared[63 - t];",
    "total": """int v = data[t];
                for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
                __syncthreads();
                if (t % 32 == 0) atomicAdd(data, v);""",
    "wide": "if (t < 16) { uint4 v = ((uint4 *)data)[t]; ((uint4 *)data)[t] = make_uint4(v.w, v.z, v.y, v.x); }",
    "racing": "shared[t] = data[t]; data[t] = shared[63 - t];",
    "diverging": "if (t < 40) __syncthreads();",
    "misaligned": "data[t] = ((uint4 *)(data + 1))->x;",
    "past_end": "data[t + 1] = 0;",
    "before_start": "data[t] = data[t - 1];",
    "past_shared": "shared[t + 1] = 0;",
    "past_local": "int local[4] = {}; local[t] = 1; data[t] = local[0];",
}
SOURCE = PRELUDE + "".join(
    f'extern "C" __global__ void __launch_bounds__(64) {name}(char, int *data) {{ KERNEL_BODY {body} }}\n'
    for name, body in BODIES.items()
)
INVALID_VALUE, INVALID_CONTEXT, INVALID_HANDLE, COMPILATION_ERROR = 1, 201, 400, 6


def compile_image(library, source):
    program, size = c_uint64(), c_uint64()
    library.nvrtcCreateProgram(byref(program), source.encode(), b"test.cu", 0, None, None)
    code = library.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"-arch=sm_90"))
    library.nvrtcGetCUBINSize(program, byref(size))
    image = ctypes.create_string_buffer(size.value)
    library.nvrtcGetCUBIN(program, image)
    library.nvrtcDestroyProgram(byref(program))
    return code, image


class Kernels:
    image = None

    def __init__(self, library):
        self.library, self.module = library, c_uint64()
        if not Kernels.image:
            code, Kernels.image = compile_image(library, SOURCE)
            assert code == 0
        assert library.cuModuleLoadData(byref(self.module), self.image) == 0

    def launch(self, name, array, stream=0, grid=(1, 1, 1), threads=64, shared=256):
        function, address = c_uint64(), c_uint64(array.address)
        if code := self.library.cuModuleGetFunction(byref(function), self.module, name.encode()):
            return code
        arguments = (c_uint64 * 2)(*[ctypes.addressof(address)] * 2)
        return self.library.cuLaunchKernel(function, *grid, threads, 1, 1, shared, c_uint64(stream), arguments, None)


@pytest.fixture
def kernels(standin):
    context = standin.new_context()
    standin.set_current(context)
    yield Kernels(standin.library)
    standin.set_current(0)
    standin.destroy_context(context)


@pytest.fixture
def data(cuda):
    return cuda.array(np.arange(64, dtype=np.int32))


@pytest.mark.parametrize(
    ("name", "want"),
    [("reverse", np.arange(64)[::-1]), ("total", [2016, *range(1, 64)]), ("wide", np.arange(64) ^ 3)],
)
def test_kernels_run(kernels, data, name, want):
    assert kernels.launch(name, data) == 0
    assert_array_equal(data.numpy(), want)


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("racing", "no barrier between"),
        ("diverging", "not all threads reach"),
        ("misaligned", "misaligned access"),
        ("past_end", "writes outside"),
        ("before_start", "reads outside"),
        ("past_shared", "writes outside"),
        ("past_local", "past a local array"),
    ],
)
def test_kernel_faults_are_caught_and_stick(standin, kernels, data, name, problem):
    kernels.launch(name, data)
    (found,) = standin.problems()
    assert problem in found
    assert standin.library.cuCtxSynchronize() != 0


def test_costs_are_counted(standin, kernels, data):
    standin.costs()
    kernels.launch("reverse", data, grid=(3, 1, 1))
    kernels.launch("total", data)
    addresses = c_uint64(), c_uint64(), c_uint64()
    for address, size in zip(addresses[:2], (100, 20), strict=True):
        standin.library.cuMemAlloc_v2(byref(address), c_uint64(size))
    standin.library.cuMemFree_v2(addresses[0])
    standin.library.cuMemAlloc_v2(byref(addresses[2]), c_uint64(50))
    assert standin.costs() == (3 * 64 * 4 + 64 * 6 + 2, 4 + 7, 120)
    assert standin.costs() == (0, 0, 0)


def test_another_devices_memory_is_out_of_reach(standin, kernels, cuda):
    kernels.launch("reverse", cuda.array(np.zeros(64, np.int32), device=1))
    assert "another device" in standin.problems()[0]


@pytest.mark.parametrize("excess", [{"grid": (1, 65536, 1)}, {"grid": (0, 1, 1)}, {"threads": 65}, {"shared": 49153}])
def test_launch_limits(standin, kernels, data, excess):
    assert kernels.launch("reverse", data, **excess) == INVALID_VALUE
    assert len(standin.problems()) == 1


def test_handles_belong_to_their_context(standin, kernels, data):
    assert kernels.launch("reverse", data, stream=standin.new_stream(standin.primary())) == INVALID_HANDLE
    standin.set_current(standin.primary())
    assert kernels.launch("reverse", data) == INVALID_HANDLE
    standin.set_current(0)
    assert kernels.launch("reverse", data) == INVALID_CONTEXT
    assert len(standin.problems()) == 3


def test_allocations_are_poisoned_counted_and_freed_once(standin, kernels):
    address, before = c_uint64(), standin.live()["allocations"]
    assert standin.library.cuMemAlloc_v2(byref(address), c_uint64(8)) == 0
    assert ctypes.string_at(address.value, 8) == b"\xfd" * 8
    assert standin.live()["allocations"] == before + 1
    assert [standin.library.cuMemFree_v2(address) for _ in range(2)] == [0, INVALID_VALUE]
    assert standin.live()["allocations"] == before
    assert standin.problems() == ["cuMemFree_v2: not a live allocation"]


def test_work_waits_until_its_own_stream_is_synchronized(standin, kernels, data):
    busy, idle = (standin.new_stream(standin.current()) for _ in range(2))
    first = ctypes.c_int32.from_address(data.address)
    kernels.launch("reverse", data, stream=busy)
    standin.synchronize_stream(idle)
    assert first.value == 0
    standin.synchronize_stream(busy)
    assert first.value == 63


def test_capture_defers_work_and_bans_allocation(standin, kernels, data):
    stream = standin.new_stream(standin.current())
    with standin.capture(stream) as replay:
        kernels.launch("reverse", data, stream=stream)
    assert data.numpy()[0] == 0
    replay()
    assert data.numpy()[0] == 63
    with standin.capture(stream):
        assert standin.library.cuMemAlloc_v2(byref(c_uint64()), c_uint64(8)) != 0
    assert "captures in global mode" in standin.problems()[0]


def test_calls_are_recorded_and_can_be_made_to_fail(standin, kernels):
    context, stream = standin.current(), standin.new_stream(standin.current())
    standin.clear_calls()
    standin.fail_call(2, 999)
    for _ in range(3):
        standin.library.cuStreamSynchronize(c_uint64(stream))
    assert standin.calls() == [("cuStreamSynchronize", context, stream, result) for result in (0, 999, 0)]


@pytest.mark.skipif("HALGO_STANDIN_SKIP_NVRTC" in os.environ, reason="the real NVRTC is switched off")
def test_the_real_nvrtc_must_accept_the_source(standin):
    assert standin.uses_real_nvrtc()
    assert compile_image(standin.library, "#include <stdint.h>")[0] == COMPILATION_ERROR


def test_tests_that_need_the_standin_pass_beside_a_real_gpu(real_gpu):
    command = [sys.executable, "-m", "pytest", "-q", "-o", "pythonpath=", "-m", "standin", Path(__file__).parents[1]]
    child = subprocess.run(command, env={**os.environ, "HALGO_TEST_STANDIN": "1"}, capture_output=True, text=True)
    assert child.returncode == 0, child.stdout
