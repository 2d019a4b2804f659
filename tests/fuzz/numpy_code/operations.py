"""Each function gives the source of one random line of a program."""

from typing import NamedTuple

import numpy as np

from .inputs import DTYPES

OPERATIONS = {}
"""With their weights."""


class Unfit(Exception):
    """The program so far has nothing for this operation."""


class Statement(str):
    """A line that defines nothing."""


class Inexact(NamedTuple):
    text: str
    scale: str  # may use `result`, and `magnitude` for an array's finite absolute values in float64


def operation(weight):
    return lambda function: OPERATIONS.setdefault(function, weight) and function


@operation(8)
def arithmetic(p):
    a, b = p.rng.sample([p.array(), p.operand()], 2)
    sign = p.pick(*"+ + - - * * / // % & | ^ << >> < <= == != >".split())  # noqa: SIM905
    if sign in ("/", "//") and p.has_loose_zeros and p.is_float(b):
        b = f"np.where({b} == 0, 1, {b})"
    return f"{a} {sign} {b}"


@operation(3)
def unary(p):
    names = "negative abs square sqrt floor ceil rint trunc sign isnan isfinite logical_not invert nan_to_num round"
    return f"np.{p.pick(*names.split())}({p.array()})"


@operation(4)
def choice(p):
    a, b, c, p.has_loose_zeros = p.array(), p.operand(), p.operand(), True
    return p.pick(
        *[f"np.where({p.mask(a)}, {b}, {c})"] * 3,
        f"np.{p.pick('maximum', 'minimum', 'fmax', 'fmin', 'logical_and', 'logical_xor')}({a}, {b})",
        f"np.clip({a}, {b}, {p.pick(c, c, None)})",
        f"np.select([{p.mask(a)}, {p.mask(a)}], [{a}, {p.array()}], {p.pick(0, 1, 'u')})",
    )


@operation(3)
def conversion(p):
    a, dtype = p.array(), p.pick(*DTYPES)
    return p.pick(*[f"{p.castable(a, dtype)}.astype(np.{dtype})"] * 2, f"{a}.copy()")


@operation(1)
def transcendental(p):
    a, name = p.array(), p.pick("exp", "log", "log1p", "sin", "cos", "tanh", "arctan", "cbrt")
    return Inexact(p.pick(f"np.{name}({a})", f"np.hypot({a}, {p.array()})", f"{a} ** 3"), "16 * magnitude(result)")


@operation(2)
def creation(p):
    a, dtype = p.array(), p.pick(*DTYPES)
    return p.pick(
        f"np.zeros({a}.shape, np.{dtype}).copy()",
        f"np.full_like({a}, {p.pick(1, 7, 'True')})",
        f"np.arange({p.size()}) * {p.scalar()}",
        f"np.arange({p.pick(0, 1, -2)}, {p.size()}, {p.pick(1, 2, 3)})",
        f"np.eye({p.size()}, {p.size()}, {p.pick(0, 1, -1)}, dtype=np.{dtype})",
        f"np.indices({a}.shape).sum(0)",
        f"np.array([{p.scalar()}, {p.scalar()}, 2])",
    )


def _slice(p):
    start, stop = (p.small() if p.chance(0.45) else "" for _ in range(2))
    return f"{start}:{stop}{p.pick('', '', '', '', ':2', ':-1', ':-1', ':3', ':-2')}"


def _subscript(p, array):
    items = [p.small() if p.chance(0.2) else _slice(p) for _ in range(p.rng.randint(1, max(p[array].ndim, 1)))]
    for extra in "None", "...":
        if p.chance(0.15):
            items.insert(p.rng.randint(0, len(items)), extra)
    return ", ".join(items)


@operation(6)
def subscript(p):
    a = p.array(rank=1)
    return f"{a}[{_subscript(p, a)}]"


