"""Streams, contexts and device memory, with no framework. The stand-in runs work only when something waits for it."""

import ctypes
import gc
import itertools
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support.calling import CUDA_HOOKS, Counting, ForeignArray, Mirrored, mirrored, ramp, run_script, scale

VALUES = ramp(5, 21)
WANT = Mirrored.reference(VALUES, 2)


def launches(standin):
    return {(call.context, call.stream) for call in standin.calls() if call.name == "cuLaunchKernel"}


def check(cuda, device=0, stream_of_arrays=None, **options):
    src, got = (cuda.array(values, device, stream_of_arrays) for values in (VALUES, np.zeros_like(VALUES)))
    mirrored(on_gpu=True).call(src, 2, got, **options)
    assert_array_equal(got.numpy(), WANT)


def test_devices_are_described(cuda):
    first = hl.cuda.devices()[0]
    assert hl.cuda.is_available()
    assert (first.ordinal, bool(first.name)) == (0, True)
    assert first.compute_capability >= (5, 0)
    check(cuda, context=hl.CudaContext(device=first))


def test_any_strides_work_in_place(cuda):
    src, got = cuda.array(ramp(10, 42)), cuda.array(np.zeros((21, 10), np.float32))
    scale(on_gpu=True).call(src[::-2, 1::2], 3, got.transpose()[::2])
    assert_array_equal(got.numpy().T[::2], ramp(10, 42)[::-2, 1::2] * 3)
    assert not got.numpy().T[1::2].any()


def test_a_call_only_enqueues_on_the_arrays_stream(cuda, standin):
    stream = cuda.stream()
    check(cuda)
    standin.clear_calls()
    check(cuda, stream_of_arrays=stream)
    calls = standin.calls()
    assert {call.stream for call in calls if call.name == "cuLaunchKernel"} == {stream}
    assert not [call.name for call in calls if "Synchronize" in call.name or "Memcpy" in call.name]


def test_every_way_to_name_a_stream(cuda, standin):
    stream, other = cuda.stream(), cuda.stream()
    protocol = type("Stream", (), {"__cuda_stream__": lambda self: (0, stream)})()
    by_hook, outranked = hl.JITUserContext(), hl.JITUserContext()
    by_hook.handlers.custom_cuda_get_stream = lambda context, cuda_context: stream
    outranked.handlers.custom_cuda_get_stream = lambda context, cuda_context: other
    for options in (
        {"stream": stream},
        {"stream": protocol},
        {"stream": ctypes.c_void_p(stream)},
        {"context": hl.CudaContext(stream=protocol)},
        {"context": by_hook},
        {"context": outranked, "stream": stream},
    ):
        check(cuda, stream_of_arrays=other, **options)
        assert launches(standin) == {(standin.primary(), stream)}, options


def test_another_stream_follows_the_producer_and_leads_it(cuda, standin):
    own, other, call = cuda.stream(), cuda.stream(), scale(on_gpu=True).call
    first, second, third, fourth = (cuda.array(VALUES * (i == 0), stream=own) for i in range(4))
    call(first, 2, second)
    call(second, 3, third, stream=other)
    call(third, 5, fourth)
    standin.synchronize_stream(own)
    assert_array_equal(fourth.numpy(), VALUES * 30)


def test_an_array_with_dlpack_alone_is_held_until_its_work_is_done(cuda):
    foreign, stream, got = ForeignArray(cuda.array(VALUES)), cuda.stream(), cuda.array(np.zeros_like(VALUES))
    mirrored(on_gpu=True).call(foreign, 2, got, stream=stream)
    assert foreign.streams == [1]
    alive = weakref.ref(foreign)
    del foreign
    assert alive() is not None
    assert_array_equal(got.numpy(), WANT)
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stream": 0}, "its stream is 0"),
        ({"typestr": "<c8"}, "Unsupported Buffer<> type"),
        ({"strides": (84, 3)}, "not multiples"),
        ({"mask": VALUES}, "mask"),
        ({"data": (VALUES.ctypes.data, False)}, "does not point to device memory"),
        ({"shape": None}, "not usable"),
    ],
)
def test_a_faulty_array_interface_is_refused(cuda, change, message):
    real = cuda.array(VALUES)
    faulty = type("Faulty", (), {"__cuda_array_interface__": {**real.__cuda_array_interface__, **change}})()
    with pytest.raises(hl.HalideError, match=message):
        scale(on_gpu=True).call(faulty, 1, real)


