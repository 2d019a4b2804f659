"""The connected parts of a mask, found as a graph of its runs along the last axis.

The mask is packed into words, so that finding the edges takes a few operations for every 32 elements. Each run is a
node, and two runs that touch give one edge for each word in which they do.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

from halgo._language import operators as op, reductions
from halgo._language.components import connected_components
from halgo._language.expr import Expr
from halgo._language.func import Func
from halgo._language.var import RDom, Var
from halgo.ndimage._image import Image
from halgo.ndimage._positions import clamped, flat_index, position_of, running_total, size_of, with_axis
from halgo.ndimage._tables import Table

WORD = 32
Offset = tuple[int, ...]


def is_along_rows(offsets: Collection[Offset]) -> bool:
    """Whether neighbours along the last axis are joined, so that runs are longer than one element."""
    return any(offset[-1] == -1 and not any(offset[:-1]) for offset in offsets)


def link_table(offsets: Collection[Offset], ndim: int) -> list[list[int]]:
    """A row for each pair of opposite offsets that leave a run, or one row that joins nothing.

    After the offset comes the step along the row to a nearer offset, whose edges may make its own needless, or 0.
    """
    rows, has_runs = [], is_along_rows(offsets)
    for *across, along in sorted(each for each in offsets if each < (0,) * ndim and not is_along_rows([each])):
        step = (along < 0) - (along > 0)
        rows.append([*across, along, step if has_runs and (*across, along + step) in offsets else 0])
    return rows or [[0] * (ndim + 1)]


def nonzero(image: Image) -> Image:
    """A mask with at least one dimension. NaN is not zero."""
    return Image.define("mask", image.shape or (Expr(1),), image.here() != op.cast(image.type, 0))


def packed(name: str, mask: Image, beyond: Any = False, axis: int = -1) -> Image:
    """A mask as words along an axis, with the first element in the lowest bit. beyond fills the bits past the end."""
    x, length = mask.vars[axis], mask.shape[axis]
    bit = RDom([(0, op.min(length, WORD))]).x
    first = op.max(op.min(op.likely(x * WORD), length - WORD), 0)  # the last word is read early, and shifted down
    word = reductions.sum(op.u32(mask[with_axis(mask.vars, axis, first + bit)]) << op.u32(bit))
    word = (word >> op.u32(x * WORD - first)) | ((op.u32(0) - op.u32(beyond)) << op.u32(length - x * WORD))
    return Image.define(name, with_axis(mask.shape, axis, (length + WORD - 1) // WORD), word)


def bit_of(words: Image, position: Sequence[Any]) -> Expr:
    *across, x = position
    return (words[(*across, x // WORD)] >> op.u32(x % WORD)) & 1 != 0


def moved(words: Image, offset: Sequence[Any], outside: Any = 0) -> Expr:
    """The word of the elements that lie at an offset from this word's."""
    *across, x = (var + each for var, each in zip(words.vars, [*offset[:-1], offset[-1] // WORD], strict=True))
    around = words.extended(range(words.ndim), "constant", op.u32(outside))
    shift = op.u32(offset[-1] % WORD)
    return (around[(*across, x)] >> shift) | (around[(*across, x + 1)] << (WORD - shift))


def count_bits(word: Any) -> Expr:
    return op.i32(op.popcount(word))


def _shift_to_top(word: Expr, n: Any) -> Expr:
    """The left shift that leaves n + 1 of a word's set bits, with the last of them on top."""
    shift = op.u32(0)
    for half in 16, 8, 4, 2, 1:
        shift += op.u32(count_bits(word << (shift + half)) > n) * half
    return shift


@dataclasses.dataclass(frozen=True)
class Runs:
    """The runs of a mask, numbered from 1 in C order. Node 0 is no run, and stands for all seeds."""

    words: Image
    starts: Image  # the bits at which runs begin
    counted: Func  # the runs that begin in the words up to each, in C order
    most: Expr  # runs that a mask of this shape can have
    is_along_rows: bool

    @staticmethod
    def of(mask: Image, is_along_rows: bool) -> Runs:
        starts = words = packed("words", mask)
        length = mask.shape[-1]
        if is_along_rows:
            starts = words.like("starts", words.here() & ~moved(words, [0] * (mask.ndim - 1) + [-1]))
            length = (length + 1) // 2
        counted = running_total("runs", size_of(words.shape), lambda i: count_bits(starts[position_of(i, words.shape)]))
        return Runs(words, starts, counted, size_of([*mask.shape[:-1], length]), is_along_rows)

    @property
    def total(self) -> Expr:
        return Expr(self.counted[size_of(self.words.shape) - 1])

    def node_at(self, position: Sequence[Any]) -> Expr:
        """The last run that begins at or before an element."""
        *across, x = position
        word = [*across, x // WORD]
        later = count_bits(self.starts[word] >> 1 >> op.u32(x % WORD))
        return op.clamp(self.counted[flat_index(word, self.words.shape)] - later, 0, self.most)

    def components(self, links: Table, seeds: Image | None = None) -> Func:
        """The least node of each node's component. links is from `link_table`, and seeds are packed."""
        ndim, shape = self.words.ndim, self.words.shape
        contacts = self._contacts(links, seeds)
        outer = [(0, extent) for extent in shape[-2::-1]]
        edges = RDom([(0, WORD), (0, shape[-1]), (0, links.height + int(seeds is not None)), *outer])
        nth, x, link, *rows = (edges[each] for each in range(ndim + 2))
        bits, own_starts, own_before, other_starts, other_before = map(Expr, contacts[(x, link, *rows)])
        edges.where(nth < count_bits(bits))
        shift = _shift_to_top(bits, nth)
        own, other = own_before + count_bits(own_starts << shift), other_before + count_bits(other_starts << shift)
        return connected_components(self.most + 1, own, other)

    def _contacts(self, links: Table, seeds: Image | None) -> Func:
        """For each link, and then for the seeds, the bits at which an edge leaves.

        After them come, for each end of those edges, the bits at which runs begin and the number of the run before.
        """
        words, link, contacts = self.words, Var("link"), Func("contacts")
        *across, along, nearer = links.row(link, words.ndim + 1)
        bridged = moved(words, [*across, along + nearer]) | moved(words, [0] * len(across) + [-nearer])
        touching = moved(words, [*across, along]) & op.select(nearer == 0, ~op.u32(0), ~bridged)
        x, *rows = words.vars[::-1]
        ends = [var + each for var, each in zip(words.vars[:-1], across, strict=True)]
        last = self.node_at(clamped([*ends, x * WORD + WORD - 1 + along], (*words.shape[:-1], words.shape[-1] * WORD)))
        starts = moved(self.starts, [*across, along])
        other = [starts, last - count_bits(starts)]
        if seeds is not None:
            is_link = link < links.height
            touching, other = op.select(is_link, touching, seeds.here()), [op.select(is_link, e, 0) for e in other]
        touching &= words.here()
        bits = touching & ~(touching << 1) if self.is_along_rows else touching
        own = self.starts.here(), self.counted[flat_index(words.vars, words.shape)] - count_bits(self.starts.here())
        contacts[(x, link, *rows)] = bits, *own, *other
        return contacts
