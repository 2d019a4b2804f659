"""Plain NumPy programs. Each takes its array module first, so that the peers can run the same text."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from .case import floats, pixels


def option_prices(xp: ModuleType, spot: Any, strike: Any, years: Any) -> Any:
    def normal(d: Any) -> Any:
        return 0.5 + 0.5 * xp.tanh(0.7978846 * (d + 0.044715 * d**3))

    spread = 0.3 * xp.sqrt(years + 0.1)
    d = (xp.log((spot + 1) / (strike + 1)) + 0.065 * years) / spread
    return (spot + 1) * normal(d) - (strike + 1) * xp.exp(-0.02 * years) * normal(d - spread)


def heat(xp: ModuleType, a: Any) -> Any:
    for _ in range(8):
        a = 0.2 * (a[1:-1, 1:-1] + a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])
    return a


def vegetation(xp: ModuleType, bands: Any) -> Any:
    blue, red, infrared = (bands[i].astype(xp.float32) for i in (0, 2, 3))
    index = xp.where(blue > 240, 0, (infrared - red) / (infrared + red + 1))
    return xp.clip(index - index.mean(), -0.5, 0.5)


def edges(xp: ModuleType, a: Any) -> Any:
    down, across = a[:-2] + 2 * a[1:-1] + a[2:], a[:, :-2] + 2 * a[:, 1:-1] + a[:, 2:]
    return xp.hypot(down[:, 2:] - down[:, :-2], across[2:] - across[:-2])


def standard_columns(xp: ModuleType, a: Any) -> Any:
    return (a - a.mean(0)) / a.std(0)


def rolling_mean(xp: ModuleType, a: Any) -> Any:
    total = xp.cumsum(a - 0.5, axis=1)
    return (total[:, 20:] - total[:, :-20]) / 20


def saturate(xp: ModuleType, photo: Any) -> Any:
    v = photo.astype(xp.float32) / 255
    high, low = v.max(-1, keepdims=True), v.min(-1, keepdims=True)
    return xp.where(high > low, high - (high - v) * xp.minimum(1.5, high / (high - low + 1e-6)), v)


def log_sum_exp(xp: ModuleType, a: Any) -> Any:
    top = a.max(1)
    return top + xp.log(xp.exp(a - top[:, None]).sum(1))


def bin_and_look_up(xp: ModuleType, a: Any, table: Any) -> Any:
    small = a.reshape(a.shape[0] // 4, 4, a.shape[1] // 4, 4).max((1, 3))
    return table[small.astype(xp.int32)]


def flat_field(xp: ModuleType, frames: Any, dark: Any, flat: Any) -> Any:
    return xp.sort((frames - 0.1 * dark) / (flat + 0.5), axis=0)[2]


def colour_matrix(xp: ModuleType, photo: Any, matrix: Any) -> Any:
    return xp.clip(photo @ matrix, 0, 2) ** 0.4545


PROGRAMS: dict[Callable[..., Any], Callable[[int], list[Any]]] = {
    option_prices: lambda s: [floats(s * s) for _ in range(3)],
    heat: lambda s: [floats(s, s)],
    vegetation: lambda s: [pixels(4, s, s).astype("i2")],
    edges: lambda s: [floats(s, s)],
    standard_columns: lambda s: [floats(s * 16, s // 16)],
    rolling_mean: lambda s: [floats(s, s)],
    saturate: lambda s: [pixels(s, s, 3)],
    log_sum_exp: lambda s: [floats(s, s)],
    bin_and_look_up: lambda s: [pixels(2 * s, 2 * s), floats(256, 3)],
    flat_field: lambda s: [floats(5, s, s), floats(s, s), floats(s, s)],
    colour_matrix: lambda s: [floats(s, s, 3), floats(3, 3)],
}
"""Each with its arrays, for the side of a typical image."""
