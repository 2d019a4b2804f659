"""Linear algebra on small matrices, and on stacks of them. Each is solved in registers, by code for just its order."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from halgo._language import operators as ops
from halgo._language.expr import Expr
from halgo._numpy.array import Array
from halgo._numpy.conversion import as_array, as_floats, cast, checked, copied, elementwise, result_type
from halgo._numpy.creation import iota
from halgo._numpy.dtypes import FLOAT64, DType, like
from halgo._numpy.formulas import multiply
from halgo._numpy.number import example
from halgo._numpy.registry import implements
from halgo._numpy.sorting import in_order
from halgo._numpy.trace import OUTSIDE, refuse

LARGEST_ORDER = 8
_SWEEPS = 5  # of Jacobi's method, whose error each one squares

Rows = list[list[Expr]]


def _square(a: Any) -> Array:
    matrix = as_array(a)
    if matrix.ndim < 2:
        raise LinAlgError(f"{matrix.ndim}-dimensional array given. Array must be at least two-dimensional")
    if matrix.shape[-1] != matrix.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return matrix


def _order(size: Any, largest: int = LARGEST_ORDER) -> int:
    if not 1 <= size <= largest:
        refuse(f"linear algebra of order {example(size)}, where the range is 1 to {largest}", OUTSIDE)
    return operator.index(size)


def _result_type(*arrays: Array) -> DType:
    for each in arrays:
        if each.itemsize == 2 and each.dtype.kind not in "iu":
            raise TypeError(f"array type {each.dtype} is unsupported in linalg")
    return result_type(*map(as_floats, arrays))


def _on_rows(name: str, formula: Callable[[Rows], list[Any]], matrix: Array, *column: Any) -> tuple[Any, ...]:
    """Each row of a matrix has the column's element after it. As in NumPy, the work is in float64."""
    order = _order(matrix.shape[-1])
    entries = [each for row in range(order) for each in (*np.moveaxis(matrix[..., row, :], -1, 0), *column[row:][:1])]
    width = len(entries) // order

    def on_elements(*elements: Expr) -> list[Any]:
        return formula([list(elements[at : at + width]) for at in range(0, len(elements), width)])

    return tuple(elementwise(name, on_elements, entries, [FLOAT64] * len(entries)))


def _eliminate(rows: Rows) -> Expr:
    """Makes the rows upper triangular, with the largest pivots. Gives the sign of their permutation."""
    sign = like(rows[0][0], 1)
    for k, top in enumerate(rows):
        for row in rows[k + 1 :]:
            swaps = ops.abs(row[k]) > ops.abs(top[k])
            sign = ops.select(swaps, -sign, sign)
            for j in range(k, len(row)):
                top[j], row[j] = ops.select(swaps, row[j], top[j]), ops.select(swaps, top[j], row[j])
        for row in rows[k + 1 :]:
            factor = ops.select(top[k] == 0, like(sign, 0), row[k] / top[k])
            for j in range(k + 1, len(row)):
                row[j] = row[j] - multiply(factor, top[j])
    return sign


def _substitute(rows: Rows) -> list[Expr]:
    """Solves an upper triangle for the column after it."""
    solution: list[Expr] = []
    for k, row in reversed(list(enumerate(rows))):
        known = (a * x for a, x in zip(row[k + 1 : -1], solution, strict=True))
        solution.insert(0, functools.reduce(operator.sub, known, row[-1]) / row[k])
    return solution


def _pivots(rows: Rows) -> list[Expr]:
    """With the sign first, their product is the determinant."""
    return [_eliminate(rows), *(row[k] for k, row in enumerate(rows))]


@implements(np.linalg.det)
def _det(a: Any) -> Array:
    matrix = _square(a)
    (product,) = _on_rows("det", lambda rows: [functools.reduce(operator.mul, _pivots(rows))], matrix)
    return cast(product, _result_type(matrix))


