"""`jit`: functions that define a pipeline, called as functions on arrays."""

from __future__ import annotations

import contextlib
import functools
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

import numpy as np

from halgo._calls.callpath import Dispatcher
from halgo._calls.context import JITUserContext
from halgo._functions.arguments import STATIC, Arguments, Parameters
from halgo._functions.cache import TraceCache
from halgo._functions.constants import constant_key
from halgo._functions.guards import Guards
from halgo._functions.kinds import Kind, classify
from halgo._functions.nesting import call_nested, is_symbolic
from halgo._functions.outputs import run_traced
from halgo._functions.routes import route_for
from halgo._functions.traced import Traceable, Traced
from halgo._functions.tracer import trace
from halgo._go.errors import HalideError
from halgo._go.pickles import decorated_name, reduced
from halgo._language.scope import thread

_MOST_ROUTES = 1024


class JitFunction(Dispatcher, Traceable):  # type: ignore[misc]
    """A function made by `jit`. A call returns the outputs, several as a tuple: those of out=, or else new arrays."""

    def __init__(
        self,
        function: Callable[..., Any],
        shape: Any = None,
        static: Sequence[str] = (),
        complete_schedule: bool = False,
    ) -> None:
        functools.update_wrapper(self, function)
        self.__name__ = getattr(function, "__name__", "the function")
        self._function, self._shape, self._completes_schedule = function, shape, bool(complete_schedule)
        self._static = frozenset([static] if isinstance(static, str) else static)
        self._parameters = Parameters(function, self.__name__, self._static)
        self._cache = TraceCache(self._routes)

    def _call_unrouted(
        self,
        key: bytes | None,
        /,
        *args: Any,
        out: Any = None,
        stream: Any = None,
        context: JITUserContext | None = None,
        **kwargs: Any,
    ) -> Any:
        """Makes any call, and leaves a route under key if later ones can have one."""
        arguments = self._parameters.bind(args, kwargs)
        if thread.scope is not None and is_symbolic(arguments.values):
            if out is not None or stream is not None or context is not None:
                raise HalideError(
                    f"{self.__name__} becomes part of the calling function's pipeline here; "
                    "pass out=, stream= and context= to that function"
                )
            (thread.scope.outermost or thread.scope).completes_schedule |= self._completes_schedule
            return call_nested(self._function, self.__name__, self._shape, self._with_static_floats(arguments))
        kinds, described = classify(arguments)
        traced = self.traced(arguments, kinds)
        outputs = run_traced(traced, traced.compiled, arguments, described, out, stream, context)
        if key is not None and (route := route_for(traced, self._parameters, args, kwargs, described)) is not None:
            if len(self._routes) >= _MOST_ROUTES:
                self._routes.clear()
            self._routes[key] = route
        return tuple(outputs) if traced.returns_tuple else outputs[0]

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Arguments:
        return self._parameters.bind(args, kwargs)

    def traced(self, arguments: Arguments, kinds: tuple[Kind, ...]) -> Traced:
        key = kinds, arguments.nesting
        if (traced := self._cache.find(key)) is not None:
            return traced
        identified: list[Any] = []
        for value, kind in zip(arguments.values, kinds, strict=True):
            if kind[0] == "constant":
                constant_key(value, identified)
        given = self._function, self.__name__, self._shape, self._with_static_floats(arguments), kinds, identified
        return self._cache.add(key, identified, lambda: trace(*given, completes_schedule=self._completes_schedule))

    def traces(self) -> Sequence[Traced]:
        return self._cache.traces()

    def _with_static_floats(self, arguments: Arguments) -> Arguments:
        floats = self._parameters.floats
        values = [
            float(value) if role == STATIC and name in floats and isinstance(value, int | np.integer) else value
            for name, value, role in zip(arguments.names, arguments.values, arguments.roles, strict=True)
        ]
        return arguments._replace(values=tuple(values))

    def dependencies(self) -> tuple[Sequence[Any], Sequence[Guards]]:
        return (self._function, self._shape), [each.guards for each in self._cache.traces() if each.guards.hold()]

    def __get__(self, instance: Any, owner: type | None = None) -> JitFunction | JitMethod:
        return self if instance is None else JitMethod(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        parts = self._function, self._shape, self._static, self._completes_schedule
        name, cloudpickle = decorated_name(self), sys.modules.get("cloudpickle")
        if name and cloudpickle is not None and self._function.__module__ == "__main__":
            # A cluster's workers cannot import a script or a notebook, so there a name would lead nowhere.
            with contextlib.suppress(Exception):
                return reduced(_from_pickled_parts, cloudpickle.dumps(parts))
        return name or reduced(JitFunction, *parts)

    def __repr__(self) -> str:
        return f"<halgo.jit function {self.__name__}>"


class JitMethod(Traceable):
    """A `jit` function with an object for its first argument."""

    def __init__(self, function: JitFunction, instance: Any) -> None:
        self.__func__, self.__self__ = function, instance
        self.__name__, self.__doc__ = function.__name__, function.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def bind(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Arguments:
        return self.__func__.bind((self.__self__, *args), kwargs)

    def traced(self, arguments: Arguments, kinds: tuple[Kind, ...]) -> Traced:
        return self.__func__.traced(arguments, kinds)

    def traces(self) -> Sequence[Traced]:
        return self.__func__.traces()

    def dependencies(self) -> tuple[Sequence[Any], Sequence[Guards]]:
        return (self.__func__, self.__self__), ()

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self.__name__)

    def __repr__(self) -> str:
        return f"<halgo.jit method {self.__name__} of a {type(self.__self__).__name__}>"


def _from_pickled_parts(parts: bytes) -> JitFunction:
    return JitFunction(*pickle.loads(parts))


@overload
def jit(
    function: Callable[..., Any], *, shape: Any = None, static: Sequence[str] = (), complete_schedule: bool = False
) -> JitFunction: ...
@overload
def jit(
    *, shape: Any = None, static: Sequence[str] = (), complete_schedule: bool = False
) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(
    function: Callable[..., Any] | None = None,
    *,
    shape: Any = None,
    static: Sequence[str] = (),
    complete_schedule: bool = False,
) -> Any:
    """Turns a function that defines Funcs into a function on arrays.

    It is run once for each signature, with an ImageParam for each array and a Param for each number, and returns a
    Func, a tuple of Funcs or a Pipeline. Other arguments, and those named in static, reach it as they are. It is run
    again after a change to a global, a closure's variable or an attribute that it read.
    It may be a method, and may call other such functions, which then become part of its pipeline.

    The outputs are arrays of the inputs' framework and device. They have the first array's shape, unless shape gives
    another or one for each output, in NumPy's order. It may be a function of the call's arguments.
    Calls also take `out=`, `stream=` and `context=`.

    With complete_schedule, a pipeline that has directives keeps them, and the rest of it is scheduled automatically.

    The result has the methods `pipeline`, `schedule_source` and `profile`, which take the arguments of a call.
    """
    if function is None:
        return functools.partial(JitFunction, shape=shape, static=static, complete_schedule=complete_schedule)
    return JitFunction(function, shape, static, complete_schedule)
