"""Places the nodes of a directed acyclic graph in layers."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

_SWEEPS = 4


class Place(NamedTuple):
    """A node in its own layer, or the lane that takes its edges through a later one."""

    node: int
    layer: int


class Layers:
    """Each node is one layer before its first consumer. Edges only join neighbouring layers."""

    def __init__(self, producers: Sequence[Sequence[int]]) -> None:
        """producers lists, for each node, earlier ones."""
        heights = [0] * len(producers)
        for node in reversed(range(len(producers))):
            for producer in producers[node]:
                heights[producer] = max(heights[producer], heights[node] + 1)
        last = max(heights)
        self.nodes = [Place(node, last - height) for node, height in enumerate(heights)]
        edges: set[tuple[Place, Place]] = set()
        for consumer in self.nodes:
            for node in producers[consumer.node]:
                lanes = [Place(node, layer) for layer in range(self.nodes[node].layer, consumer.layer)]
                edges.update(zip(lanes, [*lanes[1:], consumer], strict=True))
        self.edges = sorted(edges)
        self.layers: list[list[Place]] = [[] for _ in range(last + 1)]
        for place in sorted({*self.nodes, *(start for start, _ in edges)}):
            self.layers[place.layer].append(place)

    def is_lane(self, place: Place) -> bool:
        return self.nodes[place.node] != place

    def offsets(self, node_size: float, lane_size: float) -> dict[Place, float]:
        """The centre of each place across its layer: near those that it is joined to, and overlapping no other."""
        before: dict[Place, list[Place]] = {}
        after: dict[Place, list[Place]] = {}
        for start, end in self.edges:
            before.setdefault(end, []).append(start)
            after.setdefault(start, []).append(end)
        offsets = {place: 0.0 for layer in self.layers for place in layer}
        for layers, neighbours in [(self.layers[::-1], after), (self.layers, before)] * _SWEEPS:
            for layer in layers:
                wanted = {place: fmean(offsets[other] for other in neighbours.get(place, [place])) for place in layer}
                layer.sort(key=wanted.__getitem__)
                sizes = [lane_size if self.is_lane(place) else node_size for place in layer]
                offsets.update(zip(layer, _spread([wanted[place] for place in layer], sizes), strict=True))
        least = min(offset - (lane_size if self.is_lane(place) else node_size) / 2 for place, offset in offsets.items())
        return {place: offset - least for place, offset in offsets.items()}


def _spread(wanted: Sequence[float], sizes: Sequence[float]) -> list[float]:
    """The centres nearest to those wanted, in the same order, at which things of these sizes do not overlap."""
    packed = [sum(sizes[:index]) + size / 2 for index, size in enumerate(sizes)]
    runs: list[list[float]] = []  # of neighbours that touch: how far each would move from its packed place
    for centre, start in zip(wanted, packed, strict=True):
        runs.append([centre - start])
        while len(runs) > 1 and fmean(runs[-2]) > fmean(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    shifts = [fmean(run) for run in runs for _ in run]
    return [start + shift for start, shift in zip(packed, shifts, strict=True)]
