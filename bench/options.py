"""The command-line options that say what to run, and where."""

import argparse
from pathlib import Path

from .contenders import PEERS
from .machines import MACHINES
from .workloads import SETS, SIZES, WORKLOADS


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(command, description=description)
        add, names = self.add_argument, [*SETS, *WORKLOADS]
        add("--device", choices=MACHINES, default="cpu", help="cuda needs PyTorch (default: cpu)")
        add("--size", choices=SIZES, help="default: the one named after the device")
        add("--workloads", nargs="+", choices=names, default=["main"], metavar="NAME", help=" ".join(names))
        add("--json", type=Path, metavar="FILE", help="also write the results here")

    def resolve(self, arguments: list[str] | None) -> argparse.Namespace:
        """Parses, and puts the workloads of each set in its place."""
        options = self.parse_args(arguments)
        options.workloads = [each for name in options.workloads for each in SETS.get(name, [name])]
        options.size = options.size or options.device
        if options.device == "cuda" and not (PEERS["torch"].is_available("cuda") and MACHINES["cuda"]().is_present()):
            self.error("--device cuda needs PyTorch and a GPU that it can use")
        return options
