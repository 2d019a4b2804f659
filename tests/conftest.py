"""Gives every test a private cache, and CUDA tests the real GPU or, without one, the stand-in driver."""

import importlib.util
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

import devices

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT))  # for bench and examples

CUDA = devices.choose_cuda()
CACHE = os.environ["HALGO_CACHE_DIR"] = tempfile.mkdtemp(prefix="halgo-tests-")
os.environ.setdefault("HALGO_VERIFY", "1")  # checks the IR after each pass
# A shell's background job inherits SIGINT ignored, and would pass that on to the tests of Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: uses the real GPU if there is one, and the stand-in driver otherwise")
    config.addinivalue_line("markers", "standin: needs the stand-in driver")
    config.addinivalue_line("markers", "real_gpu: needs a real GPU")
    # Child processes must import the same halgo, whether installed or built in place.
    package = Path(importlib.util.find_spec("halgo").origin).parent
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, (package.parent, ROOT / "tests", ROOT)))


def pytest_unconfigure():
    shutil.rmtree(CACHE, ignore_errors=True)


def pytest_report_header():
    return f"CUDA: {'a real GPU' if CUDA.is_real else 'the stand-in driver'}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in {"cuda", "standin", "real_gpu"}.intersection(item.fixturenames):
            item.add_marker(fixture)


@pytest.fixture(autouse=True)
def _driver_is_used_correctly():
    yield
    if not CUDA.is_real:
        problems = CUDA.driver.problems()
        CUDA.driver.reset()
        assert not problems, "\n".join(problems)


@pytest.fixture
def cuda():
    """A devices.Cuda."""
    return CUDA


@pytest.fixture
def standin(cuda):
    """The standin.Driver behind `cuda`."""
    if cuda.is_real:
        pytest.skip("a process has one driver: test_standin.py runs this in a child")
    return cuda.driver


@pytest.fixture
def real_gpu(cuda):
    if not cuda.is_real:
        pytest.skip("needs a real GPU")
    return cuda


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    """A devices.Host, then a devices.Cuda."""
    return CUDA if request.param == "cuda" else devices.HOST
