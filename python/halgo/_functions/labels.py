"""xarray's DataArrays as arguments. A function gets their arrays, and its results get their labels."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from halgo._functions.arguments import STATIC, Arguments
from halgo._functions.structures import mapped
from halgo._go.errors import HalideError


def is_labelled(value: Any) -> bool:
    return "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].DataArray)


def call_with_labels(function: Callable[..., Any], arguments: Arguments) -> Any:
    """A result with as many axes as the largest argument gets its names, and its coordinates where the sizes agree."""
    xarray = sys.modules["xarray"]
    labelled = {
        position: value
        for position, (value, role) in enumerate(zip(arguments.values, arguments.roles, strict=True))
        if role != STATIC and is_labelled(value)
    }
    model = max(labelled.values(), key=lambda array: array.ndim)
    values = list(arguments.values)
    for position, array in labelled.items():
        shared = [name for name in array.dims if name in model.dims]
        if shared and array.dims != model.dims[model.ndim - array.ndim :]:
            raise HalideError(
                f"The argument {arguments.names[position]} has the dimensions {array.dims}, but another has "
                f"{model.dims}, and axes are matched by position; use xarray.broadcast or transpose, or pass .data"
            )
        values[position] = array.data
    xarray.align(*labelled.values(), join="exact", copy=False)

    def label(result: Any) -> Any:
        if getattr(result, "ndim", None) != model.ndim:
            return result
        kept = {name for name, size in zip(model.dims, result.shape, strict=True) if model.sizes[name] == size}
        coordinates = {name: each for name, each in model.coords.items() if kept.issuperset(each.dims)}
        return xarray.DataArray(result, coordinates, model.dims)

    return mapped(label, arguments.pass_to(function, values))
