"""halgo keeps within the process's limits and modes, and says which one it ran into."""

import ctypes
import errno
import os
import resource
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import halgo as hl

x = hl.Var("x")

PRELUDE = """
        import os, numpy, pytest, halgo as hl
        from resource import *

        x = hl.Var("x")

        def func(value):
            out = hl.Func()
            out[x] = value
            return out

        def limit(kind, value):
            setrlimit(kind, (value, getrlimit(kind)[1]))

        def leave_address_space(megabytes):
            limit(RLIMIT_AS, int(open("/proc/self/statm").read().split()[0]) * getpagesize() + (megabytes << 20))
"""


@pytest.fixture
def run(tmp_path):
    """Runs a script in which the library is not loaded yet, with an empty cache."""
    environment = {**os.environ, "HALGO_CACHE_DIR": str(tmp_path / "cache"), "OPENBLAS_NUM_THREADS": "1"}

    def run(script, **variables):
        command = [sys.executable, "-c", textwrap.dedent(PRELUDE + script)]
        child = subprocess.run(command, env=environment | variables, cwd=tmp_path, capture_output=True, text=True)
        assert child.returncode == 0, child.stderr

    return run


@pytest.mark.parametrize(("option", "kilobytes"), [("-v", 700_000), ("-v", 1_300_000), ("-d", 200_000)])
def test_a_limit_on_memory_that_go_cannot_start_in_is_an_error(option, kilobytes):
    child = subprocess.run(
        ["sh", "-c", f'ulimit {option} {kilobytes}; exec "$0" -c "import halgo; halgo.Func()"', sys.executable],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    error = child.stderr.splitlines()[-1]
    assert error.startswith("MemoryError") and f"ulimit {option}" in error


def test_halgo_works_once_the_limit_on_memory_is_high_enough(run):
    run("""
        leave_address_space(500)
        with pytest.raises(MemoryError):
            hl.Func()
        leave_address_space(1700)
        assert func(x).realize([4])[3] == 3
    """)


def test_definitions_that_exhaust_the_address_space_are_an_error(run):
    run("""
        func(x).realize([4])
        leave_address_space(40)
        kept = []
        with pytest.raises(MemoryError):
            while True:
                kept.append(hl.Func("long" * 100_000))
        limit(RLIMIT_AS, getrlimit(RLIMIT_AS)[1])
        assert func(x + 1).realize([4])[3] == 4
    """)


def test_arrays_and_archives_that_do_not_fit_are_errors(run):
    run("""
        stored = func(x).compute_root()
        ends = func(stored[0] + stored[(1 << 28) + x])
        ends.compile_jit()
        large = hl.Pipeline(func(hl.Buffer(hl.UInt(8), [200 << 20])[x]))
        leave_address_space(100)
        for too_much in (lambda: ends.realize([1]), lambda: stored.realize([1 << 28])):
            with pytest.raises(hl.HalideError, match="(?i)out of memory"):
                too_much()
        with pytest.raises(MemoryError, match="pass a filename"):
            hl.serialize_pipeline(large)
    """)


def test_the_limit_on_open_files_is_left_alone(run):
    run("""
        limit(RLIMIT_NOFILE, 256)
        func(x).realize([4])
        assert getrlimit(RLIMIT_NOFILE)[0] == 256
    """)


def test_having_no_file_descriptors_to_spare_is_an_error(run):
    run("""
        def leave_descriptors(count):
            limit(RLIMIT_NOFILE, 256)
            limit(RLIMIT_NOFILE, len(os.listdir("/proc/self/fd")) - 1 + count)

        leave_descriptors(2)
        with pytest.raises(hl.HalideError, match="ulimit -n"):
            hl.Func()
        leave_descriptors(20)
        out = func(x)
        import halgo._language.realize  # which Python could not open later
        for count in (0, 1, 2, 4):
            leave_descriptors(count)
            with pytest.raises(hl.HalideError, match="ulimit -n"):
                out.realize([4])
        leave_descriptors(20)
        assert out.realize([4])[3] == 3
    """)


def test_compiling_with_no_room_for_files_is_an_error(run):
    run("""
        out = func(x)
        limit(RLIMIT_FSIZE, 100)
        with pytest.raises(hl.HalideError, match="ulimit -f"):
            out.realize([4])
        limit(RLIMIT_FSIZE, getrlimit(RLIMIT_FSIZE)[1])
        assert out.realize([4])[3] == 3
    """)


def test_a_save_that_runs_out_of_room_leaves_the_old_file(tmp_path):
    out, file = hl.Func(), tmp_path / "saved"
    out[x] = hl.Buffer(hl.UInt(8), [1 << 22])[x]
    file.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="saved") as failure:
            hl.serialize_pipeline(hl.Pipeline(out), file)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failure.value.errno == errno.EFBIG
    assert file.read_text() == "old" and list(tmp_path.iterdir()) == [file]


