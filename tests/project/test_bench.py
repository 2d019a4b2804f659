"""The benchmark reports right results with times, and failures without them."""

import importlib
import json
import os
import signal
import subprocess
import sys
import time

import pytest

from bench import contenders, measure, startup
from bench.forms import FORMS
from bench.isolation import ChildDied, isolated
from bench.machines import Cpu, Gpu
from bench.report import render
from bench.runs import Run


def test_command_prints_tables_and_writes_json(tmp_path):
    options = ["--size", "small", "--workloads", "blur", "equalize", "--peers", "numpy", "--json"]
    output = subprocess.check_output([sys.executable, "-m", "bench", *options, tmp_path / "out.json"], text=True)
    run = Run.read(tmp_path / "out.json")
    assert run.command == "python -m bench " + " ".join(options[:-1]) and "cores" in run.hardware
    assert "numpy" in run.software and set(run.tables["microseconds"]["halgo none"]) == {"blur", "equalize"}
    measurements = run.measurements
    assert {(m["workload"], m["contender"]) for m in measurements} == {
        (workload, contender) for workload in ("blur", "equalize") for contender in ("hand", "none", "numpy")
    }
    assert all(m["error"] == 0 and m["seconds"] > 0 and m["floor_seconds"] > 0 for m in measurements)
    assert output.count("geometric mean") == output.count("without equalize") == 3


def test_forms_are_checked_and_compared_with_the_plain_case(monkeypatch):
    monkeypatch.setattr(Cpu, "copy_rate", lambda self: 1e9)
    trials = [(name, "none") for name in ("softmax", *(f"softmax/{form}" for form in FORMS))]
    measurements = list(measure.measure(Cpu(), "small", trials, jobs=1))
    assert [m.failure for m in measurements] == [None] * len(trials)
    plain, *formed = (m.floor_seconds for m in measurements)
    sizes = [33 * 1025, 37 * 1031, 37 * 1031 / 2, 256 * 256, 370 * 1031]
    assert [floor / plain for floor in formed] == pytest.approx([size / (37 * 1031) for size in sizes])
    report = render(measurements, with_published=False)
    assert all(title in report for title in ("Time for each byte", "at 256 x 256", "ten times the pixels"))


def test_a_wrong_result_has_no_time_and_stops_nothing(monkeypatch):
    idle = contenders.Contender("numpy", lambda problem: lambda: problem.machine.output_like(problem.want))
    monkeypatch.setitem(contenders.CONTENDERS, "idle", idle)
    monkeypatch.setattr(Cpu, "copy_rate", lambda self: 1e9)
    wrong, right = measure.measure(Cpu(), "small", [("blur", "idle"), ("blur", "numpy")], jobs=1)
    assert wrong.seconds is None and "wrong result" in wrong.failure
    assert right.seconds > 0 and right.failure is None
    assert "FAILED blur, idle" in render([wrong, right], with_published=False)


class WallClockEvent:
    def __init__(self, enable_timing):
        self.synchronize = lambda: None

    def record(self):
        self.time = time.perf_counter()

    def elapsed_time(self, end):
        return (end.time - self.time) * 1000


@pytest.fixture
def gpu(cuda, monkeypatch):
    torch = pytest.importorskip("torch")
    if not cuda.is_real:  # tensors stay on the host, and halgo copies them to the stand-in
        monkeypatch.setattr(torch.cuda, "Event", WallClockEvent)
        monkeypatch.setattr(torch.cuda, "synchronize", cuda.driver.synchronize)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "stand-in")
        monkeypatch.setattr(Gpu, "copy_rate", lambda self: 1e9)
    return Gpu("cuda" if cuda.is_real else "cpu")


def test_cuda_path(gpu):
    trials = [(name, contender) for name in ("blur", "softmax") for contender in ("hand", "none", "torch")]
    measurements = list(measure.measure(gpu, "small", trials, jobs=2))
    assert [(m.workload, m.contender, m.failure) for m in measurements] == [(*trial, None) for trial in trials]
    assert "H200 halide" in render(measurements, with_published=True)


def test_startup_on_cuda(gpu, monkeypatch, tmp_path):
    monkeypatch.setitem(startup.MACHINES, "cuda", lambda: gpu)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    (start,) = startup._start("cuda", "small", "blur", "hand", str(tmp_path))
    assert start.is_right and start.seconds > 0


def test_startup_times_a_cold_and_a_warm_process():
    options = ["--size", "small", "--workloads", "transpose", "--repeats", "1"]
    output = subprocess.check_output([sys.executable, "-m", "bench.startup", *options], text=True)
    heading, _, row = (line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("|"))
    assert [cell.strip() for cell in heading] == ["workload", "none, cold", "none, warm"]
    assert all(float(cell.replace(",", "")) > 0 for cell in row[1:])


def test_startup_compares_with_the_peer_and_leaves_out_imports():
    ours, theirs = ([startup.Start(1, seconds, True) for seconds in each] for each in ((0.03, 0.02), (0.5,)))
    times, shares = startup.render({"blur": {"hand, warm": ours, "halide": theirs}}).split("As a share")
    assert " 20 |    500 |" in times and " 0.04 |" in shares


def count_then(ending):
    yield from range(3)
    if ending == "crash":
        os.kill(os.getpid(), signal.SIGKILL)


def test_results_outlive_a_child_that_crashes():
    assert list(isolated(count_then, "finish", timeout=60)) == [0, 1, 2]
    results = []
    with pytest.raises(ChildDied, match="SIGKILL"):
        results.extend(isolated(count_then, "crash", timeout=60))
    assert results == [0, 1, 2]


def test_hand_schedules_agree_with_halide(tmp_path):
    pytest.importorskip("halide")
    scheduled = importlib.import_module("bench.scheduled.__main__")
    names = ["blur_16", "tint_packed", "develop_raw"]
    assert scheduled.main([*names, "--side", "256", "--seconds", "0", "--json", str(tmp_path / "run.json")]) == 0
    assert list(json.loads((tmp_path / "run.json").read_text())["tables"]["microseconds"]["halide"]) == names
