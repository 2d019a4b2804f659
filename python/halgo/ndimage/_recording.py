"""Records what a caller's function does with a few numbers, so that a pipeline can do the same at every element.

The function runs at each call, so the record is never stale. Calls share code if their records differ only in numbers.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo.ndimage import _formulas
from halgo.ndimage._arguments import constant_array
from halgo.ndimage._missing import ComplexDataError, unsupported
from halgo.ndimage._steps import Variable

_Places = np.ndarray[Any, Any]  # on a tape
_MOST_VARIABLES = 256  # further numbers are written into the code
_REARRANGING = "diagonal", "flip", "ravel", "reshape", "roll", "squeeze", "take", "transpose"
_JOINING = "concatenate", "hstack", "stack", "vstack"


class Operation(NamedTuple):
    name: str
    operands: tuple[int, ...]  # places on the tape
    extra: tuple[Any, ...] = ()


class Record(NamedTuple):
    """The operations' places on the tape follow those of the arguments."""

    operations: tuple[Operation, ...]
    results: tuple[int, ...]
    numbers: tuple[Any, ...]

    def replay(self, arguments: Sequence[Expr]) -> list[Expr]:
        tape: list[Any] = list(arguments)
        for name, places, extra in self.operations:
            operands = [tape[place] for place in places]
            if name == "number":
                tape.append(op.f64(self.numbers[extra[0]]))
            elif name == "literal":
                tape.append(Expr(extra[0] == "True") if extra[0] in ("True", "False") else op.f64(float(extra[0])))
            elif name == "sort":
                tape.append(_formulas.sort(operands))
            elif name == "item":
                tape.append(operands[0][extra[0]])
            elif name in _formulas.REDUCTIONS:
                tape.append(_formulas.REDUCTIONS[name](operands, *extra))
            else:
                tape.append(_formulas.ELEMENTWISE[name](*operands))
        return [op.strict_float(op.f64(tape[place])) for place in self.results]


def record(caller: str, function: Callable[[Recorded], Any], count: int) -> Record:
    """function takes a vector of count numbers, and gives a number or a sequence."""
    first, second = (_Tape(caller, count).run(function) for _ in range(2))
    if first[:2] != second[:2] or not np.array_equal(first.numbers, second.numbers, equal_nan=True):
        raise unsupported(f"a function for {caller} that keeps a state or draws random numbers", "use SciPy's")
    return first._replace(numbers=tuple(map(Variable, first.numbers)))


