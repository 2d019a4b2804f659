"""What the end-to-end tests share."""

import numpy as np

import halgo as hl

Tail = hl.TailStrategy


def variables():
    return [hl.Var(name) for name in ("x", "y", "c", "xo", "xi", "yo", "yi", "u", "v")]


def noise(shape, dtype=np.int32, low=0, high=100, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def bind(array):
    """An ImageParam that is bound to the array."""
    buffer = hl.Buffer(array)
    param = hl.ImageParam(buffer.type(), array.ndim)
    param.set(buffer)
    return param


def run(func, *sizes):
    return np.array(func.realize(list(sizes)))


def euclid(n, d):
    """Halide's integer division: the remainder is never negative; n/0 and n%0 are 0."""
    n, d = np.broadcast_arrays(np.asarray(n, np.int64), np.asarray(d, np.int64))
    safe = np.where(d == 0, 1, d)
    rem = n % np.abs(safe)
    return np.where(d == 0, 0, (n - rem) // safe), rem
