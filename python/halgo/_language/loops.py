"""Loops that end early."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, overload

from halgo._go.bridge import call
from halgo._go.extensions import extensions
from halgo._language.expr import Expr, ExprLike, Operand, as_index, as_operand, as_operands
from halgo._language.scope import thread

__all__ = ["while_loop"]


@overload
def while_loop(
    cond: Callable[..., ExprLike], body: Callable[..., Sequence[ExprLike]], init: Sequence[ExprLike], limit: ExprLike
) -> tuple[Expr, ...]: ...
@overload
def while_loop(
    cond: Callable[[Expr], ExprLike], body: Callable[[Expr], ExprLike], init: ExprLike, limit: ExprLike
) -> Expr: ...
def while_loop(cond: Callable[..., Any], body: Callable[..., Any], init: Any, limit: ExprLike) -> Any:
    """The state after `state = body(*state)` has run while `cond(*state)` holds, but at most `limit` times.

    `init` is one value or a tuple, and the result is the same. Each element loops by itself, and takes the time of its
    own steps. The two functions run now, on Exprs, and `body` perhaps more than once: a Python number in `init` takes
    the type that `body` gives it. Inside `fuse` the state is arrays.
    """
    for name, function in (("cond", cond), ("body", body)):
        if isinstance(function, Operand) or not callable(function):
            raise TypeError(f"while_loop(): {name} must be a function of the state, not {type(function).__name__}")
    if thread.scope is not None and thread.scope.is_numpy:
        return extensions.loop_on_arrays(cond, body, init, limit)
    initial = as_operands(init)
    state: list[Expr] = []
    following: list[Any] = []
    for _ in range(len(initial) + 2):
        retyped = call("LoopState", initial, following)
        if [value.type() for value in retyped] == [value.type() for value in state]:
            break
        state = retyped
        following = as_operands(_returned("body", body(*state)))
    condition = as_operand(_returned("cond", cond(*state)))
    final = call("DefineLoop", state, initial, condition, following, as_index(limit))
    return tuple(final) if len(final) > 1 or isinstance(init, Sequence) else final[0]


def _returned(name: str, result: object) -> object:
    if result is None:
        raise TypeError(
            f"while_loop(): {name} returned None. It must return Exprs, and cannot change the state in place"
        )
    return result
