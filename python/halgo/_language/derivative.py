"""Reverse-mode differentiation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from halgo._go.bridge import call_slow
from halgo._go.errors import HalideError
from halgo._language.expr import Range, Region, as_ranges
from halgo._language.func import Func
from halgo._language.param import Input, Param, as_image

_PURE = -1


class _Gradient(NamedTuple):
    of: Func | Input
    update: int
    func: Func | None
    error: str
    is_flat: bool  # the error is that the outputs move only in steps


class Derivative:
    """The gradients that `propagate_adjoints` found, as Funcs.

    `d[x]` takes a Func, ImageParam, Buffer or Param. For a Func with updates it is the gradient of the pure definition,
    and `d[f, n]` that of the values which update n leaves. It raises if there is none.
    """

    __module__ = "halgo"

    def __init__(
        self, outputs: Sequence[Func], adjoints: Sequence[Func | None], regions: Sequence[list[Range]]
    ) -> None:
        self._gradients = [_Gradient(*each) for each in call_slow("PropagateAdjoints", outputs, adjoints, regions)]

    def __getitem__(self, key: Any) -> Func:
        subject, update = key if isinstance(key, tuple) else (key, _PURE)
        subject = subject if isinstance(subject, Func | Param) else as_image(subject)
        gradient = self._find(subject, update)
        if gradient is None:
            cause = f"it has no update {update}" if self._find(subject) else "the output does not read it"
            raise HalideError(f'Can\'t differentiate with respect to "{subject.name()}": {cause}.')
        if gradient.func is None:
            raise HalideError(gradient.error)
        return gradient.func

    __iter__ = None

    def _find(self, subject: Func | Input, update: int = _PURE) -> _Gradient | None:
        return next((each for each in self._gradients if each.of is subject and each.update == update), None)


def propagate_adjoints(output: Func, adjoint: Any = None, output_bounds: Region | None = None) -> Derivative:
    """Differentiates a loss with respect to everything that output reads.

    With no adjoint, output is the loss and has no dimensions. Otherwise adjoint is the gradient of the loss with
    respect to output: a Func, with the (min, extent) of each dimension in output_bounds, or a Buffer, array or
    ImageParam, whose own bounds are the default.
    """
    region = [] if output_bounds is None else as_ranges(output_bounds)
    if adjoint is not None and not isinstance(adjoint, Func):
        image = as_image(adjoint)
        adjoint, region = Func(image), image._bounds() if output_bounds is None else region
    return Derivative([output], [adjoint], [region])
