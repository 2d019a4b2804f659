"""What a Generator's class declares: its compile-time parameters, inputs and outputs."""

from __future__ import annotations

import builtins
import dataclasses
from typing import Any, ClassVar

from halgo._go.errors import HalideError
from halgo._language.func import Func
from halgo._language.param import ImageParam, Param
from halgo._types.enums import ArgInfoDirection, ArgInfoKind
from halgo._types.type import Bool, Float, Int, Type, parse_type

TypeSpec = Type | type | None
UNSPECIFIED_DIMENSIONS = -1


@dataclasses.dataclass
class ArgInfo:
    """Describes one input or output of a Generator."""

    name: str = ""
    dir: ArgInfoDirection = ArgInfoDirection.Input
    kind: ArgInfoKind = ArgInfoKind.Scalar
    types: list[Type] = dataclasses.field(default_factory=list)
    dimensions: int = UNSPECIFIED_DIMENSIONS


def to_types(spec: object) -> list[Type]:
    """Reads a Type, `bool`, `int`, `float`, comma-separated names or a list of them. None gives no types."""
    if spec is None:
        return []
    if isinstance(spec, Type):
        return [spec]
    if isinstance(spec, str):
        return [parse_type(name) for name in spec.split(",")]
    if isinstance(spec, list | tuple):
        return [element for item in spec for element in to_types(item)]
    for python_type, element in ((bool, Bool()), (int, Int(32)), (float, Float(32))):
        if spec is python_type:
            return [element]
    raise HalideError(f"Expected a Halide Type, but saw: {spec}")


def check_matches(info: ArgInfo, types: list[Type], dimensions: int) -> None:
    if len(types) != len(info.types):
        raise HalideError(f"Type mismatch for {info.name}: expected {len(info.types)} types but saw {len(types)}")
    for index, (expected, seen) in enumerate(zip(info.types, types, strict=True)):
        if expected != seen:
            raise HalideError(f"Type mismatch for {info.name}:{index}: expected {expected} saw {seen}")
    if dimensions != info.dimensions:
        raise HalideError(f"Dimensions mismatch for {info.name}: expected {info.dimensions} saw {dimensions}")


class GeneratorParam:
    """A compile-time setting, declared with its default: a bool, int, float, str or Type."""

    def __init__(self, value: Any) -> None:
        self._default = value

    def _parse(self, name: str, value: Any) -> Any:
        """Converts value, which may be text, to the type of the default."""
        kind = type(self._default)
        if kind is Type:
            types = to_types(value)
            return types[0] if len(types) == 1 else types
        if kind is bool and isinstance(value, str):
            return value.lower() not in ("", "0", "false")
        if kind not in (bool, int, float, str):
            raise HalideError(f"GeneratorParam {name} has unsupported type {kind}")
        return kind(value)


class Declaration:
    """An input or output as declared. While `generate` runs, a real Param, ImageParam or Func stands in its place."""

    _direction: ClassVar[ArgInfoDirection]
    _kind: ClassVar[ArgInfoKind]

    def __init__(self, types: TypeSpec | list[Type], dimensions: int | None) -> None:
        self._declared_types = to_types(types)
        self._declared_dimensions = UNSPECIFIED_DIMENSIONS if dimensions is None else dimensions

    def type(self) -> Type:
        """The declared element type."""
        if len(self._declared_types) != 1:
            raise HalideError(f"This {builtins.type(self).__name__} does not declare exactly one type")
        return self._declared_types[0]

    def types(self) -> list[Type]:
        """The declared element types."""
        return list(self._declared_types)

    def dimensions(self) -> int:
        """The declared number of dimensions, or -1."""
        return self._declared_dimensions

    def __repr__(self) -> str:
        return f"<halide.{builtins.type(self).__name__} dims: {self.dimensions()}, types: {self.types()}>"

    def _describe(self, name: str, settings: dict[str, Any], generator_name: str) -> ArgInfo:
        """Completes the declaration from the settings `name.type` and `name.dim`, which it removes."""
        types, dimensions = self.types(), self.dimensions()
        for key, is_declared in ((f"{name}.type", bool(types)), (f"{name}.dim", dimensions >= 0)):
            if is_declared and key in settings:
                raise HalideError(
                    f"Cannot set the GeneratorParam {key} for {generator_name} "
                    "because the value is explicitly specified in the Python source."
                )
            if not is_declared and key not in settings:
                what = "type" if key.endswith(".type") else "dimensionality"
                raise HalideError(f"No {what} has been specified for {name}: declare it, or set GeneratorParam '{key}'")
        types = to_types(settings.pop(f"{name}.type", types))
        return ArgInfo(name, self._direction, self._kind, types, int(settings.pop(f"{name}.dim", dimensions)))

    def _make(self, info: ArgInfo) -> Any:
        """The object that `generate` sees."""
        raise NotImplementedError

    def _accept(self, info: ArgInfo, value: Any) -> Any:
        """The object that `generate` sees for an input that `call` was given."""
        raise NotImplementedError


class InputBuffer(Declaration, ImageParam):
    """A buffer that a Generator reads. None leaves the type or dimensions to the settings `name.type`, `name.dim`."""

    _direction, _kind = ArgInfoDirection.Input, ArgInfoKind.Buffer

    def __init__(self, type: TypeSpec, dimensions: int | None) -> None:
        super().__init__(type, dimensions)

    def _make(self, info: ArgInfo) -> ImageParam:
        return ImageParam(info.types[0], info.dimensions, info.name)

    def _accept(self, info: ArgInfo, value: Any) -> ImageParam:
        from halgo._buffers.buffer import as_buffer

        try:
            source = value if isinstance(value, ImageParam) else as_buffer(value)
        except (TypeError, HalideError) as error:
            raise HalideError(
                f"Input {info.name} requires an ImageParam or Buffer argument when using call(), but saw {value}"
            ) from error
        if not source.defined():
            raise HalideError(f"Cannot set the value for {info.name} to an undefined value.")
        check_matches(info, [source.type()], source.dimensions())
        if isinstance(source, ImageParam):
            return source
        image = self._make(info)
        image.set(source)
        return image


class InputScalar(Declaration, Param):
    """A number that a Generator reads. None leaves the type to the setting `name.type`."""

    _direction, _kind = ArgInfoDirection.Input, ArgInfoKind.Scalar

    def __init__(self, type: TypeSpec) -> None:
        super().__init__(type, 0)

    def _make(self, info: ArgInfo) -> Param:
        return Param(info.types[0], info.name)

    def _accept(self, info: ArgInfo, value: Any) -> Param:
        if isinstance(value, Param):
            check_matches(info, [value.type()], 0)
            return value
        try:
            return Param(info.types[0], info.name, value)
        except TypeError as error:
            raise HalideError(
                f"Input {info.name} requires a Param (or scalar literal) argument when using call(), but saw {value}."
            ) from error


class OutputBuffer(Declaration, Func):
    """A Func that a Generator defines. None leaves the types or dimensions to the settings `name.type`, `name.dim`."""

    _direction, _kind = ArgInfoDirection.Output, ArgInfoKind.Buffer

    def _make(self, info: ArgInfo) -> Func:
        return Func(info.types, info.dimensions, info.name)


class OutputScalar(OutputBuffer):
    """An output with no dimensions."""

    def __init__(self, types: TypeSpec | list[Type]) -> None:
        super().__init__(types, 0)
