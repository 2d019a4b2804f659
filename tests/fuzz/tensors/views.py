"""Operations that only move values."""

import numpy as np

from .graph import call, cast, plus, replaced, require, variables
from .pointwise import converted


def permute(g, a):
    require(a.rank > 1)
    order = g.rng.sample(range(a.rank), a.rank)
    index = [variables(a.rank)[order.index(axis)] for axis in range(a.rank)]
    g.pure(a.dtype, *a.moved(lambda v: v.transpose(order)), [a.extents[axis] for axis in order], [a], a.at(index))


def _taken(g, a, axis, places, extent, text):
    index, extents = replaced(variables(a.rank), axis, text), replaced(a.extents, axis, extent)
    return g.pure(a.dtype, *a.moved(lambda v: v.take(places, axis)), extents, [a], a.at(index))


def resample(g, a):
    axis, k = g.some_axis(a), g.rng.choice([2, 2, 3, 4])
    x, n, places = variables(a.rank)[axis], a.extents[axis], np.arange(a.shape[axis])
    options = [
        (places[::-1], n, f"{n} - 1 - {x}"),
        (places[::k], f"(({n} + {k - 1}) // {k})", f"{x} * {k}"),
        (places.repeat(k), f"({n} * {k})", f"{x} // {k}"),
        (np.roll(places, -k), n, f"({x} + {k}) % {n}"),
        (places[k:], f"({n} - {k})", f"{x} + {k}"),
        (places[: len(places) // k], f"({n} // {k})", x),
    ]
    _taken(g, a, axis, *g.rng.choice(options))


def crop(g, a):
    cuts = [g.rng.choice([(0, 0), (1, 0), (0, n // 2), (n // 3, n // 3)]) if n > 1 else (0, 0) for n in a.shape]
    require(any(map(any, cuts)))
    window = tuple(slice(before, n - after) for (before, after), n in zip(cuts, a.shape, strict=True))
    extents = [f"({n} - {sum(cut)})" for n, cut in zip(a.extents, cuts, strict=True)]
    index = [plus(x, before) for x, (before, _) in zip(variables(a.rank), cuts, strict=True)]
    g.pure(a.dtype, *a.moved(lambda v: v[window]), extents, [a], a.at(index))


def reshape(g, a):
    axis, k = g.some_axis(a), g.rng.choice([2, 3, 4])
    n, length, before, after = a.extents[axis], a.shape[axis], a.shape[:axis], a.shape[axis + 1 :]
    match g.rng.choice(["merge", "split", "last"]):
        case "merge":
            require(after)
            own, m = variables(a.rank - 1), a.extents[axis + 1]
            moved = a.moved(lambda v: v.reshape(*before, -1, *after[1:]))
            extents = [*a.extents[:axis], f"({n} * {m})", *a.extents[axis + 2 :]]
            index = replaced(own, axis, f"{own[axis]} // {m}", f"{own[axis]} % {m}")
        case "split":
            require(length >= k)
            own = variables(a.rank + 1)
            moved = a.moved(lambda v: v.take(np.arange(length // k * k).reshape(-1, k), axis))
            extents = replaced(a.extents, axis, f"({n} // {k})", str(k))
            index = [*own[:axis], f"{own[axis]} * {k} + {own[axis + 1]}", *own[axis + 2 :]]
        case "last":
            own = variables(a.rank - 1)
            moved, extents = a.moved(lambda v: v.take(-1, axis)), replaced(a.extents, axis)
            index = [*own[:axis], f"{n} - 1", *own[axis:]]
    g.pure(a.dtype, *moved, extents, [a], a.at(index))


def concatenate(g, a):
    axis, b, own = g.some_axis(a), converted(g, g.alike(a), a.dtype), variables(a.rank)
    x, n = own[axis], a.extents[axis]
    first, second = replaced(own, axis, f"hl.min({x}, {n} - 1)"), replaced(own, axis, f"hl.max({x} - {n}, 0)")
    error = None if a.is_exact and b.is_exact else np.concatenate([a.slack, b.slack], axis)
    values, extents = np.concatenate([a.values, b.values], axis), replaced(a.extents, axis, f"({n} * 2)")
    g.pure(a.dtype, values, error, extents, [a, b], f"hl.select({x} < {n}, {a.at(first)}, {b.at(second)})")


def gather(g, a):
    axis = g.some_axis(a)
    length = a.shape[axis]
    shape = g.rng.choice([[length], [g.rng.randint(1, 2 * length)], [3, length // 2 + 1], [7]])
    keys = g.input(shape, "int32", g.noise.integers(-2, length + 2, shape))
    own, last = variables(a.rank - 1 + keys.rank), axis + keys.rank
    index = [*own[:axis], f"hl.clamp({keys.at(own[axis:last])}, 0, {a.extents[axis]} - 1)", *own[last:]]
    moved = a.moved(lambda v: v.take(keys.values, axis, mode="clip"))
    g.pure(a.dtype, *moved, replaced(a.extents, axis, *keys.extents), [a, keys], a.at(index))


def patch(g, a):
    """Updates that overwrite slices with a constant, or with other slices."""
    own, (values, error) = variables(a.rank), a.moved(np.array)
    lines = [f"{call('@', own)} = {a.at()}"]
    for _ in range(g.rng.randint(1, 4)):
        axis = g.some_axis(a)
        places = {"0": 0, f"{a.extents[axis]} - 1": -1, f"{a.extents[axis]} // 2": a.shape[axis] // 2}
        to, source = g.rng.choice(list(places)), g.rng.choice([*places, None])
        for array, constant in [(values, 1)] + [(error, 0)] * (error is not None):
            slices = np.moveaxis(array, axis, 0)
            slices[places[to]] = slices[places[source]] if source else constant
        value = call("@", replaced(own, axis, source)) if source else cast(a.dtype, 1)
        lines.append(f"{call('@', replaced(own, axis, to))} = {value}")
    g.define(a.dtype, values, error, a.extents, [a], *lines)
