"""The workloads: each is a pipeline, an array program with the same result, and the sizes to run them at."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from . import pipelines, references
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

    def build(self, hl: ModuleType, schedule: str) -> pipelines.Built:
        """The pipeline's inputs and output, with the schedule "none", "cpu" or "cuda"."""
        return getattr(pipelines, self.name)(hl, schedule)

    @property
    def reference(self) -> Callable[..., Array]:
        """Takes an array namespace, then the inputs."""
        return getattr(references, self.name)

    def inputs(self, size: str, xp: Namespace = np, uniform: Callable[[Shape], Array] | None = None) -> list[Array]:
        """Makes inputs from uniform float32 noise in [0, 1): by default NumPy's, with a fixed seed."""
        generator = np.random.default_rng(0)
        uniform = uniform or (lambda shape: generator.random(shape, dtype=np.float32))
        noise = [uniform(shape) for shape in self.shapes_from_first(getattr(self, size))]
        if self.dtype == "uint8":  # skewed, so that a histogram is not flat
            return [astype(array**2 * 256, xp.uint8) for array in noise]
        return noise


_PHOTOGRAPH = ((3, 67, 131), (3, 1080, 1920), (3, 4096, 4096))
WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("bias_gelu", "float32", (37, 1031), (1024, 4096), (8192, 4096), lambda s: [s, s[1:], s]),
        Workload("blur", "uint8", (67, 259), (4096, 4096), (8192, 16384)),
        Workload("gaussian", "float32", *_PHOTOGRAPH),
        Workload("unsharp", "float32", *_PHOTOGRAPH),
        Workload("harris", "float32", *_PHOTOGRAPH),
        Workload("preprocess", "uint8", (1, 90, 700, 3), (4, 720, 960, 3), (64, 720, 960, 3)),
        Workload("softmax", "float32", (37, 1031), (1024, 4096), (16384, 4096)),
        Workload("equalize", "uint8", (131, 259), (4096, 4096), (8192, 16384)),
        Workload("bilateral_grid", "float32", (67, 131), (1080, 1920), (4096, 4096)),
        Workload("local_laplacian", "float32", (96, 160), (1024, 2048), (4096, 4096)),
    )
}


def error(got: Array, want: Array, xp: Namespace = np) -> float:
    """The largest difference: absolute for integers, relative to the peak for floats. NaN if there is one."""
    worst = float(abs(astype(got, xp.float64) - want).max())
    return worst / float(abs(want).max()) if "float" in str(want.dtype) else worst
