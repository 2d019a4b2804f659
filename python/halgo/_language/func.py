"""Funcs: their definitions, and the directives that apply to a Func as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self, overload

from halgo._go.bridge import Entity, as_number, call, change
from halgo._go.caller import user_call, user_line
from halgo._go.errors import HalideError, check_type, unsupported
from halgo._language.expr import (
    Expr,
    ExprLike,
    Operand,
    Region,
    Tuple,
    as_estimate,
    as_index,
    as_operand,
    as_operands,
    as_ranges,
)
from halgo._language.extern import ExternFuncArgument, symbol_of
from halgo._language.funcref import FuncRef, PendingUpdate, as_coordinates
from halgo._language.habits import Indexed
from halgo._language.param import ImageParam, OutputImageParam, as_image
from halgo._language.pipeline import Compilable, Pipeline
from halgo._language.schedule import LoopDirectives, LoopLevel, Stage, as_level, check_gpu_api, spread
from halgo._language.var import LoopVar, RVar, Var, conditioned
from halgo._types.enums import DeviceAPI, MemoryType, NameMangling
from halgo._types.type import Type

if TYPE_CHECKING:
    from halgo._buffers.buffer import Buffer

_PLACEHOLDER = Var("_")


class EvictionKey:
    """Names memoized results for Halide's C++ to evict. halgo evicts only the least recently used."""

    def __init__(self, key: ExprLike | None = None, /) -> None:
        self.key = Expr(key)


