"""Expressions whose meaning depends on the update or the target that they are in."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from halgo._language.oracle import interpret
from support import bind, noise, run, variables

x, y, c, xo, xi, yo, yi, *_ = variables()


def test_a_scatter_reads_first_and_stores_in_order():
    f = hl.Func("f")
    f[x] = x
    f[hl.scatter([0, 1, 1])] = hl.gather([f[1], f[0], 7]) + 10
    assert str(hl.gather([f[1], f[0]])) == "<halide.Expr of type int32: scatter_gather(f(1), f(0))>"
    assert run(pickle.loads(pickle.dumps(f)), 3).tolist() == [11, 17, 2]


@pytest.mark.parametrize("schedule", ["serial", "vectors", pytest.param("threads", marks=pytest.mark.cuda)])
def test_a_scatter_sorts_tuples(schedule):
    data, r, f = noise((6, 16)), hl.RDom([(0, 5), (0, 5)]), hl.Func("f")
    f[x, y] = (bind(data)[x, y], y)
    a, b = f[x, r.x], f[x, r.x + 1]
    f[x, hl.scatter([r.x, r.x + 1])] = tuple(
        hl.select(a[0] > b[0], hl.gather([b[i], a[i]]), hl.gather([a[i], b[i]])) for i in range(2)
    )
    if schedule == "vectors":
        f.update().vectorize(x, 8)
    elif schedule == "threads":
        f.update().gpu_tile(x, xo, xi, 8)
    interpreted = [np.empty_like(data), np.empty_like(data)]
    interpret(f, interpreted)
    for keys, order in (f.realize([16, 6]), interpreted):
        assert_array_equal(keys, np.sort(data, 0))
        assert_array_equal(order, np.argsort(data, 0, kind="stable"))


def test_misused_scatters_are_refused():
    f, r = hl.Func("f"), hl.RDom([(0, 4)])
    with pytest.raises(hl.HalideError, match="of an update"):
        f[x] = hl.gather([x, x])
    f[x] = x
    with pytest.raises(hl.HalideError, match="mismatched sizes"):
        f[hl.scatter([0, 1, 2])] = hl.gather([1, 2])
    at = hl.scatter([r, r + 1])
    f[2 * at] = f[2 * at + 1]
    with pytest.raises(hl.HalideError, match="race"):
        f.update().parallel(r)
    with pytest.raises(hl.HalideError, match="scatter"):
        f.update().atomic()


def test_target_has_feature_follows_the_target(cuda):
    f = hl.Func()
    f[x] = hl.mux(x, [hl.target_has_feature(hl.TargetFeature[name]) for name in ("StrictFloat", "CUDA")])
    for target, answers in [("host", [0, 0]), ("host-strict_float", [1, 0]), ("host-cuda", [0, 1])]:
        assert_array_equal(f.realize([2], hl.Target(target)), answers)


def test_a_declared_alignment_is_checked():
    data = noise(64)
    start = -data.ctypes.data % 64 // 4
    src = bind(data[start:])
    src.set_host_alignment(64)
    f = hl.lambda_func(x, src[x])
    assert_array_equal(run(f, 8), data[start:][:8])
    src.set(hl.Buffer(data[start + 4 :]))
    with pytest.raises(hl.HalideError, match="not aligned to a 64 bytes boundary"):
        f.realize([8])


def test_gradients_refuse_them():
    src, swapped, extern = hl.ImageParam(hl.Float(32), 1), hl.Func(), hl.Func()
    swapped[x] = src[x]
    swapped[0] = hl.gather([src[1], src[2]])
    extern.define_extern("unused", [src], hl.Float(32), 1)
    for value in (swapped[0], extern[0], hl.select(hl.target_has_feature(hl.TargetFeature.CUDA), src[0], src[1])):
        with pytest.raises(hl.HalideError, match="Can't differentiate"):
            hl.propagate_adjoints(hl.lambda_func(value))
