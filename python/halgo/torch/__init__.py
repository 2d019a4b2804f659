"""halgo for PyTorch. `import halgo` alone never imports PyTorch."""

from __future__ import annotations

import typing as _typing
from collections.abc import Callable as _Callable, Mapping as _Mapping, Sequence as _Sequence

from halgo._go.errors import HalideError as _HalideError
from halgo.torch._report import Report as Report, report as report

if _typing.TYPE_CHECKING:
    from torch import fx

    from halgo.torch._op import Operator


def _require_torch(feature: str, oldest: str) -> None:
    import torch

    if tuple(map(int, torch.__version__.split(".")[:2])) < tuple(map(int, oldest.split("."))):
        raise _HalideError(f"{feature} needs PyTorch {oldest} or later, and this is {torch.__version__}; upgrade torch")


def backend(
    module: fx.GraphModule,
    example_inputs: _Sequence[_typing.Any],
    *,
    mode: str | None = None,
    options: _Mapping[str, _typing.Any] | None = None,
) -> _Callable[..., _typing.Any]:
    """What `torch.compile(model, backend="halgo")` calls. Pass it as `backend=` where halgo is not installed."""
    _require_torch("halgo's backend for torch.compile", "2.10")
    from halgo.torch._backend import compile_graph  # imports most of PyTorch's compiler

    return compile_graph(module, example_inputs, mode, options or {})


def op(function: _Callable[..., _typing.Any]) -> Operator:
    """Makes a `jit` or `fuse` function, or a function that `jit` would take, a differentiable PyTorch operator.

    It works in eager mode, inside `torch.compile` and in CUDA graphs. Its backward pass is a generated pipeline.
    A tensor with no dimensions may stand for a number, and then has a gradient too.
    """
    _require_torch("halgo.torch.op", "2.4")
    from halgo._functions.jit import jit
    from halgo._functions.traced import Traceable
    from halgo.torch._op import Operator

    return Operator(function if isinstance(function, Traceable) else jit(function))
