"""Where Python's language goes beyond Halide's, and its text output."""

import re
import warnings

import numpy as np
import pytest

import halgo as hl

x, y = hl.vars("x y")


def test_float_beside_a_float64_keeps_its_precision_without_a_warning():
    wide, out = hl.f64(x), hl.Func()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        out[x] = (wide + 0.1, hl.max(wide, 0.1), hl.select(x > 0, wide, 0.1), hl.cast(hl.Float(64), 0.1))
    assert [values[0] for values in out.realize([1])] == [0.1] * 4


@pytest.mark.parametrize("scalar", [np.float16(2.5), np.float32(2.5), np.float64(2.5), np.uint8(3), np.int64(3)])
def test_numpy_scalar_is_the_python_number_on_either_side(scalar):
    assert repr(x * scalar) == repr(x * scalar.item())
    assert repr(scalar * x) == repr(scalar.item() * x)


def test_integer_beyond_64_bits_is_refused():
    with pytest.raises(hl.HalideError, match="does not fit 64 bits"):
        x + 2**64


@pytest.mark.parametrize("misuse", [lambda f: hl.Pipeline([None]), lambda f: f.reorder(x, None), lambda f: f.in_(None)])
def test_none_is_no_object(misuse):
    with pytest.raises(TypeError, match="got None"):
        misuse(hl.lambda_func(x, x))


def test_tuples_unpack_and_rdoms_iterate():
    pair = hl.Func("pair")
    pair[x] = (x, 1.5)
    first, second = pair[x]
    assert (first.type(), second.type()) == (hl.Int(32), hl.Float(32))
    assert [v.name() for v in hl.RDom([(0, 1), (0, 2)], "r")] == ["r$x", "r$y"]


def test_errors_point_at_the_definition():
    unbounded, index, out = hl.ImageParam(hl.Int(32), 1), hl.Func("index"), hl.Func("out")
    index[x] = x
    out[x] = index[unbounded[x]]
    index.compute_root()
    with pytest.raises(hl.HalideError, match=re.escape(__file__) + r":\d+"):
        out.compile_to_callable([unbounded])(np.zeros(1, np.int32), np.zeros(1, np.int32))


def test_loop_nest_follows_the_schedule(capsys):
    f = hl.Func("f")
    f[x, y] = x + y
    f.parallel(y).print_loop_nest()
    assert capsys.readouterr().out == "produce f:\n  parallel y:\n    for x:\n      f(...) = ...\n"


def test_auto_schedule_can_be_turned_off(monkeypatch, capsys):
    monkeypatch.setattr(hl.config, "auto_schedule", False)
    f = hl.Func("f")
    f[x, y] = x + y
    f.print_loop_nest()
    assert capsys.readouterr().out == "produce f:\n  for y:\n    for x:\n      f(...) = ...\n"
