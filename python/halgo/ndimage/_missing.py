"""The parts of `scipy.ndimage` that halgo lacks. Each raises by name."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from halgo._go.errors import HalideError

__all__ = [
    "fourier_ellipsoid",
    "fourier_gaussian",
    "fourier_shift",
    "fourier_uniform",
    "generic_filter1d",
    "watershed_ift",
]


class UnsupportedError(HalideError, NotImplementedError):
    """A call that SciPy would accept."""


class ComplexDataError(UnsupportedError, TypeError):
    """Those of SciPy's functions that take no complex data raise a TypeError."""

    def __init__(self, *_: object) -> None:
        super().__init__("halgo.ndimage does not support complex data; process the real and imaginary parts one by one")


def unsupported(feature: str, remedy: str) -> UnsupportedError:
    return UnsupportedError(f"halgo.ndimage does not support {feature}; {remedy}")


def missing(name: str, remedy: str) -> Callable[..., NoReturn]:
    """A stand-in for the function of that name."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise unsupported(name, remedy)

    refuse.__name__ = refuse.__qualname__ = name
    refuse.__doc__ = f"Not supported; {remedy}."
    return refuse


fourier_ellipsoid = missing("fourier_ellipsoid", "call convolve on the image itself, or use SciPy's")
fourier_gaussian = missing("fourier_gaussian", "call gaussian_filter on the image itself, or use SciPy's")
fourier_shift = missing("fourier_shift", "call shift on the image itself, or use SciPy's")
fourier_uniform = missing("fourier_uniform", "call uniform_filter on the image itself, or use SciPy's")
generic_filter1d = missing("generic_filter1d", "call generic_filter with axes=, or use SciPy's")
watershed_ift = missing("watershed_ift", "use SciPy's")
