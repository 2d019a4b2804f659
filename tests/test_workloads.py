"""The benchmark's workloads are right at the small size, with every schedule on both targets."""

import numpy as np
import pytest

import halgo as hl
from bench.workloads import TOLERANCE, WORKLOADS, error


@pytest.mark.parametrize("by_hand", [True, False], ids=["hand", "none"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(device, name, by_hand):
    workload = WORKLOADS[name]
    inputs = workload.inputs("small")
    want = workload.reference(np, *inputs)
    parameters, output = workload.build(hl, device.name if by_hand else "none")
    got = device.array(np.full(want.shape, 77, want.dtype))
    output.compile_to_callable(parameters)(*map(device.array, inputs), got)
    assert error(device.numpy(got), want) <= TOLERANCE
