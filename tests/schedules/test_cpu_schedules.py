"""Every directive leaves results alone on the CPU, and illegal schedules are refused by name."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import Tail, bind, noise, run, variables
from support.subjects import Histogram, RowSums, Stencil

x, y, c, xo, xi, yo, yi, u, v = variables()
ro, ri = hl.RVar("ro"), hl.RVar("ri")

STENCIL = {
    "inline": lambda s: (s.rows.compute_inline(), s.out.serial(x)),
    "root": lambda s: s.rows.compute_root(),
    "at each pixel": lambda s: s.rows.compute_at(s.out, x),
    "at a LoopLevel": lambda s: s.rows.compute_at(hl.LoopLevel(s.out, y)),
    "outermost": lambda s: s.rows.compute_at(s.out, hl.Var.outermost()),
    "tiles": lambda s: (s.out.tile(x, y, xo, yo, xi, yi, 8, 4), s.rows.compute_at(s.out, xo).vectorize(x, 4)),
    "fused tiles": lambda s: (
        s.out.tile(x, y, xo, yo, xi, yi, 8, 4).fuse(xo, yo, u).parallel(u),
        s.rows.compute_at(s.out, u),
    ),
    "fused then split": lambda s: s.out.fuse(x, y, u).vectorize(u, 8, Tail.GuardWithIf),
    "reorder and rename": lambda s: (s.out.rename(x, u).reorder(y, u), s.rows.compute_at(s.out, u)),
    "unroll": lambda s: (s.out.unroll(x, 3).unroll(y, 2), s.rows.compute_root().unroll(y, 2)),
    "vectorize across rows": lambda s: s.out.vectorize(y, 4),
    "odd vector": lambda s: s.out.vectorize(x, 5),
    "sliding rows": lambda s: s.rows.store_root().compute_at(s.out, y),
    "sliding pixels": lambda s: s.rows.store_root().compute_at(s.out, x),
    "sliding strips": lambda s: (
        s.out.split(y, yo, yi, 8).parallel(yo).vectorize(x, 8),
        s.rows.store_at(s.out, yo).compute_at(s.out, yi).vectorize(x, 8),
    ),
    "fold_storage": lambda s: s.rows.store_root().compute_at(s.out, y).fold_storage(y, 3),
    "reorder_storage": lambda s: s.rows.compute_root().reorder_storage(y, x).vectorize(x, 4),
    "align": lambda s: s.rows.compute_root().align_storage(x, 16).align_bounds(x, 4, 1).align_extent(y, 8),
    "bound": lambda s: s.rows.compute_root().bound(x, -4, 80),
    "bound_extent": lambda s: s.rows.compute_at(s.out, y).bound_extent(y, 4).unroll(y),
    "bound_storage": lambda s: s.rows.compute_at(s.out, y).bound_storage(y, 4),
    "hoist_storage": lambda s: s.rows.compute_at(s.out, x).hoist_storage(s.out, y),
    "hoist_storage_root": lambda s: s.rows.compute_at(s.out, y).hoist_storage_root(),
    "stack": lambda s: s.rows.compute_at(s.out, y).store_in(hl.MemoryType.Stack),
    "heap": lambda s: s.rows.compute_at(s.out, x).store_in(hl.MemoryType.Heap),
    "registers": lambda s: s.rows.compute_at(s.out, x).store_in(hl.MemoryType.Register).unroll(y),
    "in_": lambda s: (s.rows.compute_root(), s.rows.in_(s.out).compute_at(s.out, y).vectorize(x, 4)),
    "in_ of an input": lambda s: s.src.in_().compute_root(),
    "clone_in": lambda s: s.rows.clone_in(s.out).compute_at(s.out, y),
    "specialize": lambda s: (s.out.specialize(s.src.width() > 8).vectorize(x, 8), s.rows.compute_at(s.out, y)),
    "never_partition": lambda s: s.out.never_partition_all().vectorize(x, 8),
    "always_partition": lambda s: s.out.always_partition([x]),
    "hints": lambda s: (s.rows.compute_at(s.out, y).async_(), s.out.prefetch(s.src, y, y, 2)),
}
ROW_SUMS = {
    "inline under vectors": lambda s: s.out.vectorize(y, 4),
    "vectorized rows": lambda s: s.total.compute_root().update().reorder(y, s.r.x).vectorize(y, 4, Tail.GuardWithIf),
    "parallel rows": lambda s: s.total.compute_root().update().parallel(y),
    "unrolled RVar": lambda s: s.total.compute_at(s.out, y).update().unroll(s.r.x, 4),
    "atomic vectors": lambda s: s.total.compute_root().update().atomic().vectorize(s.r.x, 8),
    "rfactor lanes": lambda s: (
        s.total.compute_root().update().split(s.r.x, ro, ri, 8).rfactor(ri, u).compute_root().update().vectorize(u)
    ),
    "rfactor chunks": lambda s: (
        s.total.compute_root().update().split(s.r.x, ro, ri, 8).rfactor(ro, u).compute_root().update().parallel(u)
    ),
}
HISTOGRAM = {
    "serial": lambda s: s.count.compute_root(),
    "fused RVars": lambda s: s.count.compute_root().update().fuse(s.r.x, s.r.y, ro),
    "swapped RVars": lambda s: s.count.compute_root().update().reorder(s.r.y, s.r.x),
    "atomic threads": lambda s: s.count.compute_root().update().atomic().parallel(s.r.y),
    "atomic vectors": lambda s: s.count.compute_root().update().atomic().vectorize(s.r.x, 8),
    "rfactor": lambda s: s.count.compute_root().update().rfactor(s.r.y, u).compute_root().update().parallel(u),
}
SCHEDULES = [
    pytest.param(subject, schedule, id=f"{subject.__name__}, {name}")
    for subject, table in ((Stencil, STENCIL), (RowSums, ROW_SUMS), (Histogram, HISTOGRAM))
    for name, schedule in table.items()
]


@pytest.mark.parametrize(("subject", "schedule"), SCHEDULES)
def test_result_is_unchanged(subject, schedule):
    pipeline = subject()
    schedule(pipeline)
    pipeline.check()


@pytest.mark.parametrize("update", [False, True], ids=["pure", "update"])
@pytest.mark.parametrize("vectorized", [False, True], ids=["scalar", "vector"])
@pytest.mark.parametrize("tail", list(Tail.__members__))
def test_tail(tail, vectorized, update):
    f, out = hl.Func("f"), hl.Func("out")
    f[x] = x * 3
    if update:
        f[x] += x + 1
    out[x] = f[x]
    stage = f.compute_root().update() if update else f.compute_root()
    if update and tail == "ShiftInwards":
        with pytest.raises(hl.HalideError, match=r"ShiftInwards|shift"):
            stage.split(x, xo, xi, 8, Tail.ShiftInwards)
            out.compile_jit()
        return
    stage.split(x, xo, xi, 8, getattr(Tail, tail))
    if vectorized:
        stage.vectorize(xi)
    for width in (1, 7, 8, 19):
        assert_array_equal(run(out, width), np.arange(width) * (3 + update) + update, f"width {width}")


@pytest.mark.parametrize("lanes", [2, 8])
@pytest.mark.parametrize("tail", ["Auto", "GuardWithIf", "ShiftInwards", "RoundUp", "Predicate"])
def test_vectors_narrower_than_a_register(tail, lanes):
    a = noise(500)
    src, f, out = bind(a), hl.Func("f"), hl.Func("out")
    f[x, c] = src[2 * x + c] - 3 * src[x / 8] + x % 3
    out[x, c] = f[x + 5, c] + f[x / 2, 1 - c]
    f.compute_root().bound(c, 0, 2).reorder(c, x).unroll(c).vectorize(x, lanes, getattr(Tail, tail))
    out.vectorize(x, lanes)
    at, channel = np.arange(220), np.arange(2)[:, None]
    want = a[2 * at + channel] - 3 * a[at // 8] + at % 3
    for width in (8, 16, 27, 96, 203):
        assert_array_equal(run(out, width, 2), want[:, 5 : width + 5] + want[::-1, at[:width] // 2], f"width {width}")


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
@pytest.mark.parametrize("place", ["root", "row"])
def test_lookup_in_a_small_table(place, dtype):
    values, indices = noise((3, 256), dtype), noise((3, 75), np.uint8, high=256)
    table, out = hl.Func("table"), hl.Func("out")
    table[x, y] = bind(values)[x, y]
    out[x, y] = table[hl.i32(bind(indices)[x, y]), y]
    out.bound(y, 0, 3).vectorize(x, 16, Tail.GuardWithIf)
    table.compute_root() if place == "root" else table.compute_at(out, y)
    assert_array_equal(run(out, 75, 3), np.take_along_axis(values, indices.astype(int), axis=1))


def test_resampling_in_two_narrow_widths():
    a, scale = noise(200, np.float32), hl.Param(hl.Float(32), "scale", 0.75)
    f, out = hl.Func("f"), hl.Func("out")
    resampled = bind(a)[hl.clamp(hl.i32(x * scale), 0, 199)]
    f[x] = resampled
    out[x] = resampled + f[x]
    out.split(x, xo, xi, 32).vectorize(xi, 4)
    f.compute_at(out, xo).vectorize(x, 2)
    assert_array_equal(run(out, 200), 2 * a[np.arange(200) * 3 // 4])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(("width", "divisor", "limit"), [(512, 3, 500), (128, 1, 70)])
def test_long_vector_whose_later_offsets_are_irregular(width, divisor, limit, dtype):
    a, more, out = noise(600, dtype), hl.Param(hl.UInt(8), "more", 5), hl.Func("out")
    out[x] = bind(a)[hl.min(x / divisor, hl.i32(more) + limit)]
    out.bound(x, 0, width).vectorize(x)
    assert_array_equal(run(out, width), a[np.minimum(np.arange(width) // divisor, limit + 5)])


@pytest.mark.parametrize("limit", [-(2**31), 50, 2**31 - 10])
@pytest.mark.parametrize("shift", [-21, 21])
def test_narrow_vectors_under_a_distant_limit(shift, limit):
    out, at = hl.Func("out"), np.arange(200)
    out[x] = hl.min(x / 4 * 4 + hl.Param(hl.Int(32), "shift", shift), hl.Param(hl.Int(32), "limit", limit)) + x % 4
    out.vectorize(x, 4, Tail.RoundUp).output_buffer().dim(0).set_min(0)
    assert_array_equal(run(out, 200), np.minimum(at // 4 * 4 + shift, limit) + at % 4)


@pytest.mark.parametrize(
    ("tail", "touched"),
    [("GuardWithIf", (0, 2)), ("Predicate", (0, 2)), ("ShiftInwards", (-5, 2)), ("RoundUp", (0, 7))],
)
def test_tail_decides_how_much_input_is_needed(tail, touched):
    src, f, out = hl.ImageParam(hl.Int(32), 1, "src"), hl.Func("f"), hl.Func("out")
    f[x] = src[x]
    out[x] = f[x]
    f.compute_root().split(x, xo, xi, 8, getattr(Tail, tail))
    out.infer_input_bounds([3])
    assert (src.get().dim(0).min(), src.get().dim(0).max()) == touched


class StoreLog(hl.JITUserContext):
    def __init__(self):
        super().__init__()
        self.stores = []

    def trace(self, event):
        if event.event == hl.TraceEventCode.Store:
            self.stores.append(tuple(event.coordinates))


def stores_of_rows(schedule):
    pipeline, log = Stencil(), StoreLog()
    schedule(pipeline)
    pipeline.rows.trace_stores()
    pipeline.out.realize([6, 4], params={pipeline.src: noise((4, 6), np.uint8)}, context=log)
    return log.stores


@pytest.mark.parametrize(
    ("name", "count"),
    [("root", 6 * 6), ("at each pixel", 6 * 4 * 3), ("at a LoopLevel", 6 * 4 * 3), ("sliding rows", 6 * 6)],
)
def test_placement_decides_how_often_a_value_is_computed(name, count):
    assert len(stores_of_rows(STENCIL[name])) == count


def test_loops_run_in_the_scheduled_order():
    stores = stores_of_rows(lambda s: s.rows.compute_root().split(x, xo, xi, 2).reorder(xi, y, xo))
    assert stores == [(2 * outer + inner, row) for outer in range(3) for row in range(-1, 5) for inner in range(2)]


ILLEGAL = {
    "unknown loop": (Stencil, lambda s: s.out.split(u, xo, xi, 4), "out"),
    "zero factor": (Stencil, lambda s: s.out.split(x, xo, xi, 0), "out"),
    "name in use": (Stencil, lambda s: s.out.split(x, y, xi, 4), "out"),
    "repeated in reorder": (Stencil, lambda s: s.out.reorder(x, x), "out"),
    "vector of unknown width": (Stencil, lambda s: s.out.vectorize(x), "out"),
    "unroll of unknown length": (Stencil, lambda s: s.out.unroll(y), "out"),
    "compute at no loop": (Stencil, lambda s: s.rows.compute_at(s.out, u), "rows"),
    "compute at itself": (Stencil, lambda s: s.rows.compute_at(s.rows, x), "rows"),
    "store inside compute": (Stencil, lambda s: s.rows.compute_at(s.out, y).store_at(s.out, x), "rows"),
    "store with no compute": (Stencil, lambda s: s.rows.store_root(), "rows"),
    "store across threads": (Stencil, lambda s: (s.out.parallel(y), s.rows.store_root().compute_at(s.out, x)), "rows"),
    "bound too small": (Stencil, lambda s: s.rows.compute_root().bound(x, 0, 4), "rows"),
    "storage too small": (Stencil, lambda s: s.rows.compute_at(s.out, y).bound_storage(y, 2), "rows"),
    "fold too small": (Stencil, lambda s: s.rows.store_root().compute_at(s.out, y).fold_storage(y, 2), "rows"),
    "output not covered": (Stencil, lambda s: s.out.split(x, xo, xi, 8, Tail.RoundUp), "out"),
    "racing scatter": (Histogram, lambda s: s.count.compute_root().update().parallel(s.r.y), "count"),
    "racing sum": (RowSums, lambda s: s.total.compute_root().update().vectorize(s.r.x, 4), "total"),
    "rounded RVar": (RowSums, lambda s: s.total.update().split(s.r.x, ro, ri, 4, Tail.RoundUp), "total"),
    "no such update": (RowSums, lambda s: s.total.update(1), "total"),
}


@pytest.mark.parametrize(("subject", "schedule", "culprit"), ILLEGAL.values(), ids=ILLEGAL)
def test_illegal_schedule_is_refused_by_name(subject, schedule, culprit):
    pipeline = subject()
    with pytest.raises(hl.HalideError, match=rf"\b{culprit}\b") as refusal:
        schedule(pipeline)
        pipeline.check()
    assert "internal" not in str(refusal.value).lower()


def test_an_update_that_does_not_commute_keeps_its_order():
    f, r = hl.Func("horner"), hl.RDom([(0, 3), (0, 3)], "r")
    f[x] = 0
    f[x] = f[x] * 2 + r.x - r.y * f[x]
    for directive in (lambda s: s.reorder(r.y, r.x), lambda s: s.rfactor(r.x, u), lambda s: s.atomic().parallel(r.y)):
        with pytest.raises(hl.HalideError, match="horner"):
            directive(f.update())


@pytest.mark.parametrize(
    ("where", "is_safe"),
    [
        (lambda r: r < 5, True),
        (lambda r: r <= 5, False),
        (lambda r: r > 4, True),
        (lambda r: r >= 4, False),
        (lambda r: hl.Expr(4) >= r, True),
        (lambda r: r != 5, False),
    ],
)
def test_a_where_can_rule_out_a_race(where, is_safe):
    f, r = hl.Func(), hl.RDom([(0, 10)])
    r.where(where(r.x))
    f[x] = x
    f[r] = f[r + 5]
    if is_safe:
        serial = np.array(f.realize([15]))
        f.update().parallel(r.x)
        assert_array_equal(f.realize([15]), serial)
    else:
        with pytest.raises(hl.HalideError, match="race"):
            f.update().parallel(r.x)


@pytest.mark.parametrize("shift", [-21, 0, 21])
@pytest.mark.parametrize(
    "combine", [lambda a, b: a, hl.min, hl.max, lambda a, b: hl.select(a > 0, a, b), lambda a, b: a / 2 * 2 + b % 2]
)
def test_a_parameter_at_its_types_limit_bounds_no_loop_wrongly(shift, combine):
    parameters = [hl.Param(hl.Int(32), name) for name in "ab"]
    limit, r, at = combine(*parameters), hl.RDom([(-50, 200)]), np.arange(-50, 150) + shift
    below, out = hl.Func("below"), hl.Func("out")
    r.where(r.x + shift < limit)
    below[x] = 0
    below[r.x] = 1
    out[x] = below[x], hl.min(hl.likely(x + shift), limit), hl.max(hl.likely(x + shift), limit)
    below.compute_root()
    results = [hl.Buffer(hl.Int(32), [200]) for _ in range(3)]
    for result in results:
        result.set_min([-50])
    for value in (-(2**31), 5 - 2**31, 7, 2**31 - 5, 2**31 - 1):
        for parameter in parameters:
            parameter.set(value)
        out.realize(results)
        assert_array_equal(results, [at < value, np.minimum(at, value), np.maximum(at, value)])
