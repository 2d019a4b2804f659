"""Where the arrays live and how time is measured there."""

import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .runs import processor
from .workloads import Workload
from .workloads.references import Array, TorchOps

Run = Callable[[], Array]
UNWRITTEN = 77  # what outputs hold before a run


def wall_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Cpu:
    """NumPy arrays. A time is the best of 15 runs, or of as many as start within two seconds."""

    name = "cpu"
    xp = np

    def describe(self) -> str:
        return processor()

    def inputs(self, workload: Workload, size: str) -> list[Array]:
        return workload.inputs(size)

    def output_like(self, array: Array) -> Array:
        return np.full_like(array, UNWRITTEN, order="C")

    def adopt(self, array: Array) -> Array:
        return np.asarray(array)

    def synchronize(self) -> None:
        """There is no queue to wait for."""

    def seconds(self, run: Run) -> float:
        times: list[float] = []
        while len(times) < 15 and sum(times) < 2:
            times.append(wall_seconds(lambda: _finish(run())))
        return min(times)

    def copy_rate(self) -> float:
        """Bytes read and written each second, by all cores."""
        cores = len(os.sched_getaffinity(0))
        source, target = np.ones((2, cores, (128 << 20) // cores), np.uint8)
        with ThreadPoolExecutor(cores) as pool:
            return 2 * source.nbytes / self.seconds(lambda: list(pool.map(np.copyto, target, source)))


class Gpu:
    """PyTorch tensors. A time is the median of five batches of calls, each between two CUDA events."""

    name = "cuda"
    BATCH_SECONDS, MAX_BATCH = 0.01, 100

    def __init__(self, device: str = "cuda") -> None:
        import torch

        self.torch, self.device, self.xp = torch, device, TorchOps(device)

    def is_present(self) -> bool:
        return self.torch.cuda.is_available()

    def describe(self) -> str:
        return f"{self.torch.cuda.get_device_name()}, torch {self.torch.__version__}"

    def inputs(self, workload: Workload, size: str) -> list[Array]:
        seeded = self.torch.Generator(self.device).manual_seed(0)
        return workload.inputs(
            size, self.xp, lambda shape: self.torch.rand(shape, generator=seeded, device=self.device)
        )

    def output_like(self, array: Array) -> Array:
        return self.torch.full(array.shape, UNWRITTEN, dtype=array.dtype, device=self.device)

    def adopt(self, array: Array) -> Array:
        return array if isinstance(array, self.torch.Tensor) else self.torch.from_dlpack(_finish(array))

    def synchronize(self) -> None:
        self.torch.cuda.synchronize()

    def _batch(self, run: Run, calls: int) -> float:
        start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(calls):
            result = run()
        _finish(result)
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1000 / calls

    def seconds(self, run: Run) -> float:
        calls = max(1, min(self.MAX_BATCH, int(self.BATCH_SECONDS / self._batch(run, 2))))
        return statistics.median(self._batch(run, calls) for _ in range(5))

    def copy_rate(self) -> float:
        """Bytes read and written each second."""
        source, target = self.torch.ones((2, 64 << 20), device=self.device)
        return 2 * source.nbytes / self.seconds(lambda: target.copy_(source))


def _finish(result: Array) -> Array:
    """Waits for JAX, which works on threads and streams of its own."""
    return result.block_until_ready() if hasattr(result, "block_until_ready") else result


Machine = Cpu | Gpu
MACHINES = {"cpu": Cpu, "cuda": Gpu}