def test_hooks_run_on_the_calling_thread_and_balance(cuda):
    context = Counting()
    check(cuda, context=context)
    assert context.counts == dict.fromkeys(CUDA_HOOKS, 1)
    assert all(threads == {threading.get_ident()} for threads in context.threads.values())


@pytest.mark.parametrize("hook", CUDA_HOOKS)
def test_a_hooks_exception_leaks_nothing(cuda, standin, hook):
    failure = ValueError()

    def fail(self, *args):
        if hook != "device_malloc":
            getattr(Counting, hook)(self, *args)
        raise failure

    check(cuda)
    gc.collect()
    context, live = type("Failing", (Counting,), {hook: fail})(), standin.live()
    src, got = cuda.array(VALUES), cuda.array(VALUES)
    with pytest.raises(ValueError) as raised:
        mirrored(on_gpu=True).call(src, 2, got, context=context)
    assert raised.value is failure
    assert context.is_balanced()
    standin.synchronize()
    assert standin.live() == {**live, "allocations": live["allocations"] + 2}
    check(cuda)


@pytest.mark.parametrize(
    ("hook", "result"),
    [*itertools.product(["cuda_acquire_context", "device_malloc"], [None, 0, 7, "x"]), ("cuda_get_stream", None)],
)
def test_nonsense_from_a_cuda_hook_is_an_error(cuda, hook, result):
    context = hl.JITUserContext()
    setattr(context.handlers, f"custom_{hook}", lambda *_: result)
    context.handlers.custom_device_free = (lambda *_: None) if hook == "device_malloc" else None
    with pytest.raises(hl.HalideError, match=hook):
        check(cuda, context=context)
    check(cuda)


def test_each_driver_call_can_fail(cuda, standin):
    own, other, call = cuda.stream(), cuda.stream(), mirrored(on_gpu=True).call
    src, got = cuda.array(VALUES, stream=own), np.zeros_like(VALUES)
    call(src, 2, got, stream=other)
    for n in itertools.count(1):
        context = Counting()
        standin.fail_call(n)
        try:
            call(src, 2, got, stream=other, context=context)
        except hl.HalideError:
            assert context.is_balanced()
            standin.set_current(0)  # a failed pop leaves halgo's
        else:
            assert standin.fail_call(0), f"the failure of call {n} went unreported"
            break
    assert n > 10
    assert_array_equal(got, WANT)


def test_a_supplied_context_is_used_and_the_current_one_restored(cuda, standin):
    mine, current = standin.new_context(), standin.new_context()
    stream, by_hook = standin.new_stream(mine), hl.JITUserContext()
    by_hook.handlers.custom_cuda_acquire_context = lambda context, create: mine
    standin.set_current(current)
    for options in (
        {"context": hl.CudaContext(stream, mine)},
        {"context": by_hook, "stream": stream},
        {"stream": stream},
    ):
        check(cuda, **options)
        assert launches(standin) == {(mine, stream)}
        assert standin.current() == current
    modules = standin.live()["modules"]
    hl.cuda.release_context(mine)
    assert standin.live()["modules"] < modules
    standin.set_current(0)
    standin.destroy_context(mine)
    standin.destroy_context(current)
    check(cuda)


def test_two_devices(cuda, standin):
    check(cuda, device=1)
    assert launches(standin) == {(standin.primary(1), 0)}
    got = cuda.array(np.zeros_like(VALUES), 1)
    mirrored(on_gpu=True).call(hl.Buffer(VALUES), 2, got)
    assert_array_equal(got.numpy(), WANT)
    with pytest.raises(hl.HalideError, match="out is on CUDA device 1, but src is on device 0"):
        mirrored(on_gpu=True).call(cuda.array(VALUES), 2, got)
    with pytest.raises(hl.HalideError, match="is on CUDA device 1"):
        hl.Buffer.from_pointer(got.address, hl.Float(32), got.shape, device=0)


