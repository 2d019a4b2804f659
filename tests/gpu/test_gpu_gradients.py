"""halgo.torch.op on a real GPU."""

import pytest

torch = pytest.importorskip("torch")
filters = pytest.importorskip("filters")

pytestmark = [
    pytest.mark.usefixtures("real_gpu"),
    pytest.mark.skipif(not torch.cuda.is_available(), reason="this PyTorch has no CUDA"),
]


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("name", filters.NAMES)
def test_gradcheck_and_opcheck(name):
    operator, _, args = filters.cases("cuda")[name]
    assert torch.autograd.gradcheck(operator, args, nondet_tol=1e-12)  # a scatter's atomic sums have no fixed order
    torch.library.opcheck(operator.overload(*args), args)


@pytest.mark.parametrize("name", filters.NAMES)
def test_a_captured_forward_and_backward_pass_replays_on_new_values(name):
    operator, formula, args = filters.cases("cuda", torch.float32, scale=23)[name]
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        assert_close(filters.results(operator, args), filters.results(formula, args))  # also loads the kernels
        with torch.cuda.graph(graph, stream=stream):
            captured = filters.results(operator, args)
        for _ in range(2):
            args[0].detach().mul_(-0.5).add_(0.25)
            graph.replay()
            assert_close(captured, filters.results(formula, args))
    stream.synchronize()


def test_inductor_with_cuda_graphs():
    _, _, (src, taps, gain) = filters.cases("cuda", torch.float32, scale=23)["blur"]
    compiled = torch.compile(lambda a, b: filters.blur(a.sin(), b, gain).cos(), fullgraph=True, mode="reduce-overhead")
    for _ in range(3):  # warms up, records, replays
        expected = filters.results(lambda a, b: filters.torch_blur(a.sin(), b, gain).cos(), (src, taps))
        torch.compiler.cudagraph_mark_step_begin()
        assert_close(filters.results(compiled, (src, taps)), expected)
        src.detach().add_(0.125)
