"""Small pipelines and contexts for the tests of calls."""

import collections
import functools
import subprocess
import sys
import textwrap
import threading

import numpy as np

import halgo as hl

x, y, xi, yi = (hl.Var(name) for name in ("x", "y", "xi", "yi"))


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape), dtype=dtype).reshape(shape)


class Scale:
    """out = src * gain, in one stage."""

    def __init__(self, element=None, on_gpu=False):
        element = element or hl.Float(32)
        self.src, self.gain = hl.ImageParam(element, 2, "src"), hl.Param(element, "gain")
        self.out = hl.Func("out")
        self.out[x, y] = self.src[x, y] * self.gain
        if on_gpu:
            self.out.gpu_tile(x, y, xi, yi, 16, 2, hl.TailStrategy.GuardWithIf)
        self.call = self.out.compile_to_callable([self.src, self.gain])


class Mirrored:
    """out = src * gain, plus the same with each row reversed. The product is stored, and so needs scratch."""

    def __init__(self, on_gpu=False):
        self.src, self.gain = hl.ImageParam(hl.Float(32), 2, "src"), hl.Param(hl.Float(32), "gain")
        self.out, scaled = hl.Func("out"), hl.Func("scaled")
        scaled[x, y] = self.src[x, y] * self.gain
        self.out[x, y] = scaled[x, y] + scaled[self.src.width() - 1 - x, y]
        for func in scaled.compute_root(), self.out:
            if on_gpu:
                func.gpu_tile(x, y, xi, yi, 16, 2, hl.TailStrategy.GuardWithIf)
            else:
                func.parallel(y)
        self.call = self.out.compile_to_callable([self.src, self.gain])

    @staticmethod
    def reference(values, gain):
        return (values + values[:, ::-1]) * np.float32(gain)


@functools.cache
def oversized():
    """Takes and gives a vector of int32, and needs 512 GB of scratch on the GPU."""
    indices, table, out = hl.ImageParam(hl.Int(32), 1), hl.Func("table"), hl.Func("out")
    table[x, y] = x + y
    out[x] = table[hl.clamp(indices[x], 0, (1 << 22) - 1), hl.clamp(indices[x], 0, (1 << 15) - 1)]
    table.compute_root().gpu_tile(x, y, xi, yi, 256, 1)
    return out.gpu_tile(x, xi, 32, hl.TailStrategy.GuardWithIf).compile_to_callable([indices])


@hl.jit
def mirror(src, gain):
    """What Mirrored computes, with no schedule."""
    out = hl.Func("out")
    out[x, y] = (src[x, y] + src[src.width() - 1 - x, y]) * gain
    return out


scale = functools.cache(Scale)
mirrored = functools.cache(Mirrored)


class ForeignArray:
    """A device array with DLPack alone, as JAX's are."""

    def __init__(self, array):
        self.buffer, self.streams = hl.Buffer(array), []

    def __dlpack_device__(self):
        return self.buffer.__dlpack_device__()

    def __dlpack__(self, stream=None, max_version=None):
        self.streams.append(stream)
        return self.buffer.__dlpack__(stream=-1, max_version=max_version)


CPU_HOOKS = ("malloc", "free", "do_par_for", "do_task")
CUDA_HOOKS = ("cuda_acquire_context", "cuda_release_context", "cuda_get_stream", "device_malloc", "device_free")


class Counting(hl.JITUserContext):
    """Counts the hooks that allocate, run tasks or serve CUDA, and leaves their work to the defaults."""

    def __init__(self):
        self.counts, self.threads, self.lock = collections.Counter(), collections.defaultdict(set), threading.Lock()

    def note(self, hook):
        with self.lock:
            self.counts[hook] += 1
            self.threads[hook].add(threading.get_ident())

    def is_balanced(self):
        pairs = ("malloc", "free"), ("device_malloc", "device_free"), ("cuda_acquire_context", "cuda_release_context")
        return all(self.counts[take] == self.counts[give] for take, give in pairs)


def _counted(hook):
    def method(self, *args):
        # Even a failed acquire is released, but a failed allocation is not freed.
        if "malloc" not in hook:
            self.note(hook)
        result = getattr(super(Counting, self), hook)(*args)
        if "malloc" in hook:
            self.note(hook)
        return result

    return method


for _hook in CPU_HOOKS + CUDA_HOOKS:
    setattr(Counting, _hook, _counted(_hook))


def run_script(source, **options):
    """Runs Python in a new process, after importing halgo, NumPy and this module."""
    script = "import numpy as np, halgo as hl\nfrom support.calling import *\n" + textwrap.dedent(source)
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120, **options)
    assert child.returncode == 0, child.stderr
    return child
