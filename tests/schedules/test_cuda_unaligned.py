"""Rows that start anywhere are read and written in aligned words, and nothing beside them changes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from halgo._go.bridge import call_slow
from support import Tail, bind, noise, variables

x, y, c, xo, xi, yo, yi, u, v = variables()
MARGIN = 17


def shifted_sum(dtype, step, threads, tail):
    src, out = bind(np.zeros((1, 1), dtype)), hl.Func()
    out[x, y] = src[x, y] + src[x + 2, y]
    out.tile(x, y, x, y, u, v, step, 2, tail).unroll(u).unroll(v).gpu_tile(
        x, y, xo, yo, xi, yi, *threads, Tail.GuardWithIf
    )
    return src, out


@pytest.mark.parametrize(
    ("dtype", "step", "threads", "tail"),
    [
        ("uint8", 4, (64, 1), Tail.Auto),
        ("uint8", 8, (5, 8), Tail.GuardWithIf),
        ("uint8", 12, (32, 2), Tail.Auto),
        ("int8", 16, (16, 4), Tail.GuardWithIf),
        ("uint8", 48, (8, 3), Tail.Auto),
        ("int16", 8, (32, 1), Tail.Auto),
        ("float16", 4, (20, 2), Tail.GuardWithIf),
        ("float32", 4, (32, 2), Tail.Auto),
        ("int32", 12, (7, 7), Tail.GuardWithIf),
    ],
)
def test_rows_at_every_offset(cuda, dtype, step, threads, tail):
    """The rows' odd lengths put some row at each distance from an aligned address."""
    src, out = shifted_sum(dtype, step, threads, tail)
    height, width = 18, 70 * step + 1
    data, canvas = noise((height, width + 6), dtype, high=60), np.full((height, width + 2 * MARGIN), 127, dtype)
    on_device = cuda.array(canvas)
    out.compile_to_callable([src])(cuda.array(data)[:, 4:], on_device[:, MARGIN:-MARGIN])
    canvas[:, MARGIN:-MARGIN] = data[:, 4:-2] + data[:, 6:]
    assert_array_equal(cuda.numpy(on_device), canvas)


@pytest.mark.parametrize(("stride", "is_shifted"), [(1024, False), (1021, True)])
def test_only_unaligned_rows_are_shifted(stride, is_shifted):
    layout = [(0, 1008, 1), (0, 64, stride)], 16
    pipeline = hl.Pipeline(shifted_sum("uint8", 16, (32, 2), Tail.Auto)[1])
    source = call_slow("Source", pipeline, hl.Target("host-cuda"), [layout, layout])
    assert ("__funnelshift_r(t" in source, "store_unaligned<1, 4, 4>" in source) == (is_shifted, is_shifted)


def test_a_later_store_to_an_element_wins(cuda):
    src, out, r = hl.ImageParam(hl.UInt(8), 2), hl.Func(), hl.RDom([(0, 3)])
    out[x, y] = hl.undef(hl.UInt(8))
    out[x, y] = src[x, y] + hl.u8(r.x)
    out.update().split(x, x, u, 8, Tail.GuardWithIf).unroll(u).reorder(u, r.x, x).gpu_tile(x, y, xo, yo, xi, yi, 32, 2)
    data = noise((9, 301), np.uint8)
    got = cuda.array(np.zeros_like(data))
    out.compile_to_callable([src])(cuda.array(data), got)
    assert_array_equal(cuda.numpy(got), data + 2)
