"""Writes a recipe as a pipeline with no schedule."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import torch

import halgo as hl
from halgo import Expr
from halgo._calls.target import target_text
from halgo.torch._elementwise import RULES, add
from halgo.torch._folds import FOLDS
from halgo.torch._numbers import HALVES, TYPES, convert, held_type, like, literal, rounded
from halgo.torch._recipe import Constant, Load, Loops, OutputGroup, Recipe, Scalar, Step, loops_of


def compile_recipe(recipe: Recipe) -> hl.Callable:
    return _compile(recipe, target_text(None))


@functools.lru_cache(maxsize=1024)
def _compile(recipe: Recipe, target: str) -> hl.Callable:
    writer = Writer(recipe)
    # compile_to_callable would also lower it for typical host arrays, to check a schedule that it does not have.
    return hl.Callable._compile(writer.pipeline, list(writer.inputs.values()), target)


class _Point:
    """Where a definition is being evaluated, with the values that it has so far."""

    def __init__(self, coordinates: dict[int, hl.Var | hl.RVar]) -> None:
        self.coordinates = coordinates
        self.values: dict[int, Expr] = {}

    def __getitem__(self, loops: Loops | tuple[int | None, ...]) -> tuple[hl.Var | hl.RVar | int, ...]:
        return tuple(0 if loop is None else self.coordinates[loop] for loop in loops)


class _Stored(NamedTuple):
    func: hl.Func
    element: int
    loops: tuple[int | None, ...]
    is_accumulator: bool


class Writer:
    """Each output group is one Func, and so is each reduction. The rest is expressions."""

    def __init__(self, recipe: Recipe) -> None:
        self._values, self._loops = recipe.values, loops_of(recipe.values)
        self._var = functools.cache(lambda loop: hl.Var(f"i{loop}"))
        self._funcs: dict[int, _Stored] = {}
        self._lasting: set[int] = set()  # the values whose Funcs serve every output group
        self._row: Loops = ()
        self.inputs: dict[int, hl.ImageParam | hl.Param] = {}
        for number, value in enumerate(recipe.values):
            if isinstance(value, Load):
                self.inputs[number] = hl.ImageParam(TYPES[value.dtype], len(value.index), f"input{number}")
            elif isinstance(value, Scalar):
                self.inputs[number] = hl.Param(held_type(value.dtype), f"scalar{number}")
        steps = [value for value in recipe.values if isinstance(value, Step)]
        self._compared = {step.operands[0] for step in steps if step.operation.name in ("amax", "amin")}
        self.pipeline = hl.Pipeline([self._store(group, f"output{i}") for i, group in enumerate(recipe.output_groups)])

    def _point(self, loops: Loops) -> _Point:
        return _Point({loop: self._var(loop) for loop in loops})

    def _store(self, group: OutputGroup, name: str) -> hl.Func:
        func, point, self._row = hl.Func(name), self._point(group.loops), group.loops[:1]
        self._share_loops([number for number in self._needed(group.values) if self._step(number).reduced])
        self._prepare(group.values, point)
        func[point[group.loops]] = tuple(self._stored_value(number, point) for number in group.values)
        # A row's reductions fuse only with a sole consumer, so the next output group gets copies of its own.
        self._funcs = {number: self._funcs[number] for number in self._lasting}
        for element, (number, buffer) in enumerate(zip(group.values, func.output_buffers(), strict=True)):
            if number in group.broadcast:
                buffer.dim(0).set_stride(0)
            index = tuple(loop if loop in self._loops[number] else None for loop in group.loops)
            self._funcs[number] = _Stored(func, element, index, is_accumulator=False)
            self._lasting.add(number)
        return func

    def _stored_value(self, number: int, point: _Point) -> Expr:
        step = self._step(number)
        source = step.operands[0] or 0
        if step.operation.name == "copy" and step.dtype in HALVES and self._values[source].dtype == torch.float32:
            number = source  # the store rounds it anyway
        return hl.cast(TYPES[step.dtype], self._at(number, point))

    def _step(self, number: int) -> Step:
        step = self._values[number]
        assert isinstance(step, Step)
        return step

    def _needed(self, numbers: tuple[int | None, ...]) -> set[int]:
        """The steps that lead to some values, and have no Func yet."""
        found: set[int] = set()
        pending = list(numbers)
        while pending:
            number = pending.pop()
            if number is None or number in found or number in self._funcs:
                continue
            if isinstance(value := self._values[number], Step):
                found.add(number)
                pending += value.operands
        return found

    def _share_loops(self, numbers: list[int]) -> None:
        """Makes independent reductions over the same loops the elements of one Func, so that they share loads."""
        while numbers := sorted(set(numbers) - self._funcs.keys()):
            ready = [each for each in numbers if self._needed(self._step(each).operands).isdisjoint(numbers)]
            shapes = {each: (self._loops[each], self._step(each).reduced) for each in ready}
            self._reduce([each for each in ready if shapes[each] == shapes[ready[0]]])

    def _prepare(self, numbers: tuple[int | None, ...], point: _Point) -> None:
        """Evaluates operands first, so that a long chain needs no deep recursion."""
        for number in sorted(self._needed(numbers)):
            self._at(number, point)

    def _at(self, number: int, point: _Point) -> Expr:
        if number not in point.values:
            point.values[number] = self._evaluate(number, point)
        return point.values[number]

    def _evaluate(self, number: int, point: _Point) -> Expr:
        value = self._values[number]
        if isinstance(value, Constant):
            exact = literal(_parse(value.text))
            return exact if value.dtype is None else rounded(exact, value.dtype)
        if isinstance(value, Load | Scalar):
            source = self.inputs[number]
            index = value.index if isinstance(value, Load) else ()
            return hl.cast(
                held_type(value.dtype), source[point[index]] if isinstance(source, hl.ImageParam) else source
            )
        if number not in self._funcs:
            return self._apply(number, point)
        func, element, index, is_accumulator = self._funcs[number]
        stored = _element(func[point[index]], element)
        return self._finish(value, stored) if is_accumulator else hl.cast(held_type(value.dtype), stored)

    def _operand(self, step: Step, position: int, point: _Point, *, exact: bool = False) -> Expr:
        number, dtype = step.operands[position], step.operation.operand_dtypes[position]
        assert number is not None
        value, source = self._at(number, point), self._values[number].dtype
        if source == dtype:
            return rounded(value, dtype) if exact and not isinstance(self._values[number], Load) else value
        is_number = source is None or (not self._loops[number] and step.operation.name != "copy")
        if is_number and dtype in HALVES and not exact:
            return hl.f32(value)  # PyTorch keeps a scalar operand in the precision of the arithmetic
        return rounded(value, dtype) if source is None else convert(value, source, dtype)

    def _apply(self, number: int, point: _Point) -> Expr:
        step = self._step(number)
        name, options = step.operation.name, dict(step.operation.options)
        if name in FOLDS:  # over no loops
            only = self._operand(step, 0, point)
            return add(only, like(only, 0)) if name in ("sum", "mean") else only  # no sum is -0.0
        if name == "div" and step.dtype in HALVES and self._loops[step.operands[1] or 0] < self._loops[number]:
            name = "divide_by_reciprocal"  # which is then taken once, outside the loop
        rule = RULES[name]
        # Unlike the remainder, floor division does not round its divisor to 16 bits.
        exact = [rule.jumps and (name, i) != ("floor_divide", 1) for i in range(len(step.operands))]
        operands = [
            None if each is None else self._operand(step, i, point, exact=exact[i])
            for i, each in enumerate(step.operands)
        ]
        result = rule.formula(*operands, **options)
        # Fused with a later subtraction of its maximum, a product would leave its rounding error instead of 0.
        return hl.strict_float(result) if name == "mul" and number in self._compared else result

    def _extents(self, step: Step) -> list[Expr]:
        extents = []
        for loop, number in zip(step.reduced, step.extents, strict=True):
            if number is not None:
                extents.append(hl.i32(self._at(number, _Point({}))))
                continue
            for candidate, image in self.inputs.items():
                load = self._values[candidate]
                if isinstance(load, Load) and isinstance(image, hl.ImageParam) and loop in load.index:
                    extents.append(image.dim(load.index.index(loop)).extent())
                    break
        return extents

    def _reduce(self, numbers: list[int]) -> None:
        first, loops = self._step(numbers[0]), tuple(sorted(self._loops[numbers[0]]))
        func, point = hl.Func(f"{first.operation.name}{numbers[0]}"), self._point(loops)
        domain = hl.RDom([(0, extent) for extent in self._extents(first)], f"r{numbers[0]}")
        point.coordinates.update(zip(first.reduced, domain, strict=True))
        terms = []
        for step in map(self._step, numbers):
            self._prepare(step.operands, point)
            operand = self._operand(step, 0, point)
            is_long = step.is_long and step.dtype.is_floating_point and step.operation.name in ("sum", "mean")
            fold = FOLDS[step.operation.name]
            term = fold.term(hl.f64(operand) if is_long else operand)
            if self._loops[step.operands[0] or 0].isdisjoint(step.reduced):
                term = hl.select(domain[0] >= 0, term, fold.identity(term))  # an update loops only if it has an RVar
            terms.append((fold, term))
        site = point[loops]
        func[site] = tuple(fold.identity(term) for fold, term in terms)
        func[site] = tuple(fold.combine(_element(func[site], i), term) for i, (fold, term) in enumerate(terms))
        for element, number in enumerate(numbers):
            self._funcs[number] = _Stored(func, element, loops, is_accumulator=True)
            if first.reduced != self._row:
                self._lasting.add(number)

    def _finish(self, step: Step, total: Expr) -> Expr:
        if step.operation.name == "mean":
            total = total / math.prod(hl.cast(total.type(), extent) for extent in self._extents(step))
        return total != 0 if step.dtype == torch.bool else hl.cast(held_type(step.dtype), total)


def _element(values: hl.FuncRef, element: int) -> Expr:
    return Expr(values[element] if len(values) > 1 else values)


def _parse(text: str) -> int | float:
    if text in ("True", "False"):
        return text == "True"
    return int(text) if text.lstrip("-").isdigit() else float(text)
