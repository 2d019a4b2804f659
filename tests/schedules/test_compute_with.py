"""compute_with joins loops, keeps results and refuses what Halide refuses."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import Tail, bind, loop_nest, noise, run, stores_of, variables

x, y, c, xo, xi, yo, yi, u, v = variables()
Align = hl.LoopAlignStrategy
IMAGE = noise((40, 50))


def siblings():
    """f, g and k read p, and out needs a different region of each."""
    p, f, g, k, out = hl.funcs("p f g k out")
    src = bind(IMAGE)
    p[x, y] = src[x + 3, y + 3] * 2
    f[x, y] = p[x, y] + p[x, y + 1]
    g[x, y] = p[x + 1, y] - 1
    k[x, y] = p[x, y] * 3
    out[x, y] = f[x - 1, y + 1] + g[x + 2, y - 1] * g[x + 3, y + 2] + k[x, y - 3]
    for func in (f, g, k):
        func.compute_root()
    return SimpleNamespace(p=p, f=f, g=g, k=k, out=out, src=src)


def expected(width, height):
    def p(dx, dy):
        return IMAGE[3 + dy :, 3 + dx :][:height, :width] * 2

    return p(-1, 1) + p(-1, 2) + (p(3, -1) - 1) * (p(4, 2) - 1) + p(0, -3) * 3


def each(s, schedule, level, align=Align.Auto):
    for func in (s.f, s.g, s.k):
        schedule(func)
    s.g.compute_with(s.f, level, align)
    s.k.compute_with(s.f, level, align)


def in_tiles(func):
    return func.gpu_tile(x, y, xo, yo, xi, yi, 8, 4, Tail.GuardWithIf)


def inside_strips(s):
    s.out.split(y, yo, yi, 4, Tail.GuardWithIf)
    each(s, lambda func: func.store_at(s.out, yo).compute_at(s.out, yi), x)


CPU = {
    "rows": lambda s: each(s, lambda func: func.vectorize(x, 4, Tail.GuardWithIf), y),
    "points": lambda s: each(s, lambda func: func, x),
    "aligned ends": lambda s: (each(s, lambda func: func, x, Align.AlignEnd), s.p.compute_at(s.f, x)),
    "lanes": lambda s: each(s, lambda func: func.split(x, xo, xi, 4, Tail.GuardWithIf).vectorize(xi), xi),
    "parallel strips": lambda s: (each(s, lambda func: func.parallel(y, 4), y), s.p.compute_at(s.f, y)),
    "sliding producer": lambda s: (each(s, lambda func: func, y), s.p.store_root().compute_at(s.f, y)),
    "sliding members": inside_strips,
    "chain": lambda s: (s.g.compute_with(s.f, y), s.k.compute_with(s.g, x), s.p.compute_at(s.f, y)),
    "specialized parent": lambda s: (
        s.f.specialize(s.out.output_buffer().width() > 8).vectorize(x, 8),
        each(s, lambda func: func, y),
        s.p.compute_at(s.f, y),
    ),
}
CUDA = {
    "threads": lambda s: each(s, in_tiles, xi),
    "blocks": lambda s: (each(s, in_tiles, xo), s.p.compute_at(s.f, xo).gpu_threads(x, y)),
    "rows of blocks": lambda s: each(s, in_tiles, yo),
}


@pytest.mark.parametrize(
    "name", [*CPU, *(pytest.param(name, marks=pytest.mark.cuda) for name in CUDA)], ids=lambda name: name
)
def test_results_are_kept(name):
    s = siblings()
    (CPU | CUDA)[name](s)
    assert "fused." in loop_nest(s.out)
    for size in [(19, 13), (5, 1)]:
        assert_array_equal(run(s.out, *size), expected(*size))


def test_a_producer_in_a_shared_loop_serves_all():
    s = siblings()
    each(s, lambda func: func, y)
    s.p.store_root().compute_at(s.f, y)
    assert loop_nest(s.out).startswith(
        """\
store p:
  produce f:
    produce g:
      produce k:
        for fused.y:
          produce p:
            for y:
              for x:
                p(...) = ...
          consume p:
            for x:
              f(...) = ...
            for x:
              g(...) = ...
            for x:
              k(...) = ...
