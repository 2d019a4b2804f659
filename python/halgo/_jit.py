"""`jit`: functions that define a pipeline, called as functions on arrays."""

from __future__ import annotations

import contextlib
import functools
import inspect
import operator
import pickle
import sys
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, cast, overload

import numpy as np

from halgo import _geometry, _library
from halgo._bridge import change
from halgo._buffer import as_buffer
from halgo._callable import Callable as Compiled, Diversion
from halgo._callpath import ON_HOST, quick_signature
from halgo._config import config
from halgo._context import JITUserContext
from halgo._element import Element, numpy_dtype, type_of
from halgo._errors import HalideError, described
from halgo._func import Func
from halgo._hooks import Binding
from halgo._kinds import ArrayArgument, Classified, as_constant, classifier_of, settled
from halgo._param import EmbeddedImage, ImageParam, Input, NumberArgument
from halgo._pipeline import Pipeline
from halgo._probed import Probed
from halgo._realize import new_output
from halgo._target import target_text

_SEQUENCES = tuple, list


class _Trace(NamedTuple):
    """What one signature was traced to."""

    compiled: Compiled
    passed: tuple[int, ...]  # the positions of the arguments that are not constants
    captured: tuple[Input, ...]  # Params and ImageParams that the function took from elsewhere
    outputs: tuple[tuple[Element, str, int], ...]  # each one's type, the name of that, and its rank
    returns_tuple: bool


class _Shortcut(NamedTuple):
    """Serves the commonest call: plain numbers and arrays by position, and one output of the first array's shape."""

    compiled: Compiled
    first: int
    allocate: Callable[[Any, Any], Any]  # from that array and its shape


def _shortcut_for(trace: _Trace, args: Sequence[Any], first: ArrayArgument) -> _Shortcut | None:
    if (
        trace.captured
        or trace.returns_tuple
        or len(trace.passed) != len(args)
        or trace.outputs[0][2] != len(first.dims)
    ):
        return None
    position, dtype = [value is first.array for value in args].index(True), trace.outputs[0][1]
    if first.framework is None:
        return _Shortcut(trace.compiled, position, lambda _, shape: np.empty(shape, numpy_dtype(dtype)))
    empty = first.framework.empty
    return _Shortcut(trace.compiled, position, lambda like, shape: empty(like, shape, dtype))


