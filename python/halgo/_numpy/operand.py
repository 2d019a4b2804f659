"""What traced arrays and numbers share: NumPy's protocols, and Python's operators in terms of those."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from halgo._functions.traced import TracedValue
from halgo._go.extensions import extensions

BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "pow": np.power, "lshift": np.left_shift, "rshift": np.right_shift, "and": np.bitwise_and,
    "or": np.bitwise_or, "xor": np.bitwise_xor, "matmul": np.matmul,
}  # fmt: skip
COMPARISONS = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal, "ne": np.not_equal,
}  # fmt: skip
UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}


if TYPE_CHECKING:
    _Base = Any  # it passes for an ndarray, with all the operators that are added below
else:
    _Base = TracedValue


class Operand(_Base):  # type: ignore[misc]
    __slots__ = ()
    __array_priority__ = 1000.0
    _python_type: type | None = None  # of an element that stands for one of Python's numbers

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return extensions.dispatch_ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self, function: Callable[..., Any], types: object, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        return extensions.dispatch(function, args, kwargs)

    def _operate(self, meaning: Callable[..., Any], ufunc: np.ufunc, *operands: Any) -> Any:
        """Applies one of Python's operators, of which self is an operand."""
        if any(each is None or type(each) is str for each in operands):
            return NotImplemented
        return extensions.dispatch_ufunc(ufunc, "__call__", operands, {})

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


def _operator(name: str, ufunc: np.ufunc, order: int) -> Callable[..., Any]:
    meaning = getattr(operator, f"__{name}__")
    return lambda self, *others: self._operate(meaning, ufunc, *(self, *others)[::order])


for _name, _ufunc in {**BINARY, **COMPARISONS, **UNARY}.items():
    setattr(Operand, f"__{_name}__", _operator(_name, _ufunc, 1))
    if _name in BINARY:
        setattr(Operand, f"__r{_name}__", _operator(_name, _ufunc, -1))
