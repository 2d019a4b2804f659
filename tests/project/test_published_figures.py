"""The pages show the stored runs, and a new run replaces a table in one command."""

import shutil

import pytest

from bench import passes, publish
from bench.measure import Measurement
from bench.report import tabulate
from bench.runs import Run
from bench.tables import SPEEDUP
from bench.workloads import SETS


@pytest.mark.parametrize("page", publish.PAGES, ids=lambda page: page.name)
def test_the_page_is_current(page):
    text = page.read_text()
    assert text == publish.with_figures(text, publish.stored()), "run python -m bench.publish"


def test_each_result_has_a_place():
    places = {name for _, name, _ in publish.BLOCK.findall(publish.PAGES[0].read_text())}
    assert set(publish.stored()) <= places == set(publish.SLOTS)


@pytest.fixture
def copies(monkeypatch, tmp_path):
    monkeypatch.setattr(publish, "RESULTS", shutil.copytree(publish.RESULTS, tmp_path / "results"))
    monkeypatch.setattr(publish, "PAGES", [tmp_path / shutil.copy(page, tmp_path) for page in publish.PAGES])
    monkeypatch.setattr(publish, "CHART", tmp_path / "speed.svg")


def gpu_run(workloads=SETS["main"]):
    measurements = [Measurement(name, "none", "", 2e-6, 1, seconds=5e-6) for name in workloads]
    return Run("python -m bench --device cuda --peers", "cuda", "NVIDIA X1", "CUDA 13", tabulate(measurements, True))


def test_a_new_run_replaces_its_table(copies, tmp_path):
    gpu_run().write(tmp_path / "new.json")
    publish.main([f"cuda={tmp_path / 'new.json'}"])
    assert "| blur | 2 | 5 | 2.5 | 2.12 |" in " ".join(publish.PAGES[0].read_text().split())
    assert publish.stored()["cuda"] == gpu_run()


def test_the_headline_and_the_chart_show_the_worst_case(copies, tmp_path):
    pytest.importorskip("matplotlib")
    tables = {"calls": {SPEEDUP: {"quick": 32, "slowest": 0.5}}}
    Run("python -m bench.field.fused cuda", "cuda", "NVIDIA X1", "CUDA 13", tables).write(tmp_path / "new.json")
    publish.main([f"cuda-fused={tmp_path / 'new.json'}"])
    assert "| NumPy code | 4 | 0.5 |" in " ".join(publish.PAGES[1].read_text().split())
    assert "slowest" in publish.CHART.read_text()


@pytest.mark.parametrize(
    ("name", "cause"), [("cuda", "figures for 'bias_gelu'"), ("cpu", "a run of bench on cpu"), ("gpu", "choose from")]
)
def test_a_run_that_does_not_fit_changes_nothing(name, cause, copies, tmp_path, capsys):
    before = publish.stored()
    gpu_run(["blur"]).write(tmp_path / "new.json")
    with pytest.raises(SystemExit):
        publish.main([f"{name}={tmp_path / 'new.json'}"])
    assert cause in capsys.readouterr().err and publish.stored() == before


def test_the_chart_has_a_point_for_each_workload():
    chart = pytest.importorskip("bench.chart")
    points, middle = chart.draw({"GPU": {"Jobs": {"a": 8, "b": 2}}}).axes[0].collections
    assert points.get_offsets().tolist() == [[8, 0], [2, 0]] and middle.get_offsets()[0, 0] == pytest.approx(4)


def test_the_output_of_go_test_becomes_a_table():
    output = "goos: linux\nBenchmarkLower/30_stages-2  \t  96\t  12000000 ns/op\t 5400000 B/op\t  9 allocs/op\nPASS\n"
    assert passes.tabulate(output) == {"milliseconds": {"Lower/30_stages": 12}, "megabytes": {"Lower/30_stages": 5.4}}
