"""Evaluates formulas element by element, in each of the ways that have their own arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from halgo._language.oracle import interpret
from support import bind

every_way = pytest.mark.parametrize(
    "way", ["interpreted", "scalar", "vector", pytest.param("cuda", marks=pytest.mark.cuda)]
)


def evaluate(way, formulas, *arrays):
    """The arrays for the expressions that formulas gives, in a list or a dict, for an element of each array."""
    x, out = hl.Var("x"), hl.Func("out")
    values = formulas(*(bind(array)[x] for array in arrays))
    out[x] = tuple(values.values() if isinstance(values, dict) else values)
    size = len(arrays[0])
    if way == "interpreted":
        results = [np.asarray(hl.Buffer(kind, [size])) for kind in out.types()]
        interpret(out, results)
    else:
        if way == "cuda":
            out.gpu_tile(x, hl.Var(), hl.Var(), 32, hl.TailStrategy.GuardWithIf)
        elif way == "vector":
            out.vectorize(x, 16, hl.TailStrategy.GuardWithIf)
        else:
            out.serial(x)
        results = realized(out, size)
    return dict(zip(values, results, strict=True)) if isinstance(values, dict) else results


def realized(func, *sizes):
    """An array for each of func's values, wherever it is computed."""
    buffers = func.realize(list(sizes))
    return on_host(buffers if func.outputs() > 1 else [buffers])


def on_host(results):
    for result in results:
        if isinstance(result, hl.Buffer):
            result.copy_to_host()
    return [np.array(result) for result in results]


def assert_same_floats(got, want, message=""):
    """Zeros must have the same sign too."""
    assert_array_equal(got, want, message)
    assert_array_equal(np.signbit(got) & (got == 0), np.signbit(want) & (got == 0), f"sign of zero: {message}")
