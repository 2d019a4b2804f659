"""Reductions, scans and scatters. `s` is the side of a typical image."""

from types import ModuleType

import numpy as np

from .program import Program, func, lanes, noise, variables


def denoise(hl: ModuleType, s: int) -> Program:
    """Non-local means, whose patch distances are made again in each tile for each shift."""
    x, y, c, dx, dy, xi, yi = variables(hl, "x y c dx dy xi yi")
    src = hl.ImageParam(hl.Float(32), 3, "src")
    edge, colours = hl.BoundaryConditions.repeat_edge(src), hl.RDom([(0, 3)])
    patch, search = hl.RDom([(-2, 5)]), hl.RDom([(-2, 5), (-2, 5)])
    gap = func(hl, "gap", (x, y, dx, dy), hl.sum(hl.pow(edge[x, y, colours] - edge[x + dx, y + dy, colours], 2)))
    down = func(hl, "down", (x, y, dx, dy), hl.sum(gap[x, y + patch, dx, dy]))
    weight = func(hl, "weight", (x, y, dx, dy), hl.fast_exp(hl.sum(down[x + patch, y, dx, dy]) * -2.0))
    sums, near = hl.Func("sums"), edge[x + search.x, y + search.y, hl.min(c, 2)]
    sums[x, y, c] += weight[x, y, search.x, search.y] * hl.select(c < 3, near, 1.0)
    out, width = func(hl, "out", (x, y, c), sums[x, y, c] / sums[x, y, 3]), lanes(hl, hl.Float(32))
    out.bound(c, 0, 3).reorder(c, x, y).tile(x, y, xi, yi, 2 * width, 8).vectorize(xi, width).parallel(y)
    sums.compute_at(out, x).reorder(c, x, y).bound(c, 0, 4).unroll(c).vectorize(x, width)
    sums.update().reorder(c, x, y, search.x, search.y).unroll(c).vectorize(x, width)
    for f in (gap, down):
        f.compute_at(out, x).vectorize(x, width)
    weight.compute_at(sums, x).vectorize(x, width)
    shape = 3, s // 4, s // 4
    return Program([(src, noise("f", 1, *shape))], out, np.empty(shape, "f"), 1e-3)


