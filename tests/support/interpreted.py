"""Calls a fused function in the interpreter. That checks its trace, and compiles nothing."""

import functools
import os

import numpy as np

from halgo._functions.kinds import classify
from halgo._language.oracle import interpret


def call_interpreted(fused, /, *args, **kwargs):
    arguments = fused.bind(args, kwargs)
    traced, values = fused.traced(arguments, classify(arguments)[0]), arguments.values
    launch = traced.launch(values, can_reshape=True)
    outputs = [np.empty(shape, each.dtype) for each, shape in zip(launch.outputs, launch.shapes, strict=True)]
    outputs += [np.zeros((), np.int32)] * launch.has_flag
    pipeline, inputs = launch.compiled._frozen.thaw()
    for parameter, value in zip(inputs, traced.inputs(values), strict=False):
        parameter.set(np.copy(value) if isinstance(value, np.ndarray) else value)
    interpret(pipeline, [*outputs, *(values[at] for at in launch.written)])
    return (launch.finish or traced.packed)(outputs, values)


def quickly(fused):
    """The function in the interpreter, unless HALGO_TEST_EXHAUSTIVE is set."""
    return fused if os.environ.get("HALGO_TEST_EXHAUSTIVE") else functools.partial(call_interpreted, fused)
