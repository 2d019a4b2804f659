"""Installs halgo in the named ways, outside the checkout, and runs the README's first example.

`make test-wheel` and `make test-install` run this. It downloads packages and builds halgo, so pytest does not.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from manual import ROOT, examples

EXAMPLE = examples(ROOT / "README.md")[0]
IS_TYPED = "import halgo, importlib.resources as r; assert (r.files(halgo) / 'py.typed').is_file()"


def newest(pattern):
    return max(ROOT.glob(f"dist/{pattern}"), key=os.path.getmtime)


def check(requirement, programs=None):
    """programs limits what is on the PATH."""
    print(f"--- {requirement}, with {'the whole PATH' if programs is None else programs or 'no programs'}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "CC")}
        environment["HALGO_CACHE_DIR"] = f"{folder}/cache"
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        if programs is not None:
            environment["PATH"] = f"{folder}/bin"
            for program in programs:
                Path(folder, "bin", program).symlink_to(shutil.which(program))
        for step in (
            ["-m", "pip", "install", "--quiet", requirement],
            ["-c", EXAMPLE],
            ["-c", IS_TYPED],
            ["-m", "halgo"],
        ):
            subprocess.run([f"{folder}/bin/python", *step], cwd=folder, env=environment, check=True)


WAYS = {
    "wheel": lambda: check(str(newest("*manylinux*.whl")), programs=["cc", "as", "ld"]),
    "zig": lambda: check(f"{newest('*manylinux*.whl')}[zig]", programs=[]),
    "sdist": lambda: check(str(newest("*.tar.gz"))),
    "commit": lambda: check(f"git+{ROOT.as_uri()}"),
}

if __name__ == "__main__":
    for way in sys.argv[1:] or WAYS:
        WAYS[way]()
