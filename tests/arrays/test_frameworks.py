"""Arrays of a framework that has a current stream and an allocator, as PyTorch and CuPy do, on the stand-in driver."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from halgo._buffers import frameworks
from support.calling import Counting, ForeignArray, Mirrored, Scale, mirrored, ramp, x, xi

VALUES = ramp(5, 21)


class Owned(ForeignArray):
    pass


class Framework(frameworks.Framework):
    has_current_stream = True

    def export(self, array, subject):
        return array.buffer

    def stream_of(self, array, device):
        return self.current

    def mark_written(self, array):
        self.writes += 1

    def allocate(self, size, device, stream, binding):
        self.blocks.append(self.cuda.array(np.zeros(size, np.uint8), device))
        return self.blocks[-1].address, lambda: self.freed.append(stream)


@pytest.fixture
def framework(cuda, standin, monkeypatch):
    monkeypatch.setitem(frameworks._BY_CLASS, f"{__name__}.Owned", Framework)
    instance = frameworks.framework_of(Owned)
    vars(instance).update(cuda=cuda, current=cuda.stream(), blocks=[], freed=[], writes=0)
    standin.set_current(standin.primary())
    yield instance
    standin.set_current(0)


def run(call, *arguments, **options):
    call(*(Owned(each) if hasattr(each, "numpy") else each for each in arguments), **options)


def test_its_stream_and_allocator_serve_unless_the_caller_has_others(cuda, standin, framework):
    second, counting = standin.new_context(), Counting()
    for context, count in (None, 1), (hl.JITUserContext(), 2), (counting, 2), (hl.CudaContext(context=second), 2):
        got = cuda.array(np.zeros_like(VALUES))
        mirrored(on_gpu=True).call(ForeignArray(cuda.array(VALUES)), 2, Owned(got), context=context)
        assert_array_equal(got.numpy(), Mirrored.reference(VALUES, 2))
        assert framework.freed == [framework.current] * count
    assert counting.counts["device_malloc"] == 1
    hl.cuda.release_context(second)
    standin.destroy_context(second)


def test_a_call_asks_the_driver_no_more_with_a_stream_or_context_than_without(cuda, standin, framework):
    call, src, got = Scale(on_gpu=True).call, Owned(cuda.array(VALUES)), Owned(cuda.array(VALUES))
    call(src, 2, got)
    for options in {}, {"stream": framework.current}, {"context": hl.CudaContext(framework.current)}:
        standin.clear_calls()
        call(src, 2, got, **options)
        names = [each.name for each in standin.calls()]
        assert names == ["cuCtxGetCurrent", "cuStreamGetCtx", "cuCtxGetId", "cuStreamIsCapturing", "cuLaunchKernel"]
    assert framework.writes == 4


def test_each_call_has_its_own_views_scalars_and_stream(cuda, standin, framework):
    call, wide = Scale(on_gpu=True).call, ramp(6, 48)
    src, got = cuda.array(wide), cuda.array(wide)
    changes = [
        lambda: None,
        lambda: setattr(framework, "current", cuda.stream()),
        lambda: hl.cuda.release_context(standin.primary()),
        lambda: standin.set_current(0),
    ]
    views = [lambda a: a[1:, 4:25], lambda a: a[:5, :22], lambda a: a[:5, :42:2], lambda a: a[:5, 1:22]]
    for gain, (change, view) in enumerate(zip(changes, views, strict=True), 2):
        run(call, src[:5, :21], 1, got[:5, :21])
        change()
        run(call, view(src), gain, view(got))
        assert_array_equal(view(got).numpy(), view(wide) * gain)


def test_a_call_like_the_last_still_checks_types_and_overlap(cuda, framework):
    call, shared = Scale(on_gpu=True).call, cuda.array(ramp(6, 24))
    run(call, cuda.array(ramp(5, 24)), 2, shared[1:])
    before = shared.numpy()
    run(call, shared[:5], 2, shared[1:])
    assert_array_equal(shared.numpy()[1:], before[:5] * 2)
    with pytest.raises(hl.HalideError, match="int32"):
        run(call, cuda.array(ramp(5, 24, dtype=np.int32)), 2, shared[1:])


@pytest.mark.parametrize("declares_range", [False, True])
def test_a_scalar_that_decides_a_check_is_never_taken_on_trust(cuda, framework, declares_range):
    src, shift, out = hl.ImageParam(hl.Float(32), 1), hl.Param(hl.Int(32), "shift"), hl.Func()
    if declares_range:
        shift.set_range(0, 4)
    out[x] = src[x] + shift if declares_range else src[x + shift]
    call = out.gpu_tile(x, xi, 4).compile_to_callable([src, shift])
    values, got = cuda.array(ramp(12)), cuda.array(ramp(8))
    for by in 1, 1, 4:
        run(call, values, by, got)
    assert_array_equal(got.numpy(), ramp(8) + 4)
    with pytest.raises(hl.HalideError):
        run(call, values, 5, got)
