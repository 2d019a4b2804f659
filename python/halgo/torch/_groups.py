"""Divides a graph into groups of nodes that share loops, with no cycle among the groups."""

from __future__ import annotations

import contextlib
import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import fx

from halgo.torch._axes import Dims, Mismatch, Unifier, leaves, new_dims
from halgo.torch._folds import FOLDS
from halgo.torch._nodes import (
    MOST_AXES,
    Operand,
    Reading,
    Unsupported,
    base_of,
    check_tensor,
    dims_behind,
    fill_of,
    is_tensor,
    is_view,
    read,
    viewed,
)
from halgo.torch._sizes import Symbols, are_equal, product, shape_of, value_of

MOST_INPUTS = 32
MOST_MEMBERS = 200
_MOST_SIBLINGS = 4  # of the latest readers of a tensor, how many a new reader tries to join


@dataclass
class Use:
    """An operand that is a tensor, with the axes along which it is read."""

    node: fx.Node
    dims: Dims


class Member:
    """A node that can be part of a pipeline."""

    def __init__(self, node: fx.Node, reading: Reading) -> None:
        self.node, self.operation = node, reading.operation
        first = reading.operands[0]
        self.is_reduction = self.operation.name in FOLDS
        self.domain = new_dims(shape_of(first if self.is_reduction and isinstance(first, fx.Node) else node))
        self.reduced = [self.domain[dim] for dim in reading.reduced]
        self.dims = [[] if dim in reading.reduced else axes for dim, axes in enumerate(self.domain)]
        if value_of(node).dim() < len(self.domain):
            self.dims = [axes for dim, axes in enumerate(self.domain) if dim not in reading.reduced]
        self.operands = [self._use(operand) for operand in reading.operands]
        self.uses = [each for each in self.operands if isinstance(each, Use) and fill_of(each.node) is None]

    def _use(self, operand: Operand) -> Use | Operand:
        if not isinstance(operand, fx.Node) or not is_tensor(operand):
            return operand
        shape = shape_of(operand)
        trailing = self.domain[len(self.domain) - len(shape) :]
        return Use(operand, [[] if size == 1 else axes for size, axes in zip(shape, trailing, strict=True)])


@dataclass(eq=False)
class Unit:
    """What runs as one step: a group of members, or one node that stays with PyTorch."""

    nodes: list[fx.Node]
    members: list[Member]
    before: set[Unit] = field(default_factory=set)
    after: set[Unit] = field(default_factory=set)