def test_the_compiler_gets_the_environment_and_cores_that_python_has(run, tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text('#!/bin/sh\necho "$ADDED ${REMOVED-gone} $(nproc) $TMPDIR" > seen\nexec cc "$@"\n')
    compiler.chmod(0o755)
    script = """
        out = func(x)
        os.environ.update(ADDED="added", TMPDIR=os.getcwd(), CC=os.path.abspath("cc"))
        del os.environ["REMOVED"]
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        out.realize([4])
    """
    run(script, REMOVED="there")
    assert (tmp_path / "seen").read_text().startswith(f"added gone 1 {tmp_path}/")


def test_pool_threads_follow_a_narrowed_affinity(run):
    script = """
        import pathlib, time

        def pool_masks():
            tasks = pathlib.Path("/proc/self/task").iterdir()
            return [os.sched_getaffinity(int(task.name)) for task in tasks if (task / "comm").read_text() == "halgo\\n"]

        func(x).parallel(x).realize([64])
        one = {min(os.sched_getaffinity(0))}
        os.sched_setaffinity(0, one)
        func(x + 1).parallel(x).realize([64])
        while pool_masks() != [one, one]:
            time.sleep(0.01)
    """
    run(script, HALGO_NUM_THREADS="3")


@pytest.fixture
def flush_denormals():
    """Sets the calling thread's mode, as torch.set_flush_denormal does."""
    libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    mxcsr, flush_bits = 7, 0x8040

    def flush(on):
        libm.fegetenv(environment)
        environment[mxcsr] = environment[mxcsr] & ~flush_bits | flush_bits * on
        libm.fesetenv(environment)

    yield flush
    flush(False)


def test_a_call_runs_in_its_callers_denormal_mode_and_compiles_in_none(flush_denormals, monkeypatch):
    monkeypatch.setenv("HALGO_NUM_THREADS", "3")
    source, scaled, constant = hl.ImageParam(hl.Float(32), 1), hl.Func(), hl.Func()
    scaled[x] = source[x] * 3
    scaled.parallel(x, 1024)
    constant[x] = hl.f32(2.0**-120) * hl.f32(2.0**-20)
    tiny, out = np.ones(1 << 20, np.int32).view(np.float32), np.empty(1 << 20, np.float32)

    flush_denormals(True)
    call = scaled.compile_to_callable([source])
    constant.compile_jit()
    for flushes in [True, False] * 5:
        flush_denormals(flushes)
        call(tiny, out)
        assert (out.view(np.int32) == (0 if flushes else 3)).all()
    assert constant.realize([1])[0] == 2.0**-140


def test_a_new_variant_of_an_old_pipeline_has_the_present_environment(tmp_path, monkeypatch):
    src, out = hl.ImageParam(hl.Float(32), 1), hl.Func()
    x = hl.Var()
    out[x] = src[x] * 17 + 0.375
    call, values = out.compile_to_callable([src]), np.ones(64, np.float32)
    call(values, np.empty_like(values))
    monkeypatch.setenv("CC", str(tmp_path / "absent"))
    with pytest.raises(hl.HalideError, match="absent"):
        call(values[::-1], np.empty_like(values))
