"""The twelve further pipelines as array programs. Under PyTorch they use its own operators wherever it has one."""

import functools
import itertools
from collections.abc import Callable

from .constants import BRUSH, COSINE, DECAY, EPSILON, FALLOFF, PATCH, SEARCH, SINE, STRONG_EDGE, WEAK_EDGE, YUV
from .references import Array, Namespace, TorchOps, _filter, _lerp, _pad2, astype


def _shifted(a: Array, margin: int, dx: int = 0, dy: int = 0) -> Array:
    """What lies inside a margin, moved by at most that much."""
    return a[..., margin + dy : a.shape[-2] - margin + dy, margin + dx : a.shape[-1] - margin + dx]


def _over_squares(combine: Callable[[Array, Array], Array], a: Array, side: int) -> Array:
    """Reduces each square that fits."""
    a = functools.reduce(combine, (a[i : a.shape[0] - side + 1 + i] for i in range(side)))
    return functools.reduce(combine, (a[:, i : a.shape[1] - side + 1 + i] for i in range(side)))


def demosaic(xp: Namespace, src: Array) -> Array:
    (h, w), raw = src.shape, astype(src, xp.int16)
    for axis, n in enumerate(src.shape):
        raw = xp.take(raw, n - 1 - abs(n - 1 - abs(xp.arange(-1, n + 1))), axis)
    at = functools.partial(_shifted, raw, 1)
    across, down = (at(-1, 0) + at(1, 0) + 1) >> 1, (at(0, -1) + at(0, 1) + 1) >> 1
    corners = (at(-1, -1) + at(1, -1) + at(-1, 1) + at(1, 1) + 2) >> 2
    even_x, even_y = xp.arange(w) % 2 == 0, xp.arange(h)[:, None] % 2 == 0
    along_edge = xp.where(abs(at(-1, 0) - at(1, 0)) < abs(at(0, -1) - at(0, 1)), across, down)
    red = xp.where(even_y, xp.where(even_x, at(), across), xp.where(even_x, down, corners))
    blue = xp.where(even_y, xp.where(even_x, corners, down), xp.where(even_x, across, at()))
    return xp.stack([astype(plane, xp.uint8) for plane in (red, xp.where(even_x != even_y, at(), along_edge), blue)])


def canny(xp: Namespace, src: Array) -> Array:
    taps, smooth, slope = (1, 4, 6, 4, 1), (1, 2, 1), (-1, 0, 1)
    soft = _filter(_filter(astype(_pad2(xp, src, 5, 5), xp.int32), -1, taps), -2, taps) >> 8
    dx, dy = _filter(_filter(soft, -1, slope), -2, smooth), _filter(_filter(soft, -2, slope), -1, smooth)
    wide, tall = abs(dx), abs(dy)
    size = functools.partial(_shifted, wide + tall, 1)
    wide, tall = _shifted(wide, 1), _shifted(tall, 1)

    def rival(i: int, j: int) -> Array:
        return xp.maximum(size(i, j), size(-i, -j))

    diagonal = xp.where(_shifted(dx, 1) * _shifted(dy, 1) > 0, rival(1, 1), rival(1, -1))
    highest = xp.where(5 * tall < 2 * wide, rival(1, 0), xp.where(5 * wide < 2 * tall, rival(0, 1), diagonal))
    ridge = size() * (size() >= highest)
    is_edge = (_shifted(ridge, 1) >= WEAK_EDGE) & _over_squares(xp.logical_or, ridge >= STRONG_EDGE, 3)
    return astype(is_edge, xp.uint8) * 255


def rms_norm(xp: Namespace, src: Array, weight: Array) -> Array:
    if isinstance(xp, TorchOps):
        return xp.nn.functional.rms_norm(src, weight.shape, weight, EPSILON)
    return src * (1 / xp.sqrt(xp.einsum("yx,yx->y", src, src) / src.shape[1] + EPSILON))[:, None] * weight


