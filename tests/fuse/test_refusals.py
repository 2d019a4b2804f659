"""What cannot be traced says so, with the function's name, the user's line and the way out."""

import math
import random

import numpy as np
import pytest
import scipy.ndimage

import halgo as hl

OUTSIDE, RNG = np.zeros(4), np.random.default_rng(0)


def swallow(a):
    try:
        return a * complex(a[0])
    except Exception:
        return a


def assign_outside(a):
    OUTSIDE[:] = a


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: a if a.sum() > 0 else -a, "condition that depends on data. Write np.where"),
        (lambda a: sorted(a), "np.minimum and np.maximum"),
        (lambda a: a[: a.argmax()], "slice that depends on data"),
        (lambda a: np.zeros(a.argmax()), "depends on data"),
        (lambda a: math.gamma(a[0]), "use NumPy's functions on the element"),
        (lambda a: a.tobytes(), "the attribute tobytes"),
        (lambda a: a[a > 0], "size depends on data, from a mask"),
        (lambda a: np.unique(a), "np.unique, whose result's size depends on data"),
        (lambda a: np.where(a > 0)[0] + a, "size depends on data"),
        (lambda a: np.fft.fft(a), "np.fft.fft, which halgo lacks. Do that outside"),
        (lambda a: a * 1j, "complex.*real and imaginary parts"),
        (lambda a: np.pad(a, 1, print), "np.pad with the mode"),
        (lambda a: np.polyfit(a, a, 1, full=True), "np.polyfit with arguments that halgo lacks"),
        (lambda a: np.linalg.inv(np.diag(np.tile(a, 3))), "order 12, where the range is 1 to 8"),
        (lambda a: np.sort(np.tile(a, 300)), "1200 elements, where the limit is 1024"),
        (lambda a: scipy.ndimage.gaussian_filter(a, 1), "halgo.ndimage for scipy.ndimage"),
        (swallow, "an element as a Python number"),
        (assign_outside, "To assign into an array|from outside it"),
    ],
)
def test_the_line_and_the_way_out(function, message):
    with pytest.raises(hl.HalideError, match=message) as caught:
        hl.fuse(function)(np.arange(4.0))
    assert f"{function.__name__} cannot be fused, at {__file__}:" in str(caught.value)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a + np.random.rand(*a.shape),
        lambda a: a + RNG.normal(size=a.shape),
        lambda a: a + np.random.default_rng().normal(size=4),
        lambda a: np.roll(a, random.randrange(2)),
    ],
)
def test_random_numbers_are_not_frozen(function):
    with pytest.raises(hl.HalideError, match="draws random numbers"):
        hl.fuse(function)(np.zeros(4))


def test_a_seeded_generator_gives_a_constant():
    noise = hl.fuse(lambda a: a + np.random.default_rng(1).random(4))(np.zeros(4))
    assert noise.tolist() == np.random.default_rng(1).random(4).tolist()


def test_changes_that_would_be_lost():
    with pytest.raises(hl.HalideError, match="changes a list or a dictionary"):
        hl.fuse(lambda state: state.update(u=state["u"] + 1))({"u": np.ones(2)})
    with pytest.raises(hl.HalideError, match="returns a object"):
        hl.fuse(lambda a: object())(np.ones(2))
    kept = []
    hl.fuse(lambda a: kept.append(a + 1))(np.ones(2))
    with pytest.raises(hl.HalideError, match="was kept, and is used after"):
        kept[0] + 1
