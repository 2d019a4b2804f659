"""halgo.dask.apply gives what one call on the whole arrays gives."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import noise

da = pytest.importorskip("dask.array")
pytest.importorskip("halgo.dask")

x, y, c = hl.vars("x y c")
IMAGE = noise((37, 45))
RAGGED = (16, 1, 0, 20), (2, 23, 20)


def func(value, *coordinates):
    out = hl.Func("out")
    out[coordinates or (x, y)] = value
    return out


def check(function, *args, split=RAGGED, **options):
    """Splits the first argument, and returns the lazy result."""
    lazy = hl.dask.apply(function, da.from_array(args[0], chunks=split), *args[1:], **options)
    options.pop("chunks", None)
    want = function(*args, **options)
    for result, wanted in zip(lazy, want, strict=True) if isinstance(want, tuple) else [(lazy, want)]:
        assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
        assert_array_equal(result.compute(), wanted, strict=True)
    return lazy


@hl.jit(static="boundary")
def stencil(src, gain, boundary="repeat_edge"):
    exterior = (7,) if boundary == "constant_exterior" else ()
    edge = getattr(hl.BoundaryConditions, boundary)(src, *exterior)
    rows = func(edge[x - 3, y] + 2 * edge[x + 1, y])
    return func(rows[x, y - 1] * gain + rows[x, y + 2])


@hl.jit
def running_sum(src):
    out, r = func(src[x, y]), hl.RDom([(1, src.width() - 1)])
    out[r, y] += out[r - 1, y]
    return out


@pytest.mark.parametrize("boundary", ["repeat_edge", "constant_exterior", "mirror_image", "mirror_interior"])
def test_boundaries_are_those_of_the_whole_array(boundary):
    assert check(stencil, IMAGE, 3, boundary=boundary).chunks == RAGGED


@pytest.mark.parametrize("boundary", ["repeat_edge", "mirror_interior"])
def test_a_chunk_reads_only_the_chunks_under_its_halo(boundary):
    read = set()

    def load(block_id=None):
        read.add(block_id)
        return np.ones((10, 10), np.int32)

    @hl.jit
    def look_right(src):
        return func(getattr(hl.BoundaryConditions, boundary)(src)[x + 12, y])

    source = da.map_blocks(load, chunks=((10,) * 6,) * 2, meta=np.empty((0, 0), np.int32))
    assert hl.dask.apply(look_right, source).blocks[2, 1].sum().compute() == 100
    assert read == {(2, 2), (2, 3)}


def test_coordinates_and_sizes_are_the_whole_arrays():
    @hl.jit
    def flipped(src):
        return func(src[src.right() - x, y] + 1000 * y + src.height() * x + src.dim(0).min())

    check(flipped, IMAGE)


def test_the_halo_follows_a_number():
    @hl.jit
    def box(src, radius):
        r = hl.RDom([(-radius, 2 * radius + 1)])
        return func(hl.sum(hl.BoundaryConditions.repeat_edge(src)[x + r, y]))

    check(box, IMAGE, 9)


def test_results_of_another_shape():
    @hl.jit(shape=lambda src: (src.shape[0] // 2, src.shape[1] // 2))
    def small_gray(src):
        return func(src[0, 2 * x, 2 * y] + src[2, 2 * x + 1, 2 * y + 1])

    @hl.jit(shape=lambda src: src.shape[::-1])
    def transposed(src):
        return func(src[y, x])

    assert check(small_gray, noise((20, 30, 3)), split=(8, 10, 3)).numblocks == (3, 3)
    assert check(transposed, IMAGE, chunks=(20, -1)).chunks == ((20, 20, 5), (37,))


def test_several_inputs_and_outputs():
    offset = hl.Param(hl.Int(32), "offset", 5)

    @hl.jit
    def mix(first, second, table, scale, unread):
        total = first[x, y] + second[x, y] * scale[()] + offset
        return func(total), func(table[hl.clamp(total, 0, 99)])

    other, table, scale = noise(IMAGE.shape, seed=1), noise(100, np.float32), np.array(2, np.int32)
    split = [da.from_array(IMAGE, 16), da.from_array(other, 11), table, da.from_array(scale), da.ones(4, chunks=2)]
    lazy, want = hl.dask.apply(mix, *split), mix(IMAGE, other, table, scale, np.ones(4))
    offset.set(6)  # too late to count
    for result, wanted in zip(da.compute(*lazy), want, strict=True):
        assert_array_equal(result, wanted, strict=True)


def test_a_schedule_may_compute_more_than_a_chunk():
    @hl.jit
    def rounded(src):
        out = func(hl.BoundaryConditions.repeat_edge(src)[x + 1, y])
        return out.vectorize(x, 15, hl.TailStrategy.RoundUp)

    check(rounded, IMAGE)


def test_unaligned_chunks():
    unaligned = np.frombuffer(b"." + IMAGE.tobytes(), np.int32, offset=1).reshape(IMAGE.shape)
    array = da.map_blocks(lambda: unaligned, chunks=((37,), (45,)), meta=IMAGE[:0, :0])
    assert_array_equal(hl.dask.apply(running_sum, array).compute(), IMAGE.cumsum(axis=1))


def test_a_gpu_schedule(cuda):
    @hl.jit
    def on_gpu(src):
        out = func(hl.BoundaryConditions.repeat_edge(src)[x + 1, y - 1])
        return out.gpu_tile(x, y, *hl.vars("xi yi"), 8, 8)

    check(on_gpu, IMAGE, split=20)


def test_a_scan_runs_along_an_axis_that_is_not_split():
    check(running_sum, IMAGE, split=(10, -1))


def test_what_needs_a_whole_axis_is_refused():
    @hl.jit(shape=[100])
    def histogram(src):
        out, r = func(0, x), hl.RDom(src)
        out[hl.clamp(src[r.x, r.y], 0, 99)] += 1
        return out

    @hl.jit
    def looked_up(src):
        return func(src[hl.clamp(src[x, y], 0, src.right()), y])

    for function, axis in (running_sum, 1), (histogram, 0), (looked_up, 1):
        with pytest.raises(hl.HalideError, match=rf"whole of src along axis {axis}.*rechunk\({{{axis}: -1}}\)"):
            hl.dask.apply(function, da.from_array(IMAGE, 20))


def test_a_window_may_be_as_long_as_the_array():
    @hl.jit
    def slope(src):
        edge = hl.BoundaryConditions.repeat_edge(src)
        return func(edge[x + 50, y] - edge[x - 50, y])

    check(slope, IMAGE, split=(37, 23))


def test_an_update_may_be_at_a_fixed_place():
    @hl.jit
    def zero_first(src):
        out = func(src[x], x)
        out[0] = hl.cast(src.type(), 0)
        return out

    check(zero_first, IMAGE[0], split=23)


def test_chunks_have_the_trace_of_a_whole_call():
    rng = np.random.default_rng(0)
    noisy = hl.jit(lambda src, seed: func(src[x] + hl.random_float(seed) + hl.Buffer(rng.random(45))[x], x))
    check(noisy, IMAGE[0], 5, split=23)


@pytest.mark.parametrize("step", [lambda block: block / 2, lambda block: block[:1], np.ma.masked_array])
def test_chunks_that_are_not_as_declared_are_refused(step):
    array = da.from_array(np.int32([3, 5, 7, 9]), 2).map_blocks(step, meta=np.int32([]))
    with pytest.raises(hl.HalideError, match="its Dask array declares int32"):
        hl.dask.apply(hl.jit(lambda src: func(src[x], x)), array, chunks=4).compute(scheduler="sync")


def test_query_planning_is_refused(monkeypatch):
    monkeypatch.setattr(da, "array_expr_enabled", lambda: True)
    with pytest.raises(hl.HalideError, match="query-planning"):
        hl.dask.apply(running_sum, da.from_array(IMAGE))


def test_other_refusals_say_why():
    @hl.jit
    def measures_its_output(src):
        out = func(src[x, y])
        out[x, y] += out.output_buffer().width()
        return out

    array = da.from_array(IMAGE, 20)
    for function, argument, message in [
        (measures_its_output, array, "bounds of its output"),
        (hl.jit(lambda src: func(src[x + 1, y])), array, "from 1 to 45 along axis 1.*boundary condition"),
        (hl.jit(lambda src: (func(x), func(y)), shape=[(2, 2), (3, 3)]), array, "differ in shape"),
        (running_sum, array[array[:, 0] > 5], "compute_chunk_sizes"),
        (running_sum, da.ma.masked_equal(array, 1), "MaskedArray"),
        (running_sum, array.to_delayed()[0, 0], "not a Dask array; pass the array that it holds"),
        (running_sum, IMAGE, "call the function directly"),
    ]:
        with pytest.raises(hl.HalideError, match=message):
            hl.dask.apply(function, argument)
    with pytest.raises(TypeError, match=r"halgo\.jit"):
        hl.dask.apply(np.sin, array)


CLUSTER = """
    import resource
    import dask.array as da, numpy as np, halgo as hl
    from distributed import Client, LocalCluster

    x, y = hl.vars("x y")
    CHUNK, CHUNKS = (512, 1024), (256, 2)  # 2 MiB each, and 1 GiB in all

    @hl.jit
    def slope(src):
        edge, out = hl.BoundaryConditions.repeat_edge(src), hl.Func()
        out[x, y] = edge[x + 1, y + 1] - edge[x - 1, y - 1]
        return out

    def rows(block_id=None):
        return np.repeat(np.arange(CHUNK[0], dtype=np.int32)[:, None] + block_id[0] * CHUNK[0], CHUNK[1], axis=1)

    def peak_mebibytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10

    if __name__ == "__main__":
        options = dict(host="127.0.0.1", dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"})
        with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
            small = np.random.default_rng(0).integers(0, 99, (50, 60), np.int32)
            assert np.array_equal(hl.dask.apply(slope, da.from_array(small, 16)).compute(), slope(small))
            assert np.array_equal(client.submit(lambda: slope(small.copy())).result(), slope(small))

            before = client.run(peak_mebibytes)
            chunks = [(size,) * count for size, count in zip(CHUNK, CHUNKS)]
            large = da.map_blocks(rows, chunks=chunks, meta=np.empty((0, 0), np.int32))
            assert hl.dask.apply(slope, large).sum().compute() == 2 * large.shape[1] * (large.shape[0] - 1)
            print(max(peak - before[worker] for worker, peak in client.run(peak_mebibytes).items()))
"""


def test_worker_processes_need_memory_for_chunks_and_not_for_the_array(tmp_path):
    pytest.importorskip("distributed")
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(CLUSTER))
    child = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert child.returncode == 0, child.stderr
    assert int(child.stdout) < 200


def test_a_stencil_may_drop_or_add_an_axis():
    @hl.jit(shape=lambda src: src.shape[1:])
    def profile(src):
        edge, r = hl.BoundaryConditions.repeat_edge(src), hl.RDom([(0, src.height())])
        return func(hl.sum(edge[x - 2, r.x] + edge[x + 2, r.x]), x)

    @hl.jit(shape=lambda src: (2, *src.shape))
    def slopes(src):
        edge = hl.BoundaryConditions.repeat_edge(src)
        return func(hl.select(c == 0, edge[x + 1, y], edge[x, y + 1]) - edge[x, y], x, y, c)

    check(profile, IMAGE, split=(37, 20))
    check(slopes, IMAGE, split=(20, 25))


def test_results_that_differ_in_one_setting_are_not_merged():
    first, second = (hl.jit(lambda s, t, k, bias=bias: func(s[x, y] * k + t[0] + bias)) for bias in (0, 100))
    image, one, two = da.from_array(IMAGE, chunks=40), np.int32([1]), np.int32([2])
    calls = [(first, one, 3), (first, one, 4), (first, two, 3), (second, one, 3)]
    results = da.compute(*(hl.dask.apply(function, image, *rest) for function, *rest in calls))
    assert_array_equal(results, [IMAGE * 3 + 1, IMAGE * 4 + 1, IMAGE * 3 + 2, IMAGE * 3 + 101])
