"""Pipelines run from worker threads, many Python threads and forked children."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import bind, noise, run, variables

x, y, c, xo, xi, yo, yi, u, v = variables()


def test_print_from_worker_threads_does_not_deadlock():
    a = noise((32, 2048))
    src, out = bind(a), hl.Func()
    out[x, y] = hl.print_when(x == 0, src[x, y] + 1)
    out.parallel(y)
    assert_array_equal(run(out, 2048, 32), a + 1)


def test_one_callable_from_many_threads():
    src, gain, out = hl.ImageParam(hl.Int(32), 2), hl.Param(hl.Int(32)), hl.Func()
    out[x, y] = src[x, y] * gain
    out.parallel(y)
    call, correct = out.compile_to_callable([src, gain]), []

    def work(n):
        a = noise((16, 33), seed=n)
        for _ in range(300):
            got = np.empty_like(a)
            call(hl.Buffer(a), n, hl.Buffer(got))
            correct.append(np.array_equal(got, a * n))

    threads = [threading.Thread(target=work, args=(n,)) for n in range(1, 7)]
    for t in threads:
        t.start()
    for t in threads:
        t.join()
    assert correct == [True] * 1800


def test_forked_worker_can_run_and_compile():
    a = noise((64, 64))
    src = bind(a)

    def build(n):
        f = hl.Func()
        f[x, y] = src[x, y] * n
        return f.parallel(y)

    inherited = build(2)
    assert_array_equal(run(inherited, 64, 64), a * 2)
    pid = os.fork()
    if pid == 0:
        code = 1
        try:
            ok = all(np.array_equal(run(inherited, 64, 64), a * 2) for _ in range(2000))
            ok &= all(np.array_equal(run(build(n), 64, 64), a * n) for n in range(3, 33))
            code = 0 if ok else 2
        finally:
            os._exit(code)
    deadline = time.monotonic() + 45
    while time.monotonic() < deadline:
        done, status = os.waitpid(pid, os.WNOHANG)
        if done:
            assert status == 0
            return
        time.sleep(0.05)
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    pytest.fail("the forked child hung")