class JitFunction(Probed):
    """A function made by `jit`."""

    def __init__(self, function: Callable[..., Any], shape: Any = None, static: Sequence[str] = ()) -> None:
        functools.update_wrapper(self, function)
        self._function, self._shape = function, shape
        self._name = getattr(function, "__name__", "the function")
        self._signature = inspect.signature(function)
        self._static = frozenset([static] if isinstance(static, str) else static)
        parameters = self._signature.parameters
        for name in sorted(self._static - parameters.keys()):
            raise HalideError(f"static= names {name!r}, which is not a parameter of {self._name}")
        for name in sorted(parameters.keys() & {"out", "stream", "context"}):
            raise HalideError(f"The parameter {name!r} of {self._name} needs another name: calls use that keyword")
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            raise HalideError(f"{self._name} cannot take **keywords; name each parameter")
        is_plain = all(parameter.kind <= parameter.POSITIONAL_OR_KEYWORD for parameter in parameters.values())
        self._plain_names = tuple(parameters) if is_plain else None
        self._traces: dict[Hashable, _Trace] = {}
        self._shortcuts: dict[tuple[bool, bytes | None], _Shortcut] = {}
        self._locks: dict[int, threading.RLock] = {}  # by generation, since a fork may find one held

    def __call__(
        self, *args: Any, out: Any = None, stream: Any = None, context: JITUserContext | None = None, **kwargs: Any
    ) -> Any:
        """Returns the outputs, several as a tuple: those of out=, or else new arrays."""
        quick_key = config.auto_schedule, None if kwargs else quick_signature(args)
        shortcut = self._shortcuts.get(quick_key)
        if shortcut is not None and not isinstance(out, _SEQUENCES):
            if out is None:
                like = args[shortcut.first]
                out = shortcut.allocate(like, like.shape)
            shortcut.compiled(*args, out, stream=stream, context=context)
            return out
        given = len(args)
        names, keywords = self._plain_names, 0
        if names is None or kwargs or len(args) != len(names):
            names, args, keywords = self._flatten(args, kwargs)
        kinds: list[Hashable] = [config.auto_schedule]
        model = first = None
        for name, value in zip(names, args, strict=True):
            kind, described = self._classify(value, name)
            kinds.append(kind)
            if described is not None:
                first = first or described
                if model is None or model.device == ON_HOST != described.device:
                    model = described  # whose framework and device the outputs take
        trace = self._trace_for(tuple(kinds), names, args, keywords)

        is_usual = quick_key[1] is not None and given == len(args) and self._shape is None and model is first
        if is_usual and first is not None and (shortcut := _shortcut_for(trace, args, first)) is not None:
            self._shortcuts[quick_key] = shortcut

        inputs = [args[position] for position in trace.passed]
        for parameter in trace.captured:
            inputs.append(parameter._bound)
        if out is not None:
            outputs = out if isinstance(out, _SEQUENCES) else (out,)
            if len(outputs) != len(trace.outputs):
                raise HalideError(f"{self._name} has {len(trace.outputs)} output(s), but out= holds {len(outputs)}")
            trace.compiled(*inputs, *outputs, stream=stream, context=context)
        else:
            default = None if first is None else [dim[1] for dim in reversed(first.dims)]
            shapes = self._shapes(trace, default, names, args, keywords)
            outputs = _run_into_new_arrays(trace, inputs, shapes, model, context, stream)
        return tuple(outputs) if trace.returns_tuple else outputs[0]

    def _call_diverted(self, divert: Diversion, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        """Calls a twin that shares the traces, so that ordinary calls pay nothing for this."""

        def trace_for(*signature: Any) -> _Trace:
            trace = self._trace_for(*signature)
            return trace._replace(compiled=cast(Compiled, divert(trace.compiled)))

        twin = object.__new__(JitFunction)
        twin.__dict__.update(self.__dict__, _shortcuts={}, _trace_for=trace_for)
        twin(*args, **kwargs)

    def _classify(self, value: Any, name: str) -> Classified:
        value_type: type = type(value)
        return (as_constant if name in self._static else classifier_of(value_type))(value, name)

    def _flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[str, ...], tuple[Any, ...], int]:
        """Names and values for all the parameters, and how many at the end must be passed by keyword."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        names: list[str] = []
        for name, value in bound.arguments.items():
            is_variadic = self._signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
            names += [f"{name}{index}" for index in range(len(value))] if is_variadic else [name]
        return tuple(names), (*bound.args, *bound.kwargs.values()), len(bound.kwargs)

    def _trace_for(self, key: tuple[Any, ...], names: Sequence[str], args: Sequence[Any], keywords: int) -> _Trace:
        try:
            trace = self._traces.get(key)
        except TypeError as error:
            raise HalideError(
                f"An argument of {self._name} is not an array, a number or a hashable constant ({error})"
            ) from None
        if trace is None:
            with self._locks.setdefault(_library.generation, threading.RLock()):
                if key not in self._traces:
                    self._traces[key] = self._trace(key[1:], names, args, keywords)
            trace = self._traces[key]
        return trace

    def _trace(
        self,
        kinds: Sequence[Any],
        names: Sequence[str],
        args: Sequence[Any],
        keywords: int,
        windowed: Sequence[int] = (),
    ) -> _Trace:
        """Calls will pass only windows of the arrays at the positions in windowed."""
        stand_ins, passed = list(args), []
        for position, (name, (element, rank)) in enumerate(zip(names, settled(kinds), strict=True)):
            if element != "constant":
                declared = type_of(element)
                stand_ins[position] = (
                    NumberArgument(declared, name) if rank is None else ImageParam(declared, rank, name)
                )
                passed.append(position)
        for position in windowed:
            change(stand_ins[position], "SetWhole", stand_ins[position], *args[position].shape[::-1])
        result = call_flat(self._function, names, stand_ins, keywords)
        funcs = list(result) if isinstance(result, tuple | list) else [result]
        if not isinstance(result, Pipeline) and not (funcs and all(isinstance(func, Func) for func in funcs)):
            raise HalideError(
                f"{self._name} must return a Func, a tuple of Funcs or a Pipeline, not {described(result)}"
            )
        source = result if isinstance(result, Pipeline | Func) else Pipeline(funcs)
        own = {stand_ins[position]._id: stand_ins[position] for position in passed}
        others = [each for each in source._parameters().values() if each._id not in own]
        captured = tuple(each for each in others if not isinstance(each, EmbeddedImage))
        compiled = Compiled._compile(source, [*own.values(), *captured], target_text(None))
        outputs = tuple((slot.element, str(type_of(slot.element)), slot.rank or 0) for slot in compiled._outputs)
        return _Trace(compiled, tuple(passed), captured, outputs, len(outputs) > 1 or isinstance(result, tuple | list))

    def _shapes(
        self,
        trace: _Trace,
        default: Sequence[int] | None,
        names: Sequence[str],
        args: Sequence[Any],
        keywords: int,
        extents_of: Callable[[Any], Sequence[int]] = _geometry.extents_of,
    ) -> Sequence[Sequence[int]]:
        """The shape of each output, in NumPy's order."""
        if self._shape is None:
            shapes: Any = [default if rank else () for _, _, rank in trace.outputs]
        else:
            given = call_flat(self._shape, names, args, keywords) if callable(self._shape) else self._shape
            given = given if isinstance(given, Sequence) else [given]
            is_one_each = len(given) > 0 and isinstance(given[0], Sequence)
            shapes = [extents_of(shape) for shape in (given if is_one_each else [given] * len(trace.outputs))]
            if len(shapes) != len(trace.outputs):
                raise HalideError(
                    f"{self._name} has {len(trace.outputs)} output(s), but shape= gave {len(shapes)} shapes"
                )
        for shape, (_, _, rank) in zip(shapes, trace.outputs, strict=True):
            if shape is None or len(shape) != rank:
                found = (
                    "it has no array to take a shape from" if shape is None else f"its shape would be {tuple(shape)}"
                )
                raise HalideError(
                    f"An output of {self._name} has {rank} dimensions, but {found}; "
                    "give each output's shape with @halgo.jit(shape=...), or pass out="
                )
        return shapes  # type: ignore[no-any-return]

    def __reduce__(self) -> str | tuple[Any, ...]:
        parts, cloudpickle = (self._function, self._shape, self._static), sys.modules.get("cloudpickle")
        name = decorated_name(self, self._function)
        if name and cloudpickle is not None and self._function.__module__ == "__main__":
            # A cluster's workers cannot import a script or a notebook, so there a name would lead nowhere.
            with contextlib.suppress(Exception):
                return _from_pickled_parts, (cloudpickle.dumps(parts),)
        return name or (JitFunction, parts)

    def __repr__(self) -> str:
        return f"<halgo.jit function {self._name}>"


