"""GPU schedules leave results alone, data is copied only when it is stale, and illegal schedules are refused."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import Tail, noise, variables
from support.subjects import Histogram, RowSums, Stencil

x, y, c, xo, xi, yo, yi, u, v = variables()
ro, ri = hl.RVar("ro"), hl.RVar("ri")


def tiled(func, width=16, height=4, tail=Tail.Auto):
    return func.gpu_tile(x, y, xo, yo, xi, yi, width, height, tail)


def factored_in_block(s):
    part = s.total.update().split(s.r.x, ro, ri, 32).rfactor(ri, u)
    s.out.gpu_blocks(y)
    s.total.compute_at(s.out, y)
    part.compute_at(s.out, y).gpu_threads(u).update().reorder(ro, u).gpu_threads(u)


def counted_in_shared_memory(s):
    part = s.count.compute_root().update().rfactor(s.r.y, u)
    part.in_().compute_root().gpu_blocks(u).gpu_threads(x)
    part.compute_at(part.in_(), u).store_in(hl.MemoryType.GPUShared).gpu_threads(x)
    part.update().atomic().split(s.r.x, ro, ri, 32).reorder(ro, ri).gpu_threads(ri)
    s.count.bound(x, 0, 32).gpu_tile(x, xo, xi, 32).update().gpu_tile(x, xo, xi, 32)


STENCIL = {
    "tiles": lambda s: tiled(s.out),
    "guarded tiles": lambda s: tiled(s.out, tail=Tail.GuardWithIf),
    "blocks only": lambda s: s.out.gpu_blocks(x, y),
    "threads only": lambda s: s.out.split(x, xo, xi, 8).gpu_threads(xi),
    "single thread": lambda s: s.out.gpu_single_thread(),
    "threads of unknown number": lambda s: s.out.gpu(y, x),
    "lanes": lambda s: s.out.split(x, xo, xi, 32).gpu_blocks(xo, y).gpu_lanes(xi),
    "fused": lambda s: s.out.fuse(x, y, u).gpu_tile(u, xo, xi, 64, Tail.GuardWithIf),
    "host loop outside": lambda s: s.out.gpu_tile(x, xo, xi, 32),
    "two kernels": lambda s: (tiled(s.out), tiled(s.rows.compute_root(), 8, 8)),
    "kernels in a host loop": lambda s: (
        s.out.gpu_tile(x, xo, xi, 32),
        s.rows.store_root().compute_at(s.out, y).gpu_tile(x, xo, xi, 32),
    ),
    "shared memory": lambda s: (tiled(s.out), s.rows.compute_at(s.out, xo).gpu_threads(x, y)),
    "shared, fewer threads": lambda s: (tiled(s.out), s.rows.compute_at(s.out, xo).gpu_threads(x)),
    "shared, one thread": lambda s: (tiled(s.out), s.rows.compute_at(s.out, xo)),
    "shared, transposed": lambda s: (
        tiled(s.out),
        s.rows.compute_at(s.out, xo).reorder_storage(y, x).reorder(y, x).gpu_threads(y, x),
    ),
    "shared, staged input": lambda s: (
        tiled(s.out),
        s.rows.compute_at(s.out, xo).gpu_threads(x, y),
        s.rows.in_(s.out).compute_at(s.out, xo).gpu_threads(x, y),
    ),
    "shared, reused in a loop": lambda s: (
        s.out.tile(x, y, xo, yo, xi, yi, 32, 4).gpu_blocks(xo, yo).gpu_threads(xi),
        s.rows.compute_at(s.out, yi).reorder(y, x).gpu_threads(x),
    ),
    "shared, past 48 KiB": lambda s: (
        s.out.tile(x, y, xo, yo, xi, yi, 128, 128).reorder(yi, xi).gpu_blocks(xo, yo).gpu_threads(xi),
        s.rows.compute_at(s.out, xo).bound_storage(x, 128).bound_storage(y, 130).reorder(y, x).gpu_threads(x),
    ),
    "registers": lambda s: (tiled(s.out), s.rows.compute_at(s.out, xi).unroll(y)),
    "sliding in a thread": lambda s: (
        tiled(s.out.split(y, y, v, 4).reorder(v, x, y)),
        s.rows.store_at(s.out, xi).compute_at(s.out, v),
    ),
    "vectors": lambda s: (
        tiled(s.out.split(x, x, v, 4).vectorize(v)),
        tiled(s.rows.compute_root().split(x, x, v, 4).vectorize(v)),
    ),
    "specialize": lambda s: (tiled(s.out.specialize(s.src.width() > 8), 32, 2), tiled(s.out, 4, 4)),
    "CPU then GPU": lambda s: (s.rows.compute_root().vectorize(x, 8), tiled(s.out)),
    "GPU then CPU": lambda s: (tiled(s.rows.compute_root()), s.out.parallel(y)),
}
ROW_SUMS = {
    "a thread a row": lambda s: s.out.gpu_tile(y, yo, yi, 8),
    "a kernel a stage": lambda s: (
        s.total.compute_root().gpu_tile(y, yo, yi, 8).update().gpu_tile(y, yo, yi, 8, Tail.GuardWithIf),
        s.out.gpu_tile(y, yo, yi, 8),
    ),
    "only the update": lambda s: s.total.compute_root().update().gpu_tile(y, yo, yi, 8, Tail.GuardWithIf),
    "atomic": lambda s: s.total.compute_root().update().atomic().gpu_tile(s.r.x, ro, ri, 16).gpu_blocks(y),
    "rfactor in a block": factored_in_block,
}
HISTOGRAM = {
    "global atomics": lambda s: (
        s.count.compute_root().gpu_tile(x, xo, xi, 32).update().atomic().gpu_tile(s.r.x, ro, ri, 32).gpu_blocks(s.r.y)
    ),
    "shared atomics": counted_in_shared_memory,
}
SCHEDULES = [
    pytest.param(subject, schedule, id=f"{subject.__name__}, {name}")
    for subject, table in ((Stencil, STENCIL), (RowSums, ROW_SUMS), (Histogram, HISTOGRAM))
    for name, schedule in table.items()
]


@pytest.mark.parametrize(("subject", "schedule"), SCHEDULES)
def test_result_is_unchanged(cuda, subject, schedule):
    pipeline = subject()
    schedule(pipeline)
    pipeline.check(cuda, shapes=((19, 37), (3, 2)))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64", "float16", "float32", "float64"])
def test_atomics_of_every_width(device, dtype):
    values = noise(300, dtype, high=5)
    src, r = hl.ImageParam(hl.Buffer(values).type(), 1, "src"), hl.RDom([(0, 300)], "r")
    total, top = hl.Func("total"), hl.Func("top")
    total[x] = top[x] = hl.cast(src.type(), 0)
    total[r.x % 3] += src[r.x]
    top[r.x % 3] = hl.max(top[r.x % 3], src[r.x])
    for func in (total, top):
        update = func.update().atomic()
        update.gpu_tile(r.x, ro, ri, 32) if device.name == "cuda" else update.parallel(r.x, 16)
    got = [device.array(np.zeros(3, dtype)) for _ in range(2)]
    hl.Pipeline([total, top]).compile_to_callable([src])(device.array(values), *got)
    assert_array_equal(device.numpy(got[0]), values.reshape(-1, 3).sum(axis=0, dtype=np.float64).astype(dtype))
    assert_array_equal(device.numpy(got[1]), values.reshape(-1, 3).max(axis=0))


@pytest.mark.parametrize("shape", [(2, 70001, 1), (70001, 2, 1)], ids=["y", "z"])
def test_grid_past_65535(cuda, shape):
    out = hl.Func("out")
    out[x, y, c] = x + 3 * y + 7 * c
    got = cuda.array(np.zeros(shape, np.int32))
    out.gpu_blocks(x, y, c).compile_to_callable([])(got)
    assert_array_equal(got.numpy(), np.fromfunction(lambda k, j, i: i + 3 * j + 7 * k, shape))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_wide_accesses_suit_any_alignment(cuda, dtype):
    values = noise((4, 80), dtype)
    src, out = hl.ImageParam(hl.Buffer(values).type(), 2, "src"), hl.Func("out")
    out[x, y] = src[x, y] + 1
    call = tiled(out.split(x, x, v, 16 // values.itemsize).vectorize(v), 4, 2).compile_to_callable([src])
    for window in (np.s_[:, :64], np.s_[:, 1:65], np.s_[:, 16:47]):
        arena, want = cuda.array(np.zeros_like(values)), np.zeros_like(values)
        call(cuda.array(values)[window], arena[window])
        want[window] = values[window] + 1
        assert_array_equal(arena.numpy(), want)


@pytest.mark.parametrize(
    ("places", "on_device", "uploads", "downloads"),
    [
        ("ggg", True, 0, 0),
        ("ggg", False, 1, 1),
        ("cgg", False, 1, 1),
        ("ggc", False, 1, 1),
        ("gcg", False, 2, 2),
        ("gcg", True, 1, 1),
    ],
)
def test_only_stale_data_is_copied(standin, cuda, places, on_device, uploads, downloads):
    """A chain of three stages, each on the CPU or the GPU."""
    stage = src = hl.ImageParam(hl.Int(32), 1, "src")
    for place in places:
        previous, stage = stage, hl.Func()
        stage[x] = previous[x] * 2 + 1
        stage.compute_root()
        if place == "g":
            stage.gpu_tile(x, xo, xi, 32)
    values = noise(64)
    arrays = [cuda.array(a) if on_device else a for a in (values, np.zeros_like(values))]
    standin.clear_calls()
    stage.compile_to_callable([src])(*arrays)
    names = [call.name for call in standin.calls()]
    counts = [names.count(name) for name in ("cuLaunchKernel", "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync")]
    assert counts == [places.count("g"), uploads, downloads]
    assert_array_equal(arrays[1].numpy() if on_device else arrays[1], values * 8 + 7)


ILLEGAL = {
    "blocks inside threads": (lambda s: s.out.split(x, xo, xi, 8).gpu_blocks(xi).gpu_threads(xo), "out"),
    "too many threads": (lambda s: tiled(s.out, 64, 32), "out"),
    "too much shared memory": (
        lambda s: (tiled(s.out), s.rows.compute_at(s.out, xo).bound_storage(x, 1024).bound_storage(y, 1024)),
        "out|rows",
    ),
    "blocks inside blocks": (lambda s: (tiled(s.out), tiled(s.rows.compute_at(s.out, xo))), "rows"),
    "storage shared by blocks": (lambda s: (tiled(s.out), s.rows.store_root().compute_at(s.out, xo)), "rows"),
    "shared memory outside a kernel": (
        lambda s: (tiled(s.out), s.rows.compute_root().store_in(hl.MemoryType.GPUShared)),
        "rows",
    ),
}


@pytest.mark.parametrize(("schedule", "culprit"), ILLEGAL.values(), ids=ILLEGAL)
def test_illegal_schedule_is_refused_by_name(cuda, schedule, culprit):
    pipeline = Stencil()
    with pytest.raises(hl.HalideError, match=rf"\b({culprit})\b") as refusal:
        schedule(pipeline)
        pipeline.check(cuda, shapes=[(64, 128)])
    assert "internal" not in str(refusal.value).lower() and "CUDA_ERROR" not in str(refusal.value)


@pytest.mark.parametrize("memory", [hl.MemoryType.Auto, hl.MemoryType.Register])
def test_lanes_read_what_other_lanes_computed(cuda, memory):
    data, doubled, out = noise((6, 99)), hl.Func(), hl.Func()
    doubled[x, y] = hl.BoundaryConditions.repeat_edge(hl.Buffer(data))[x, y] * 2
    out[x, y] = doubled[x, y] + doubled[x + 3, y]
    out.tile(x, y, xo, yo, xi, yi, 32, 2).gpu_blocks(xo, yo).gpu_threads(yi).gpu_lanes(xi)
    doubled.compute_at(out, yi).store_in(memory).split(x, x, u, 32, Tail.RoundUp).gpu_lanes(u).unroll(x)
    assert_array_equal(out.realize([70, 6]), 2 * (data[:, :70] + data[:, 3:73]))


def test_negations_survive_the_assembler(cuda):
    """ptxas has folded both of these negations wrongly, which only a real GPU shows."""
    data = np.arange(64, dtype=np.int32) * 7 % 23
    src, r, peak, shifted = hl.ImageParam(hl.Int(32), 1), hl.RDom([(0, 5)]), hl.Func(), hl.Func()
    peak[x] = src[x] - 40
    peak[x] = hl.max(peak[x], r.x - src[x])
    shifted[x] = (-x >> 4) + src[x]
    for stage in (peak, peak.update(), shifted):
        stage.gpu_tile(x, xo, xi, 32)
    got = [cuda.array(np.zeros(64, np.int32)) for _ in range(2)]
    hl.Pipeline([peak, shifted]).compile_to_callable([src])(cuda.array(data), *got)
    np.testing.assert_array_equal(cuda.numpy(got[0]), np.maximum(data - 40, 4 - data))
    np.testing.assert_array_equal(cuda.numpy(got[1]), (-np.arange(64) >> 4) + data)


def test_a_team_beyond_a_tail_updates_nothing(cuda):
    """Its element would be another team's, or outside the array."""
    source, total, r = hl.ImageParam(hl.Int(32), 2), hl.Func("total"), hl.RDom([(0, 64)])
    total[x] = 0
    total[x] += source[r.x, x]
    total.gpu_tile(x, xo, xi, 4, hl.TailStrategy.GuardWithIf)
    update = total.update().atomic().split(x, xo, xi, 4, hl.TailStrategy.GuardWithIf).split(r.x, ro, ri, 32)
    update.reorder(ro, ri, xi, xo).gpu_threads(ri, xi).gpu_blocks(xo)
    values, out = np.arange(7 * 64, dtype=np.int32).reshape(7, 64), cuda.array(np.zeros(7, np.int32))
    total.compile_to_callable([source])(cuda.array(values), out)
    assert cuda.numpy(out).tolist() == values.sum(1).tolist()


