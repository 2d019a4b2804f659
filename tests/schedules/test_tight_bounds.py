"""An input that holds just what a pipeline reads is enough."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import bind, noise, run, variables

x, y, c, xo, xi, yo, yi, u, v = variables()

PERMUTATIONS = {
    "mirrored in blocks": lambda i: i // 8 * 16 + 7 - i,
    "mirrored about a remainder": lambda i: i - 2 * (i % 4) + 3,
    "blocks reversed": lambda i: i + 28 - i // 4 * 8,
}


@pytest.mark.parametrize("index", PERMUTATIONS.values(), ids=PERMUTATIONS)
def test_butterfly_reads_only_its_own_range(index):
    a = noise(32)
    out = hl.Func()
    out[x] = bind(a)[index(x)]
    assert_array_equal(run(out, 32), a[index(np.arange(32))])


def test_reinterpreted_integer_keeps_its_bounds():
    a = noise(8)
    out = hl.Func()
    out[x] = bind(a)[hl.i32(hl.reinterpret(hl.UInt(32), x))]
    assert_array_equal(run(out, 8), a)


def test_rounding_up_in_a_guarded_tile_adds_less_than_one_vector():
    src, first, second, out = hl.ImageParam(hl.Int(32), 1), hl.Func(), hl.Func(), hl.Func()
    first[x] = src[x]
    second[x] = first[20 - x] + first[22 - x]
    out[x] = second[x // 2] + second[x // 2 + 2]
    out.split(x, xo, xi, 8, hl.TailStrategy.GuardWithIf)
    first.compute_at(out, xo).vectorize(x, 4, hl.TailStrategy.RoundUp)
    out.infer_input_bounds([32])
    assert src.get().dim(0).min() == 3
    assert 22 <= src.get().dim(0).max() <= 22 + 3


def test_a_guards_limit_does_not_hold_outside_the_guard():
    """The producer runs for every lane of a split that is mostly guarded off, and its storage must allow for that."""
    x, y, xo, xi, a, b, c, d = hl.vars("x y xo xi a b c d")
    r, table, picked, out = hl.RDom([(2, 7)]), hl.Func(), hl.Func(), hl.Func()
    table[x, y] = x + y
    picked[x, y] = table[x % 4, y + 3]
    picked[x, 7] = table[r, 2 * x - r]
    out[x, y] = picked[x, -2]
    out.split(x, xo, xi, 16).reorder(xo, y, xi).tile(xo, y, a, b, c, d, 2, 2, hl.TailStrategy.GuardWithIf)
    table.compute_at(out, b).trace_stores().trace_realizations()
    context, events = hl.JITUserContext(), []
    context.handlers.custom_trace = lambda _, event: events.append((event.event, list(event.coordinates)))
    got = hl.Buffer(hl.Int(32), [1, 1])
    got.set_min([17, 0])
    out.realize(got, context=context)
    assert got[17, 0] == 2
    stores = 0
    for kind, coordinates in events:
        if kind == hl.TraceEventCode.BeginRealization:
            _, _, top, height = coordinates
        elif kind == hl.TraceEventCode.Store:
            stores += 1
            assert top <= coordinates[1] < top + height
    assert stores > 0


@pytest.mark.parametrize("rows", [52, 500])
def test_a_split_of_an_rfactor_with_a_tail_reads_only_the_input(rows):
    @hl.jit(shape=lambda src: src.shape)
    def less_total(src):
        r, total, chunk = hl.RDom([(0, src.width()), (0, src.height())]), hl.Func("total"), hl.Var("chunk")
        total[()] += src[r.x, r.y]
        parts = total.compute_root().update().split(r.y, r.y, hl.RVar("row"), 8).rfactor(r.y, chunk).compute_root()
        parts.update().split(chunk, hl.Var(), hl.Var(), 4, hl.TailStrategy.GuardWithIf)
        return hl.lambda_func(x, y, src[x, y] - total[()])

    assert_array_equal(less_total(np.ones((rows, 6), np.int32)), 1 - rows * 6)
