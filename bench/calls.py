"""The cost of a cached call on three small arrays, beside NumPy, PyTorch and Triton, and memory over many calls.

python -m bench.calls [--calls N]
"""

import argparse
import importlib.util
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import halgo as hl

SIZE = 256
ROUNDS, BATCH = 40, 500
Call = Callable[[], object]


def addition(a: hl.ImageParam, b: hl.ImageParam) -> hl.Func:
    x, out = hl.Var("x"), hl.Func("out")
    out[x] = a[x] + b[x]
    return out


def compile_addition() -> hl.Callable:
    inputs = [hl.ImageParam(hl.Float(32), 1, name) for name in "ab"]
    return addition(*inputs).compile_to_callable(inputs)


def microseconds(calls: dict[str, Call], settle: Call) -> dict[str, float]:
    """The median host time of each. They take turns, so that a change in the machine's load reaches all alike."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            settle()
            began = time.perf_counter()
            for _ in range(BATCH):
                call()
            samples[name].append((time.perf_counter() - began) / BATCH * 1e6)
    return {name: float(np.median(times)) for name, times in samples.items()}


def resident_kilobytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024


def memory_growth(call: Call, count: int) -> int:
    """In kilobytes, over count calls that follow a tenth as many."""
    for _ in range(count // 10):
        call()
    before = resident_kilobytes()
    for _ in range(count):
        call()
    return resident_kilobytes() - before


def report(title: str, calls: dict[str, Call], peers: dict[str, float], out: Any, settle: Call, count: int) -> None:
    """Checks and times the calls, each of which leaves threes in out. peers holds halgo's targets, as ratios."""
    for name, call in calls.items():
        out[:] = 0
        call()
        if not (out == 3).all():
            raise SystemExit(f"{name} gave a wrong result")
    times = microseconds(calls, settle)
    print(f"\n{title}")
    for name, each in times.items():
        print(f"  {name:28}{each:8.2f} µs")
    for peer, target in peers.items():
        print(f"  {'halgo / ' + peer:28}{times['halgo'] / times[peer]:8.2f}    (target: at most {target})")
    print(f"  {'growth of memory':28}{memory_growth(calls['halgo'], count):8} KB over {count:,} calls")


def halgo_calls(a: Any, b: Any, out: Any) -> dict[str, Call]:
    compiled, function, context = compile_addition(), hl.jit(addition), hl.CudaContext()
    return {
        "halgo": lambda: compiled(a, b, out),
        "halgo, with a context": lambda: compiled(a, b, out, context=context),
        "halgo.jit, with out=": lambda: function(a, b, out=out),
    }


def on_the_host(count: int) -> None:
    a, b, out = (np.full(SIZE, value, np.float32) for value in (1, 2, 0))
    add = np.add
    calls = {"np.add": lambda: add(a, b, out=out), **halgo_calls(a, b, out)}
    report(f"NumPy arrays of {SIZE} floats", calls, {"np.add": 2.0}, out, lambda: None, count)


def on_the_gpu(count: int) -> None:
    import torch

    if not torch.cuda.is_available():
        return
    a, b, out = (torch.full((SIZE,), value, device="cuda") for value in (1.0, 2.0, 0.0))
    add = torch.add
    calls, peers = {"torch.add": lambda: add(a, b, out=out), **halgo_calls(a, b, out)}, {"torch.add": 0.8}
    if importlib.util.find_spec("triton"):
        from .triton_add import add_kernel

        calls["Triton"], peers["Triton"] = lambda: add_kernel[(1,)](a, b, out, SIZE), 0.5
    title = f"CUDA tensors of {SIZE} floats, on {torch.cuda.get_device_name()}"
    report(title, calls, peers, out, torch.cuda.synchronize, count)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.calls", description="Times cached calls on small arrays.")
    parser.add_argument("--calls", type=int, default=1_000_000, help="how many calls to watch memory over")
    count = parser.parse_args().calls
    on_the_host(count)
    if hl.cuda.is_available() and importlib.util.find_spec("torch"):
        on_the_gpu(count)


if __name__ == "__main__":
    main()