def affine_warp(xp: Namespace, src: Array) -> Array:
    _, h, w = src.shape
    x, y = astype(xp.arange(w), xp.float32) - w / 2, astype(xp.arange(h), xp.float32)[:, None] - h / 2
    if isinstance(xp, TorchOps):
        grid = xp.stack([(2 * COSINE * x + 1) / w - 2 * SINE / w * y, (2 * SINE * x + 1) / h + 2 * COSINE / h * y], -1)
        return xp.nn.functional.grid_sample(src[None], grid[None], align_corners=False)[0]
    u, v = COSINE * x + (w / 2 - SINE * y), SINE * x + (h / 2 + COSINE * y)
    i, j = xp.floor(u), xp.floor(v)
    padded = xp.pad(src, ((0, 0), (2, 2), (2, 2))).reshape(len(src), -1)
    corner = astype(xp.clip(j + 2, 0, h + 2), xp.int32) * (w + 4) + astype(xp.clip(i + 2, 0, w + 2), xp.int32)
    rows = (_lerp(xp.take(padded, at, 1), xp.take(padded, at + 1, 1), u - i) for at in (corner, corner + w + 4))
    return _lerp(*rows, v - j)


def recursive_blur(xp: Namespace, src: Array) -> Array:
    lerp = xp.lerp if isinstance(xp, TorchOps) else _lerp

    def sweep(lines: Array) -> list[Array]:
        return list(itertools.accumulate(lines, lambda previous, line: lerp(line, previous, DECAY)))[::-1]

    for _ in range(2):
        src = xp.stack(sweep(sweep(xp.moveaxis(src, 1, 0))), -1)
    return src


def nonlocal_means(xp: Namespace, src: Array) -> Array:
    padded, side = _pad2(xp, src, PATCH + SEARCH, PATCH + SEARCH), 2 * PATCH + 1
    total = mass = 0
    for dx, dy in itertools.product(range(-SEARCH, SEARCH + 1), repeat=2):
        other = _shifted(padded, SEARCH, dx, dy)
        gap = xp.square(_shifted(padded, SEARCH) - other).sum(0)
        if isinstance(xp, TorchOps):
            distance = xp.nn.functional.avg_pool2d(gap[None], side, 1, divisor_override=1)
        else:
            distance = _over_squares(xp.add, gap, side)
        weight = xp.exp(distance * FALLOFF)
        total, mass = total + weight * _shifted(other, PATCH), mass + weight
    return total / mass


def conv_layer(xp: Namespace, src: Array, filters: Array, bias: Array) -> Array:
    if isinstance(xp, TorchOps):
        return xp.nn.functional.conv2d(src, filters, bias).relu_()
    windows = xp.stack([_shifted(src, 1, dx, dy) for dy in (-1, 0, 1) for dx in (-1, 0, 1)], 2)
    n, channels, taps, h, w = windows.shape
    product = filters.reshape(len(bias), -1) @ windows.reshape(n, channels * taps, h * w)
    return xp.maximum(product + bias[:, None], 0).reshape(n, len(bias), h, w)


def morphology(xp: Namespace, src: Array) -> Array:
    image = _pad2(xp, src, 4 * (BRUSH // 2), 4 * (BRUSH // 2))
    if isinstance(xp, TorchOps):
        dilate = functools.partial(xp.nn.functional.max_pool2d, kernel_size=BRUSH, stride=1)
        return -dilate(-dilate(dilate(-dilate(-image[None]))))[0]
    for extreme in (xp.minimum, xp.maximum, xp.maximum, xp.minimum):
        image = _over_squares(extreme, image, BRUSH)
    return image


def transpose(xp: Namespace, src: Array) -> Array:
    return src.T.contiguous() if isinstance(xp, TorchOps) else src.T.copy()


def rgb_to_yuv(xp: Namespace, src: Array) -> Array:
    red, green, blue = (astype(src[..., c], xp.int32) for c in range(3))
    planes = [(r * red + g * green + b * blue + (128 + 256 * offset)) >> 8 for r, g, b, offset in YUV]
    return xp.stack([astype(plane, xp.uint8) for plane in planes])


def column_stats(xp: Namespace, src: Array) -> Array:
    if isinstance(xp, TorchOps):
        return xp.stack([*src.aminmax(dim=0), *xp.std_mean(src, 0, correction=0)[::-1]])
    return xp.stack([src.min(0), src.max(0), src.mean(0), src.std(0)])


def small_matmuls(xp: Namespace, a: Array, b: Array) -> Array:
    return a @ b
