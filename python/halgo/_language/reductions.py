"""Inline reductions. Each takes `(expr, name)` or `(rdom, expr, name)`, where name is that of the hidden Func."""

from __future__ import annotations

from typing import Any

from halgo._go.bridge import call
from halgo._language.expr import Expr, ExprLike, as_operand
from halgo._language.var import RDom

__all__ = ["argmax", "argmin", "maximum", "minimum", "product", "sum"]

_PAIRWISE = {"maximum": "hl.max(a, b)", "minimum": "hl.min(a, b)", "sum": "a + b", "product": "a * b"}


def _reduce(kind: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Expr, ...]:
    operands = [arg for arg in args if not isinstance(arg, str)]
    operands = [*([kwargs.pop("rdom")] if "rdom" in kwargs else []), *operands]
    operands += [kwargs.pop("expr")] if "expr" in kwargs else []
    name = args[-1] if args and isinstance(args[-1], str) else kwargs.pop("name", kind)
    if kwargs or len(operands) not in (1, 2):
        raise TypeError(f"{kind}(): incompatible function arguments. It takes (expr, name) or (rdom, expr, name)")
    *domain, value = operands
    if domain and not isinstance(domain[0], RDom):
        raise TypeError(
            f"{kind}(): incompatible function arguments. It reduces over an RDom, which is the first of two operands. "
            f"To combine two values, use {_PAIRWISE.get(kind, 'hl.select')}"
        )
    return tuple(call("Reduce", kind, name, as_operand(value), *domain))


def sum(*args: ExprLike | str, **kwargs: ExprLike | str) -> Expr:
    """Adds an Expr, in its own type, over the RDom that it mentions or that is given first."""
    return _reduce("sum", args, kwargs)[0]


def product(*args: ExprLike | str, **kwargs: ExprLike | str) -> Expr:
    """Multiplies an Expr over the RDom that it mentions or that is given first."""
    return _reduce("product", args, kwargs)[0]


def minimum(*args: ExprLike | str, **kwargs: ExprLike | str) -> Expr:
    """The least of an Expr over the RDom that it mentions or that is given first."""
    return _reduce("minimum", args, kwargs)[0]


def maximum(*args: ExprLike | str, **kwargs: ExprLike | str) -> Expr:
    """The greatest of an Expr over the RDom that it mentions or that is given first."""
    return _reduce("maximum", args, kwargs)[0]


def argmin(*args: ExprLike | str, **kwargs: ExprLike | str) -> tuple[Expr, ...]:
    """The coordinates of the first `minimum`, then its value."""
    return _reduce("argmin", args, kwargs)


def argmax(*args: ExprLike | str, **kwargs: ExprLike | str) -> tuple[Expr, ...]:
    """The coordinates of the first `maximum`, then its value."""
    return _reduce("argmax", args, kwargs)
