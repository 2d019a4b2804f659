"""Times lowering and scheduling, by the Go benchmarks of internal/compile."""

import argparse
import re
import subprocess
from pathlib import Path

from .runs import Run
from .tables import Table, markdown

GO_TEST = "go test ./internal/compile -run xxx -bench . -benchmem"
LINE = re.compile(r"^Benchmark(\S+?)(?:-\d+)?\s+\d+\s+([\d.]+) ns/op\s+(\d+) B/op", re.MULTILINE)


def tabulate(output: str) -> Table:
    lines = LINE.findall(output)
    return {
        "milliseconds": {name: float(nanoseconds) / 1e6 for name, nanoseconds, _ in lines},
        "megabytes": {name: int(allocated) / 1e6 for name, _, allocated in lines},
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.passes", description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    options = parser.parse_args()
    table = tabulate(subprocess.check_output(GO_TEST.split(), cwd=Path(__file__).parent.parent, text=True))
    print(markdown(table, "benchmark", with_means=False))
    if options.json:
        run = Run.here(parser.prog, None, "cpu", [])
        run.tables = {"passes": table}
        run.write(options.json)


if __name__ == "__main__":
    main()
