"""`python -m halgo`, and running with no C compiler but the ziglang wheel's."""

import os
import re
import subprocess
import sys

import pytest

from support.calling import run_script


def report(*arguments, **environment):
    command = [sys.executable, "-m", "halgo", *arguments]
    child = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True)
    assert child.stderr == ""
    return child.returncode, dict(re.findall(r"^(\w.{10}) (.*)", child.stdout, re.MULTILINE))


def row(rows, label):
    return rows[label.ljust(11)]


def test_a_complete_machine(cuda):
    status, rows = report()
    assert status == 0 and row(rows, "Runs on") == "the CPU and CUDA"
    assert re.fullmatch(r"CUDA 1\d\.\d+", row(rows, "Driver"))
    assert re.match(r"1\d\.\d+, /", row(rows, "NVRTC"))
    assert re.search(r", sm_\d+, ", row(rows, "Device 0"))


def test_what_is_missing_comes_with_its_remedy(tmp_path):
    absent, file = str(tmp_path / "absent"), tmp_path / "file"
    file.touch()
    status, rows = report(CC="", PATH=absent, HALGO_ZIG=absent, HALGO_CUDA_DRIVER=absent, HALGO_CACHE_DIR=str(file))
    assert status == 1 and row(rows, "Runs on") == "nothing yet"
    assert 'pip install "halgo[zig]"' in row(rows, "C compiler")
    assert "install driver" in row(rows, "Driver")
    assert "HALGO_CACHE_DIR" in row(rows, "Cache")


def test_a_compiler_that_does_not_work_is_noticed():
    status, rows = report(CC="false")
    assert status == 1 and "not a working gcc or clang" in row(rows, "C compiler")


def test_clearing_the_cache_spares_other_files(tmp_path):
    (tmp_path / "mine").touch()
    run_script("Scale().out.compile_jit()", env={**os.environ, "HALGO_CACHE_DIR": str(tmp_path)})
    assert ", 1 entries" in row(report(HALGO_CACHE_DIR=str(tmp_path))[1], "Cache")
    status, rows = report("--clear-cache", HALGO_CACHE_DIR=str(tmp_path))
    assert status == 0 and ", 0 entries" in row(rows, "Cache")
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_the_ziglang_wheel_serves_as_the_compiler(tmp_path):
    pytest.importorskip("ziglang")
    run_script(
        """
        values = ramp(5, 37) / 100

        @hl.jit
        def curve(src):
            out = hl.Func()
            out[x, y] = hl.f32(hl.cast(hl.Float(16), hl.atan(src[x, y]))) + hl.f32(hl.tanh(hl.f64(src[x, y])))
            return out

        np.testing.assert_allclose(curve(values), np.arctan(values) + np.tanh(values), atol=1e-3)
        """,
        env={**os.environ, "CC": "", "PATH": str(tmp_path)},
    )


def test_a_cache_folder_need_not_be_named_in_utf8(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    run_script("Scale().out.compile_jit()", env={**os.environ, "HALGO_CACHE_DIR": str(folder)})
    assert list(tmp_path.iterdir()) == [folder]