"""
    )
    stored = stores_of(s.out, [6, 9], s.p)
    assert len(stored) == len(set(stored))


def test_a_finished_stage_asks_nothing_more_of_a_shared_producer():
    p, short, long, out = hl.funcs("p short long out")
    p[x] = x
    short[x], long[x] = p[3 * x], p[-x]
    out[x] = short[x] + long[x] + long[x + 6]
    long.compute_root().compute_with(short.compute_root(), x)
    p.compute_at(short, x)
    stored = [at for _, at in stores_of(out, [4], p)]
    assert (min(stored), max(stored)) == (-9, 9)
    assert run(out, 4).tolist() == [-6, -5, -4, -3]


def test_shared_blocks_are_one_kernel(tmp_path):
    s = siblings()
    CUDA["blocks"](s)
    s.out.compile_to_lowered_stmt(str(tmp_path / "out.stmt"), [s.src], target=hl.Target("host-cuda"))
    assert (tmp_path / "out.stmt").read_text().count("kernel<CUDA>") == 1


@pytest.mark.parametrize(
    ("align", "order"),
    [
        (Align.Auto, "g0 g1 f2 g2 f3 g3"),
        (Align.AlignStart, "f2 g0 f3 g1 g2 g3"),
        ([(x, Align.AlignEnd)], "g0 g1 f2 g2 f3 g3"),
    ],
)
def test_alignment_orders_the_stores(align, order):
    f, g, out = hl.funcs("f g out")
    f[x], g[x] = x, -x
    out[x] = f[x + 2] + g[x] + g[x + 2]
    f.compute_root().trace_stores()
    g.compute_root().trace_stores().compute_with(hl.LoopLevel(f, x), align)
    copy = pickle.loads(pickle.dumps(out))
    assert " ".join(f"{name}{at}" for name, at in stores_of(copy, [2])) == order


def test_updates_and_outputs_share_loops():
    src, r = bind(IMAGE), hl.RDom([(0, 50)], "r")
    total, top = hl.funcs("total top")
    total[y], top[y] = 0, 0
    total[y] += src[r, y]
    top[y] = hl.max(top[y], src[r, y])
    top.update().compute_with(total.update(), r)
    pipeline = hl.Pipeline([total, top])
    assert "for fused.r in [0, 49]:\n        total(...) = ...\n        top(...) = ..." in loop_nest(pipeline)
    sums, tops = np.zeros(40, np.int32), np.zeros(17, np.int32)
    pipeline.realize([hl.Buffer(sums), hl.Buffer(tops)])
    assert_array_equal(sums, IMAGE.sum(1))
    assert_array_equal(tops, IMAGE.max(1)[:17])


ILLEGAL = {
    "dependency between": lambda s: s.f.compute_with(s.p.compute_root(), y),
    "scheduled inline": lambda s: s.g.compute_inline().compute_with(s.f, y),
    "compute levels": lambda s: s.g.compute_at(s.out, y).compute_with(s.f, y),
    "for types of dim": lambda s: s.g.parallel(y).compute_with(s.f, y),
    "# of fused dims": lambda s: s.g.reorder(y, x).compute_with(s.f, y),
    "names of dim": lambda s: s.g.rename(y, yo).compute_with(s.f, x),
    "cannot find xo": lambda s: s.g.compute_with(s.f, xo),
    "cyclic dependencies": lambda s: (s.g.compute_with(s.f, x), s.f.compute_with(s.g, x)),
    "invalid location": lambda s: (each(s, lambda func: func, y), s.p.compute_at(s.g, y)),
}


@pytest.mark.parametrize("phrase", ILLEGAL)
def test_illegal_pairs_are_refused(phrase):
    s = siblings()
    ILLEGAL[phrase](s)
    with pytest.raises(hl.HalideError, match=phrase):
        s.out.realize([4, 4])


def test_crossed_stages_are_refused():
    f, g = hl.funcs("f g")
    for func in (f, g):
        func[x] = x
        func[x] += 1
    g.compute_with(f.update(), x)
    g.update().compute_with(f, x)
    with pytest.raises(hl.HalideError, match="stage order"):
        hl.Pipeline([f, g]).realize([4])


def test_updates_over_different_regions_share_a_loop():
    a, b, out = hl.funcs("a b out")
    a[x, y], b[x, y] = x + y, x - y
    a[x, y] += 100
    b[x, y] *= 3
    out[x, y] = a[x, y] + b[x + 5, y - 7]
    b.compute_root().update().compute_with(a.compute_root().update(), y)
    j, i = np.mgrid[:9, :11]
    assert_array_equal(run(out, 11, 9), i + j + 100 + 3 * (i + 5 - (j - 7)))


def test_only_one_side_is_tiled():
    base, a, b, out = hl.funcs("base a b out")
    base[x, y] = x * 7 + y
    a[x, y], b[x, y] = base[x, y] + 1, base[x, y] * 2
    out[x, y] = a[x, y] - b[x, y]
    for func in a, b:
        func.compute_root().bound(x, 0, 40).bound(y, 0, 24)
    b.compute_with(a.tile(x, y, xi, yi, 8, 4), y)
    base.compute_at(a, y)
    j, i = np.mgrid[:24, :40]
    assert_array_equal(run(out, 40, 24), 1 - (i * 7 + j))
