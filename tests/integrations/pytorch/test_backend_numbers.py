"""Numbers at the edges of their types, and calls that eager PyTorch refuses."""

import pytest
from compiling import DEVICES, assert_same, check, compiled, left, randn, torch

import halgo.torch

F = torch.nn.functional
pytestmark = pytest.mark.parametrize("place", DEVICES)
HALVES = [torch.float16, torch.bfloat16]


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except RuntimeError:
        return None


@pytest.mark.parametrize(
    ("dtype", "function"),
    [
        (torch.uint8, lambda x, n: x.clamp(0, n) + 1),
        (torch.int8, lambda x, n: x.clamp_min(n) + 1),
        (torch.int16, lambda x, n: F.hardtanh(x, -1000, n) + 1),
        (torch.uint8, lambda x, n: torch.add(x, x, alpha=n) + 1),
        (torch.uint8, lambda x, n: (x < n) | (x == n) | (x * n + n > 99)),
        (torch.float16, lambda x, n: x.masked_fill(x > 5, n).clamp_max(n) * 0.5),
    ],
)
def test_a_changing_number_may_leave_the_range_of_the_dtype(dtype, function, place):
    x, fast = torch.arange(120, device=place).to(dtype), compiled(function, dynamic=True)
    with halgo.torch.report() as report:
        for n in (50, 90, 256, 65536, -300, 70):
            assert_same(outcome(fast, x, n), outcome(function, x, n))
    assert report.graphs[0].fused


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_half_divisions_round_their_divisors_as_eager_does(dtype, place):
    def function(x, y):
        return x // 0.1, x // -0.3, x.div(2.3, rounding_mode="floor"), x % 2.3, x.fmod(2.3), x // y, 77.7 // x

    x = (torch.arange(1, 481, device=place) / 16).to(dtype)
    assert len(check(function, x, x.flip(0) / 99, min_operators=1, atol=0, rtol=0).left) == 2


@pytest.mark.parametrize(("dtype", "centre"), [(torch.float32, 3e5), (torch.float64, 1e14)], ids=str)
def test_variance_around_a_large_mean(dtype, centre, place):
    def function(x):
        return x.std(1), x.var(1, correction=0), torch.var_mean(x, 1)[0], torch.std_mean(x)[0]

    x = randn(3, 500, device=place, dtype=dtype) + centre
    assert_same(compiled(function)(x), function(x - centre), atol=0, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:var.*degrees of freedom")
def test_the_spread_of_huge_and_tiny_numbers(place):
    x = randn(3, 50, device=place) * torch.tensor([[1e25], [1e-30], [0]], device=place)
    check(lambda x: (x.std(1), x.var(1), x[:, :1].var(1)), x, atol=0, rtol=1e-5)


def test_the_moments_of_a_row_whose_sum_overflows(place):
    if place != "cpu":
        pytest.skip("only PyTorch's CPU kernel works in float64")
    x = torch.stack([torch.full([50], 3e38), randn(50, device=place) * 1e19])
    check(lambda x: torch.var_mean(x, 1), x, atol=0, rtol=1e-5)


def test_the_norms_of_a_flat_image_are_zero(place):
    def function(x):
        return F.layer_norm(x, [60, 60]), F.group_norm(x, 1), F.batch_norm(x, None, None, training=True)

    x = torch.tensor([4000.7, 2.0**60, -1e30], device=place)[:, None, None, None, None].expand(3, 2, 1, 60, 60)
    fast = compiled(function)
    for image in x.contiguous():
        assert not any(each.any() for each in fast(image))


def test_zero_keeps_its_sign(place):
    def function(x):
        results = x.ceil() + torch.zeros_like(x), x.frac(), -x, 0 - x, x[:, None].sum(1), x.fmod(3), x // -4
        results += () if x.is_cuda else (x.relu(),)  # PyTorch keeps the sign of relu(-0.0) on the CPU only
        return [1 / each for each in (*results, torch.copysign(x + 1, -0.0))]

    check(function, torch.tensor([-0.0, 0.0, -0.25, -3.0] * 8, device=place))


REFUSED = {
    "negative beta": lambda x: F.smooth_l1_loss(x, x * 3, beta=-2.0),
    "negative delta": lambda x: F.huber_loss(x, x * 3, delta=-2.0),
    "zero alpha": lambda x: torch.celu_(x - 1, 0.0),
    "negative lambda": lambda x: F.softshrink(x + 1, -1.0),
    "fill beyond float16": lambda x: (x.half() + 1).masked_fill(x > 0.5, -1e9),
    "tensor beyond float16": lambda x: (x.half() + 1).masked_fill(x > 0.5, x.cpu().sum() * 1e9),
    "fill beyond int8": lambda x: (x.char() + 1).masked_fill(x > 0.5, 300),
    "target beyond one": lambda x: F.binary_cross_entropy(x.cpu(), x.cpu() + 2),
    "softmax of integers": lambda x: x.long().softmax(0),
    "gelu of integers": lambda x: F.gelu(x.int() + 1),
    "variance of integers": lambda x: x.long().var(),
    "floor of bools": lambda x: (x > 0.5).floor() * 2,
    "bits of floats": lambda x: ((x + 1) & x) * 2,
    "norm of mixed dtypes": lambda x: F.layer_norm(x + 1, [10], x.double()),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_eager_refuses_is_refused(name, place):
    x = torch.rand(10, device=place)
    assert outcome(REFUSED[name], x) is None
    assert outcome(compiled(REFUSED[name]), x) is None


def test_asking_eager_leaves_the_norms_fused(place):
    def function(x, w):
        norms = F.group_norm(x, 3), F.batch_norm(x, None, None, w, w, training=True), F.rms_norm(x, [5])
        return sum(norms) + F.glu(x, 1).sum() + x.var(0, correction=2)

    report = check(function, randn(4, 6, 5, device=place), randn(6, device=place), atol=1e-4, rtol=1e-4)
    assert not [name for name in left(report) if "norm" in name or name in ("glu", "var")]


@pytest.mark.parametrize(
    "loss",
    [
        lambda y: y.sgn().sum(),
        lambda y: torch.cat([torch.ones_like(y), y]).sgn().sum(),
        lambda y: torch.complex(torch.ones_like(y), y).conj().mul(1j).real.sum(),
    ],
)
def test_a_gradient_whose_memory_does_not_hold_its_values(loss, place):
    def function(x):
        return (x * 2 + 1).sin()

    x = randn(8, device=place, requires_grad=True)
    assert_same(*(torch.autograd.grad(loss(f(x)), x) for f in (compiled(function), function)))


def test_narrow_types_wrap_and_round_between_operators(place):
    def function(unsigned, signed, half, large):
        wrapped = (-unsigned.abs()).sum(), -unsigned < 9, (unsigned + unsigned).neg().int()
        extremes = (signed + 1).amin(), (-signed).amax(), signed.to(torch.uint8).min()
        rounded = torch.fmod(half, 2.3) * 2, torch.remainder(half, 2.3) * 2, (half == 2.3) | (half > 0.1) & (half < 0.5)
        return wrapped, extremes, rounded, torch.arange(12, device=place) * large + 1

    integers = torch.arange(180, 255).to(torch.uint8), torch.arange(3, 22).to(torch.int8)
    others = torch.tensor([2.3, -2.3, 4.6, 0.1] * 5, dtype=torch.float16), torch.tensor([1_700_000_000])
    assert check(function, *(each.to(place) for each in (*integers, *others))).fused


def test_asinh_of_large_negative_values(place):
    assert check(lambda x: torch.asinh(x) * 2, -torch.logspace(-30, 37, 40, device=place)).fused
