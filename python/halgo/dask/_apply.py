"""Builds the task graph."""

from __future__ import annotations

import functools
import operator
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from halgo._calls.target import target_text
from halgo._functions.arguments import STATIC, Arguments
from halgo._functions.kinds import classify
from halgo._functions.labels import call_with_labels, is_labelled
from halgo._functions.traced import Traceable, Traced
from halgo._go.bridge import call
from halgo._go.errors import HalideError
from halgo._language.callable import Callable
from halgo.dask._chunks import Box, Chunks, Grid, chunks_like, within
from halgo.dask._job import Job, Plan

try:
    import dask.array as da
    from dask.array.chunk import getitem
    from dask.base import is_dask_collection
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import DataNode, List, Task, TaskRef
except ImportError as error:
    raise ImportError('halgo.dask needs Dask 2025.1 or later: run pip install "halgo[dask]"') from error

_LONGEST_WINDOW = 1 << 16  # elements; what reaches further counts as needing the whole axis


def apply(function: Traceable, /, *args: Any, chunks: Any = None, **kwargs: Any) -> Any:
    """Lazily calls a `halgo.jit` or `halgo.fuse` function on Dask arrays, and returns a Dask array or a tuple of them.

    The result equals that of a call on the whole arrays. Each of its chunks reads just the region that bounds inference
    finds, in the whole array's coordinates. Other arguments reach every chunk as they are.
    chunks gives the result's chunks; by default they follow those of the largest Dask array.
    """
    if not isinstance(function, Traceable):
        raise TypeError(f"halgo.dask.apply takes a function made by halgo.jit or fuse, not a {type(function).__name__}")
    arguments = function.bind(args, kwargs)
    if any(map(is_labelled, arguments.values)):
        return call_with_labels(
            functools.partial(apply, getattr(function, "__func__", function), chunks=chunks), arguments
        )
    return apply_to_chunks(function, arguments, chunks)


def apply_to_chunks(function: Traceable, arguments: Arguments, chunks: Any) -> Any:
    title = function.__name__
    arrays = _dask_arrays(arguments, title)
    values = [
        _example(arrays[i], name) if i in arrays else arguments.values[i] for i, name in enumerate(arguments.names)
    ]
    kinds, described = classify(arguments._replace(values=tuple(values)))
    traced = function.traced(arguments, kinds)
    traced.check_pure("on Dask's arrays")
    wholes = {position: array.shape for position, array in arrays.items()}
    job = _job(traced, values, wholes)

    at, first = next((i, array) for i, array in enumerate(described) if array is not None)
    shape, *others = map(tuple, traced.shapes(arguments, wholes.get(at, first.shape())))
    if any(other != shape for other in others):
        raise HalideError(f"The outputs of {title} differ in shape; apply one function for each shape")
    if chunks is None:
        chunks = chunks_like(max(arrays.values(), key=lambda array: array.size).chunks, shape)
    chunks = da.core.normalize_chunks(chunks, shape, dtype=job.dtypes()[0])

    plans = {index: job.plan(box) for index, box in Grid(chunks).boxes()}
    for number, (position, array) in enumerate(arrays.items()):
        name, windows = arguments.names[position], [p.windows[number] for p in plans.values() if all(p.windows[number])]
        for axis in _costly_axes(windows, array, chunks, title, name):
            kept = next(plan.kept for plan in plans.values() if all(plan.windows[number]))
            if _grows_with_array(traced, values, wholes, kept, position, axis):
                raise HalideError(
                    f"{title} cannot run in chunks: each chunk of its result needs the whole of {name} along axis "
                    f"{axis}, which is split into {array.numblocks[axis]} chunks. A reduction, a scan, repeat_image or "
                    f"an index that depends on data does this. If that axis fits in memory, pass "
                    f"{name}.rechunk({{{axis}: -1}}); otherwise leave that step to Dask, and pass its result as an "
                    "argument"
                )
    return traced.packed(_results(title, job, plans, list(arrays.values()), chunks), arguments.values)


def _dask_arrays(arguments: Arguments, title: str) -> dict[int, Any]:
    """The arguments that are Dask arrays, by position."""
    arrays = {}
    for position, (name, value, role) in enumerate(
        zip(arguments.names, arguments.values, arguments.roles, strict=True)
    ):
        if role != STATIC and isinstance(value, da.Array):
            arrays[position] = value
        elif role != STATIC and is_dask_collection(value):
            raise HalideError(
                f"The argument {name} of {title} is a {type(value).__name__}, not a Dask array; "
                "pass the array that it holds"
            )
    if not arrays:
        raise HalideError(f"No argument of {title} is a Dask array; call the function directly")
    if da.array_expr_enabled():
        raise HalideError("halgo.dask builds task graphs, so it needs Dask's array.query-planning setting to be off")
    return arrays


