"""Forks, signals, exit and the environment. Each case has a process of its own."""

import os
import select
import signal
import subprocess
import sys
import time

import pytest

from support.calling import run_script

IN_CHILD = """
        import os, sys, traceback

        def in_child(work):
            pid = os.fork()
            if pid == 0:
                try:
                    work()
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
"""


def test_a_child_of_a_busy_parent_uses_what_it_inherits():
    run_script(f"""{IN_CHILD}
        import pickle, threading

        @hl.jit
        def double(src):
            out = hl.Func()
            out[x, y] = src[x, y] * 2
            return out

        pipeline, values, buffer = mirrored(), ramp(6, 40), hl.Buffer(hl.Float(32), [40, 6])
        never_called = pickle.loads(pickle.dumps(pipeline.call))

        def work():
            context = Counting()
            for call in [pipeline.call, never_called] * 100:
                call(values, 2, buffer, context=context)
                assert np.array_equal(buffer, Mirrored.reference(values, 2)) and context.is_balanced()
            assert np.array_equal(pipeline.out.realize([40, 6], params=dict(src=values, gain=2)), buffer)
            assert np.array_equal(double(values), values * 2)

        def keep_busy():
            while True:
                pipeline.call(values, 1, np.empty_like(values), context=Counting())

        double(values)
        threading.Thread(target=keep_busy, daemon=True).start()
        in_child(lambda: (work(), in_child(work)))
        work()
    """)


def held_compiler(folder):
    """The environment for a compiler that makes the file "started", and then waits while the file "hold" exists."""
    compiler = folder / "cc"
    compiler.write_text('#!/bin/sh\ntouch started\nwhile [ -e hold ]; do sleep 0.02; done\nexec cc "$@" -O0\n')
    compiler.chmod(0o755)
    (folder / "hold").touch()
    return {**os.environ, "CC": str(compiler), "HALGO_CACHE_DIR": str(folder / "cache"), "TMPDIR": str(folder)}


WHILE_COMPILING = """
        import os, threading, time

        long = hl.Func()
        long[x] = sum(hl.sin(hl.f32(x + term)) for term in range(1500))  # more source than a pipe holds
        long.compute_root()
        compiling = threading.Thread(target=long.compile_jit, daemon=True)
        compiling.start()
        while not os.path.exists("started"):
            time.sleep(0.01)
"""


def test_a_fork_while_compiling_holds_up_neither_process(tmp_path):
    script = f"""{WHILE_COMPILING}
        listen, speak = os.pipe()
        if (pid := os.fork()) == 0:
            os.close(speak)
            os.read(listen, 1)  # it outlives the parent's compilation, as a worker would
            os._exit(0 if abs(long.realize([1])[0] - np.sin(np.arange(1500)).sum()) < 1e-3 else 1)
        os.remove("hold")
        compiling.join(90)
        assert not compiling.is_alive()
        os.close(speak)
        assert os.waitpid(pid, 0)[1] == 0
    """
    run_script(script, env=held_compiler(tmp_path), cwd=tmp_path)


def test_exit_is_clean_while_a_thread_is_compiling(tmp_path):
    try:
        assert run_script(WHILE_COMPILING, env=held_compiler(tmp_path), cwd=tmp_path).stderr == ""
    finally:
        (tmp_path / "hold").unlink()


@pytest.mark.parametrize(
    "end",
    ["pass", "os.kill(os.getpid(), signal.SIGTERM)", "os.kill(os.getpid(), signal.SIGKILL)"],
    ids=["exit", "terminate", "kill"],
)
@pytest.mark.parametrize("forks", [False, True], ids=["alone", "with a fork"])
def test_the_compiler_its_children_and_its_files_end_with_python(tmp_path, end, forks):
    compiler, scratch = tmp_path / "cc", tmp_path / "scratch"
    compiler.write_text("#!/bin/sh\n(touch started; sleep 100) > alive; true\n")
    compiler.chmod(0o755)
    scratch.mkdir()
    os.mkfifo(tmp_path / "alive")
    script = f"""if True:
        import os, signal, threading, time, halgo as hl

        out = hl.Func()
        out[()] = 1
        threading.Thread(target=out.compile_jit, daemon=True).start()
        while not os.path.exists("started"):
            time.sleep(0.01)
        if {forks} and os.fork() == 0:
            os.read(0, 1)
        else:
            {end}
    """
    environment = {**os.environ, "CC": str(compiler), "TMPDIR": str(scratch)}
    with (
        subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, env=environment, cwd=tmp_path) as child,
        open(tmp_path / "alive") as alive,
    ):
        assert child.wait(60) in (0, -signal.SIGTERM, -signal.SIGKILL)
        assert select.select([alive], [], [], 60)[0], "the compiler's child still holds the pipe"
        while list(scratch.iterdir()):
            time.sleep(0.01)


