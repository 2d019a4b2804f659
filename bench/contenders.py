"""What is timed. Each contender turns a problem into a function that computes and returns its output."""

import functools
import importlib
import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .machines import Machine, Run
from .workloads import SETS, Workload
from .workloads.references import Array, TorchOps


@dataclass(frozen=True)
class Problem:
    workload: Workload
    machine: Machine
    inputs: list[Array]
    want: Array

    @property
    def array_bytes(self) -> int:
        return sum(array.nbytes for array in (*self.inputs, self.want))


@dataclass(frozen=True)
class Contender:
    module: str
    prepare: Callable[[Problem], Run]
    devices: tuple[str, ...] = ("cpu", "cuda")
    on_request: bool = False  # too slow to run unasked
    by_hand: bool = False  # only runs workloads that have hand schedules

    def runs(self, workload: str) -> bool:
        return workload in SETS["main"] or not self.by_hand

    def is_available(self, device: str) -> bool:
        return device in self.devices and importlib.util.find_spec(self.module) is not None


class _Pipeline:
    """A Run of halgo or Halide."""

    def __init__(self, module: str, by_hand: bool, problem: Problem) -> None:
        hl = importlib.import_module(module)
        parameters, output = problem.workload.build(hl, problem.machine.name if by_hand else "none")
        self.callable = output.compile_to_callable(parameters)
        self.arrays = [*problem.inputs, problem.machine.output_like(problem.want)]

    def __call__(self) -> Array:
        self.callable(*self.arrays)
        return self.arrays[-1]

    def profile(self) -> Any:
        return self.callable.profile(*self.arrays)


def _numpy(problem: Problem) -> Run:
    return functools.partial(problem.workload.reference, problem.machine.xp, *problem.inputs)


def _torch(compiled: bool, problem: Problem) -> Run:
    import torch

    tensors, program = [torch.as_tensor(array) for array in problem.inputs], problem.workload.reference
    if compiled:
        torch.compiler.reset()  # past its limit on recompiling, it silently runs eagerly
        program = torch.compile(program, dynamic=False)
    return functools.partial(program, TorchOps(str(tensors[0].device)), *tensors)


def _jax(problem: Problem) -> Run:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)  # equalize counts in 64 bits
    problem.machine.synchronize()
    if problem.machine.name == "cpu":
        arrays = [jax.device_put(array, jax.devices("cpu")[0]) for array in problem.inputs]
    else:
        arrays = [jnp.from_dlpack(array) for array in problem.inputs]
    return functools.partial(jax.jit(functools.partial(problem.workload.reference, jnp)), *arrays)


SCHEDULES = {
    "hand": Contender("halgo", functools.partial(_Pipeline, "halgo", True), by_hand=True),
    "none": Contender("halgo", functools.partial(_Pipeline, "halgo", False)),
}
PEERS = {
    # Halide's Python bindings cannot take a device array.
    "halide": Contender("halide", functools.partial(_Pipeline, "halide", True), devices=("cpu",), by_hand=True),
    "numpy": Contender("numpy", _numpy, devices=("cpu",), on_request=True),
    "torch": Contender("torch", functools.partial(_torch, False)),
    "torch.compile": Contender("torch", functools.partial(_torch, True), on_request=True),
    "jax": Contender("jax", _jax),
}
CONTENDERS = SCHEDULES | PEERS
