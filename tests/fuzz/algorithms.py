"""Random algorithms, as lines of Python and a graph that says what a schedule may do with them."""

from dataclasses import dataclass, field

from .values import (
    ARRAY_TYPES,
    I32,
    INPUT_BOUND,
    TYPES,
    Value,
    condition,
    constant,
    convert,
    expression,
    inexact,
    value,
)

VARS = ("x", "y", "c")
BOUNDARIES = ("repeat_edge", "repeat_image", "mirror_image", "mirror_interior", "constant_exterior")
COORDINATE_BOUND = 2**20


@dataclass(eq=False)
class Definition:
    pure: list[str]
    rvars: list[str] = field(default_factory=list)
    iterations: int = 1  # at most, of the rvars
    commutes: bool = False
    has_inline_reduction: bool = False  # which is a Func of its own
    reads: list["Func"] = field(default_factory=list)  # once for each access


@dataclass(eq=False)
class Func:
    name: str
    args: list[str]
    elements: list[Value]  # of which only the type and the bound matter
    definitions: list[Definition] = field(default_factory=list)  # none for an input
    is_output: bool = False


class Algorithm:
    def __init__(self, rng):
        self.rng, self.lines, self.funcs, self.domains = rng, [], [], 0
        self.rank = rng.choice([1, 2, 2, 2, 2, 3])
        self.lines.append('p = hl.Param(hl.Int(32), "p")')
        self.inputs = [self._input(index) for index in range(rng.choice([1, 1, 2]))]
        self.unread = list(self.inputs)
        for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 4])):
            self._stage(is_output=False)
        for _ in range(rng.choice([1, 1, 1, 1, 2])):
            self._stage(is_output=True)
        self.funcs = self._needed()

    def _needed(self):
        needed = []
        for func in reversed(self.funcs):
            if func.is_output or any(func in d.reads for user in needed for d in user.definitions):
                needed.insert(0, func)
        return needed

    def _input(self, index):
        rng, name = self.rng, f"in{index}"
        type, rank = rng.choice(ARRAY_TYPES), rng.choice([self.rank, self.rank, rng.randint(1, 3)])
        self.lines.append(f'{name} = hl.ImageParam({type.source}, {rank}, "{name}")')
        if rng.random() < 0.6:
            boundary = rng.choice(BOUNDARIES)
            exterior = f", {constant(rng, type)}" if boundary == "constant_exterior" else ""
            self.lines.append(f"edged{index} = hl.BoundaryConditions.{boundary}({name}{exterior})")
            name = f"edged{index}"
        return Func(name, list(VARS[:rank]), [value(name, type, INPUT_BOUND)])

    # ---- Reading

    def _index(self, var, definition, may_depend_on_data):
        rng, offset = self.rng, self.rng.randint(-3, 3)
        if definition.rvars and rng.random() < 0.6:
            rvar = rng.choice(definition.rvars)
            return rng.choice([rvar, f"{var} + {rvar}", f"{var} + {rvar}", f"2 * {var} - {rvar}"])
        if may_depend_on_data and rng.random() < 0.08:
            data = convert(self._read(definition, may_depend_on_data=False), I32)
            return rng.choice([f"hl.clamp({data}, -2, 9)", f"{var} + {data} % 4", f"hl.u8({data}) / 16"])
        other = rng.choice(definition.pure or [var])
        resampled = [f"2 * {var} + {offset}", f"({var} + {offset}) / 2", f"{var} / 3", f"{offset} - {var}"]
        unusual = [other, f"{var} + {other}", f"{var} % 5", f"hl.clamp({var}, 1, 6)", f"{var} + p", str(offset)]
        return rng.choice(rng.choices([[var], [f"{var} + {offset}"], resampled, unusual], [8, 8, 3, 2])[0])

    def _read(self, definition, source=None, may_depend_on_data=True):
        rng = self.rng
        readable = self.inputs + [func for func in self.funcs if not func.is_output]
        source = source or (self.unread.pop() if self.unread else rng.choice(readable + readable[-1:] * 2))
        definition.reads.append(source)
        stand_ins = definition.pure + definition.rvars
        vars = [var if var in definition.pure else rng.choice(stand_ins) for var in source.args]
        text = f"{source.name}[{', '.join(self._index(var, definition, may_depend_on_data) for var in vars)}]"
        which = rng.randrange(len(source.elements))
        element = source.elements[which]
        return Value(f"{text}[{which}]" if len(source.elements) > 1 else text, element.type, element.bound)

    def _expression(self, type, definition, reads):
        rng = self.rng
        operands = [self._read(definition) for _ in range(reads)]
        if reads > 1 and rng.random() < 0.6:  # a stencil
            operands.append(self._read(definition, definition.reads[0]))
        if not operands or rng.random() < 0.3:
            operands.append(
                Value(f"hl.i32({rng.choice([*definition.pure, *definition.rvars, 'p'])})", I32, COORDINATE_BOUND)
            )
        if definition.rvars and not any(rvar in operand.text for rvar in definition.rvars for operand in operands):
            operands.append(Value(f"hl.i32({definition.rvars[0]})", I32, 16))
        return expression(rng, type, operands)

    # ---- Defining

    def _domain(self, pure, longest, commutes, may_filter=True):
        """Starts an update over a new RDom."""
        rng, name = self.rng, f"r{self.domains}"
        self.domains += 1
        extents = [rng.randint(1, longest) for _ in range(rng.choice([1, 1, 2]))]
        ranges = [f"({rng.randint(-2, 2)}, {rng.choice([n, n, n, f'p % {n + 1}'])})" for n in extents]
        self.lines.append(f'{name} = hl.RDom([{", ".join(ranges)}], "{name}")')
        rvars = [f"{name}.{var}" for var in VARS[: len(extents)]]
        definition = Definition(list(pure), rvars, longest ** len(extents), commutes)
        if may_filter and rng.random() < 0.2:
            tests = [
                f"{rvars[0]} % 3 != 1",
                f"{rvars[0]} + {rvars[-1]} < 4",
                f"{rvars[0]} <= {(pure or ['p'])[0]}",
                "{} > 3",
                f"{rng.choice(rvars)} < hl.u8({{}}) % 5",
            ]
            test = rng.choice(tests)
            self.lines.append(
                f"{name}.where({test.format(convert(self._read(definition), I32)) if '{' in test else test})"
            )
        return definition

    def _term(self, element, definition):
        """Something that can be added to an element on every iteration."""
        room = (element.type.limit - element.bound) // definition.iterations
        term = convert(self._expression(element.type, definition, self.rng.choice([1, 1, 2])), element.type, room)
        return term, value("", element.type, element.bound + term.bound * definition.iterations)

    def _accumulate(self, func, site, previous, definition):
        terms, func.elements = zip(*(self._term(element, definition) for element in func.elements), strict=True)
        olds = [f"{previous}[{i}]" for i in range(len(terms))] if len(terms) > 1 else [previous]
        forms = ["{} + {}", "{} + {}", "hl.max({}, {})", "hl.min({}, {})"] + ["{1} - {0}"] * (not definition.commutes)
        self._define(
            func, site, [self.rng.choice(forms).format(*pair) for pair in zip(olds, terms, strict=True)], definition
        )

    def _define(self, func, site, values, definition):
        self.lines.append(f"{site} = {', '.join(map(str, values))}")
        func.definitions.append(definition)

    def _update(self, func):
        rng = self.rng
        kinds = ["reduction", "reduction", "pointwise"] + ["scan", "scatter", "slice"] * (not func.is_output)
        kind, axis = rng.choice(kinds), rng.choice(func.args)
        others = [var for var in func.args if var != axis]

        def at(index):
            return f"{func.name}[{', '.join(index if var == axis else var for var in func.args)}]"

        if kind == "reduction":
            self._accumulate(func, at(axis), at(axis), self._domain(func.args, 5, commutes=True))
        elif kind == "scan":
            definition = self._domain(others, 9, commutes=False)
            step, back = rng.choice([(definition.rvars[0], -1), (f"8 - {definition.rvars[0]}", 1)])
            self._accumulate(func, at(step), at(f"{step} + {back}"), definition)
        elif kind == "scatter":
            definition = self._domain(others, 9, commutes=True)
            key = convert(self._read(definition), I32) if rng.random() < 0.7 else f"{definition.rvars[0]} / 2"
            site = at(rng.choice([f"hl.clamp({key}, 0, 11)", f"{key} % 7"]))
            self._accumulate(func, site, site, definition)
        elif kind == "slice" and others:
            self._accumulate(func, at(str(rng.randint(0, 3))), at(str(rng.randint(-1, 4))), Definition(others))
        else:
            self._accumulate(func, at(axis), at(axis), Definition(list(func.args)))

    def _inline_reduction(self, type, pure):
        definition = self._domain(pure.pure, 3, commutes=True, may_filter=False)
        term, total = self._term(value("", type, 0), definition)
        pure.has_inline_reduction = True
        pure.reads += definition.reads * definition.iterations
        reduction = self.rng.choice(["sum", "sum", "maximum", "minimum"]) if not type.is_float and type.wraps else "sum"
        return value(f"hl.{reduction}({term})", type, total.bound)

    def _while_loop(self, pure, depth=0):
        """An int32 from a loop whose reads, and inner loops, depend on its state."""
        rng, s, k = self.rng, f"s{depth}", f"k{depth}"
        outer = [f"s{level} % 4" for level in range(depth)]
        inside = Definition(pure.pure, [*outer, f"{s} % 4", f"{k} % 3"])

        def small(definition):
            if definition is inside and depth < 2 and rng.random() < 0.2:
                return f"{self._while_loop(inside, depth + 1)} % 7"
            return f"{convert(self._read(definition), I32)} % 7"

        start, limit = small(pure), rng.choice(["3", "5", "p % 6", f"{pure.pure[0]} % 4"])
        test, step = f"{s} % 9 != {small(inside)}", f"({s} + {small(inside)} + {k}, {k} + 1)"
        pure.has_inline_reduction = True
        pure.reads += inside.reads * 5
        return f"hl.while_loop(lambda {s}, {k}: {test}, lambda {s}, {k}: {step}, ({start}, 0), {limit})[0]"

    def _stage(self, is_output):
        rng = self.rng
        args = list(VARS[: self.rank if is_output or rng.random() < 0.8 else rng.randint(1, 3)])
        types = [rng.choice(ARRAY_TYPES if is_output else TYPES) for _ in range(rng.choice([1, 1, 1, 1, 2]))]
        updates, pure = rng.choice([0, 0, 0, 0, 1, 1, 1, 2]), Definition(args)
        if updates:
            elements = [convert(self._expression(t, pure, rng.choice([0, 1])), t, t.limit // 16) for t in types]
        elif rng.random() < 0.1:
            elements = [self._inline_reduction(type, pure) for type in types]
        elif rng.random() < 0.08:
            elements = [convert(value(self._while_loop(pure), I32, 64), type) for type in types]
        else:
            elements = [self._expression(type, pure, rng.choice([1, 2, 2])) for type in types]
            if rng.random() < 0.1:
                test = condition(rng, Value("x", I32, COORDINATE_BOUND), constant(rng, I32))
                elements[0] = value(
                    f"hl.select({test}, {types[0].cast(elements[0])}, {types[0].cast(1)})",
                    types[0],
                    max(elements[0].bound, 1),
                )
            if is_output and rng.random() < 0.15:
                elements[0] = inexact(rng, elements[0])
        func = Func(f"f{len(self.funcs)}", args, elements, is_output=is_output)
        self._define(func, f"{func.name}[{', '.join(args)}]", elements, pure)
        for _ in range(updates):
            if all(e.type.wraps or e.bound + 81 <= e.type.limit for e in func.elements):
                self._update(func)
        self.funcs.append(func)
        if not is_output:
            self.unread.append(func)
