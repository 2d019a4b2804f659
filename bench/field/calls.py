"""Times cached calls on small arrays, and calls at new sizes. On a GPU it first checks streams, contexts and graphs.

Times are the host's. Exits with 1 if a check fails.
"""

import argparse
import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch

import halgo as hl

from ..runs import Run
from ..tables import Column, markdown
from .small import add, centre, compile_addition, fused_add
from .timing import Call, wait

SIZE, IMAGE = 256, (600, 600)
ROUNDS, BATCH = 7, 200  # so short a batch does not fill a GPU's queue
NEW_SIZES, SLOW_SECONDS = 200, 0.005


def on_the_host() -> dict[str, Call]:
    a, b, out = np.random.default_rng(0).random((3, SIZE), np.float32)
    image, call, context = np.ones(IMAGE, np.float32), compile_addition(), hl.CudaContext()
    call(a, b, out)
    np.testing.assert_array_equal([out, add(a, b)], [a + b] * 2)
    return {
        "np.add(out=)": lambda: np.add(a, b, out=out),
        "np.add": lambda: np.add(a, b),
        "Callable": lambda: call(a, b, out),
        "Callable, CudaContext": lambda: call(a, b, out, context=context),
        "jit": lambda: add(a, b),
        "fuse": lambda: fused_add(a, b),
        "jit, out=": lambda: add(a, b, out=out),
        "jit, several kernels": lambda: centre(image, 2.0),
        "the same, eager": lambda: (image - image.mean()) * 2.0,
    }


def on_the_gpu() -> dict[str, Call]:
    import cupy

    from .triton_add import add_kernel

    a, b, out = torch.rand(3, SIZE, device="cuda")
    image, call, stream = torch.rand(IMAGE, device="cuda"), compile_addition(), torch.cuda.current_stream()
    call(a, b, out)
    torch.testing.assert_close([out, add(a, b)], [a + b] * 2)

    class Subclass(hl.JITUserContext):
        def cuda_get_stream(self, context: int) -> int:
            return stream.cuda_stream

    context, subclass, cupy_a, cupy_b = hl.CudaContext(stream=stream), Subclass(), cupy.asarray(a), cupy.asarray(b)
    return {
        "torch.add(out=)": lambda: torch.add(a, b, out=out),
        "torch.add": lambda: torch.add(a, b),
        "Triton": lambda: add_kernel[(1,)](a, b, out, SIZE),
        "Callable": lambda: call(a, b, out),
        "Callable, stream=": lambda: call(a, b, out, stream=stream),
        "Callable, CudaContext": lambda: call(a, b, out, context=context),
        "Callable, subclass": lambda: call(a, b, out, context=subclass),
        "jit": lambda: add(a, b),
        "fuse": lambda: fused_add(a, b),
        "jit, stream=": lambda: add(a, b, stream=stream),
        "jit, CuPy": lambda: add(cupy_a, cupy_b),
        "cupy.add": lambda: cupy_a + cupy_b,
        "jit, several kernels": lambda: centre(image, 2.0),
        "the same, eager": lambda: (image - image.mean()) * 2.0,
    }


def host_microseconds(calls: dict[str, Call], device: str) -> Column:
    """Medians, after a round to warm up. The calls take turns, so that a change in load reaches all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            wait(device)
            start = time.perf_counter()
            for _ in range(BATCH):
                call()
            times[name].append((time.perf_counter() - start) / BATCH * 1e6)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def resident_kilobytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024


def memory_growth(call: Call, count: int) -> str:
    for _ in range(count // 10):  # to warm up
        call()
    before = resident_kilobytes()
    for _ in range(count):
        call()
    return f"Memory grew by {resident_kilobytes() - before} KB over {count:,} calls."


def new_sizes(device: str, count: int) -> str:
    slow, start = 0, time.perf_counter()
    for height, width in np.random.default_rng(0).integers(200, 1400, (count, 2)):
        a, before = torch.rand(height, width, device=device), time.perf_counter()
        centre(a, 1.0)
        slow += time.perf_counter() - before > SLOW_SECONDS
    seconds = time.perf_counter() - start
    return f"Calls at {count} random sizes took {seconds:.2f} s in all, and {slow} took over {SLOW_SECONDS * 1e3:g} ms."


def failed_checks() -> list[str]:
    from .stream_checks import CHECKS

    failures = []
    for check in CHECKS:
        try:
            check()
            print(check.__name__, "holds", flush=True)
        except Exception as failure:
            print(check.__name__, f"FAILED {failure!r}"[:400], flush=True)
            failures.append(f"The check {check.__name__} failed.")
    return failures


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m bench.field.calls", description=__doc__)
    option = parser.add_argument
    option("device", choices=["cuda", "cpu"])
    option("--calls", type=int, default=100_000, help="how many to watch memory over (default: 100000)")
    option("--sizes", type=int, default=NEW_SIZES, help=f"how many new sizes to call at (default: {NEW_SIZES})")
    option("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args(arguments)

    on_gpu = options.device == "cuda"
    failures = failed_checks() if on_gpu else []
    calls = on_the_gpu() if on_gpu else on_the_host()
    table = {"microseconds": host_microseconds(calls, options.device)}
    notes = [memory_growth(calls["Callable"], options.calls), new_sizes(options.device, options.sizes), *failures]
    print(markdown(table, "call", with_means=False), *notes, sep="\n")
    if options.json:
        run = Run.here(parser.prog, arguments, options.device, ["torch", "cupy", "triton"] if on_gpu else ["numpy"])
        run.tables, run.notes = {"calls": table}, notes
        run.write(options.json)
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
