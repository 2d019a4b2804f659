"""Stencils and windows, under any boundary condition."""

import math

import numpy as np

from .folds import SUM, draw_fold
from .graph import call, cast, plus, require, variables
from .pointwise import summable
from .reductions import define_fold

PADDINGS = {
    "repeat_edge": "edge",
    "repeat_image": "wrap",
    "mirror_image": "symmetric",
    "mirror_interior": "reflect",
    "constant_exterior": "constant",
}


def _edged(g, a, margins):
    """The line that defines @e, and the padded values and errors."""
    kind = g.rng.choice([*PADDINGS, "repeat_edge"])
    require(math.prod(n + sum(margin) for n, margin in zip(a.shape, margins, strict=True)) < 4 * g.elements + 1000)
    require(kind != "mirror_interior" or min(a.shape) > 1)
    arguments = [a.name] + [cast(a.dtype, 0)] * (kind == "constant_exterior")
    if a.lines:
        arguments.append(f"[{', '.join(f'(0, {extent})' for extent in reversed(a.extents))}]")
    line = f"@e = hl.BoundaryConditions.{kind}({', '.join(arguments)})"
    return line, *a.moved(lambda v: np.pad(v, margins, PADDINGS[kind]))


def _read(a, index):
    return call("@e", list(map(plus, index, a.mins or [0] * a.rank)))


def stencil(g, a):
    a, rng = summable(g, a), g.rng
    axes = g.some_axes(a)[:3]
    radii = [rng.choice([1, 1, 2, 4, 9]) * (axis in axes) for axis in range(a.rank)]
    line, values, error = _edged(g, a, [(radius, radius) for radius in radii])
    taps = [([rng.randint(-radius, radius) for radius in radii], rng.randint(1, 3)) for _ in range(rng.randint(2, 7))]

    def shifted(array, offsets):
        return array[tuple(slice(r + o, r + o + n) for r, o, n in zip(radii, offsets, a.shape, strict=True))]

    def weighted(_, array):
        return sum(shifted(array, offsets) * weight for offsets, weight in taps)

    text = " + ".join(f"{_read(a, map(plus, variables(a.rank), offsets))} * {weight}" for offsets, weight in taps)
    g.pure(a.dtype, *SUM.apply(a.dtype, values, error, weighted, len(taps) + 1), a.extents, [a], text, [line])


def _slid(ufunc, array, axis, length):
    """Folds each window from blocks whose lengths are the powers of two in its own."""
    blocks, count, result, start = np.moveaxis(array, axis, 0), array.shape[axis] - length + 1, None, 0
    for bit in range(length.bit_length()):
        if length >> bit & 1:
            part, start = blocks[start : start + count], start + (1 << bit)
            result = part if result is None else ufunc(result, part)
        blocks = ufunc(blocks[: -(1 << bit)], blocks[1 << bit :])
    return np.moveaxis(result, 0, axis)


def window(g, a):
    (fold, a), rng = draw_fold(g, a), g.rng
    axes = g.some_axes(a)[-rng.choice([1, 2, 2, 3]) :]
    choices = ([2, 3, 7, 16, 17, 41, 64, 101, 300, 1025], [2, 3, 5, 9, 15, 32, 51], [2, 3, 5, 9])[len(axes) - 1]
    lengths = {axis: rng.choice(choices) for axis in axes}
    margins, steps, index, ranges = [(0, 0)] * a.rank, [1] * a.rank, variables(a.rank), []
    for dimension, axis in enumerate(reversed(axes)):
        length, steps[axis] = lengths[axis], rng.choice([1, 1, 1, 1, 2, 3])
        before, sign = rng.choice([length // 2, length // 2, 0, length - 1]), rng.choice("+++-")
        margins[axis] = before, length - 1 - before
        index[axis] += f"{f' * {steps[axis]}' * (steps[axis] > 1)} {sign} $[{dimension}]"
        at_run_time = f"hl.min({a.extents[axis]} + {length}, {length})"
        ranges.append(f"({-margins[axis][sign == '-']}, {at_run_time if rng.random() < 0.2 else length})")
    line, values, error = _edged(g, a, margins)

    def over(ufunc, array):
        for axis in axes:
            array = _slid(ufunc, array, axis, lengths[axis])
        return array[tuple(slice(None, None, step) for step in steps)]

    results = fold.apply(a.dtype, values, error, over, math.prod(lengths.values()))
    extents = [n if step == 1 else f"(({n} + {step - 1}) // {step})" for n, step in zip(a.extents, steps, strict=True)]
    define_fold(g, fold, a, results, extents, _read(a, index), [line, f"$ = hl.RDom([{', '.join(ranges)}])"])
