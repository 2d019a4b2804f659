"""Builds a program a line at a time, and runs each line in NumPy to learn the types and shapes that it gives."""

import contextlib
import random
import re
import warnings
from dataclasses import dataclass

import numpy as np

import devices

from .inputs import FLOATS, INTEGERS, MOST_ELEMENTS, Call, random_parameters
from .operations import OPERATIONS, Inexact, Statement, Unfit

ERRORS = OverflowError, ZeroDivisionError, IndexError, TypeError, ValueError


@contextlib.contextmanager
def quietly():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


@dataclass(frozen=True)
class Line:
    operation: str
    text: str
    name: str = ""  # that it defines
    scale: str = ""  # for a result that may be rounded otherwise: its error is at most this times epsilon

    @property
    def reads(self):
        return set(re.findall(r"(?<![\w.'])(?:[a-z]|v\d+)(?![\w'])", self.text)) - {self.name}


class Program:
    """Only values that have NumPy's very bits are computed with, so a bound is needed for one operation at a time."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.parameters, self.lines = random_parameters(rng), []
        self.variables = {"np": np, **Call(self.parameters, seed, 0).place(devices.HOST)[0]}
        self.arrays = [each.name for each in self.parameters if each.axes is not None and each.name != "i"]
        self.assigns = rng.random() < 0.45
        self.contiguous = set()  # whatever the arguments' strides are
        self.has_loose_zeros = False  # whose sign NumPy does not define
        length, may_fail = rng.randint(2, 7), rng.random() < 0.15
        with quietly():
            for _ in range(200):
                if len(self.lines) == length or not self._add(may_fail and len(self.lines) >= 1):
                    break

    def _add(self, may_fail):
        """False after a line that raises."""
        (operation,) = self.rng.choices(list(OPERATIONS), OPERATIONS.values())
        try:
            made = operation(self)
        except (Unfit, *ERRORS):
            return True
        name = "" if isinstance(made, Statement) else f"v{len(self.lines)}"
        text, scale = made if isinstance(made, Inexact) else (made, "")
        line = Line(operation.__name__, f"{name} = {text}" if name else text, name, scale)
        try:
            exec(line.text, self.variables)
        except ERRORS:
            self.lines += [line] * may_fail
            return not may_fail
        if name and (np.size(self[name]) > 4 * MOST_ELEMENTS or np.ndim(self[name]) > 5):
            return True
        self.lines.append(line)
        if name and not scale:
            self.arrays.append(name)
            if text.endswith(".copy()"):
                self.contiguous.add(name)
        return True

    def __getitem__(self, expression):
        return eval(expression, self.variables)

    def pick(self, *options):
        return self.rng.choice(options)

    def chance(self, share):
        return self.rng.random() < share

    def array(self, kinds="biuf", rank=0):
        """The name of one with at least that rank. Later ones are likelier."""
        names = [name for name in self.arrays if self[name].dtype.kind in kinds and self[name].ndim >= rank]
        if not names:
            raise Unfit
        return self.rng.choices(names, range(1, len(names) + 1))[0]

    def axis(self, array):
        rank = self[array].ndim
        return self.rng.randrange(-rank, rank) if rank and self.chance(0.98) else rank

    def axes(self, array):
        rank = self[array].ndim
        several = tuple(self.rng.sample(range(rank), self.rng.randint(0, rank)))
        return self.pick(None, several, *[self.axis(array)] * 3 * bool(rank))

    def size(self):
        array = self.array(rank=1)
        return self.pick(f"len({array})", f"{array}.shape[{self.rng.randrange(self[array].ndim)}]")

    def small(self):
        """An integer that suits a slice or a shift."""
        return self.pick(*map(str, (0, 1, 1, 2, 3, -1, -1, -2)), "t", "-t", f"{self.size()} // 2", f"{self.size()} - 2")

    def scalar(self):
        constants = repr(self.pick(*INTEGERS)), repr(self.pick(*FLOATS)), "True", "np.float32(1.5)", "np.int16(-3)"
        computed = "(s * t)", "(t // 2)", "(t % 3 - s)", "max(t, 2)", "float(t)", "int(s)", "abs(t)", self.size()
        return f"({self.pick(*constants, self.pick(*computed), self.pick(*computed), 's', 't', 't', 'u')})"

    def operand(self):
        return self.scalar() if self.chance(0.35) else self.array()

    def is_float(self, expression):
        return np.result_type(self[expression]).kind == "f"

    def castable(self, expression, dtype):
        """A float that an integer cannot hold converts to anything."""
        if np.dtype(dtype).kind in "iu" and self.is_float(expression):
            return f"np.clip(np.nan_to_num({expression}), {0 if np.dtype(dtype).kind == 'u' else -100}, 100)"
        return expression

    def summable(self, array):
        """The same if it holds integers, and else small whole numbers, whose sums are exact in any order."""
        if not self.is_float(array):
            return array
        self.has_loose_zeros = True
        return f"np.rint(np.clip({array}, -4, 4)){'.astype(np.float32)' * (self[array].itemsize == 2)}"

    def mask(self, array):
        return f"({array} {self.pick('>', '<=', '!=')} {self.pick('0', '1', 's', 't', self.array())})"
