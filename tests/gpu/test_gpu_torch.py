"""PyTorch's streams, allocator and graphs on a real GPU.

Each test of a busy stream runs twice. The first time it is idle, and takes the waits that loading a kernel may cause.
"""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support.calling import Counting, Mirrored, mirror, mirrored, oversized, ramp, run_script, scale

VALUES = ramp(96, 200)
WANT = Mirrored.reference(VALUES, 2)
IDLE_THEN_BUSY = 1, 500_000_000  # clock cycles: about a quarter of a second


@pytest.fixture
def values(torch):
    tensor = torch.from_numpy(VALUES).cuda()
    torch.cuda.synchronize()
    return tensor


def on_host(tensor):
    return tensor.cpu().numpy()


def into(call, src, gain, **options):
    out = src.new_zeros(src.shape)
    call(src, gain, out, **options)
    return out


WAYS_TO_RUN = {
    "callable": lambda src, gain, **options: into(mirrored(on_gpu=True).call, src, gain, **options),
    "hooks": lambda src, gain, **options: into(mirrored(on_gpu=True).call, src, gain, context=Counting(), **options),
    "jit": lambda src, gain, **options: mirror(src, float(gain), **options),
}


@pytest.mark.parametrize("way", WAYS_TO_RUN)
def test_a_call_takes_its_place_on_a_busy_stream_and_returns(torch, values, way):
    stream = torch.cuda.Stream()
    for cycles in IDLE_THEN_BUSY:
        with torch.cuda.stream(stream):
            src = torch.zeros_like(values)
            torch.cuda._sleep(cycles)
            src.copy_(values)
            result = WAYS_TO_RUN[way](src, 2) + 1
            was_busy = not stream.query()
            assert_array_equal(on_host(result), WANT + 1)
            del src, result
    assert was_busy


@pytest.mark.parametrize("handle_of", [lambda stream: stream, lambda stream: stream.cuda_stream], ids=["object", "raw"])
def test_another_stream_waits_for_the_producer(torch, values, handle_of):
    other = torch.cuda.Stream()
    for cycles in IDLE_THEN_BUSY:
        src, got = torch.zeros_like(values), torch.zeros_like(values)
        torch.cuda._sleep(cycles)
        src.copy_(values)
        mirrored(on_gpu=True).call(src, 2, got, stream=handle_of(other))
        was_busy = not other.query()
        with torch.cuda.stream(other):
            assert_array_equal(on_host(got), WANT)
    assert was_busy


@pytest.mark.parametrize("handle_of", [lambda stream: stream, lambda stream: stream.cuda_stream], ids=["object", "raw"])
def test_an_input_is_not_recycled_while_another_stream_needs_it(torch, values, handle_of):
    other = torch.cuda.Stream()
    for cycles in IDLE_THEN_BUSY:
        src, got = values.clone(), torch.zeros_like(values)
        with torch.cuda.stream(other):
            torch.cuda._sleep(cycles)
        mirrored(on_gpu=True).call(src, 2, got, stream=handle_of(other))
        del src
        squatters = [torch.full_like(values, -1) for _ in range(32)]
        torch.cuda.synchronize()
        assert_array_equal(on_host(got), WANT)
        del squatters


def test_scratch_comes_from_pytorch_and_goes_back(torch, values):
    got = torch.empty_like(values)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    mirrored(on_gpu=True).call(values, 2, got)
    assert torch.cuda.max_memory_allocated() >= before + VALUES.nbytes
    assert torch.cuda.memory_allocated() <= before
    assert got._version == 1
    indices = torch.zeros(4, dtype=torch.int32, device="cuda")
    with pytest.raises(torch.OutOfMemoryError):
        oversized()(indices, torch.empty_like(indices))
    assert_array_equal(on_host(got), WANT)


