"""How graphs are grouped, and that PyTorch's semantics survive it."""

import random
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
from compiling import DEVICES, EXHAUSTIVE, assert_same, check, compiled, left, randn, torch

import halgo.torch

nn, F = torch.nn, torch.nn.functional
LOOSE = {"atol": 1e-4, "rtol": 1e-4}


@pytest.fixture(params=DEVICES)
def place(request):
    torch.manual_seed(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param


class Block(nn.Module):
    def __init__(self, width=32, heads=4):
        super().__init__()
        self.heads, self.first, self.second = heads, nn.LayerNorm(width), nn.RMSNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(2 * width, width)

    def forward(self, x, hidden):
        q, k, v = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in self.qkv(self.first(x)).chunk(3, -1)
        )
        weights = (q @ k.mT * 0.35).masked_fill(hidden, -torch.inf).softmax(-1)
        x = x + self.out((weights @ v).transpose(1, 2).flatten(2))
        gate, value = self.up(self.second(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * value)


def test_mlp(place):
    model = nn.Sequential(
        nn.Linear(12, 24), nn.GELU(), nn.Linear(24, 24), nn.SiLU(), nn.Linear(24, 5), nn.LogSoftmax(1)
    )
    report = check(model.to(place), randn(9, 12, device=place, requires_grad=True), **LOOSE)
    assert [(graph.kind, len(graph.fused)) for graph in report.graphs] == [("forward", 3), ("backward", 3)]
    assert left(report) == {"addmm", "mm"}


@pytest.mark.parametrize("training", [True, False])
def test_convolutional_network(training, place):
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.GroupNorm(2, 8), nn.Hardswish()
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1)).to(place).train(training)
    x = randn(2, 3, 10, 10, device=place)
    with torch.set_grad_enabled(training):
        report = check(model, x, **LOOSE)
    assert left(report) <= {"convolution", "convolution_backward", "add"}  # the add counts batches
    assert all(len(graph.fused) >= 2 for graph in report.graphs)


def test_transformer_block(place):
    hidden = torch.ones(6, 6, dtype=torch.bool, device=place).triu(1)
    report = check(Block().to(place), randn(2, 6, 32, device=place, requires_grad=True), hidden, **LOOSE)
    assert left(report) <= {"addmm", "mm", "bmm", "cat", "clone", "add", "sum"}
    assert any({"where", "amax", "exp", "sum"} <= set(group.operators) for group in report.fused)
    assert all(len(graph.fused) >= 4 for graph in report.graphs)


def test_views_and_permutes_fuse(place):
    def function(x, bias):
        y = (x.permute(1, 0, 2) * 2).reshape(6, 4, 2, 5) + bias.t()
        return y.flatten(1, 2).unsqueeze(0).expand(3, -1, -1, -1).sum((0, 2)).exp()

    report = check(function, randn(4, 6, 10, device=place) / 9, randn(5, 2, device=place) / 9, **LOOSE)
    assert len(report.fused) == 1 and not report.left


def test_any_strides(place):
    def function(last, sliced, expanded):
        return last * 2 + 1, (last + sliced).relu(), sliced * expanded - 1

    last = randn(2, 5, 6, 7, device=place).contiguous(memory_format=torch.channels_last)
    sliced, expanded = randn(2, 5, 9, 15, device=place)[:, :, 3:, 1::2], randn(7, device=place).expand(2, 5, 6, 7)
    assert not check(function, last, sliced, expanded).left


def test_empty_and_zero_dimensional_tensors(place):
    def function(empty, scalar, x):
        return (empty + 1).sum(0) * x, empty.softmax(1), (scalar * 2).sum(0) * x, (x * x).sum() + scalar

    report = check(function, randn(0, 3, device=place), randn(device=place), randn(3, device=place))
    assert "a tensor is empty" in str(report) and report.fused


def test_outputs_that_are_views_share_memory(place):
    def function(x):
        y = x * 2 + 1
        return y, y.t()

    y, transposed = compiled(function)(randn(3, 4, device=place))
    assert transposed.data_ptr() == y.data_ptr() and transposed.stride() == (1, 4)


