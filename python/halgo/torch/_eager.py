"""Asks eager PyTorch whether it takes a call, since tracing and decompositions skip many of its kernels' checks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch.utils._pytree import tree_map

_SIZE = 2  # the least that tells a broadcast dimension from another


def refusal(operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str | None:
    """What PyTorch raises for these numbers and for tiny tensors of these dtypes, if anything."""
    given = {formal.name: value for formal, value in zip(operator._schema.arguments, args, strict=False)}
    arguments = tree_map(_example, given | dict(kwargs))
    for name in arguments.keys() & {"normalized_shape", "size", "N", "C", "group"}:
        arguments[name] = tree_map(lambda size: min(size, _SIZE), arguments[name])
    if "HxW" in arguments:
        arguments["HxW"] = arguments["input"].shape[2:].numel()
    if "correction" in arguments:
        arguments["correction"] = 0  # or it warns of too few elements

    def call() -> None:
        real = tree_map(lambda each: each.make() if isinstance(each, _Tiny) else each, arguments)
        operator(*(real[name] for name in given), **{name: real[name] for name in kwargs})

    return _error_of(call)


class _Tiny:
    def __init__(self, tensor: torch.Tensor) -> None:
        self.shape = torch.Size(min(_example(size), _SIZE) for size in tensor.shape)
        self._dtype, self._device = tensor.dtype, tensor.device

    def make(self) -> torch.Tensor:
        return torch.ones(self.shape, dtype=self._dtype, device=self._device)


def _example(value: Any) -> Any:
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return value.node.pytype(_SIZE) if value.node.hint is None else value.node.hint
    return _Tiny(value) if isinstance(value, torch.Tensor) else value


def _error_of(call: Callable[[], None]) -> str | None:
    with ThreadPoolExecutor(1) as thread:  # which has none of the modes that trace this one
        error = thread.submit(call).exception()
    return None if error is None else str(error).partition("\n")[0]
