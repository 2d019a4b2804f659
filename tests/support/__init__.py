"""What the end-to-end tests share."""

import contextlib
import io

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


def loop_nest(source):
    """What print_loop_nest prints."""
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.redirect_stderr(text):
        source.print_loop_nest()
    return text.getvalue()


def stores_of(out, sizes, *traced):
    """Realizes out, and lists the Func and coordinates of each traced store."""
    stored = []

    def record(context, event):
        if event.event is hl.TraceEventCode.Store:
            stored.append((event.func, *event.coordinates))

    for func in traced:
        func.trace_stores()
    out.jit_handlers().custom_trace = record
    out.realize(sizes)
    return stored