class _Tape:
    def __init__(self, caller: str, count: int) -> None:
        self._caller, self._count = caller, count
        self._operations: list[Operation] = []
        self._numbers: list[np.float64] = []

    def run(self, function: Callable[[Recorded], Any]) -> Record:
        result = function(Recorded(self, np.arange(self._count)))
        if result is None:
            raise TypeError(f"The function given to {self._caller} returned None; it must return its result")
        results = tuple(self.places(result).ravel().tolist())
        return Record(tuple(self._operations), results, tuple(self._numbers))

    def add(self, name: str, operands: Any = (), *extra: Any) -> int:
        self._operations.append(Operation(name, tuple(map(int, operands)), extra))
        return self._count + len(self._operations) - 1

    def places(self, value: Any, *, is_literal: bool = False) -> _Places:
        if isinstance(value, Recorded):
            if value.tape is not self:
                self.refuse("keeping values from one call to the next", "give the function no state")
            return value.places
        if isinstance(value, list | tuple):
            return np.array([self.places(each) for each in value], int)
        numbers = constant_array(value, f"an array that the function of {self._caller} uses")
        if numbers.dtype.kind == "c":
            raise ComplexDataError
        if numbers.dtype.kind not in "biuf":
            raise TypeError(f"The function given to {self._caller} must compute with numbers, not with {value!r}")
        return np.reshape([self._number(each, is_literal) for each in numbers.ravel().tolist()], numbers.shape)

    def _number(self, value: float, is_literal: bool) -> int:
        if is_literal or isinstance(value, bool) or len(self._numbers) >= _MOST_VARIABLES:
            return self.add("literal", (), repr(value))  # as text, since 0.0 equals -0.0 and NaN nothing
        self._numbers.append(np.float64(value))
        return self.add("number", (), len(self._numbers) - 1)

    def along_last_axis(self, name: str, places: _Places, *extra: Any) -> Recorded:
        rows = places.reshape(math.prod(places.shape[:-1]), places.shape[-1])
        return Recorded(self, np.array([self.add(name, row, *extra) for row in rows], int).reshape(places.shape[:-1]))

    def elementwise(self, name: str, *operands: Any) -> Recorded:
        return self.along_last_axis(name, np.stack(np.broadcast_arrays(*map(self.places, operands)), -1))

    def reduce(self, name: str, values: Any, axis: Any = None, *, keepdims: bool = False, **extra: float) -> Recorded:
        places = self.places(values)
        axes = np.arange(places.ndim)[slice(None) if axis is None else np.atleast_1d(axis)]
        if not (count := math.prod(places.shape[each] for each in axes)):
            self.refuse(f"{name} of no values", "select at least one")
        if unknown := set(extra) - {"ddof" if name.endswith(("var", "std")) else "q" if name == "quantile" else ""}:
            self.refuse(f"the argument {unknown.pop()} of {name}", "leave it out")
        moved = np.moveaxis(places, axes.tolist(), range(-len(axes), 0))
        moved = moved.reshape(*moved.shape[: places.ndim - len(axes)], count)
        result = self.along_last_axis(name, moved, *map(float, extra.values()))
        return Recorded(self, np.expand_dims(result.places, axes.tolist())) if keepdims else result

    def refuse(self, what: str, remedy: str) -> NoReturn:
        raise unsupported(f"{what} in the function given to {self._caller}, which is traced", remedy)


