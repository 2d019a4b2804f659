"""Replaces each group of a graph by a call of its pipeline."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import fx
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from halgo.torch._arrays import Arrays
from halgo.torch._groups import Grouping, Unit
from halgo.torch._nodes import fill_of, is_tensor
from halgo.torch._pipelines import Argument, Input, Launch
from halgo.torch._report import Fused, GraphReport, Left
from halgo.torch._sizes import Size, Symbols, shape_of, strides_of, value_of


class Rewriter:
    """The new graph is straight-line Python: allocate, reshape where dimensions collapse, and call."""

    def __init__(self, module: fx.GraphModule, kind: str, min_operators: int) -> None:
        self.report = GraphReport(kind)
        self.launches: list[Launch] = []
        self.symbols = Symbols(module.graph)
        self._graph = fx.Graph()
        self._copies: dict[fx.Node, fx.Node] = {}
        self._sizes: dict[Size, Any] = {}
        self._tracer = fx.proxy.GraphAppendingTracer(self._graph)
        self._attributes: dict[str, Any] = {}
        for node in module.graph.find_nodes(op="placeholder"):
            self._copy(node)
        for node in module.graph.find_nodes(op="placeholder"):
            if kind == "backward" and is_tensor(node) and node.name.startswith("tangents"):
                self._copies[node] = self._graph.call_function(_in_memory, (self._copies[node],))
        for node in module.graph.find_nodes(op="get_attr"):
            self._copies[node] = self._attribute(operator.attrgetter(node.target)(module))
        self._arrays = Arrays(module.graph, self.symbols)
        self._grouping = Grouping(module.graph, self._arrays)
        for unit in self._grouping.ordered():
            reason = self._reason_to_leave(unit, min_operators)
            if reason is None:
                self._call(unit)
                continue
            for node in unit.nodes:
                if not is_tensor(node) or fill_of(node) is None:
                    self._copy(node)
                    self._note(node, reason)

    def function(self) -> Callable[[list[Any]], Any]:
        """Takes a list of the inputs and empties it, so that each can be freed after its last use."""
        self._graph.set_codegen(fx.graph._BoxedCodeGen())
        code = self._graph.python_code("self")
        exec(compile(code.src, "<halgo graph>", "exec"), code.globals)
        function: Any = partial(code.globals["forward"], SimpleNamespace(**self._attributes))
        function._boxed_call = True
        return function  # type: ignore[no-any-return]

    def _reason_to_leave(self, unit: Unit, min_operators: int) -> str | None:
        first = unit.nodes[0]
        if not unit.members:
            return self._grouping.reasons.get(first, "")
        if not any(node.users for node in unit.nodes):
            return "nothing uses its result"
        if len(unit.members) < min_operators:
            return self._grouping.cuts.get(first, "it has too few neighbours to fuse with")
        if min_operators > 1 and value_of(first).is_cpu and not any(member.domain for member in unit.members):
            return "it works on single numbers"
        return None

    def _note(self, node: fx.Node, reason: str) -> None:
        is_free = node.target is operator.getitem or getattr(node.target, "is_view", False)
        if reason and not is_free and not isinstance(value_of(node), torch.SymInt | torch.SymFloat | torch.SymBool):
            self.report.left.append(Left(_name(node), reason))

    def _copy(self, node: fx.Node) -> fx.Node:
        """Views and constant tensors are made when something first asks for them."""
        if node not in self._copies:
            self._copies[node] = self._graph.node_copy(node, self._copy)
        return self._copies[node]

    def _size(self, size: Size) -> Any:
        if size.is_Integer:
            return int(size)
        if size not in self._sizes:
            if size.is_Symbol:
                source, getter, dim = self.symbols.source(size)
                node = self._copy(source)
                self._sizes[size] = node if getter is None else self._graph.call_method(getter.__name__, (node, dim))
            else:
                values = {symbol: fx.Proxy(self._size(symbol), self._tracer) for symbol in size.free_symbols}
                self._sizes[size] = sympy_interp(PythonReferenceAnalysis, values, size).node
        return self._sizes[size]

    def _list(self, sizes: Sequence[Size]) -> tuple[Any, ...]:
        return tuple(map(self._size, sizes))

    def _argument(self, argument: Argument) -> Any:
        if isinstance(argument, Input):
            tensor = self._copy(argument.node)
            for method, sizes in argument.views:
                tensor = self._graph.call_method(method, (tensor, self._list(sizes)))
            return tensor
        if isinstance(argument, fx.Node):
            number = self._copy(argument)
            return self._graph.call_method("item", (number,)) if is_tensor(argument) else number
        return self._size(argument)

    def _call(self, unit: Unit) -> None:
        launch, graph = Launch(unit.members, self._arrays), self._graph
        arguments = list(map(self._argument, launch.arguments))
        for output in launch.outputs:
            shape, strides = shape_of(output.node), strides_of(output.node)
            where = {"dtype": value_of(output.node).dtype, "device": self._attribute(launch.device)}
            tensor = graph.call_function(torch.empty_strided, (self._list(shape), self._list(strides)), where)
            self._copies[output.node] = tensor
            if (shape, strides) != (output.shape, output.strides):
                tensor = graph.call_method("as_strided", (tensor, self._list(output.shape), self._list(output.strides)))
            arguments.append(tensor)
        graph.call_function(operator.call, (self._attribute(launch.pipeline), *arguments))
        self.launches.append(launch)
        cuts = dict.fromkeys(self._grouping.cuts[node] for node in unit.nodes if node in self._grouping.cuts)
        operators = tuple(map(_name, unit.nodes))
        self.report.fused.append(Fused(operators, len(launch.arguments), len(launch.outputs), tuple(cuts)))

    def _attribute(self, value: object) -> fx.Node:
        name = f"halgo_constant{len(self._attributes)}"
        self._attributes[name] = value
        return self._graph.get_attr(name)


def _in_memory(gradient: torch.Tensor) -> torch.Tensor:
    """Autograd may pass zeros that have no memory, or a negation that is only a flag. No guard checks a gradient."""
    return gradient.clone() if gradient._is_zerotensor() or gradient.is_neg() else gradient


def _name(node: fx.Node) -> str:
    target = getattr(node.target, "overloadpacket", node.target)
    return str(getattr(target, "__name__", target))
