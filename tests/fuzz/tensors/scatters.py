"""Histograms, and other updates at places that the data choose."""

import math

import numpy as np

from .folds import SUM, draw_fold
from .graph import call, cast, require, variables
from .reductions import Domain


def _keys(g, a, bins):
    """A tensor, the text that makes a bin of one of its values, and those bins."""
    if g.is_smooth or not a.is_exact or g.rng.random() < 0.3:
        drawn = g.noise.integers(-1, g.rng.choice([2, bins + 1, bins + 1]), a.shape)
        keys = g.input(a.shape, "int32", np.sort(drawn) if g.rng.random() < 0.3 else drawn)
        return keys, f"hl.clamp({{}}, 0, {bins - 1})", keys.values.clip(0, bins - 1)
    if a.is_float:
        places = np.nan_to_num(np.trunc(a.values * 8)).clip(-(bins // 2), (bins - 1) // 2).astype(np.int64)
        return (
            a,
            f"hl.clamp(hl.i32(hl.f64({{}}) * 8), {-(bins // 2)}, {(bins - 1) // 2}) + {bins // 2}",
            places + bins // 2,
        )
    return a, f"hl.i32(hl.u16({{}})) % {bins}", a.values.astype(np.uint16).astype(np.int64) % bins


def scatter(g, a):
    """Counts, folds or overwrites, in bins of its own for each point of the other axes."""
    rng, axes = g.rng, g.some_axes(a)
    bins, kind = rng.choice([2, 10, 256, 1000, 5000, 40000]), rng.choice(["count", "fold", "fold", "last"])
    require(kind != "count" or not g.is_smooth)
    kept = [axis for axis in range(a.rank) if axis not in axes]
    shape = [*(a.shape[axis] for axis in kept), bins]
    require(math.prod(shape) <= 2 * g.elements)
    keys, key, places = _keys(g, a, bins)
    fold, b = draw_fold(g, g.alike(a)) if kind == "fold" else (SUM, a)
    over = Domain(g, keys, axes, is_regular=rng.random() < 0.7, own=variables(len(shape))[:-1])
    grid, runs = np.indices(a.shape, sparse=True), np.broadcast_to(True if over.mask is None else over.mask, a.shape)
    places = np.ravel_multi_index(np.broadcast_arrays(*(grid[axis] for axis in kept), places), shape)[runs]
    dtype, term, terms, error = b.dtype, b.at(over.index), b.values, b.error
    if kind == "count":
        dtype = rng.choice(["int32", "int32", "uint32", "int64", "uint8", "uint16", "float32"])
        term, terms, error = cast(dtype, 1), np.ones(a.shape, dtype), None
    start = rng.choice([0, 0, 1])

    def scattered(ufunc, array):
        results = np.full(math.prod(shape), start * (array is not error), array.dtype)
        if kind == "last":
            written, last = np.unique(places[::-1], return_index=True)
            results[written] = array[runs][::-1][last]
        else:
            ufunc.at(results, places, array[runs])
        return results.reshape(shape)

    site = call("@", [*over.own, key.format(keys.at(over.index))])
    if kind == "last":
        results = b.moved(lambda array: scattered(None, array))
    else:
        results = fold.apply(dtype, terms, error, scattered, np.bincount(places, minlength=1).max() + 1)
    update = f"{site} = {term if kind == 'last' else fold.text(site, term)}"
    lines = [*over.lines, f"{call('@', variables(len(shape)))} = {cast(dtype, start)}", update]
    g.define(dtype, *results, [*over.extents, str(bins)], [a, keys, b], *lines)
