"""Funcs that extend an image beyond its bounds.

Each takes an ImageParam, Buffer or array, or else a Func with `bounds`: one (min, extent) for each leading dimension.
A dimension with no pair, or a pair of undefined Exprs, passes through.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from halgo._go.bridge import call
from halgo._language.expr import ExprLike, Region, as_operands, as_ranges
from halgo._language.func import Func
from halgo._language.param import as_image

__all__ = ["constant_exterior", "mirror_image", "mirror_interior", "repeat_edge", "repeat_image"]


def _extend(name: str, source: Any, bounds: Region | None, *args: object) -> Func:
    if not isinstance(source, Func):
        source = as_image(source)
    if bounds is None and hasattr(source, "_bounds"):
        bounds = source._bounds()
    if bounds is None:
        raise TypeError("incompatible function arguments: the boundary condition of a Func needs its bounds")
    extended: Func = call(name, source, *args, *as_ranges(bounds))
    return extended


def constant_exterior(f: Any, exterior: ExprLike | Sequence[ExprLike], bounds: Region | None = None) -> Func:
    """Gives one value everywhere outside: `k k | a b c | k k`."""
    return _extend("ConstantExterior", f, bounds, as_operands(exterior))


def repeat_edge(f: Any, bounds: Region | None = None) -> Func:
    """Reads the nearest element: `a a | a b c | c c`."""
    return _extend("RepeatEdge", f, bounds)


def repeat_image(f: Any, bounds: Region | None = None) -> Func:
    """Tiles the plane: `b c | a b c | a b`."""
    return _extend("RepeatImage", f, bounds)


def mirror_image(f: Any, bounds: Region | None = None) -> Func:
    """Reflects, repeating the elements at the edges: `b a | a b c | c b`."""
    return _extend("MirrorImage", f, bounds)


def mirror_interior(f: Any, bounds: Region | None = None) -> Func:
    """Reflects about the elements at the edges: `c b | a b c | b a`."""
    return _extend("MirrorInterior", f, bounds)
