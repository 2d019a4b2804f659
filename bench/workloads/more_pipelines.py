"""Twelve pipelines of other kinds, which have no hand schedules. Each takes the module, `halgo` or `halide`."""

from types import ModuleType

from .constants import BRUSH, COSINE, DECAY, EPSILON, FALLOFF, PATCH, SEARCH, SINE, STRONG_EDGE, WEAK_EDGE, YUV
from .pipelines import Built, Expr, Func, _vars, _weighted


def demosaic(hl: ModuleType) -> Built:
    x, y, c = _vars(hl, "x y c")
    src = hl.ImageParam(hl.UInt(8), 2, "src")
    raw, out = hl.Func("raw"), hl.Func("demosaic")
    raw[x, y] = hl.i16(hl.BoundaryConditions.mirror_interior(src)[x, y])
    across = (raw[x - 1, y] + raw[x + 1, y] + 1) / 2
    down = (raw[x, y - 1] + raw[x, y + 1] + 1) / 2
    corners = (raw[x - 1, y - 1] + raw[x + 1, y - 1] + raw[x - 1, y + 1] + raw[x + 1, y + 1] + 2) / 4
    is_flat_across = hl.absd(raw[x - 1, y], raw[x + 1, y]) < hl.absd(raw[x, y - 1], raw[x, y + 1])
    even_x, even_y = x % 2 == 0, y % 2 == 0
    red, green, blue = hl.Func("red"), hl.Func("green"), hl.Func("blue")
    red[x, y] = hl.select(even_x & even_y, raw[x, y], even_y, across, even_x, down, corners)
    green[x, y] = hl.select((x + y) % 2 == 1, raw[x, y], is_flat_across, across, down)
    blue[x, y] = hl.select(even_x & even_y, corners, even_y, down, even_x, across, raw[x, y])
    out[x, y, c] = hl.u8(hl.mux(c, [red[x, y], green[x, y], blue[x, y]]))
    return [src], out


def canny(hl: ModuleType) -> Built:
    x, y = _vars(hl, "x y")
    src = hl.ImageParam(hl.UInt(8), 2, "src")
    edge = hl.BoundaryConditions.repeat_edge(src)
    rows, soft, dx, dy, size, ridge, out = map(hl.Func, ("rows", "soft", "dx", "dy", "size", "ridge", "canny"))
    rows[x, y] = _weighted([hl.i32(edge[x + d, y]) for d in range(-2, 3)], (1, 4, 6, 4, 1))
    soft[x, y] = _weighted([rows[x, y + d] for d in range(-2, 3)], (1, 4, 6, 4, 1)) / 256
    dx[x, y] = _weighted([soft[x + 1, y + d] - soft[x - 1, y + d] for d in (-1, 0, 1)], (1, 2, 1))
    dy[x, y] = _weighted([soft[x + d, y + 1] - soft[x + d, y - 1] for d in (-1, 0, 1)], (1, 2, 1))
    wide, tall = hl.i32(hl.abs(dx[x, y])), hl.i32(hl.abs(dy[x, y]))
    size[x, y] = wide + tall

    def rival(i: int, j: int) -> Expr:
        return hl.max(size[x + i, y + j], size[x - i, y - j])

    diagonal = hl.select(dx[x, y] * dy[x, y] > 0, rival(1, 1), rival(1, -1))
    highest = hl.select(5 * tall < 2 * wide, rival(1, 0), 5 * wide < 2 * tall, rival(0, 1), diagonal)
    ridge[x, y] = hl.select(size[x, y] >= highest, size[x, y], 0)
    near = hl.RDom([(-1, 3), (-1, 3)])
    is_edge = (ridge[x, y] >= WEAK_EDGE) & (hl.maximum(ridge[x + near.x, y + near.y]) >= STRONG_EDGE)
    out[x, y] = hl.u8(hl.select(is_edge, 255, 0))
    return [src], out


def rms_norm(hl: ModuleType) -> Built:
    x, y = _vars(hl, "x y")
    src, weight = hl.ImageParam(hl.Float(32), 2, "src"), hl.ImageParam(hl.Float(32), 1, "weight")
    r = hl.RDom([(0, src.width())])
    scale, out = hl.Func("scale"), hl.Func("rms_norm")
    scale[y] = 1.0 / hl.sqrt(hl.sum(src[r, y] * src[r, y]) / src.width() + EPSILON)
    out[x, y] = src[x, y] * scale[y] * weight[x]
    return [src, weight], out


def affine_warp(hl: ModuleType) -> Built:
    x, y, c = _vars(hl, "x y c")
    src = hl.ImageParam(hl.Float(32), 3, "src")
    padded, out = hl.BoundaryConditions.constant_exterior(src, 0.0), hl.Func("affine_warp")
    mid_x, mid_y = src.width() * 0.5, src.height() * 0.5
    u = COSINE * (x - mid_x) - SINE * (y - mid_y) + mid_x
    v = SINE * (x - mid_x) + COSINE * (y - mid_y) + mid_y
    i, j = hl.i32(hl.floor(u)), hl.i32(hl.floor(v))
    top, bottom = (hl.lerp(padded[i, row, c], padded[i + 1, row, c], u - i) for row in (j, j + 1))
    out[x, y, c] = hl.lerp(top, bottom, v - j)
    return [src], out


