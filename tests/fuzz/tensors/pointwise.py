"""Casts, functions of one value, and operators that broadcast."""

import numpy as np

from .graph import EPSILON, INTEGERS, LIMITS, cast, magnitude, require, rounded, variables

BYTES = {dtype: np.dtype(dtype).itemsize for dtype in INTEGERS}


def converted(g, a, dtype):
    if a.dtype == dtype:
        return a
    require(not g.is_smooth or dtype == "float64")
    text, error = cast(dtype, a.at()), None
    if dtype == "bool":
        require(a.is_exact)
        text, values = f"{a.at()} > {cast(a.dtype, 0)}", a.values > 0
    elif dtype in EPSILON:
        # A cast to 16 bits may go by way of float32, and so round twice.
        is_narrow = a.dtype != "float64" and BYTES.get(a.dtype, 2) <= 2
        values = a.values.astype(np.float64)
        require(magnitude(values).max() < LIMITS[dtype])
        if a.is_exact and (is_narrow or dtype in ("float32", "float64")):
            values = rounded(values, dtype)
        else:
            error = a.slack
    elif a.is_float:
        require(a.is_exact and (np.isfinite(a.values).all() or BYTES[dtype] < 8))
        values = np.clip(np.trunc(np.nan_to_num(a.values)), np.iinfo(dtype).min, np.iinfo(dtype).max)
    else:
        values = a.values.astype(dtype)
    return g.pure(dtype, values, error, a.extents, [a], text)


def numeric(g, a):
    return converted(g, a, g.rng.choice(["int32", "uint8", "float32"])) if a.dtype == "bool" else a


def real(g, a):
    return converted(g, a, "float64" if g.is_smooth or a.dtype == "float64" else "float32")


def summable(g, a):
    if a.dtype in ("float16", "bfloat16"):
        return real(g, a)
    if BYTES.get(a.dtype, 4) <= 2 and g.rng.random() < 0.6:
        return converted(g, a, g.rng.choice(["int32", "int64", "uint32"]))
    return numeric(g, a)


def recast(g, a):
    converted(g, a, g.rng.choice([*INTEGERS, *EPSILON, "bool"]))


def unary(g, a):
    a = numeric(g, a)
    x, v, one, k = a.at(), a.values, cast(a.dtype, 1), g.rng.choice([2, 3, 7, 10, 64])
    of_floats = {  # none is steeper than 1, so none enlarges an error
        f"hl.tanh({x})": lambda: np.tanh(v),
        f"hl.sin({x})": lambda: np.sin(v),
        f"hl.exp(-hl.abs({x}))": lambda: np.exp(-abs(v)),
        f"hl.log(hl.abs({x}) + {one})": lambda: np.log1p(abs(v)),
        f"hl.sqrt(hl.abs({x}) + {one})": lambda: np.sqrt(abs(v) + 1),
        f"{one} / (hl.abs({x}) + {one})": lambda: 1 / (abs(v) + 1),
    }
    of_integers = {
        f"{x} // {k}": lambda: v // k,
        f"{x} % {k}": lambda: v % k,
        f"{x} * {k} + 1": lambda: v * k + 1,
        f"{x} >> 3": lambda: v >> 3,
        f"~{x}": lambda: ~v,
    }
    text, evaluate = g.rng.choice(list((of_floats if a.is_float else of_integers).items()))
    values = evaluate()
    error = a.slack + EPSILON[a.dtype] * (4 * magnitude(values) + 1) if a.is_float else None
    g.pure(a.dtype, values, error, a.extents, [a], cast(a.dtype, text))


def _axes_within(part, whole):
    """Where a shape's lengths come in another, in order; or None."""
    axes = iter(range(len(whole)))
    found = [next((axis for axis in axes if whole[axis] == length), None) for length in part]
    return None if None in found else found


def binary(g, a):
    partners = [(b, axes) for b in g.operands() if b is not a and (axes := _axes_within(b.shape, a.shape)) is not None]
    if partners and g.rng.random() < 0.7:
        b, axes = g.rng.choice(partners)
    else:
        axes = [axis for axis in range(a.rank) if g.rng.random() < 0.6]
        b = g.input([a.shape[axis] for axis in axes], a.dtype)
    b, lengths = converted(g, b, a.dtype), [a.shape[axis] if axis in axes else 1 for axis in range(a.rank)]
    x, y = a.at(), b.at([variables(a.rank)[axis] for axis in axes])
    v, w, e, f = a.values, b.values.reshape(lengths), a.slack, b.slack.reshape(lengths)
    are_exact = a.is_exact and b.is_exact
    if a.dtype == "bool":
        options = {f"{x} & {y}": lambda: (v & w, None), f"{x} | ~{y}": lambda: (v | ~w, None)}
    else:
        options = {
            f"{x} + {y}": lambda: (v + w, e + f),
            f"{x} - {y}": lambda: (v - w, e + f),
            f"hl.max({x}, {y})": lambda: (np.maximum(v, w), None if are_exact else np.maximum(e, f)),
            f"hl.min({x}, {y})": lambda: (np.minimum(v, w), None if are_exact else np.maximum(e, f)),
        }
        fits = magnitude(v).max() * magnitude(w).max() < LIMITS.get(a.dtype, np.inf)
        if fits and (are_exact or not (np.isinf(v).any() or np.isinf(w).any())):  # or a sign could decide
            options[f"{x} * {y}"] = lambda: (v * w, magnitude(v) * f + magnitude(w) * e + e * f)
        if are_exact and not g.is_smooth:
            options[f"hl.select({x} < {y}, {y}, {cast(a.dtype, 1)})"] = lambda: (np.where(v < w, w, 1), None)
    text, evaluate = g.rng.choice(list(options.items()))
    g.pure(a.dtype, *evaluate(), a.extents, [a, b], text)
