"""Each operator against eager PyTorch, on special values. Operators that share inputs compile as one pipeline."""

import math

import pytest
from compiling import DEVICES, assert_same, check, compiled, left, randn, torch

pytestmark = pytest.mark.parametrize("place", DEVICES)

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int32, torch.int64]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.5, 3.0, -7.0, 0.1, 1e-9, -1e-5, 20.0, -90.0, 300.0, 1e30]
SPECIAL += [math.inf, -math.inf, math.nan]

UNARY = """acos acosh asin asinh atan atanh ceil cos cosh erf exp exp2 expm1 floor isinf isnan log log10 log1p log2
    logical_not neg abs reciprocal relu round rsqrt sigmoid sign signbit sin sinh sqrt tan tanh trunc square"""
BINARY = "add mul eq ne lt le gt ge maximum minimum fmax fmin logical_and logical_or logical_xor div"


def special(dtype, place):
    if dtype.is_floating_point:
        return torch.tensor(SPECIAL, device=place).to(dtype)
    if dtype == torch.bool:
        return torch.tensor([False, True], device=place)
    limits = torch.iinfo(dtype)
    return torch.tensor([0, 1, 2, 7, 100, -1, -2, -7, limits.min, limits.max], device=place).to(dtype)


def pairs(first, second, place):
    return [
        each.contiguous() for each in torch.broadcast_tensors(special(first, place)[:, None], special(second, place))
    ]


def check_named(names, *arguments, **tolerances):
    functions = {name: getattr(torch, name) for name in names.split()}
    report = check(
        lambda *xs: {name: f(*xs) for name, f in functions.items()}, *arguments, min_operators=1, **tolerances
    )
    assert not report.left


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int32], ids=str)
def test_unary(dtype, place):
    check_named(UNARY, special(dtype, place))


def test_small_arguments_keep_their_precision(place):
    check_named("log1p expm1", torch.logspace(-30, 0, 200, device=place), atol=0, rtol=1e-6)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, torch.bool], ids=str)
def test_binary(dtype, place):
    extra = " sub atan2 copysign pow" if dtype.is_floating_point else " bitwise_and bitwise_or bitwise_xor"
    check_named(BINARY + extra, *pairs(dtype, dtype, place))


@pytest.mark.parametrize(
    "dtypes",
    [
        (torch.uint8, torch.int8),
        (torch.int64, torch.bfloat16),
        (torch.float16, torch.bfloat16),
        (torch.bool, torch.int32),
    ],
    ids=str,
)
def test_type_promotion(dtypes, place):
    check_named(BINARY, *pairs(*dtypes, place))


def test_scalars_rank_below_tensors_in_promotion(place):
    def function(half, small, wide, on_host):
        return half * wide, half == 0.1, small + 1, small * 1.5, small * wide, half + on_host, small < 2.5

    wide = torch.tensor(0.5, dtype=torch.float64)
    arguments = special(torch.float16, place), special(torch.int8, place), wide.to(place), wide
    assert not check(function, *arguments, min_operators=1).left


def test_float_remainders_are_exact(place):
    a, b = pairs(torch.float32, torch.float32, place)
    fmod, remainder, floor = compiled(lambda a, b: (a.fmod(b), a % b, a // b))(a, b)
    wide = a.double().fmod(b).float(), (a.double() % b).float()  # eager float32 gives NaN if a / b overflows
    assert_same((fmod, remainder, floor), (*wide, a // b), atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64], ids=str)
def test_integer_division(dtype, place):
    def function(x):
        return [(x // d, x % d, x.fmod(d), x.div(d, rounding_mode="trunc"), x**3, -x, x.abs()) for d in (3, -3)]

    assert not check(function, special(dtype, place), min_operators=1).left


def test_integer_division_by_zero_still_raises(place):
    a, b = torch.tensor([1, 2]), torch.tensor([1, 0])
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(lambda a, b: (a + 1) // b * 2)(a, b)


def test_constant_powers_and_clamps(place):
    def function(x):
        powers = [x**exponent for exponent in (0, 1, 2, 3, -1, -2, 0.5, -0.5, 4, 1.7)]
        return powers, 2**x, x.clamp(-1, 2), x.clamp(min=0.5), x.clamp(3, 1), torch.where(x > 0, x, -math.inf), 1 - x

    assert not check(function, special(torch.float32, place), min_operators=1).left


def test_casts(place):
    def function(x):
        return [x.to(dtype).double() for dtype in (*FLOATS, torch.int8, torch.int32, torch.int64, torch.bool)]

    x = torch.tensor([0.0, 0.1, -0.9, 1.00390625, 100.7, -127.5], device=place)
    assert not check(function, x, min_operators=1, atol=0, rtol=0).left


@pytest.mark.parametrize("dim", [0, 1])
def test_reductions_of_special_values(dim, place):
    def function(x):
        return x.sum(dim), x.mean(dim), x.prod(dim), x.amax(dim), x.amin(dim), x.var(dim), x.any(dim), x.softmax(dim)

    x = randn(40, 40, device=place)
    x[0, 0], x[1, 39], x[2, 2], x[3, 3], x[4], x[:, 5] = math.nan, -math.nan, math.inf, -math.inf, -2, -3
    assert not check(function, x, min_operators=1).left


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.int64], ids=str)
def test_integer_reductions(dtype, place):
    x = special(dtype, place)
    assert not check(lambda x: (x.sum(), x[1:].prod(), x.max(), x.min(), x.all()), x, min_operators=1).left


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_types_accumulate_in_float32(dtype, place):
    assert compiled(lambda x: (x * 2).sum())(torch.ones(4096, dtype=dtype, device=place)).item() == 8192


def test_long_sums_and_offset_variances_are_accurate(place):
    x = torch.rand(1 << 22, device=place) + 1000
    mean, variance = compiled(lambda x: (x.mean(), x.var()))(x)
    assert_same([mean, variance], [x.double().mean().float(), x.double().var().float()], atol=0, rtol=1e-5)


def test_softmax_of_huge_products(place):
    x = randn(3, 50, device=place) * 1e30
    check(lambda x, half: ((x * 1.1).softmax(-1), (half * 1.1).softmax(-1)), x, x.bfloat16())


def test_the_gradient_of_a_half_maximum_finds_its_element(place):
    x = randn(4, 50, device=place, dtype=torch.bfloat16, requires_grad=True)
    check(lambda x: (x * 1.1).amax(1), x)


def test_numbers_that_a_dtype_cannot_hold_stay_with_pytorch(place):
    assert left(check(lambda x: (x == 300, x + 300), special(torch.uint8, place), min_operators=1)) == {"eq", "add"}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_half_division_by_a_broadcast_value(dtype, place):
    values = torch.cat([special(dtype, place), torch.tensor([1e-39, 1e-7, 3e38], device=place).to(dtype)])
    check_named("div", values[:, None], values)
