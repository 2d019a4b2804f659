"""Arrays of a framework that has a current stream and an allocator, as PyTorch and CuPy do, on the stand-in driver."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from calling import Counting, ForeignArray, Mirrored, Scale, mirrored, ramp, x, xi
from halgo import _frameworks

VALUES = ramp(5, 21)


class Owned(ForeignArray):
    pass


class Framework(_frameworks.Framework):
    has_current_stream = True

    def export(self, array, subject):
        return array.buffer

    def stream_of(self, array, device):
        return self.current

    def mark_written(self, arrays):
        self.writes += 1

    def allocate(self, size, device, stream, binding):
        self.blocks.append(self.cuda.array(np.zeros(size, np.uint8), device))
        return self.blocks[-1].address, lambda: self.freed.append(stream)


@pytest.fixture
def framework(cuda, standin, monkeypatch):
    monkeypatch.setitem(_frameworks._BY_CLASS, f"{__name__}.Owned", Framework)
    instance = _frameworks.framework_of(Owned)
    vars(instance).update(cuda=cuda, current=cuda.stream(), blocks=[], freed=[], writes=0)
    standin.set_current(standin.primary())
    yield instance
    standin.set_current(0)


@pytest.fixture
def run(standin):
    """Makes a call, and says whether C repeated the last one, which asks nothing about the stream."""

    def was_repeated(call, *arguments):
        arguments = [Owned(each) if hasattr(each, "numpy") else each for each in arguments]
        standin.clear_calls()
        call(*arguments)
        return [each.name for each in standin.calls()] == ["cuCtxGetCurrent", "cuCtxGetId", "cuLaunchKernel"]

    return was_repeated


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


def test_a_launch_is_repeated_for_new_arrays_and_scalars(cuda, framework, run):
    call = Scale(on_gpu=True).call
    for gain in range(3):
        src, got = cuda.array(VALUES + gain), cuda.array(VALUES)
        assert run(call, src, gain, got) == (gain > 0)
        assert_array_equal(got.numpy(), (VALUES + gain) * gain)
    assert framework.writes == 3


def test_the_untuned_kernel_is_not_repeated_after_tuning(cuda, framework, run):
    src, out = hl.ImageParam(hl.Float(32), 1), hl.Func()
    out[x] = src[x] + 1
    call, values, got = out.compile_to_callable([src]), cuda.array(ramp(64)), cuda.array(ramp(64))
    assert [run(call, values, got) for _ in range(2)] == [False, True]
    hl.autotune(call, Owned(values), Owned(got), budget=1e-9, progress=False)
    assert not run(call, values, got)


def test_any_other_difference_takes_the_general_path(cuda, standin, framework, run):
    call, wide = Scale(on_gpu=True).call, ramp(6, 48)
    src, got = cuda.array(wide), cuda.array(wide)

    def is_repeated_after_the_usual(view, change=lambda: None):
        run(call, src[:5, :21], 1, got[:5, :21])
        assert run(call, src[:5, :21], 1, got[:5, :21])
        change()
        repeated = run(call, view(src), 3, view(got))
        assert_array_equal(view(got).numpy(), view(wide) * 3)
        return repeated

    assert is_repeated_after_the_usual(lambda a: a[1:, 4:25])
    for view in lambda a: a[:5, :22], lambda a: a[:5, :42:2], lambda a: a[:5, 1:22]:
        assert not is_repeated_after_the_usual(view)
    for change in (
        lambda: setattr(framework, "current", cuda.stream()),
        lambda: hl.cuda.release_context(standin.primary()),
        lambda: standin.set_current(0),
    ):
        assert not is_repeated_after_the_usual(lambda a: a[:5, :21], change)


def test_tuning_forgets_the_launch_that_was_being_repeated(cuda, framework, run):
    call, src, got = Scale().call, cuda.array(VALUES), cuda.array(VALUES)
    assert [run(call, src, 2, got) for _ in range(2)] == [False, True]
    hl.autotune(call, Owned(src), 2, Owned(got), budget=0.01, progress=False)
    assert [run(call, src, 3, got) for _ in range(2)] == [False, True]
    assert_array_equal(got.numpy(), VALUES * 3)


def test_a_repeat_checks_types_and_overlap(cuda, framework, run):
    call, shared = Scale(on_gpu=True).call, cuda.array(ramp(6, 24))
    run(call, cuda.array(ramp(5, 24)), 2, shared[1:])
    before = shared.numpy()
    assert not run(call, shared[:5], 2, shared[1:])
    assert_array_equal(shared.numpy()[1:], before[:5] * 2)
    with pytest.raises(hl.HalideError, match="int32"):
        run(call, cuda.array(ramp(5, 24, dtype=np.int32)), 2, shared[1:])


@pytest.mark.parametrize("declares_range", [False, True])
def test_a_scalar_that_decides_a_check_is_never_taken_on_trust(cuda, framework, run, declares_range):
    src, shift, out = hl.ImageParam(hl.Float(32), 1), hl.Param(hl.Int(32), "shift"), hl.Func()
    if declares_range:
        shift.set_range(0, 4)
    out[x] = src[x] + shift if declares_range else src[x + shift]
    call = out.gpu_tile(x, xi, 4).compile_to_callable([src, shift])
    values, got = cuda.array(ramp(12)), cuda.array(ramp(8))
    assert [run(call, values, by, got) for by in (1, 1, 4)] == [False, True, False]
    assert_array_equal(got.numpy(), ramp(8) + 4)
    with pytest.raises(hl.HalideError):
        run(call, values, 5, got)


def test_a_repeat_that_fails_raises_and_the_next_call_works(cuda, standin, framework, run):
    call, src, got = Scale(on_gpu=True).call, Owned(cuda.array(VALUES)), cuda.array(VALUES)
    output = Owned(got)
    call(src, 2, output)
    standin.fail_call(3)
    with pytest.raises(hl.HalideError, match="cuLaunchKernel failed"):
        call(src, 3, output)
    call(src, 4, output)
    assert_array_equal(got.numpy(), VALUES * 4)
