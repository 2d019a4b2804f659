"""Python's hold on the parts of the array graph. internal/array documents their methods."""

from __future__ import annotations

from halgo._go.bridge import GoObject


class Graph(GoObject, letter="G"):
    __slots__ = ()


class Node(GoObject, letter="A"):
    """An array of the graph."""

    __slots__ = ()


class Size(GoObject, letter="Z"):
    """An integer that is known when the pipeline is called. One that is a constant arrives as an int."""

    __slots__ = ()
