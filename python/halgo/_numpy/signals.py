"""Windows, and the frequencies of a Fourier transform."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from halgo._numpy.conversion import as_array
from halgo._numpy.creation import full, iota
from halgo._numpy.registry import Role, implements


def _window(profile: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The profile is over -1 to 1."""
    return lambda M: profile((2 * iota(M) + (1 - M)) / (M - 1)) if M > 1 else full(1 if M == 1 else 0, 1.0)


for _name, _profile in {
    "hanning": lambda x: 0.5 + 0.5 * np.cos(np.pi * x),
    "hamming": lambda x: 0.54 + 0.46 * np.cos(np.pi * x),
    "blackman": lambda x: 0.42 + 0.5 * np.cos(np.pi * x) + 0.08 * np.cos(2 * np.pi * x),
    "bartlett": lambda x: 1 - abs(x),
}.items():
    implements(_name, role=Role.KEEPS_NUMBERS)(_window(_profile))


@implements(np.fft.fftfreq, role=Role.KEEPS_NUMBERS)
def _fftfreq(n: Any, d: Any = 1.0, device: Any = None) -> Any:
    return np.where(2 * iota(n) < n, iota(n), iota(n) - n) * (1.0 / (n * d))


@implements(np.fft.rfftfreq, role=Role.KEEPS_NUMBERS)
def _rfftfreq(n: Any, d: Any = 1.0, device: Any = None) -> Any:
    return iota(n // 2 + 1) * (1.0 / (n * d))


def _shifting(sign: int) -> Callable[..., Any]:
    def implementation(x: Any, axes: Any = None) -> Any:
        array = as_array(x)
        chosen = tuple(range(array.ndim)) if axes is None else normalize_axis_tuple(axes, array.ndim)
        return np.roll(array, [sign * (array.shape[axis] // 2) for axis in chosen], chosen)

    return implementation


implements(np.fft.fftshift)(_shifting(1))
implements(np.fft.ifftshift)(_shifting(-1))
