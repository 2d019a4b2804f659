"""`jit`: functions that define a pipeline, called as functions on arrays."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from halgo import _geometry, _library
from halgo._buffer import Buffer, as_buffer
from halgo._callable import Callable as Compiled
from halgo._callpath import describe_array
from halgo._config import config
from halgo._context import JITUserContext
from halgo._enums import TypeCode
from halgo._errors import HalideError
from halgo._frameworks import Framework, numpy_dtype
from halgo._func import Func
from halgo._hooks import Binding
from halgo._memory import ON_HOST, Element
from halgo._param import ImageParam, Param
from halgo._pipeline import Pipeline
from halgo._realize import new_output, target_text
from halgo._view import type_of

_INT, _UINT, _FLOAT = TypeCode.Int.value, TypeCode.UInt.value, TypeCode.Float.value
_CONSTANT_TYPES = str, bytes, tuple, frozenset, type(None)
_ARRAY_MARKS = "__dlpack__", "__cuda_array_interface__", "__array_interface__", "__buffer__", "buffer_info", "nbytes"


class _Trace(NamedTuple):
    """What one signature was traced to."""

    compiled: Compiled
    passed: tuple[int, ...]  # the positions of the arguments that are not constants
    outputs: tuple[tuple[Element, str, int], ...]  # each one's type, the name of that, and its rank
    returns_tuple: bool


class _Model(NamedTuple):
    """The array whose framework and device the outputs take."""

    array: Any
    framework: Framework | None
    device: int


class JitFunction:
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
        self._locks: dict[int, threading.RLock] = {}  # by generation, since a fork may find one held

    def __call__(
        self, *args: Any, out: Any = None, stream: Any = None, context: JITUserContext | None = None, **kwargs: Any
    ) -> Any:
        """Returns the outputs, several as a tuple: those of out=, or else new arrays."""
        names, keywords = self._plain_names, 0
        if names is None or kwargs or len(args) != len(names):
            names, args, keywords = self._flatten(args, kwargs)
        kinds: list[Hashable] = []
        model, first_dims = None, None
        for name, value in zip(names, args, strict=True):
            kind: Any = ("constant", type(value), value) if name in self._static else _kind_of_number(value)
            if kind is None and not isinstance(value, np.ndarray) and not _is_array(value):
                kind = "constant", type(value), value
            elif kind is None:
                element, dims, device, framework = _describe(value, name)
                kind = element, len(dims)
                if model is None or model.device == ON_HOST != device:
                    model = _Model(value, framework, device)
                first_dims = dims if first_dims is None else first_dims
            kinds.append(kind)
        trace = self._trace_for((config.auto_schedule, *kinds), names, args, keywords)

        inputs = [args[position] for position in trace.passed]
        if out is not None:
            outputs = out if isinstance(out, tuple | list) else (out,)
            if len(outputs) != len(trace.outputs):
                raise HalideError(f"{self._name} has {len(trace.outputs)} output(s), but out= holds {len(outputs)}")
            trace.compiled(*inputs, *outputs, stream=stream, context=context)
        else:
            shapes = self._shapes(trace, first_dims, names, args, keywords)
            outputs = _run_into_new_arrays(trace, inputs, shapes, model, context, stream)
        return tuple(outputs) if trace.returns_tuple else outputs[0]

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

    def _trace(self, kinds: Sequence[Any], names: Sequence[str], args: Sequence[Any], keywords: int) -> _Trace:
        wide = (_FLOAT, 64)
        float_element = wide if any(kind is not float and kind[0] == wide for kind in kinds) else (_FLOAT, 32)
        stand_ins, passed = list(args), []
        for position, (name, kind) in enumerate(zip(names, kinds, strict=True)):
            element, rank = (float_element, None) if kind is float else kind[:2]
            if element != "constant":
                declared = type_of(element)
                stand_ins[position] = Param(declared, name) if rank is None else ImageParam(declared, rank, name)
                passed.append(position)
        result = _apply(self._function, names, stand_ins, keywords)
        funcs = list(result) if isinstance(result, tuple | list) else [result]
        if not isinstance(result, Pipeline) and not (funcs and all(isinstance(func, Func) for func in funcs)):
            raise HalideError(f"{self._name} must return a Func, a tuple of Funcs or a Pipeline, not {result!r}")
        source = result if isinstance(result, Pipeline | Func) else Pipeline(funcs)
        compiled = Compiled._compile(source, [stand_ins[position] for position in passed], target_text(None))
        outputs = tuple((slot.element, str(type_of(slot.element)), slot.rank or 0) for slot in compiled._outputs)
        return _Trace(compiled, tuple(passed), outputs, len(outputs) > 1 or isinstance(result, tuple | list))

    def _shapes(
        self, trace: _Trace, first_dims: _geometry.Dims | None, names: Sequence[str], args: Sequence[Any], keywords: int
    ) -> Sequence[Sequence[int]]:
        """The shape of each output, in NumPy's order."""
        if self._shape is None:
            default = None if first_dims is None else [dim[1] for dim in reversed(first_dims)]
            shapes: Any = [default if rank else () for _, _, rank in trace.outputs]
        else:
            given = _apply(self._shape, names, args, keywords) if callable(self._shape) else self._shape
            given = given if isinstance(given, Sequence) else [given]
            is_one_each = len(given) > 0 and isinstance(given[0], Sequence)
            shapes = [_geometry.extents_of(shape) for shape in (given if is_one_each else [given] * len(trace.outputs))]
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
        # A decorated function's name leads here, not to the function, so pickle could not save that by name.
        name = getattr(self._function, "__qualname__", "")
        try:
            is_decorated = operator.attrgetter(name)(sys.modules[self._function.__module__]) is self
        except (AttributeError, KeyError):
            is_decorated = False
        return name if is_decorated else (JitFunction, (self._function, self._shape, self._static))

    def __repr__(self) -> str:
        return f"<halgo.jit function {self._name}>"


def _apply(function: Callable[..., Any], names: Sequence[str], values: Sequence[Any], keywords: int) -> Any:
    split = len(values) - keywords
    return function(*values[:split], **dict(zip(names[split:], values[split:], strict=True)))


def _kind_of_number(value: Any) -> Hashable:
    """A number's type and a rank of None; or `float`, whose width follows the arrays'; or None for anything else."""
    if type(value) is float:
        return float
    if isinstance(value, bool):
        return (_UINT, 1), None
    if isinstance(value, int):
        return (_INT, 32 if -(1 << 31) <= value < 1 << 31 else 64), None
    if isinstance(value, np.generic) and not isinstance(value, np.flexible):
        return describe_array(np.asarray(value), "a NumPy scalar")[0], None
    return float if isinstance(value, float) else None


@functools.cache
def _is_array_type(kind: type) -> bool:
    return not issubclass(kind, _CONSTANT_TYPES) and (kind is bytearray or any(hasattr(kind, m) for m in _ARRAY_MARKS))


def _is_array(value: Any) -> bool:
    kind: Any = type(value)
    return _is_array_type(kind) or hasattr(value, "__cuda_array_interface__")


def _describe(array: Any, name: str) -> tuple[Element, _geometry.Dims, int, Framework | None]:
    if isinstance(array, Buffer):
        return array._defined_element(), array._dims, array._allocated().device, None
    element, dims, _, device, _, _, _, framework = describe_array(array, f"Input buffer {name}")
    return element, dims, device, framework


def _run_into_new_arrays(
    trace: _Trace,
    inputs: list[Any],
    shapes: Sequence[Sequence[int]],
    model: _Model | None,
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
