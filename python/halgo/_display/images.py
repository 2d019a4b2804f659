"""Shows a Buffer as an image."""

from __future__ import annotations

import base64
import struct
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from halgo._calls.callpath import ON_HOST
from halgo._display.markup import GREY, note, output, problem, tag, tint
from halgo._go.errors import HalideError

if TYPE_CHECKING:
    from halgo._buffers.buffer import Buffer

_MOST_CHANNELS = 4
_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # PNG's, by the number of channels
_LONGEST_SIDE = 1024  # a longer image is shown by every nth pixel
_SMALL_SIDE = 256  # a shorter one is magnified up to this
_LARGEST_DOWNLOAD = 1 << 30  # bytes
_NOT_FINITE = 255, 0, 255


def buffer_bundle(buffer: Buffer) -> dict[str, str]:
    """The forms of a Buffer by MIME type. There are none unless it is shaped as an image."""
    axes, memory = _image_axes([extent for _, extent, _ in buffer._dims]), buffer._memory
    if axes is None or memory is None or buffer.type().is_handle():
        return {}
    if memory.device != ON_HOST and buffer.size_in_bytes() > _LARGEST_DOWNLOAD:
        return {}
    name = buffer._name  # reading a framework's array would make one up
    try:
        stored = buffer._stored()
    except HalideError as error:
        return {"text/html": output(problem(str(error)))}
    values = np.atleast_3d(stored.T.transpose(axes))  # y, x, channel
    height, width, channels = values.shape
    step = -(-max(height, width) // _LONGEST_SIDE)
    pixels, scaling = _as_bytes(buffer._decoded(values[::step, ::step]))
    facts = [
        f"{buffer.type()} {list(stored.shape[::-1])}",
        {1: "", 2: "channels as red and green", 3: "", 4: "RGBA"}[channels],
        *scaling,
        f"one pixel in {step} each way" if step > 1 else "",
    ]
    caption, png = ", ".join(filter(None, facts)), base64.b64encode(_png(pixels)).decode()
    zoom = max(_SMALL_SIDE // max(height, width), 1)
    style = f"max-width:100%;height:auto;display:block;margin:0;outline:1px solid {tint(GREY, 0.3)}"
    style += ";image-rendering:pixelated" if zoom > 1 else ""
    image = tag("img", src=f"data:image/png;base64,{png}", alt=caption, width=pixels.shape[1] * zoom, style=style)
    return {"image/png": png, "text/html": output(image, note(tag("b", name), " ", caption))}


def _image_axes(extents: list[int]) -> tuple[int, ...] | None:
    """Which dimensions are y, x and, if there is one, the channel."""
    if not all(extents):
        return None
    match extents:
        case [_, _]:
            return 1, 0
        case [_, _, channels] if channels <= _MOST_CHANNELS:
            return 1, 0, 2
        case [channels, _, _] if channels <= _MOST_CHANNELS:
            return 2, 1, 0
    return None


def _as_bytes(values: NDArray[Any]) -> tuple[NDArray[np.uint8], list[str]]:
    """Pixels with 1, 3 or 4 channels, and words for how values became those."""
    if values.shape[2] == 2:
        pixels, words = _as_bytes(values[..., [0, 1, 1]])
        pixels[np.isfinite(values).all(axis=2), 2] = 0
        return pixels, words
    if values.dtype == np.uint8:
        return values, []
    levels, finite = values.astype(np.float64), np.isfinite(values)
    low, high = (levels[finite].min(), levels[finite].max()) if finite.any() else (0.0, 1.0)
    if low >= 0 and high <= 1:
        low, high = 0.0, 1.0
    # Halves, so that the difference of the largest floats is finite.
    fractions = (np.where(finite, levels, low) / 2 - low / 2) / (high / 2 - low / 2 or 1)
    pixels = np.rint(fractions * 255).astype(np.uint8)
    words = [f"{low:.4g} to {high:.4g} as black to white" if high > low else f"all {low:.4g}"]
    if not finite.all():
        pixels = pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels
        pixels[~finite.all(axis=2)] = (*_NOT_FINITE, 255)[: pixels.shape[2]]
        words.append("NaN and infinity as magenta")
    return pixels, words


def _png(pixels: NDArray[np.uint8]) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, channels = pixels.shape
    # Each row starts with its filter: 2 is the difference from the row above.
    rows = np.insert(np.diff(pixels.reshape(height, -1), axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    header = struct.pack(">IIBBBBB", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0)
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows.tobytes())), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)
