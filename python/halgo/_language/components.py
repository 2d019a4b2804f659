"""The connected components of a graph."""

from __future__ import annotations

from halgo._go.bridge import call
from halgo._language.expr import ExprLike, as_index
from halgo._language.func import Func

__all__ = ["connected_components"]


def connected_components(count: ExprLike, a: ExprLike, b: ExprLike) -> Func:
    """A Func that gives, for each of the nodes 0 to `count - 1`, the least node that a path connects it to.

    There is an edge between `a` and `b` at each point of the RDom that they mention. One with an end that is no node is
    ignored. The result is the same under any schedule, and all the edges may be taken in parallel.
    """
    least: Func = call("ConnectedComponents", as_index(count), as_index(a), as_index(b))
    return least
