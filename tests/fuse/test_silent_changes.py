"""Code whose meaning a trace could change with no error either keeps it, or is refused."""

import functools
import types

import numpy as np
import pytest

import halgo as hl
from support.interpreted import quickly
from support.numpy_oracle import check

GRID, CALLS = np.arange(4.0), 0


def peak(a):
    return float(a.max())


def test_a_flag_is_pythons_own():
    def signed(a, flag):
        return a if flag is True else -a

    fused = quickly(hl.fuse(signed))
    assert [fused(np.ones(1), flag)[0] for flag in (True, False, 1, True)] == [1, -1, -1, 1]


def test_a_product_of_integers_may_pass_64_bits_in_a_later_call():
    def scaled(a, n):
        return a * (n * n * n)

    fused = quickly(hl.fuse(scaled))
    for n in 2, 1 << 30:
        check(scaled, np.ones(2), n, fused=fused)


def test_helpers_of_each_kind_take_elements_as_numbers():
    def lowest(a, depth):
        return lowest(a, depth - 1) if depth else int(a.min())

    def spread(a, scale):
        return a / (peak(a) - lowest(a, 2) + fused_peak(a)) * scale

    fused_peak = hl.fuse(peak)
    result = quickly(hl.fuse(functools.partial(spread, scale=7)))(np.float32([1, 4]))
    assert result.dtype == np.float32 and result.tolist() == [1, 4]


def test_a_helper_that_is_replaced_is_seen(monkeypatch):
    offset, step = (lambda: step), 1
    fused = quickly(hl.fuse(lambda a: a * peak(a) + offset()))
    assert fused(np.full(1, 2.0))[0] == 5
    monkeypatch.setitem(globals(), "peak", lambda a: 10)
    assert fused(np.full(1, 2.0))[0] == 21
    step = 2
    assert fused(np.full(1, 2.0))[0] == 22
    offset = functools.partial(int, 3)
    assert fused(np.full(1, 2.0))[0] == 23


def test_an_assignment_to_a_global_reaches_the_module():
    def counted(a):
        global CALLS
        CALLS += 1
        return a + len(a)

    before = CALLS
    assert quickly(hl.fuse(counted))(np.zeros(2))[0] == 2 and before + 1 == CALLS


def test_an_argument_that_is_also_read_from_outside():
    def bump(a):
        a[0] = 7
        return a + GRID

    fused = hl.fuse(bump)
    for _ in range(2):
        assert fused(np.arange(4.0)).tolist() == [7, 2, 4, 6]
    with pytest.raises(hl.HalideError, match="assigns to a, and also reads that array from outside"):
        fused(GRID)
    assert GRID[0] == 0


def test_state_in_attributes():
    class Model:
        def __init__(self):
            self.u = np.ones(3)

        @hl.fuse
        def force(self, forcing):
            self.u = self.u + forcing

        @hl.fuse
        def decay(self, a):
            self.u = self.u / 2
            return a + self.u

        @hl.fuse
        def clear(self):
            self.u[0] = 1

    model = Model()
    for method in model.force, model.decay:
        with pytest.raises(hl.HalideError, match="assigns to the attribute u"):
            method(np.ones(3))
        assert model.u.tolist() == [1, 1, 1]
    with pytest.raises(hl.HalideError, match="takes no array and returns nothing"):
        model.clear()
    with pytest.raises(hl.HalideError, match="assigns to the attribute total"):
        hl.fuse(lambda a, state: setattr(state, "total", a.sum()))(np.ones(3), types.SimpleNamespace())


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_no_array():
    fused = hl.fuse(lambda a: a * a)
    for _ in range(2):
        fused(np.ones((2, 2)))
    with pytest.raises(hl.HalideError, match=r"np\.matrix"):
        fused(np.matrix(np.ones((2, 2))))


@pytest.mark.parametrize(
    "view",
    [
        lambda a: np.asfortranarray(a),
        lambda a: np.asarray(a.T, order="C"),
        lambda a: np.zeros(a.shape, order="F").ravel(),
        lambda a: a[a.argmax() % 2][1:],
    ],
)
def test_a_write_to_what_may_be_a_view_or_a_copy(view):
    def write(a):
        view(a)[0] = 5
        return a + 0

    try:
        check(write, np.arange(6.0).reshape(2, 3), fused=quickly(hl.fuse(write)))
    except hl.HalideError as error:
        assert "may share its memory" in str(error)


def test_a_new_array_has_the_order_of_its_model():
    def write(a):
        z = np.zeros_like(a.T)
        z.ravel()[1] = 1
        return z

    with pytest.raises(hl.HalideError, match="may share its memory"):
        hl.fuse(write)(np.ones((2, 3)))
