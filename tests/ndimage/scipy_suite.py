"""A pytest plugin that runs SciPy's installed ndimage tests on halgo.ndimage.

    PYTHONPATH=python:tests/ndimage pytest -p scipy_suite --pyargs scipy.ndimage.tests [--sample 100 --sample-seed 1]

Tests that are out of scope, or never call halgo, are left out. Those of a kind that is known to differ may fail.
"""

import functools
import random
import re
from collections import Counter

import pytest
import scipy.ndimage
from scipy._lib._array_api import xp_capabilities_table

from halgo import ndimage

OUT_OF_SCOPE = re.compile(r"test_c_api|test_fourier|test_ni_support|[cC]omplex|[wW]atershed")
DIFFERENCES = {
    "generic_filter1d is missing": r"generic_filter1d|test_valid_origins1",
    "float32 is computed in float32": r"test_map_coordinates_dts|test_gauss03",
    "float16 is accepted": r"test_gaussian_filter_float16",
    "a metric of floats is read by value": r"test_distance_transform_cdt05",
    "errors are worded otherwise": r"VectorizedFilter::test_(input_validation|dtype_batch_memory.*-1-)",
}
"""For each kind that the manual lists, a pattern for the names of its tests."""

_calls = Counter()


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, help="run only this many of the tests in scope")
    parser.addoption("--sample-seed", type=int, default=0)


def pytest_configure():
    for name in scipy.ndimage.__all__:
        if hasattr(ndimage, name):
            ours = _counted(getattr(ndimage, name))
            xp_capabilities_table[ours] = xp_capabilities_table[getattr(scipy.ndimage, name)]
            setattr(scipy.ndimage, name, ours)


def _counted(function):
    @functools.wraps(function)
    def counted(*args, **kwargs):
        _calls["all"] += 1
        return function(*args, **kwargs)

    return counted


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    kept = [item for item in items if not OUT_OF_SCOPE.search(f"{item.path.name}::{item.nodeid}")]
    if count := config.getoption("sample"):
        kept = random.Random(config.getoption("sample_seed")).sample(kept, min(count, len(kept)))
    chosen = set(kept)
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]
    for item in items:
        for kind, pattern in DIFFERENCES.items():
            if re.search(pattern, item.nodeid):
                item.add_marker(pytest.mark.xfail(reason=kind, strict=False))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    before = _calls["all"]
    result = yield
    if _calls["all"] == before:
        pytest.skip("it never calls halgo")
    return result


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats
    passed = len(reports.get("passed", ())) + len(reports.get("xpassed", ()))
    kinds = Counter(report.wasxfail for report in reports.get("xfailed", ()))
    kinds["not explained"] = len(reports.get("failed", ())) + len(reports.get("error", ()))
    terminalreporter.write_line(f"{passed} of {passed + kinds.total()} tests in scope pass on halgo.ndimage")
    for kind, count in (+kinds).most_common():
        terminalreporter.write_line(f"{count:6} {kind}")
