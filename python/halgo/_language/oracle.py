"""The interpreter, which ignores schedules: the oracle of halgo's own tests."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from halgo._buffers.buffer import Buffer
from halgo._calls.callpath import Operation
from halgo._go.library import go
from halgo._language.callable import Program
from halgo._language.realize import input_values, output_arrays

if TYPE_CHECKING:
    from halgo._language.runnable import Bindings, Runnable


def interpret(source: Runnable, outputs: Any, params: Bindings | None = None) -> None:
    """Computes a Func or Pipeline into host arrays, one for each element of each output."""
    program, pipeline_id = Program(), source._pipeline_id()
    program._adopt(go.CurrentCallable(pipeline_id, "", 0), {})
    program._attach(pipeline_id, False)  # the Callable was only to describe the arguments
    values = *input_values(program, params), *output_arrays(program, outputs)
    for value in values:
        if isinstance(value, Buffer):
            value.copy_to_host()
    program._perform(Operation.interpret, values, None)
