"""The workloads: each is a pipeline, an array program with the same result, and the sizes to run them at."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

import numpy as np

from . import more_pipelines, more_references, pipelines, references
from .constants import LEVELS, THUMB
from .references import Array, Namespace, astype

SIZES = ("small", "cpu", "cuda")  # the first is for checking, the others for timing
TOLERANCE = 1e-4

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Workload:
    name: str
    dtype: str  # of every input
    small: Shape  # of the first input, at each size
    cpu: Shape
    cuda: Shape
    shapes_from_first: Callable[[Shape], list[Shape]] = lambda shape: [shape]
    is_signed: bool = False  # whether float inputs are centred on zero
    output_from_first: Callable[[Shape], Shape] = lambda shape: shape
    step: int = 1  # what the rows and the columns must be multiples of
    tolerance: ClassVar[float] = TOLERANCE

    @property
    def has_hand_schedules(self) -> bool:
        return hasattr(pipelines, self.name)

    def build(self, hl: ModuleType, schedule: str) -> pipelines.Built:
        """The pipeline's inputs and output, with the schedule "none", "cpu" or "cuda"."""
        if self.has_hand_schedules:
            return getattr(pipelines, self.name)(hl, schedule)
        if schedule != "none":
            raise ValueError(f"{self.name} has no hand schedule")
        return getattr(more_pipelines, self.name)(hl)

    @property
    def reference(self) -> Callable[..., Array]:
        """Takes an array namespace, then the inputs."""
        return getattr(references if self.has_hand_schedules else more_references, self.name)

    def shapes(self, size: str) -> list[Shape]:
        return self.shapes_from_first(getattr(self, size))

    def output_shape(self, size: str) -> Shape:
        return self.output_from_first(getattr(self, size))

    def inputs(self, size: str, xp: Namespace = np, uniform: Callable[[Shape], Array] | None = None) -> list[Array]:
        """Makes inputs from uniform float32 noise in [0, 1): by default NumPy's, with a fixed seed."""
        generator = np.random.default_rng(0)
        uniform = uniform or (lambda shape: generator.random(shape, dtype=np.float32))
        noise = [uniform(shape) for shape in self.shapes(size)]
        if self.dtype == "uint8":  # skewed, so that a histogram is not flat
            return [astype(array**2 * 256, xp.uint8) for array in noise]
        return [array - 0.5 for array in noise] if self.is_signed else noise


def _with_filters(images: Shape) -> list[Shape]:
    channels = images[1]
    return [images, (channels, channels, 3, 3), (channels,)]


def _four_rows(table: Shape) -> Shape:
    return 4, table[1]


_FRAMES = ((1, 90, 700, 3), (4, 720, 960, 3), (64, 720, 960, 3))
_FEATURES = ((2, 5, 13, 37), (4, 16, 130, 130), (32, 16, 258, 258))
_INTERLEAVED = ((67, 131, 3), (2160, 3840, 3), (8192, 8192, 3))
_PHOTOGRAPH = ((3, 67, 131), (3, 1080, 1920), (3, 4096, 4096))
WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("bias_gelu", "float32", (37, 1031), (1024, 4096), (8192, 4096), lambda s: [s, s[1:], s]),
        Workload("blur", "uint8", (67, 259), (4096, 4096), (8192, 16384)),
        Workload("gaussian", "float32", *_PHOTOGRAPH),
        Workload("unsharp", "float32", *_PHOTOGRAPH),
        Workload("harris", "float32", *_PHOTOGRAPH, output_from_first=lambda s: s[1:]),
        Workload("preprocess", "uint8", *_FRAMES, output_from_first=lambda s: (s[0], 3, THUMB, THUMB)),
        Workload("softmax", "float32", (37, 1031), (1024, 4096), (16384, 4096)),
        Workload("equalize", "uint8", (131, 259), (4096, 4096), (8192, 16384)),
        Workload("bilateral_grid", "float32", (67, 131), (1080, 1920), (4096, 4096)),
        Workload("local_laplacian", "float32", (96, 160), (1024, 2048), (4096, 4096), step=2 ** (LEVELS - 1)),
        Workload("demosaic", "uint8", (66, 262), (3072, 4096), (8192, 8192), output_from_first=lambda s: (3, *s)),
        Workload("canny", "uint8", (67, 259), (2160, 3840), (8192, 8192)),
        Workload("rms_norm", "float32", (37, 1031), (1024, 4096), (16384, 4096), lambda s: [s, s[1:]], True),
        # With sides that are powers of two, PyTorch's normalized coordinates are exact.
        Workload("affine_warp", "float32", (3, 67, 131), (3, 1024, 2048), (3, 4096, 4096)),
        Workload("recursive_blur", "float32", (3, 67, 131), (3, 1080, 1920), (3, 2160, 3840)),
        Workload("nonlocal_means", "float32", (3, 19, 45), (3, 480, 640), (3, 1080, 1920)),
        Workload("conv_layer", "float32", *_FEATURES, _with_filters, True, lambda s: (*s[:2], s[2] - 2, s[3] - 2)),
        Workload("morphology", "float32", (67, 131), (2160, 3840), (8192, 8192)),
        Workload("transpose", "float32", (67, 131), (2160, 3840), (8192, 8192), output_from_first=lambda s: s[::-1]),
        Workload("rgb_to_yuv", "uint8", *_INTERLEAVED, output_from_first=lambda s: (3, *s[:2])),
        Workload("column_stats", "float32", (1031, 37), (4096, 2048), (16384, 4096), output_from_first=_four_rows),
        Workload("small_matmuls", "float32", (37, 7, 7), (16384, 16, 16), (131072, 16, 16), lambda s: [s, s]),
    )
}
SETS = {
    "main": [name for name, workload in WORKLOADS.items() if workload.has_hand_schedules],
    "more": [name for name, workload in WORKLOADS.items() if not workload.has_hand_schedules],
}


def error(got: Array, want: Array, xp: Namespace = np) -> float:
    """The largest difference: absolute for integers, relative to the peak for floats. NaN if there is one."""
    worst = float(abs(astype(got, xp.float64) - want).max())
    return worst / float(abs(want).max()) if "float" in str(want.dtype) else worst
