"""Pyramids and other resampling. `s` is the side of a typical image."""

from types import ModuleType

import numpy as np

from .program import Func, Program, Var, func, lanes, noise, variables


def _halved(hl: ModuleType, f: Func, x: Var, y: Var, *rest: Var) -> Func:
    def at(g: Func, *place: Var) -> Func:
        return g[(*place, *rest)]

    column = [at(f, x, 2 * y + i) for i in range(-1, 3)]
    down = func(hl, f"{f.name()}_down", (x, y, *rest), (column[0] + column[3] + (column[1] + column[2]) * 3.0) / 8.0)
    row = [at(down, 2 * x + i, y) for i in range(-1, 3)]
    return func(hl, f"{f.name()}_half", (x, y, *rest), (row[0] + row[3] + (row[1] + row[2]) * 3.0) / 8.0)


def _doubled(hl: ModuleType, f: Func, x: Var, y: Var, *rest: Var) -> Func:
    left, right = (f[((x + i) / 2, y, *rest)] for i in (-1, 1))
    wide = func(hl, f"{f.name()}_wide", (x, y, *rest), hl.lerp(right, left, (x % 2 * 2 + 1) / 4.0))
    above, below = (wide[(x, (y + i) / 2, *rest)] for i in (-1, 1))
    return func(hl, f"{f.name()}_twice", (x, y, *rest), hl.lerp(below, above, (y % 2 * 2 + 1) / 4.0))


def laplacian_16(hl: ModuleType, s: int) -> Program:
    """Local contrast of 16-bit colour. The number of shades is an argument, and a table holds their curve."""
    depth, steps = 7, 256
    x, y, c, k, yo = variables(hl, "x y c k yo")
    src, count = hl.ImageParam(hl.UInt(16), 3, "src"), hl.Param(hl.Int(32), "count")
    colour = func(hl, "colour", (x, y, c), hl.BoundaryConditions.repeat_edge(src)[x, y, c] / 65535.0)
    grey = func(hl, "grey", (x, y), 0.25 * colour[x, y, 0] + 0.625 * colour[x, y, 1] + 0.125 * colour[x, y, 2])
    gap = hl.f32(x) / steps
    curve = func(hl, "curve", (x,), 0.125 * gap * hl.exp(-0.5 * gap * gap))
    place = hl.clamp(hl.i32(grey[x, y] * (count - 1) * steps), 0, (count - 1) * steps)
    shades, guide = [func(hl, "shades", (x, y, k), grey[x, y] + curve[place - steps * k])], [grey]
    for _ in range(1, depth):
        shades.append(_halved(hl, shades[-1], x, y, k))
        guide.append(_halved(hl, guide[-1], x, y))
    levels: list[Func] = []
    for j in reversed(range(depth)):
        shade = guide[j][x, y] * (count - 1)
        low = hl.clamp(hl.i32(shade), 0, count - 2)
        detail = shades[j]
        if levels:
            detail = func(hl, f"detail{j}", (x, y, k), detail[x, y, k] - _doubled(hl, shades[j + 1], x, y, k)[x, y, k])
        value = hl.lerp(detail[x, y, low], detail[x, y, low + 1], shade - low)
        levels.insert(
            0, func(hl, f"level{j}", (x, y), value + _doubled(hl, levels[0], x, y)[x, y] if levels else value)
        )
    gain = (levels[0][x, y] + 1 / 64) / (grey[x, y] + 1 / 64)
    out = func(hl, "out", (x, y, c), hl.u16(hl.clamp(hl.f32(src[x, y, c]) * gain, 0.0, 65535.0)))

    width = lanes(hl, hl.Float(32))
    curve.compute_root()
    grey.compute_root().parallel(y, 32).vectorize(x, width)
    out.reorder(c, x, y).split(y, yo, y, 64).parallel(yo).vectorize(x, width)
    levels[0].compute_at(out, y).vectorize(x, width)
    for j in range(1, depth):
        if j < 4:
            guide[j].compute_root().parallel(y, 16).vectorize(x, width)
            shades[j].compute_root().reorder_storage(x, k, y).reorder(k, y).parallel(y, 8).vectorize(x, width)
            levels[j].store_at(out, yo).compute_at(out, y).fold_storage(y, 4).vectorize(x, width)
        else:
            guide[j].compute_root()
            shades[j].compute_root().parallel(k)
            levels[j].compute_root()
    shape = 3, s // 2, s
    return Program([(src, noise("u2", 65536, *shape)), (count, 8)], out, np.empty(shape, "u2"), 40)


