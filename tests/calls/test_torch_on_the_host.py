"""PyTorch tensors in host memory."""

import numpy as np
import pytest

import halgo as hl
from calling import ramp, run_script, scale, x, y
from halgo._torch_fields import find_fields

torch = pytest.importorskip("torch")


def tensor():
    return torch.from_numpy(ramp(3, 5)).clone()


@pytest.mark.parametrize(
    ("element", "dtype"), [(hl.Float(32), "float32"), (hl.Float(16), "float16"), (hl.BFloat(16), "bfloat16")]
)
def test_tensors_work_with_any_strides(element, dtype):
    values = tensor().to(getattr(torch, dtype))
    for view in values, values.T, values[:1].expand(3, 5), values[:0]:
        got = torch.zeros_like(view, memory_format=torch.contiguous_format)
        scale(element).call(view, 0.3, got)
        assert torch.equal(got, view * torch.tensor(0.3, dtype=view.dtype))
    assert torch.from_dlpack(hl.Buffer(values)).data_ptr() == values.data_ptr()


@pytest.mark.parametrize("wrap", [lambda t: t, hl.Buffer])
def test_a_write_bumps_the_version_so_autograd_notices(wrap):
    weight, saved, src = torch.ones(3, 5, requires_grad=True), tensor(), tensor()
    loss = (weight * saved).sum()
    with pytest.raises(hl.HalideError):
        scale().call(src[:1], 2, wrap(saved))
    assert saved._version == 0
    scale().call(wrap(src), 2, wrap(saved))
    assert src._version == 0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.complex(tensor(), tensor()).conj().imag, "resolve_neg"),
        (lambda: torch.complex(tensor(), tensor()).conj(), "Unsupported Buffer<> type"),
        (lambda: tensor().requires_grad_(), "detach"),
        (lambda: tensor().requires_grad_()[:], "detach"),
        (lambda: torch.nn.Parameter(tensor()), "detach"),
        (lambda: tensor().to_sparse(), "could not be exported"),
        (lambda: tensor().to("meta"), "src"),
    ],
)
def test_a_tensor_whose_memory_is_not_its_meaning_is_refused(make, message):
    with pytest.raises(hl.HalideError, match=message):
        scale().call(make(), 2, tensor())


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_parameters_work_where_autograd_is_off(mode):
    weight = torch.nn.Parameter(tensor())
    with mode():
        got = torch.empty(3, 5)
        scale().call(weight, 2, got)
    assert torch.equal(got, tensor() * 2)


def test_a_buffer_notices_that_its_tensor_has_moved():
    values = tensor()
    buffer = hl.Buffer(values)
    values.set_(tensor())
    for use in lambda: scale().call(buffer, 2, tensor()), lambda: buffer[0, 0], lambda: np.asarray(buffer):
        with pytest.raises(hl.HalideError, match="wrap it again"):
            use()


def test_flags_and_versions_are_right_whether_or_not_their_fields_are_found():
    assert find_fields(torch) is not None
    run_script("""
        import pytest, torch
        import halgo._torch_fields

        halgo._torch_fields.find_fields = lambda torch: None
        values, got = torch.ones(3, 5), torch.ones(3, 5)
        scale().call(values, 2, got)
        assert (values._version, got._version) == (0, 1)
        for refused in torch._neg_view(values), values.clone().requires_grad_():
            with pytest.raises(hl.HalideError):
                scale().call(refused, 2, got)
    """)


def test_jit_gives_tensors():
    @hl.jit
    def is_positive(src):
        out = hl.Func()
        out[x, y] = src[x, y] > 0
        return out

    assert torch.equal(is_positive(tensor()), tensor() > 0)
