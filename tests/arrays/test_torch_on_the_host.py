"""PyTorch tensors in host memory."""

import numpy as np
import pytest

import halgo as hl
from halgo._buffers.frameworks.torch_fields import find_fields
from support.calling import ramp, run_script, scale, x, y

torch = pytest.importorskip("torch")


def tensor():
    return torch.from_numpy(ramp(3, 5)).clone()


def with_storage_of(size, values):
    values.untyped_storage().resize_(size)
    return values


class Wrapper(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError


def doubled(values):
    got = torch.empty(3, 5)
    scale().call(values, 2, got)
    return got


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
        (lambda: torch.complex(tensor(), tensor()).conj(), "resolve_conj"),
        (lambda: tensor().requires_grad_(), "detach"),
        (lambda: tensor().requires_grad_()[:], "detach"),
        (lambda: torch.nn.Parameter(tensor()), "detach"),
        (lambda: tensor().to_sparse(), "to_dense"),
        (lambda: tensor().to("meta"), "src: the tensor has no memory"),
        (lambda: with_storage_of(0, torch.ones(4, 5)[1:]), "no memory"),
        (lambda: with_storage_of(79, torch.ones(4, 5)[1:]), "no memory"),
        (lambda: torch._efficientzerotensor(4, 5)[1:], "no memory"),
        (lambda: Wrapper._make_wrapper_subclass(Wrapper, (3, 5), (5, 1), 5), "Wrapper computes its own values"),
        (lambda: Wrapper._make_subclass(Wrapper, tensor()), "Wrapper computes its own values"),
        (lambda: torch._to_functional_tensor(tensor()), "halgo.torch.op"),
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


def test_a_buffer_notices_that_its_storage_has_shrunk():
    values = tensor()
    buffer = hl.Buffer(values)
    with_storage_of(8, with_storage_of(0, values))
    with pytest.raises(hl.HalideError, match="wrap it again"):
        buffer[4, 2]


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack])
def test_a_view_outlives_any_change_to_its_tensor(export):
    values = torch.ones(1 << 20)
    view = export(hl.Buffer(values))
    for move in values.share_memory_, lambda: values.clone().set_(values).resize_(1 << 21):
        with pytest.raises(RuntimeError):
            move()
    values.data = values.data.half()
    torch.zeros(1 << 20)
    assert view.sum() == 1 << 20


def test_a_tensor_can_be_shared_once_its_views_have_gone():
    values = tensor()
    first, second = (np.asarray(hl.Buffer(values)) for _ in range(2))
    del first
    with pytest.raises(RuntimeError, match="delete that array"):
        values.share_memory_()
    del second
    assert torch.equal(values.share_memory_(), tensor())


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("wrap", [lambda t: t, hl.Buffer])
@pytest.mark.parametrize("tracer", ["make_fx", "pre_dispatch", "jit.trace", "vmap", "grad", "jvp"])
def test_a_call_that_a_trace_would_leave_out_is_refused(tracer, wrap):
    from torch.fx.experimental.proxy_tensor import make_fx

    if tracer == "jit.trace" and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no TorchScript tracer")

    def function(values):
        return (doubled(wrap(values)) + values).sum()

    trace = {
        "make_fx": make_fx(function),
        "pre_dispatch": make_fx(function, pre_dispatch=True),
        "jit.trace": lambda values: torch.jit.trace(function, values),
        "vmap": lambda values: torch.vmap(function)(values[None]),
        "grad": torch.func.grad(function),
        "jvp": lambda values: torch.func.jvp(function, (values,), (values,)),
    }[tracer]
    with pytest.raises(hl.HalideError, match=r"halgo\.torch\.op"):
        trace(tensor())


def test_only_dual_tensors_are_refused_in_forward_mode():
    from torch.autograd import forward_ad

    with forward_ad.dual_level():
        assert torch.equal(doubled(tensor()), tensor() * 2)
        with pytest.raises(hl.HalideError, match="dual tensor"):
            doubled(forward_ad.make_dual(tensor(), tensor()))


def test_modes_that_record_no_graph_do_not_matter():
    from torch.utils.flop_counter import FlopCounterMode

    with torch.device("cpu"), FlopCounterMode(display=False):
        assert torch.equal(doubled(tensor()), tensor() * 2)


def test_flags_and_versions_are_right_whether_or_not_their_fields_are_found():
    assert find_fields(torch) is not None
    run_script("""
        import pytest, torch
        import halgo._buffers.frameworks.torch

        halgo._buffers.frameworks.torch.find_fields = lambda torch: None
        values, got = torch.ones(3, 5), torch.ones(3, 5)
        scale().call(values, 2, got)
        assert (values._version, got._version) == (0, 1)
        for refused in torch._neg_view(values), values.clone().requires_grad_(), torch._efficientzerotensor(4, 5)[1:]:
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


def test_a_large_result_is_an_ordinary_tensor():
    """It has asked for huge pages."""

    @hl.jit
    def doubled(src):
        x = hl.Var("x")
        return hl.lambda_func(x, src[x] * 2)

    values = torch.arange(1_100_001, dtype=torch.int32)
    assert torch.equal(doubled(values), values * 2)
