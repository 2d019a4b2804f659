"""Prints measurements as Markdown tables."""

from collections.abc import Callable, Iterable, Iterator
from statistics import geometric_mean

from .contenders import CONTENDERS, SCHEDULES
from .measure import Measurement
from .published import H200

Column = dict[str, float | None]  # by workload


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _mean(column: Column, workloads: Iterable[str]) -> float | None:
    """None if any figure is missing, since a mean over fewer workloads would not be comparable."""
    values = [column.get(name) for name in workloads]
    return geometric_mean(values) if all(values) else None


def table(title: str, workloads: list[str], columns: dict[str, Column]) -> str:
    rows = [["workload", *columns]]
    rows += [[name, *(_number(column.get(name)) for column in columns.values())] for name in workloads]
    means = {"geometric mean": workloads} if len(workloads) > 1 else {}
    if means and "equalize" in workloads:  # no peer has a good histogram, which flatters the mean
        means["without equalize"] = [name for name in workloads if name != "equalize"]
    rows += [[label, *(_number(_mean(column, names)) for column in columns.values())] for label, names in means.items()]

    first, *widths = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    rows.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    lines = [" | ".join([label.ljust(first), *map(str.rjust, cells, widths)]) for label, *cells in rows]
    return f"{title}\n\n" + "\n".join(f"| {line} |" for line in lines)


def _published_columns() -> dict[str, Column]:
    columns: dict[str, Column] = {"goal for none": {name: row.goal for name, row in H200.items()}}
    columns["H200 halide"] = {name: row.halide / row.floor for name, row in H200.items()}
    columns["H200 best peer"] = {
        name: min(row.torch, row.torch_compile, row.jax, row.halide) / row.floor for name, row in H200.items()
    }
    return columns


def _form_tables(measurements: list[Measurement], workloads: list[str]) -> Iterator[str]:
    """Each form beside the plain case, with no schedule."""
    found = {(m.workload, m.contender): m for m in measurements if not m.failure}

    def column(form: str, figure: Callable[[Measurement], float], contender: str = "none") -> Column:
        return {name: figure(m) for name in workloads if (m := found.get((f"{name}/{form}", contender)))}

    def over_plain(form: str, figure: Callable[[Measurement], float]) -> Column:
        ours = column(form, figure)
        return {name: ours[name] / figure(found[name, "none"]) for name in ours if (name, "none") in found}

    tables = {
        "Time for each byte, as a multiple of the plain case's": {
            form: over_plain(form, lambda m: m.seconds / m.floor_seconds) for form in ("odd", "cropped", "float16")
        },
        "Microseconds a call at 256 x 256": {
            _heading(contender): column("256", lambda m: m.seconds * 1e6, contender) for contender in CONTENDERS
        },
        "Growth at ten times the pixels": {
            "time": over_plain("tenfold", lambda m: m.seconds),
            "memory": over_plain("tenfold", lambda m: m.peak_bytes),
        },
    }
    for title, columns in tables.items():
        if filled := {heading: figures for heading, figures in columns.items() if figures}:
            yield table(title, workloads, filled)


def _heading(contender: str) -> str:
    return f"halgo {contender}" if contender in SCHEDULES else contender


def render(measurements: list[Measurement], with_published: bool) -> str:
    workloads = list(dict.fromkeys(m.workload for m in measurements if "/" not in m.workload))

    def by_contender(figure: Callable[[Measurement], float]) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for m in measurements:
            columns.setdefault(_heading(m.contender), {})[m.workload] = None if m.failure else figure(m)
        return columns

    floor: Column = {m.workload: m.floor_seconds * 1e6 for m in measurements if m.floor_seconds}
    multiples = by_contender(lambda m: m.seconds / m.floor_seconds) | (_published_columns() if with_published else {})
    sections = [
        *dict.fromkeys(m.machine for m in measurements if m.machine),
        table("Microseconds a call", workloads, {"floor": floor} | by_contender(lambda m: m.seconds * 1e6)),
        table("Multiples of the floor", workloads, multiples),
        table("Seconds to define, compile and call once", workloads, by_contender(lambda m: m.first_call_seconds)),
        *_form_tables(measurements, workloads),
        *(f"FAILED {m.workload}, {m.contender}: {m.failure}" for m in measurements if m.failure),
    ]
    return "\n\n".join(sections)
