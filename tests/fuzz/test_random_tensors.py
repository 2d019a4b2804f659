"""A sample of random tensor programs. `python -m fuzz --kind tensors` checks many more."""

import subprocess
import sys

import numpy as np
import pytest

from fuzz.tensors.cases import GradientCase, TensorCase, compare
from fuzz.tensors.programs import OPERATIONS, Program
from fuzz.verdicts import WrongResult


@pytest.mark.parametrize("seed", range(12))
def test_results_agree_with_numpy(device, seed):
    case = TensorCase(seed, device.name, elements=60_000)
    print(case.program())
    case.check(device)


@pytest.mark.parametrize("seed", range(6))
def test_gradients_agree_with_numpy(seed):
    case = GradientCase(seed)
    print(case.program())
    case.check()


def test_every_operation_and_rank_is_generated():
    programs = [Program(seed, 2000) for seed in range(300)]
    assert {operation for program in programs for operation in program.operations} == set(OPERATIONS)
    assert {tensor.rank for program in programs for tensor in program.outputs} == set(range(6))


def test_the_bounds_catch_an_error_of_a_thousandth():
    outputs = [each for seed in range(100) for each in Program(seed, 2000).outputs if each.dtype == "float32"]
    caught = 0
    for tensor in outputs:
        try:
            compare(tensor.name, np.asarray(tensor.values * 1.001), tensor.values, tensor.error)
        except WrongResult:
            caught += 1
    assert caught > 0.8 * len(outputs) > 20


@pytest.mark.parametrize(
    ("timeout", "status", "counts"),
    [("120", 0, "2 right, 0 refused, 0 wrong, 0 hung"), ("0.001", 1, "0 right, 0 refused, 0 wrong, 2 hung")],
)
def test_the_command_counts_outcomes(timeout, status, counts):
    command = [sys.executable, "-m", "fuzz", "0", "2", "--kind", "tensors", "--elements", "100", "--timeout", timeout]
    child = subprocess.run(command, capture_output=True, text=True)
    assert child.returncode == status and child.stdout.endswith(f"{counts}\n"), child.stdout + child.stderr
