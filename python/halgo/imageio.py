"""Reads and writes images in planar order, (channel, y, x), which a pipeline indexes as `[x, y, c]`.

Needs its extra: `pip install halgo[imageio]`.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from halgo._buffers.buffer import as_buffer
from halgo._image_formats import Page, format_of, read_converted, read_pages, write_pages

__all__ = ["Stack", "copy_to_interleaved", "copy_to_planar", "imread", "imwrite", "is_interleaved"]

_MAX_CHANNELS = 4
_COLOURS = (3, 4)  # the channels of a page in a stack


class Stack(np.ndarray[Any, Any]):
    """An array whose first axis counts pages or bands, which its shape alone may not tell from colours or rows."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array.ndim == self.ndim:
            return array.view(Stack)
        return np.asarray(array)[()]


def is_interleaved(im: Any) -> bool:
    """Whether im looks like a (y, x, channel) image: at most four channels, and more rows or else adjacent channels."""
    array = _on_host(im)
    if array.ndim != 3 or isinstance(array, Stack) or not 1 <= array.shape[2] <= _MAX_CHANNELS:
        return False
    return bool(array.shape[0] > _MAX_CHANNELS or abs(array.strides[2]) == array.itemsize)


def copy_to_interleaved(im: Any) -> NDArray[Any]:
    """A copy of im, in (y, x, channel) order if it could be planar."""
    return np.array(_interleaved(_on_host(im)), order="C")


def copy_to_planar(im: Any) -> NDArray[Any]:
    """A copy of im, in (channel, y, x) order if it could be interleaved."""
    array = _on_host(im)
    return (np.moveaxis(array, 2, 0) if is_interleaved(array) else array).copy()


def imread(
    uri: str | os.PathLike[str] | bytes | IO[bytes],
    format: str | None = None,
    *,
    page: int | None = None,
    **kwargs: Any,
) -> NDArray[Any]:
    """Reads a path, a binary file or bytes, upright and in the file's own type: (y, x) if grey, else (channel, y, x).

    The pages of a TIFF are stacked along further first axes, unless page picks one. format is for Halide's sake:
    the contents tell it. With other keywords, such as mode, `imageio.v2.imread` reads the first image instead.
    """
    if kwargs and page is not None:
        raise TypeError(f"page= cannot be combined with imageio's keywords; leave out {next(iter(kwargs))}=")
    with _as_path(uri) as path:
        if kwargs:
            pages = [read_converted(path, kwargs)]
        else:
            pages = read_pages(path, page) if page is None or page >= 0 else []
    if not pages:
        raise IndexError(f"There is no page {page or 0} in {_named(uri)}")
    if len({(each.shape, each.dtype) for each in pages}) > 1:
        raise ValueError(f"The {len(pages)} pages of {_named(uri)} differ in size or type; pick one with page=")
    image = np.ascontiguousarray(_planar(np.stack(pages) if len(pages) > 1 else pages[0]))
    is_stack = len(pages) > 1 or pages[0].ndim > 3 or pages[0].shape[-1] > _MAX_CHANNELS
    return image.view(Stack) if is_stack else image


def imwrite(
    uri: str | os.PathLike[str] | IO[bytes],
    im: Any,
    format: str | None = None,
    *,
    quality: int | None = None,
    **kwargs: Any,
) -> None:
    """Writes a planar or interleaved array, tensor or Buffer, in the format of the suffix unless one is given.

    It refuses a format that cannot hold the type, the channels or the pages. quality, from 1 to 100, is that of a JPEG
    or a WebP, which is otherwise lossless. Other keywords go to `tifffile.imwrite` for a TIFF, and otherwise to
    `imageio.v2.imwrite`. A write that fails leaves an existing file as it was.
    """
    name = uri if isinstance(uri, str | os.PathLike) else getattr(uri, "name", "")
    suffix = (format or Path(str(name)).suffix).lower().lstrip(".")
    if (format_name := format_of(suffix)) is None:
        raise ValueError(f"There is no image format {suffix!r} for {_named(uri)}; use a suffix or format= such as png")
    pages = _pages(_on_host(im), format_name)
    with _replacing(uri, suffix) as path:
        write_pages(path, format_name, pages, quality, kwargs)


def _on_host(im: Any) -> NDArray[Any]:
    if isinstance(im, Stack):
        return im
    is_tensor = hasattr(im, "__dlpack__") and not isinstance(im, np.ndarray)
    return np.asarray(as_buffer(im, "the image").copy() if is_tensor else im)


def _interleaved(array: NDArray[Any]) -> NDArray[Any]:
    """A shape that fits either order is planar, as `imread` gives it."""
    is_planar = array.ndim == 3 and (2 <= len(array) <= _MAX_CHANNELS or not is_interleaved(array))
    return np.moveaxis(array, 0, 2) if is_planar else array


def _named(uri: object) -> str:
    return repr(os.fspath(uri)) if isinstance(uri, str | os.PathLike) else "the image file"


@contextlib.contextmanager
def _as_path(uri: Any) -> Iterator[str]:
    """OpenImageIO's bindings read only from paths."""
    if isinstance(uri, str | os.PathLike):
        with open(os.path.expanduser(uri), "rb") as file:  # for Python's own errors
            yield file.name
        return
    with tempfile.NamedTemporaryFile() as copy:
        copy.write(uri.read() if hasattr(uri, "read") else uri)
        copy.flush()
        yield copy.name


def _planar(page: Page) -> NDArray[Any]:
    return page[..., 0] if page.shape[-1] == 1 else np.moveaxis(page, -1, -3)


def _pages(array: NDArray[Any], format_name: str) -> Page:
    if array.ndim < 2 or array.size == 0:
        raise ValueError(f"An image has at least 2 dimensions and some pixels, but this one's shape is {array.shape}")
    if array.dtype == bool:
        array = array.astype(np.uint8) * np.uint8(255)
    if array.dtype.kind not in "uif":
        raise ValueError(f"Cannot write an image of {array.dtype}; convert it to integers or floats")
    is_stack = isinstance(array, Stack) or (len(array) > _MAX_CHANNELS and not is_interleaved(array))
    array = array.astype(array.dtype.name, copy=False)  # in this machine's byte order
    if array.ndim == 3 and (not is_stack or format_name == "openexr"):
        return _interleaved(array)
    if array.ndim > 3 and array.shape[-3] in _COLOURS:
        return np.moveaxis(array, -3, -1)
    if array.ndim > 3 and array.shape[-1] in _COLOURS and not isinstance(array, Stack):
        return array
    return array[..., None]


@contextlib.contextmanager
def _replacing(uri: Any, suffix: str) -> Iterator[str]:
    """A path to write, whose contents go to uri only if the block succeeds."""
    target = Path(uri).expanduser().resolve() if isinstance(uri, str | os.PathLike) else None
    if target is not None and target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(target))
    is_ordinary = target is not None and (target.is_file() or not target.exists())
    with tempfile.TemporaryDirectory(dir=target.parent if target and is_ordinary else None) as directory:
        draft = Path(directory, f"image.{suffix}")
        yield str(draft)
        if target is None:
            uri.write(draft.read_bytes())
        elif not is_ordinary:
            target.write_bytes(draft.read_bytes())
        else:
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
