"""Figures for the size "cuda" from one run of the peers on an NVIDIA H200 with CUDA 13.0, whose copy rate was 4.1 TB/s.

They were torch 2.11 (the better of the reference and its own operators), JAX 0.11, and Halide 14 with
the hand schedules. As multiples of the floor, they can be compared with a run on another card.
"""

from typing import NamedTuple


class Figures(NamedTuple):
    floor: int  # microseconds, like the next four
    torch: int
    torch_compile: int
    jax: int
    halide: int


H200 = {
    "bias_gelu": Figures(97, 862, 97, 107, 114),
    "blur": Figures(65, 3409, 4713, 335, 138),
    "gaussian": Figures(97, 2235, 3137, 624, 177),
    "unsharp": Figures(97, 1914, 1597, 360, 133),
    "harris": Figures(65, 2974, 1055, 452, 86),
    "preprocess": Figures(81, 1083, 163, 135, 118),
    "softmax": Figures(130, 217, 135, 151, 273),
    "equalize": Figures(65, 2548, 1370, 34322, 1968),
    "bilateral_grid": Figures(32, 13554, 601, 1939, 259),
    "local_laplacian": Figures(32, 18043, 3508, 761, 833),
}
