"""Notes which Python code runs while a function is traced."""

from __future__ import annotations

import collections
import functools
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from halgo._buffers.buffer import Buffer
from halgo._functions.constants import is_array
from halgo._functions.elements import memory_key
from halgo._go.caller import is_internal
from halgo._language.param import ImageParam

# Packages whose own globals are no settings of a user's, and whose code is too much to search.
_LIBRARIES = sys.stdlib_module_names | {
    *("halgo", "numpy", "scipy", "ml_dtypes", "torch", "sympy", "cupy", "cuda", "jax", "dask", "pandas", "xarray"),
    *("IPython", "ipykernel", "jupyter_client", "zmq", "tornado", "traitlets", "_pytest", "coverage", "debugpy"),
}
REFLECTION = frozenset({"__dict__", "getattr", "vars"})
"""Names with which code can read attributes that it does not name."""

_READ_ELEMENTS, _READ_BINDING = Buffer._stored.__code__, ImageParam.get.__code__


def is_library(module: object) -> bool:
    """Whether the module of this name is part of Python, halgo or a well-known library."""
    return isinstance(module, str) and _is_library(module.partition(".")[0])


@functools.cache
def _is_library(package: str) -> bool:
    if package not in _LIBRARIES or package in ("__main__", "test"):
        return False
    if package not in sys.stdlib_module_names:
        return True
    # A user's module may have taken a name such as `profile` or `code`.
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is None or file.startswith((sys.base_prefix, sys.base_exec_prefix))


class GlobalsView(dict[str, Any]):
    """Globals that only stand for a module's."""

    def __init__(self, original: dict[str, Any]) -> None:
        super().__init__(original)
        self.original = original


class Watch:
    """What ran, and the few reads that only running shows."""

    def __init__(self) -> None:
        self.ran: dict[tuple[int, int], tuple[CodeType, dict[str, Any]]] = {}  # users' code, with its globals
        self.library_code: dict[int, CodeType] = {}
        self.reflected: dict[int, Any] = {}  # objects whose attributes a library may have gone through
        self.computed: dict[tuple[int, str], Any] = {}  # objects whose `__getattr__`, a library's, gave a name
        self.buffers: dict[int, Buffer] = {}  # whose elements were read
        self.images: dict[int, ImageParam] = {}  # whose bound Buffers were taken
        # By the `memory_key` of arrays, the variables of users' code that held them.
        self.holders: dict[int, dict[tuple[int, str], CodeType]] = collections.defaultdict(dict)
        # By users' code, the offsets of its calls to more of the same or to halgo.
        self.followed_calls: dict[int, set[int]] = collections.defaultdict(set)
        self.prepare: Callable[[CodeType, dict[str, Any]], None] = lambda code, variables: None
        """Hears of users' code, with its globals, before that first runs."""

    def run(self, function: Callable[[], Any]) -> Any:
        """Calls function. A profiler that is in C cannot be put back, so beside any this shares the debugger's hook."""
        if sys.getprofile() is None:
            sys.setprofile(self._note)
            try:
                return sys.call_tracing(function, ())  # a debugger's prompt turns hooks off
            finally:
                sys.setprofile(None)
        previous = sys.gettrace()

        def note_and_pass_on(frame: FrameType, event: Any, argument: Any) -> Any:
            self._note(frame, event, argument)
            if previous is None:
                return None
            local = previous(frame, event, argument)
            if sys.gettrace() is previous:  # coverage puts itself back when it is called
                sys.settrace(note_and_pass_on)
            return local

        sys.settrace(note_and_pass_on)
        try:
            return sys.call_tracing(function, ())
        finally:
            if sys.gettrace() is note_and_pass_on:
                sys.settrace(previous)

    def _note(self, frame: FrameType, event: str, argument: Any) -> None:
        if event != "call":
            return
        code, variables, caller = frame.f_code, frame.f_globals, frame.f_back
        if caller is not None and (id(caller.f_code), id(caller.f_globals)) in self.ran:
            self._note_arrays(caller)
            if is_internal(frame) or not is_library(variables.get("__name__")):
                self.followed_calls[id(caller.f_code)].add(caller.f_lasti)
        if id(code) not in self.library_code:
            key = id(code), id(variables)
            if key in self.ran or not is_library(variables.get("__name__")):
                if key in self.ran or not _is_importing(frame):
                    if key not in self.ran:
                        self.prepare(code, variables)
                    self.ran[key] = code, variables.original if isinstance(variables, GlobalsView) else variables
                    self._note_arrays(frame)
                return
            self.library_code[id(code)] = code
        if code is _READ_ELEMENTS and not frame.f_locals["writing"]:
            self.buffers[id(frame.f_locals["self"])] = frame.f_locals["self"]
        elif code is _READ_BINDING:
            self.images[id(frame.f_locals["self"])] = frame.f_locals["self"]
        elif code.co_name == "__getattr__" and code.co_argcount == 2:
            owner, name = (frame.f_locals[each] for each in code.co_varnames[:2])
            self.computed[id(owner), name] = owner
        elif not REFLECTION.isdisjoint(code.co_names) and code.co_name not in ("__call__", "__setattr__"):
            self.reflected.update({id(each): each for each in frame.f_locals.values()})

    def _note_arrays(self, frame: FrameType) -> None:
        for name, value in list(frame.f_locals.items()):
            if is_array(value) and not isinstance(value, Buffer):
                self.holders[memory_key(value)][id(frame.f_code), name] = frame.f_code


def _is_importing(frame: FrameType | None) -> bool:
    """Whether a frame runs for an import that the traced function started."""
    while frame is not None and frame.f_code is not Watch.run.__code__:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False
