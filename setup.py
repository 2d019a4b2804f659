"""Has setuptools build the extension library with Go. The metadata is in pyproject.toml."""

import subprocess
import sys

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildWithGo(build_ext):
    def build_extension(self, ext: Extension) -> None:
        subprocess.run([sys.executable, "pybind/build_extension.py", self.get_ext_fullpath(ext.name)], check=True)


setup(ext_modules=[Extension("halgo._native", sources=[])], cmdclass={"build_ext": BuildWithGo})