@implements(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    matrix = _square(a)
    pivots = _on_rows("slogdet", _pivots, matrix)
    parts = functools.reduce(operator.mul, map(np.sign, pivots)), sum(np.log(abs(each)) for each in pivots)
    return type(np.linalg.slogdet([[1]]))(*(cast(each, _result_type(matrix)) for each in parts))


@implements(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    matrix, sides = _square(a), as_array(b)
    if not sides.ndim or sides.shape[-min(sides.ndim, 2)] != matrix.shape[-1]:
        raise ValueError(f"solve: the shapes {matrix.shape} and {sides.shape} do not fit")
    if sides.ndim == 1:
        return copied(_solve(matrix, sides[:, None])[..., 0])

    def formula(rows: Rows) -> list[Any]:
        is_singular = functools.reduce(operator.or_, (pivot == 0 for pivot in _pivots(rows)[1:]))
        return [is_singular, *_substitute(rows)]

    _order(matrix.shape[-1])
    is_singular, *solution = _on_rows("solve", formula, matrix[..., None, :, :], *np.moveaxis(sides, -2, 0))
    solution[0] = checked(solution[0], is_singular, LinAlgError, "Singular matrix")
    return cast(np.stack(solution, -2), _result_type(matrix, sides))


@implements(np.linalg.inv)
def _inv(a: Any) -> Any:
    matrix = _square(a)
    return _solve(matrix, np.eye(_order(matrix.shape[-1]), dtype=_result_type(matrix)))


@implements(np.linalg.cholesky)
def _cholesky(a: Any, /, *, upper: bool = False) -> Any:
    matrix = _square(a)
    if upper:
        return copied(_cholesky(matrix.mT).mT)

    def formula(rows: Rows) -> list[Any]:
        fails = Expr(False)
        for i, row in enumerate(rows):
            for j in range(i + 1):
                rest = functools.reduce(operator.sub, (row[k] * rows[j][k] for k in range(j)), row[j])
                row[j] = rest / rows[j][j] if j < i else ops.sqrt(rest)
            fails = fails | (rest <= 0)
        return [fails, *(each if j <= i else like(each, 0) for i, row in enumerate(rows) for j, each in enumerate(row))]

    fails, *entries = _on_rows("cholesky", formula, matrix)
    entries[0] = checked(entries[0], fails, LinAlgError, "Matrix is not positive definite")
    return copied(cast(np.stack(entries, -1), _result_type(matrix)).copy().reshape(matrix.shape))


def _rotate(rows: Rows, p: int, q: int) -> None:
    """Jacobi's rotation of a symmetric matrix, after which the element at p and q is zero."""
    off, half = rows[p][q], (rows[q][q] - rows[p][p]) / 2
    radius = ops.hypot(half, off)
    tangent = ops.select(off == 0, off, off / (half + ops.select(half < 0, -radius, radius)))
    cosine = 1 / ops.sqrt(1 + tangent * tangent)
    rows[p][p], rows[q][q] = rows[p][p] - tangent * off, rows[q][q] + tangent * off
    rows[p][q] = rows[q][p] = like(off, 0)
    for k in set(range(len(rows))) - {p, q}:
        first, second = rows[k][p], rows[k][q]
        rows[k][p] = rows[p][k] = cosine * (first - tangent * second)
        rows[k][q] = rows[q][k] = cosine * (second + tangent * first)


@implements(np.linalg.eigvalsh)
def _eigvalsh(a: Any, UPLO: str = "L") -> Any:
    matrix = _square(a)
    if UPLO.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    order = _order(matrix.shape[-1], largest=3)

    def formula(given: Rows) -> list[Any]:
        rows = [[given[max(i, j)][min(i, j)] for j in range(order)] for i in range(order)]
        for p, q in [*itertools.combinations(range(order), 2)] * (_SWEEPS if order > 2 else 1):
            _rotate(rows, p, q)
        return [row[k] for k, row in enumerate(rows)]

    values = _on_rows("eigvalsh", formula, matrix if UPLO.upper() == "L" else matrix.mT)
    return cast(np.stack(in_order(as_array(np.stack(values, -1)), range(order)), -1), _result_type(matrix))


@implements(np.linalg.matrix_power)
def _matrix_power(a: Any, n: Any) -> Any:
    matrix, exponent = _square(a), operator.index(n)
    if not exponent:
        return np.broadcast_to(
            cast(iota(size := matrix.shape[-1]) == iota(size)[:, None], matrix.dtype), matrix.shape
        ).copy()
    result = base = matrix if exponent > 0 else _inv(matrix)
    for bit in f"{abs(exponent):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


@implements(np.linalg.multi_dot)
def _multi_dot(arrays: Sequence[Any], *, out: None = None) -> Any:
    return functools.reduce(np.dot, map(as_array, arrays))


implements(np.linalg.trace)(lambda x, /, *, offset=0, dtype=None: np.trace(x, offset, -2, -1, dtype))
implements(np.linalg.diagonal)(lambda x, /, *, offset=0: np.diagonal(x, offset, -2, -1))


@implements(np.vander)
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    points = as_array(x)
    if points.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    factors = cast(points, result_type(points, np.int_(0)))[:, None]
    powers: Any = np.cumprod(np.where(iota(points.shape[0] if N is None else N) > 0, factors, 1), 1)
    return powers if increasing else copied(powers[:, ::-1])


@implements(np.polyder)
def _polyder(p: Any, m: Any = 1) -> Any:
    coefficients = as_array(p)
    for _ in range(m):
        coefficients = coefficients[:-1] * iota(coefficients.shape[0])[:0:-1]
    return coefficients


@implements(np.polyfit)
def _polyfit(x: Any, y: Any, deg: Any, *, w: Any = None) -> Any:
    """By the modified Gram-Schmidt method, which is as stable for least squares as NumPy's is at full rank."""
    points, values, count = cast(as_array(x), FLOAT64), as_array(y), _order(deg + 1)
    if points.ndim != 1 or values.ndim not in (1, 2) or points.shape[0] != values.shape[0] or points.size == 0:
        raise TypeError("expected a non-empty vector for x, and a vector or a matrix of the same length for y")
    weights = 1.0 if w is None else as_array(w)
    spread = (..., *[None] * (values.ndim - 1))
    columns = [(points**power * weights)[spread] for power in range(count)]
    columns.append(cast(values, FLOAT64) * (weights if w is None else as_array(weights)[spread]))
    squares, rows = [(each * each).sum(0) for each in columns[:count]], []
    for k in range(count):
        square = (columns[k] * columns[k]).sum(0)
        message = "np.polyfit has too few distinct points for this degree"
        square = checked(square, square <= squares[k] * (points.size * 2.0**-52) ** 2, LinAlgError, message)
        rows.append([(columns[k] * each).sum(0) / square for each in columns[k + 1 :]])
        columns[k + 1 :] = [each - share * columns[k] for each, share in zip(columns[k + 1 :], rows[k], strict=True)]
    solution: list[Any] = []
    for *shares, last in reversed(rows):
        solution.insert(0, last - sum(share * each for share, each in zip(shares, solution, strict=True)))
    return np.stack(solution[::-1])