def test_a_driver_that_another_library_started_before_the_fork_is_an_error(standin):
    run_script("""
        import pytest, standin

        standin.Driver().fail_call(1, 3)  # what cuInit answers in such a child
        with pytest.raises(hl.HalideError, match="forked.*spawn"):
            scale(on_gpu=True).call(ramp(2, 3), 2, ramp(2, 3))
    """)


def test_cuda_in_a_child_of_a_parent_that_used_it_is_an_error(cuda):
    run_script(f"""{IN_CHILD}
        import pytest

        pipeline, values, stale, current = scale(on_gpu=True), ramp(2, 3), hl.Buffer(ramp(2, 3)), hl.Buffer(ramp(2, 3))
        in_child(lambda: pipeline.call(values, 2, ramp(2, 3)))
        pipeline.out.realize(stale, params=dict(src=current, gain=2))

        def work():
            assert not hl.cuda.is_available()
            for attempt in lambda: pipeline.call(values, 2, ramp(2, 3)), stale.copy_to_host, current.copy_to_device:
                with pytest.raises(hl.HalideError, match="spawn"):
                    attempt()
            scale().call(current, 3, values)
            assert values[1, 2] == 15

        in_child(work)
        assert stale[2, 1] == 10
    """)


@pytest.mark.parametrize("schedule", ["out.compute_root()", "out.update().parallel(x)"])
def test_ctrl_c_stops_a_run_that_would_take_days(schedule):
    run_script(f"""
        import os, signal, threading, time, pytest

        size, out = hl.Param(hl.Int(32)), hl.Func()
        r = hl.RDom([(0, size), (0, size)])
        out[x] = hl.u32(x)
        out[x] = out[x] * out[x] + hl.u32(r.x + r.y)
        {schedule}
        call, got = out.compile_to_callable([size]), np.zeros(4, np.uint32)
        for _ in range(2):
            call(1, got)
            signal.signal(signal.SIGINT, signal.default_int_handler)  # as Jupyter does for each cell
            time.sleep(0.02)
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                call(1 << 24, got)
        call(1, got)
        assert got.tolist() == [0, 1, 4, 9]
    """)


def test_ctrl_c_stops_a_compiler_that_would_never_end(tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text(
        '#!/bin/sh\ncase "$*" in *-shared*|*" -c "*) kill -INT $PPID; exec sleep 1000;; esac\nexec cc "$@"\n'
    )
    compiler.chmod(0o755)
    run_script(
        """
        import pytest

        with pytest.raises(KeyboardInterrupt):
            Scale().out.compile_jit()
        """,
        env={**os.environ, "CC": str(compiler), "HALGO_CACHE_DIR": str(tmp_path / "cache")},
    )


def test_a_handler_of_ones_own_for_ctrl_c_lets_the_call_finish():
    run_script("""
        import signal

        heard, context, got = [], hl.JITUserContext(), ramp(6, 40)
        mirrored().call(got.copy(), 1, got)
        signal.signal(signal.SIGINT, lambda *_: heard.append(1))
        context.handlers.custom_malloc = lambda _, size: signal.raise_signal(signal.SIGINT) or context.malloc(size)
        mirrored().call(ramp(6, 40), 2, got, context=context)
        assert heard and np.array_equal(got, Mirrored.reference(ramp(6, 40), 2))
    """)


def test_exit_is_clean_while_threads_are_in_calls():
    child = run_script("""
        import atexit, threading, time

        def run(context):
            mirrored().call(ramp(6, 40), 2, ramp(6, 40), context=context)

        def keep_running(context):
            while True:
                run(context)

        atexit.register(lambda: run(Counting()) or print("ran at exit"))
        run(None)
        for context in None, None, Counting(), Counting():
            threading.Thread(target=keep_running, args=(context,), daemon=True).start()
        time.sleep(0.1)
    """)
    assert (child.stdout, child.stderr) == ("ran at exit\n", "")


def test_exit_is_clean_while_threads_are_in_cuda_calls(cuda):
    child = run_script("""
        import threading

        def keep_running():
            while True:
                call(ramp(6, 40), 2, ramp(6, 40))
                running.release()

        call, running = scale(on_gpu=True).call, threading.Semaphore(0)
        for _ in range(3):
            threading.Thread(target=keep_running, daemon=True).start()
        for _ in range(20):
            running.acquire()
    """)
    assert child.stderr == ""


def test_settings_are_read_when_a_pipeline_is_compiled(tmp_path):
    run_script(f"""
        import os

        hl.Buffer(ramp(2))
        os.environ["HALGO_CACHE_DIR"] = {str(tmp_path / "cache")!r}
        Scale().out.compile_jit()
    """)
    assert any(path.is_file() for path in (tmp_path / "cache").rglob("*"))
