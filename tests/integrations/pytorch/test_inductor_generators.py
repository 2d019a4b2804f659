"""Runs the generators that Inductor's Halide back end writes, just in time and with halgo in Halide's place."""

import importlib
import sys

import pytest

import halgo

torch = pytest.importorskip("torch")
F = torch.nn.functional


def just_in_time(meta, source, submit_fn=None):
    """Stands in for Inductor's build of a static library."""
    module = {"__name__": "generated"}
    exec(source, module)

    def kernel(*values):
        given = dict(zip([spec.name for spec in meta.argtypes if spec.alias_of is None], values, strict=True))
        sizes = {name: value for name, value in given.items() if isinstance(value, int)}

        def evaluate(text):
            return eval(text.replace("L", ""), sizes)

        def argument(spec):
            value = given[spec.alias_of or spec.name]
            if spec.shape is None:
                return value
            shape, strides = (
                [eval(each.replace("L", ""), sizes) for each in e[::-1]] for e in (spec.shape, spec.stride)
            )
            # The offset of a padded tensor is negative, which no tensor's can be.
            address = value.data_ptr() + evaluate(spec.offset) * value.element_size()
            return halgo.Buffer.from_pointer(address, halgo.Buffer(value).type(), shape, strides, owner=value)

        module["kernel"](*map(argument, meta.argtypes))

    return lambda: kernel


@pytest.fixture
def inductor(monkeypatch):
    from torch._inductor import codecache, config
    from torch._inductor.runtime import halide_helpers

    monkeypatch.setattr(codecache.HalideCodeCache, "generate_halide_async", just_in_time)
    monkeypatch.setattr(codecache.HalideCodeCache, "find_libautoschedule", lambda name: f"libautoschedule_{name}.so")
    monkeypatch.setattr(sys, "ps1", "", raising=False)  # every generator is named "kernel", as in a notebook
    monkeypatch.setitem(sys.modules, "halide", halgo)
    importlib.reload(halide_helpers)
    torch._dynamo.reset()
    torch.manual_seed(0)
    with config.patch({"cpu_backend": "halide", "compile_threads": 1, "fx_graph_cache": False}):
        yield torch.compile


PROGRAMS = {
    "pointwise": lambda a, b: (F.gelu(a) * b.sigmoid() + a.relu(), (a > b) & (a < 1), (a * 9).long() // 2 % 3),
    "softmax": lambda a, b: (a + b).softmax(-1),
    "norm": lambda a, b: (F.layer_norm(a, [20]), *torch.var_mean(b, 0)),
    "extremes": lambda a, b: (a.argmax(1), b.amin(0), (a > 1).any(1), a.argmin()),
    "padding": lambda a, b: torch.cat([F.pad(a, (2, 1)), b.flip(1)], 1),
    "gather": lambda a, b: a[(b[:, 0] > 0).long() * 3] + a.t().sum(0)[:, None],
    "scatter": lambda a, b: a.index_add(0, (b[:, 0] > 0).long(), b),
    "halves": lambda a, b: (a.half() + 1, b.bfloat16().float().double().exp()),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_generated_kernels_give_eager_results(inductor, name):
    a, b = torch.randn(2, 12, 20)
    got = inductor(PROGRAMS[name], dynamic=name == "softmax")(a, b)
    tolerance = 1e-2 if name == "halves" else 1e-4
    torch.testing.assert_close(got, PROGRAMS[name](a, b), atol=tolerance, rtol=tolerance)


def test_generated_random_numbers_are_uniform(inductor):
    values = inductor(lambda a: torch.rand_like(a) + a)(torch.zeros(4000))
    assert 0 <= values.min() < values.max() < 1
    assert abs(values.mean() - 0.5) < 0.03


def test_a_pool_that_counts_on_unchecked_bounds_is_refused(inductor):
    with pytest.raises(halgo.HalideError, match="beyond the max"):
        inductor(lambda a: F.max_pool2d(a, 2))(torch.randn(1, 12, 20))
