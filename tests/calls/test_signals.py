"""Python's signal handlers run during a call, and stop it by raising."""

import _thread
import asyncio
import os
import signal
import socket
import threading

import numpy as np
import pytest

import halgo as hl

pytestmark = pytest.mark.timeout(120, method="thread")  # the other method needs what is tested here

x = hl.Var("x")
FOREVER = 1 << 24


class Stop(Exception):
    pass


def stop(*_):
    raise Stop


def counter(parallel):
    """Steps a generator in place size * size times, in the elements from `first` on."""
    size, first, out = hl.Param(hl.Int(32)), hl.Param(hl.Int(32)), hl.Func()
    r = hl.RDom([(0, size), (0, size)])
    r.where(r.y < hl.select(x >= first, size, 1))
    out[x] = hl.undef(hl.UInt(32))
    out[x] = out[x] * 5 + hl.u32(r.x >= 0)
    if parallel:
        out.update().parallel(x)
    call = out.compile_to_callable([size, first])

    def count(size, first=0):
        state = np.zeros(4, np.uint32)
        call(size, first, state)
        return state.tolist()

    assert count(2) == after(4)
    return count


def after(steps):
    return [(pow(5, steps, 1 << 34) - 1) // 4] * 4


@pytest.fixture(scope="module", params=[False, True], ids=["serial", "parallel"])
def count(request):
    return counter(request.param)


@pytest.fixture
def handle():
    """Sets a handler for the test, and may have the signal sent after a while."""
    previous, timers = {}, []

    def handle(number, handler, delay=None):
        previous.setdefault(number, signal.signal(number, handler))
        if delay is not None:
            timers.append(threading.Timer(delay, os.kill, (os.getpid(), number)))
            timers[-1].start()

    yield handle
    signal.setitimer(signal.ITIMER_REAL, 0)
    for timer in timers:
        timer.cancel()
    for number, handler in previous.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("number", [signal.SIGALRM, signal.SIGTERM, signal.SIGINT, signal.SIGRTMIN], ids=str)
def test_a_handler_that_raises_ends_the_call(count, handle, number):
    for delay in (0.01, 0.15):  # before and after the call first looks for handlers
        with pytest.raises(Stop):
            handle(number, stop, delay)
            count(FOREVER)
    assert count(3) == after(9)


def test_another_thread_can_interrupt_the_main_one(count, handle):
    handle(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.15, _thread.interrupt_main).start()
        count(FOREVER)


def test_a_caller_that_waits_for_the_pool_runs_handlers(count, handle):
    with pytest.raises(Stop):
        handle(signal.SIGUSR1, stop, 0.1)
        count(FOREVER, first=3)


def test_a_handler_that_returns_leaves_an_update_in_place_right(count, handle):
    stacks = []
    handle(signal.SIGALRM, lambda _, frame: stacks.append(frame.f_code.co_name))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    size = 1 << 10
    while stacks.count("count") < 5:  # a call that ran no handlers would add one at most
        stacks.clear()
        size *= 2
        assert count(size) == after(size * size)


def test_a_handler_may_call_the_pipeline_and_set_another_handler(count, handle):
    def first(*_):
        assert count(3) == after(9)
        handle(signal.SIGUSR1, stop, 0.05)

    with pytest.raises(Stop):
        handle(signal.SIGUSR1, first, 0.1)
        count(FOREVER)


def test_a_handler_stops_a_compiler_and_may_wait_for_it(handle, tmp_path, monkeypatch):
    compiler = tmp_path / "cc"
    compiler.write_text(f'#!/bin/sh\nkill -USR1 {os.getpid()}\nsleep "$(cat "$0.seconds")"\nexec cc "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", str(compiler))
    out, inner = hl.Func(), []
    out[x] = x + 1

    (tmp_path / "cc.seconds").write_text("1000")
    handle(signal.SIGUSR1, stop)
    with pytest.raises(Stop):
        out.realize([2])

    (tmp_path / "cc.seconds").write_text("0.2")
    handle(signal.SIGUSR1, lambda *_: inner.append(out.realize([2])[1]))
    assert out.realize([2])[1] == 2
    assert inner == [2]


def test_ctrl_c_under_asyncio_cancels_the_task_that_is_in_a_call(count, handle):
    events = []

    async def main():
        try:
            count(FOREVER)
        except asyncio.CancelledError:
            events.append("cancelled")
            raise

    with pytest.raises(KeyboardInterrupt):
        handle(signal.SIGINT, signal.default_int_handler, 0.3)
        asyncio.run(main())
    assert events == ["cancelled"]


def test_an_event_loop_hears_of_a_signal_that_came_during_a_call(count, handle):
    async def main():
        heard = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, heard.set)
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGUSR2)).start()
        with pytest.raises(Stop):
            handle(signal.SIGUSR1, stop, 0.3)
            count(FOREVER)
        await heard.wait()

    asyncio.run(main())


def test_the_wakeup_descriptor_gets_each_signal_once(count, handle):
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.setblocking(False)
        previous = signal.set_wakeup_fd(writer.fileno())
        with pytest.raises(Stop):
            handle(signal.SIGUSR1, stop, 0.15)
            count(FOREVER)
        assert signal.set_wakeup_fd(previous) == writer.fileno()
        assert list(reader.recv(10)) == [signal.SIGUSR1]


def test_an_endless_while_loop_can_be_stopped(handle):
    step, out = hl.Param(hl.Int(32)), hl.Func()
    out[x] = hl.while_loop(lambda k: k < x + 5, lambda k: k + step, 0, 2**31 - 1)
    call, result = out.compile_to_callable([step]), np.zeros(1 << 16, np.int32)
    call(1, result)
    assert result[7] == 12
    handle(signal.SIGINT, signal.default_int_handler, delay=0.1)
    with pytest.raises(KeyboardInterrupt):
        call(0, result)
