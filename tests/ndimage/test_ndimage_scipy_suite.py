"""A seeded sample of SciPy's own tests passes on halgo.ndimage, but for the kinds that the manual lists."""

import os
import re
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
SAMPLE = 30


def test_a_sample_of_scipys_tests(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "scipy_suite", "--pyargs", "scipy.ndimage.tests"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([os.environ["PYTHONPATH"], str(FOLDER)])}
    run = subprocess.run(
        [*command, f"--sample={SAMPLE}"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert int(re.search(r"(\d+) of \d+ tests in scope pass", run.stdout)[1]) >= 0.75 * SAMPLE, run.stdout
