"""Pipelines, and the ways to compile one that Funcs share."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

from halgo._calls.target import Target
from halgo._go.bridge import Entity, call, call_slow, change
from halgo._go.errors import HalideError, ahead_of_time, check_type, jit_only
from halgo._go.extensions import extensions
from halgo._language.expr import ExprLike, as_operand
from halgo._language.operators import message_parts
from halgo._language.param import Input
from halgo._language.runnable import Runnable
from halgo._types.enums import OutputFileType, StmtOutputFormat

if TYPE_CHECKING:
    from halgo._halide.autoschedule import AutoschedulerParams, AutoSchedulerResults
    from halgo._language.func import Func

_STATEMENT_FORMATS = {
    OutputFileType.stmt: StmtOutputFormat.Text,
    OutputFileType.conceptual_stmt: StmtOutputFormat.Text,
    OutputFileType.stmt_html: StmtOutputFormat.HTML,
    OutputFileType.conceptual_stmt_html: StmtOutputFormat.HTML,
}

_NO_SCHEDULE = """def apply_schedule(pipeline):
    pass  # a pipeline that prints, traces or uses undef gets no directives
"""

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
</head>
<body>
<h1>{title}</h1>
<pre>{text}</pre>
</body>
</html>
"""


class Compilable(Runnable):
    """What a Func and a Pipeline can both be compiled to."""

    def print_loop_nest(self) -> None:
        """Prints the loops that the schedule asks for."""
        print(call_slow("LoopNest", self._pipeline()), end="")

    def compile_to_lowered_stmt(
        self,
        filename: str | os.PathLike[str],
        arguments: Sequence[Any] = (),
        fmt: StmtOutputFormat = StmtOutputFormat.Text,
        target: Target | None = None,
    ) -> None:
        """Writes the statement that code is generated from, for dense arguments. It finds the arguments itself."""
        import html

        pipeline = self._pipeline()
        text = call_slow("LoweredText", pipeline, target or Target())
        if fmt is StmtOutputFormat.HTML:
            title = ", ".join(output.name() for output in pipeline.outputs())
            text = _PAGE.format(title=html.escape(title), text=html.escape(text))
        with open(filename, "w", encoding="utf-8") as file:
            file.write(text)

    compile_to_conceptual_stmt = compile_to_lowered_stmt

    def compile_to(
        self,
        outputs: Mapping[OutputFileType, str],
        arguments: Sequence[Any] = (),
        fn_name: str = "",
        target: Target | None = None,
    ) -> None:
        """Writes the lowered statement in each of the formats asked for. Other outputs are not supported."""
        for kind in outputs.keys() - _STATEMENT_FORMATS.keys():
            raise jit_only(f"compile_to with {kind}")
        for kind, filename in outputs.items():
            self.compile_to_lowered_stmt(filename, arguments, _STATEMENT_FORMATS[kind], target)

    compile_to_assembly = ahead_of_time("compile_to_assembly")
    compile_to_bitcode = ahead_of_time("compile_to_bitcode")
    compile_to_c = ahead_of_time("compile_to_c")
    compile_to_file = ahead_of_time("compile_to_file")
    compile_to_header = ahead_of_time("compile_to_header")
    compile_to_llvm_assembly = ahead_of_time("compile_to_llvm_assembly")
    compile_to_module = ahead_of_time("compile_to_module")
    compile_to_multitarget_object_files = ahead_of_time("compile_to_multitarget_object_files")
    compile_to_multitarget_static_library = ahead_of_time("compile_to_multitarget_static_library")
    compile_to_object = ahead_of_time("compile_to_object")
    compile_to_static_library = ahead_of_time("compile_to_static_library")

    def _repr_html_(self) -> str | None:
        return str(extensions.pipeline_html(self)) if self.defined() else None

    def defined(self) -> bool:
        raise NotImplementedError

    def _pipeline(self) -> Pipeline:
        raise NotImplementedError

    def _pipeline_id(self) -> int:
        pipeline = self._pipeline()
        if not pipeline.defined():
            raise HalideError("Pipeline is undefined")
        return pipeline._id

    def _parameters(self) -> dict[int, Input]:
        return {parameter._id: parameter for parameter in call("Inputs", self._pipeline())}