def test_mutation(place):
    def function(x, y):
        before = x * 2 + 1
        x[1].mul_(y).add_(1)
        y.sigmoid_()
        return before + x * y

    x, y = randn(3, 5, device=place), randn(5, device=place)
    copies = x.clone(), y.clone()
    assert_same((compiled(function)(x, y), x, y), (function(*copies), *copies))


def test_random_numbers_are_drawn_in_order(place):
    def function(x):
        a = x * 2
        return torch.rand_like(a) + 1, torch.rand_like(x) * a

    check(function, randn(8, device=place))


def test_no_cycle_through_pytorch(place):
    def function(x):
        y = x.sin() + 1
        return (y @ y).cos() * y

    report = check(function, randn(5, 5, device=place), **LOOSE)
    assert [group.operators for group in report.fused] == [("sin", "add"), ("cos", "mul")]
    assert "must run between them" in str(report)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: (lambda y: y.t() + y)(x.view(6, 6).sin() * 2).abs(), "two different dimensions"),
        (lambda x: ((x + x[0]).sin().view(9, 4) + x[0, :4]).cos(), "cuts across"),
    ],
)
def test_values_that_cannot_share_loops(function, reason, place):
    assert reason in str(check(function, randn(4, 9, device=place)))


def test_inputs_are_bounded(place):
    report = check(lambda *xs: sum(xs), *(randn(5, device=place) for _ in range(40)))
    assert [group.inputs for group in report.fused] == [32, 9]


def test_long_chains_are_cut(place):
    def function(x):
        for _ in range(105):
            x = x * 0.5 + 1
        return x

    assert [len(group.operators) for group in check(function, randn(5, device=place)).fused] == [200, 10]


def test_constant_tensors_are_neither_inputs_nor_cuts(place):
    def function(x):
        y = x.sin()
        return torch.where(y > 0, torch.zeros_like(y), y.new_full((), 3)) + torch.ones(5, device=x.device) * y

    report = check(function, randn(5, device=place))
    assert [(group.inputs, group.outputs) for group in report.fused] == [(1, 1)] and not report.left


def test_dynamic_shapes_compile_once(place):
    def function(x, weight, scale):
        rows = F.layer_norm(x * scale, x.shape[-1:], weight).flatten(0, 1)
        return rows.softmax(0) / x.shape[0], weight.expand(x.shape[1], -1).mean(0) * 2

    run = compiled(function, dynamic=True)
    with halgo.torch.report() as report:
        for shape, scale in [((3, 5, 7), 0.5), ((6, 9, 33), 1.5), ((2, 3, 300), 2.5)]:
            inputs = randn(*shape, device=place, requires_grad=True), randn(shape[-1], device=place, requires_grad=True)
            results = [each(*inputs, scale) for each in (run, function)]
            losses = [(a * a).sum() + b.sum() for a, b in results]
            assert_same(*results, **LOOSE)
            assert_same(*(torch.autograd.grad(loss, inputs) for loss in losses), **LOOSE)
    assert [graph.kind for graph in report.graphs] == ["forward", "backward"]
    assert all(graph.fused for graph in report.graphs)


def test_dynamic_sizes_that_are_quotients_and_sums(place):
    def function(x):
        pairs = (x * 2).reshape(len(x), -1, 2).amax(2) + 1
        return pairs, (x[1:, ::3] + 1).mean(1), (x[0] * 3).expand(len(x) + 1, -1).sum(0)

    run = compiled(function, dynamic=True)
    with halgo.torch.report() as report:
        for shape in [(5, 10), (4, 14), (9, 22)]:
            x = randn(*shape, device=place)
            assert_same(run(x), function(x))
    assert [len(graph.fused) for graph in report.graphs] == [3]


def test_equal_groups_share_a_pipeline(place, monkeypatch):
    def function(a, b, c, d):
        return (a * 0.0 + 17).cosh(), (b * 0.0 + 17).cosh(), (c * -0.0 + 17).cosh(), (d * 0.0 + 17).sinh()

    compile_pipeline, compilations = halgo.Callable._compile, []
    monkeypatch.setattr("halgo.torch._pipelines._pipelines", {})
    monkeypatch.setattr(halgo.Callable, "_compile", lambda *args: compilations.append(args) or compile_pipeline(*args))
    report = check(function, *(randn(*shape, device=place) for shape in [(3, 4), (7,), (7,), (7,)]))
    assert (len(report.fused), len(compilations)) == (4, 3)


