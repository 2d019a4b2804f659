"""Sharpens a photograph and stretches its contrast: python examples/sharpen.py [INPUT] [OUTPUT.png]

With PyTorch and a GPU, the pipeline runs on a tensor, on a stream of ours. Otherwise it runs on the CPU.
The default photograph, chelsea.png, is by Stefan van der Walt (CC0), from scikit-image's sample data.
"""

import importlib.util
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np

import halgo as hl

AMOUNT = 1.5
TAPS = {-2: 1 / 16, -1: 4 / 16, 0: 6 / 16, 1: 4 / 16, 2: 1 / 16}


def build(on_gpu: bool) -> hl.Callable:
    """Returns a function of an 8-bit RGB image, an amount and an output. f[c, x, y] is array[y, x, c]."""
    c, x, y, xo, yo, xi, yi = (hl.Var(name) for name in ("c", "x", "y", "xo", "yo", "xi", "yi"))
    photo, amount = hl.ImageParam(hl.UInt(8), 3, "photo"), hl.Param(hl.Float(32), "amount")
    gray, blur_y, blur, out = (hl.Func(name) for name in ("gray", "blur_y", "blur", "out"))

    edged = hl.BoundaryConditions.repeat_edge(photo)
    gray[x, y] = (hl.f32(edged[0, x, y]) + 2 * hl.f32(edged[1, x, y]) + hl.f32(edged[2, x, y])) / 4
    blur_y[x, y] = sum(gray[x, y + d] * weight for d, weight in TAPS.items())
    blur[x, y] = sum(blur_y[x + d, y] * weight for d, weight in TAPS.items())
    sharp = hl.f32(photo[c, x, y]) + amount * (gray[x, y] - blur[x, y])
    out[c, x, y] = hl.u8_sat((sharp - 128) * 1.125 + 128.5)

    out.bound(c, 0, 3).unroll(c)
    if on_gpu:  # each block keeps its part of the first two stages in shared memory
        out.gpu_tile(x, y, xo, yo, xi, yi, 28, 12)
        for stage in (gray, blur_y):
            stage.compute_at(out, xo).gpu_threads(x, y)
        blur.compute_at(out, xi)
    else:  # each thread slides down a strip of rows
        out.split(y, yo, yi, 32).parallel(yo).vectorize(x, 16)
        gray.store_at(out, yo).compute_at(out, yi).vectorize(x, 16)
        for stage in (blur_y, blur):
            stage.compute_at(out, yi).vectorize(x, 16)
    return out.compile_to_callable([photo, amount])


def sharpen_on_cpu(photo: np.ndarray) -> np.ndarray:
    result = np.empty_like(photo)
    build(on_gpu=False)(photo, AMOUNT, result)
    return result


def sharpen_on_gpu(photo: np.ndarray) -> np.ndarray:
    import torch

    sharpen = build(on_gpu=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.from_numpy(photo).cuda()
        result = torch.empty_like(tensor)
        sharpen(tensor, AMOUNT, result)  # joins the current stream, and returns at once
        return result.cpu().numpy()


def has_gpu() -> bool:
    if not (hl.cuda.is_available() and importlib.util.find_spec("torch")):
        return False
    import torch

    return torch.cuda.is_available()


def main(source: str = str(Path(__file__).with_name("chelsea.png")), target: str = "sharpened.png") -> None:
    photo, on_gpu = iio.imread(source, mode="RGB"), has_gpu()
    iio.imwrite(target, sharpen_on_gpu(photo) if on_gpu else sharpen_on_cpu(photo))
    print(f"Wrote {target}, sharpened on the {'GPU' if on_gpu else 'CPU'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
