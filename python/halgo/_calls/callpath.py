"""The C call path, and what connects it to Go: the entry point, the settings and the library hooks.

Importing this loads the library. A forked child keeps these types and functions, and connects them to its own Go.
"""

from __future__ import annotations

import atexit
import functools
import importlib.util
import os
import threading
import types
from typing import Any

from halgo._calls.nvrtc import find_nvrtc
from halgo._go import library
from halgo._go.bridge import call_slow
from halgo._go.errors import HalideError
from halgo._go.extensions import extensions
from halgo._go.library import go

Array: Any = go.Array
Binder: Any = go.Binder
Caller: Any = go.Caller
Dispatcher: Any = go.Dispatcher
decode_scalar = go.decode_scalar
describe_array = go.describe_array
encode_scalar = go.encode_scalar
operate = go.operate
_connect_library = go.connect_library
_set_main_thread = go.set_main_thread

ON_HOST: int = go.ON_HOST
MAX_ARGUMENTS: int = go.MAX_ARGUMENTS
MAX_OUTPUTS: int = go.MAX_OUTPUTS
HOOK_NAMES: tuple[str, ...] = tuple(go.hook_names.split())
Operation = types.SimpleNamespace(**{name: number for number, name in enumerate(go.operation_names.split())})

_sent_settings: tuple[dict[str, str], set[int]] | None = None
_nvrtc_paths: list[str] = []
_cuda_is_ready = False
_cuda_started = False  # as of the last fork
_cuda_is_inherited = False


def connect() -> None:
    """Points the C call path at this process's Go. C calls this when it finds itself unconnected."""
    _set_main_thread(threading.main_thread().ident)
    go.SetTrampoline(_connect_library(go.entries))
    extensions.send_library_hooks()


def send_settings() -> None:
    """Gives Go the environment, and has it look at the process's cores. It does not see either change by itself."""
    global _sent_settings
    environment = os.environ.copy()
    for name, found in (("HALGO_NVRTC", os.pathsep.join(_nvrtc_paths)), ("HALGO_ZIG", _find_zig())):
        environment[name] = environment.get(name) or found
    settings = environment, os.sched_getaffinity(os.getpid())
    if settings != _sent_settings:
        call_slow("Configure", *(os.fsencode(f"{name}={value}") for name, value in environment.items()))
        _sent_settings = settings


@functools.cache
def _find_zig() -> str:
    """The program in the ziglang wheel, if that is installed."""
    spec = importlib.util.find_spec("ziglang")
    return os.path.join(os.path.dirname(spec.origin), "zig") if spec and spec.origin else ""


def cuda_is_inherited() -> bool:
    """Whether this process is a fork of one that had started CUDA, which it therefore cannot use."""
    return _cuda_is_inherited


def prepare_cuda() -> None:
    """Must come before any use of CUDA."""
    global _nvrtc_paths, _cuda_is_ready
    if _cuda_is_ready:
        return
    if _cuda_is_inherited:
        raise HalideError(
            "Cannot use CUDA in this forked process, because its parent had already started CUDA; "
            "use multiprocessing's 'spawn' or 'forkserver' start method, or fork before using CUDA"
        )
    if not _nvrtc_paths and not os.environ.get("HALGO_NVRTC"):
        _nvrtc_paths = find_nvrtc()
    connect()
    send_settings()
    _cuda_is_ready = go.CUDAHasStarted()  # until then, a change to the settings may mend a failure


def _before_fork() -> None:
    global _cuda_started
    _cuda_started = library.is_loaded() and go.CUDAHasStarted()


def _after_fork() -> None:
    global _sent_settings, _cuda_is_ready, _cuda_is_inherited
    _sent_settings, _cuda_is_ready = None, False
    _cuda_is_inherited |= _cuda_started


os.register_at_fork(before=_before_fork)
library.after_fork(_after_fork)
atexit.register(go.stop_hooks)
