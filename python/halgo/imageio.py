"""Reads and writes images in planar order, (channel, y, x), which a pipeline indexes as `[x, y, c]`.

Needs the imageio library: `pip install halgo[imageio]`.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

try:
    import imageio.v2 as _imageio
except ImportError as error:
    raise ImportError("halgo.imageio needs the imageio library: run `pip install imageio`") from error

__all__ = ["copy_to_interleaved", "copy_to_planar", "imread", "imwrite", "is_interleaved"]

_MAX_CHANNELS = 4


def is_interleaved(im: Any) -> bool:
    """Whether im looks like a (y, x, channel) image: at most four channels, adjacent in memory."""
    array = np.asarray(im)
    return array.ndim == 3 and 1 <= array.shape[2] <= _MAX_CHANNELS and array.strides[2] == array.itemsize


def copy_to_interleaved(im: Any) -> NDArray[Any]:
    """A copy of im, in (y, x, channel) order if it was planar."""
    array = np.asarray(im)
    is_planar = array.ndim == 3 and not is_interleaved(array)
    return (np.moveaxis(array, 0, 2) if is_planar else array).copy()


def copy_to_planar(im: Any) -> NDArray[Any]:
    """A copy of im, in (channel, y, x) order if it was interleaved."""
    array = np.asarray(im)
    return (np.moveaxis(array, 2, 0) if is_interleaved(array) else array).copy()


def imread(uri: Any, format: str | None = None, **kwargs: Any) -> NDArray[Any]:
    """Reads an image as `imageio.v2.imread` does, and makes a colour one planar."""
    return copy_to_planar(_imageio.imread(uri, format, **kwargs))


def imwrite(uri: Any, im: Any, format: str | None = None, **kwargs: Any) -> None:
    """Writes a planar or interleaved array or Buffer, as `imageio.v2.imwrite` does."""
    _imageio.imwrite(uri, copy_to_interleaved(im), format, **kwargs)