def dilate_disc(hl: ModuleType, s: int) -> Program:
    """The maximum over a disc, from maxima over columns whose heights are powers of two."""
    radius, levels = 12, 5
    x, y, t, xo = variables(hl, "x y t xo")
    src = hl.ImageParam(hl.Float(32), 2, "src")
    tall = func(hl, "tall", (x, y, t), hl.BoundaryConditions.repeat_edge(src)[x, y])
    r = hl.RDom([(-radius, src.height() + radius), (1, levels - 1)])
    tall[x, r.x, r.y] = hl.max(tall[x, r.x, r.y - 1], tall[x, r.x + hl.clamp(1 << (r.y - 1), 0, radius), r.y - 1])
    reach = func(hl, "reach", (t,), hl.i32(hl.sqrt(hl.max(radius * radius - t * t, 0))))
    level = func(hl, "level", (t,), hl.i32(hl.floor(hl.log(2 * t + 1.5) / hl.log(2.0))))
    dx = hl.RDom([(-radius, 2 * radius + 1)])
    half = hl.clamp(reach[dx], 0, radius)
    k = hl.clamp(level[half], 0, levels - 1)
    below = hl.clamp(half + 1 - (1 << k), -radius, radius)
    out = func(hl, "out", (x, y), hl.maximum(hl.max(tall[x + dx, y - half, k], tall[x + dx, y + below, k])))
    width = lanes(hl, hl.Float(32))
    reach.compute_root()
    level.compute_root()
    out.split(x, xo, x, 128).reorder(x, y, xo).vectorize(x, width).parallel(xo)
    tall.compute_at(out, xo).vectorize(x, width).update().reorder(x, r.x, r.y).vectorize(x, width)
    return Program([(src, noise("f", 1, s // 2, s // 2))], out, np.empty((s // 2, s // 2), "f"))


def equalize_colour(hl: ModuleType, s: int) -> Program:
    """A histogram for each row, their running sum, and a gain for each pixel's luminance."""
    x, y, c, i = variables(hl, "x y c i")
    src = hl.ImageParam(hl.UInt(8), 3, "src")
    luma = func(hl, "luma", (x, y), 0.25 * src[x, y, 0] + 0.625 * src[x, y, 1] + 0.125 * src[x, y, 2])
    across, down, bins = hl.RDom([(0, src.width())]), hl.RDom([(0, src.height())]), hl.RDom([(1, 255)])
    rows, counts = func(hl, "rows", (i, y), 0), func(hl, "counts", (i,), 0)
    rows[hl.i32(hl.clamp(luma[across, y], 0, 255)), y] += 1
    counts[i] += rows[i, down]
    below = func(hl, "below", (i,), counts[0])
    below[bins.x] = below[bins.x - 1] + counts[bins.x]
    level = below[hl.u8(hl.clamp(luma[x, y], 0, 255))] * (255.0 / (src.width() * src.height()))
    out = func(hl, "out", (x, y, c), hl.u8(hl.clamp(src[x, y, c] + (level - luma[x, y]), 0, 255)))
    width, copy = lanes(hl, hl.Float(32)), rows.in_()
    copy.compute_root().vectorize(i, width).parallel(y, 4)
    rows.compute_at(copy, y).vectorize(i, width).update().unscheduled()
    luma.clone_in(rows).compute_at(copy, y).vectorize(x, width)
    counts.compute_root().vectorize(i, width).update().reorder(i, down.x).vectorize(i, width).unroll(i, 4)
    below.compute_root()
    out.bound(c, 0, 3).reorder(c, x, y).unroll(c).vectorize(x, 2 * width).parallel(y, 8)
    return Program([(src, noise("u1", 256, 3, s, s))], out, np.empty((3, s, s), "u1"), 1)


def quantized_layer(hl: ModuleType, s: int) -> Program:
    """A depthwise 3 x 3 filter on 8-bit features with the channels innermost, and the rescaling of its sums."""
    c, x, y, co, xo = variables(hl, "c x y co xo")
    src, taps = hl.ImageParam(hl.UInt(8), 3, "src"), hl.ImageParam(hl.Int(8), 3, "taps")
    factor, r, sums = hl.Param(hl.Int(32), "factor"), hl.RDom([(0, 3), (0, 3)]), hl.Func("sums")
    sums[c, x, y] += hl.i32(hl.i16(src[c, x + r.x, y + r.y]) - 128) * hl.i32(taps[c, r.x, r.y])
    scaled = hl.i32_sat((hl.i64(sums[c, x, y]) * factor + (1 << 30)) >> 31)
    out, width = func(hl, "out", (c, x, y), hl.u8_sat(((scaled + 64) >> 7) + 128)), lanes(hl, hl.Int(16))
    out.tile(c, x, co, xo, c, x, width, 4).vectorize(c).unroll(x).parallel(y)
    sums.compute_at(out, co).vectorize(c).unroll(x).update().reorder(c, x, r.x, r.y).vectorize(c).unroll(x).unroll(r.x)
    side, weights = s // 8, (noise("i2", 256, 3, 3, 64) - 128).astype("i1")
    arguments = [(src, noise("u1", 256, side + 2, side + 2, 64)), (taps, weights), (factor, 1_500_000_000)]
    return Program(arguments, out, np.empty((side, side, 64), "u1"))


def box_16(hl: ModuleType, s: int) -> Program:
    """Means over 7 x 7 with 32-bit sums, under a mirrored edge."""
    x, y, yi = variables(hl, "x y yi")
    src, r = hl.ImageParam(hl.UInt(16), 2, "src"), hl.RDom([(-3, 7)])
    edge = hl.BoundaryConditions.mirror_image(src)
    rows = func(hl, "rows", (x, y), hl.u16(hl.sum(hl.u32(edge[x + r, y])) / 7))
    out, width = func(hl, "out", (x, y), hl.u16(hl.sum(hl.u32(rows[x, y + r])) / 7)), lanes(hl, hl.UInt(16))
    out.split(y, y, yi, 64).parallel(y).vectorize(x, width)
    rows.store_at(out, y).compute_at(out, yi).vectorize(x, width)
    return Program([(src, noise("u2", 65536, s, s))], out, np.empty((s, s), "u2"))


ALL = [denoise, dilate_disc, equalize_colour, quantized_layer, box_16]
