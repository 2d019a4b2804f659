"""A CUDA driver and an NVRTC that need no GPU. See docs/internals/testing.md."""

import contextlib
import ctypes
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

OUT_OF_MEMORY, UNKNOWN = 2, 999


class Call(NamedTuple):
    """One call that the driver received, with the context that was current."""

    name: str  # without a version suffix
    context: int
    stream: int
    result: int


class Costs(NamedTuple):
    """A step is a shuffle, or an access to global or shared memory."""

    work: int  # the steps of all threads
    chain: int  # the most steps that had to follow each other, summed over kernels
    scratch: int  # the most bytes that were allocated at once, other than by the test


class Driver:
    """Controls the stand-in, which it builds if need be. Its own calls are not recorded and never fail."""

    def __init__(self):
        script = Path(__file__).with_name("build.sh")
        self.path = subprocess.check_output(["sh", script], env={**os.environ, "PYTHON": sys.executable}, text=True)[
            :-1
        ]
        self.library = ctypes.CDLL(self.path)

    def _call(self, name, *words):
        function = getattr(self.library, f"standin_{name}")
        function.restype = ctypes.c_uint64
        return function(*map(ctypes.c_uint64, words))

    def _ask(self, name):
        return ctypes.string_at(self._call(name)).decode().splitlines()

    def reset(self):
        """Finishes all work, then forgets calls, problems, faults and any failure asked for."""
        self._call("reset")

    def calls(self):
        """The calls made since it was last asked."""
        return [Call(name, *map(int, numbers)) for name, *numbers in map(str.split, self._ask("take_calls"))]

    def clear_calls(self):
        self._call("take_calls")

    def problems(self):
        """Finishes all work, and returns the misuses and kernel faults since it was last asked."""
        self.synchronize()
        return self._ask("take_problems")

    def costs(self):
        """Finishes all work, and returns what it has cost since it was last asked."""
        return Costs(**{name: int(amount) for name, amount in map(str.split, self._ask("take_costs"))})

    def live(self):
        """Counts the allocations, contexts, events, modules, pools and streams."""
        return {kind: int(count) for kind, count in map(str.split, self._ask("live"))}

    def fail_call(self, n, code=UNKNOWN):
        """Makes the nth call from now fail, or none if n is 0. Says whether an earlier request was still waiting."""
        return bool(self._call("fail_call", n, code))

    def uses_real_nvrtc(self):
        return bool(self._call("uses_real_nvrtc"))

    def primary(self, device=0):
        return self._call("primary", device)

    def new_context(self, device=0):
        return self._call("new_context", device)

    def destroy_context(self, context):
        self._call("destroy_context", context)

    def current(self):
        return self._call("current")

    def set_current(self, context):
        self._call("set_current", context)

    def new_stream(self, context=None):
        """A non-blocking stream, by default in the first device's primary context."""
        return self._call("new_stream", context or self.primary())

    def synchronize(self):
        self._call("synchronize")

    def synchronize_stream(self, stream):
        """Runs the work of one stream, and only what that depends on."""
        self._call("synchronize_stream", stream)

    def malloc(self, device, size):
        return self._call("malloc", device, size)

    def free(self, address):
        self._call("free", address)

    def copy(self, to, source, size):
        """Finishes all work, then copies in either direction."""
        self._call("copy", to, source, size)

    @contextlib.contextmanager
    def capture(self, stream):
        """Captures in global mode. Yields a function that, afterwards, queues the graph on the stream."""
        self._call("begin_capture", stream)
        try:
            yield lambda: self._call("replay", graph, stream)
        finally:
            graph = self._call("end_capture", stream)
