"""Compares a fused function with the same code run by NumPy."""

import copy
import warnings

import numpy as np
import pytest

import devices
import halgo as hl

RNG = np.random.default_rng(16)
TOLERANCES = {2: 4e-3, 4: 2e-5, 8: 1e-12}
"""By the bytes of a float, as a share of the result's largest finite element."""


def sample(dtype, *shape):
    """Of either sign where the type allows, and small enough for sums of products."""
    if np.dtype(dtype).kind == "f":
        return RNG.normal(0, 2, shape).astype(dtype)
    low, high = {"b": (0, 2), "u": (0, 100), "i": (-50, 50)}[np.dtype(dtype).kind]
    return RNG.integers(low, high, shape).astype(dtype)


def map_arrays(function, value):
    if isinstance(value, dict):
        return {key: map_arrays(function, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(value, "_make", type(value))(map_arrays(function, item) for item in value)
    return function(value) if isinstance(value, np.ndarray | devices.DeviceArray | hl.Buffer) else value


def assert_same(got, want, *, is_on_host=True, where="the result"):
    if isinstance(want, tuple | list | dict):
        assert type(got) is type(want) and len(got) == len(want), f"{where} is {got!r}, not {want!r}"
        for key in want if isinstance(want, dict) else range(len(want)):
            assert_same(got[key], want[key], is_on_host=is_on_host, where=f"{where}[{key!r}]")
        return
    if not isinstance(want, np.ndarray | np.generic):
        got = got.item() if isinstance(got, np.ndarray) and not is_on_host else got
        assert type(got) is type(want) and got == (pytest.approx(want) if type(want) is float else want), (
            f"{where} is {got!r}, not {want!r}"
        )
        return
    assert type(got) is type(want) or not is_on_host, f"{where} is a {type(got).__name__}, not a {type(want).__name__}"
    assert (got.dtype, got.shape) == (want.dtype, want.shape), (
        f"{where} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    )
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, where)
        return
    tolerance = TOLERANCES[want.itemsize]
    scale = np.abs(np.asarray(want, float)).max(initial=0, where=np.isfinite(want))
    np.testing.assert_allclose(got, want, tolerance, tolerance * scale, err_msg=where)


def in_numpy(function, *args, **kwargs):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return function(*args, **kwargs)


def check(function, *args, device=devices.HOST, fused=None, **kwargs):
    """The results, and the arguments afterwards, are NumPy's. Gives the fused function."""
    fused = fused or hl.fuse(function)
    theirs = copy.deepcopy((args, kwargs))
    want = in_numpy(function, *theirs[0], **theirs[1])
    for _ in range(2):  # the second call takes the route that the first left
        ours = map_arrays(device.array, (args, kwargs))
        got = fused(*ours[0], **ours[1])
        assert_same(map_arrays(device.numpy, got), want, is_on_host=device is devices.HOST)
        assert_same(map_arrays(device.numpy, ours), theirs, where="the arguments")
    return fused


def check_all(expressions, device=devices.HOST, **arrays):
    """Each line is an expression of the named values. They share one pipeline, which is quicker to compile."""
    lines = [line.strip() for line in expressions.strip().splitlines()]
    entries = "".join(f"\n{line!r}: ({line})," for line in lines)
    function = eval(f"lambda {', '.join(arrays)}: {{{entries}}}", {"np": np, "hl": hl})
    return check(function, *arrays.values(), device=device)


def check_error(function, *args):
    """The fused function raises the type of exception that NumPy does."""
    with pytest.raises(Exception) as expected:
        in_numpy(function, *copy.deepcopy(args))
    kinds = ValueError, IndexError, TypeError, OverflowError, ZeroDivisionError, AttributeError
    with pytest.raises(tuple(kind for kind in kinds if isinstance(expected.value, kind))):
        hl.fuse(function)(*args)
