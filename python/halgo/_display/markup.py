"""Builds HTML and SVG in which all text is escaped.

There are no scripts, style sheets or IDs, which outputs would share. Colours are the page's own text colour and
translucent tints, so they suit light and dark themes alike.
"""

from __future__ import annotations

import html

BLUE, GREEN, ORANGE, RED, GREY = "56,132,230", "38,166,110", "232,140,40", "225,70,70", "128,128,128"
MUTED = "opacity:.75;font-size:12px"
_LONGEST_LISTING = 100_000  # characters; a notebook's file holds each output


class Markup(str):
    """Text that is already HTML."""


def tint(colour: str, opacity: float) -> str:
    return f"rgba({colour},{opacity})"


def _escaped(value: object) -> str:
    if isinstance(value, Markup):
        return value
    text = f"{value:.1f}".removesuffix(".0") if isinstance(value, float) else str(value)
    return html.escape(text.encode(errors="replace").decode())


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """An element. In an attribute's name, an underscore stands for a hyphen."""
    opening = "".join(f' {key.strip("_").replace("_", "-")}="{_escaped(value)}"' for key, value in attributes.items())
    closing = "" if name == "img" else f"</{name}>"
    return Markup(f"<{name}{opening}>{''.join(map(_escaped, children))}{closing}")


def output(*children: object) -> str:
    """The root of an output. Its classes keep MathJax away from names such as r$x."""
    return str(tag("div", *children, class_="halgo tex2jax_ignore mathjax_ignore", style="font-size:13px"))


def note(*children: object) -> Markup:
    return tag("div", *children, style=f"{MUTED};margin:4px 0")


def problem(message: str) -> Markup:
    box = f"border-left:3px solid {tint(RED, 1)};background:{tint(RED, 0.1)};padding:6px 10px;margin:6px 0"
    return tag("div", message, style=f"{box};white-space:pre-wrap;overflow-wrap:anywhere")


def folded(title: str, text: str, remark: str = "") -> Markup:
    """A listing to unfold."""
    if len(text) > _LONGEST_LISTING:
        text = f"{text[:_LONGEST_LISTING]}\n… and {len(text) - _LONGEST_LISTING:,} more characters"
    summary = tag("summary", title, " ", tag("span", remark, style=MUTED), style="cursor:pointer;display:list-item")
    box = f"background:{tint(GREY, 0.12)};color:inherit;border-radius:4px;padding:8px 10px;margin:4px 0 8px"
    style = f"{box};font:12px/1.4 monospace;max-height:26em;overflow:auto;white-space:pre"
    listing = tag("pre", text.strip("\n"), style=style)
    return tag("details", summary, listing, style="margin:3px 0")
