"""Compiled pipelines."""

from __future__ import annotations

from collections import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from halgo._calls.callpath import Array, Caller, Operation, operate, prepare_cuda, send_settings
from halgo._calls.context import JITUserContext
from halgo._calls.handlers import Hook
from halgo._calls.hooks import Binding
from halgo._go import library
from halgo._go.bridge import call_slow
from halgo._go.errors import HalideError
from halgo._go.handle import Handle, release_dropped
from halgo._go.pickles import reduced
from halgo._language.frozen import Frozen, freeze
from halgo._language.param import EmbeddedImage, Input, InputDescription, as_image
from halgo._language.probed import Probed
from halgo._types.element import Element, element_of

if TYPE_CHECKING:
    from halgo._language.runnable import Runnable


class Slot(NamedTuple):
    """One argument of a compiled pipeline."""

    name: str
    element: Element
    rank: int | None  # None for a scalar
    input: Input | None  # None for an output

    def subject(self) -> str:
        kind = "Parameter" if self.rank is None else "Output buffer" if self.input is None else "Input buffer"
        return f"{kind} {self.name}"


class Program(Caller):  # type: ignore[misc]
    """An object in Go that takes a pipeline's arguments: its inputs, then each output's elements."""

    def _adopt(self, handle_id: int, hooks: dict[str, Hook], passed: Sequence[Input] = ()) -> None:
        """An embedded Buffer is supplied on the caller's behalf, unless it is among those passed."""
        self._handle = Handle._adopt(handle_id)
        release_dropped()  # so that old code is unloaded as fast as new code comes
        arguments, self._uses_gpu = call_slow("DescribeCallable", handle_id)
        if not hasattr(self, "_slots"):
            self._slots = [Slot(name, element_of(scalar), rank, source) for name, scalar, rank, source in arguments]
            self._outputs = [slot for slot in self._slots if slot.input is None]
            self._hooks = hooks
            self._described = tuple(_description(slot, passed) for slot in self._slots), hooks
            self._describe(*self._described)
        self._attach(handle_id, self._uses_gpu)
        self._generation = library.generation

    def _query_bounds(self, values: tuple[Any, ...], binding: Binding | None) -> None:
        """Gives each Buffer with no memory the shape that a run would need of it."""
        queries = {i: value for i, value in enumerate(values) if isinstance(value, Array) and value._memory is None}
        operations = [Operation.input_bounds]
        if any(self._slots[index].input is None for index in queries):
            operations += [Operation.output_bounds, Operation.input_bounds]
        for operation in operations:
            bounds = self._perform(operation, values, binding)
            for index, buffer in queries.items():
                buffer._reshape(bounds[index])

    def _precompile(self, context: JITUserContext | None = None, stream: Any = None) -> None:
        if self._uses_gpu:
            prepare_cuda()
        operate(Operation.precompile, self._handle._id, Binding(context, stream, self._hooks))


Diversion = abc.Callable[[Program], Program]
"""Gives what is to take a call's arguments in place of the program that they are for."""


def _description(slot: Slot, passed: Sequence[Input]) -> tuple[Any, ...]:
    is_fixed = isinstance(slot.input, EmbeddedImage) and not any(slot.input is other for other in passed)
    fixed = slot.input._bound if is_fixed and slot.input is not None else None
    return slot.name, slot.subject(), slot.element, slot.rank is not None, slot.input is None, fixed


class Callable(Program, Probed):
    """A compiled pipeline. Call it with the inputs, then an array for each output, by position or by name.

    `context=` takes a `JITUserContext` and `stream=` a CUDA stream. Any number of threads may call it at once.
    """

    __module__ = "halgo"

    @classmethod
    def _compile(cls, source: Runnable, arguments: Sequence[Any], target: str) -> Self:
        self = cls()
        self._target = target
        self._inputs = passed = [_input_of(argument) for argument in arguments]
        embedded = [image for image in source._parameters().values() if isinstance(image, EmbeddedImage)]
        inputs = [*passed, *(image for image in embedded if not any(image is other for other in passed))]
        self._build(source, inputs, source.jit_handlers()._hooks)
        self._frozen = freeze(source, inputs)
        source._warn_of_waste()
        return self

    def _compile_again(self) -> None:
        """C calls this in a forked child, where the parent's code is out of reach."""
        pipeline, inputs = self._frozen.thaw()
        self._build(pipeline, inputs, self._hooks)

    def _build(self, source: Runnable, inputs: Sequence[Input], hooks: dict[str, Hook]) -> None:
        send_settings()
        self._adopt(call_slow("CompileCallable", source._pipeline_id(), self._target, *inputs), hooks, self._inputs)

    def _check(self) -> None:
        operate(Operation.check, self._handle._id, Binding(None, None, self._hooks))

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(_thaw_callable, *self._frozen, len(self._inputs), self._target)

    def __copy__(self) -> Self:
        return self

    def __repr__(self) -> str:
        slots = getattr(self, "_slots", ())
        return f"<halgo.Callable({', '.join(s.name for s in slots if _description(s, self._inputs)[-1] is None)})>"


def _thaw_callable(data: bytes, buffers: dict[int, Any], passed: int, target: str) -> Callable:
    pipeline, inputs = Frozen(data, buffers).thaw()
    return Callable._compile(pipeline, inputs[:passed], target)


def _input_of(argument: Any) -> Input:
    if isinstance(argument, InputDescription):
        argument = argument._input
    source = argument if isinstance(argument, Input | None) else as_image(argument)
    if source is None or not source._id:
        raise HalideError("compile_to_callable got an undefined argument; pass Params and ImageParams")
    return source
