"""Generators: classes that build a pipeline from declared inputs, outputs and compile-time settings."""

from __future__ import annotations

import abc
import contextvars
import re
import sys
import typing
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from halgo._calls.target import Target
from halgo._go.errors import HalideError, check_type
from halgo._halide.autoschedule import AutoschedulerParams
from halgo._halide.generator_fields import ArgInfo, Declaration, GeneratorParam, check_matches
from halgo._halide.parameter import Parameter
from halgo._language.expr import ExprLike
from halgo._language.pipeline import Pipeline
from halgo._types.enums import ArgInfoDirection
from halgo._types.type import Type

if TYPE_CHECKING:
    from halgo._language.callable import Callable
    from halgo._language.func import Func

_VALID_NAME = re.compile(r"[A-Za-z0-9]+(_[A-Za-z0-9]+)*_?")

_contexts = contextvars.ContextVar[tuple["GeneratorContext", ...]]("generator_contexts", default=())
_registry: dict[str, type[Generator]] = {}


class GeneratorContext:
    """The target that Generators build for. Generators are created and called inside a `with` block of one."""

    def __init__(self, target: Target, autoscheduler_params: AutoschedulerParams | None = None) -> None:
        check_type(target, Target, "a Target")
        check_type(autoscheduler_params, AutoschedulerParams | None, "AutoschedulerParams")
        self._target = target
        self._autoscheduler = autoscheduler_params or AutoschedulerParams()

    def target(self) -> Target:
        """The target to build for."""
        return self._target

    def autoscheduler_params(self) -> AutoschedulerParams:
        """The automatic scheduler that was asked for; its name is empty if none was."""
        return AutoschedulerParams(self._autoscheduler.name, self._autoscheduler.extra)

    def __enter__(self) -> Self:
        _contexts.set((*_contexts.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _contexts.set(_contexts.get()[:-1])

    def __repr__(self) -> str:
        return f"<halide.GeneratorContext target({self._target})>"


def active_generator_context() -> GeneratorContext:
    """The innermost GeneratorContext that has been entered."""
    if not _contexts.get():
        raise HalideError("There is no active GeneratorContext")
    return _contexts.get()[-1]


def _check_name(name: str) -> None:
    if not _VALID_NAME.fullmatch(name) or name == "generator_params":
        raise HalideError(f"The name '{name}' is not valid for a GeneratorParam, Input, or Output.")


class Generator(abc.ABC):
    """The base of classes decorated with `generator`. Declare fields on the class, and define outputs in `generate`."""

    _registered_name: ClassVar[str] = ""
    _preset: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, generator_params: Mapping[str, Any] | None = None) -> None:
        if not isinstance(generator_params, Mapping | None):
            raise HalideError("generator_params must be a dict")
        context = active_generator_context()
        self._target = context.target()
        self._autoscheduler = context.autoscheduler_params()
        self._settings = {**self._preset, **(generator_params or {})}
        self._declared: dict[str, tuple[Declaration, ArgInfo]] = {}
        self._requirements: list[tuple[ExprLike, tuple[ExprLike | str, ...]]] = []
        self._is_configuring = self._is_declared = False
        self._pipeline: Pipeline | None = None
        self._apply_settings()

    def configure(self) -> None:  # noqa: B027 (overriding it is optional)
        """Runs before `generate`, with the GeneratorParams set. It may call `add_input` and `add_output`."""

    @abc.abstractmethod
    def generate(self) -> None:
        """Defines and schedules the outputs."""

    def allow_out_of_order_inputs_and_outputs(self) -> bool:
        """Override it to declare an input after an output without a warning."""
        return False

    def context(self) -> GeneratorContext:
        """The context that this Generator builds in."""
        return GeneratorContext(self._target, self._autoscheduler)

    def target(self) -> Target:
        """The target to build for."""
        return self._target

    def autoscheduler(self) -> AutoschedulerParams:
        """The automatic scheduler that was asked for."""
        return self._autoscheduler

    def using_autoscheduler(self) -> bool:
        """Whether an automatic scheduler was asked for, so that `generate` should not schedule."""
        return bool(self._autoscheduler.name)

    def natural_vector_size(self, type: Type) -> int:
        """How many elements of type fill one of the target's vectors."""
        return self._target.natural_vector_size(type)

    def add_requirement(self, condition: ExprLike, *args: ExprLike | str) -> None:
        """Makes a call fail, with args as the message, unless a condition on the inputs holds."""
        self._requirements.append((condition, args))

    def add_input(self, name: str, io: Declaration) -> None:
        """Declares one more input, from `configure`."""
        self._add("add_input", ArgInfoDirection.Input, name, io)

    def add_output(self, name: str, io: Declaration) -> None:
        """Declares one more output, from `configure`."""
        self._add("add_output", ArgInfoDirection.Output, name, io)

    @classmethod
    def call(cls, *args: Any, generator_params: Mapping[str, Any] | None = None, **kwargs: Any) -> Any:
        """Builds the pipeline on the given inputs, and returns its output Func, or a tuple of them."""
        self = cls() if generator_params is None else cls(generator_params)
        self._declare_fields()
        names = self._names(ArgInfoDirection.Input)
        if len(args) > len(names):
            raise HalideError(
                f"Generator '{self._name()}' allows at most {len(names)} positional args, "
                f"but {len(args)} were specified."
            )
        inputs = {name: self._accept(name, value) for name, value in zip(names, args, strict=False)}
        for name, value in kwargs.items():
            if name not in names:
                raise HalideError(f"Unknown input '{name}' specified via keyword argument.")
            if name in inputs:
                raise HalideError(f"Input {name} specified multiple times.")
            inputs[name] = self._accept(name, value)
        if len(inputs) != len(names):
            raise HalideError(
                f"Generator '{self._name()}' requires {len(names)} args, but {len(inputs)} were specified."
            )
        outputs = self._build(inputs).outputs()
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def compile_to_callable(self) -> Callable:
        """Builds the pipeline into a function that takes the inputs, then the outputs, in their declared order."""
        pipeline = self._build_pipeline()
        inputs = [getattr(self, name) for name in self._names(ArgInfoDirection.Input)]
        return pipeline.compile_to_callable(inputs, self._target)

    # Halide keeps these four private, but PyTorch's Inductor and other programs call them.
    def _build_pipeline(self) -> Pipeline:
        if self._pipeline is None:
            self._declare_fields()
            self._pipeline = self._build({})
        return self._pipeline

    def _get_arginfos(self) -> list[ArgInfo]:
        self._declare_fields()
        names = self._names(ArgInfoDirection.Input) + self._names(ArgInfoDirection.Output)
        return [self._declared[name][1] for name in names]

    def _get_input_parameter(self, name: str) -> Parameter:
        return Parameter(self._built(ArgInfoDirection.Input, name))

    def _get_output_func(self, name: str) -> Func:
        output: Func = self._built(ArgInfoDirection.Output, name)
        return output

    def _built(self, direction: ArgInfoDirection, name: str) -> Any:
        self._build_pipeline()
        if name not in self._names(direction):
            raise HalideError(f"Unknown {direction.name.lower()}: {name}")
        return getattr(self, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self).get("_declared", ()) or isinstance(getattr(type(self), name, None), GeneratorParam):
            raise AttributeError(f"Invalid write to field '{name}'")
        super().__setattr__(name, value)

    def _name(self) -> str:
        return self._registered_name or type(self).__name__

    def _fields(self) -> dict[str, object]:
        """The class's attributes in the order they were written, those of its bases first."""
        return {name: value for base in reversed(type(self).__mro__) for name, value in vars(base).items()}

    def _names(self, direction: ArgInfoDirection) -> list[str]:
        return [name for name, (_, info) in self._declared.items() if info.dir is direction]

    def _apply_settings(self) -> None:
        """Consumes the settings that name a GeneratorParam or the automatic scheduler."""
        if "target" in self._settings:
            raise HalideError("The GeneratorParam named target cannot be set: it comes from the GeneratorContext")
        for name, field in self._fields().items():
            if isinstance(field, GeneratorParam):
                _check_name(name)
                vars(self)[name] = field._parse(name, self._settings.pop(name, field._default))
        self._autoscheduler.name = self._settings.pop("autoscheduler", self._autoscheduler.name)
        for key in [key for key in self._settings if key.startswith("autoscheduler.")]:
            self._autoscheduler.extra[key.removeprefix("autoscheduler.")] = self._settings.pop(key)

    def _declare_fields(self) -> None:
        if self._is_declared:
            return
        for name, field in self._fields().items():
            if not isinstance(field, Declaration):
                continue
            is_late_input = field._direction is ArgInfoDirection.Input and self._names(ArgInfoDirection.Output)
            if is_late_input and not self.allow_out_of_order_inputs_and_outputs():
                warnings.warn(
                    f"Generator '{self._name()}' declares the input {name} after an output, "
                    "but its callable takes all Inputs before all Outputs",
                    stacklevel=3,
                )
            self._declare(name, field)
        self._is_configuring = True
        self.configure()
        self._is_configuring = False
        if self._settings:
            raise HalideError(f"Generator {self._name()} has no GeneratorParam(s) named: {list(self._settings)}")
        if not self._names(ArgInfoDirection.Output):
            raise HalideError(f"Generator '{self._name()}' must declare at least one output.")
        self._is_declared = True

    def _declare(self, name: str, field: Declaration) -> None:
        _check_name(name)
        self._declared[name] = field, field._describe(name, self._settings, self._name())

    def _add(self, method: str, direction: ArgInfoDirection, name: str, field: Declaration) -> None:
        if not self._is_configuring:
            raise HalideError(f"Can only call {method}() from the configure() method.")
        if hasattr(self, name) or name in self._declared:
            raise HalideError(f"Cannot call {method}('{name}') because the class already has a member of that name.")
        if not isinstance(field, Declaration) or field._direction is not direction:
            raise HalideError(f"Cannot call {method}() with an object of type '{type(field)}'.")
        self._declare(name, field)

    def _accept(self, name: str, value: Any) -> Any:
        field, info = self._declared[name]
        return field._accept(info, value)

    def _build(self, inputs: Mapping[str, Any]) -> Pipeline:
        for name, (field, info) in self._declared.items():
            vars(self)[name] = inputs[name] if name in inputs else field._make(info)
        with self.context():
            self.generate()
        outputs = {name: getattr(self, name) for name in self._names(ArgInfoDirection.Output)}
        for name, output in outputs.items():
            if not output.defined():
                raise HalideError(f"Output '{name}' was not defined.")
            check_matches(self._declared[name][1], output.types(), output.dimensions())
        pipeline = Pipeline(list(outputs.values()))
        for condition, message in self._requirements:
            pipeline.add_requirement(condition, *message)
        return pipeline


def _register(name: str, bases: tuple[type, ...], preset: Mapping[str, Any]) -> type[Any]:
    source = bases[0]
    existing = _registry.get(name)
    # Running a notebook cell again defines the same class anew.
    is_redefinition = existing is not None and hasattr(sys, "ps1")
    if existing is not None and not is_redefinition:
        raise HalideError(f"The Generator name {name} is already in use.")
    identity = {attribute: getattr(source, attribute) for attribute in ("__module__", "__qualname__", "__doc__")}
    _registry[name] = type(source.__name__, bases, {**identity, "_registered_name": name, "_preset": preset})
    return _registry[name]


def generator(name: str = "") -> typing.Callable[[type], type[Any]]:
    """Makes a class a Generator, and registers it under name, or else under the class's qualified name."""

    def decorate(cls: type) -> type[Any]:
        if not isinstance(cls, type):
            raise HalideError("@generator can only be used on classes.")
        qualified = cls.__qualname__ if cls.__module__ == "__main__" else f"{cls.__module__}.{cls.__qualname__}"
        return _register(name or qualified, (cls,) if issubclass(cls, Generator) else (cls, Generator), {})

    return decorate


def alias(**kwargs: dict[str, Any]) -> typing.Callable[[type], type[Any]]:
    """Registers a Generator under more names, each with its own dict of GeneratorParam values."""

    def decorate(cls: type) -> type[Any]:
        if not getattr(cls, "_registered_name", ""):
            raise HalideError("@alias can only be used in conjunction with @generator.")
        for name, preset in kwargs.items():
            _check_name(name)
            if not isinstance(preset, dict):
                raise HalideError(f"The Generator alias {name} specifies something other than a dict.")
            _register(name, (cls,), preset)
        return cls

    return decorate


def create_callable_from_generator(
    context: GeneratorContext | Target | None = None,
    name: str = "",
    generator_params: Mapping[str, Any] | None = None,
    *,
    target: Target | None = None,
) -> Callable:
    """Compiles the Generator registered under name, for a context or a target."""
    context = context or target
    if context is None:
        raise TypeError("create_callable_from_generator() needs a GeneratorContext or a Target")
    if name not in _registry:
        raise HalideError(f"Generator not found: {name}. The registered ones are {sorted(_registry)}")
    with GeneratorContext(context) if isinstance(context, Target) else context:
        return _registry[name](generator_params).compile_to_callable()
