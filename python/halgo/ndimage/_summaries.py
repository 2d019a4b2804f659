"""The pipelines of the statistics by label. The last arguments of each are those of a Grouping."""

from __future__ import annotations

from typing import Any

from halgo._functions.jit import jit
from halgo._language import operators as op
from halgo._language.expr import Expr
from halgo._language.func import Func
from halgo._language.var import RDom, Var
from halgo._types.type import Float, Type
from halgo.ndimage._groups import Grouping, Groups, Member
from halgo.ndimage._keys import from_unsigned, key_of, unsigned, value_of
from halgo.ndimage._lookup import count_up_to
from halgo.ndimage._positions import flat_index

_NO_POSITION = 2**31 - 1


def _index_shape(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    return Grouping(*arguments).shape


@jit(shape=lambda _, *groups: _index_shape(groups))
def moment(name: str, *arguments: Any) -> Any:
    """The sum, mean, variance or standard_deviation of each group."""
    groups = Groups(*arguments)
    element = groups.values.type
    if name == "sum":
        keeps_integers = groups.is_single and not element.is_float()
        wide = op.f64 if not keeps_integers else op.u64 if element.is_uint() and not element.is_bool() else op.i64
        sums = groups.fold("sums", wide(0), lambda old, member: old + wide(member.value))
        result = element if groups.is_single and element.is_float() else sums.type()
        return groups.for_index("sum", lambda slot: op.cast(result, sums[slot]))

    totals = groups.fold(
        "totals", (op.f64(0), op.f64(0)), lambda old, member: (old[0] + op.f64(member.value), old[1] + 1)
    )
    means = Func("means")
    means[groups.slot_vars] = totals[groups.slot_vars][0] / totals[groups.slot_vars][1]
    if name == "mean":
        return groups.for_index(name, lambda slot: means[slot])
    squares = groups.fold(
        "squares", op.f64(0), lambda old, member: old + (op.f64(member.value) - means[member.slot]) ** 2
    )
    finish = op.sqrt if name == "standard_deviation" else Expr
    return groups.for_index(name, lambda slot: finish(squares[slot] / totals[slot][1]))


@jit(shape=lambda *groups: (*_index_shape(groups), len(Grouping(*groups).array_shape)))
def centres(*arguments: Any) -> Any:
    groups, axis = Groups(*arguments), Var("axis")

    def add(old: Any, member: Member) -> tuple[Expr, ...]:
        mass = op.f64(member.value)
        return tuple(
            a + b for a, b in zip(old, [mass, *(mass * op.f64(each) for each in member.position)], strict=True)
        )

    sums = groups.fold("moments", (op.f64(0),) * (groups.values.ndim + 1), add)
    return groups.for_index("centres", lambda slot: op.mux(axis, list(sums[slot])[1:]) / sums[slot][0], axis)


@jit(shape=lambda wanted, *groups: [_index_shape(groups)] * len(wanted))
def extremes(wanted: tuple[str, ...], *arguments: Any) -> Any:
    """Any of "minimum", "maximum", "minimum_position", "maximum_position" and "present". Positions are flat."""
    groups = Groups(*arguments)
    element, key = groups.values.type, key_of(groups.values.here()).type()
    keys = groups.fold(
        "extremes",
        (key.max(), key.min()),
        lambda old, member: (op.min(old[0], key_of(member.value)), op.max(old[1], key_of(member.value))),
    )

    def is_present(slot: Any) -> Expr:
        return Expr(keys[slot][0] <= keys[slot][1])

    def extreme(name: str, slot: Any) -> Expr:
        least, greatest = (value_of(Expr(each), element) for each in keys[slot])
        if name == "minimum" and groups.is_single and element.is_float():  # as NumPy's, which SciPy uses for one group
            return Expr(op.select(op.is_nan(greatest), greatest, least))
        return least if name == "minimum" else greatest

    def position(name: str) -> Func:
        takes_last = name == "maximum" and not groups.is_single
        start, fold = (0, op.max) if takes_last else (_NO_POSITION, op.min)
        return groups.fold(
            f"{name}_at",
            start,
            lambda old, member: fold(old, flat_index(member.position, groups.values.shape)),
            where=lambda member: _is_same(member.value, extreme(name, member.slot)),
        )

    def result(name: str) -> Func:
        if name == "present":
            return groups.for_index(name, is_present)
        if name.endswith("_position"):
            found = position(name.removesuffix("_position"))
            return groups.for_index(name, lambda slot: op.select(is_present(slot), found[slot], 0))
        return groups.for_index(
            name, lambda slot: op.select(is_present(slot), extreme(name, slot), op.cast(element, 0))
        )

    return tuple(map(result, wanted))


def _is_same(a: Expr, b: Expr) -> Expr:
    return (a == b) | (op.is_nan(a) & op.is_nan(b)) if a.type().is_float() else a == b


@jit(shape=lambda edges, *groups: (*_index_shape(groups), len(edges)))
def histograms(edges: Any, *arguments: Any) -> Any:
    """The counts between edges, of which the last belongs to its bin, and then the count of the elements outside."""
    groups, bins, each = Groups(*arguments), edges.width() - 1, Var("bin")

    def bin_of(member: Member) -> Expr:
        value = op.f64(member.value)
        guess = op.i32((value - edges[0]) * (op.f64(bins) / (edges[bins] - edges[0])) + 1)
        passed = count_up_to(edges, value, guess) - op.i32(value == edges[bins])
        return op.clamp(op.select(passed > 0, passed - 1, bins), 0, bins)

    counts = groups.fold("counts", op.i64(0), lambda old, _: old + 1, bin=bin_of)
    return groups.for_index("histograms", lambda slot: counts[(each, *slot)], each)


def _slot_shape(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    groups = Grouping(*arguments)
    return () if groups.is_single else (groups.size,)


@jit(shape=lambda found, rank, shift, bits, *groups: [_slot_shape(groups)] * 2)
def next_digit(found: Any, rank: Any, shift: int, bits: int, *arguments: Any) -> Any:
    """One more digit of the key of each group's lower median, and its rank among the keys that begin so.

    found and rank are the last call's, or None.
    """
    groups, digits = Groups(*arguments), op.clamp(Expr(1) << bits, 1, 256)
    slot, word = groups.slot_vars, op.u64 if groups.values.type.bits() > 32 else op.u32

    def leading(member: Member) -> Expr:
        return word(unsigned(key_of(member.value))) >> op.u32(shift)

    counts = groups.fold(
        "counts",
        0,
        lambda old, _: old + 1,
        where=None if found is None else lambda member: leading(member) >> op.u32(bits) == found[member.slot],
        bin=lambda member: op.clamp(op.i32(leading(member) & word(digits - 1)), 0, digits - 1),
    )
    digit, later = RDom([(0, digits)]).x, RDom([(1, digits - 1)]).x
    up_to = Func("up_to")
    up_to[(Var("bin"), *slot)] = counts[(Var("bin"), *slot)]
    up_to[(later, *slot)] += up_to[(later - 1, *slot)]
    wanted = (up_to[(digits - 1, *slot)] - 1) >> 1 if rank is None else rank[slot]
    is_passed, passed = up_to[(digit, *slot)] <= wanted, Func("passed")
    passed[slot] = 0, 0
    passed[slot] = (
        passed[slot][0] + op.i32(is_passed),
        passed[slot][1] + op.select(is_passed, counts[(digit, *slot)], 0),
    )

    longer, left = Func("found"), Func("rank")
    longer[slot] = (word(0) if found is None else found[slot] << op.u32(bits)) | word(passed[slot][0])
    left[slot] = wanted - passed[slot][1]
    return longer, left


@jit(shape=lambda _, *groups: _index_shape(groups))
def medians(found: Any, *arguments: Any) -> Any:
    """From the whole keys of the lower medians."""
    groups = Groups(*arguments)
    element, key = groups.values.type, key_of(groups.values.here()).type()

    def lower(slot: Any) -> Expr:
        return from_unsigned(Expr(found[slot]), key)

    def tally(old: Any, member: Member) -> tuple[Any, ...]:
        own = key_of(member.value)
        is_above = own > lower(member.slot)
        return (
            old[0] + 1,
            old[1] + op.i32(is_above),
            op.min(old[2], op.select(is_above, own, key.max())),
            op.max(old[3], own),
        )

    tallies = groups.fold("tallies", (0, 0, key.max(), key.min()), tally)
    result: Type = element if element.is_float() else Float(64)

    def median(slot: Any) -> Expr:
        count, above, next_key, greatest = map(Expr, tallies[slot])
        low, high, top = (
            op.f64(value_of(each, element))
            for each in (lower(slot), Expr(op.select(above == count - above, next_key, lower(slot))), greatest)
        )
        is_undefined = (count == 0) | (op.is_nan(top) & groups.is_single)
        return op.cast(
            result, op.select(is_undefined, op.f64(float("nan")), op.select(low == high, low, (low + high) / 2))
        )

    return groups.for_index("medians", median)
