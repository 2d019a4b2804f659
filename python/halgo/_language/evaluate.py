"""Computes the value of an Expr."""

from __future__ import annotations

from typing import Any

from halgo._calls.context import JITUserContext
from halgo._calls.target import get_jit_target_from_environment
from halgo._language.func import Func


def evaluate(expr: Any, *, context: JITUserContext | None = None, stream: Any = None) -> Any:
    """The value of an Expr that has no Vars, or a tuple of the values of several."""
    return _evaluate(expr, False, context, stream)


def evaluate_may_gpu(expr: Any, *, context: JITUserContext | None = None, stream: Any = None) -> Any:
    """`evaluate`, on the GPU if the variable HL_JIT_TARGET names one."""
    return _evaluate(expr, get_jit_target_from_environment().has_gpu_feature(), context, stream)


def _evaluate(expr: Any, on_gpu: bool, context: JITUserContext | None, stream: Any) -> Any:
    func = Func("evaluate")
    func[()] = expr
    if on_gpu:
        func.gpu_single_thread()
    result = func.realize(context=context, stream=stream)
    return tuple(each[()] for each in result) if isinstance(result, tuple) else result[()]
