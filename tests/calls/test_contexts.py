"""Hooks on the host."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support.calling import CPU_HOOKS, Counting, Mirrored, mirrored, ramp, x, y

VALUES = ramp(6, 40)


def check(context=None, pipeline=None):
    got = np.zeros_like(VALUES)
    (pipeline or mirrored()).call(VALUES, 2, got, context=context)
    assert_array_equal(got, Mirrored.reference(VALUES, 2))


def context_with(base=hl.JITUserContext, **methods):
    return type("Custom", (base,), methods)()


@pytest.fixture(autouse=True)
def _reset_process_handlers():
    yield
    hl.default_jit_handlers().reset()


@pytest.fixture(scope="module")
def printer():
    out = hl.Func("out")
    out[x] = hl.print(x, "é")
    return out.parallel(x)


def test_super_runs_the_defaults():
    context = Counting()
    check(context)
    assert context.counts == {"malloc": 1, "free": 1, "do_par_for": 2, "do_task": 12}


def test_the_defaults_work_outside_a_call(capsys):
    context, seen = hl.JITUserContext(), []
    address = context.malloc(100)
    assert address % 32 == 0
    context.free(address)
    with pytest.raises(hl.HalideError, match="already freed"):
        context.free(address)
    context.do_par_for(seen.append, -2, 5)
    assert sorted(seen) == [-2, -1, 0, 1, 2]
    context.print("text")
    assert capsys.readouterr().out == "text"


def test_memory_can_come_from_python():
    blocks = {}

    def malloc(self, size):
        block = np.empty(size + 32, np.uint8)
        address = -(-block.ctypes.data // 32) * 32
        blocks[address] = block
        return address

    check(context_with(malloc=malloc, free=lambda self, address: blocks.pop(address)))
    assert not blocks


def test_tasks_run_on_a_python_pool_or_wrapped_on_halgos():
    seen = []

    def wrapped(self, task, first, extent):
        hl.JITUserContext.do_par_for(self, lambda index: (seen.append(index), task(index)), first, extent)

    with ThreadPoolExecutor(3) as pool:
        check(context_with(do_par_for=lambda self, task, first, n: list(pool.map(task, range(first, first + n)))))
    check(context_with(do_par_for=wrapped))
    assert sorted(seen) == sorted([*range(6)] * 2)


def test_prints_reach_sys_stdout_from_any_thread(printer, capsys):
    printer.realize([8])
    assert sorted(capsys.readouterr().out.splitlines()) == [f"{i} é" for i in range(8)]


def test_precedence_is_call_then_pipeline_then_process(printer, capsys):
    heard, call, got = [], printer.compile_to_callable([]), np.zeros(1, np.int32)
    context = context_with(print=lambda self, message: heard.append("method"))
    context.handlers.custom_print = lambda given, message: heard.append("call" if given is context else "?")
    printer.jit_handlers().custom_print = lambda given, message: heard.append("pipeline")
    hl.default_jit_handlers().custom_print = lambda given, message: heard.append("process")
    call(got, context=context)
    context.handlers.reset()
    call(got, context=context)
    printer.realize(got, context=hl.JITUserContext())
    call(got)
    printer.jit_handlers().custom_print = None
    call(got)
    hl.default_jit_handlers().reset()
    call(got)
    assert heard == ["call", "method", "pipeline", "pipeline", "process"]
    assert capsys.readouterr().out == "0 é\n"


def test_levels_merge_hook_by_hook_and_leave_the_context_alone():
    pipeline, context, heard = Mirrored(), Counting(), []
    plain = context_with(malloc=lambda self, size: context.malloc(size))
    pipeline.out.jit_handlers().custom_free = lambda given, address: context.free(address)
    hl.default_jit_handlers().custom_do_task = lambda given, task, index: heard.append(task(index))
    check(plain, pipeline)
    assert (context.counts, len(heard)) == ({"malloc": 1, "free": 1}, 12)
    assert plain.handlers.custom_free is None


def test_handlers_refuse_what_is_not_a_hook():
    with pytest.raises(TypeError, match="custom_print must be a function"):
        hl.JITHandlers().custom_print = 3
    with pytest.raises(AttributeError):
        hl.JITHandlers().custom_load_library = print


@pytest.mark.parametrize("hook", CPU_HOOKS)
@pytest.mark.parametrize("failure", [ValueError("mine"), KeyboardInterrupt(), StopIteration()], ids=repr)
def test_an_exception_comes_out_as_the_same_object(hook, failure):
    def fail(self, *args):
        if hook == "free":
            Counting.free(self, *args)
        raise failure

    context = context_with(Counting, **{hook: fail})
    with pytest.raises(type(failure)) as raised:
        check(context)
    assert raised.value is failure
    assert context.is_balanced()
    check()


def test_an_exception_from_a_worker_thread_comes_out_too(printer):
    failure, caller = ValueError(), threading.get_ident()

    def fail(self, message):
        assert threading.get_ident() != caller
        raise failure

    def on_a_pool(self, task, first, extent):
        with ThreadPoolExecutor(2) as pool:
            for index in range(first, first + extent):
                pool.submit(task, index)  # whose exception nobody looks at

    with pytest.raises(ValueError) as raised:
        printer.realize([8], context=context_with(print=fail, do_par_for=on_a_pool))
    assert raised.value is failure


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"malloc": lambda self, size: None}, "malloc handler returned None"),
        ({"malloc": lambda self, size: 4096.0}, "malloc handler returned 4096.0"),
        ({"malloc": lambda self, size: -32}, "malloc handler returned -32"),
        ({"malloc": lambda self, size: 0}, "null address"),
        ({"malloc": lambda self, size: 4097, "free": lambda self, address: None}, "misaligned"),
        ({"do_par_for": lambda self, task, first, extent: None}, "0 of 6 iterations"),
        ({"do_par_for": lambda self, task, first, extent: task(first + extent)}, "outside"),
        ({"do_par_for": lambda self, task, first, extent: task(1 << 64)}, "out of range"),
        ({"do_task": lambda self, task, index: (task(index), task(index))}, "twice"),
    ],
)
def test_nonsense_from_a_hook_is_an_error(methods, message):
    with pytest.raises(hl.HalideError, match=message):
        check(context_with(**methods))
    check()


def test_a_task_cannot_outlive_its_hook():
    tasks = []
    check(context_with(do_task=lambda self, task, index: (tasks.append(task), task(index))))
    with pytest.raises(hl.HalideError, match="after its handler had returned"):
        tasks[0](0)


def test_the_error_hook_hears_and_the_call_still_raises():
    limit, out = hl.Param(hl.Int(32)), hl.Func()
    out[x] = hl.require(x < limit, x, "over", limit)
    call = out.compile_to_callable([limit])

    def fails_alone(number):
        heard = []
        with pytest.raises(hl.HalideError, match=f"over {number}$") as raised:
            call(number, np.zeros(99, np.int32), context=context_with(error=lambda self, text: heard.append(text)))
        return heard == [str(raised.value)]

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(fails_alone, range(40)))


def test_trace_events_carry_values_and_default_to_print():
    out, events, lines = hl.Func("out"), [], []
    out[x, y] = hl.f32(x) / 2 - y

    def trace(self, event):
        events.append(event)
        hl.JITUserContext.trace(self, event)

    out.trace_stores().realize([2, 1], context=context_with(trace=trace, print=lambda self, text: lines.append(text)))
    stores = [event for event in events if event.event == hl.TraceEventCode.Store]
    assert [(e.func, e.coordinates, e.value, e.type) for e in stores] == [
        ("out", (i, 0), i / 2, hl.Float(32)) for i in range(2)
    ]
    assert lines == [f"{event}\n" for event in events]
    assert "Store out.0(1, 0) = 0.500000\n" in lines


def test_hooks_may_call_halgo(printer):
    failure, got = ValueError(), np.zeros(1, np.int32)

    def descend(depth):
        def again(self, message):
            check(Counting())
            if depth == 0:
                raise failure
            descend(depth - 1)

        printer.realize(got, context=context_with(print=again))

    with pytest.raises(ValueError) as raised:
        descend(20)
    assert raised.value is failure
