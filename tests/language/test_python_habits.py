"""Habits from Python and NumPy give the right result, or an error that says what to write instead."""

import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halgo as hl

x, y = hl.vars("x y")
VALUES = np.linspace(0.05, 0.95, 12, dtype=np.float32).reshape(3, 4)
TABLE = np.arange(256, dtype=np.uint8)


def func(*values):
    out = hl.Func("out")
    out[x, y] = values
    return out


def symbols():
    """One of each kind of thing that stands for a value."""
    r = hl.RDom([(0, 3)])
    return {
        "Param": hl.Param(hl.Bool(), "flag"),
        "Var": x,
        "RDom": r,
        "RVar": r.x,
        "Expr": x > 0,
        "Func value": func(x > 0)[x, y],
        "tuple element": func(x > 0, y)[x, y][0],
        "undefined Func value": hl.Func()[x],
        "array of no dimensions": hl.ImageParam(hl.Bool(), 0),
        "Func of no dimensions": hl.Func(hl.Expr(False)),
    }


BRANCHES = {
    "if": lambda v: 1 if v else 0,
    "and": lambda v: v and True,
    "or": lambda v: v or True,
    "not": lambda v: not v,
    "all": lambda v: all([v]),
}


@pytest.mark.parametrize("branch", BRANCHES)
@pytest.mark.parametrize("kind", symbols())
def test_python_takes_no_branch_on_a_value(kind, branch):
    with pytest.raises(ValueError, match=r"hl\.select.*&, \| and ~.*hl\.max.*static="):
        BRANCHES[branch](symbols()[kind])


@pytest.mark.parametrize(
    "test",
    [
        lambda n: n in (1, 2),
        lambda n: n in range(3),
        lambda n: 0 < n < 5,
        lambda n: max(n, 0),
        lambda n: bool(hl.Tuple((n, n))),
        lambda n: bool(func(n, n)[x, y]),
        lambda n: bool(hl.Func()[x] + n),
    ],
)
def test_nor_does_it_in_disguise(test):
    with pytest.raises(ValueError, match="cannot be converted to a bool"):
        test(hl.Param(hl.Int(32), "n"))


def test_if_on_an_argument_names_it_and_static_serves():
    def maybe_invert(src, invert):
        return func(1 - src[x, y] if invert else src[x, y])

    with pytest.raises(ValueError, match="Param invert"):
        hl.jit(maybe_invert)(VALUES, False)
    assert_array_equal(hl.jit(maybe_invert, static="invert")(VALUES, False), VALUES)


@pytest.mark.parametrize("lookup", [lambda n: n in {1, 2}, lambda n: {1: 5}.get(n, 0)])
def test_an_argument_is_not_looked_up_by_its_identity(lookup):
    def chosen(src, mode):
        return func(src[x, y] * int(lookup(mode)))

    with pytest.raises(TypeError, match=r"Param mode.*set or a dict.*static="):
        hl.jit(chosen)(VALUES, 1)
    assert_array_equal(hl.jit(chosen, static="mode")(VALUES, 1), VALUES * lookup(1))


@pytest.mark.parametrize("kind", ["Param", "RDom"])
def test_a_set_of_numbers_is_not_searched_by_identity(kind):
    with pytest.raises(TypeError, match="set or a dict"):
        _ = symbols()[kind] in {0, 1}


@pytest.mark.parametrize(
    ("name", "remedy"), [("astype", "hl.cast"), ("shape", "extent"), ("mean", "RDom"), ("clip", "hl.clamp")]
)
def test_an_attribute_of_arrays_names_its_counterpart(name, remedy):
    src = hl.ImageParam(hl.UInt(8), 2, "src")
    for subject in (src, src[x, y]):
        with pytest.raises(AttributeError, match=f"src.*{remedy}"):
            getattr(subject, name)


def test_containers_still_hold_params_images_and_funcs():
    a, b, src, f = hl.Param(hl.Int(32), "a"), hl.Param(hl.Int(32), "b"), hl.ImageParam(hl.Int(32), 1), hl.Func()
    assert {a: 1, b: 2, src: 3, f: 4}[b] == 2
    assert b not in {a, src}
    assert [a, src, f].index(f) == 2
    assert src and f


@pytest.mark.parametrize(
    ("habit", "remedy"),
    [
        (lambda src, n: np.where(src[x, y] > 0, 1, 0), "hl.select"),
        (lambda src, n: np.clip(src[x, y], 0, 1), "hl.clamp"),
        (lambda src, n: np.mean(src[x, y]), "hl.sum over an RDom"),
        (lambda src, n: np.logical_and(n > 0, n < 5), "&"),
        (lambda src, n: np.exp(src), r"ImageParam src .* Index it with Vars"),
        (lambda src, n: np.sum(src), "hl.sum"),
        (lambda src, n: hl.exp(src), "src. Index it with Vars"),
        (lambda src, n: src * 2, "Index it with Vars"),
        (lambda src, n: n * func(x), "Func out .* Index it with Vars"),
        (lambda src, n: hl.select(src == 0, 1, 2), "Index it with Vars"),
        (lambda src, n: src[1:], "no slices.* Vars"),
        (lambda src, n: func(x)[..., 0], "no slices.* Vars"),
        (lambda src, n: hl.maximum(src[x, y], 0), r"hl\.max\(a, b\)"),
        (lambda src, n: range(n), "Param n.*RDom.*static="),
        (lambda src, n: int(src[x, y]), r"Expr \(uint8\)src\(x, y\).*hl.i32"),
        (lambda src, n: math.sqrt(src[x, y]), "hl.sqrt"),
        (lambda src, n: round(n), "hl.round"),
        (lambda src, n: TABLE[src[x, y]], "hl.Buffer"),
        (lambda src, n: TABLE[func(x)[x, y]], "hl.Buffer"),
        (lambda src, n: VALUES[y, x], "hl.Buffer"),
        (lambda src, n: VALUES[0, x + 1], "hl.Buffer"),
        (lambda src, n: [1, 2, 3][x], "hl.Buffer"),
        (lambda src, n: src[x, y] * VALUES, "hl.Buffer"),
    ],
)
def test_error_names_the_way_out(habit, remedy):
    with pytest.raises(TypeError, match=remedy):
        habit(hl.ImageParam(hl.UInt(8), 2, "src"), hl.Param(hl.Int(32), "n"))