def _from_pickled_parts(parts: bytes) -> JitFunction:
    return JitFunction(*pickle.loads(parts))


def decorated_name(wrapper: object, function: Callable[..., Any]) -> str:
    """The name of a function, if that leads to its wrapper. Pickle could not then save the function by name."""
    name = getattr(function, "__qualname__", "")
    try:
        return name if operator.attrgetter(name)(sys.modules[function.__module__]) is wrapper else ""
    except (AttributeError, KeyError):
        return ""


def call_flat(function: Callable[..., Any], names: Sequence[str], values: Sequence[Any], keywords: int) -> Any:
    """Calls function with what `JitFunction._flatten` gave."""
    split = len(values) - keywords
    return function(*values[:split], **dict(zip(names[split:], values[split:], strict=True)))


def _run_into_new_arrays(
    trace: _Trace,
    inputs: list[Any],
    shapes: Sequence[Sequence[int]],
    model: ArrayArgument | None,
    context: JITUserContext | None,
    stream: Any,
) -> list[Any]:
    compiled, pairs = trace.compiled, list(zip(shapes, trace.outputs, strict=True))
    outputs: list[Any]
    if model is None or isinstance(model.array, np.ndarray):
        outputs = [np.empty(shape, numpy_dtype(dtype)) for shape, (_, dtype, _) in pairs]
    elif model.framework is not None:
        outputs = [model.framework.empty(model.array, shape, dtype) for shape, (_, dtype, _) in pairs]
    else:
        outputs = [None]
    if outputs[0] is not None or model is None:
        compiled(*inputs, *outputs, stream=stream, context=context)
        return outputs

    beside = None if model.device == ON_HOST else as_buffer(model.array)._memory
    buffers = [
        new_output(element, _geometry.dense(shape[::-1]), beside, Binding(context, stream, compiled._hooks))
        for shape, (element, _, _) in pairs
    ]
    compiled(*inputs, *buffers, stream=stream, context=context)
    for buffer in buffers:
        if beside is not None and buffer.host_dirty():  # its last stage was scheduled on the CPU
            buffer.copy_to_device(context=context, stream=stream)
    return buffers if model.framework is None else [model.framework.adopt(buffer) for buffer in buffers]


@overload
def jit(function: Callable[..., Any], *, shape: Any = None, static: Sequence[str] = ()) -> JitFunction: ...
@overload
def jit(*, shape: Any = None, static: Sequence[str] = ()) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(function: Callable[..., Any] | None = None, *, shape: Any = None, static: Sequence[str] = ()) -> Any:
    """Turns a function that defines Funcs into a function on arrays.

    It is run once for each signature, with an ImageParam for each array and a Param for each number, and returns a
    Func, a tuple of Funcs or a Pipeline. Other arguments, and those named in static, reach it as they are.

    The outputs are arrays of the inputs' framework and device. They have the first array's shape, unless shape gives
    another or one for each output, in NumPy's order. It may be a function of the call's arguments.
    Calls also take `out=`, `stream=` and `context=`.
    """
    if function is None:
        return functools.partial(JitFunction, shape=shape, static=static)
    return JitFunction(function, shape, static)