@pytest.mark.parametrize("way", [*WAYS_TO_RUN, "never run before"])
def test_a_graph_replays_with_new_inputs(torch, values, way):
    if way in WAYS_TO_RUN:
        run = WAYS_TO_RUN[way]
        run(values, 2)
    else:
        call = Mirrored(on_gpu=True).call
        run = lambda src, gain: into(call, src, gain)  # noqa: E731
    src, graph = torch.zeros_like(values), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = run(src + 1, 2) * 3
    for offset in 1, 2:
        bystanders = [torch.full_like(values, 7) for _ in range(8)]
        src.copy_(values + offset)
        graph.replay()
        assert_array_equal(on_host(result), Mirrored.reference(VALUES + offset + 1, 6))
        assert all(bool((tensor == 7).all()) for tensor in bystanders)


def test_a_repeated_launch_follows_arrays_scalars_streams_and_graphs(torch, values):
    call, graph = scale(on_gpu=True).call, torch.cuda.CUDAGraph()
    for stream in None, torch.cuda.Stream():
        with torch.cuda.stream(stream):
            results = [into(call, values + gain, gain) for gain in range(4)]
            call(results[3], 2, results[3])
            assert [result._version for result in results] == [1, 1, 1, 2]
            for gain, result in enumerate(results):
                assert_array_equal(on_host(result), (VALUES + gain) * (6 if gain == 3 else gain))
    with torch.cuda.graph(graph):
        result = into(call, into(call, into(call, values, 2), 3), 5)
    graph.replay()
    assert_array_equal(on_host(result), VALUES * 30)


def test_a_new_thread_needs_no_context(torch, values):
    got = torch.zeros_like(values)
    thread = threading.Thread(target=mirrored(on_gpu=True).call, args=(values, 2, got))
    thread.start()
    thread.join()
    assert_array_equal(on_host(got), WANT)


@pytest.mark.parametrize(("element", "dtype"), [(hl.Float(16), "float16"), (hl.BFloat(16), "bfloat16")])
def test_16_bit_floats_and_any_strides(torch, values, element, dtype):
    src = values.to(getattr(torch, dtype))
    for view in src, src.T[3:, ::2], src[:1].expand(5, 200):
        assert torch.equal(into(scale(element, on_gpu=True).call, view, 0.75), view * 0.75)


def test_lazy_flags_are_refused_on_the_device_too(torch, values):
    for src in torch.complex(values, values).conj().imag, values.clone().requires_grad_():
        with pytest.raises(hl.HalideError, match=r"resolve_neg|detach"):
            mirrored(on_gpu=True).call(src, 2, torch.empty_like(values))


@pytest.mark.parametrize("on_another_stream", [False, True])
def test_realize_leaves_its_result_where_pytorch_can_take_it(torch, values, on_another_stream):
    pipeline, stream = mirrored(on_gpu=True), torch.cuda.Stream() if on_another_stream else None
    for gain, cycles in enumerate(IDLE_THEN_BUSY, 1):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(cycles)
        result = pipeline.out.realize([200, 96], params={pipeline.src: values, pipeline.gain: gain}, stream=stream)
        tensor = torch.from_dlpack(result)
        assert tensor.is_cuda
        assert_array_equal(on_host(tensor), Mirrored.reference(VALUES, gain))
        assert_array_equal(result, Mirrored.reference(VALUES, gain))


def test_pytorch_takes_mirrored_and_managed_buffers(torch):
    managed, copied = hl.Buffer(hl.Float(32), [200, 96], managed=True), hl.Buffer(VALUES.copy())
    np.asarray(managed)[...] = VALUES
    copied.copy_to_device()
    for buffer in managed, copied:
        tensor = torch.from_dlpack(buffer)
        assert tensor.is_cuda
        assert_array_equal(on_host(mirror(tensor, 2.0)), WANT)


def test_host_and_device_tensors_mix(torch, values):
    got = torch.zeros(VALUES.shape).pin_memory()
    mirrored(on_gpu=True).call(values, 2, got)
    assert_array_equal(got.numpy(), WANT)


def test_a_child_of_a_parent_in_which_only_pytorch_used_cuda(torch):
    run_script("""
        import multiprocessing, pytest, torch

        def work():
            with pytest.raises(hl.HalideError, match="spawn"):
                scale(on_gpu=True).call(ramp(2, 3), 2, ramp(2, 3))

        torch.ones(1, device="cuda").item()
        child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        child.start()
        child.join(60)
        assert child.exitcode == 0
    """)