class Grouping:
    """Visits nodes in order, and joins each to its producers, then to other readers of its inputs.

    A view is no unit. It is looked through, and PyTorch makes it only if something outside a group needs it.
    """

    def __init__(self, graph: fx.Graph, symbols: Symbols) -> None:
        self.symbols, self.unifier = symbols, Unifier()
        self.reasons: dict[fx.Node, str] = {}  # why a node has no pipeline
        self.cuts: dict[fx.Node, str] = {}  # why a member is not with one of its producers
        self._position = {node: i for i, node in enumerate(graph.nodes)}
        self._units: dict[fx.Node, Unit] = {}
        self._readers: dict[fx.Node, list[tuple[Member, Use]]] = {}
        self._last_write: fx.Node | None = None
        self._last_random: fx.Node | None = None
        for node in graph.nodes:
            if not is_view(node):
                self._add(node)

    def ordered(self) -> Iterator[Unit]:
        """The units, in an order that keeps their dependences and is otherwise the graph's."""
        waiting = {unit: len(unit.before) for unit in self._units.values()}
        ready = [self._position[unit.nodes[-1]] for unit, count in waiting.items() if count == 0]
        nodes = list(self._position)
        heapq.heapify(ready)
        while ready:
            unit = self._units[nodes[heapq.heappop(ready)]]
            yield unit
            for later in unit.after:
                waiting[later] -= 1
                if waiting[later] == 0:
                    heapq.heappush(ready, self._position[later.nodes[-1]])

    def _add(self, node: fx.Node) -> None:
        members = []
        if node.op == "call_function":
            try:
                members = [Member(node, read(node, self.symbols))]
            except Unsupported as reason:
                self.reasons[node] = str(reason)
        unit = Unit([node], members)
        unit.before = {self._units[each] for each in (*_sources(node), *self._effects_before(node))}
        for earlier in unit.before:
            earlier.after.add(unit)
        self._units[node] = unit
        for member in members:
            self._join_producers(member)
            self._join_siblings(member)

    def _effects_before(self, node: fx.Node) -> list[fx.Node]:
        """Nothing moves across a write to a tensor, and random numbers are drawn in the graph's order."""
        earlier = [self._last_write]
        if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            earlier, self._last_random = [*earlier, self._last_random], node
        elif node.op == "output" or (node.op == "call_function" and node.is_impure()):
            earlier, self._last_write = list(self._units), node
        return [each for each in earlier if each is not None]

    def _join_producers(self, member: Member) -> None:
        for use in sorted(member.uses, key=lambda use: -self._position[base_of(use.node)]):
            base = base_of(use.node)
            if self._units[base].members and value_of(base).device == value_of(member.node).device:
                try:
                    self._merge(self._units[base], self._units[member.node])
                except Mismatch as reason:
                    self.cuts[member.node] = str(reason)

    def _join_siblings(self, member: Member) -> None:
        """Operators that each read the whole of a tensor can do so in one pass."""
        points = product(axis.size for axis in leaves(member.domain))
        for use in member.uses:
            base = base_of(use.node)
            if points == 1 or not are_equal(points, product(shape_of(base))):
                continue
            readers = self._readers.setdefault(base, [])
            for sibling, other in readers[-_MOST_SIBLINGS:]:
                with contextlib.suppress(Mismatch), self.unifier.attempt():
                    self.unifier.unify(self._base_dims(other), self._base_dims(use))
                    units = self._units[sibling.node], self._units[member.node]
                    _check_axes(units[0].members)
                    self._merge(*units)
            readers.append((member, use))

    def _base_dims(self, use: Use) -> Dims:
        node, dims = use.node, use.dims
        while is_view(node):
            try:
                check_tensor(viewed(node), self.symbols)
            except Unsupported as reason:
                raise Mismatch(str(reason)) from None
            node, dims = viewed(node), dims_behind(node, dims, self.unifier)
        return dims

    def _merge(self, a: Unit, b: Unit) -> None:
        if a is b:
            return
        members = sorted(a.members + b.members, key=lambda member: self._position[member.node])
        inside = {member.node: member for member in members}
        uses = [use for member in members for use in member.uses]
        if len(members) > MOST_MEMBERS or len({base_of(use.node) for use in uses} - inside.keys()) > MOST_INPUTS:
            raise Mismatch(f"a group has at most {MOST_INPUTS} inputs and {MOST_MEMBERS} operators")
        if _has_detour(a, b) or _has_detour(b, a):
            raise Mismatch("something outside the group must run between them")
        with self.unifier.attempt():
            for consumer, producer in ((a, b), (b, a)):
                for use in (use for member in consumer.members for use in member.uses):
                    if self._units[base_of(use.node)] is producer:
                        self.unifier.unify(inside[base_of(use.node)].dims, self._base_dims(use))
            _check_axes(members)
        for node in b.nodes:
            self._units[node] = a
        for neighbour in b.before | b.after:
            for edges in (neighbour.before, neighbour.after):
                if b in edges:
                    edges.remove(b)
                    edges.add(a)
        a.nodes, a.members = list(inside), members
        a.before, a.after = (a.before | b.before) - {a, b}, (a.after | b.after) - {a, b}

    def bypass_views(self, unit: Unit) -> None:
        """Has a finished group read tensors directly wherever it can do without their views."""
        for use in (use for member in unit.members for use in member.uses):
            if base_of(use.node) not in unit.nodes:
                with contextlib.suppress(Mismatch), self.unifier.attempt():
                    dims = self._base_dims(use)
                    _check_axes(unit.members)
                    use.node, use.dims = base_of(use.node), dims


def _sources(node: fx.Node) -> Iterator[fx.Node]:
    for source in node.all_input_nodes:
        if is_view(source):
            yield from _sources(source)
        else:
            yield source


def _has_detour(start: Unit, end: Unit) -> bool:
    """Whether a path leads from start to end through some other unit."""
    pending = list(start.after - {end})
    seen = set(pending)
    while pending and end not in seen:
        fresh = pending.pop().after - seen
        seen |= fresh
        pending += fresh
    return end in seen


def _check_axes(members: list[Member]) -> None:
    for member in members:
        axes = leaves(member.domain)
        if len(set(axes)) < len(axes):
            raise Mismatch("a value is read along two different dimensions")
        if len(axes) > MOST_AXES:
            raise Mismatch(f"together they have more than {MOST_AXES} dimensions")
