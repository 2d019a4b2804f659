"""Times defining a pipeline and calling it once in a new process, with an empty disk cache and with a warm one."""

import argparse
import compileall
import importlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from .contenders import CONTENDERS, SCHEDULES
from .isolation import ChildDied, isolated
from .machines import MACHINES, wall_seconds
from .options import Parser
from .runs import Run
from .tables import Table, markdown, ratios
from .workloads import WORKLOADS, error

PROGRAM = "python -m bench.startup"
PEER = "halide"
TIMEOUT = 300  # seconds for one process


@dataclass(frozen=True)
class Start:
    import_seconds: float
    seconds: float  # from there to the end of the first call
    is_right: bool


def _start(device: str, size: str, name: str, contender: str, cache: str) -> Iterator[Start]:
    """Runs in a process of its own. The arrays and the CUDA context are made before the clock starts."""
    os.environ["HALGO_CACHE_DIR"] = os.environ["CUDA_CACHE_PATH"] = cache  # NVRTC may keep a cache of its own
    machine, workload = MACHINES[device](), WORKLOADS[name]
    inputs = machine.inputs(workload, size)
    want = workload.reference(machine.xp, *inputs)
    arrays = [*inputs, machine.output_like(want)]
    machine.synchronize()
    module, by_hand = CONTENDERS[contender].module, CONTENDERS[contender].by_hand

    def define_and_call() -> None:
        parameters, output = workload.build(sys.modules[module], device if by_hand else "none")
        output.compile_to_callable(parameters)(*arrays)
        machine.synchronize()

    importing = wall_seconds(lambda: importlib.import_module(module))
    seconds = wall_seconds(define_and_call)
    yield Start(importing, seconds, error(arrays[-1], want, machine.xp) <= workload.tolerance)


def _starts(options: argparse.Namespace, name: str) -> dict[str, list[Start]]:
    """Every start of one workload, by column. The contenders take turns, so that they meet the same noise."""
    found: dict[str, list[Start]] = {}
    contenders = [each for each in options.contenders if CONTENDERS[each].runs(name)]
    for _ in range(options.repeats):
        for contender in contenders:
            headings = [PEER] if contender == PEER else [f"{contender}, cold", f"{contender}, warm"]
            with tempfile.TemporaryDirectory() as cache:
                for heading in headings:
                    (start,) = isolated(_start, options.device, options.size, name, contender, cache, timeout=TIMEOUT)
                    if not start.is_right:
                        raise ArithmeticError(f"wrong result ({heading})")
                    found.setdefault(heading, []).append(start)
    return found


def tabulate(starts: dict[str, dict[str, list[Start]]]) -> Table:
    """Takes the starts by workload and then by column, and gives the least milliseconds."""
    milliseconds: Table = {}
    for name, columns in starts.items():
        for heading, repeats in columns.items():
            milliseconds.setdefault(heading, dict.fromkeys(starts))[name] = 1000 * min(s.seconds for s in repeats)
    return milliseconds


def render(starts: dict[str, dict[str, list[Start]]]) -> str:
    milliseconds = tabulate(starts)
    sections = [f"Milliseconds to define, compile and call once\n\n{markdown(milliseconds)}"]
    if peer := milliseconds.pop(PEER, None):
        shares = {heading: ratios(ours, peer) for heading, ours in milliseconds.items()}
        sections.append(f"As a share of {PEER}'s\n\n{markdown(shares)}")
    imports: dict[str, list[float]] = {}
    for columns in starts.values():
        for heading, repeats in columns.items():
            imports.setdefault(PEER if heading == PEER else "halgo", []).extend(s.import_seconds for s in repeats)
    importing = ", ".join(f"{module} {1000 * min(seconds):.0f} ms" for module, seconds in imports.items())
    return "\n\n".join([*sections, f"Imports are not counted above: {importing}."])


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = Parser(PROGRAM, __doc__)
    add = parser.add_argument
    add("--schedules", nargs="+", choices=SCHEDULES, default=list(SCHEDULES), help="halgo's (default: both)")
    add("--repeats", type=int, help="a time is the best of this many processes (default: 3 on the CPU, 1 for CUDA)")
    options = parser.resolve(arguments)
    options.repeats = options.repeats or (3 if options.device == "cpu" else 1)
    options.contenders = options.schedules + [PEER] * CONTENDERS[PEER].is_available(options.device)
    if importlib.util.find_spec("halgo") is None:
        parser.error("halgo is not installed")
    return options


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    # pip leaves bytecode beside a package that it installs. A checkout may have none.
    for folder in importlib.util.find_spec("halgo").submodule_search_locations:
        compileall.compile_dir(folder, quiet=2)
    starts, failures = {}, []
    for name in options.workloads:
        try:
            starts[name] = _starts(options, name)
        except (ArithmeticError, ChildDied) as failure:
            starts[name] = {}
            failures.append(f"FAILED {name}: {failure}")
        times = (f"{heading} {1000 * min(s.seconds for s in each):.0f} ms" for heading, each in starts[name].items())
        print(f"{name}: {'; '.join(times)}", file=sys.stderr, flush=True)
    if options.json:
        run = Run.here(PROGRAM, arguments, options.device, (CONTENDERS[each].module for each in options.contenders))
        run.tables, run.measurements = {"milliseconds": tabulate(starts)}, starts
        run.notes = [f"{name} failed." for name, columns in starts.items() if not columns]
        run.write(options.json)
    print(render(starts), *failures, sep="\n\n")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
