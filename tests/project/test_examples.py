"""The examples run, and compute what they say."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

iio = pytest.importorskip("imageio.v3")
sharpen = pytest.importorskip("examples.sharpen")
PHOTO = iio.imread(Path(sharpen.__file__).with_name("chelsea.png"))


def sharpened(photo):
    gray = photo @ [0.25, 0.5, 0.25]
    padded, (height, width) = np.pad(gray, 2, "edge"), gray.shape
    taps = list(enumerate(sharpen.TAPS.values()))
    blur = sum(a * b * padded[i : i + height, j : j + width] for i, a in taps for j, b in taps)
    sharp = photo + sharpen.AMOUNT * (gray - blur)[..., None]
    return np.clip((sharp - 128) * 1.125 + 128.5, 0, 255).astype(int)


def test_sharpen_writes_a_png(cuda, tmp_path):
    output = subprocess.check_output([sys.executable, sharpen.__file__], cwd=tmp_path, text=True)
    assert cuda.is_real or "on the CPU" in output
    assert_allclose(iio.imread(tmp_path / "sharpened.png"), sharpened(PHOTO), atol=1)


def test_sharpen_with_its_gpu_schedule(cuda):
    result = cuda.array(np.zeros_like(PHOTO))
    sharpen.build(on_gpu=True)(cuda.array(PHOTO), sharpen.AMOUNT, result, stream=cuda.stream())
    assert_allclose(result.numpy(), sharpened(PHOTO), atol=1)