def _job(traced: Traced, values: Sequence[Any], wholes: Mapping[int, Sequence[int]]) -> Job:
    """wholes holds the shape of each chunked argument, by its position."""
    pipeline, inputs = traced.copy(wholes)
    for output in call("MeasuredOutputs", pipeline):
        raise HalideError(
            f"{traced.name} cannot run in chunks: it uses the bounds of its output {output}, which would be "
            "those of a chunk; use an input's bounds, or pass the size as a number"
        )
    compiled = Callable._compile(pipeline, inputs, target_text(None))
    return Job(compiled, traced.inputs(values), [traced.passed.index(position) for position in wholes])


def _grows_with_array(
    traced: Traced, values: Sequence[Any], wholes: Mapping[int, Sequence[int]], kept: Box, position: int, axis: int
) -> bool:
    """Whether a chunk would need the whole axis of a longer array too. A window of a fixed size would not."""
    extent = wholes[position][axis]
    longer = min(extent + _LONGEST_WINDOW, (1 << 31) - 1)
    wholes = {at: [longer if size == extent else size for size in shape] for at, shape in wholes.items()}
    try:
        window = _job(traced, values, wholes).plan(kept).windows[list(wholes).index(position)]
    except HalideError:  # it takes no longer array
        return True
    return len(window[axis]) >= longer


def _example(array: Any, name: str) -> Any:
    """An array of the chunks' kind, type and rank."""
    meta = array._meta
    if np.isnan(array.size):
        raise HalideError(f"The chunks of {name} have unknown sizes; call its compute_chunk_sizes() first")
    is_plain = isinstance(meta, np.ndarray | np.generic) and not isinstance(meta, np.ma.MaskedArray)
    if not is_plain and type(meta).__module__.partition(".")[0] != "cupy":
        raise HalideError(f"The chunks of {name} are {type(meta).__name__}s; halgo takes NumPy and CuPy chunks")
    return np.zeros((0,) * array.ndim, array.dtype) if is_plain else meta


def _costly_axes(windows: Sequence[Box], array: Any, result: Chunks, function: str, name: str) -> list[int]:
    """The split axes of which every chunk needs the whole. It refuses a window that leaves the array."""
    needed_whole = []
    for axis, spans in enumerate(zip(*windows, strict=True)):
        low, high, extent = min(span.start for span in spans), max(span.stop for span in spans), array.shape[axis]
        if low < 0 or high > extent:
            raise HalideError(
                f"{function} reads {name} from {low} to {high - 1} along axis {axis}, where it has {extent} elements; "
                "use a boundary condition, or give a smaller shape with @halgo.jit(shape=...)"
            )
        if all(len(span) == extent for span in spans):
            needed_whole.append(axis)

    # A whole axis costs no more than the result's own chunks do, if they have one as long.
    excess = Counter(array.shape[axis] for axis in needed_whole) - Counter(s[0] for s in result if len(s) == 1)
    return [axis for axis in needed_whole if max(array.chunks[axis]) < array.shape[axis] and excess[array.shape[axis]]]


def _results(
    label: str, job: Job, plans: dict[tuple[int, ...], Plan], arrays: Sequence[Any], chunks: Chunks
) -> list[Any]:
    token = uuid.uuid4().hex  # a bound array may be large, so the job is not worth hashing
    name, job_key = f"{label}-{token}", f"{label}-job-{token}"
    grids = [Grid(array.chunks) for array in arrays]
    tasks: dict[Any, Any] = {job_key: DataNode(job_key, job)}
    for index, plan in plans.items():
        windows = []
        for array, grid, window in zip(arrays, grids, plan.windows, strict=True):
            parts = []
            for piece in grid.pieces(window):
                key = (array.name, *piece.block)
                if piece.part != piece.chunk:
                    # A task of its own cuts each halo, so that only the halo is kept and sent between workers.
                    chunk_key, key = key, (f"{label}-halo-{token}", len(tasks))
                    tasks[key] = Task(key, getitem, TaskRef(chunk_key), within(piece.part, piece.chunk))
                parts.append(List(piece.part, TaskRef(key)))
            windows.append(List(*parts))
        tasks[name, *index] = Task((name, *index), Job.run, TaskRef(job_key), plan, *windows)
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=arrays)
    dtypes = job.dtypes()
    metas = [np.empty_like(job.like(), dtype, shape=(0,) * len(chunks)) for dtype in dtypes]
    if len(dtypes) == 1:
        return [da.Array(graph, name, chunks, meta=metas[0])]
    together = da.Array(graph, name, chunks, meta=metas[0])
    return [
        together.map_blocks(operator.itemgetter(number), name=f"{label}-{number}-{token}", meta=meta)
        for number, meta in enumerate(metas)
    ]
