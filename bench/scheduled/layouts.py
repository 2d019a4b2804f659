"""Specializations, interleaved channels and tiles in registers. `s` is the side of a typical image."""

from types import ModuleType

import numpy as np

from .program import Program, func, lanes, noise, variables


def _tint(hl: ModuleType, s: int, is_packed: bool) -> Program:
    """One pipeline for both layouts of RGB, which skips the mixing if its amount is zero."""
    x, y, c = variables(hl, "x y c")
    src, amount = hl.ImageParam(hl.UInt(8), 3, "src"), hl.Param(hl.UInt(8), "amount")
    grey = (hl.u16(src[x, y, 0]) * 77 + hl.u16(src[x, y, 1]) * 150 + hl.u16(src[x, y, 2]) * 29 + 128) >> 8
    mixed = (src[x, y, c] * (256 - hl.u16(amount)) + grey * amount) >> 8
    out = func(hl, "out", (x, y, c), hl.select(amount == 0, src[x, y, c], hl.u8(mixed)))
    buffers = src, out.output_buffer()
    for buffer in buffers:
        buffer.dim(0).set_stride(hl.Expr())
        buffer.dim(2).set_bounds(0, 3)
    out.bound(c, 0, 3).reorder(c, x, y).unroll(c).vectorize(x, lanes(hl, hl.UInt(8))).parallel(y, 16)
    packed = [(buffer.dim(0).stride() == 3) & (buffer.dim(2).stride() == 1) for buffer in buffers]
    out.specialize(packed[0] & packed[1]).specialize(amount == 0)
    out.specialize((src.dim(0).stride() == 1) & (buffers[1].dim(0).stride() == 1)).specialize(amount == 0)
    array = noise("u1", 256, s, s, 3).transpose(2, 0, 1) if is_packed else noise("u1", 256, 3, s, s)
    return Program([(src, array), (amount, 100)], out, np.empty_like(array))


def tint_packed(hl: ModuleType, s: int) -> Program:
    return _tint(hl, s, True)


def tint_planar(hl: ModuleType, s: int) -> Program:
    return _tint(hl, s, False)


def composite(hl: ModuleType, s: int) -> Program:
    """One RGBA image over another."""
    c, x, y = variables(hl, "c x y")
    front, back = (hl.ImageParam(hl.UInt(8), 3, name) for name in ("front", "back"))
    out = func(hl, "out", (c, x, y), hl.lerp(back[c, x, y], front[c, x, y], front[3, x, y]))
    for buffer in (front, back, out.output_buffer()):
        buffer.dim(0).set_bounds(0, 4)
        buffer.dim(1).set_stride(4)
    out.bound(c, 0, 4).unroll(c).vectorize(x, lanes(hl, hl.UInt(8))).parallel(y, 16)
    array = noise("u1", 256, s, s, 4)
    return Program([(front, array), (back, array[::-1].copy())], out, np.empty_like(array))


def product(hl: ModuleType, s: int) -> Program:
    """A matrix product with a tile of sums in registers."""
    x, y, xi, yi = variables(hl, "x y xi yi")
    a, b = (hl.ImageParam(hl.Float(32), 2, name) for name in "ab")
    r, sums = hl.RDom([(0, a.width())]), hl.Func("sums")
    sums[x, y] += a[r, y] * b[x, r]
    out, width = func(hl, "out", (x, y), sums[x, y]), lanes(hl, hl.Float(32))
    out.tile(x, y, xi, yi, 3 * width, 4).vectorize(xi, width).unroll(xi).unroll(yi)
    out.reorder(xi, yi, y, x).parallel(x)
    sums.compute_at(out, y).vectorize(x, width).unroll(x).unroll(y)
    sums.update().reorder(x, y, r.x).vectorize(x, width).unroll(x).unroll(y).unroll(r.x, 2)
    array = noise("f", 1, s * 3 // 16, s * 3 // 16)
    return Program([(a, array), (b, array.T.copy())], out, np.empty_like(array), 1e-2)


def disparity(hl: ModuleType, s: int) -> Program:
    """For each pixel, the shift of least cost over 5 x 5, in tiles whose costs stay in the cache."""
    x, y, d, xi, yi = variables(hl, "x y d xi yi")
    left, right = (hl.ImageParam(hl.UInt(8), 2, name) for name in ("left", "right"))
    gap = func(hl, "gap", (x, y, d), hl.u16(hl.absd(left[x, y], right[x + d, y])))
    window, shifts = hl.RDom([(0, 5)]), hl.RDom([(0, 16)])
    down = func(hl, "down", (x, y, d), hl.sum(gap[x, y + window, d]))
    cost = func(hl, "cost", (x, y, d), sum((down[x + i, y, d] for i in range(1, 5)), down[x, y, d]))
    best = func(hl, "best", (x, y), (hl.u16(65535), hl.u8(0)))
    is_less = cost[x, y, shifts] < best[x, y][0]
    best[x, y] = hl.min(cost[x, y, shifts], best[x, y][0]), hl.select(is_less, hl.u8(shifts), best[x, y][1])
    out, width = func(hl, "out", (x, y), best[x, y][1]), lanes(hl, hl.UInt(16))
    out.tile(x, y, xi, yi, 8 * width, 8).vectorize(xi, width).parallel(y)
    best.compute_at(out, x).vectorize(x, width).update().reorder(x, y, shifts.x).vectorize(x, width)
    down.compute_at(best, y).vectorize(x, width)
    side = s // 2
    images = [noise("u1", 256, side + 4, side + more) for more in (4, 20)]
    return Program(list(zip((left, right), images, strict=True)), out, np.empty((side, side), "u1"))


ALL = [tint_packed, tint_planar, composite, product, disparity]
