"""Checks and times hl.fuse beside NumPy or CuPy, JAX and Inductor, which all run the same text.

Times are microseconds a call, with the outputs allocated. It exits with 1 if any of halgo's results is wrong.
"""

import argparse
import functools
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import halgo as hl

from ..runs import Run
from .library import Contenders, failures, measure, show, summarize, tabulate
from .programs import PROGRAMS
from .run import SIDES
from .timing import Call

PEERS = "numpy", "cupy", "jax", "inductor"


def by_inductor(program: Callable[..., Any], arrays: Sequence[np.ndarray], device: str) -> Call:
    import torch._numpy as as_numpy
    from torch.fx.experimental.proxy_tensor import make_fx

    tensors = [torch.from_numpy(each).to(device) for each in arrays]
    with torch.device(device):
        graph = make_fx(lambda *given: program(as_numpy, *map(as_numpy.ndarray, given)).tensor)(*tensors)
    torch._dynamo.reset()
    return functools.partial(torch.compile(graph, dynamic=False, fullgraph=True), *tensors)


def by_jax(program: Callable[..., Any], arrays: Sequence[np.ndarray], device: str) -> Call:
    import jax

    compiled = jax.jit(functools.partial(program, jax.numpy))
    placed = [jax.device_put(each, jax.devices(device)[0]) for each in arrays]
    return lambda: compiled(*placed) if device == "cuda" else compiled(*placed).block_until_ready()


def contenders(
    program: Callable[..., Any], arrays: Sequence[np.ndarray], device: str, peers: Sequence[str]
) -> Contenders:
    module = importlib.import_module("cupy" if device == "cuda" else "numpy")
    own = [module.asarray(each) for each in arrays]
    yield module.__name__, lambda: functools.partial(program, module, *own)
    yield "halgo", lambda: functools.partial(hl.fuse(lambda *given: program(np, *given)), *own)
    for peer in peers:
        yield peer, functools.partial({"jax": by_jax, "inductor": by_inductor}[peer], program, arrays, device)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m bench.field.fused", description=__doc__)
    add = parser.add_argument
    add("device", choices=SIDES)
    add("names", nargs="*", help="default: every program")
    add("--side", type=int, help="of a typical image (default: 4096, or 2048 on the CPU)")
    add("--peers", nargs="*", choices=PEERS[2:], default=PEERS[2:], help="besides NumPy or CuPy (default: both)")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_intermixed_args(arguments)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    device, programs, rows = options.device, {each.__name__: each for each in PROGRAMS}, {}
    if unknown := [name for name in options.names if name not in programs]:
        parser.error(f"there is no program {unknown[0]}; choose from {', '.join(programs)}")

    for name in options.names or programs:
        arrays = PROGRAMS[programs[name]](options.side or SIDES[device])
        rows[name] = measure(contenders(programs[name], arrays, device, options.peers), device)
        show(name, rows[name], PEERS)
    if options.json:
        run = Run.here(parser.prog, arguments, device, ["cupy" if device == "cuda" else "numpy", "jax", "torch"])
        theirs = {"Inductor's, s": {name: row.first.get("inductor") for name, row in rows.items()}}
        run.tables, run.measurements, run.notes = {"calls": tabulate(rows, PEERS) | theirs}, rows, failures(rows)
        run.write(options.json)
    return summarize(rows, PEERS)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
