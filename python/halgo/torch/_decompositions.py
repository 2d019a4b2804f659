"""Breaks composite operators into the elementwise ones and reductions that pipelines are made of."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch._prims_common import is_contiguous_or_false
from torch.fx.experimental.symbolic_shapes import statically_known_true

from halgo.torch._nodes import can_hold
from halgo.torch._numbers import HALVES

aten = torch.ops.aten

# PyTorch's own decompositions, of just those operators whose parts all fuse.
_BORROWED = """
    _batch_norm_no_update _batch_norm_with_update_functional _fused_rms_norm _fused_rms_norm_backward _log_softmax
    _log_softmax_backward_data _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _prelu_kernel _prelu_kernel_backward _safe_softmax _softmax_backward_data
    addcdiv addcmul all aminmax batch_norm_backward binary_cross_entropy_with_logits celu deg2rad detach elu
    elu_backward frac gelu gelu_backward glu hardshrink hardsigmoid hardsigmoid_backward hardswish hardswish_backward
    hardtanh hardtanh_backward huber_loss huber_loss_backward leaky_relu leaky_relu_backward lerp linalg_vector_norm
    log_sigmoid_backward log_sigmoid_forward logsumexp masked_fill mish mish_backward mse_loss mse_loss_backward
    nan_to_num nansum native_batch_norm native_batch_norm_backward native_dropout_backward native_group_norm
    native_group_norm_backward native_layer_norm native_layer_norm_backward new_full new_ones new_zeros rad2deg rsub
    sigmoid_backward silu silu_backward smooth_l1_loss smooth_l1_loss_backward softplus softplus_backward softshrink std
    std_mean tanh_backward threshold threshold_backward xlogy
"""


def _widened(x: Tensor) -> Tensor:
    return x.float() if x.dtype in HALVES else x


def _softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    wide = _widened(x).contiguous()
    powers = torch.exp(wide - wide.amax(dim, keepdim=True))
    result = powers * powers.sum(dim, keepdim=True).reciprocal()
    return result if half_to_float else result.to(x.dtype)


def _var_mean(
    x: Tensor, dim: Sequence[int] | None = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """Two passes, since the mean of squares less the square of the mean cancels."""
    dims, wide = list(dim or range(x.dim())), _widened(x)
    count = math.prod(x.shape[d] for d in dims) if x.dim() > 0 else 1
    mean = wide.mean(dims, keepdim=True)
    deviation = wide - mean
    freedom = torch.sym_max(count - (1 if correction is None else correction), 0)
    variance = (deviation * deviation).sum(dims, keepdim=keepdim) / freedom
    return variance.to(x.dtype), mean.view(variance.shape).to(x.dtype)


def _full_like(x: Tensor, value: Any, *, memory_format: Any = None, **options: Any) -> Any:
    """Drops the dependence on x, which would otherwise have to be stored."""
    if memory_format not in (None, torch.preserve_format) or not is_contiguous_or_false(x):
        return NotImplemented
    return x.new_full(x.shape, value, **options)


def _where_fusible(decompose: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(decompose)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        tensors = [each for each in args if isinstance(each, Tensor)]
        if all(map(can_hold, tensors)) and not (tensors and statically_known_true(tensors[0].numel() == 0)):
            return decompose(*args, **kwargs)
        return NotImplemented

    return guarded


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table = get_decompositions([getattr(aten, name) for name in _BORROWED.split()]) | {
        aten._softmax.default: _softmax,
        aten.full_like.default: _full_like,
        aten.zeros_like.default: functools.partial(_full_like, value=0),
        aten.ones_like.default: functools.partial(_full_like, value=1),
        aten.var_mean.correction: _var_mean,
        aten.var.correction: lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
    }
    return {operator: _where_fusible(decompose) for operator, decompose in table.items()}
