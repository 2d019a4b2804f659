"""Where a test's arrays live: on the host, on a real GPU or on the stand-in's. No framework is needed."""

import contextlib
import ctypes
import os
import weakref

import numpy as np
from numpy.lib.array_utils import byte_bounds

import standin


class RealDriver:
    """The part of standin.Driver that arrays need, on a real GPU."""

    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        self._call("cuInit", 0)
        self.primary()

    def _call(self, name, *words):
        if code := getattr(self.library, name)(*map(ctypes.c_uint64, words)):
            raise OSError(f"{name} failed with code {code}")

    def _create(self, name, *words):
        handle = ctypes.c_uint64()
        self._call(name, ctypes.addressof(handle), *words)
        return handle.value

    @contextlib.contextmanager
    def _inside(self, context):
        self._call("cuCtxPushCurrent_v2", context)
        try:
            yield
        finally:
            self._create("cuCtxPopCurrent_v2")

    def primary(self, device=0):
        return self._create("cuDevicePrimaryCtxRetain", device)

    def new_stream(self, context=None):
        with self._inside(context or self.primary()):
            return self._create("cuStreamCreate", 1)

    def synchronize(self):
        with self._inside(self.primary()):
            self._call("cuCtxSynchronize")

    def malloc(self, device, size):
        with self._inside(self.primary(device)):
            return self._create("cuMemAlloc_v2", max(size, 1))

    def free(self, address):
        with self._inside(self.primary()):
            self._call("cuMemFree_v2", address)

    def copy(self, to, source, size):
        self.synchronize()
        with self._inside(self.primary()):
            self._call("cuMemcpy", to, source, size)
        self.synchronize()


class _Mirror:
    """Device memory with a host twin, whose views describe the device arrays."""

    def __init__(self, driver, device, size):
        self.driver, self.host = driver, np.empty(size, np.uint8)
        self.address = driver.malloc(device, -(-size // 16) * 16)  # shifted loads read aligned 16 bytes
        self.process = os.getpid()
        weakref.finalize(self, self._free, driver, self.address, self.process).atexit = False

    @staticmethod
    def _free(driver, address, process):
        if process == os.getpid():  # a forked child cannot use CUDA
            driver.free(address)


class DeviceArray:
    """An array in device memory, with any strides. Indexing and transposing give views."""

    def __init__(self, mirror, twin, stream):
        self._mirror, self._twin, self.stream = mirror, twin, stream
        self.shape, self.dtype = twin.shape, twin.dtype
        self.address = mirror.address + twin.ctypes.data - mirror.host.ctypes.data if twin.size else 0

    @property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "data": (self.address, False),
            "shape": self.shape,
            "strides": self._twin.strides,
            "typestr": self.dtype.str,
            "stream": self.stream,
        }

    def __getitem__(self, index):
        return DeviceArray(self._mirror, self._twin[index], self.stream)

    def transpose(self, *axes):
        return DeviceArray(self._mirror, self._twin.transpose(*axes), self.stream)

    def numpy(self):
        """Waits for the device and returns a copy."""
        mirror = self._mirror
        mirror.driver.copy(mirror.host.ctypes.data, mirror.address, mirror.host.size)
        return self._twin.copy()


class Host:
    name = "cpu"

    def array(self, values):
        return np.array(values)

    def numpy(self, array):
        return np.array(array)


HOST = Host()


class Cuda:
    name = "cuda"

    def __init__(self, driver):
        self.driver, self.is_real = driver, isinstance(driver, RealDriver)

    def array(self, values, device=0, stream=None):
        """A copy of a NumPy array, with the same strides. It claims to be produced on the given stream."""
        values = np.asarray(values)
        low, high = byte_bounds(values) if values.size else (values.ctypes.data,) * 2
        mirror = _Mirror(self.driver, device, high - low)
        self.driver.copy(mirror.address, low, high - low)
        twin = np.ndarray(values.shape, values.dtype, mirror.host, values.ctypes.data - low, values.strides)
        return DeviceArray(mirror, twin, stream)

    def numpy(self, array):
        """Takes a Buffer too."""
        return array.numpy() if isinstance(array, DeviceArray) else np.array(array)

    def stream(self):
        return self.driver.new_stream()


def choose_cuda():
    """The real GPU if there is one and HALGO_TEST_STANDIN is unset, else the stand-in. Call it before halgo loads."""
    if not os.environ.get("HALGO_TEST_STANDIN"):
        with contextlib.suppress(OSError):
            return Cuda(RealDriver())
    driver = standin.Driver()
    os.environ["HALGO_CUDA_DRIVER"] = os.environ["HALGO_NVRTC"] = driver.path
    return Cuda(driver)
