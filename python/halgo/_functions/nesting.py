"""A traced function that is called inside another, and becomes part of its pipeline."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn, Self

from halgo._functions.arguments import FLOAT, STATIC, Arguments
from halgo._functions.kinds import PYTHON_FLOAT, classify
from halgo._functions.shapes import Shape, ShapeRule
from halgo._go.bridge import call
from halgo._go.errors import HalideError, described
from halgo._language.expr import Expr, ExprLike, Operand, Range
from halgo._language.func import Func
from halgo._language.operators import cast
from halgo._language.param import ImageParam, OutputImageParam, Param, as_image
from halgo._language.pipeline import Pipeline
from halgo._language.scope import new_scope, thread
from halgo._language.var import Var
from halgo._types.element import type_of
from halgo._types.type import Float

_ALL = Var("_")


class _ShapeOnly:
    """What a `shape=` function gets for an array that exists only inside a pipeline."""

    def __init__(self, function_name: str, shape: Shape) -> None:
        self.shape, self.ndim = tuple(shape), len(shape)
        self._subject = f"{function_name} is called inside another function, so its shape= function"

    def __len__(self) -> int:
        if not self.shape:
            raise HalideError(f"{self._subject} gets an array with no dimensions, which has no len()")
        length: int = self.shape[0]
        if isinstance(length, Operand):
            raise HalideError(f"{self._subject} gets sizes that are Exprs; write a.shape[0] in place of len(a)")
        return length

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{self._subject} can read only the shape and ndim of an array, not its {name}")


class Origin(NamedTuple):
    """The inner call that gave a Func, as far as its shape depends on that."""

    rule: ShapeRule
    arguments: Arguments  # with no values, unless the rule is a function of them
    first: Any  # array among those
    output: int

    def shape(self, actual: Mapping[int, Any]) -> Shape:
        """actual holds the values of a call by the ids of their stand-ins. What it lacks is symbolic."""

        def resolved(value: Any) -> Any:
            if id(value) in actual:
                return actual[id(value)]
            if type(value) in (tuple, list):
                return type(value)(map(resolved, value))
            if not isinstance(value, Result | ImageParam):
                return value
            return _ShapeOnly(self.rule.name, shape_of(value, actual))

        default = None if self.rule.given is not None or self.first is None else shape_of(self.first, actual)
        arguments = self.arguments._replace(values=tuple(map(resolved, self.arguments.values)))
        return self.rule.apply(arguments, [default] * len(self.rule.ranks))[self.output]

    def source(self) -> Any:
        """The array whose shape this simply is, if there is one."""
        if self.rule.given is not None:
            return None
        return self.first.origin.source() if isinstance(self.first, Result) else self.first


def shape_of(array: Any, actual: Mapping[int, Any]) -> Shape:
    if isinstance(array, Result):
        return array.origin.shape(actual)
    if id(array) in actual and hasattr(actual[id(array)], "shape"):
        return tuple(actual[id(array)].shape)
    if id(array) in actual or (actual and array._bound is not None):
        image = as_image(actual.get(id(array), array._bound))
        return [dim[1] for dim in reversed(image._bound._dims)]
    return [each.extent for each in reversed(array._bounds())]


class Result(Func):
    """What an inner call gives: a Func with the bounds of the array that the call would give by itself.

    It answers as an ImageParam does, so that it can be passed on to another function.
    """

    origin: Origin

    def dim(self, dimension: int) -> _Dimension:
        """One dimension, to read its bounds."""
        if not 0 <= dimension < self.dimensions():
            raise HalideError(f"Can't access dimension {dimension} of {self.name()}, which has {self.dimensions()}")
        return _Dimension(self, dimension)

    def _bounds(self) -> list[Range]:
        return [Range(0, extent) for extent in self._extents]

    @functools.cached_property
    def _extents(self) -> list[Expr]:
        return [Expr(extent) for extent in reversed(self.origin.shape({}))]

    def _dim_for(self, what: str, index: int) -> _Dimension:
        return self.dim(index)

    def set_host_alignment(self, bytes: int) -> Self:
        """Has no effect, since no caller supplies this array."""
        return self

    width, height, channels = OutputImageParam.width, OutputImageParam.height, OutputImageParam.channels
    left, right = OutputImageParam.left, OutputImageParam.right
    top, bottom = OutputImageParam.top, OutputImageParam.bottom


class _Dimension:
    """One dimension of a Result. No caller supplies that, so what is declared of its layout has no effect."""

    def __init__(self, result: Result, number: int) -> None:
        self.result, self.number = result, number

    def min(self) -> Expr:
        return Expr(0)

    def extent(self) -> Expr:
        return self.result._extents[self.number]

    def max(self) -> Expr:
        return self.extent() - 1

    def dim(self, dimension: int) -> _Dimension:
        return self.result.dim(dimension)

    def set_extent(self, extent: ExprLike) -> Self:
        if thread.scope is not None and Expr(extent).defined():
            holder = Pipeline(self.result)
            subject = f"The extent of dimension {self.number} of {self.result.name()} is"
            holder.add_requirement(self.extent() == extent, subject, self.extent(), "but must be", extent)
            thread.scope.requirements.append(holder)
        return self

    def set_bounds(self, min: ExprLike, extent: ExprLike) -> Self:
        return self.set_extent(extent)

    def _ignore(self, *args: object, **kwargs: object) -> Self:
        return self

    set_min = set_stride = set_estimate = _ignore


def is_symbolic(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(is_symbolic, value))
    return isinstance(value, Func | ImageParam | Operand) and not isinstance(value, Var)


def output_funcs(name: str, result: Any) -> list[Func]:
    """The Funcs that a traced function returned."""
    funcs = (
        result.outputs() if isinstance(result, Pipeline) else result if isinstance(result, tuple | list) else [result]
    )
    if not funcs or not all(isinstance(func, Func) for func in funcs):
        raise HalideError(f"{name} must return a Func, a tuple of Funcs or a Pipeline, not {described(result)}")
    return list(funcs)


def call_nested(function: Callable[..., Any], name: str, shape: Any, arguments: Arguments) -> Any:
    """Gives a Result for each array that the call would give by itself."""
    values = _presented(arguments)
    with new_scope(is_nested=True) as scope:
        returned = arguments.pass_to(function, values)
    funcs = output_funcs(name, returned)
    if isinstance(returned, Pipeline):
        scope.requirements.append(returned)
    results = []
    for func in funcs:
        if call("Scheduled", func):  # as the output that its schedule was written for
            func.compute_root()
        for index in range(func.outputs()):
            results.append(Result(name if name.isidentifier() else f"{func.name()}_result"))
            results[-1][_ALL] = list(func[_ALL])[index]
    rule = ShapeRule(name, shape, tuple(result.dimensions() for result in results))
    leaves = [leaf for value in values for leaf in (value if isinstance(value, tuple | list) else [value])]
    first = next((leaf for leaf in leaves if isinstance(leaf, Result | ImageParam)), None)
    kept = arguments if callable(shape) else Arguments((), (), ())
    sources = [func for func in funcs for _ in range(func.outputs())]
    for index, (result, func) in enumerate(zip(results, sources, strict=True)):
        result.origin = func.origin if shape is None and isinstance(func, Result) else Origin(rule, kept, first, index)
    return tuple(results) if len(results) > 1 or isinstance(returned, tuple | list) else results[0]


def _presented(arguments: Arguments) -> list[Any]:
    """Numbers and arrays act as they would in a call of their own."""
    roles = [
        STATIC if is_symbolic(value) else role for value, role in zip(arguments.values, arguments.roles, strict=True)
    ]
    kinds = classify(arguments._replace(roles=tuple(roles)))[0]
    is_wide = any(isinstance(each, Result | ImageParam) and each.type() == Float(64) for each in arguments.values)
    values = []
    for value, role, kind in zip(arguments.values, arguments.roles, kinds, strict=True):
        if kind[0] == "array":
            value = as_image(value)
        elif kind == PYTHON_FLOAT:
            value = cast(Float(64), float(value)) if is_wide else call("WeakFloat", float(value))
        elif kind[0] != "constant":
            value = Expr(value) if kind[0] == "index" else cast(type_of(kind[1]), value)
        elif role == FLOAT and isinstance(value, Param | Expr) and not value.type().is_float():
            value = cast(Float(32), value)
        values.append(value)
    return values