@pytest.mark.parametrize("in_block", [True, False], ids=["in a block", "at the root"])
def test_one_point_of_a_tuple_is_updated_after_gpu_loops(cuda, in_block):
    pair, out = hl.Func("pair"), hl.Func("out")
    pair[x] = x, 2 * x
    pair[3] = pair[3][1], pair[3][0]
    out[x] = 10 * pair[x][0] + pair[x][1]
    out.bound(x, 0, 5).gpu_tile(x, xo, xi, 5)
    pair.compute_at(out, xo).gpu_threads(x) if in_block else pair.compute_root().gpu_tile(x, xo, xi, 5)
    assert np.array(out.realize([5])).tolist() == [0, 12, 24, 63, 48]


def test_a_thread_past_the_end_of_a_guarded_tile_reads_nothing(cuda):
    src, doubled, out = hl.ImageParam(hl.Float(32), 1), hl.Func(), hl.Func()
    doubled[x] = src[x] * 2
    out[x] = doubled[x]
    out.split(x, xo, xi, 64, Tail.GuardWithIf).split(xi, u, v, 4).unroll(v).gpu_blocks(xo).gpu_threads(u)
    doubled.compute_at(out, u).unroll(x, 4, Tail.GuardWithIf)
    values, result = np.arange(32, dtype=np.float32), np.zeros(32, np.float32)
    out.compile_to_callable([src], hl.Target("host-cuda"))(values, result)
    assert_array_equal(result, values * 2)


@pytest.mark.parametrize(
    "place", [lambda r, k: r * k, lambda r, k: r * r, lambda r, k: r / k], ids=["r*k", "r*r", "r/k"]
)
def test_a_thread_past_the_end_of_a_domain_reads_nothing_at_a_product(cuda, place):
    src, count, k = hl.ImageParam(hl.Int(32), 1), hl.Param(hl.Int(32)), hl.Param(hl.Int(32))
    r, total, (outer, thread) = hl.RDom([(0, count)]), hl.Func(), (hl.RVar(), hl.RVar())
    total[x] = 0
    total[x] += src[place(r.x, k)]
    total.update().split(r.x, outer, thread, 128).reorder(outer, thread).atomic().gpu_blocks(x).gpu_threads(thread)
    result = np.zeros(1, np.int32)
    total.compile_to_callable([src, count, k], hl.Target("host-cuda"))(np.ones(82, np.int32), 10, 1, result)
    assert result[0] == 10
