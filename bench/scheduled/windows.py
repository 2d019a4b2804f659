"""Stencils with sliding windows and tiles. `s` is the side of a typical image."""

from types import ModuleType

import numpy as np

from .program import Expr, Program, func, lanes, noise, variables


def blur_16(hl: ModuleType, s: int) -> Program:
    """The window slides down a strip, and is filled a vector at a time."""
    x, y, yi = variables(hl, "x y yi")
    src = hl.ImageParam(hl.UInt(16), 2, "src")
    rows = func(hl, "rows", (x, y), (src[x, y] + src[x + 1, y] + src[x + 2, y]) / 3)
    out = func(hl, "out", (x, y), (rows[x, y] + rows[x, y + 1] + rows[x, y + 2]) / 3)
    width = lanes(hl, hl.UInt(16))
    out.split(y, y, yi, 32).parallel(y).vectorize(x, width)
    rows.store_at(out, y).compute_at(out, x).vectorize(x, width)
    return Program([(src, noise("u2", 4096, s + 2, s + 2))], out, np.empty((s, s), "u2"))


def binomial_tiles(hl: ModuleType, s: int) -> Program:
    """Fixed point, in tiles that each slide."""
    x, y, xo, yo = variables(hl, "x y xo yo")
    src = hl.ImageParam(hl.UInt(8), 2, "src")
    wide = func(hl, "wide", (x, y), hl.u16(hl.BoundaryConditions.repeat_edge(src)[x, y]))

    def taps(v: list[Expr]) -> Expr:
        return v[0] + v[4] + (v[1] + v[3]) * 4 + v[2] * 6

    rows = func(hl, "rows", (x, y), taps([wide[x + i, y] for i in range(-2, 3)]))
    out = func(hl, "out", (x, y), hl.u8((taps([rows[x, y + i] for i in range(-2, 3)]) + 128) >> 8))
    width = lanes(hl, hl.UInt(8))
    out.tile(x, y, xo, yo, x, y, 8 * width, 64).vectorize(x, width).parallel(yo)
    rows.store_at(out, xo).compute_at(out, y).fold_storage(y, 8).vectorize(x, width)
    return Program([(src, noise("u1", 256, s, s))], out, np.empty((s, s), "u1"))


def chain_16(hl: ModuleType, s: int) -> Program:
    """Six 3 x 5 stencils, all sliding within one strip."""
    x, y, yi = variables(hl, "x y yi")
    src = hl.ImageParam(hl.UInt(16), 2, "src")
    stages = [hl.BoundaryConditions.repeat_edge(src)]
    for k in range(6):
        terms = [stages[-1][x + i, y + j] * ((i + 3) * (j + 2) + k) for j in (-1, 0, 1) for i in range(-2, 3)]
        stages.append(func(hl, f"stage{k}", (x, y), sum(terms[1:], terms[0])))
    out, width = stages[-1], lanes(hl, hl.UInt(16))
    out.split(y, y, yi, 64).parallel(y).vectorize(x, width)
    for f in stages[:-1]:
        f.store_at(out, y).compute_at(out, yi).vectorize(f.args()[0], width)
    return Program([(src, noise("u2", 65536, s, s))], out, np.empty((s, s), "u2"))


def edges_8(hl: ModuleType, s: int) -> Program:
    """A median of nine and a Sobel filter, with the saturating and averaging operations of fixed point."""
    x, y, yi = variables(hl, "x y yi")
    src = hl.ImageParam(hl.UInt(8), 2, "src")

    def middle(a: Expr, b: Expr, c: Expr) -> Expr:
        return hl.max(hl.min(hl.max(a, b), c), hl.min(a, b))

    column = [src[x, y + i] for i in range(3)]
    low, mid, high = (func(hl, f.__name__, (x, y), f(*column)) for f in (hl.min, middle, hl.max))
    pairs = ((hl.max, low), (middle, mid), (hl.min, high))
    median = func(hl, "median", (x, y), middle(*(f(*(g[x + i, y] for i in range(3))) for f, g in pairs)))
    across = hl.u16(median[x, y]) + 2 * hl.u16(median[x + 1, y]) + median[x + 2, y]
    down = hl.u16(median[x, y]) + 2 * hl.u16(median[x, y + 1]) + median[x, y + 2]
    rows, columns = func(hl, "rows", (x, y), across), func(hl, "columns", (x, y), down)
    size = hl.u8_sat(hl.absd(rows[x, y], rows[x, y + 2]) + hl.absd(columns[x, y], columns[x + 2, y]))
    mixed = hl.u8((hl.u16(size) + median[x + 1, y + 1] + 1) / 2)
    out = func(hl, "out", (x, y), hl.u8_sat(hl.u16(mixed) + src[x + 2, y + 2]))
    width = lanes(hl, hl.UInt(8))
    out.split(y, y, yi, 32).parallel(y).vectorize(x, width)
    median.store_at(out, y).compute_at(out, yi).vectorize(x, width)
    return Program([(src, noise("u1", 256, s + 4, s + 4))], out, np.empty((s, s), "u1"))