@operation(4)
def view(p):
    a = p.array(rank=1)
    first, second, rank = p.axis(a), p.axis(a), p[a].ndim
    return p.pick(
        f"{a}.T",
        f"{a}.transpose({p.rng.sample(range(rank), rank)})",
        f"np.moveaxis({a}, {first}, {second})",
        f"np.flip({a}, {p.axes(a)})",
        f"np.expand_dims({a}, {first})",
        f"np.squeeze({a})",
        f"np.rot90({a}, {p.pick(1, 2, 3, 't')})",
        f"np.diagonal({a}, {p.pick(0, 1, -2, 't % 5 - 2')}, {first}, {second})",
        f"np.broadcast_to({a}, ({p.pick(2, p.size())}, *{a}.shape))",
        f"np.lib.stride_tricks.sliding_window_view({a}, {p.pick(1, 2, 3, 't')}, {first})",
    )


@operation(4)
def reshape(p):
    a, part = p.array(rank=1), p.pick(2, 2, 3, 4)
    # Whether NumPy copies here can depend on strides, and an assignment would show it.
    source = f"{a}.copy()" if p.assigns and a not in p.contiguous else a
    shapes = "-1", f"-1, {part}", f"{part}, -1", f"len({a}), -1", f"-1, {a}.shape[-1]", f"{a}.shape[::-1]"
    shapes += f"*{a}.shape[:-1], -1, {part}", f"-1, {part}, *{a}.shape[1:]", f"{p.size()}, -1"
    return p.pick(*[f"{source}.reshape({p.pick(*shapes)})"] * 4, f"{source}.ravel()", f"{a}.flatten('F')")


def _index(p, array, axis, source=None):
    size, integers = f"{array}.shape[{axis}]", source or p.pick("i", "i", p.pick(*p.arrays))
    if p[integers].dtype.kind not in "iu":
        integers = f"{p.castable(integers, int)}.astype(int)"
    fitting = f"{integers} % {size}", f"np.clip({integers}, 0, {size} - 1)", f"np.arange({size})[::-1]"
    return p.pick(*fitting, "i", "i", f"np.minimum({integers}, {size} - {p.pick(0, 1)})", "[0, -1, 0]")


def _lookup(p, array, source=None):
    rank = p[array].ndim
    items = [p.pick(":", ":", _slice(p), "0", _index(p, array, axis, source)) for axis in range(rank)]
    axis = p.rng.randrange(rank)
    items[axis] = _index(p, array, axis, source)
    return ", ".join(items)


@operation(5)
def gather(p):
    a = p.array(rank=1)
    axis, mode = p.axis(a), p.pick("clip", "wrap")
    source = f"np.pad({a}, (0, 1))" if mode == "wrap" else a  # NumPy never stops wrapping round an empty axis
    return p.pick(
        *[f"{a}[{_lookup(p, a)}]"] * 3,
        f"np.take({a}, {_index(p, a, axis)}, {axis})",
        f"np.take({source}, i, {p.pick(axis, None)}, mode={mode!r})",
        f"np.take_along_axis({a}, np.argmax({a}, {axis}, keepdims=True), {axis})",
    )


def _target(p, rank=1):
    if not p.assigns:
        raise Unfit
    return p.array(rank=rank)


def _value(p, target):
    """Something to assign. NumPy reads a scalar with a rule of its own, which raises for what does not fit."""
    value = p.pick(p.array(), p.pick("0", "1", "t", "s", "True"), f"{target}[::-1]", f"{target} * 2")
    if isinstance(p[value], np.generic):
        value = f"np.array({value})"
    return p.castable(value, p[target].dtype)


@operation(9)
def assignment(p):
    a = _target(p)
    shifted = p.pick(("1:", ":-1"), (":-1", "1:"), ("..., 1:", "..., :-1"), ("0", "-1"), ("..., -1", "..., 0"))
    target = f"{a}[{p.pick(_subscript(p, a), _subscript(p, a), '...')}]"
    target, value = (f"{a}[{each}]" for each in shifted) if p.chance(0.25) else (target, _value(p, target))
    to, source = p[target], p[value]
    if np.ndim(to) == 1 and np.may_share_memory(to, source) and to.strides != source.strides[-1:]:
        value = f"{value}.copy()"  # NumPy misses some overlaps in one dimension
    if not np.ndim(to) and np.ndim(source):
        raise Unfit  # what NumPy does with this has changed between releases
    return Statement(f"{target} {p.pick('=', '=', '=', '+=', '-=', '*=')} {value}")


