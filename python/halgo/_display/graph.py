"""Draws a pipeline's stages as SVG."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from halgo._display.layout import Layers, Place
from halgo._display.markup import BLUE, GREEN, GREY, ORANGE, Markup, note, tag, tint

Node = Mapping[str, Any]
"""The fields of Go's compile.Node."""

# For each role: its words, colour, opacity of fill and dashes.
_LOOKS = {
    "input": ("input", GREEN, 0.18, "none"),
    "inline": ("inline", GREY, 0.06, "4 3"),
    "loop": ("at", BLUE, 0.08, "none"),
    "root": ("root", BLUE, 0.3, "none"),
    "output": ("output", ORANGE, 0.25, "none"),
}
_MOST_NODES = 300
_PAGE_WIDTH = 960  # pixels; a graph that would be wider from left to right runs downwards
_HEIGHT, _GAP, _LANE, _LINK, _ARROW = 40, 12, 14, 26, 6
_NAME_LENGTH, _NAME_ADVANCE, _DETAIL_LENGTH, _DETAIL_ADVANCE = 22, 7.3, 28, 6.1  # of monospace text at 12 and 10 pixels


def stage_graph(nodes: Sequence[Node]) -> Markup:
    if len(nodes) > _MOST_NODES:
        return note(f"{len(nodes)} stages are too many to draw.")
    layers = Layers([node["Producers"] or () for node in nodes])
    widths = [_width(node) for node in nodes]
    depths = [max(widths[place.node] for place in layer if not layers.is_lane(place)) for layer in layers.layers]
    downwards = sum(depths) + _LINK * (len(depths) - 1) > _PAGE_WIDTH
    breadth = max(widths) if downwards else _HEIGHT
    if downwards:
        depths = [_HEIGHT] * len(depths)
    starts = [1 + sum(depths[:layer]) + _LINK * layer for layer in range(len(depths))]
    offsets = layers.offsets(breadth + _GAP, _LANE)

    def point(along: float, across: float) -> tuple[float, float]:
        return (across, along) if downwards else (along, across)

    def path(command: str, *points: tuple[float, float]) -> str:
        return command + " ".join("{:.1f},{:.1f}".format(*point(*each)) for each in points)

    def box(place: Place) -> Markup:
        depth = depths[place.layer]
        corner = point(starts[place.layer], offsets[place] - breadth / 2)
        return _box(nodes[place.node], *corner, point(depth, breadth)[0])

    lines, arrows = [], {}
    for start, end in layers.edges:
        near, far = starts[start.layer] + depths[start.layer], starts[end.layer]
        here, there = offsets[start], offsets[end]
        if layers.is_lane(end):
            onwards = path("L", (far + depths[end.layer], there))
        else:
            arrows[end] = path("M", (far, there), (far - _ARROW, there - 3.5), (far - _ARROW, there + 3.5)) + "Z"
            onwards, far = "", far - _ARROW
        middle = (near + far) / 2
        lines.append(path("M", (near, here)) + path("C", (middle, here), (middle, there), (far, there)) + onwards)

    span = max(offset + (_LANE if layers.is_lane(place) else breadth + _GAP) / 2 for place, offset in offsets.items())
    width, height = point(starts[-1] + depths[-1] + 1, span)
    links = tag("path", d="".join(lines), fill="none", stroke="currentColor", stroke_width=1.2)
    picture = tag(
        "svg",
        tag("g", links, tag("path", d="".join(arrows.values())), opacity=0.6),
        *map(box, layers.nodes),
        xmlns="http://www.w3.org/2000/svg",
        role="img",
        aria_label="The stages of the pipeline",
        width=width,
        height=height,
        fill="currentColor",
        font_family="monospace",
        text_anchor="middle",
        style="max-width:none;display:block",
    )
    return tag("div", picture, style="overflow:auto;max-height:1100px;margin:4px 0")


def _detail(node: Node) -> str:
    updates = f" +{node['Updates']}" if node["Updates"] else ""
    types = node["Types"][0] if len(node["Types"]) == 1 else f"{len(node['Types'])}-tuple"
    return f"{types}{updates}, {_LOOKS[node['Role']][0]} {node['Loop']}".rstrip()


def _width(node: Node) -> float:
    name, detail = min(len(node["Name"]), _NAME_LENGTH), min(len(_detail(node)), _DETAIL_LENGTH)
    return round(max(name * _NAME_ADVANCE, detail * _DETAIL_ADVANCE)) + 14


def _box(node: Node, left: float, top: float, width: float) -> Markup:
    _, colour, opacity, dashes = _LOOKS[node["Role"]]
    facts = [
        node["Name"],
        f"{node['Rank']}-dimensional, of {', '.join(node['Types'])}",
        node["Updates"] and f"{node['Updates']} update definition(s)",
        node["Loop"] and f"computed at {node['Loop']}",
        node["Origin"] and f"defined at {node['Origin']}",
    ]
    look = {"fill": tint(colour, opacity), "stroke": tint(colour, 1), "stroke_dasharray": dashes}
    centre = left + width / 2
    return tag(
        "g",
        tag("title", "\n".join(filter(None, facts))),
        tag("rect", x=left, y=top, width=width, height=_HEIGHT, rx=6, **look),
        tag("text", _shortened(node["Name"], _NAME_LENGTH), x=centre, y=top + 17, font_size=12, font_weight="bold"),
        tag("text", _shortened(_detail(node), _DETAIL_LENGTH), x=centre, y=top + 31, font_size=10, opacity=0.8),
    )


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
