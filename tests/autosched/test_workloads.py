"""The benchmark's workloads are right at the small size, with every schedule on both targets."""

import numpy as np
import pytest

import halgo as hl
from bench.workloads import SETS, TOLERANCE, WORKLOADS, error
from bench.workloads.references import TorchOps


@pytest.mark.parametrize(
    ("name", "schedule"), [*((n, "hand") for n in SETS["main"]), *((n, "none") for n in WORKLOADS)]
)
def test_workload(device, name, schedule):
    workload = WORKLOADS[name]
    inputs = workload.inputs("small")
    want = workload.reference(np, *inputs)
    assert want.shape == workload.output_shape("small")
    parameters, output = workload.build(hl, device.name if schedule == "hand" else "none")
    got = device.array(np.full(want.shape, 77, want.dtype))
    output.compile_to_callable(parameters)(*map(device.array, inputs), got)
    assert error(device.numpy(got), want) <= TOLERANCE


@pytest.mark.parametrize("name", SETS["more"])
def test_pytorch_operators_agree_with_numpy(name):
    torch = pytest.importorskip("torch")
    inputs, reference = WORKLOADS[name].inputs("small"), WORKLOADS[name].reference
    got, want = reference(TorchOps("cpu"), *map(torch.from_numpy, inputs)).numpy(), reference(np, *inputs)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert len(np.unique(want)) > 1 and error(got, want) <= TOLERANCE
