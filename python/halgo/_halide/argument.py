"""Descriptions of a pipeline's arguments."""

from __future__ import annotations

import dataclasses
from typing import Any

from halgo._language.expr import Expr, Range
from halgo._language.param import ImageParam, Input, InputDescription, OutputImageParam, as_image
from halgo._types.enums import ArgumentKind
from halgo._types.type import Type


@dataclasses.dataclass(eq=False)
class ArgumentEstimates:
    """The declared range and typical values of an argument."""

    scalar_def: Expr = dataclasses.field(default_factory=Expr)
    scalar_min: Expr = dataclasses.field(default_factory=Expr)
    scalar_max: Expr = dataclasses.field(default_factory=Expr)
    scalar_estimate: Expr = dataclasses.field(default_factory=Expr)
    buffer_estimates: list[Range] = dataclasses.field(default_factory=list)


class Argument(InputDescription):
    """One argument of a pipeline, made from a Param, ImageParam or Buffer. Those serve wherever one does."""

    def __init__(self, source: Any = None, **keyword: Any) -> None:
        if keyword.keys() - {"im", "param", "buffer"}:
            raise TypeError(f"Argument() got unexpected keyword arguments: {sorted(keyword)}")
        source = next(iter(keyword.values()), source)
        self._input = source if isinstance(source, Input | None) else as_image(source)
        self.name, self.type, self.dimensions, self.kind = "", Type(), 0, ArgumentKind.InputScalar
        if self._input is not None:
            self.name, self.type = self._input.name(), self._input.type()
        if isinstance(self._input, OutputImageParam):
            self.dimensions = self._input.dimensions()
            self.kind = ArgumentKind.InputBuffer if isinstance(self._input, ImageParam) else ArgumentKind.OutputBuffer

    @property
    def argument_estimates(self) -> ArgumentEstimates:
        """The declared range and typical values."""
        return ArgumentEstimates() if self._input is None else self._input.parameter().get_argument_estimates()
