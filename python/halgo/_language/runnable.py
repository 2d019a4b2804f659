"""The ways to run a Func or a Pipeline. What they need of the library is imported on first use."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from halgo._calls.context import JITUserContext
from halgo._calls.handlers import JITHandlers
from halgo._calls.target import Target, target_text
from halgo._go.bridge import call_slow
from halgo._go.caller import user_frame
from halgo._go.errors import PerformanceWarning
from halgo._go.extensions import extensions
from halgo._go.library import go
from halgo._language.param import EmbeddedImage, ImageParam, Input
from halgo._language.probed import Probed

if TYPE_CHECKING:
    from halgo._halide.argument import Argument
    from halgo._language.callable import Callable, Program

Bindings = Mapping[Any, Any]
"""Values for one call, by Param or ImageParam."""


@cache  # an import statement would slow every `realize`
def _realizer() -> Any:
    from halgo._language import realize

    return realize


class Runnable(Probed):
    """With no target given, a pipeline runs on a GPU if its schedule asks for one or its arrays are on one."""

    # These are kept on the Pipeline, which a Func also has.
    _program: Program | None = None
    _program_generation = 0

    def realize(
        self,
        sizes: Any = (),
        target: Target | None = None,
        *,
        dst: Any = None,
        params: Bindings | None = None,
        context: JITUserContext | None = None,
        stream: Any = None,
    ) -> Any:
        """Computes the outputs: into the Buffers or arrays given, or else into new Buffers of the sizes given.

        New Buffers are returned, several as a tuple. They are on the host unless an input is in device memory.
        params binds Params and ImageParams for this call alone, and so is safe across threads.
        """
        return _realizer().realize(self, sizes if dst is None else dst, target, params, context, stream)

    def infer_input_bounds(
        self,
        dst: Any,
        target: Target | None = None,
        *,
        params: Bindings | None = None,
        context: JITUserContext | None = None,
        stream: Any = None,
    ) -> None:
        """Binds each unbound ImageParam to a new Buffer that covers what these outputs, or sizes, need.

        An output from `Buffer.make_bounds_query` takes the bounds and strides that it must have.
        """
        _realizer().infer_input_bounds(self, dst, target, params, context, stream)

    def compile_jit(
        self, target: Target | None = None, *, context: JITUserContext | None = None, stream: Any = None
    ) -> None:
        """Compiles now what `realize` would for dense arrays."""
        _realizer().program_of(self, target)._precompile(context, stream)

    def compile_to_callable(self, arguments: Sequence[Any], target: Target | None = None) -> Callable:
        """A function of the given Params and ImageParams, in that order, and then of an array for each output."""
        from halgo._language.callable import Callable

        compiled = Callable._compile(self, arguments, target_text(target))
        compiled._check()
        return compiled

    def infer_arguments(self) -> list[Argument]:
        """The ImageParams and then the Params, each in the order of their names."""
        inputs = [each for each in self._parameters().values() if not isinstance(each, EmbeddedImage)]
        inputs.sort(key=lambda each: (not isinstance(each, ImageParam), each.name()))
        return [extensions.Argument(each) for each in inputs]

    def jit_handlers(self) -> JITHandlers:
        """The hooks of every call of this pipeline, and of the Callables made from it."""
        handlers: JITHandlers = vars(self._pipeline()).setdefault("_handlers", JITHandlers())
        return handlers

    def invalidate_cache(self) -> None:
        """Drops the code that `realize` keeps. It is never needed: a change to the pipeline does the same."""
        go.InvalidateCache(self._pipeline_id())
        self._pipeline()._program = None

    def _warn_of_waste(self) -> None:
        if message := call_slow("PerformanceWarning", self._pipeline()):
            warnings.warn(message, PerformanceWarning, user_frame()[1])

    def _pipeline(self) -> Runnable:
        raise NotImplementedError

    def _pipeline_id(self) -> int:
        raise NotImplementedError

    def _parameters(self) -> Mapping[int, Input]:
        raise NotImplementedError
