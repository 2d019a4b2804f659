"""Tables of figures, and their Markdown."""

from collections.abc import Iterable
from statistics import geometric_mean

Column = dict[str, float | None]  # by row
Table = dict[str, Column]  # by heading

SPEEDUP = "best peer / halgo"


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def rows_of(table: Table) -> list[str]:
    return list(dict.fromkeys(row for column in table.values() for row in column))


def mean(column: Column, rows: Iterable[str]) -> float | None:
    """None if any figure is missing, since a mean over fewer rows would not be comparable."""
    values = [column.get(row) for row in rows]
    return geometric_mean(values) if all(values) else None


def without_equalize(rows: Iterable[str]) -> list[str]:
    """No peer has a good histogram, which flatters a mean."""
    return [row for row in rows if row != "equalize"]


def ratios(ours: Column, theirs: Column) -> Column:
    return {row: figure / theirs[row] for row, figure in ours.items() if figure and theirs.get(row)}


def markdown(table: Table, corner: str = "workload", with_means: bool = True) -> str:
    names = rows_of(table)
    rows = [[corner, *table]]
    rows += [[name, *(number(column.get(name)) for column in table.values())] for name in names]
    means = {"geometric mean": names} if with_means and len(names) > 1 else {}
    if means and "equalize" in names:
        means["without equalize"] = without_equalize(names)
    rows += [[label, *(number(mean(column, over)) for column in table.values())] for label, over in means.items()]

    first, *widths = (max(3, *map(len, cells)) for cells in zip(*rows, strict=True))
    rows.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    lines = [" | ".join([label.ljust(first), *map(str.rjust, cells, widths)]) for label, *cells in rows]
    return "\n".join(f"| {line} |" for line in lines)
