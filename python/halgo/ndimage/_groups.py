"""Sorts an array's elements into the groups that `labels=` and `index=` describe. Each group has a slot."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._language.func import Func
from halgo._language.var import Var
from halgo.ndimage._arrays import TYPES, dtype_of, has_memory, is_array, shape_of
from halgo.ndimage._image import Image
from halgo.ndimage._lookup import count_up_to, first_place
from halgo.ndimage._positions import clamped, every_position
from halgo.ndimage._whole import WholeCall


class Grouping(NamedTuple):
    """The first arguments of each pipeline over groups."""

    source: Any
    labels: Any = None
    # One group: "all", "positive", "equal" to least, or "none". Many: a "range" up to greatest, those in a "table", or
    # those in a "traced" index, whose values only the pipeline sees.
    kind: str = "all"
    shapes: str = "same"  # or "broadcast"
    least: Any = 0
    greatest: Any = 0
    table: Any = None  # sorted labels, or the traced index in one dimension
    size: int = 1  # of the slots, of which the last stays empty if there are many
    slots: Any = None  # for each element of the index, unless they are all but the last in order; or that index

    @property
    def is_single(self) -> bool:
        return self.kind not in ("range", "table", "traced")

    @property
    def shape(self) -> tuple[Any, ...]:
        """Of a result with a value for each element of the index."""
        return () if self.is_single else (self.size - 1,) if self.slots is None else shape_of(self.slots)

    @property
    def array_shape(self) -> tuple[int, ...]:
        shape = shape_of(self.source)
        return shape if self.shapes == "same" else np.broadcast_shapes(shape, shape_of(self.labels))


def grouping(call: WholeCall, input: Any, labels: Any, index: Any) -> Grouping:
    """It waits for an index that is on a device."""
    input = call.array(input)
    if labels is None:
        return Grouping(input)
    labels = call.mask(labels)
    groups = Grouping(input, labels, "positive", "same" if shape_of(labels) == shape_of(input) else "broadcast")
    try:
        _ = groups.array_shape
    except ValueError:
        raise ValueError(
            f"input and labels must have the same shape (excepting dimensions with width 1), but have "
            f"{shape_of(input)} and {shape_of(labels)}"
        ) from None
    if index is None:
        return groups
    is_number, index = not is_array(index), call.array(index)
    if not has_memory(index):
        table = index.reshape(-1)
        index = index if shape_of(index) else table.reshape(())  # a pipeline would take a scalar for an Expr
        return groups._replace(kind="traced", table=table, size=table.shape[0] + 1, slots=index)
    element = {"bool": "uint8", "bfloat16": "float32"}.get(dtype_of(labels), dtype_of(labels))
    given = call.to_host(index)
    with np.errstate(all="ignore"):
        wanted = given.astype(element)
    is_possible = wanted == (given if not is_number or given.ndim or wanted.dtype.kind != "f" else wanted)
    if not given.ndim and is_possible:
        return groups._replace(kind="equal", least=wanted[()])
    if not given.ndim:
        return groups._replace(kind="none")
    return _many(groups, wanted, is_possible)


def _many(groups: Grouping, wanted: np.ndarray[Any, Any], is_possible: np.ndarray[Any, Any]) -> Grouping:
    possible = wanted[is_possible] if is_possible.any() else np.zeros(1, wanted.dtype)
    least, greatest = possible.min(), possible.max()
    if wanted.dtype.kind != "f" and (count := int(greatest) - int(least) + 1) <= 4 * wanted.size + 256:
        groups = groups._replace(kind="range", least=least, greatest=greatest)
        slots = (wanted - least).view(f"u{wanted.itemsize}")
    else:
        groups = groups._replace(kind="table", table=np.unique(possible))
        count, slots = len(groups.table), np.searchsorted(groups.table, wanted)
    slots = np.where(is_possible, slots.astype(np.int32), np.int32(count))
    is_in_order = slots.shape == (count,) and (slots == np.arange(count)).all()
    return groups._replace(size=count + 1, slots=None if is_in_order else slots)


@dataclasses.dataclass(frozen=True)
class Member:
    """An element that belongs to a group, as a fold meets it."""

    value: Expr
    position: Sequence[Any]
    slot: tuple[Expr, ...]  # empty if there is one group


class Groups:
    """A Grouping inside a pipeline."""

    def __init__(self, *arguments: Any) -> None:
        self._given = given = Grouping(*arguments)
        self.is_single, self.size = given.is_single, given.size
        images = [Image.of(each) for each in (given.source, given.labels) if each is not None]
        self.shape = images[0].shape if given.shapes == "same" else _broadcast(*images)
        self.values, *labels = (self._spread(each) for each in images)
        self.slot_vars = () if self.is_single else (Var("slot"),)
        self._slots = None if not labels else self.values.like("slots", self._slot_of(labels[0].here()))

    def _spread(self, image: Image) -> Image:
        """With the common shape, and at least one dimension."""
        if self._given.shapes == "same" and image.ndim:
            return image
        spread = Image(None, self.shape or (Expr(1),))
        return spread.like("spread", image[clamped(spread.vars[spread.ndim - image.ndim :], image.shape)])

    def _slot_of(self, label: Expr) -> Expr:
        """Negative for an element of no group."""
        given = self._given
        if given.kind in ("positive", "none"):
            return op.i32(label > op.cast(label.type(), 0) if given.kind == "positive" else False) - 1
        if given.kind == "traced":
            return first_place(given.table, label)
        if given.kind == "table":
            label = op.cast(given.table.type(), label)
            slot = op.clamp(count_up_to(given.table, label) - 1, 0, given.table.width() - 1)
            return Expr(op.select(given.table[slot] == label, slot, -1))
        label = op.u8(label) if label.type() == TYPES["bool"] else label
        if given.kind == "equal":
            return op.i32(label == given.least) - 1
        is_inside = (label >= given.least) & (label <= given.greatest)
        return Expr(op.select(is_inside, op.i32(op.u32(label) - op.u32(given.least)), -1))

    def members(self, where: Callable[[Member], Expr] | None = None) -> Member:
        """Each member in turn, over a new domain."""
        domain, position = every_position(self.values.shape)
        slot = Expr(0) if self._slots is None else self._slots[position]
        member = Member(self.values[position], position, () if self.is_single else (op.clamp(slot, 0, self.size - 1),))
        if self._slots is not None:
            domain.where(slot >= 0)
        if where is not None:
            domain.where(where(member))
        return member

    def fold(
        self,
        name: str,
        start: Any,
        step: Callable[[Any, Member], Any],
        *,
        where: Callable[[Member], Expr] | None = None,
        bin: Callable[[Member], Expr] | None = None,
    ) -> Func:
        """A Func over the slots that starts as start, and takes `step(old, member)` for each member in C order.

        With bin, it has another dimension first, and each member steps the place that bin gives there.
        """
        member = self.members(where)
        folded, place = Func(name), member.slot if bin is None else (bin(member), *member.slot)
        folded[self.slot_vars if bin is None else (Var("bin"), *self.slot_vars)] = start
        folded[place] = step(folded[place], member)
        return folded

    def for_index(self, name: str, value: Callable[[tuple[Any, ...]], Any], *first: Var) -> Func:
        """A Func with the index's shape, after some first dimensions, and the value that each element's slot has."""
        result, slots = Func(name), self._given.slots
        if slots is None:
            result[(*first, *self.slot_vars)] = value(self.slot_vars)
        else:
            index = Image.of(slots)
            slot = index.here()
            if self._given.kind == "traced":
                slot = first_place(self._given.table, slot) % self.size  # NaN is found nowhere, and gets the empty slot
            result[(*first, *index.vars[::-1])] = value((op.clamp(slot, 0, self.size - 1),))
        return result


def _broadcast(a: Image, b: Image) -> tuple[Any, ...]:
    ndim = max(a.ndim, b.ndim)
    first, second = ((Expr(1),) * (ndim - each.ndim) + each.shape for each in (a, b))
    return tuple(op.select(x == 1, y, x) for x, y in zip(first, second, strict=True))