def develop_raw(hl: ModuleType, s: int) -> Program:
    """A 10-bit Bayer mosaic to 8-bit planes: quarter planes, interpolation, a colour matrix and a tone curve."""
    x, y, c, i, xi, yi, yo = variables(hl, "x y c i xi yi yo")
    src, gamma = hl.ImageParam(hl.UInt(16), 2, "src"), hl.Param(hl.Float(32), "gamma")
    raw = func(hl, "raw", (x, y), src[x + 8, y + 8])
    ceiling = hl.max(raw[x - 2, y], raw[x + 2, y], raw[x, y - 2], raw[x, y + 2])
    clean = func(hl, "clean", (x, y), hl.min(raw[x, y], ceiling))
    quad = func(hl, "quad", (x, y, c), hl.mux(c, [clean[2 * x + k % 2, 2 * y + k // 2] for k in range(4)]))

    def mean(a: Expr, b: Expr) -> Expr:
        return hl.u16((hl.u32(a) + b + 1) / 2)

    def along_edge(left: Expr, right: Expr, up: Expr, down: Expr) -> Expr:
        return hl.select(hl.absd(left, right) < hl.absd(up, down), mean(left, right), mean(up, down))

    def at(k: int, dx: int = 0, dy: int = 0) -> Expr:
        return quad[x + dx, y + dy, k]

    def woven(name: str, cells: list[Expr]) -> Expr:
        f = [func(hl, f"{name}{k}", (x, y), cell)[x / 2, y / 2] for k, cell in enumerate(cells)]
        return hl.select(y % 2 == 0, hl.select(x % 2 == 0, f[0], f[1]), hl.select(x % 2 == 0, f[2], f[3]))

    red = [
        at(0),
        mean(at(0), at(0, 1)),
        mean(at(0), at(0, 0, 1)),
        along_edge(at(0), at(0, 1, 1), at(0, 1), at(0, 0, 1)),
    ]
    green = [along_edge(at(1, -1), at(1), at(2, 0, -1), at(2)), at(1), at(2)]
    green.append(along_edge(at(2), at(2, 1), at(1), at(1, 0, 1)))
    blue = [along_edge(at(3, -1, -1), at(3), at(3, -1), at(3, 0, -1)), mean(at(3, 0, -1), at(3))]
    blue += [mean(at(3, -1), at(3)), at(3)]
    rgb = func(
        hl, "rgb", (x, y, c), hl.select(c == 0, woven("red", red), c == 1, woven("green", green), woven("blue", blue))
    )
    r, g, b = (hl.i32(hl.i16(rgb[x, y, k])) for k in range(3))
    matrix = ((410, -118, -36), (-52, 372, -64), (9, -141, 388))
    balanced = func(hl, "balanced", (x, y, c), hl.mux(c, [hl.i16((r * u + g * v + b * w) / 256) for u, v, w in matrix]))
    curve = func(hl, "curve", (i,), hl.u8(hl.pow(i / 1023.0, 1.0 / gamma) * 255.0 + 0.5))
    out = func(hl, "out", (x, y, c), curve[hl.clamp(balanced[x, y, c], 0, 1023)])

    width = lanes(hl, hl.UInt(16))
    curve.compute_root()
    out.bound(c, 0, 3).bound(x, 0, (src.width() - 16) / 64 * 64).bound(y, 0, (src.height() - 16) / 32 * 32)
    out.split(y, yo, y, 32).tile(x, y, xi, yi, 2 * width, 2, hl.TailStrategy.RoundUp).reorder(c, xi, yi, x, y, yo)
    out.vectorize(xi).unroll(yi).unroll(c).parallel(yo)
    rgb.compute_at(out, x).reorder(c, x, y).unroll(c).unroll(y).unroll(x, 2).vectorize(x)
    quad.store_at(out, yo).compute_at(out, y).fold_storage(y, 4).reorder(c, x, y).unroll(c).vectorize(x, width)
    clean.store_at(out, yo).compute_at(out, y).fold_storage(y, 8).vectorize(x, width)
    return Program([(src, noise("u2", 1024, s + 16, s + 16)), (gamma, 2.2)], out, np.empty((3, s, s), "u1"), 1)


def recursive_rows(hl: ModuleType, s: int) -> Program:
    """A recursive filter down strips of columns, which are transposed in blocks, twice."""
    x, y, xo, yo, xi, yi = variables(hl, "x y xo yo xi yi")
    src, decay = hl.ImageParam(hl.Float(32), 2, "src"), hl.Param(hl.Float(32), "decay")
    image, width = src, lanes(hl, hl.Float(32))
    for turn, height in enumerate((src.height(), src.width())):
        r, columns = hl.RDom([(1, height - 1)]), hl.Func(f"columns{turn}")
        columns[x, y] = hl.undef(hl.Float(32))
        columns[x, 0] = image[x, 0]
        columns[x, r] = hl.lerp(image[x, r], columns[x, r - 1], decay)
        columns[x, height - 1 - r] = hl.lerp(columns[x, height - 1 - r], columns[x, height - r], decay)
        image = func(hl, f"turned{turn}", (x, y), columns[y, x])
        image.compute_root().tile(x, y, xo, yo, xi, yi, width, 2 * width).vectorize(xi).unroll(yi).parallel(yo)
        columns.compute_at(image, yo).update(0).vectorize(x, width)
        for step in (1, 2):
            columns.update(step).reorder(x, r.x).vectorize(x, width).unroll(x)
    return Program([(src, noise("f", 1, s, s)), (decay, 0.8)], image, np.empty((s, s), "f"), 1e-4)


ALL = [blur_16, binomial_tiles, chain_16, edges_8, develop_raw, recursive_rows]
