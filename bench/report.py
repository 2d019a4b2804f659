"""Arranges measurements in tables."""

from collections.abc import Callable

from .contenders import CONTENDERS, SCHEDULES
from .measure import Measurement
from .published import H200
from .tables import Column, Table, markdown, ratios

Figure = Callable[[Measurement], float]
TITLES = {
    "microseconds": "Microseconds a call",
    "floors": "Multiples of the floor",
    "first call": "Seconds to define, compile and call once",
    "each byte": "Time for each byte, as a multiple of the plain case's",
    "256": "Microseconds a call at 256 x 256",
    "tenfold": "Growth at ten times the pixels",
}


def _published_columns(workloads: list[str]) -> Table:
    rows = {name: H200[name] for name in workloads if name in H200}
    return {
        "H200 halide": {name: row.halide / row.floor for name, row in rows.items()},
        "H200 best peer": {
            name: min(row.torch, row.torch_compile, row.jax, row.halide) / row.floor for name, row in rows.items()
        },
    }


def _form_tables(measurements: list[Measurement], workloads: list[str]) -> dict[str, Table]:
    """Each form beside the plain case, with no schedule."""
    found = {(m.workload, m.contender): m for m in measurements if not m.failure}

    def column(suffix: str, figure: Figure, contender: str = "none") -> Column:
        return {name: figure(m) for name in workloads if (m := found.get((name + suffix, contender)))}

    def over_plain(form: str, figure: Figure) -> Column:
        return ratios(column(f"/{form}", figure), column("", figure))

    return {
        "each byte": {
            form: over_plain(form, lambda m: m.seconds / m.floor_seconds) for form in ("odd", "cropped", "float16")
        },
        "256": {_heading(each): column("/256", lambda m: m.seconds * 1e6, each) for each in CONTENDERS},
        "tenfold": {
            "time": over_plain("tenfold", lambda m: m.seconds),
            "memory": over_plain("tenfold", lambda m: m.peak_bytes),
        },
    }


def _heading(contender: str) -> str:
    return f"halgo {contender}" if contender in SCHEDULES else contender


def tabulate(measurements: list[Measurement], with_published: bool) -> dict[str, Table]:
    """The tables that have figures, under their keys in TITLES."""
    plain = [m for m in measurements if "/" not in m.workload]
    workloads = list(dict.fromkeys(m.workload for m in plain))

    def by_contender(figure: Figure) -> Table:
        columns: Table = {}
        for m in plain:
            columns.setdefault(_heading(m.contender), {})[m.workload] = None if m.failure else figure(m)
        return columns

    floor: Column = {m.workload: m.floor_seconds * 1e6 for m in plain if m.floor_seconds}
    published = _published_columns(workloads) if with_published else {}
    tables = {
        "microseconds": {"floor": floor} | by_contender(lambda m: m.seconds * 1e6),
        "floors": by_contender(lambda m: m.seconds / m.floor_seconds) | published,
        "first call": by_contender(lambda m: m.first_call_seconds),
        **_form_tables(measurements, workloads),
    }
    filled = {key: {heading: column for heading, column in table.items() if column} for key, table in tables.items()}
    return {key: table for key, table in filled.items() if table}


def render(measurements: list[Measurement], with_published: bool) -> str:
    sections = [
        *dict.fromkeys(m.machine for m in measurements if m.machine),
        *(f"{TITLES[key]}\n\n{markdown(table)}" for key, table in tabulate(measurements, with_published).items()),
        *(f"FAILED {m.workload}, {m.contender}: {m.failure}" for m in measurements if m.failure),
    ]
    return "\n\n".join(sections)
