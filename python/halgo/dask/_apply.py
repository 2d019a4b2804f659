"""Builds the task graph."""

from __future__ import annotations

import operator
import uuid
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from halgo._bridge import call
from halgo._errors import HalideError
from halgo._jit import JitFunction
from halgo.dask._chunks import Box, Chunks, Grid, chunks_like, within
from halgo.dask._job import Job, Plan

try:
    import dask.array as da
    from dask.array.chunk import getitem
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import DataNode, List, Task, TaskRef
except ImportError as error:
    raise ImportError('halgo.dask needs Dask 2025.1 or later: run pip install "halgo[dask]"') from error


def apply(function: JitFunction, /, *args: Any, chunks: Any = None, **kwargs: Any) -> Any:
    """Lazily calls a `halgo.jit` function on Dask arrays, and returns a Dask array or a tuple of them.

    The result equals that of a call on the whole arrays. Each of its chunks reads just the region that bounds inference
    finds, in the whole array's coordinates. Other arguments reach every chunk as they are.
    chunks gives the result's chunks; by default they follow those of the largest Dask array.
    """
    if not isinstance(function, JitFunction):
        raise TypeError(f"halgo.dask.apply takes a function made by halgo.jit, not a {type(function).__name__}")
    names, args, keywords = function._flatten(args, kwargs)
    arrays = {
        i: args[i] for i, name in enumerate(names) if isinstance(args[i], da.Array) and name not in function._static
    }
    if not arrays:
        raise HalideError(f"No argument of {function._name} is a Dask array; call the function directly")
    values = [_example(args[i], name) if i in arrays else args[i] for i, name in enumerate(names)]
    classified = list(map(function._classify, values, names))
    trace = function._trace([kind for kind, _ in classified], names, args, keywords, list(arrays))
    for output in call("MeasuredOutputs", trace.compiled._source._pipeline()):
        raise HalideError(
            f"{function._name} cannot run in chunks: it uses the bounds of its output {output}, which would be "
            "those of a chunk; use an input's bounds, or pass the size as a number"
        )

    first, described = next((args[i], array) for i, (_, array) in enumerate(classified) if array is not None)
    default = first.shape if isinstance(first, da.Array) else [dim[1] for dim in reversed(described.dims)]
    shape, *others = map(tuple, function._shapes(trace, default, names, args, keywords))
    if any(other != shape for other in others):
        raise HalideError(f"The outputs of {function._name} differ in shape; apply one function for each shape")
    inputs = [*(values[position] for position in trace.passed), *(each._bound for each in trace.captured)]
    job = Job(trace.compiled, inputs, [trace.passed.index(position) for position in arrays])
    if chunks is None:
        chunks = chunks_like(max(arrays.values(), key=lambda array: array.size).chunks, shape)
    chunks = da.core.normalize_chunks(chunks, shape, dtype=job.dtypes()[0])

    plans = {index: job.plan(box) for index, box in Grid(chunks).boxes()}
    for number, (position, array) in enumerate(arrays.items()):
        windows = [plan.windows[number] for plan in plans.values() if all(plan.windows[number])]
        _check_windows(windows, array, chunks, function._name, names[position])
    results = _results(function._name, job, plans, list(arrays.values()), chunks)
    return tuple(results) if trace.returns_tuple else results[0]


def _example(array: Any, name: str) -> Any:
    """An array of the chunks' kind, type and rank."""
    meta = array._meta
    if np.isnan(array.size):
        raise HalideError(f"The chunks of {name} have unknown sizes; call its compute_chunk_sizes() first")
    is_plain = isinstance(meta, np.ndarray | np.generic) and not isinstance(meta, np.ma.MaskedArray)
    if not is_plain and type(meta).__module__.partition(".")[0] != "cupy":
        raise HalideError(f"The chunks of {name} are {type(meta).__name__}s; halgo takes NumPy and CuPy chunks")
    return np.zeros((0,) * array.ndim, array.dtype) if is_plain else meta


def _check_windows(windows: Sequence[Box], array: Any, result: Chunks, function: str, name: str) -> None:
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
    for axis in needed_whole:
        if max(array.chunks[axis]) < array.shape[axis] and excess[array.shape[axis]]:
            raise HalideError(
                f"{function} cannot run in chunks: each chunk of its result needs the whole of {name} along axis "
                f"{axis}, which is split into {array.numblocks[axis]} chunks. A reduction, a scan, repeat_image or an "
                f"index that depends on data does this. If that axis fits in memory, pass {name}.rechunk({{{axis}: "
                "-1}); otherwise leave that step to Dask, and pass its result as an argument"
            )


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
