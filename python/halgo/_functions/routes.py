"""What the C dispatcher needs to make a call by itself, once Python has made one like it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from halgo._buffers.framework import Allocator
from halgo._calls.callpath import MAX_ARGUMENTS, MAX_OUTPUTS
from halgo._functions.arguments import Arguments, Parameters
from halgo._functions.constants import ATOMS
from halgo._functions.guards import Guards
from halgo._functions.kinds import ArrayArgument
from halgo._functions.outputs import allocator_for, can_reshape, model_among, new_flag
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
    written: tuple[int, ...]  # the sources that are outputs too
    finish: Callable[..., Any] | None  # gives the result, from a tuple of the new arrays and the call's own arguments
    keyed: tuple[Any, ...]  # keeps alive what the route's key names by address


class Switch(NamedTuple):
    """Picks among traces that have conditions. dispatcher.c remembers the answers."""

    choose: Callable[..., tuple[Route, Any] | None]  # of the call's own arguments; the outputs' shapes may be None
    choices: dict[bytes, Any]
    watched: int  # a bit for each source whose number matters
    watches_addresses: bool
    options: tuple[tuple[Traced, Route], ...]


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
    earlier: Route | Switch | None,
) -> Route | Switch | None:
    """arrays describes the bound arguments. A call has no route if its key does not settle its trace."""
    given = (*args, *kwargs.values())
    places = [_Given(source) for source in range(len(given))]
    bound = parameters.bind(tuple(places[: len(args)]), dict(zip(kwargs, places[len(args) :], strict=True)))
    defaults = [value for value in bound.values if not isinstance(value, _Given)]
    if traced.captured or len(bound.values) > MAX_ARGUMENTS:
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
    if first is None or not can_reshape(model, traced.outputs) or not {*parameters.shadowing} <= {"out"}:
        return None
    launch = traced.launch([(*given, *defaults)[source] for source in sources], can_reshape=True)
    if len(launch.outputs) + launch.has_flag > MAX_OUTPUTS:
        return None
    rank = len(given[sources[first]].shape)
    is_like_first = traced.has_shapes_of(first) and all(output.rank == rank for output in traced.outputs)
    allocators: list[Any] = [allocator_for(model, output.dtype) for output in launch.outputs]
    route = Route(
        launch.compiled,
        (traced.guards, parameters.guard_defaults()) if defaults else (traced.guards,),
        tuple(sources[position] for position in traced.passed),
        tuple(defaults),
        sources[first],
        None
        if is_like_first or launch.shapes is not None
        else _shape_function(traced, bound, sources, defaults, first),
        (*allocators, *[new_flag] * launch.has_flag),
        traced.returns_tuple,
        tuple(sources[position] for position in launch.written),
        None,
        (*kwargs, *(value if keyed else type(value) for value, keyed in zip(given, is_keyed, strict=False))),
    )
    if traced.conditions is None:
        return route
    others = [each for each in earlier.options if each[0] is not traced] if isinstance(earlier, Switch) else []
    return _switch(((traced, route), *others), sources, takes_out=not parameters.shadowing)


def _switch(options: tuple[tuple[Traced, Route], ...], sources: Sequence[int], *, takes_out: bool) -> Switch:
    """A route with a finish leaves a call that has out= to Python."""

    def choose(*given: Any) -> tuple[Route, Any] | None:
        for traced, route in options:
            values_of = functools.partial(_bound_values, sources, route.defaults)
            if traced.serves(values := values_of(given)) and all(each.hold() for each in route.guards):
                launch = traced.launch(values, can_reshape=True)
                if launch.finish is not None or not takes_out:
                    route = route._replace(finish=_finishing(launch.finish or traced.packed, values_of))
                return route, None if launch.shapes is None else (*launch.shapes, *[()] * launch.has_flag)
        return None

    conditions = [traced.conditions for traced, _ in options if traced.conditions is not None]
    watched = {sources[position] for each in conditions for position in each.watched}
    return Switch(
        choose, {}, sum(1 << source for source in watched), any(each.watches_addresses for each in conditions), options
    )


def _bound_values(sources: Sequence[int], defaults: Sequence[Any], given: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map((*given, *defaults).__getitem__, sources))


def _finishing(finish: Callable[..., Any], values_of: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda outputs, *given: finish(outputs, values_of(given))


def _shape_function(
    traced: Traced, bound: Arguments, sources: Sequence[int], defaults: Sequence[Any], first: int
) -> Callable[..., tuple[tuple[int, ...], ...]]:
    names, _, *rest = bound

    def shapes(*given: Any) -> tuple[tuple[int, ...], ...]:
        values = _bound_values(sources, defaults, given)
        return tuple(map(tuple, traced.shapes(Arguments(names, values, *rest), values[first].shape)))

    if traced.shape_rule.is_constant():
        constant = tuple(map(tuple, traced.shapes(bound, None)))
        return lambda *_: constant
    return shapes