class Pipeline(Compilable, Entity, letter="Q"):
    """One or more output Funcs that are computed together. It follows later changes to them."""

    def __init__(self, outputs: Func | Sequence[Func] | None = None, /) -> None:
        if outputs is None:
            self._attach(0, set())
        else:
            self._create("NewPipeline", *(outputs if isinstance(outputs, Sequence) else [outputs]))

    def defined(self) -> bool:
        """Whether it was made with outputs."""
        return self._id != 0

    def outputs(self) -> list[Func]:
        """The Funcs that it was made from."""
        return list(call("Outputs", self)) if self._id else []

    def get_func(self, index: int) -> Func:
        """One of all the Funcs that it needs, counted with producers first."""
        check_type(index, Integral, "an int")
        funcs: list[Func] = call("Funcs", self)
        if not 0 <= index < len(funcs):
            raise HalideError(
                f"Index value passed is {index}; however, there are only {len(funcs)} functions in the pipeline."
            )
        return funcs[index]

    def funcs(self, *keys: str | int, printed_for: str | None = None) -> list[Func]:
        """Some of the Funcs that it needs, each by its name or by its place as for `get_func`.

        A printed schedule passes printed_for, a digest of the structure that it was written for.
        """
        stale = "The pipeline has changed since this schedule was printed: {}. Print it again with schedule_source"
        if printed_for is not None and printed_for != call("Structure", self):
            raise HalideError(stale.format("its Funcs, their Vars or their updates differ"))
        funcs: list[Func] = call("Funcs", self)
        names = [func.name() for func in funcs]
        for key in keys:
            if isinstance(key, str) and names.count(key) != 1:
                found = f"{names.count(key)} Funcs named {key!r}"
                raise HalideError(
                    stale.format(f"it has {found}") if printed_for else f"The pipeline has {found}, and not just one"
                )
        return [funcs[names.index(key)] if isinstance(key, str) else self.get_func(key) for key in keys]

    def add_requirement(self, condition: ExprLike, *args: ExprLike | str) -> None:
        """Makes a call fail, with args as the message, unless a condition on parameters holds."""
        change(self, "AddRequirement", self, as_operand(condition), *message_parts(args))

    def apply_autoscheduler(self, target: Target, autoscheduler_params: AutoschedulerParams) -> AutoSchedulerResults:
        """Gives the Funcs the automatic schedule for the target and the estimates, and returns its source.

        Directives that they have are kept, and only what those leave open is scheduled.
        A pipeline with no directives needs no such call: it is scheduled for the arrays that it is run on.
        """
        check_type(target, Target, "a Target")
        source = self._apply_auto_schedule(target)[0] if call("CanAutoSchedule", self) else _NO_SCHEDULE
        results: AutoSchedulerResults = extensions.AutoSchedulerResults(target, autoscheduler_params, source)
        return results

    def _apply_auto_schedule(
        self, target: Target, layouts: Sequence[Any] = (), picks: Sequence[int] = (), alternatives: Sequence[int] = ()
    ) -> tuple[str, list[int]]:
        """A layout is ([(min, extent, stride), ...], alignment). Returns the source, and each group's choices."""
        if target.has_gpu_feature():
            from halgo._calls.hooks import cuda_is_available

            cuda_is_available()  # tells Go where the driver is, for the GPU's limits
        source, choices, _ = call_slow("ApplyAutoSchedule", self, target, layouts, picks, *alternatives)
        return source, choices

    apply_runtime_prefixes = ahead_of_time("apply_runtime_prefixes")

    def _pipeline(self) -> Pipeline:
        return self

    def __repr__(self) -> str:
        if not self._id:
            return "<halide.Pipeline Pipeline()>"
        names = ",".join(f"'{output.name()}'" for output in self.outputs())
        return f"<halide.Pipeline [{names}]>"