@operation(3)
def in_place(p):
    a, b = _target(p), p.operand()
    return Statement(
        p.pick(
            f"{a} {p.pick('+', '-', '*', '|', '%')}= {b}",
            f"np.{p.pick('add', 'multiply')}({p.array()}, {b}, out={a})",
            f"np.subtract({a}, {b}, out={a}, where={p.mask(a)})",
            f"np.copyto({a}, {p.array()}.copy(), where={p.mask(a)})",
        )
    )


@operation(4)
def masked_assignment(p):
    a = _target(p)
    mask = p.pick(p.mask(a), p.mask(a), p.mask(p.array()), f":, {p.mask(f'{a}[0]')}")
    b = p.array()  # of another rank, it would fit only for some numbers of selected elements
    other = p.castable(f"{b if p[b].ndim == p[a].ndim else a}[{mask}]", p[a].dtype)
    value = p.pick("0", "1", "t", f"{other}.copy()", f"{a}[{mask}] * 2")
    return Statement(f"{a}[{mask}] {p.pick('=', '=', '+=')} {value}")


@operation(4)
def scatter(p):
    a = _target(p)
    key = _lookup(p, a, "i")
    value = p.pick("1", "t", f"{a}[{key}] * 2", f"{a}[{key}][::-1]")
    if p.chance(0.6):
        return Statement(f"{a}[{key}] {p.pick('=', '=', '+=')} {value}")
    p.has_loose_zeros = True
    name = p.pick("maximum", "minimum", *["add"] * 3 * (not p.is_float(a)))
    if p[a].dtype == np.uint64:
        raise Unfit  # NumPy takes that and a Python integer through float64
    return Statement(f"np.{name}.at({a}, np.s_[{key}], {p.pick('1', f'{a}[{key}][::-1]')})")


@operation(7)
def reduction(p):
    a, p.has_loose_zeros = p.array(), True
    options = f"axis={p.axes(a)}{', keepdims=True' * p.chance(0.4)}"
    small = p.summable(a) if p.is_float(a) or p[a].itemsize < 8 else f"({a} % 7)"
    return p.pick(
        *[f"np.{p.pick('sum', 'sum', 'nansum')}({p.summable(a)}, {options})"] * 2,
        f"np.{p.pick('mean', 'nanmean')}({small}, {options})",
        f"np.sum({p.summable(a)}, {options}, where={p.mask(a)})",
        *[f"np.{p.pick('min', 'max', 'nanmax', 'ptp', 'any', 'all', 'count_nonzero')}({a}, {options})"] * 3,
        f"np.max({a}, {options}, initial=1)",
        f"np.{p.pick('argmin', 'argmax')}({a}, {p.pick(None, p.axis(a))})",
        f"np.prod({a if not p.is_float(a) else f'np.sign({a})'}, {options})",
    )


@operation(2)
def selection(p):
    a, p.has_loose_zeros = p.array(rank=1), True
    mask = p.mask(a)
    return p.pick(f"{p.summable(a)}[{mask}].sum()", f"{a}[{mask}].max()", f"np.count_nonzero({a}[{mask}] > 2, 0)")


@operation(3)
def rounded_sum(p):
    a = p.array("f", rank=1)
    axes, axis, count = p.axes(a), p.axis(a), f"({a}.size + 4)"
    return p.pick(
        Inexact(f"{a}.sum({axes})", f"{count} * magnitude({a}).sum({axes})"),
        Inexact(f"{a}.mean({axes})", f"{count} * magnitude({a}).sum({axes})"),
        Inexact(f"{a}.cumsum({axis})", f"{count} * magnitude({a}).cumsum({axis})"),
        Inexact(f"{a}.var({axes})", f"8 * {count} * (magnitude({a}) ** 2).sum({axes})"),
        Inexact(f"{a} @ {a}.mT", f"{count} * magnitude({a}) @ magnitude({a}).mT"),
    )


@operation(3)
def scan(p):
    a, p.has_loose_zeros = p.array(rank=1), True
    axis = p.axis(a)
    return p.pick(
        *[f"np.cumsum({p.summable(a)}, {p.pick(axis, axis, None)})"] * 2,
        f"np.cumprod({a if not p.is_float(a) else f'np.sign({a})'}, {axis})",
        f"np.{p.pick('maximum', 'minimum', 'logical_or')}.accumulate({a}, {axis})",
        f"np.diff({a}, {p.pick(1, 1, 2)}, {axis})",
    )


