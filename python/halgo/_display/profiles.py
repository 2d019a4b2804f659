"""Shows a Profile: as text, and as a table with a chart."""

from __future__ import annotations

from typing import TYPE_CHECKING

from halgo._display.graph import stage_graph
from halgo._display.markup import BLUE, GREEN, GREY, Markup, note, output, tag, tint
from halgo._display.pipelines import listings

if TYPE_CHECKING:
    from halgo._functions.profiles import Profile, StageProfile

_MEASURES = "launches", "time", "share", "memory", "local", "moved", "bandwidth", "operations"
_HEADINGS = "stage", "device", *_MEASURES, "bound", "reached"
_MEANINGS = {
    "stage": "A kernel, named for the Funcs that it stores",
    "memory": "Intermediate buffers that it is first to write, and its own use of the heap",
    "local": "Stack for each CPU thread, or shared memory for each GPU block",
    "moved": "The buffers that it reads and writes, each counted once",
    "operations": "On values, counted from its loops",
    "bound": "What would take longest at the machine's peak rates: memory, arithmetic, latency or launch",
    "reached": "The least time that its bound allows, over the time that it took",
}
_TEXT_COLUMNS, _NAME_LENGTH, _BAR_WIDTH = 2, 40, 200
_DEVICE_COLOURS = {"cpu": BLUE, "cuda": GREEN}


def _scaled(value: float, units: list[str]) -> str:
    """Three digits, in the first of units, or in a later one that is each 1000 times the last."""
    while value >= 999.5 and len(units) > 1:
        value, units = value / 1000, units[1:]
    return f"{value:.3g} {units[0]}" if value < 999.5 else f"{value:.0f} {units[0]}"


def _time(seconds: float) -> str:
    return _scaled(seconds * 1e6, ["us", "ms", "s"])


def _bytes(count: float, suffix: str = "") -> str:
    return _scaled(count, ["B", "kB", "MB", "GB", "TB"]) + suffix


def _rows(profile: Profile) -> list[list[str]]:
    total = sum(stage.seconds for stage in profile.stages) or 1
    return [
        [
            # The Func that the others are computed in comes last.
            stage.name if len(stage.name) <= _NAME_LENGTH else "…" + stage.name[1 - _NAME_LENGTH :],
            stage.device,
            str(stage.launches),
            _time(stage.seconds),
            f"{stage.seconds / total:.0%}",
            _bytes(stage.memory_bytes),
            _bytes(stage.local_bytes),
            _bytes(stage.bytes_read + stage.bytes_written),
            _bytes(stage.bandwidth, "/s"),
            _scaled(stage.operations, ["", "k", "M", "G", "T"]).strip() if stage.limits else "-",
            stage.bound or "-",
            "-" if stage.efficiency is None else f"{stage.efficiency:.0%}",
        ]
        for stage in profile.stages
    ]


def _summary(profile: Profile) -> str:
    runs = "1 run" if profile.runs == 1 else f"medians of {profile.runs} runs"
    return f"The whole call: {_time(profile.seconds)}, {_bytes(profile.peak_bytes)} of intermediate memory ({runs})"


def profile_text(profile: Profile) -> str:
    rows = [list(_HEADINGS), *_rows(profile)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    forms = [f"{'<' if column < _TEXT_COLUMNS else '>'}{width}" for column, width in enumerate(widths)]
    return "\n".join([*("  ".join(map(format, row, forms)) for row in rows), _summary(profile)])


def profile_html(profile: Profile) -> str:
    def row(kind: str, cells: list[str], titles: list[str], chart: object) -> Markup:
        style = f"padding:4px 8px;white-space:nowrap;border-bottom:1px solid {tint(GREY, 0.25)};text-align:"
        texts = [
            tag(kind, cell, title=title, style=style + ("left" if column < _TEXT_COLUMNS else "right"))
            for column, (cell, title) in enumerate(zip(cells, titles, strict=True))
        ]
        texts.insert(_HEADINGS.index("share") + 1, tag(kind, chart, style=style + "left"))
        return tag("tr", *texts, style="background:none")

    longest = max((stage.seconds for stage in profile.stages), default=0)
    head = row("th", list(_HEADINGS), [_MEANINGS.get(heading, "") for heading in _HEADINGS], "")
    body = [
        row("td", cells, _hints(stage), _bar(stage, longest))
        for stage, cells in zip(profile.stages, _rows(profile), strict=True)
    ]
    table = tag("table", tag("thead", head), tag("tbody", *body), style="border-collapse:collapse;margin:0")
    graph = (
        tag("summary", "Stage graph", style="cursor:pointer;display:list-item"),
        stage_graph(profile._program["Nodes"]),
    )
    return output(
        tag("div", table, style="overflow-x:auto"),
        note(_summary(profile)),
        tag("details", *graph),
        *listings(profile._program, "for"),
    )


def _hints(stage: StageProfile) -> list[str]:
    limits = ", ".join(f"{cause} {_time(seconds)}" for cause, seconds in stage.limits.items())
    return [limits if heading in ("bound", "reached") else stage.name for heading in _HEADINGS]


def _bar(stage: StageProfile, longest: float) -> Markup:
    """The dark part is the time that the stage's bound accounts for."""
    length, colour = max(_BAR_WIDTH * stage.seconds / (longest or 1), 1.0), _DEVICE_COLOURS[stage.device]
    parts = (length, 0.35), (length * min(stage.efficiency or 0, 1), 0.9)
    bars = [tag("rect", width=width, height=12, rx=2, fill=tint(colour, opacity)) for width, opacity in parts]
    label, style = _time(stage.seconds), "display:block;max-width:none"
    return tag("svg", *bars, width=_BAR_WIDTH, height=12, role="img", aria_label=label, style=style)