class Recorded(NDArrayOperatorsMixin):
    """Stands for a NumPy array or scalar of float64s or bools."""

    def __init__(self, tape: _Tape, places: Any) -> None:
        self.tape, self.places = tape, np.asarray(places)
        self.shape, self.ndim, self.size = self.places.shape, self.places.ndim, self.places.size

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Recorded]:
        return (Recorded(self.tape, each) for each in self.places)

    def __getitem__(self, index: Any) -> Recorded:
        return Recorded(self.tape, self.places[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        if isinstance(index, Recorded):
            self.tape.refuse("assigning through a mask", "use np.where")
        self.places[index] = self.tape.places(value)

    def __getattr__(self, name: str) -> Any:
        if name in _formulas.REDUCTIONS or name in ("clip", "dot", "round"):
            return functools.partial(getattr(np, name), self)
        if name in ("copy", "diagonal", "flatten", "ravel", "reshape", "squeeze", "take", "transpose"):
            return lambda *args, **kwargs: Recorded(self.tape, getattr(self.places, name)(*args, **kwargs))
        if name == "T":
            return Recorded(self.tape, self.places.T)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            self.tape.refuse(f"the attribute {name}", "use NumPy's arithmetic and reductions")
        raise AttributeError(f"A traced array has no attribute {name}")

    def astype(self, dtype: Any) -> Any:
        name = {"bool": "logical_or", "int64": "trunc", "float64": "positive"}.get(np.dtype(dtype).name)
        if name is None:
            self.tape.refuse(f"astype({np.dtype(dtype)})", "convert to bool, int or float")
        return self.tape.elementwise(name, *[self] * getattr(np, name).nin)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        name, tape = ufunc.__name__, self.tape
        if method != "__call__" or set(kwargs) - {"out"} or name not in (*_formulas.ELEMENTWISE, "matmul"):
            tape.refuse(f"this use of np.{name}", "use another of NumPy's functions, with no keywords")
        if name == "power":  # a literal exponent lets the compiler multiply
            inputs = inputs[0], Recorded(tape, tape.places(inputs[1], is_literal=True))
        result = _dot(tape, *inputs) if name == "matmul" else tape.elementwise(name, *inputs)
        (out,) = kwargs.get("out", (None,))
        if out is None or (isinstance(out, Recorded) and not out.ndim):  # a scalar is immutable
            return result
        if not isinstance(out, Recorded):
            tape.refuse("storing in a NumPy array", "use the result of the operation")
        out[...] = result
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name, tape = function.__name__, self.tape
        if name in _COMPOSITES:
            try:
                inspect.signature(_COMPOSITES[name]).bind(tape, *args, **kwargs)
            except TypeError:
                tape.refuse(f"these arguments of {name}", "leave out the optional ones")
            return _COMPOSITES[name](tape, *args, **kwargs)
        if name in _formulas.REDUCTIONS:
            return tape.reduce(name, *args, **kwargs)
        if name in _REARRANGING:
            return Recorded(tape, function(tape.places(args[0]), *args[1:], **kwargs))
        if name in _JOINING:
            return Recorded(tape, function([tape.places(each) for each in args[0]], *args[1:], **kwargs))
        tape.refuse(f"np.{name}", "use the functions that the manual lists")

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        self.tape.refuse("making an array or an index from traced values", "use np.stack, or np.where for a mask")

    def __bool__(self) -> NoReturn:
        self.tape.refuse("if, and, or, min and max on the values", "use np.where, &, |, np.minimum and np.maximum")

    def __hash__(self) -> NoReturn:
        self.tape.refuse("a set or a dictionary of the values", "compare them with == and np.sort")

    def __float__(self) -> NoReturn:
        self.tape.refuse("float, int and the math module", "use NumPy's functions, such as np.floor and np.sqrt")

    __int__ = __index__ = __float__


def _dot(tape: _Tape, a: Any, b: Any) -> Recorded:
    a, b = Recorded(tape, tape.places(a)), Recorded(tape, tape.places(b))
    if not (1 <= a.ndim <= 2 and 1 <= b.ndim <= 2):
        tape.refuse("a product of anything but vectors and matrices", "multiply, and sum along an axis")
    if a.shape[-1] != b.shape[0]:
        raise ValueError(f"The shapes {a.shape} and {b.shape} do not fit a product")
    return tape.reduce("sum", a[..., None] * b, -2) if b.ndim == 2 else tape.reduce("sum", a * b, -1)


def _sort(tape: _Tape, values: Any, axis: int | None = -1) -> Recorded:
    places = tape.places(values).ravel() if axis is None else np.moveaxis(tape.places(values), axis, -1)
    lists = tape.along_last_axis("sort", places).places[..., None]
    items = [tape.along_last_axis("item", lists, rank).places for rank in range(places.shape[-1])]
    return Recorded(tape, np.stack(items, axis or 0))


def _quantile(tape: _Tape, values: Any, q: Any, axis: Any = None, **options: Any) -> Recorded:
    if not all(0 <= each <= 1 for each in np.ravel(q)):
        raise ValueError("Quantiles must lie between 0 and 1, and percentiles between 0 and 100")
    results = [tape.reduce("quantile", values, axis, q=each, **options) for each in np.ravel(q)]
    return Recorded(tape, tape.places(results if np.ndim(q) else results[0]))


def _clip(tape: _Tape, values: Any, a_min: Any = None, a_max: Any = None) -> Any:
    values = values if a_min is None else tape.elementwise("maximum", values, a_min)
    return values if a_max is None else tape.elementwise("minimum", values, a_max)


def _average(tape: _Tape, values: Recorded, *, weights: Any = None) -> Any:
    return values.mean() if weights is None else (values * weights).sum() / np.sum(weights)


def _where(tape: _Tape, *operands: Any) -> Recorded:
    if len(operands) != 3:
        tape.refuse("np.where with one argument", "pass three")
    return tape.elementwise("where", *operands)


_COMPOSITES: dict[str, Callable[..., Any]] = {
    "average": _average,
    "clip": _clip,
    "diff": lambda tape, values: values[..., 1:] - values[..., :-1],
    "dot": _dot,
    "norm": lambda tape, values: np.sqrt((values * values).sum()),
    "percentile": lambda tape, values, q, *args, **options: _quantile(
        tape, values, np.divide(q, 100), *args, **options
    ),
    "quantile": _quantile,
    "round": lambda tape, values, decimals=0: np.rint(values * 10.0**decimals) / 10.0**decimals,
    "sort": _sort,
    "where": _where,
}
