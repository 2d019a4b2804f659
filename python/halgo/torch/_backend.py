"""The backend for `torch.compile`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from functorch.compile import min_cut_rematerialization_partition
from torch import fx
from torch._dynamo.backends.common import aot_autograd

from halgo._go.errors import HalideError
from halgo.torch._decompositions import decompositions
from halgo.torch._report import publish
from halgo.torch._rewrite import Rewriter
from halgo.torch._warmup import warm_up


def compile_graph(
    module: fx.GraphModule, example_inputs: Sequence[Any], mode: str | None, options: Mapping[str, Any]
) -> Callable[..., Any]:
    min_operators = options.get("min_operators", 2)
    if mode is not None:
        raise HalideError(f"The halgo backend has no mode {mode!r}; leave mode out")
    if unknown := sorted(options.keys() - {"min_operators"}):
        raise HalideError(f"The halgo backend has no option {unknown[0]!r}; its one option is 'min_operators'")
    if not isinstance(min_operators, int) or min_operators < 1:
        raise HalideError(f"The halgo backend's option min_operators must be a positive int, not {min_operators!r}")
    compiled: Callable[..., Any] = aot_autograd(
        inference_compiler=partial(_fuse, "inference", min_operators),
        fw_compiler=partial(_fuse, "forward", min_operators),
        bw_compiler=partial(_fuse, "backward", min_operators),
        partition_fn=min_cut_rematerialization_partition,
        decompositions=decompositions(),
    )(module, example_inputs)
    return compiled


def _fuse(kind: str, min_operators: int, module: fx.GraphModule, _: Sequence[Any]) -> Callable[[list[Any]], Any]:
    rewriter = Rewriter(module, kind, min_operators)
    publish(rewriter.report)
    warm_up(rewriter.launches, rewriter.symbols)
    return rewriter.function()
