"""Finds what a piece of code may read from outside itself.

`CONFIG["blur"].sigma` is one path: a global, a key and an attribute. Whatever is not understood ends a path early,
which makes all of the value there count as read.
"""

from __future__ import annotations

import dis
import enum
import functools
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_CELL_LOADS = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
_CONSTANT_LOADS = {"LOAD_CONST", "LOAD_SMALL_INT"}
_LOCAL_LOADS = {"LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_FAST_CHECK"}
_SCOPES = {
    load: scope
    for scope, loads in {"global": _GLOBAL_LOADS, "cell": _CELL_LOADS, "local": _LOCAL_LOADS}.items()
    for load in loads
}
_READING = "BINARY_", "UNARY_", "COMPARE_OP", "CONTAINS_OP", "GET_ITER", "TO_BOOL", "UNPACK_"  # prefixes
_WITHOUT_EFFECT = {"EXTENDED_ARG", "KW_NAMES", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL"}

# halgo's functions that keep an array to be read when the pipeline runs.
_SHARING = {"Buffer", "Func", "constant_exterior", "mirror_image", "mirror_interior", "repeat_edge", "repeat_image"}

VIEWS = {"T", "contiguous", "data", "detach", "numpy", "ravel"}
"""Attributes, and methods with no arguments, that give another view of an array."""


class Use(enum.Enum):
    """What becomes of the value at the end of a path."""

    ANY = enum.auto()
    LENGTH = enum.auto()  # it is given to len
    SHARED = enum.auto()  # it is given to one of _SHARING
    READ = enum.auto()  # an operator takes it, or a function whose code is not searched


class Step(NamedTuple):
    """An attribute or a key, which is None if a local variable holds it."""

    is_attribute: bool
    key: Any
    arguments: tuple[Any, ...] | None = None  # if it is then called, with constants alone


class Path(NamedTuple):
    """A variable, and the steps taken from it."""

    scope: str  # "global", "cell", "local", or "" where the steps start from some other value
    name: str
    steps: tuple[Step, ...]
    use: Use
    call: range | None = None  # the offsets of the call that takes the value at its end, if one does


class Reads(NamedTuple):
    """What one code object may read."""

    paths: tuple[Path, ...]
    imports: tuple[str, ...]
    strings: tuple[str, ...]  # any of which could name an attribute
    has_class_patterns: bool  # of `match`, which read attributes that no instruction names


@functools.lru_cache(maxsize=512)
def reads_of(code: CodeType) -> Reads:
    everything = list(_single_instructions(code))
    # COPY 2 only keeps the operands of an augmented assignment to an item.
    places = [
        place
        for place, each in enumerate(everything)
        if each.opname not in _WITHOUT_EFFECT and (each.opname, each.arg) != ("COPY", 2)
    ]
    instructions = [everything[place] for place in places]
    paths, at, callee = [], 0, None
    while at < len(instructions):
        first = instructions[at]
        scope = _SCOPES.get(first.opname, "")
        if not scope and first.opname not in _ATTRIBUTE_LOADS:
            at, callee = at + 1, None
            continue
        steps, at = _steps(instructions, at + bool(scope))
        if not _is_counting(instructions, at):
            use = _use(callee, instructions, at)
            fate = _fate(everything, places[at - 1] + 1) if use is Use.ANY else (use, None)
            paths.append(Path(scope, first.argval, steps, *fate))
        callee = steps[-1].key if steps else first.argval
    imports = [each.argval for each in instructions if each.opname == "IMPORT_NAME"]
    has_class_patterns = any(each.opname == "MATCH_CLASS" for each in instructions)
    return Reads(tuple(dict.fromkeys(paths)), tuple(imports), tuple(_strings_in(code.co_consts)), has_class_patterns)


def _single_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """From Python 3.13 on, one instruction may load or store two local variables."""
    for each in dis.get_instructions(code):
        if each.opname.count("_FAST") == 2:
            second = max(each.opname.rfind("LOAD_"), each.opname.rfind("STORE_"))
            for name, variable in zip((each.opname[: second - 1], each.opname[second:]), each.argval, strict=True):
                yield each._replace(opname=name, opcode=dis.opmap[name], argval=variable)
        else:
            yield each


def _fate(instructions: list[dis.Instruction], start: int) -> tuple[Use, range | None]:
    """What becomes of the value that is on top of the stack at start, and the call that takes it."""
    above = 0
    for at in range(start, len(instructions) - 1):
        this = instructions[at]
        above += dis.stack_effect(this.opcode, this.arg, jump=False)
        if above > 0 or this.opname in _WITHOUT_EFFECT:
            continue
        if this.opname.startswith("CALL"):
            return Use.ANY, range(this.offset, instructions[at + 1].offset)
        return Use.READ if this.opname.startswith(_READING) else Use.ANY, None
    return Use.ANY, None


def _steps(instructions: list[dis.Instruction], at: int) -> tuple[tuple[Step, ...], int]:
    steps = []
    while at + 1 < len(instructions):
        this, following = instructions[at : at + 2]
        if this.opname in _ATTRIBUTE_LOADS:
            arguments = _constants_before_call(instructions, at + 1, 0)
            steps.append(Step(True, this.argval, arguments))
            at += 2 if this.argval in VIEWS and arguments == () else 1
            if this.opname == "IMPORT_FROM":
                break
        elif this.opname in _CONSTANT_LOADS and type(this.argval) in (str, int) and _is_subscript(following):
            steps.append(Step(False, this.argval))
            at += 2
        elif this.opname in _LOCAL_LOADS and _is_subscript(following):
            steps.append(Step(False, None))
            at += 2
        else:
            break
    return tuple(steps), at


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or (instruction.opname, instruction.argrepr) == ("BINARY_OP", "[]")


def _constants_before_call(instructions: list[dis.Instruction], at: int, earlier: int) -> tuple[Any, ...] | None:
    """The constants at a place, if they are followed by a call that takes them and so many earlier arguments."""
    end = at
    while end < len(instructions) and instructions[end].opname in _CONSTANT_LOADS:
        end += 1
    if end == len(instructions) or (instructions[end].opname, instructions[end].arg) != ("CALL", end - at + earlier):
        return None
    return tuple(each.argval for each in instructions[at:end])


def _use(callee: Any, instructions: list[dis.Instruction], at: int) -> Use:
    if _constants_before_call(instructions, at, 1) is None:
        return Use.ANY
    return Use.LENGTH if callee == "len" else Use.SHARED if callee in _SHARING else Use.ANY


def _is_counting(instructions: list[dis.Instruction], at: int) -> bool:
    """Whether the value is loaded only for `+= constant`, from which nothing reaches the pipeline."""
    following = instructions[at : at + 2]
    return len(following) == 2 and following[0].opname in _CONSTANT_LOADS and following[1].argrepr == "+="


def _strings_in(constants: Any) -> list[str]:
    nested = [_strings_in(each) for each in constants if isinstance(each, tuple | frozenset)]
    own = [part for each in constants if isinstance(each, str) for part in each.split(".") if part.isidentifier()]
    return [*own, *(each for strings in nested for each in strings)]
