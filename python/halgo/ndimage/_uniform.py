"""The mean over a box."""

from __future__ import annotations

from typing import Any, Unpack

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._types.type import Float, Type
from halgo.ndimage._boxes import Side, box_sides, line_side
from halgo.ndimage._image import Image
from halgo.ndimage._passes import Boundary, Placement, holds, over, separable, summed, working_type
from halgo.ndimage._steps import CallOptions, Step, Subject, run

__all__ = ["uniform_filter", "uniform_filter1d"]

_EXACT_IN_FLOAT32 = 1 << 23  # a sum up to this is exact, and so is its quotient once that is truncated


def uniform_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    **options: Unpack[CallOptions],
) -> Any:
    """The mean of size neighbours along one axis."""
    return run("uniform_filter1d", _plan_line, input, output, options, size, axis, mode, cval, origin)


def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    **options: Unpack[CallOptions],
) -> Any:
    """`uniform_filter1d` along each axis in turn. size, mode and origin may have a value for each."""
    return run("uniform_filter", _plan, input, output, options, size, mode, cval, origin, axes)


def _plan_line(subject: Subject, size: int, axis: int, mode: str, cval: float, origin: int) -> Step:
    return _means(subject, [line_side(subject.ndim, size, axis, mode, cval, origin)], cval)


def _plan(subject: Subject, size: Any, mode: Any, cval: float, origin: Any, axes: Any) -> Step:
    return _means(subject, box_sides(subject.shape, size, mode, cval, origin, axes), cval)


def _means(subject: Subject, sides: list[Side], cval: float) -> Step:
    passes, source = [], subject.source
    for side in sides:
        work = working_type(source, subject.element)
        if not source.is_float() and not subject.element.is_float():
            is_whole = side.boundary.cval is None or holds(source, cval)
            work = Float(32) if is_whole and side.size.value <= _EXACT_IN_FLOAT32 >> source.bits() else work
        passes.append(Step(_mean, *side, work))
        source = subject.element
    return Step(separable, subject.element, tuple(passes))


def _mean(image: Image, axis: int, boundary: Boundary, size: Expr, placement: Placement, work: Type) -> Image:
    line = boundary.fill(image.to(work), axis)
    total = summed(image, f"along_{axis}", line.shifted({axis: placement.start(size) + over(size)}))
    return image.like("mean", total.here() / op.cast(work, size))
