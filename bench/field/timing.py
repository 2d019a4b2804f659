"""Wall-clock times of calls whose work may be queued on a GPU."""

import statistics
import time
from collections.abc import Callable

import torch

Call = Callable[[], object]
BATCH_MICROSECONDS, MOST_CALLS, SLOW_MICROSECONDS = 20_000, 200, 300_000


def wait(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def microseconds(call: Call, device: str) -> float:
    """The median of five batches. A slow call is timed once."""

    def batch(calls: int) -> float:
        wait(device)
        start = time.perf_counter()
        for _ in range(calls):
            call()
        wait(device)
        return (time.perf_counter() - start) / calls * 1e6

    once = batch(1)
    if once > SLOW_MICROSECONDS:
        return once
    return statistics.median(batch(min(MOST_CALLS, int(BATCH_MICROSECONDS / once) + 1)) for _ in range(5))