def test_threads_bring_their_own_streams_and_contexts(cuda, standin):
    second, pipeline = standin.new_context(), mirrored(on_gpu=True)

    def work(number):
        owner = second if number % 2 else standin.primary()
        context, stream = Counting(), standin.new_stream(owner)
        context.handlers.custom_cuda_get_stream = lambda self, cuda_context: stream
        context.handlers.custom_cuda_acquire_context = lambda self, create: self.note("cuda_acquire_context") or owner
        src, got = cuda.array(VALUES), cuda.array(VALUES)
        for gain in range(number, number + 10):
            pipeline.out.realize(got, params={pipeline.src: src, pipeline.gain: gain}, context=context)
            assert_array_equal(got.numpy(), Mirrored.reference(VALUES, gain))
        return context.is_balanced()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))
    hl.cuda.release_context(second)
    standin.destroy_context(second)


def test_a_call_with_scratch_is_captured_and_replayed(cuda, standin):
    stream = cuda.stream()
    src, got = cuda.array(VALUES, stream=stream), cuda.array(np.zeros_like(VALUES), stream=stream)
    with standin.capture(stream) as replay:
        mirrored(on_gpu=True).call(src, 2, got)
    assert not got.numpy().any()
    replay()
    assert_array_equal(got.numpy(), WANT)


def test_a_buffer_is_copied_only_when_stale(cuda, standin):
    pipeline, values = scale(on_gpu=True), VALUES.copy()
    src, got = hl.Buffer(values), hl.Buffer(np.zeros_like(VALUES))

    def copies():
        pipeline.out.realize(got, params={pipeline.src: src, pipeline.gain: 2})
        return sum("Memcpy" in call.name for call in standin.calls())

    assert copies() > 0
    assert (got.has_device_allocation(), got.device_dirty(), src.host_dirty()) == (True, True, False)
    assert copies() == 0
    src[0, 0] = 50
    assert copies() == 1
    assert got[0, 0] == 100
    assert not got.device_dirty()
    assert_array_equal(got, values * 2)


def test_a_plain_array_never_goes_stale(cuda):
    pipeline, values = Mirrored(on_gpu=True), VALUES.copy()
    pipeline.src.set(values)
    for gain in 1, 2:
        values *= gain
        assert_array_equal(pipeline.out.realize([21, 5], params={pipeline.gain: 2}), WANT * gain)


def test_views_share_a_buffers_device_memory(cuda):
    whole = hl.Buffer(np.full((5, 21), -1, np.float32))
    whole.copy_to_device(stream=cuda.stream())
    scale(on_gpu=True).call(VALUES, 2, whole.cropped(0, 4, 3))
    assert whole.device_dirty()
    assert_array_equal(whole, np.where(abs(np.arange(21) - 5) <= 1, VALUES * 2, -1))


def test_a_buffers_device_memory_returns_to_its_allocator(cuda):
    context, freed, dropped, exported = Counting(), *(hl.Buffer(VALUES.copy()) for _ in range(3))
    for buffer in freed, dropped, exported:
        buffer.copy_to_device(context=context)
    view = hl.Buffer(ForeignArray(exported))
    for buffer in freed, exported:
        buffer.device_free()
        assert not buffer.has_device_allocation()
    assert context.counts["device_free"] == 1
    assert_array_equal(view, VALUES)
    del buffer, dropped, view
    hl.cuda.release_unused_allocations()
    assert context.is_balanced()


def test_a_buffer_exports_its_device_side(cuda):
    buffer = hl.Buffer(VALUES[::-1, ::2].copy()[::-1])
    assert not hasattr(buffer, "__cuda_array_interface__")
    buffer.copy_to_device()
    assert buffer.__dlpack_device__() == (2, 0)
    by_interface = type("Interface", (), {"__cuda_array_interface__": buffer.__cuda_array_interface__})()
    for twin in hl.Buffer(by_interface), hl.Buffer(buffer.__dlpack__()):
        assert twin.has_device_allocation()
        assert_array_equal(twin, VALUES[:, ::2])
        assert twin[1, 1] == VALUES[1, 2]
        with pytest.raises(hl.HalideError, match="in device memory"):
            twin.fill(0)
    buffer.copy_to_host()
    assert buffer.__dlpack_device__() == (1, 0)


