"""Traces and loop nests are those of the halide wheel."""

import pytest

import halgo as hl
from support import loop_nest, variables

x, y, c, xo, xi, yo, yi, *_ = variables()


def test_events_have_halides_order_and_parents():
    f, g = hl.funcs("f g")
    f[x] = x
    g[x] = (f[x + 1], hl.f32(x))
    f.compute_root().add_trace_tag("note")
    events = []
    for func in (f, g):
        func.trace_loads().trace_stores().trace_realizations()
    g.jit_handlers().custom_trace = lambda context, event: events.append((event.parent_id, str(event)))
    g.realize([1])
    assert events == [
        (0, "Begin pipeline g.0()"),
        (1, 'Tag f.0() tag = "func_type_and_dim: 1 0 32 1 1 1 1"'),
        (1, 'Tag g.0() tag = "func_type_and_dim: 2 0 32 1 2 32 1 1 0 1"'),
        (1, 'Tag f.0() tag = "note"'),
        (1, "Begin realization g.0(0, 1)"),
        (1, "Begin realization f.0(1, 1)"),
        (6, "Produce f.0(1, 1)"),
        (7, "Store f.0(1) = 1"),
        (7, "End produce f.0(1, 1)"),
        (6, "Consume f.0(1, 1)"),
        (5, "Produce g.0(0, 1)"),
        (10, "Load f.0(1) = 1"),
        (11, "Store g.0(0) = 1"),
        (11, "Store g.1(0) = 0.000000"),
        (11, "End produce g.0(0, 1)"),
        (10, "End consume f.0(1, 1)"),
        (6, "End realization f.0(1, 1)"),
        (5, "End realization g.0(0, 1)"),
        (1, "End pipeline g.0()"),
    ]


def scheduled(api):
    x, y, xo, xi, yo, yi = map(api.Var, ["x", "y", "xo", "xi", "yo", "yi"])
    rows, total, out, r = api.Func("rows"), api.Func("total"), api.Func("out"), api.RDom([(0, 5)], "r")
    rows[x, y] = x * y
    total[x, y] = 0
    total[x, y] += rows[x + r, y]
    out[x, y] = total[x, y]
    out.tile(x, y, xo, yo, xi, yi, 4, 2).parallel(yo).unroll(xi)
    rows.compute_at(out, yi)
    return out


def test_the_loop_nest_is_the_wheels(capfd):
    scheduled(pytest.importorskip("halide")).print_loop_nest()
    assert loop_nest(scheduled(hl)).split() == "".join(capfd.readouterr()).split()