def test_results_that_differ_only_in_dtype_are_rounded_apart(place):
    def function(x):
        return x.sum(1), (x.sum(1, dtype=torch.float32) * 3).sum()

    x = 1 + torch.arange(5 * 37, device=place).reshape(5, 37).bfloat16() / 64
    assert_same(compiled(function)(x), function(x))


def test_sizes_that_depend_on_data_stay_with_pytorch(place):
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        report = check(lambda x: (x[x * 2 > 0] + 1).sum(), randn(9, device=place))
    assert "depends on the data" in str(report) and report.fused


def test_other_dtypes_stay_with_pytorch():
    report = check(lambda z: (z * z + 1).abs() * 2 + 1, torch.randn(4, dtype=torch.complex64))
    assert "complex64" in str(report) and len(report.fused) == 1


def test_inference_mode_and_autocast(place):
    model = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8)).to(place)
    with torch.inference_mode(), torch.autocast(place, torch.bfloat16):
        assert check(model, randn(4, 8, device=place), atol=0.03, rtol=0.03).fused


def random_function(seed):
    """Steps that each take earlier values, by index, so that graphs branch and meet again."""
    rng = random.Random(seed)
    shapes = [(4, 6, 6), (24, 6), (4, 36), (2, 2, 6, 6), (12, 12), (9, 16), (144,)]
    steps = [
        lambda a, b, n: (a + b.reshape(a.shape)).tanh(),
        lambda a, b, n: a * b.reshape(a.shape),
        lambda a, b, n: a.reshape(shapes[n % len(shapes)]),
        lambda a, b, n: a.transpose(n % a.dim(), -1),
        lambda a, b, n: a - b.reshape(a.shape).mean(n % a.dim(), keepdim=True),
        lambda a, b, n: a + a.amax(n % a.dim(), keepdim=True).expand(a.shape),
        lambda a, b, n: a.softmax(n % a.dim()),
        lambda a, b, n: a.flip(0),
    ]
    plan = [(rng.choice(steps), rng.randint(max(0, i - 1), i), rng.randint(0, i), rng.randrange(99)) for i in range(9)]

    def function(x):
        values = [x]
        for step, a, b, n in plan:
            values.append(step(values[a], values[b], n))
        return values[-1].contiguous(), values[-3].sum(0).contiguous(), values[4].contiguous()

    return function


@pytest.mark.parametrize("seed", range(20) if EXHAUSTIVE else [4])  # whose maxima are of recomputed products
def test_random_graphs(seed, place):
    assert check(random_function(seed), randn(4, 6, 6, device=place, requires_grad=True), **LOOSE).fused


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"mode": "max-autotune"}, "no mode"),
        ({"options": {"x": 1}}, "no option 'x'"),
        ({"options": {"min_operators": 0}}, "positive"),
    ],
)
def test_bad_options(keywords, message):
    torch._dynamo.reset()
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 1, backend=halgo.torch.backend, **keywords)(randn(2))


def test_the_entry_point_names_the_backend():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["torch_dynamo_backends"]["halgo"]
    assert EntryPoint("halgo", target, "torch_dynamo_backends").load() is halgo.torch.backend


def test_importing_halgo_leaves_pytorch_alone():
    subprocess.run([sys.executable, "-c", "import sys, halgo; assert 'torch' not in sys.modules"], check=True)


def test_as_strided_sees_the_storage_under_a_slice(place):
    assert check(lambda x: (x * 3 - 1)[:, ::3].as_strided((5, 9), (9, 1)) + 1, randn(5, 9, device=place)).fused


def test_a_copy_is_taken_before_its_source_changes(place):
    def step(previous, current):
        previous[:, :] = current[:, :]
        return current.mul_(0.5).sub_(3) - previous

    eager = [randn(11, 7, device=place) for _ in range(2)]
    own = [each.clone() for each in eager]
    assert_same((compiled(step)(*own), own), (step(*eager), eager))