def test_raw_device_memory_is_borrowed(cuda):
    src, got = cuda.array(VALUES), cuda.array(np.zeros_like(VALUES))
    borrowed = [hl.Buffer.from_pointer(a.address, hl.Float(32), a.shape, device=0, owner=a) for a in (src, got)]
    mirrored(on_gpu=True).call(borrowed[0], 2, borrowed[1], stream=cuda.stream())
    assert_array_equal(borrowed[1], WANT)
    with pytest.raises(hl.HalideError, match="not device memory"):
        hl.Buffer.from_pointer(VALUES.ctypes.data, hl.Float(32), VALUES.shape, device="cuda:0")


def test_new_outputs_stay_on_the_inputs_device(cuda, standin):
    pipeline, stream = mirrored(on_gpu=True), standin.new_stream(standin.primary(1))
    src = cuda.array(VALUES, 1, stream)
    hl.cuda.release_unused_allocations()
    standin.clear_calls()
    result = pipeline.out.realize([21, 5], params={pipeline.src: src, pipeline.gain: 2})
    assert not [call.name for call in standin.calls() if "Synchronize" in call.name or "Memcpy" in call.name]
    assert result.__dlpack_device__() == (2, 1)
    assert_array_equal(result, WANT)


def test_managed_memory_is_freed_once(cuda):
    empty, block, host = hl.cuda.malloc_managed(0), hl.cuda.malloc_managed(64), hl.JITUserContext().malloc(8)
    assert [hl.cuda.is_managed(address) for address in (empty, block, block + 8, host, 0)] == [1, 1, 1, 0, 0]
    for address in empty, block, host:
        hl.cuda.free(address)
        with pytest.raises(hl.HalideError, match="already freed"):
            hl.cuda.free(address)
    for mistake in (
        lambda: hl.cuda.free(VALUES.ctypes.data),
        lambda: hl.cuda.free(-1),
        lambda: hl.cuda.malloc_managed(-1),
    ):
        with pytest.raises(hl.HalideError):
            mistake()


def test_the_host_and_kernels_share_a_managed_buffer(cuda):
    src, got = (hl.Buffer(hl.Float(32), [21, 5], managed=True) for _ in range(2))
    view = np.asarray(got)
    np.asarray(src)[...] = VALUES
    mirrored(on_gpu=True).call(src, 2, got, stream=cuda.stream())
    assert_array_equal(view, WANT)
    address = view.ctypes.data
    assert got.__cuda_array_interface__["data"][0] == address
    assert hl.cuda.is_managed(address)
    del got, view
    assert not hl.cuda.is_managed(address)


def test_library_hooks_find_the_driver(standin):
    run_script(f"""
        import ctypes, os, pytest
        os.environ["HALGO_CUDA_DRIVER"] = "the driver"
        handlers, asked, failure = hl.default_jit_handlers(), [], ValueError()
        assert not hl.cuda.is_available() and hl.cuda.devices() == []
        with pytest.raises(hl.HalideError, match="CUDA is not available"):
            scale(on_gpu=True).call(ramp(2, 2), 1, ramp(2, 2))

        def fail(name):
            raise failure

        handlers.custom_get_symbol = fail
        for attempt in hl.cuda.is_available, lambda: scale(on_gpu=True).call(ramp(2, 2), 1, ramp(2, 2)):
            with pytest.raises(ValueError) as raised:
                attempt()
            assert raised.value is failure

        library = ctypes.CDLL({standin.path!r})
        handlers.custom_get_symbol = asked.append
        handlers.custom_load_library = lambda name: asked.append(name) or library
        handlers.custom_get_library_symbol = lambda handle, name: ctypes.cast(library[name], ctypes.c_void_p)
        assert len(hl.cuda.devices()) == 2
        assert {{"the driver", "cuInit"}} <= set(asked)
    """)
