"""The directives that shape loops, which Funcs and Stages share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

from halgo._go.bridge import Entity, GoObject, call, change
from halgo._go.errors import HalideError, check_type, unsupported
from halgo._language.expr import ExprLike, as_operand
from halgo._language.param import ImageParam
from halgo._language.var import LoopVar, RVar, Var
from halgo._types.enums import DeviceAPI, LoopAlignStrategy, LoopKind, Partition, PrefetchBoundStrategy, TailStrategy

if TYPE_CHECKING:
    from halgo._language.func import Func

_AUTO = TailStrategy.Auto
_GPU = DeviceAPI.Default_GPU

# The overloads of each directive, by their parameters' names. No two of one directive have equally many.
_FORMS = {
    "tile": (
        "x y xo yo xi yi xfactor yfactor",
        "x y xi yi xfactor yfactor",
        "previous outers inners factors",
        "previous inners factors",
    ),
    "gpu_tile": (
        "x bx tx x_size",
        "x tx x_size",
        "x y bx by tx ty x_size y_size",
        "x y tx ty x_size y_size",
        "x y z bx by bz tx ty tz x_size y_size z_size",
        "x y z tx ty tz x_size y_size z_size",
    ),
    "gpu_blocks": ("block_x", "block_x block_y", "block_x block_y block_z"),
    "gpu_threads": ("thread_x", "thread_x thread_y", "thread_x thread_y thread_z"),
    "gpu": (
        "block_x thread_x",
        "block_x block_y thread_x thread_y",
        "block_x block_y block_z thread_x thread_y thread_z",
    ),
}


def _bind(directive: str, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], TailStrategy]:
    """Finds the overload that a call means. Returns its arguments in order, and the tail strategy."""
    values = list(args)
    check_gpu_api(values.pop() if values and isinstance(values[-1], DeviceAPI) else kwargs.pop("device_api", _GPU))
    tail = values.pop() if values and isinstance(values[-1], TailStrategy) else kwargs.pop("tail", _AUTO)
    for form in _FORMS[directive]:
        names = form.split()
        if len(values) + len(kwargs) == len(names) and kwargs.keys() == set(names[len(values) :]):
            return values + [kwargs[name] for name in names[len(values) :]], tail
    forms = "\n".join(f"    {directive}({', '.join(form.split())})" for form in _FORMS[directive])
    raise TypeError(f"{directive}(): incompatible function arguments. It takes one of:\n{forms}")


def _chunks(values: list[Any], size: int) -> list[list[Any]]:
    return [values[start : start + size] for start in range(0, len(values), size)]


def _axes(groups: list[list[Any]], tail: TailStrategy) -> list[tuple[Any, ...]]:
    """Turns lists of old variables, perhaps outer ones, inner ones and factors into one split for each dimension."""
    if len(groups) == 3:
        groups.insert(1, groups[0])
    if len({len(group) for group in groups}) != 1:
        raise HalideError("Vars and factors for tiling must be lists of the same size")
    return [(old, outer, inner, as_operand(size), tail) for old, outer, inner, size in zip(*groups, strict=True)]


def check_gpu_api(device_api: DeviceAPI) -> None:
    check_type(device_api, DeviceAPI, "a DeviceAPI")
    if device_api not in (DeviceAPI.Default_GPU, DeviceAPI.CUDA):
        raise unsupported(f"{device_api} for GPU loops", "use DeviceAPI.CUDA")


def spread(args: Sequence[Any], keyword: Iterable[Any] | None = None) -> list[Any]:
    """The items of a call that takes either several arguments or one list."""
    if keyword is not None:
        return [*args, *keyword]
    return list(args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args)


class LoopLevel(GoObject, letter="L"):
    """A place in the loop nest: the loop `var` of `func`. With no arguments, a place that `set` chooses later."""

    __slots__ = ()

    def __init__(self, func: Func | None = None, var: LoopVar | None = None, stage_index: int = -1) -> None:
        self._create("NewLoopLevel")
        if func is not None:
            check_type(func, LoopDirectives, "a Func")
            self.set(call("StageLevel", func, stage_index, var))

    @staticmethod
    def inlined() -> LoopLevel:
        """Wherever the Func is used."""
        return LoopLevel._at("Inlined")

    @staticmethod
    def root() -> LoopLevel:
        """Outside all loops."""
        return LoopLevel._at("Root")

    @staticmethod
    def _at(name: str) -> LoopLevel:
        level = LoopLevel()
        level.set(call(name))
        return level

    def set(self, other: LoopLevel, /) -> None:
        """Moves this level to where other is, in every schedule that uses it."""
        change(None, "Set", self, other)

    def stage_index(self) -> int:
        """The stage that it names, or -1 for the last that has the loop."""
        return int(call("StageIndex", self))

    def __repr__(self) -> str:
        return "<halide.LoopLevel>"


def as_level(func: Func | LoopLevel | None, var: LoopVar | None) -> LoopLevel:
    """The level that a directive names, by itself or as a Func and one of its loops."""
    if isinstance(func, LoopLevel) and var is None:
        return func
    if func is None or var is None or isinstance(func, LoopLevel):
        raise TypeError("incompatible function arguments: expected a LoopLevel, or a Func and one of its Vars")
    check_type(func, LoopDirectives, "a Func")
    level: LoopLevel = call("StageLevel", func, -1, var)
    level._held = set()  # a schedule need not keep its consumer alive
    return level


class LoopDirectives:
    """The directives of one definition. On a Func they apply to the pure definition. Each returns its receiver."""

    __slots__ = ()

    def _owner(self) -> Entity:
        raise NotImplementedError

    def _direct(self, name: str, *args: object) -> Self:
        change(self._owner(), name, self, *args)
        return self

    def _mark(self, kind: LoopKind, name: str, var: LoopVar, factor: ExprLike | None, tail: TailStrategy) -> Self:
        if factor is None:
            return self._direct("Mark", kind, var)
        return self._direct(name, var, as_operand(factor), tail)

    def split(self, old: LoopVar, outer: LoopVar, inner: LoopVar, factor: ExprLike, tail: TailStrategy = _AUTO) -> Self:
        """Replaces a loop by an outer one and an inner one of `factor` iterations."""
        return self._direct("Split", old, outer, inner, as_operand(factor), tail)

    def fuse(self, inner: LoopVar, outer: LoopVar, fused: LoopVar) -> Self:
        """Replaces two loops by one."""
        return self._direct("Fuse", inner, outer, fused)

    def rename(self, old_name: LoopVar, new_name: LoopVar) -> Self:
        """Gives a loop another name."""
        return self._direct("Rename", old_name, new_name)

    def reorder(self, *args: LoopVar | Sequence[LoopVar], vars: Sequence[LoopVar] | None = None) -> Self:
        """Arranges the given loops, innermost first."""
        return self._direct("Reorder", *spread(args, vars))

    def tile(self, *args: Any, **kwargs: Any) -> Self:
        """Splits several loops, and moves the inner ones inside all the outer ones.

        `tile(x, y, xo, yo, xi, yi, xfactor, yfactor)` or `tile(previous, outers, inners, factors)` with lists. Without
        the outer variables, those loops keep the old names. A `tail` may follow.
        """
        values, tail = _bind("tile", args, kwargs)
        groups = _chunks(values, 2) if len(values) > 4 else [list(group) for group in values]
        return self._direct("Tile", *_axes(groups, tail))

    def serial(self, var: LoopVar) -> Self:
        """Runs a loop's iterations in order."""
        return self._direct("Mark", LoopKind.Serial, var)

    def parallel(self, var: LoopVar, task_size: ExprLike | None = None, tail: TailStrategy = _AUTO) -> Self:
        """Runs a loop on the thread pool, in tasks of `task_size` iterations if that is given."""
        return self._mark(LoopKind.Parallel, "Parallel", var, task_size, tail)

    def vectorize(self, var: LoopVar, factor: ExprLike | None = None, tail: TailStrategy = _AUTO) -> Self:
        """Runs a loop of constant extent as one vector, or any loop as vectors of `factor` lanes."""
        return self._mark(LoopKind.Vectorized, "Vectorize", var, factor, tail)

    def unroll(self, var: LoopVar, factor: ExprLike | None = None, tail: TailStrategy = _AUTO) -> Self:
        """Writes out all the iterations of a loop of constant extent, or `factor` at a time of any loop."""
        return self._mark(LoopKind.Unrolled, "Unroll", var, factor, tail)

    def partition(self, var: LoopVar, partition_policy: Partition) -> Self:
        """Says whether a loop gets a separate interior, free of boundary logic."""
        return self._direct("Partition", partition_policy, var)

    def never_partition(self, vars: Sequence[LoopVar]) -> Self:
        """Keeps each of the given loops in one piece."""
        return self._direct("Partition", Partition.Never, *vars) if vars else self

    def always_partition(self, vars: Sequence[LoopVar]) -> Self:
        """Gives each of the given loops a separate interior."""
        return self._direct("Partition", Partition.Always, *vars) if vars else self

    def never_partition_all(self) -> Self:
        """Keeps every loop in one piece."""
        return self._direct("Partition", Partition.Never)

    def always_partition_all(self) -> Self:
        """Gives every loop a separate interior."""
        return self._direct("Partition", Partition.Always)

    def gpu_blocks(self, *args: LoopVar | DeviceAPI, **kwargs: LoopVar | DeviceAPI) -> Self:
        """Maps one to three loops to CUDA blocks."""
        return self._direct("Mark", LoopKind.GPUBlock, *_bind("gpu_blocks", args, kwargs)[0])

    def gpu_threads(self, *args: LoopVar | DeviceAPI, **kwargs: LoopVar | DeviceAPI) -> Self:
        """Maps one to three loops to the threads of a CUDA block."""
        return self._direct("Mark", LoopKind.GPUThread, *_bind("gpu_threads", args, kwargs)[0])

    def gpu(self, *args: LoopVar | DeviceAPI, **kwargs: LoopVar | DeviceAPI) -> Self:
        """Maps the first half of the given loops to blocks, and the second half to threads."""
        loops, _ = _bind("gpu", args, kwargs)
        blocks, threads = _chunks(loops, len(loops) // 2)
        return self.gpu_blocks(*blocks).gpu_threads(*threads)

    def gpu_lanes(self, thread_x: LoopVar, device_api: DeviceAPI = _GPU) -> Self:
        """Maps a loop to the lanes of a warp."""
        check_gpu_api(device_api)
        return self._direct("Mark", LoopKind.GPULane, thread_x)

    def gpu_single_thread(self, device_api: DeviceAPI = _GPU) -> Self:
        """Runs the definition in one GPU thread."""
        check_gpu_api(device_api)
        return self._direct("GPUSingleThread")

    def gpu_tile(self, *args: Any, **kwargs: Any) -> Self:
        """Tiles one to three loops into blocks and threads: `gpu_tile(x, y, bx, by, tx, ty, x_size, y_size)`.

        Without the block variables, those loops keep the old names. A `tail` and a `device_api` may follow.
        """
        values, tail = _bind("gpu_tile", args, kwargs)
        rank = {3: 1, 4: 1, 6: 2, 8: 2, 9: 3, 12: 3}[len(values)]
        return self._direct("GPUTile", *_axes(_chunks(values, rank), tail))

    def atomic(self, override_associativity_test: bool = False) -> Self:
        """Makes each update of an element one step, so that RVars may then run in parallel."""
        return self._direct("Atomic", bool(override_associativity_test))

    def gpu_combine(self, slots: int, runs: int = 1) -> Self:
        """Has a GPU combine the updates of an atomic stage before they reach main memory.

        Each block keeps sums for some places in a table of so many slots, a power of two or 0. Each thread keeps so
        many runs of updates to one place, which the copies of an unrolled loop take in turn.
        """
        return self._direct("GPUCombine", slots, runs)

    def allow_race_conditions(self) -> Self:
        """Lets RVars then run in parallel with no proof that this is safe."""
        return self._direct("AllowRaceConditions")

    def specialize(self, condition: ExprLike) -> Stage:
        """A copy of the schedule so far, which runs instead when a condition on parameters holds."""
        stage: Stage = call("Specialize", self, as_operand(condition))
        self._owner()._hold(stage._held)
        return stage

    def specialize_fail(self, message: str) -> None:
        """Makes a call fail with message when none of the specializations applies."""
        self._direct("SpecializeFail", message)

    def compute_with(
        self,
        stage: LoopDirectives | LoopLevel | None = None,
        var: Any = None,
        align: LoopAlignStrategy | Sequence[tuple[LoopVar, LoopAlignStrategy]] = LoopAlignStrategy.Auto,
        *,
        loop_level: LoopLevel | None = None,
    ) -> Self:
        """Shares loops with another stage, from the outermost down to `var`."""
        partner = stage or loop_level
        if isinstance(partner, LoopDirectives):
            partner = call("StageLoop", partner if isinstance(partner, Stage) else call("PureStage", partner), var)
        elif var is not None:
            align = var  # the second argument, after a LoopLevel
        self._direct("ComputeWith", partner)
        if isinstance(align, LoopAlignStrategy):
            return self._direct("AlignLoops", align)
        for loop, strategy in align:
            self._direct("AlignLoops", strategy, loop)
        return self

    def prefetch(self, *args: Any, **kwargs: Any) -> Self:
        """A hint that halgo ignores: `prefetch(func, at, from, offset, strategy)`."""
        if len(args) + len(kwargs) < 3 or not isinstance(kwargs.get("strategy"), PrefetchBoundStrategy | None):
            raise TypeError("prefetch(): incompatible function arguments. It takes (func, at, from, offset, strategy)")
        if args:
            check_type(args[0], LoopDirectives | ImageParam, "a Func or an ImageParam")
        return self

    def stream_loads(self, *args: Any) -> Self:
        """A hint that halgo ignores."""
        return self

    def stream_stores(self) -> Self:
        """A hint that halgo ignores."""
        return self

    def host(self, x: LoopVar | None = None) -> Self:
        """Runs on the host, as every stage without GPU loops does."""
        return self

    def split_vars(self) -> list[Var | RVar]:
        """The current loops, innermost first."""
        return list(call("Loops", self)[:-1])

    def hexagon(self, x: LoopVar | None = None) -> NoReturn:
        """Not supported."""
        raise unsupported("hexagon", "schedule for the CPU or for CUDA")

    def sme_streaming(self, *args: object) -> NoReturn:
        """Not supported."""
        raise unsupported("sme_streaming", "schedule for the CPU or for CUDA")

    def eager_inline(self, *args: object) -> NoReturn:
        """Not supported."""
        raise unsupported("eager_inline", "use compute_inline")


class Stage(LoopDirectives, GoObject, letter="S"):
    """One definition of a Func, or a specialization of one. `Stage(f)` is the pure definition."""

    __slots__ = ()

    def __init__(self, func: Func, /) -> None:
        self._create("PureStage", func)

    def name(self) -> str:
        """The Func's name, followed by `.update(n)` for an update."""
        return str(call("Name", self))

    def dump_argument_list(self) -> str:
        """The names of the current loops, innermost first."""
        return str(call("ArgumentList", self))

    def rfactor(
        self,
        r: LoopVar | Sequence[tuple[LoopVar, Var]] | None = None,
        v: Var | None = None,
        *,
        preserved: Sequence[tuple[LoopVar, Var]] | None = None,
    ) -> Func:
        """Moves the work of an associative update to a new Func, in which each given RVar is a pure Var.

        It takes an RVar and a Var, or a list of such pairs. The update then only merges along those RVars.
        """
        pairs: Any = [(r, v)] if v is not None else preserved if r is None else r
        partial: Func = call("RFactor", self, *pairs)
        self._owner()._hold([partial])
        return partial

    def slide_window(self, r: LoopVar, blocks: Sequence[int] = (4, 4), *, overlap: bool = False) -> list[Func]:
        """Moves the work of an update like `f[x] += g[x + r]` to new Funcs, in which windows share totals of blocks.

        `blocks` has, for each level, how many terms or blocks of the level before make one block. With `overlap` a
        block starts at every point, which suits vectors along `r`. It returns the Funcs, producers first: the terms,
        each level's blocks, and each level's windows from the coarsest to the whole one.
        """
        made: list[Func] = call("SlideWindow", self, r, (blocks, overlap))
        self._owner()._hold(made)
        return made

    def find_winners(self) -> list[Func]:
        """Lets the RVars of an overwrite, or of a search such as argmin, run in parallel with the same result.

        The new Funcs, minima and maxima that are computed at root, first find the iteration that decides each place.
        """
        passes: list[Func] = list(call("FindWinners", self))
        self._owner()._hold(passes)
        return passes

    def block_scan(self, length: int) -> tuple[Func, Func, Func, Func]:
        """Cuts a Func's first update, a scan along one dimension, into blocks that can run in parallel.

        It gives four Funcs: the pure definition; each block's totals; the carries into each block, which are a shorter
        scan; and the scans within the blocks. The Func's first two definitions become one, which is pure.
        """
        owner = self._owner()
        start, totals, carries, local = made = call("BlockScan", self, length)
        owner._hold(made)
        return start, totals, carries, local

    def sweep_moments(self, *sums: Stage) -> Func:
        """Takes an update that sums `(value - centre) ** 2`, and others that sum `value`.

        It gives a Func that finds all those in one stable sweep, whatever the centre.
        """
        return self._shared_by(sums, call("SweepMoments", self, *sums))

    def sweep_with(self, *others: Stage) -> Func:
        """Gives a Func that folds, in one sweep, the operands of this reduction and of others over a like RDom."""
        return self._shared_by(others, call("SweepWith", self, *others))

    def stage_operands(self) -> list[Func]:
        """Gives a Func for each part of the definition that follows from one element of another Func or of an input.

        They come in order of mention, and have the dimensions of what they read. The definition then reads them, so
        each can be converted, padded or transposed once for all the iterations that use it.
        """
        staged: list[Func] = list(call("StageOperands", self))
        self._owner()._hold(staged)
        return staged

    def _shared_by(self, others: Sequence[Stage], made: Func) -> Func:
        for stage in self, *others:
            stage._owner()._hold([made])
        return made

    def unscheduled(self) -> None:
        """Says that an update is meant to have no schedule. halgo never warns of one."""

    def _owner(self) -> Func:
        func: Func = call("Func", self)
        return func
