"""An output may have a stride of 0 only if the pipeline declares one."""

import numpy as np
import pytest

import halgo as hl


def centring(declared):
    x, y = hl.Var("x"), hl.Var("y")
    source = hl.ImageParam(hl.Int(32), 2, "source")
    total, result = hl.Func("total"), hl.Func("result")
    total[y] += source[hl.RDom([(0, source.width())]).x, y]
    result[x, y] = source[x, y] - total[y], total[y]
    if declared:
        result.output_buffers()[1].dim(0).set_stride(0)
    return result.compile_to_callable([source])


def arrays():
    source = np.arange(5 * 70, dtype=np.int32).reshape(5, 70)
    return source, np.empty_like(source), np.lib.stride_tricks.as_strided(np.empty(5, np.int32), (5, 70), (4, 0))


def test_a_declared_stride_of_zero_stores_one_value_for_each_row(device):
    source, centred, totals = arrays()
    if device.name == "cuda":
        centred, totals = device.array(centred), device.array(totals)
    centring(declared=True)(device.array(source), centred, totals)
    np.testing.assert_array_equal(device.numpy(totals)[:, 0], source.sum(1))
    np.testing.assert_array_equal(device.numpy(centred), source - source.sum(1, keepdims=True))


def test_an_undeclared_one_is_refused():
    with pytest.raises(hl.HalideError, match="elements overlap in memory"):
        centring(declared=False)(*arrays())
