"""Runs small programs, written as a Halide user would, with halgo and with the halide wheel."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo

halide = pytest.importorskip("halide")

PIXELS = np.random.default_rng(0).integers(0, 256, (9, 11), np.uint8)
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


@program
def boundary_conditions(hl, image, x, y):
    conditions, inner = hl.BoundaryConditions, [(2, 5), (hl.Expr(), hl.Expr())]
    extended = [
        conditions.constant_exterior(image, 7),
        conditions.repeat_edge(image),
        conditions.repeat_image(f=image),
        conditions.mirror_image(hl.Func(image), [hl.Range(1, 4), hl.Range(0, 9)]),
        conditions.mirror_interior(f=hl.Func(image), bounds=inner),
    ]
    out = hl.Func()
    out[x, y] = tuple(f[3 * x - 9, y] for f in extended)
    return out.realize([11, 9])


@program
def implicit_vars(hl, image, x, y):
    doubled, out = hl.Func(hl.i32(image[hl._]) * 2), hl.Func()
    out[x, hl._] = doubled[x, hl._] + hl.lambda_func(x, x * x)[hl._0]
    return [out.realize([11, 9])]


@program
def accumulation_defines_the_start(hl, image, x, y):
    r = hl.RDom([(0, 3)])
    total, difference, product, quotient, out = hl.funcs("total difference product quotient out")
    total[x] += hl.i32(image[x, r])
    difference[x] -= hl.f32(image[x, r])
    product[x] *= r + x
    quotient[x] /= 2.0
    out[x] = (total[x], difference[x], product[x], quotient[x])
    return out.realize([11])


@program
def histogram_with_a_predicate(hl, image, x, y):
    r, counts = hl.RDom(image), hl.Func()
    r.where(r.x > r.y)
    counts[x] = 0
    counts[hl.i32(image[r.x, r.y]) // 32] += 1
    return [counts.realize([8])]


@program
def tuples_and_inline_reductions(hl, image, x, y):
    r = hl.RDom([(0, image.width())])
    best, out = hl.Func(), hl.Func()
    best[y] = hl.argmax(image[r, y])
    chosen = hl.select(y % 2 == 0, best[y], (hl.sum(r * y), hl.minimum(image[r, y])))
    out[y] = (*chosen, hl.mux(y, [best[y][0], 5, 6]))
    return out.realize([9])


@program
def sequence_classes_are_tuples(hl, image, x, y):
    class Pair:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return (image[x, 0], hl.Expr(x))[index]

    out = hl.Func()
    out[x] = Pair()
    return out.realize([11])


@program
def wrappers_and_late_loop_levels(hl, image, x, y):
    xo, yo, xi, yi = hl.vars("xo yo xi yi")
    level, source = hl.LoopLevel(), hl.ImageParam(hl.UInt(8), 2)
    source.set(image)
    wide, out = hl.Func(), hl.Func()
    wide[x, y] = hl.u16(source[x, y]) * 3
    out[x, y] = wide[x, y] + wide[x + 1, y]
    wide.compute_at(level).store_in(hl.MemoryType.Stack).reorder_storage(y, x)
    wide.in_(out).compute_at(out, yi)
    source.in_().compute_root()
    out.tile(x, y, xo, yo, xi, yi, 4, 2, hl.TailStrategy.GuardWithIf).vectorize(xi).parallel(yo)
    level.set(hl.LoopLevel(out, xo))
    return [out.realize([10, 9])]


@program
def parameters_and_specializations(hl, image, x, y):
    gain, flip, out = hl.Param(hl.Float(32), "gain", 0.5), hl.Param(hl.Bool(), "flip", True), hl.Func()
    out[x, y] = hl.u8_sat(image[hl.select(flip, 10 - x, x), y] * gain)
    out.specialize(flip).vectorize(x, 4)
    first = out.realize([11, 9])
    flip.set(False)
    gain.set(2)
    return [first, out.realize([11, 9])]


@program
def several_outputs(hl, image, x, y):
    row, count = hl.Func(), hl.Func()
    row[x] = hl.widening_mul(image[x, 0], image[x, 1])
    count[x] = hl.popcount(row[x])
    return hl.Pipeline([row, count]).realize([11])


@pytest.mark.parametrize("run", PROGRAMS)
def test_results_are_equal(run):
    theirs, ours = (run(hl, hl.Buffer(PIXELS), *hl.vars("x y")) for hl in (halide, halgo))
    for expected, actual in zip(theirs, ours, strict=True):
        assert_array_equal(np.asarray(actual), np.asarray(expected), strict=True)
