"""What an automatic schedule costs on a GPU stays in proportion to its arrays, whatever their shape.

The stand-in driver does the counting, so no clock is involved. HALGO_CLIFF_SEEDS sets the shapes for each operation.
"""

import math
import os
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import halgo as hl
from support import axes
from support.axes import func

pytestmark = pytest.mark.usefixtures("standin")
x, y = hl.vars("x y")

ELEMENTS = 400_000
MOST_WORK, MOST_WINDOW_WORK = 10, 40  # steps for each element of the input and the output
LONGEST_CHAIN = 2500  # steps; four sweeps by all the threads that fill the stand-in take 400
MOST_SCRATCH = 4  # times the bytes of the input and the output


def draw(name, seed):
    """Values, and axes that are long enough to fill a histogram's bins, or to hold a window."""
    rng = random.Random(f"cliffs {name} {seed}")
    while True:
        shape = axes.draw_shape(rng, ELEMENTS)
        along = axes.draw_axes(rng, name, len(shape))
        lengths = [shape[axis] for axis in along]
        if min(lengths) > 80 if name in axes.WINDOWS else name != "fine histogram" or math.prod(lengths) > 4096:
            return axes.draw_values(rng, shape, np.float32), along


def excesses(cuda, function, values, want, most_work=MOST_WORK):
    """Checks a call's results, and gives each cost that passes its bound."""
    source = cuda.array(values)
    out = cuda.array(np.zeros(want.shape, np.int32 if want.dtype.kind == "i" else np.float32))
    cuda.driver.costs()
    function(source, out=out)
    costs, elements = cuda.driver.costs(), values.size + want.size
    print(f"{values.shape} to {want.shape}: {costs}")
    assert_allclose(cuda.numpy(out), want, atol=2e-5 * np.abs(want).max())
    assert costs.work >= values.size / 4, "each element must be read, and a step reads four at most"
    bounds = most_work * elements, LONGEST_CHAIN, MOST_SCRATCH * 4 * elements
    return {name: cost for name, cost, bound in zip(costs._fields, costs, bounds, strict=True) if cost > bound}


@pytest.mark.parametrize("seed", range(int(os.environ.get("HALGO_CLIFF_SEEDS", "2"))))
@pytest.mark.parametrize("name", axes.EVERYTHING)
def test_costs_are_in_proportion(cuda, name, seed):
    values, along = draw(name, seed)
    function, want = axes.build(name, values, along)
    most_work = MOST_WINDOW_WORK if name in axes.WINDOWS else MOST_WORK
    assert not excesses(cuda, function, values, want, most_work), f"{name} of {values.shape} along {along}"


def on_threads(f):
    """One thread for each point."""
    f.gpu_tile(f.args()[0], hl.Var(), hl.Var(), 128, hl.TailStrategy.GuardWithIf)
    return f


def test_a_serial_schedule_has_too_long_a_chain(cuda):
    @hl.jit(shape=(4,))
    def row_sums(a):
        r, total = hl.RDom([(0, a.width())]), func(y, 0.0)
        total[y] += a[r, y]
        total.gpu_threads(y).update().gpu_threads(y)
        return total

    values = axes.draw_values(random.Random(0), (4, ELEMENTS // 4), np.float32)
    assert list(excesses(cuda, row_sums, values, values.sum(1, np.float64))) == ["chain"]


def test_a_window_that_shares_nothing_does_too_much_work(cuda):
    @hl.jit
    def boxes(a):
        return on_threads(axes.window(hl.sum, 200)(axes.Along(a, (0,))))

    values = axes.draw_values(random.Random(0), (5000,), np.float32)
    assert list(excesses(cuda, boxes, values, axes.numpy_window(np.sum, 200)(values, (0,)), MOST_WINDOW_WORK)) == [
        "work"
    ]


def test_a_stored_broadcast_needs_too_much_scratch(cuda):
    @hl.jit
    def tenfold(a):
        copies = on_threads(func((x, y), a[x]).compute_root()).gpu_blocks(y)
        return on_threads(func(x, hl.sum(copies[x, hl.RDom([(0, 10)])])))

    values = axes.draw_values(random.Random(0), (5000,), np.float32)
    assert list(excesses(cuda, tenfold, values, 10 * values, most_work=20)) == ["scratch"]
