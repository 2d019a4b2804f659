"""Assignment through views, masks and indices, and into arguments, follows NumPy."""

import numpy as np
import pytest

import halgo as hl
from support.numpy_oracle import check, check_error, sample

STATEMENTS = """
    a[1] = 0; a[:, -1] = b[:, 0]; a[2:4, ::3] += 1
    a[1:] = a[:-1]
    a[:, :-1] += a[:, 1:]
    a[...] = a[::-1, ::-1]
    row = a[2]; row *= 2; column = a.T[3]; column[1:] = row[:5] + 1
    flat = a.reshape(-1); flat[::5] = -1
    a[a < 0] = 0; u[u > 50] -= 50; b[a > 1] = np.sqrt(a[a > 1]) + b[a > 1]
    a[a[:, 0] > 0] = b[0]; b[:, a[0] > 0] *= 2
    a[[0, 0, 3]] = b[:3]; b[u[:, 0] % 6, u[:, 1] % 8] += 1
    np.add.at(a, (u % 6, 0), b); np.maximum.at(b[0], u[0] % 8, a[0]); np.subtract.at(u, [1, 1], 1)
    np.multiply(a, 2, out=b, where=a > 0); np.clip(a, 0, 1, out=a); np.sum(b, 0, out=a[0])
    np.copyto(a, b, where=u > 50); np.putmask(b, u > 50, 7); np.fill_diagonal(u, 0); a[0].fill(3); b.sort()
    np.put_along_axis(a, u[:, :2] % 8, 9, 1); u[0] = a[0] * 0 + 3.7
    new = np.zeros((6, 8)); inner = new[1:-1]; inner[:, 0] = a[0, :4]; b[...] = new
    c = np.empty_like(a); c[0] = a[0]; [c.__setitem__(k, c[k - 1] * 0.5 + a[k]) for k in range(1, 6)]; b[:] = c
    old = a[0, 0]; a[0, 0] = 5; b[0, 0] = old; copy = a.copy(); a += 1; b[1] = copy[1]
    a[0], a[1] = a[1], a[0].copy(); b[[0, 1]] = b[[1, 0]]
    weights = np.ones(8); weights[0] = len(a) / 4; weights /= weights.sum(); a *= weights
""".strip().splitlines()


def function_of(statements):
    namespace = {"np": np}
    exec(f"def assign(a, b, u):\n    {statements.strip()}\n    return a, a + b", namespace)
    return namespace["assign"]


@pytest.mark.parametrize("statements", STATEMENTS)
def test_statements(statements):
    check(function_of(statements), sample("f4", 6, 8), sample("f4", 6, 8), sample("u1", 6, 8))


@pytest.mark.parametrize("statements", STATEMENTS)
def test_statements_on_a_real_gpu(real_gpu, statements):
    check(function_of(statements), sample("f4", 6, 8), sample("f4", 6, 8), sample("u1", 6, 8), device=real_gpu)


@pytest.mark.parametrize(
    "statements",
    [
        "u += 1.5",
        "u[0] = 256",
        "a[0] = b",
        "a[0] += b",
        "a[u] = 0",
        "np.broadcast_to(a, a.shape)[0] = 1",
        "a[0, 0][()] = 1",
    ],
)
def test_errors(statements):
    check_error(function_of(statements), sample("f4", 6, 8), sample("f4", 6, 8), sample("u1", 6, 8))


def test_an_argument_that_is_returned_is_the_same_object(device):
    @hl.fuse
    def step(u):
        u[1:-1] += u[2:] - u[:-2]
        return u

    u = device.array(np.arange(5.0))
    assert step(u) is u and step(u) is u
    assert device.numpy(u).tolist() == [0, 7, 6, 5, 4]


def test_a_call_that_fails_leaves_its_arguments_as_they_were(device):
    @hl.fuse
    def mark(a, places):
        a += 1
        a[places] = 0

    a = device.array(np.ones(4))
    with pytest.raises(IndexError, match=r"out of bounds for axis 0, in mark at .*test_assignment.py:\d+"):
        mark(a, device.array([1, 1 << 40]))
    assert mark(a, device.array([1, -1])) is None
    assert device.numpy(a).tolist() == [2, 0, 2, 0]


def test_arguments_that_share_memory():
    @hl.fuse
    def shift(to, source):
        to += source

    @hl.fuse
    def bump(a, b):
        a += 1
        return b * 2

    a = np.arange(6.0)
    shift(a[1:], a[:-1])
    assert a.tolist() == [0, 1, 3, 5, 7, 9]
    for _ in range(2):
        a = np.zeros(4)
        assert bump(a, np.zeros(4)).tolist() == [0] * 4
        assert bump(a, a).tolist() == [4] * 4
        assert bump(a[::2], a[1::2]).tolist() == [4] * 2
        with pytest.raises(hl.HalideError, match="assigns to a and then uses b, which shares memory"):
            bump(a[1:], a[:-1])


def test_a_reshape_is_a_view_only_of_a_contiguous_argument():
    @hl.fuse
    def clear(a):
        a.reshape(-1)[0] = 0

    a = np.ones((3, 4))
    clear(a)
    assert a.sum() == 11
    with pytest.raises(hl.HalideError, match="may share its memory"):
        clear(np.ones((4, 3)).T)


def test_a_read_only_argument_is_not_written():
    a = np.ones(3)
    a.flags.writeable = False
    with pytest.raises((ValueError, hl.HalideError), match="read-only"):
        hl.fuse(lambda a: a.fill(0))(a)


def test_an_argument_is_replaced_by_the_result_of_a_loop():
    def wrap(angles, period):
        angles %= period

    angles = np.arange(-9.0, 9.0)
    hl.fuse(wrap)(angles, 2.5)
    assert (angles == np.arange(-9.0, 9.0) % 2.5).all()
