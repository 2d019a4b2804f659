"""A sample of random NumPy programs. `python -m fuzz --kind numpy` checks many more."""

from dataclasses import replace

import numpy as np
import pytest

import devices
from fuzz.numpy_code.cases import NumpyCase, compare
from fuzz.numpy_code.operations import OPERATIONS
from fuzz.verdicts import WrongResult


@pytest.mark.parametrize("seed", range(60))
def test_the_interpreter_agrees_with_numpy(seed):
    case = NumpyCase(seed, interpret=True)
    print(case.program())
    case.check()


@pytest.mark.parametrize("seed", [81, 82])
def test_compiled_code_agrees_with_numpy(device, seed):
    case = NumpyCase(seed, device.name)
    print(case.program())
    case.check(device)


def test_every_operation_is_generated():
    found = {line.operation for seed in range(200) for line in NumpyCase(seed).lines}
    assert found == {each.__name__ for each in OPERATIONS}


def test_later_calls_catch_guards_that_are_lost(monkeypatch):
    def fails(case):
        try:
            case.check(devices.HOST)
        except Exception:
            return True
        return False

    monkeypatch.setattr("halgo._numpy.tape.Tape.guard", lambda *_: None)
    cases = (NumpyCase(seed, interpret=True) for seed in range(80))
    assert any(fails(case) and not fails(replace(case, calls=(0,))) for case in cases)


def test_the_bounds_catch_an_error_of_a_thousandth():
    case = next(case for case in map(NumpyCase, range(200)) if case.expected(0).scales)
    name, scale = case.expected(0).scales.popitem()
    want = np.asarray(case.expected(0).results[name])
    with pytest.raises(WrongResult):
        compare(name, np.asarray(want * 1.001 + 0.1).astype(want.dtype), want, scale)
