"""Turns a call's arguments into one jit function and the values to call it with.

A *plan* checks SciPy's arguments and gives a `Step`, which may hold others. Calls whose Steps differ only in their
`Variable`s share a jit function, and so its code. A call that repeats earlier arguments skips the plan too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from halgo._functions.jit import JitFunction
from halgo._language.func import Func
from halgo._language.param import ImageParam
from halgo._types.type import Float, Type
from halgo.ndimage._arrays import TYPES, as_array, dtype_of, shape_of
from halgo.ndimage._image import Image
from halgo.ndimage._output import Output

_MOST_KEPT = 1024
_LARGEST_KEYED_ARRAY = 1 << 16  # bytes
_KEYED_TYPES = {type(None), bool, int, float, str, np.int32, np.int64, np.float32, np.float64}


class CallOptions(TypedDict, total=False):
    """The keywords of any call into halgo."""

    out: Any
    stream: Any
    context: Any


class Variable:
    """A number or an array that reaches a definition as an Expr or an Image, so that a new value needs no new code."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


class Step:
    """A function from an Image to an Image, with its other arguments: constants, Variables, Steps, tuples of those."""

    __slots__ = ("args", "define")

    def __init__(self, define: Callable[..., Any], *args: Any) -> None:
        self.define, self.args = define, args

    def __call__(self, image: Image) -> Image:
        result: Image = self.define(image, *self.args)
        return result

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and (self.define, self.args) == (other.define, other.args)

    def __hash__(self) -> int:
        return hash((self.define, self.args))


class Shared(Step):
    """Makes an Image from its arguments alone. Those that are equal make one for the whole pipeline."""

    @functools.cached_property
    def image(self) -> Image:
        result: Image = self.define(*self.args)
        return result


class Subject(NamedTuple):
    """What a plan knows of the arrays."""

    shape: tuple[Any, ...]
    source: Type
    element: Type  # of the result. 16-bit floats are computed as float32, and rounded at the very end

    @staticmethod
    def of(shape: tuple[Any, ...], source: str, result: str) -> Subject:
        return Subject(shape, TYPES[source], Float(32) if result.endswith("float16") else TYPES[result])

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Reshaping(NamedTuple):
    """What a plan gives if the result has a shape of its own."""

    step: Step
    shape: tuple[Variable, ...]


class Prepared(NamedTuple):
    """The function takes the input, and then the values."""

    function: JitFunction
    values: tuple[Any, ...]
    shape: tuple[Any, ...] | None  # of the result, unless that is the input's


class _Slot(NamedTuple):
    """Where a Variable was."""

    position: int
    mark: type = Variable  # keeps it from being equal to a tuple of constants


def trailing(count: int) -> tuple[_Slot, ...]:
    """Stand for arrays that follow the values. Those are not among the plan's arguments, being new at each call."""
    return tuple(map(_Slot, range(-count, 0)))


_prepared: dict[Hashable, Prepared] = {}


def run(
    name: str,
    plan: Callable[..., Step | Reshaping],
    input: Any,
    output: Any,
    options: CallOptions,
    *arguments: Any,
    default: str | None = None,
    arrays: Sequence[Any] = (),
) -> Any:
    """Makes the call of the function of that name. plan takes a Subject and the arguments.

    default is the type of the result, if that is not the input's. arrays are those for `trailing`.
    """
    source = as_array(input)
    shape, dtype = shape_of(source), dtype_of(source)
    result = output_for(name, output, default or dtype, options)
    function, values, own_shape = prepare(name, plan, shape, dtype, result.dtype, arguments)
    result.check_shape(shape if own_shape is None else own_shape)
    return result.fill(function, source, *values, *arrays)


def output_for(name: str, output: Any, default: str, options: CallOptions) -> Output:
    for keyword in options:
        if keyword not in CallOptions.__optional_keys__:
            raise TypeError(f"{name}() got an unexpected keyword argument {keyword!r}")
    return Output(output, default, None, **options)


def prepare(
    name: str,
    plan: Callable[..., Step | Reshaping],
    shape: tuple[Any, ...],
    source: str,
    result: str,
    arguments: tuple[Any, ...],
) -> Prepared:
    try:
        key = name, plan, source, result, _key_of(shape), _key_of(arguments)
    except _NoKeyError:
        key = None
    if (prepared := _prepared.get(key)) is None:
        prepared = _prepare(name, plan(Subject.of(shape, source, result), *arguments), result)
        if prepared.shape is not None and 0 in shape and 0 not in prepared.shape:
            raise ValueError(f"{name} cannot fill a result from an input of the shape {shape}, which has no samples")
        if key is not None:
            if len(_prepared) >= _MOST_KEPT:
                _prepared.clear()
            _prepared[key] = prepared
    return prepared


class _NoKeyError(Exception):
    """An argument may change while it stays the same object, or is costly to compare."""


def _key_of(value: Any) -> Hashable:
    kind: Any = type(value)
    if kind is tuple or kind is list:
        kinds = tuple(map(type, value))
        return (*kinds, *value) if _KEYED_TYPES.issuperset(kinds) else tuple(map(_key_of, value))
    if kind in _KEYED_TYPES:
        return kind, value
    if kind is np.ndarray and value.nbytes <= _LARGEST_KEYED_ARRAY and not value.dtype.hasobject:
        return value.dtype, value.shape, value.tobytes()
    raise _NoKeyError


def _prepare(name: str, planned: Step | Reshaping, dtype: str) -> Prepared:
    step, sizes = planned if isinstance(planned, Reshaping) else (planned, ())
    slots = {size: _Slot(position) for position, size in enumerate(sizes)}
    form = _replaced(step, Variable, lambda each: slots.setdefault(each, _Slot(len(slots))), {})
    values = tuple(_kept(each.value) for each in slots)
    return Prepared(_function(name, form, dtype, len(sizes)), values, values[: len(sizes)] or None)


def _kept(value: Any) -> Any:
    """The caller may go on to change an array that a later call's key matches."""
    return value.copy() if type(value) is np.ndarray and value.nbytes <= _LARGEST_KEYED_ARRAY else value


def _replaced(value: Any, kind: type, replace: Callable[[Any], Any], steps: dict[Step, Step]) -> Any:
    """Equal Steps become one object."""
    if isinstance(value, kind):
        return replace(value)
    if isinstance(value, Step):
        if value not in steps:
            steps[value] = type(value)(value.define, *_replaced(value.args, kind, replace, steps))
        return steps[value]
    if isinstance(value, tuple):
        items = [_replaced(each, kind, replace, steps) for each in value]
        return getattr(value, "_make", tuple)(items)
    return value


@functools.lru_cache(maxsize=_MOST_KEPT)
def _function(name: str, form: Step, dtype: str, rank: int) -> JitFunction:
    """rank counts the first values, which are the sizes of the result if that has a shape of its own."""

    def define(input: Any, *argument: Any) -> Func:
        given = [Image.of(each) if isinstance(each, Func | ImageParam) else each for each in argument]
        result = _replaced(form, _Slot, lambda slot: given[slot.position], {})(Image.of(input)).to(TYPES[dtype])
        func: Func = result.like(name, result.here()).func
        return func

    define.__name__ = name
    return JitFunction(define, shape=(lambda input, *argument: argument[:rank]) if rank else None)