def recursive_blur(hl: ModuleType) -> Built:
    x, y, c = _vars(hl, "x y c")
    src = hl.ImageParam(hl.Float(32), 3, "src")

    def blur_columns_and_transpose(image: Func, height: Expr, name: str) -> Func:
        blurred, transposed, r = hl.Func(f"{name}_columns"), hl.Func(name), hl.RDom([(1, height - 1)])
        blurred[x, y, c] = image[x, y, c]
        blurred[x, r, c] = hl.lerp(blurred[x, r, c], blurred[x, r - 1, c], DECAY)
        up = height - 1 - r
        blurred[x, up, c] = hl.lerp(blurred[x, up, c], blurred[x, up + 1, c], DECAY)
        transposed[x, y, c] = blurred[y, x, c]
        return transposed

    half = blur_columns_and_transpose(src, src.height(), "half")
    return [src], blur_columns_and_transpose(half, src.width(), "recursive_blur")


def nonlocal_means(hl: ModuleType) -> Built:
    x, y, c, dx, dy = _vars(hl, "x y c dx dy")
    src = hl.ImageParam(hl.Float(32), 3, "src")
    edge = hl.BoundaryConditions.repeat_edge(src)
    gap, columns, weight, total, mass, out = map(hl.Func, ("gap", "columns", "weight", "total", "mass", "denoised"))
    channel, patch = hl.RDom([(0, 3)]), hl.RDom([(-PATCH, 2 * PATCH + 1)])
    search = hl.RDom([(-SEARCH, 2 * SEARCH + 1)] * 2)
    difference = edge[x, y, channel] - edge[x + dx, y + dy, channel]
    gap[x, y, dx, dy] = hl.sum(difference * difference)
    columns[x, y, dx, dy] = hl.sum(gap[x, y + patch, dx, dy])
    weight[x, y, dx, dy] = hl.exp(hl.sum(columns[x + patch, y, dx, dy]) * FALLOFF)
    total[x, y, c] = hl.sum(weight[x, y, search.x, search.y] * edge[x + search.x, y + search.y, c])
    mass[x, y] = hl.sum(weight[x, y, search.x, search.y])
    out[x, y, c] = total[x, y, c] / mass[x, y]
    return [src], out


def conv_layer(hl: ModuleType) -> Built:
    x, y, c, n = _vars(hl, "x y c n")
    src, filters = hl.ImageParam(hl.Float(32), 4, "src"), hl.ImageParam(hl.Float(32), 4, "filters")
    bias = hl.ImageParam(hl.Float(32), 1, "bias")
    r = hl.RDom([(0, 3), (0, 3), (0, src.dim(2).extent())])
    conv, out = hl.Func("conv"), hl.Func("conv_layer")
    conv[x, y, c, n] = bias[c]
    conv[x, y, c, n] += filters[r.x, r.y, r.z, c] * src[x + r.x, y + r.y, r.z, n]
    out[x, y, c, n] = hl.max(conv[x, y, c, n], 0.0)
    return [src, filters, bias], out


def morphology(hl: ModuleType) -> Built:
    x, y = _vars(hl, "x y")
    src = hl.ImageParam(hl.Float(32), 2, "src")
    image, r = hl.BoundaryConditions.repeat_edge(src), hl.RDom([(-(BRUSH // 2), BRUSH)])
    for step, extreme in enumerate((hl.minimum, hl.maximum, hl.maximum, hl.minimum)):
        columns, square = hl.Func(f"columns{step}"), hl.Func(f"square{step}")
        columns[x, y] = extreme(image[x, y + r])
        square[x, y] = extreme(columns[x + r, y])
        image = square
    return [src], image


def transpose(hl: ModuleType) -> Built:
    x, y = _vars(hl, "x y")
    src, out = hl.ImageParam(hl.Float(32), 2, "src"), hl.Func("transpose")
    out[x, y] = src[y, x]
    return [src], out


def rgb_to_yuv(hl: ModuleType) -> Built:
    x, y, c = _vars(hl, "x y c")
    src, out = hl.ImageParam(hl.UInt(8), 3, "src"), hl.Func("rgb_to_yuv")
    rgb = [hl.i32(src[k, x, y]) for k in range(3)]
    out[x, y, c] = hl.u8(hl.mux(c, [((_weighted(rgb, row) + 128) >> 8) + offset for *row, offset in YUV]))
    return [src], out


def column_stats(hl: ModuleType) -> Built:
    x, k = _vars(hl, "x k")
    src = hl.ImageParam(hl.Float(32), 2, "src")
    r = hl.RDom([(0, src.height())])
    low, high, mean, deviation, out = map(hl.Func, ("low", "high", "mean", "deviation", "column_stats"))
    low[x], high[x] = hl.minimum(src[x, r]), hl.maximum(src[x, r])
    mean[x] = hl.sum(src[x, r]) / src.height()
    gap = src[x, r] - mean[x]
    deviation[x] = hl.sqrt(hl.sum(gap * gap) / src.height())
    out[x, k] = hl.mux(k, [low[x], high[x], mean[x], deviation[x]])
    return [src], out


def small_matmuls(hl: ModuleType) -> Built:
    x, y, n = _vars(hl, "x y n")
    a, b = hl.ImageParam(hl.Float(32), 3, "a"), hl.ImageParam(hl.Float(32), 3, "b")
    k, out = hl.RDom([(0, a.width())]), hl.Func("small_matmuls")
    out[x, y, n] = hl.sum(a[k, y, n] * b[x, k, n])
    return [a, b], out
