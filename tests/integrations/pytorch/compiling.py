"""Runs a function eagerly and through the backend, and compares the two."""

import copy
import os

import pytest

import halgo.torch

torch = pytest.importorskip("torch")
tree_leaves = torch.utils._pytree.tree_leaves

HAS_GPU = torch.cuda.is_available() and not os.environ.get("HALGO_TEST_STANDIN")
DEVICES = ["cpu", *([pytest.param("cuda", marks=pytest.mark.real_gpu)] if HAS_GPU else [])]
EXHAUSTIVE = bool(os.environ.get("HALGO_TEST_EXHAUSTIVE"))


def compiled(function, *, min_operators=2, dynamic=False, fullgraph=True):
    torch._dynamo.reset()
    options = {"min_operators": min_operators}
    return torch.compile(function, backend=halgo.torch.backend, options=options, dynamic=dynamic, fullgraph=fullgraph)


def randn(*shape, device="cpu", dtype=torch.float32, requires_grad=False):
    return torch.randn(shape).to(device, dtype).requires_grad_(requires_grad)


def assert_same(actual, expected, **tolerances):
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)


def significant_strides(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1 and tensor.numel()]


def gradients(outputs, inputs):
    outputs = [each for each in tree_leaves(outputs) if each.requires_grad]
    if not outputs:
        return []
    seeded = torch.Generator().manual_seed(1)
    weights = [torch.randn(each.shape, generator=seeded).to(each) for each in outputs]
    return torch.autograd.grad(outputs, [each for each in inputs if each.requires_grad], weights, allow_unused=True)


def check(function, *arguments, min_operators=2, dynamic=False, **tolerances):
    """Compares outputs, their strides, gradients and a module's buffers. Returns the report."""
    results = []
    with halgo.torch.report() as report:
        for is_compiled in (False, True):
            own = copy.deepcopy(function)
            is_module = isinstance(own, torch.nn.Module)
            run = compiled(own, min_operators=min_operators, dynamic=dynamic) if is_compiled else own
            torch.manual_seed(2)
            outputs = run(*arguments)
            inputs = [each for each in arguments if torch.is_tensor(each)] + list(own.parameters() if is_module else ())
            results.append((outputs, gradients(outputs, inputs), list(own.buffers() if is_module else ())))
    expected, actual = results
    assert_same(actual, expected, **tolerances)
    for got, wanted in zip(tree_leaves(actual[0]), tree_leaves(expected[0]), strict=True):
        assert significant_strides(got) == significant_strides(wanted)
    return report


def left(report):
    return {each.operator for each in report.left}
