"""More everyday jobs, written before the scheduler was tuned for their kinds, and not timed until afterwards."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import halgo as hl

from .case import Case, c, edged, floats, func, n, over, pixels, x, y, z, zeroed

# Products and convolutions


def attention_scores(s: int) -> Case:
    """Each head's queries times its keys, scaled."""
    heads, tokens, features = s // 128 + 2, s // 8, 64
    scale = features**-0.5

    @hl.jit(shape=lambda queries, keys: (*queries.shape[:2], keys.shape[1]))
    def ours(queries: hl.ImageParam, keys: hl.ImageParam) -> hl.Func:
        d = over(queries.width())
        return func("scores", (x, y, n), hl.sum(queries[d, y, n] * keys[d, x, n]) * scale)

    def reference(queries: Tensor, keys: Tensor) -> Tensor:
        return torch.baddbmm(queries.new_empty(()), queries, keys.mT, beta=0, alpha=scale)

    return Case(ours, [floats(heads, tokens, features) - 0.5, floats(heads, tokens, features) - 0.5], reference)


def strided_stem(s: int) -> Case:
    """A ResNet's first layer: 7x7 with a stride of 2, from 3 channels to 64, with a bias and a ReLU."""
    side = min(224, s // 2)

    @hl.jit(shape=lambda a, k, bias: (a.shape[0], k.shape[0], a.shape[2] // 2, a.shape[3] // 2))
    def ours(a: hl.ImageParam, k: hl.ImageParam, bias: hl.ImageParam) -> hl.Func:
        r = over(7, 7, a.channels())
        total = hl.sum(zeroed(a)[2 * x + r.x - 3, 2 * y + r.y - 3, r.z, n] * k[r.x, r.y, r.z, c])
        return func("out", (x, y, c, n), hl.max(total + bias[c], 0.0))

    return Case(
        ours,
        [floats(s // 128 + 1, 3, side, side), floats(64, 3, 7, 7) - 0.5, floats(64)],
        lambda a, k, bias: F.conv2d(a, k, bias, stride=2, padding=3).relu_(),
    )


# All pairs


def gravity(s: int) -> Case:
    """The acceleration of each body by all the others. A body is a position and a mass."""
    softening = 0.01

    @hl.jit(shape=lambda bodies: (bodies.shape[0], 3))
    def ours(bodies: hl.ImageParam) -> hl.Func:
        other = over(bodies.height())
        apart = [bodies[k, other] - bodies[k, x] for k in range(3)]
        squared = sum(d * d for d in apart) + softening
        pull = bodies[3, other] / (squared * hl.sqrt(squared))
        total = hl.Func("total")
        total[x] = (0.0, 0.0, 0.0)
        total[x] = tuple(total[x][k] + apart[k] * pull for k in range(3))
        return func("out", (c, x), hl.mux(c, [total[x][k] for k in range(3)]))

    def reference(bodies: Tensor) -> Tensor:
        apart = [place - place[:, None] for place in bodies.T.contiguous()[:3]]
        squared = sum(d * d for d in apart) + softening
        pull = bodies[:, 3] * squared.rsqrt() / squared
        return torch.stack([(d * pull).sum(1) for d in apart], 1)

    return Case(ours, [floats(2 * s, 4)], reference)


# Matching


def template_match(s: int) -> Case:
    """The sum of squared differences from a 24x24 patch, at each place where that fits."""

    @hl.jit(shape=lambda a, patch: tuple(i - j + 1 for i, j in zip(a.shape, patch.shape, strict=True)))
    def ours(a: hl.ImageParam, patch: hl.ImageParam) -> hl.Func:
        r = hl.RDom(patch)
        return func("out", (x, y), hl.sum((a[x + r.x, y + r.y] - patch[r.x, r.y]) ** 2))

    def reference(a: Tensor, patch: Tensor) -> Tensor:
        """Correlates by FFT, as scikit-image and OpenCV do."""
        (height, width), (rows, columns) = a.shape, patch.shape
        image, squares, weights, box = (torch.fft.rfft2(t, a.shape) for t in (a, a * a, patch, torch.ones_like(patch)))
        sums = torch.fft.irfft2(squares * box.conj() - 2 * image * weights.conj(), a.shape)
        return sums[: height - rows + 1, : width - columns + 1] + (patch * patch).sum()

    return Case(
        ours,
        [floats(s // 2, s // 2), floats(24, 24)],
        reference,
        opencv=lambda cv, a, patch: cv.matchTemplate(a, patch, cv.TM_SQDIFF),
    )


def hamming_match(s: int) -> Case:
    """For each 256-bit descriptor, the first of the nearest in another set."""

    @hl.jit(shape=lambda queries, known: queries.shape[:1])
    def ours(queries: hl.ImageParam, known: hl.ImageParam) -> hl.Func:
        byte, k = over(queries.width()), over(known.height())
        distance = func("distance", (z, x), hl.sum(hl.i32(hl.popcount(queries[byte, x] ^ known[byte, z]))))
        return func("out", x, hl.argmin(distance[k, x])[0])

    def reference(queries: Tensor, known: Tensor) -> Tensor:
        """PyTorch counts no bits, but the product of their signs ranks the pairs alike."""
        shifts = torch.arange(8, dtype=torch.uint8, device=queries.device)
        kind = torch.float16 if queries.is_cuda else torch.float32
        a, b = ((t[..., None] >> shifts & 1).flatten(1).to(kind) * 2 - 1 for t in (queries, known))
        return (a @ b.T).argmax(1).int()

    def opencv(cv: ModuleType, queries: np.ndarray, known: np.ndarray) -> np.ndarray:
        return cv.batchDistance(queries, known, cv.CV_32S, normType=cv.NORM_HAMMING, K=1)[1][:, 0]

    return Case(ours, [pixels(2 * s, 32), pixels(2 * s, 32)], reference, opencv=opencv, tolerance=0)


# Resampling


def bicubic_zoom(s: int) -> Case:
    """Interleaved bytes at one and a half times their size, as from 720p to 1080p."""
    side, sharpness = s // 2 * 3 // 2, -0.75

    def cubic(t: hl.Expr) -> hl.Expr:
        near = ((sharpness + 2) * t - (sharpness + 3)) * t * t + 1
        return hl.select(t <= 1, near, (((t - 5) * t + 8) * t - 4) * sharpness)

    @hl.jit(shape=lambda a, size: (size, size, 3))
    def ours(a: hl.ImageParam, size: hl.Param) -> hl.Func:
        def taps(at: hl.Var, length: hl.Expr) -> list[tuple[hl.Expr, hl.Expr]]:
            source = (at + 0.5) * (hl.f32(length) / size) - 0.5
            whole = hl.floor(source)
            return [(hl.i32(whole) + i, cubic(hl.abs(source - whole - i))) for i in range(-1, 3)]

        e = edged(a)
        wide = func("wide", (c, x, y), sum(w * hl.f32(e[c, i, y]) for i, w in taps(x, a.dim(1).extent())))
        value = sum(w * wide[c, x, j] for j, w in taps(y, a.dim(2).extent()))
        return func("out", (c, x, y), hl.u8_sat(value + 0.5))

    def reference(a: Tensor) -> Tensor:
        zoomed = F.interpolate(a.permute(2, 0, 1)[None].float(), (side, side), mode="bicubic")
        return zoomed[0].permute(1, 2, 0).round_().clamp_(0, 255).byte()

    return Case(
        lambda a: ours(a, side),
        [pixels(s // 2, s // 2, 3)],
        reference,
        opencv=lambda cv, a: cv.resize(a, (side, side), interpolation=cv.INTER_CUBIC),
        tolerance=1.5 / 255,
    )


# Bytes and colour


def unpack_raw10(s: int) -> Case:
    """MIPI's RAW10: the high bytes of four pixels, and then a byte with the two low bits of each."""

    @hl.jit(shape=lambda a: (a.shape[0], a.shape[1] // 5 * 4))
    def ours(a: hl.ImageParam) -> hl.Func:
        first, place = x / 4 * 5, x % 4
        high, low = hl.i16(a[first + place, y]), hl.i16(a[first + 4, y])
        return func("out", (x, y), high << 2 | low >> hl.i16(2 * place) & 3)

    def reference(a: Tensor) -> Tensor:
        groups, shifts = a.unflatten(1, (-1, 5)).short(), torch.arange(0, 8, 2, dtype=torch.int16, device=a.device)
        return (groups[..., :4] << 2 | groups[..., 4:] >> shifts & 3).flatten(1)

    return Case(ours, [pixels(s, s // 4 * 5)], reference, tolerance=0)


def rgb_to_hsv(s: int) -> Case:
    """Interleaved bytes, with the hue in halves of a degree as OpenCV has it."""

    def formula(r: Any, g: Any, b: Any, where: Callable[..., Any], most: Any, least: Any) -> list[Any]:
        value = most(most(r, g), b)
        spread = value - least(least(r, g), b)
        sixths = where(value == r, g - b, where(value == g, b - r + 2 * spread, r - g + 4 * spread))
        hue = 30 * sixths / where(spread == 0, 1.0, spread) + 0.5
        return [where(hue < 0, hue + 180, hue), 255 * spread / where(value == 0, 1.0, value) + 0.5, value]

    @hl.jit
    def ours(a: hl.ImageParam) -> hl.Func:
        r, g, b = (hl.f32(a[k, x, y]) for k in range(3))
        return func("out", (c, x, y), hl.u8(hl.mux(c, formula(r, g, b, hl.select, hl.max, hl.min))))

    def reference(a: Tensor) -> Tensor:
        r, g, b = a.float().unbind(2)
        return torch.stack(formula(r, g, b, torch.where, torch.maximum, torch.minimum), 2).byte()

    return Case(
        ours,
        [pixels(s, s, 3)],
        reference,
        opencv=lambda cv, a: cv.cvtColor(a, cv.COLOR_RGB2HSV),
        tolerance=1.5 / 255,
        outliers=1e-3,  # hues that round across zero
    )


ALL = [attention_scores, strided_stem, gravity, template_match, hamming_match, bicubic_zoom, unpack_raw10, rgb_to_hsv]
