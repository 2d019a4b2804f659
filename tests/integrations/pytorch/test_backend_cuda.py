"""The backend's CUDA kernels, streams and graphs."""

import pytest
from compiling import assert_same, check, compiled, randn, torch

F = torch.nn.functional


def block(x, weight, bias):
    return F.layer_norm(F.gelu(x + bias), x.shape[-1:], weight, bias).softmax(-1)


def arguments(device, rows=96, requires_grad=False):
    return [randn(*shape, device=device, requires_grad=requires_grad) for shape in [(rows, 256), (256,), (256,)]]


def test_kernels_on_staged_host_tensors(standin, monkeypatch):
    monkeypatch.setenv("HL_JIT_TARGET", "host-cuda")
    report = check(block, *arguments("cpu", requires_grad=True), atol=1e-4, rtol=1e-4)
    assert [len(graph.fused) for graph in report.graphs] == [1, 1]
    assert any(call.name == "cuLaunchKernel" for call in standin.calls())


def test_rows_and_their_statistics_take_one_launch(standin, monkeypatch):
    monkeypatch.setenv("HL_JIT_TARGET", "host-cuda")
    compiled(lambda x: F.layer_norm(x, (256,)))(randn(96, 256, requires_grad=True))
    assert [call.name for call in standin.calls()].count("cuLaunchKernel") == 1


@pytest.fixture
def gpu(real_gpu):
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return "cuda"


def test_calls_follow_the_current_stream(gpu):
    run, (x, weight, bias) = compiled(block), arguments(gpu)
    run(x, weight, bias)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        x.mul_(3)
        assert_same(run(x, weight, bias), block(x, weight, bias))


def test_calls_can_be_captured(gpu):
    def function(*inputs):
        return (block(*inputs) * inputs[0]).sum(0)

    run, inputs, graph = compiled(function), arguments(gpu, rows=4096), torch.cuda.CUDAGraph()
    run(*inputs)
    with torch.cuda.graph(graph):
        output = run(*inputs)
    inputs[0].mul_(2)
    graph.replay()
    assert_same(output, function(*inputs), atol=1e-3, rtol=1e-4)