class Func(Indexed, LoopDirectives, Compilable, Entity, letter="F"):
    """A function over integer coordinates: a pure definition `f[x, y] = ...`, any updates, and a schedule.

    It is made from a name, from required types, dimensions and a name, or from an Expr, Buffer or ImageParam to wrap.
    """

    _own_pipeline: Pipeline | None = None

    @overload
    def __init__(self, name: str = "") -> None: ...
    @overload
    def __init__(self, source: ExprLike | Buffer | ImageParam, /) -> None: ...
    @overload
    def __init__(self, required_type: Type, required_dimensions: int, name: str = "") -> None: ...
    @overload
    def __init__(self, required_types: Sequence[Type], required_dimensions: int, name: str = "") -> None: ...
    def __init__(self, source: Any = None, required_dimensions: int = -1, name: str = "", **required: Any) -> None:  # type: ignore[misc]
        source = required.pop("required_type", required.pop("required_types", source))
        if required:
            raise TypeError(f"Func() got an unexpected keyword argument '{next(iter(required))}'")
        if source is None or isinstance(source, str):
            self._create("NewFunc", source or name)
        elif isinstance(source, Type | list | tuple):
            self._create("NewTypedFunc", name, [source] if isinstance(source, Type) else source, required_dimensions)
        elif isinstance(source, Operand) or as_number(source) is not None:
            self._create("NewFunc", name)
            self[_PLACEHOLDER] = source
        else:
            image = as_image(source)
            self._create("NewFunc", name or (f"{image.name()}_im" if image is source else ""))
            self[_PLACEHOLDER] = image[_PLACEHOLDER]

    def __getitem__(self, index: ExprLike | Sequence[ExprLike]) -> FuncRef:
        return FuncRef(self, as_coordinates(index))

    def __setitem__(self, index: ExprLike | Sequence[ExprLike], value: ExprLike | Sequence[ExprLike] | Tuple) -> None:
        coordinates = as_coordinates(index)
        if conditioned and (isinstance(value, PendingUpdate) or self.defined()):
            domain = conditioned.pop(user_call(), None)
            if domain is not None:
                change(None, "ExpectDomain", self, domain)
        if isinstance(value, PendingUpdate):
            value.check_target(self, coordinates)
            change(self, "Accumulate", self, user_line(), coordinates, value.operator, value.value)
        else:
            change(self, "Define", self, user_line(), coordinates, *as_operands(value))

    def __iter__(self) -> NoReturn:
        raise TypeError(f"{self._subject()} is not iterable: index it with Vars, or with an RDom to reduce it")

    def __repr__(self) -> str:
        return f"<halide.Func '{self.name()}'>"

    def name(self) -> str:
        """The name, which need not be unique."""
        return str(call("Name", self))

    def defined(self) -> bool:
        """Whether it has a pure definition."""
        return bool(call("Defined", self))

    def dimensions(self) -> int:
        """The number of coordinates."""
        rank = int(call("Dimensions", self))
        if rank < 0:
            raise self._refusal("dimensions", "it is undefined or has no dimension requirements")
        return rank

    def types(self) -> list[Type]:
        """The type of each value."""
        return self._types("types")

    def type(self) -> Type:
        """The type of the only value."""
        types = self._types("type")
        if len(types) > 1:
            raise self._refusal("type", "it returns a Tuple")
        return types[0]

    def outputs(self) -> int:
        """The number of values."""
        return len(self._types("outputs"))

    def args(self) -> list[Var]:
        """The Vars of the pure definition."""
        return list(call("Vars", self))

    def values(self) -> tuple[Expr, ...]:
        """The right side of the pure definition."""
        return self._pure_values("values")

    def value(self) -> Expr:
        """The right side of a pure definition with one value."""
        return self._only("value", self._pure_values("value"))

    def has_update_definition(self) -> bool:
        """Whether it has an update."""
        return self.num_update_definitions() > 0

    def num_update_definitions(self) -> int:
        """The number of updates."""
        return int(call("Updates", self))

    def update(self, idx: int = 0) -> Stage:
        """An update definition, to schedule."""
        stage: Stage = call("Update", self, idx)
        return stage

    def update_args(self, idx: int = 0) -> list[Expr]:
        """The left side of an update."""
        return list(call("Args", self._update_for("update_args", idx)))

    def update_values(self, idx: int = 0) -> tuple[Expr, ...]:
        """The right side of an update."""
        return tuple(call("Values", self._update_for("update_values", idx)))

    def update_value(self, idx: int = 0) -> Expr:
        """The right side of an update with one value."""
        return self._only("update_value", self.update_values(idx))

    def rvars(self, idx: int = 0) -> list[RVar]:
        """The RVars of an update."""
        return list(call("RVars", self._update_for("rvars", idx)))

    def output_buffers(self) -> list[OutputImageParam]:
        """The buffers that it fills as an output, one for each value, on which to declare constraints."""
        buffers: list[OutputImageParam] = call("OutputBuffers", self, as_class=OutputImageParam)
        if not buffers:
            raise HalideError(f'Can\'t access output buffer(s) of undefined Func "{self.name()}".')
        for buffer in buffers:
            buffer._held.discard(self)
        self._hold(buffers)
        return buffers

    def output_buffer(self) -> OutputImageParam:
        """The buffer that a Func with one value fills as an output."""
        buffers = self.output_buffers()
        if len(buffers) > 1:
            raise self._refusal("output_buffer", "it returns a Tuple")
        return buffers[0]

    def compute_root(self) -> Self:
        """Computes all that is needed of this Func once, before its consumers."""
        return self._direct("ComputeRoot")

    def compute_inline(self) -> Self:
        """Computes this Func anew wherever it is used."""
        return self.compute_at(call("Inlined"))

    def compute_at(
        self,
        f: Func | LoopLevel | None = None,
        var: LoopVar | None = None,
        *,
        rvar: RVar | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Computes what is needed of this Func in each iteration of the loop `var` of f."""
        return self._direct("ComputeAt", as_level(loop_level if f is None else f, var if rvar is None else rvar))

    def store_root(self) -> Self:
        """Keeps computed values for the whole call, so that later iterations reuse them."""
        return self.store_at(call("Root"))

    def store_at(
        self,
        f: Func | LoopLevel | None = None,
        var: LoopVar | None = None,
        *,
        rvar: RVar | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Keeps computed values through each iteration of the loop `var` of f, so that inner loops reuse them."""
        return self._direct("StoreAt", as_level(loop_level if f is None else f, var if rvar is None else rvar))

    def hoist_storage_root(self) -> Self:
        """Allocates this Func once for the whole call, without reusing its values."""
        return self.hoist_storage(call("Root"))

    def hoist_storage(
        self,
        f: Func | LoopLevel | None = None,
        var: LoopVar | None = None,
        *,
        rvar: RVar | None = None,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Allocates this Func in the loop `var` of f, without reusing its values."""
        return self._direct("HoistStorage", as_level(loop_level if f is None else f, var if rvar is None else rvar))

    def store_in(self, memory_type: MemoryType) -> Self:
        """Chooses the memory that holds this Func."""
        return self._direct("StoreIn", memory_type)

    def bound(self, var: Var, min: ExprLike, extent: ExprLike) -> Self:
        """Fixes the region computed along a dimension."""
        return self._direct("Bound", var, as_operand(min), as_operand(extent))

    def bound_extent(self, var: Var, extent: ExprLike) -> Self:
        """Fixes the extent computed along a dimension."""
        return self._direct("Bound", var, None, as_operand(extent))

    def bound_storage(self, var: Var, bound: ExprLike) -> Self:
        """Fixes the extent allocated along a dimension."""
        return self._direct("BoundStorage", var, as_index(bound))

    def align_bounds(self, var: Var, modulus: ExprLike, remainder: ExprLike = 0) -> Self:
        """Widens the region computed until its extent is a multiple of modulus and its minimum leaves remainder."""
        return self._direct("AlignBounds", var, as_operand(modulus), as_operand(remainder))

    def align_extent(self, var: Var, modulus: ExprLike) -> Self:
        """Widens the region computed until its extent is a multiple of modulus."""
        return self._direct("AlignBounds", var, as_operand(modulus), None)

    def align_storage(self, dim: Var, alignment: ExprLike) -> Self:
        """Rounds the extent allocated along a dimension up to a multiple of alignment."""
        return self._direct("AlignStorage", dim, as_index(alignment))

    def fold_storage(self, dim: Var, extent: ExprLike, fold_forward: bool = True) -> Self:
        """Stores a dimension in a circular buffer, which serves a window that slides either way."""
        return self._direct("FoldStorage", dim, as_index(extent))

    def reorder_storage(self, *args: Var | Sequence[Var], dims: Sequence[Var] | None = None) -> Self:
        """Arranges the given dimensions in memory, innermost first."""
        return self._direct("ReorderStorage", *spread(args, dims))

    def set_estimate(self, var: Var, min: ExprLike, extent: ExprLike) -> Self:
        """Gives an output's typical bounds along a dimension, for the automatic scheduler."""
        return self._direct("SetEstimate", var, as_estimate(min), as_estimate(extent))

    def set_estimates(self, estimates: Region) -> Self:
        """Gives an output's typical (min, extent) along every dimension."""
        ranges, args = as_ranges(estimates), self.args()
        if len(ranges) != len(args):
            raise HalideError(
                f"Func {self.name()} has {len(args)} dimensions, but the estimates passed to set_estimates "
                f"contains {len(ranges)} pairs."
            )
        for var, estimate in zip(args, ranges, strict=True):
            self.set_estimate(var, estimate.min, estimate.extent)
        return self

    def detach(self, count: int) -> Func:
        """Moves the first count definitions to a new Func. This one starts as a copy of that, and keeps the rest."""
        inner: Func = call("Detach", self, count)
        self._hold([inner])
        return inner

    def in_(self, f: Func | Sequence[Func] = (), *, fs: Sequence[Func] | None = None) -> Func:
        """A Func that copies this one, and that the given consumers, or else all, read in its place."""
        return self._derive("In", spread([f], None) + list(fs or ()))

    def clone_in(self, f: Func | Sequence[Func] = (), *, fs: Sequence[Func] | None = None) -> Func:
        """A Func with this one's definitions and schedule, which the given consumers read in its place."""
        return self._derive("CloneIn", spread([f], None) + list(fs or ()))

    def memoize(self, eviction_key: EvictionKey | None = None) -> Self:
        """Keeps this Func, if it is computed at root, for later calls that need the same region and parameters."""
        check_type(eviction_key, EvictionKey | None, "an EvictionKey")
        return self._direct("Memoize")

    def gpu_prefetch(self, turns: int = 1) -> Self:
        """Has a GPU block compute this Func, into shared memory, some turns of its loop before they read it."""
        return self._direct("GPUPrefetch", turns)

    def gpu_tensor_cores(self) -> Self:
        """Lets the updates of this Func that sum products run on tensor cores, where their loops fit those."""
        return self._direct("GPUTensorCores")

    def async_(self) -> Self:
        """A hint that halgo ignores."""
        return self

    def ring_buffer(self, extent: ExprLike) -> Self:
        """A hint that halgo ignores."""
        as_operand(extent)
        return self

    def copy_to_device(self, device_api: DeviceAPI = DeviceAPI.Default_GPU) -> Self:
        """A hint that halgo ignores: it copies data to the device wherever a GPU stage needs it."""
        if device_api is not DeviceAPI.Host:
            check_gpu_api(device_api)
        return self

    def copy_to_host(self) -> Self:
        """A hint that halgo ignores: it copies data to the host wherever a CPU stage needs it."""
        return self

    def trace_loads(self) -> Self:
        """Reports every read to the trace handler."""
        return self._direct("TraceLoads")

    def trace_stores(self) -> Self:
        """Reports every write to the trace handler."""
        return self._direct("TraceStores")

    def trace_realizations(self) -> Self:
        """Reports where this Func is allocated, produced and consumed."""
        return self._direct("TraceRealizations")

    def add_trace_tag(self, trace_tag: str) -> Self:
        """Reports a text at the start of a traced pipeline."""
        return self._direct("AddTraceTag", trace_tag)

    def is_extern(self) -> bool:
        """Whether a C function computes it."""
        return bool(self.extern_function_name())

    def extern_function_name(self) -> str:
        """The name of that function, or else empty."""
        return str(call("ExternName", self))

    def define_extern(
        self,
        function_name: object,
        params: Sequence[object],
        types: Type | Sequence[Type] = (),
        arguments: int | Sequence[Var] = (),
        mangling: NameMangling = NameMangling.Default,
        device_api: DeviceAPI = DeviceAPI.Host,
        *,
        type: Type | None = None,
        dimensionality: int | None = None,
    ) -> None:
        """Has a C function compute this Func: a symbol's name, a ctypes or cffi function, or an address.

        It is passed params and then a buffer for each type, and must answer Halide's bounds queries.
        """
        if mangling is NameMangling.CPlusPlus:
            raise unsupported("NameMangling.CPlusPlus", 'declare the function extern "C", or pass its address')
        if device_api is not DeviceAPI.Host:
            raise unsupported("define_extern on a device", "take host buffers, to and from which halgo copies")
        results = type or types
        rank = arguments if dimensionality is None else dimensionality
        args = [Var.implicit(index) for index in range(rank)] if isinstance(rank, int) else rank
        sources = [ExternFuncArgument(param)._source for param in params]
        results = [results] if isinstance(results, Type) else results
        change(self, "DefineExtern", self, symbol_of(function_name), sources, results, *args)

    def debug_to_file(self, filename: str, /) -> NoReturn:
        """Not supported."""
        raise unsupported("debug_to_file", "realize the Func and save the result")

    def change_type(self, *args: object) -> NoReturn:
        """Not supported."""
        raise unsupported("change_type", "define the Func with the type that it should have")

    def _owner(self) -> Func:
        return self

    def _pipeline(self) -> Pipeline:
        if self._own_pipeline is None:
            self._own_pipeline = Pipeline(self)
            self._own_pipeline._held.clear()  # a cycle would delay the release of bound arrays
        return self._own_pipeline

    def _derive(self, name: str, consumers: list[Func]) -> Func:
        derived: Func = call(name, self, *consumers)
        derived._held.difference_update(consumers)
        self._hold([derived])
        return derived

    def _types(self, method: str) -> list[Type]:
        types: list[Type] = call("Types", self)
        if not types:
            raise self._refusal(method, "it is undefined or has no type requirements")
        return types

    def _pure_values(self, method: str) -> tuple[Expr, ...]:
        if not self.defined():
            raise HalideError(f"Can't call Func::{method}() on an undefined Func. Check it with defined().")
        return tuple(call("Values", self))

    def _update_for(self, method: str, index: int) -> Stage:
        if not self.has_update_definition():
            raise HalideError(f'Can\'t call Func::{method}() on Func "{self.name()}" as it has no update definition.')
        return self.update(index)

    def _only(self, method: str, values: tuple[Expr, ...]) -> Expr:
        if len(values) > 1:
            raise HalideError(f'Can\'t call Func::{method}() on Func "{self.name()}", because it has multiple values.')
        return values[0]

    def _refusal(self, method: str, reason: str) -> HalideError:
        return HalideError(f'Can\'t call Func::{method} on Func "{self.name()}" because {reason}.')


def funcs(names: str) -> tuple[Func, ...]:
    """One Func for each of the space-separated names."""
    return tuple(Func(name) for name in names.split())


def lambda_func(*args: ExprLike) -> Func:
    """An unnamed Func of the given Vars, whose value is the last argument."""
    if not args:
        raise ValueError("Not enough arguments")
    func: Func = call("Lambda", as_operand(args[-1]), *args[:-1])
    return func
