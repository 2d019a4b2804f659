"""What the C dispatcher needs to make a call by itself, once Python has made one like it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from halgo._buffers.framework import Allocator
from halgo._calls.callpath import MAX_ARGUMENTS, MAX_OUTPUTS
from halgo._functions.arguments import Arguments, Parameters
from halgo._functions.constants import ATOMS
from halgo._functions.guards import Guards
from halgo._functions.kinds import ArrayArgument
from halgo._functions.outputs import allocator_for, model_among
from halgo._functions.traced import Traced
from halgo._language.callable import Callable as Compiled


class Route(NamedTuple):
    """dispatcher.c reads the fields by position. A source counts the call's own arguments, and then the defaults."""

    compiled: Compiled
    guards: tuple[Guards, ...]
    sources: tuple[int, ...]  # of the compiled pipeline's inputs
    defaults: tuple[Any, ...]
    first_array: int  # the source whose shape the outputs have, unless there is a function for that
    shapes: Callable[..., tuple[tuple[int, ...], ...]] | None  # of the call's own arguments
    allocators: tuple[Allocator, ...]
    returns_tuple: bool
    keyed: tuple[Any, ...]  # keeps alive what the route's key names by address


class _Given:
    """Stands for one of a call's own arguments."""

    def __init__(self, source: int) -> None:
        self.source = source


def route_for(
    traced: Traced,
    parameters: Parameters,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    arrays: Sequence[ArrayArgument | None],
) -> Route | None:
    """arrays describes the bound arguments. A call has no route if its key does not settle its trace."""
    given = (*args, *kwargs.values())
    places = [_Given(source) for source in range(len(given))]
    bound = parameters.bind(tuple(places[: len(args)]), dict(zip(kwargs, places[len(args) :], strict=True)))
    defaults = [value for value in bound.values if not isinstance(value, _Given)]
    if traced.captured or len(bound.values) > MAX_ARGUMENTS or len(traced.outputs) > MAX_OUTPUTS:
        return None
    if not all(isinstance(value, ATOMS) for value in defaults) or any(sys.intern(name) is not name for name in kwargs):
        return None
    later = iter(range(len(given), len(bound.values)))
    sources = [value.source if isinstance(value, _Given) else next(later) for value in bound.values]
    is_keyed = [value is None or isinstance(value, str) for value in given] + [True] * len(defaults)
    constants = (source for position, source in enumerate(sources) if position not in traced.passed)
    if not all(is_keyed[source] for source in constants):
        return None

    first = next((position for position, array in enumerate(arrays) if array is not None), None)
    model = model_among(array for array in arrays if array is not None)
    allocators = tuple(each for output in traced.outputs if (each := allocator_for(model, output.dtype)) is not None)
    if first is None or not allocators:
        return None
    rank = len(given[sources[first]].shape)
    is_like_first = traced.has_shapes_of(first) and all(output.rank == rank for output in traced.outputs)
    return Route(
        traced.compiled,
        (traced.guards, parameters.guard_defaults()) if defaults else (traced.guards,),
        tuple(sources[position] for position in traced.passed),
        tuple(defaults),
        sources[first],
        None if is_like_first else _shape_function(traced, bound, sources, defaults, first),
        allocators,
        traced.returns_tuple,
        (*kwargs, *(value if keyed else type(value) for value, keyed in zip(given, is_keyed, strict=False))),
    )


def _shape_function(
    traced: Traced, bound: Arguments, sources: Sequence[int], defaults: Sequence[Any], first: int
) -> Callable[..., tuple[tuple[int, ...], ...]]:
    names, _, *rest = bound

    def shapes(*given: Any) -> tuple[tuple[int, ...], ...]:
        values = tuple(map((*given, *defaults).__getitem__, sources))
        return tuple(map(tuple, traced.shapes(Arguments(names, values, *rest), values[first].shape)))

    if traced.shape_rule.is_constant():
        constant = tuple(map(tuple, traced.shapes(bound, None)))
        return lambda *_: constant
    return shapes
