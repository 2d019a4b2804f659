"""Calls of a jit function after the first of their kind, which C makes alone. Each is made twice."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support.calling import ramp, x

VALUES = ramp(6)


def plain(src, gain=2.0, *, offset=1, mode="add"):
    out = hl.Func()
    out[x] = src[x] * gain + (offset if mode == "add" else -offset)
    return out


def twice(call):
    first, second = call(), call()
    assert first is not second
    assert_array_equal(first, second)
    return second


def test_keywords_defaults_and_constants_reach_their_parameters(monkeypatch):
    affine = hl.jit(plain)
    assert_array_equal(twice(lambda: affine(VALUES)), VALUES * 2 + 1)
    assert_array_equal(twice(lambda: affine(VALUES, 3.0)), VALUES * 3 + 1)
    assert_array_equal(twice(lambda: affine(offset=5, gain=3.0, src=VALUES)), VALUES * 3 + 5)
    assert_array_equal(twice(lambda: affine(gain=4.0, offset=6, src=VALUES)), VALUES * 4 + 6)
    for mode, sign in ("add", 1), ("subtract", -1), (None, -1), ("".join("add"), 1):
        assert_array_equal(twice(lambda mode=mode: affine(VALUES, mode=mode)), VALUES * 2 + sign)
    monkeypatch.setattr(plain, "__defaults__", (7.0,))
    assert_array_equal(twice(lambda: affine(VALUES)), VALUES * 7 + 1)
    monkeypatch.setitem(plain.__kwdefaults__, "offset", 9)
    assert_array_equal(twice(lambda: affine(VALUES)), VALUES * 7 + 9)


def test_a_static_number_is_never_taken_for_an_earlier_one():
    affine = hl.jit(plain, static=["offset"])
    for offset in 1, 1, 2:
        assert_array_equal(affine(VALUES, offset=offset), VALUES * 2 + offset)


def test_integers_that_need_another_type_get_it():
    @hl.jit
    def filled(src, number):
        out = hl.Func()
        out[x] = hl.i64(number) + hl.i64(src[x])
        return out

    for number in 1, 1, 1 << 40, np.int64(1), np.int64(1), np.int64(1 << 40):
        assert_array_equal(filled(VALUES, number), VALUES.astype(np.int64) + number)


def test_shapes_and_several_outputs_follow_each_call():
    @hl.jit(shape=lambda src, count: [(count,), ()])
    def head_and_first(src, count):
        head, first = hl.Func(), hl.Func()
        head[x], first[()] = src[x], hl.i32(src[0]) + count
        return head, first

    for count in 2, 2, 5, 0:
        head, first = head_and_first(VALUES, count)
        assert_array_equal(head, VALUES[:count])
        assert first == count
    given = [np.empty(3, np.float32), np.empty((), np.int32)]
    assert all(a is b for a, b in zip(head_and_first(VALUES, 3, out=given), given, strict=True))
    with pytest.raises(hl.HalideError, match="out= holds 1"):
        head_and_first(VALUES, 3, out=given[0])
    with pytest.raises(hl.HalideError, match="negative"):
        head_and_first(VALUES, -1)


def test_a_faulty_array_is_named_and_none_is_kept():
    affine, values = hl.jit(plain, shape=lambda src, *_, **__: src.shape), VALUES.copy()
    twice(lambda: affine(VALUES))
    with pytest.raises(hl.HalideError, match=r"src.*aligned"):
        affine(np.zeros(25, np.uint8)[1:].view(np.float32))
    affine(values, 1.0)
    dropped = weakref.ref(values)
    del values
    gc.collect()
    assert dropped() is None
