"""B-splines: their weights, and the filter that finds the coefficients of the one through an array's samples."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Unpack

import numpy as np

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._types.type import Float, Type
from halgo.ndimage._arguments import check_axis, check_mode, whole
from halgo.ndimage._image import Image, axis_vars
from halgo.ndimage._passes import Boundary, late_axes, over, separable, summed, working_type
from halgo.ndimage._steps import CallOptions, Step, Subject, run

__all__ = ["spline_filter", "spline_filter1d"]

_SYMMETRIES = {"reflect": "reflect", "grid-mirror": "reflect", "nearest": "reflect", "grid-wrap": "wrap"}


def spline_filter1d(
    input: Any,
    order: int = 3,
    axis: int = -1,
    output: Any = np.float64,
    mode: str = "mirror",
    **options: Unpack[CallOptions],
) -> Any:
    """The coefficients of the spline of some order that passes through the samples along one axis."""
    output = None if "out" in options and output is np.float64 else output
    return run("spline_filter1d", _plan_line, input, output, options, order, axis, mode)


def spline_filter(
    input: Any, order: int = 3, output: Any = np.float64, mode: str = "mirror", **options: Unpack[CallOptions]
) -> Any:
    """`spline_filter1d` along each axis in turn: what interpolation with `prefilter=False` expects."""
    output = None if "out" in options and output is np.float64 else output
    return run("spline_filter", _plan, input, output, options, order, mode)


def check_order(order: Any, least: int = 0) -> int:
    if not least <= order <= 5:
        raise RuntimeError(f"spline order not supported: {order} is not between {least} and 5")
    return int(whole(order))


def _plan_line(subject: Subject, order: int, axis: int, mode: str) -> Step:
    axes = [check_axis(axis, subject.ndim)] if check_order(order) > 1 else []
    return prefilter(axes, frozenset(), int(order), check_mode(mode), subject.element)


def _plan(subject: Subject, order: int, mode: str) -> Step:
    axes, order = range(subject.ndim), check_order(order, 2)
    return prefilter(axes, late_for(subject, axes, order), order, check_mode(mode), subject.element)


def late_for(subject: Subject, axes: Sequence[int], order: int) -> frozenset[int]:
    """The `late_axes` of the prefilter."""
    size = 2 * len(_response(order, working_type(subject.source, subject.element))) - 1
    return late_axes(subject.shape, dict.fromkeys(axes, size))


def symmetry_of(mode: str) -> str:
    """The filter mode by which a spline goes on beyond its samples."""
    return _SYMMETRIES.get(mode, "mirror")


def prefilter(axes: Sequence[int], late: frozenset[int], order: int, mode: str, element: Type) -> Step:
    passes = tuple(
        Step(_along, axis, Boundary(symmetry_of(mode), is_late=axis in late), order, element) for axis in axes
    )
    return Step(separable, element, passes)


def _along(image: Image, axis: int, boundary: Boundary, order: int, element: Type) -> Image:
    work = working_type(image.type, element)
    response = _response(order, work)
    radius, values = len(response) - 1, [op.cast(work, op.f64(each)) for each in response]
    table = Image.define("response", [2 * radius + 1], op.mux(op.i32(op.abs(axis_vars(1)[0] - radius)), values))
    tap = over(2 * radius + 1)
    return summed(image, f"coefficients_{axis}", image.to(work).shifted({axis: tap - radius}) * table[[tap]])


@functools.cache
def _response(order: int, work: Type) -> list[float]:
    """Half of the impulse response of the inverse of the sampled spline, as far as a float type can show it.

    It decays so fast that a sum over it beats the usual recursions, which neither vectorize along rows nor tile.
    """
    fraction = Fraction(1 - order % 2, 2)
    samples = [sum(c * fraction**power for power, c in enumerate(piece)) for piece in _pieces(order)]
    polynomial = np.trim_zeros(np.array([np.longdouble(s.numerator) / s.denominator for s in samples]))
    poles = np.array([root for root in np.roots(polynomial.astype(float)) if abs(root) < 1], np.longdouble)
    for _ in range(2):  # Newton's steps, for the last bits
        poles -= np.polyval(polynomial, poles) / np.polyval(np.polyder(polynomial), poles)
    residues = poles ** (len(poles) - 1) / np.polyval(np.polyder(polynomial), poles)
    radius = math.ceil(-(24 if work == Float(32) else 53) / math.log2(max(abs(poles))))
    return [float((residues * poles**distance).sum()) for distance in range(radius + 1)]


@functools.cache
def _pieces(order: int) -> list[list[Fraction]]:
    """For each tap, the coefficients of its weight as a polynomial in the fraction, from the constant one up."""

    def coefficient(whole_part: int, power: int) -> Fraction:
        terms = (
            (-1) ** j * math.comb(order + 1, j) * (whole_part - j) ** (order - power) for j in range(whole_part + 1)
        )
        return Fraction(math.comb(order, power) * sum(terms), math.factorial(order))

    return [[coefficient(order - tap, power) for power in range(order + 1)] for tap in range(order + 1)]


def weights(order: int, fraction: Expr) -> list[Expr]:
    """Those of the order + 1 taps, for a fraction from 0 to 1."""

    def evaluate(piece: Sequence[Fraction]) -> Expr:
        value = op.cast(fraction.type(), op.f64(float(piece[-1])))
        for coefficient in reversed(piece[:-1]):
            value = value * fraction + float(coefficient) if coefficient else value * fraction
        return value

    return [evaluate(piece) for piece in _pieces(order)]
