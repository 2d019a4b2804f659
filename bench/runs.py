"""The record of one run, as every benchmark's --json writes it and `bench.publish` stores it."""

import argparse
import dataclasses
import functools
import json
import os
import platform
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from .tables import Table


@dataclasses.dataclass
class Run:
    command: str
    device: str
    hardware: str
    software: str
    tables: dict[str, Table] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)  # sentences to print below a table
    measurements: Any = None  # what the tables were made from, in the benchmark's own form

    @classmethod
    def here(cls, program: str, arguments: list[str] | None, device: str, packages: Iterable[str]) -> "Run":
        """A run on this machine, with no figures yet. packages names the peers, as they are imported."""
        words = _without_json(sys.argv[1:] if arguments is None else arguments)
        return cls(shlex.join([*program.split(), *words]), device, _hardware(device), _software(device, packages))

    @classmethod
    def read(cls, path: Path) -> "Run":
        return cls(**json.loads(path.read_text()))

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(dataclasses.asdict(self), indent=1) + "\n")


def _without_json(arguments: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--json")
    return parser.parse_known_args(arguments)[1]


def processor() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"


def _hardware(device: str) -> str:
    if device == "cpu":
        return processor()
    import torch

    return f"{torch.cuda.get_device_name()}; {processor()}"


@functools.cache
def _distributions() -> dict[str, list[str]]:
    return dict(metadata.packages_distributions())


def _software(device: str, packages: Iterable[str]) -> str:
    import halgo

    if device == "cuda":
        import torch

        compiler = f"CUDA {torch.version.cuda}"
    else:
        command = [*shlex.split(os.environ.get("CC", "cc")), "--version"]
        compiler = subprocess.check_output(command, text=True).splitlines()[0]
    installed = (each for name in dict.fromkeys(packages) for each in _distributions().get(name, [])[:1])
    versions = [f"{name} {metadata.version(name)}" for name in installed if name != "halgo"]
    return ", ".join([f"halgo {halgo.__version__}", compiler, *versions])
