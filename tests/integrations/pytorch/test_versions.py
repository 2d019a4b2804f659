"""A PyTorch that is too old is named as the cause."""

import pytest

import halgo as hl
import halgo.torch

torch = pytest.importorskip("torch")


def test_the_backend_names_the_version_that_it_needs(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.8.0+cu128")
    with pytest.raises(hl.HalideError, match=r"needs PyTorch 2\.10 or later, and this is 2\.8\.0"):
        halgo.torch.backend(torch.fx.symbolic_trace(torch.nn.ReLU()), [torch.ones(2)])


def test_an_operator_names_the_version_that_it_needs(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.3.1")
    with pytest.raises(hl.HalideError, match=r"needs PyTorch 2\.4 or later"):
        halgo.torch.op(lambda source: source)