@operation(3)
def product(p):
    def factor():
        a = p.array(rank=1)
        return p.summable(a) if p.is_float(a) or p.chance(0.3) else f"({a} % 5)"

    a, b = factor(), factor()
    if np.result_type(p[a], p[b]).kind == "f" and not all(p.is_float(each) or "%" in each for each in (a, b)):
        raise Unfit  # large integers would be rounded
    p.has_loose_zeros = True
    return p.pick(
        f"{a} @ {b}",
        f"{a} @ np.swapaxes({b}, -1, -2)",
        f"np.dot({a}, {b}.T)",
        f"np.outer({a}, {b})",
        f"np.tensordot({a}, {b}, (0, 0))",
        f"np.einsum({p.pick('...i,...i->...', 'i...,i...->...', 'ij,kj->ki', '...i,...j->...ij')!r}, {a}, {b})",
        f"np.convolve({a}, {b}, {p.pick('full', 'same', 'valid')!r})",
    )


@operation(2)
def order(p):
    a, p.has_loose_zeros = p.array(rank=1), True
    axis = p.axis(a)
    if 9 < p[a].shape[axis] <= 64:
        raise Unfit  # a long network is slow to compile
    short = f"{a}[{':, ' * (axis % p[a].ndim)}:300]"
    # NumPy interpolates partly in the operand's own type.
    scale = f"1000 * float(np.finfo(np.result_type({a}, 1.0)).eps) / float(np.finfo(result.dtype).eps)"
    tame = f"np.clip({a}, 0, 100)"
    return p.pick(
        f"np.sort({short}, {axis})",
        f"np.argsort({short}, {axis}, stable=True)",
        f"np.searchsorted([-2, 0, 0, 1, 5], {a}, {p.pick('left', 'right')!r})",
        Inexact(f"np.{p.pick('median', 'nanmedian')}({tame}, {axis})", scale),
        Inexact(f"np.percentile(np.pad({tame}, 1), {p.pick(30, [0, 75], 100)}, {axis})", f"({a}.size + 2) * {scale}"),
    )


@operation(1)
def count(p):
    a = p.array(rank=1)
    return p.pick(
        f"np.bincount({p.castable(a, int)}.astype(int).flatten() % 6, minlength=6)",
        f"np.histogram({a}.astype(float), {p.pick(4, 7)}, (-3, 5))[0]",
        f"np.isin({a}, [0, 2, 3])",
    )


@operation(3)
def pad(p):
    a = p.array(rank=1)
    widths = p.pick(1, (2, 0), "t % 4", [(p.pick(0, 1, 5), p.pick(0, 2)) for _ in p[a].shape])
    mode = p.pick("'constant'", "constant_values=1", "'edge'", "'wrap'", "'reflect'", "'symmetric'")
    return p.pick(*[f"np.pad({a}, {widths}, {mode})"] * 2, f"np.roll({a}, {p.small()}, {p.pick(None, p.axis(a))})")


@operation(4)
def join(p):
    a, b = p.array(rank=1), p.array()
    axis = p.axis(a)
    return p.pick(
        *[f"np.concatenate([{a}, {b}{f', {a}' * p.chance(0.3)}], {p.pick(axis, axis, None)})"] * 2,
        f"np.stack([{a}, {b}], {axis})",
        f"np.{p.pick('vstack', 'hstack', 'dstack', 'column_stack')}([{a}, {b}])",
        f"np.tile({a}, {p.pick(2, (2, 1), 't % 3')})",
        f"np.repeat({a}, {p.pick(2, 3, 't % 3')}, {p.pick(axis, None)})",
        f"np.array_split({a}, {p.pick(2, 3)}, {axis})[1]",
        f"np.delete({a}, {p.small()}, {axis})",
        f"np.insert({a}, {p.small()}, 1, {axis})",
        f"np.{p.pick('tril', 'triu')}({a}, {p.small()})",
    )