def test_a_tensor_indexed_by_an_expr_says_buffer():
    torch = pytest.importorskip("torch")
    with pytest.raises(TypeError, match=r"hl\.Buffer"):
        torch.arange(4)[x + 1]


def test_ufuncs_give_numpys_values():
    def formulas(v):
        return (
            np.exp(v) + np.sqrt(v) * np.arctan2(v, 2.0),
            np.maximum(v, 0.5) - np.square(np.abs(-v)),
            np.float32(2) * np.floor(+v * 10),
            np.float32(0.5) < v,
        )

    for got, want in zip(hl.jit(lambda src: func(*formulas(src[x, y])))(VALUES), formulas(VALUES), strict=True):
        assert_allclose(got, want, rtol=1e-5)


def test_numpy_still_holds_exprs_in_arrays():
    mixed = np.array([[1, 2], [3, 4]]) @ np.array([x + 1, x * 2])
    assert np.asarray(func(mixed[1]).realize([3, 1])).tolist() == [[3, 14, 25]]


def test_builtin_abs_keeps_the_type():
    signed = np.int16([[-3, 0, 4, -7]])
    near, mirrored = hl.jit(lambda src: func(abs(src[x, y]) - 5, src[abs(x - 3), y]))(signed)
    assert_array_equal(near, abs(signed) - 5, strict=True)
    assert_array_equal(mirrored, signed[:, ::-1])


def count_up(use_domain):
    k, r = func(x), hl.RDom([(0, 100)], "steps")
    r.where(k[x, y] < 10)
    k[x, y] = k[x, y] + 1 + (0 * r.x if use_domain else 0)
    return k


def test_an_update_may_not_drop_the_condition_on_its_own_values():
    with pytest.raises(hl.HalideError, match=r'Func "out" \(.*test_python_habits.py:\d+\).*RDom "steps".*0 \* r.x'):
        count_up(False).realize([13, 1])
    assert_array_equal(count_up(True).realize([13, 1]), np.maximum(np.arange(13), 10)[None])


def test_an_update_may_not_drop_a_condition_on_other_data():
    @hl.jit(shape=())
    def count_bright(src):
        r, count = hl.RDom(src), hl.Func("count")
        r.where(src[r.x, r.y] > 0.5)
        count[()] += 1
        return count

    with pytest.raises(hl.HalideError, match="would run once"):
        count_bright(VALUES)


def test_a_condition_may_wait_for_a_later_update_or_another_function():
    f, r = func(x), hl.RDom([(0, 4)])
    r.where(f[r, y] > 1)
    f[0, y] = 7
    f[r, y] += 10

    def unrelated():
        g = func(x)
        g[0, y] = 7
        return g

    spare = hl.RDom([(0, 4)])
    spare.where(spare > 1)
    assert np.asarray(f.realize([4, 1])).tolist() == [[17, 1, 12, 13]]
    assert np.asarray(unrelated().realize([2, 1])).tolist() == [[7, 1]]


def warnings_of(expression):
    raw, photo = (hl.ImageParam(hl.UInt(bits), 1)[x] for bits in (16, 8))
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        expression(raw, photo, hl.Param(hl.Int(32), "n"))
    return [(warning.category, warning.filename) for warning in seen]


@pytest.mark.parametrize(
    "slip",
    [
        lambda raw, photo, n: raw / 65535,
        lambda raw, photo, n: photo / 255 * 2.0,
        lambda raw, photo, n: hl.i32(photo) / 255,
        lambda raw, photo, n: 1 / n,
        lambda raw, photo, n: hl.exp(-0.5 * (x / n) ** 2),
        lambda raw, photo, n: hl.exp(-(x * x / n)),
        lambda raw, photo, n: hl.f32(x / n),
        lambda raw, photo, n: x / n < 0.5,
        lambda raw, photo, n: hl.f32(raw) * (x / n),
    ],
)
def test_integer_division_warns_where_it_is_a_slip(slip):
    assert warnings_of(slip) == [(RuntimeWarning, __file__)]


@pytest.mark.parametrize(
    "ordinary",
    [
        lambda raw, photo, n: raw // 65535 + hl.f32(x // n),
        lambda raw, photo, n: hl.u8((hl.u16(photo) + photo + photo) / 3),
        lambda raw, photo, n: raw / 256 + (x % 16) / 8,
        lambda raw, photo, n: func(0.5)[x / 2, x / n] * 0.2,
        lambda raw, photo, n: hl.f32(x - n / 2),
        lambda raw, photo, n: hl.mux(x / 2, [0.1, 0.587]),
        lambda raw, photo, n: raw / 65535.0 + hl.min(x, 0.1),
        lambda raw, photo, n: hl.BoundaryConditions.constant_exterior(func(0.1), 0.3, [(0, 4)]),
    ],
)
def test_ordinary_arithmetic_does_not_warn(ordinary):
    assert warnings_of(ordinary) == []
