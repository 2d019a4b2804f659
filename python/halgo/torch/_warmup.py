"""Compiles a graph's pipelines side by side, ahead of its first call."""

from __future__ import annotations

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch import fx

import halgo as hl
from halgo.torch._pipelines import Argument, Input, Launch
from halgo.torch._sizes import Size, Symbols, shape_of, strides_of, value_of

_MOST_THREADS = 8


class _Blank(NamedTuple):
    """Describes a tensor like one of the first call's."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    views: tuple[tuple[str, tuple[int, ...]], ...] = ()

    def make(self) -> torch.Tensor:
        tensor = torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=self.device)
        for method, sizes in self.views:
            tensor = getattr(tensor, method)(sizes)
        return tensor


def warm_up(launches: list[Launch], symbols: Symbols) -> None:
    """Code is specialized on its arguments' layouts, so each pipeline is run once, on blank tensors."""
    calls = dict.fromkeys((launch.pipeline, _arguments(launch, symbols)) for launch in launches)
    threads = min(len(calls), len(os.sched_getaffinity(0)), _MOST_THREADS)
    if threads > 1:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(_run, calls))


def _run(call: tuple[hl.Callable, tuple[Any, ...]]) -> None:
    pipeline, arguments = call
    with contextlib.suppress(torch.OutOfMemoryError):  # the real call will compile it instead
        pipeline(*(each.make() if isinstance(each, _Blank) else each for each in arguments))


def _arguments(launch: Launch, symbols: Symbols) -> tuple[Any, ...]:
    def examples(sizes: list[Size]) -> tuple[int, ...]:
        return tuple(map(symbols.example, sizes))

    def blank(node: fx.Node, shape: list[Size], strides: list[Size]) -> _Blank:
        return _Blank(examples(shape), examples(strides), value_of(node).dtype, launch.device)

    def describe(argument: Argument) -> Any:
        if isinstance(argument, Input):
            node, views = argument.node, tuple((method, examples(sizes)) for method, sizes in argument.views)
            return blank(node, shape_of(node), strides_of(node))._replace(views=views)
        return True if isinstance(argument, fx.Node) else symbols.example(argument)  # any type of Param takes True

    outputs = [blank(output.node, output.shape, output.strides) for output in launch.outputs]
    return *map(describe, launch.arguments), *outputs
