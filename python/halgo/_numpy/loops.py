"""`while_loop` on arrays, and the ufuncs that need one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from halgo._functions.structures import is_a
from halgo._go.bridge import call
from halgo._go.errors import HalideError
from halgo._language import operators as ops
from halgo._language.expr import Expr
from halgo._numpy.array import Array, nodes_of
from halgo._numpy.conversion import as_array, as_operand, cast, elementwise, is_scalar, kind_of, result_type
from halgo._numpy.dtypes import BOOL, INT32, like, scalar_type
from halgo._numpy.formulas import copysign, multiply
from halgo._numpy.trace import current


def loop_on_arrays(cond: Callable[..., Any], body: Callable[..., Any], init: Any, limit: Any) -> Any:
    """The state is broadcast to one shape, which takes in whatever the body and the condition read."""
    trace, is_tuple = current(), is_a(init, (tuple, list))
    initial, limit = [as_operand(each) for each in (init if is_tuple else [init])], as_operand(limit)
    if result_type(limit).kind not in "iu":
        raise TypeError(f"while_loop(): limit must be an integer, not {result_type(limit)}")
    dtypes, shape = [result_type(each) for each in initial], _common_shape([*initial, limit])
    for _ in range(len(initial) + 3):
        state = [
            Array(node, is_scalar=True) for node in call("StateArrays", trace.graph, [*map(scalar_type, dtypes)], shape)
        ]
        following, condition = _stepped(body, state), as_array(cond(*state))
        # A Python number in init takes the type that body gives it.
        settled = [
            result_type(start, step) if isinstance(kind_of(start), type) else dtype
            for start, step, dtype in zip(initial, following, dtypes, strict=True)
        ]
        wider = _common_shape([*state, *following, condition])
        if settled == dtypes and _texts(wider) == _texts(state[0]._sizes):
            break
        dtypes, shape = settled, wider
    if condition.dtype != BOOL:
        raise HalideError(
            f"The condition of a while_loop must be a bool, not {condition.dtype}; compare it with something"
        )
    for number, (dtype, step) in enumerate(zip(dtypes, following, strict=True)):
        if (given := result_type(state[number], step) if is_scalar(step) else step.dtype) != dtype:
            raise HalideError(
                f"The body of a while_loop changes value {number} of its state from {dtype} to {given}; "
                "convert what it returns, or the initial value, with astype"
            )
    starts, steps = ([cast(*pair) for pair in zip(values, dtypes, strict=True)] for values in (initial, following))
    nodes = trace.call_graph("While", trace.graph, *nodes_of([state, starts, condition, steps, cast(limit, INT32)]))
    final = tuple(Array(node, is_scalar=True) for node in nodes)
    return final if is_tuple else final[0]


def _stepped(body: Callable[..., Any], state: Sequence[Array]) -> list[Any]:
    given = body(*(each.copy() for each in state))
    following = given if is_a(given, (tuple, list)) else [given]
    if given is None or len(following) != len(state):
        raise HalideError(f"The body of a while_loop must return the {len(state)} value(s) of its state")
    return [as_operand(each) for each in following]


def _common_shape(operands: Sequence[Any]) -> Any:
    return call("CommonShape", current().graph, [each._sizes for each in operands if not is_scalar(each)])


def _texts(sizes: Sequence[Any]) -> list[Any]:
    return [size if isinstance(size, int) else call("String", size) for size in sizes]


def _on_elements(name: str, formula: Callable[..., Any], *arrays: Array) -> Any:
    return elementwise(name, formula, arrays, [each.dtype for each in arrays])


def _reduced(rest: Expr, divisor: Expr) -> Expr:
    """Takes off a whole multiple of the divisor, exactly, and so up to a significand's bits from the quotient."""
    scale = like(rest, 2.0**1000 if rest.type().bits() == 64 else 2.0**120)
    for _ in range(2):
        divisor = ops.select(ops.is_inf(rest / divisor), multiply(divisor, scale), divisor)
    return ops.fma(-ops.trunc(rest / divisor), divisor, rest)


def fmod(a: Array, b: Array, *, is_one_step: bool) -> Any:
    """C's remainder of floats, which is exact. Only a quotient too large to hold all its digits enters the loop."""

    def first_step(a: Expr, b: Expr) -> Expr:
        quotient = ops.trunc(ops.abs(a) / ops.abs(b))
        waits = (quotient == 0) | (ops.is_inf(quotient) & ops.is_finite(a) & (b != 0))
        return ops.select(waits, ops.abs(a), ops.fma(-quotient, ops.abs(b), ops.abs(a)))

    rest, size = _on_elements("fmod", first_step, a, b), abs(b)
    if not is_one_step:
        rest = loop_on_arrays(lambda r: abs(r) >= size, lambda r: _on_elements("fmod", _reduced, r, size), rest, 64)
    return _on_elements("fmod", lambda r, s, a: copysign(ops.select(r < 0, r + s, r), a), rest, size, a)


def integer_power(base: Array, exponent: Array) -> Any:
    def body(result: Any, square: Any, rest: Any) -> Any:
        return np.where(rest & 1, result * square, result), square * square, rest >> 1

    return loop_on_arrays(lambda *state: state[2] > 0, body, (base.dtype.type(1), base, exponent), 64)[0]


def gcd(a: Array, b: Array) -> Any:
    start = tuple(cast(abs(each), f"u{a.itemsize}") for each in (a, b))
    return cast(loop_on_arrays(lambda x, y: y != 0, lambda x, y: (y, x % y), start, 128)[0], a.dtype)


def lcm(a: Array, b: Array) -> Any:
    x, y, common = (cast(each, f"u{a.itemsize}") for each in (abs(a), abs(b), gcd(a, b)))
    return cast(x // common * y, a.dtype)
