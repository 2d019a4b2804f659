"""Dask arrays whose chunks are CuPy's, on a real GPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import noise

x, y = hl.vars("x y")


@hl.jit
def stencil(src, table):
    edge, total, looked_up = hl.BoundaryConditions.repeat_edge(src), hl.Func(), hl.Func()
    total[x, y] = edge[x - 2, y + 1] + edge[x + 1, y - 3] + x + src.height() * y
    looked_up[x, y] = table[hl.clamp(src[x, y], 0, 99)]
    return total, looked_up


def test_cupy_chunks_stay_on_the_device(real_gpu):
    cupy, da = pytest.importorskip("cupy"), pytest.importorskip("dask.array")
    image, table = noise((300, 500)), noise(100, np.float32)
    lazy = hl.dask.apply(stencil, da.from_array(cupy.asarray(image), (128, 200), asarray=False), cupy.asarray(table))
    for result, want in zip(lazy, stencil(image, table), strict=True):
        assert isinstance(result._meta, cupy.ndarray)
        assert_array_equal(result.compute().get(), want, strict=True)