def fill_holes(hl: ModuleType, s: int) -> Program:
    """Spreads colour into transparent places, by pulling up a pyramid and pushing down it."""
    depth = 6
    x, y, c, xi, yi = variables(hl, "x y c xi yi")
    src = hl.ImageParam(hl.Float(32), 3, "src")
    edge = hl.BoundaryConditions.repeat_edge(src)
    pulled = [func(hl, "weighted", (x, y, c), hl.select(c < 3, edge[x, y, c], 1.0) * edge[x, y, 3])]
    for _ in range(1, depth):
        pulled.append(_halved(hl, pulled[-1], x, y, c))
    pushed = [pulled[-1]]
    for j in reversed(range(depth - 1)):
        coarse = _doubled(hl, pushed[-1], x, y, c)[x, y, c]
        pushed.append(func(hl, f"pushed{j}", (x, y, c), pulled[j][x, y, c] + (1.0 - pulled[j][x, y, 3]) * coarse))
    out = func(hl, "out", (x, y, c), pushed[-1][x, y, c] / pushed[-1][x, y, 3])

    width = lanes(hl, hl.Float(32))
    for f in pulled[1:]:
        f.compute_root().reorder(x, c, y).parallel(y, 4).vectorize(x, width)
    for f in pushed[1:-1]:
        f.compute_root().align_bounds(x, 2).reorder(x, c, y).parallel(y, 4).unroll(x, 2).vectorize(x, width)
    out.bound(c, 0, 3).reorder(c, x, y).unroll(c).tile(x, y, xi, yi, 2 * width, 32).vectorize(xi).parallel(y)
    out.reorder(c, xi, x, yi, y)
    return Program([(src, noise("f", 1, 4, s // 2, s // 2))], out, np.empty((3, s // 2, s // 2), "f"), 1e-4)


def resize_cubic(hl: ModuleType, s: int) -> Program:
    """Shrinks 8-bit planes by a factor that is an argument, with tables of weights."""
    x, y, c, k, xi, yi = variables(hl, "x y c k xi yi")
    src, scale = hl.ImageParam(hl.UInt(8), 3, "src"), hl.Param(hl.Float(32), "scale")
    source = func(hl, "source", (x, y, c), hl.f32(hl.BoundaryConditions.repeat_edge(src)[x, y, c]))
    r, centre = hl.RDom([(0, hl.i32(hl.ceil(4 * scale)))]), (x + 0.5) * scale - 0.5
    first = func(hl, "first", (x,), hl.i32(hl.ceil(centre - 2 * scale)))
    d = hl.abs((first[x] + k - centre) / scale)
    bell = hl.select(d < 1, (1.5 * d - 2.5) * d * d + 1, d < 2, ((2.5 - 0.5 * d) * d - 4) * d + 2, 0.0)
    raw = func(hl, "raw", (x, k), bell)
    weight = func(hl, "weight", (x, k), raw[x, k] / hl.sum(raw[x, r]))
    short = func(hl, "short", (x, y, c), hl.sum(weight[y, r] * source[x, first[y] + r, c]))
    small = func(hl, "small", (x, y, c), hl.sum(weight[x, r] * short[first[x] + r, y, c]))
    out = func(hl, "out", (x, y, c), hl.u8(hl.clamp(small[x, y, c] + 0.5, 0.0, 255.0)))

    width = lanes(hl, hl.Float(32))
    weight.compute_root().vectorize(x, width)
    out.tile(x, y, xi, yi, 8 * width, 8).vectorize(xi, width).parallel(y)
    short.compute_at(out, y).vectorize(x, width)
    side = s * 2 // 5
    return Program([(src, noise("u1", 256, 3, s, s)), (scale, 2.5)], out, np.empty((3, side, side), "u1"), 1)


ALL = [laplacian_16, fill_holes, resize_cubic]
