"""Calls a fused program several times, and compares all that can be seen of each call with NumPy's."""

import contextlib
import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

import devices
import halgo as hl

from ..arrays import device_named, raise_standin_problems
from ..verdicts import FAULT, FalseRefusal, WrongResult
from .inputs import MOST_ELEMENTS, Call
from .programs import ERRORS, Program, quietly

CALLS = 6


class Outcome(NamedTuple):
    """What NumPy does in a call."""

    results: dict
    scales: dict
    arguments: dict
    error: type | None = None
    line_count: int = 0  # up to the one that raises
    is_too_large: bool = False


def magnitude(array):
    return np.nan_to_num(np.abs(np.asarray(array, float)), nan=0, posinf=0)


def compare(name, got, want, scale=None):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        raise WrongResult(f"another type or shape: {name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}")
    with quietly():
        is_right = (got == want) | (got != got) & (want != want)
        if scale is not None and want.dtype.kind == "f":
            limits = np.finfo(want.dtype)
            is_right |= np.abs(np.asarray(got, float) - want) <= scale * float(limits.eps) + float(limits.tiny)
            is_right |= np.asarray(scale) > float(limits.max)  # some order of the terms may overflow
    if not np.all(is_right):
        at = tuple(map(int, np.argwhere(~is_right)[0]))
        raise WrongResult(f"other values: {name}{list(at)} is {got[at]}, not {want[at]}")


def _defined(source):
    exec(source, names := {"np": np})
    return names["program"]


@contextlib.contextmanager
def _no_refusal(device):
    try:
        yield
    except hl.HalideError as error:
        if FAULT.search(str(error)):
            raise
        raise FalseRefusal(str(error).partition(": ")[2] or str(error)) from error
    finally:
        raise_standin_problems(device)


def _is_served(fused, *args):
    values = fused.bind(args, {}).values
    return any(trace.serves(values) for trace in fused.traces())


@dataclass(frozen=True)
class NumpyCase:
    seed: int
    device: str = "cpu"
    interpret: bool = False
    dropped: frozenset = frozenset()  # the numbers of lines
    calls: tuple = tuple(range(CALLS))

    def __getstate__(self):
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @functools.cached_property
    def _whole(self):
        return Program(self.seed)

    @functools.cached_property
    def lines(self):
        kept, lost = [], set()
        for number, line in enumerate(self._whole.lines):
            if number in self.dropped or line.reads & lost:
                lost.add(line.name)
            else:
                kept.append(line)
        return kept

    @functools.cached_property
    def names(self):
        """Of the parameters that are used."""
        return [p.name for p in self._whole.parameters if p.name == "a" or any(p.name in x.reads for x in self.lines)]

    @functools.cached_property
    def outputs(self):
        """What nothing else reads, and what an assignment may have changed."""
        read = {name for line in self.lines if line.name for name in line.reads}
        changed = {name for line in self.lines if not line.name for name in line.reads}
        return [line.name for line in self.lines if line.name and (line.name not in read or line.name in changed)]

    def source(self, line_count=None):
        body = [line.text for line in self.lines[:line_count]]
        body.append(f"return [{', '.join(self.outputs * (line_count is None))}]")
        return f"def program({', '.join(self.names)}):\n" + "".join(f"    {line}\n" for line in body)

    def program(self):
        calls = "".join(f"# Call {number}: {self.call(number)}\n" for number in self.calls)
        imports = f"import numpy as np\n\nfrom {__name__} import NumpyCase\n"
        return f"{calls}{imports}\n\n{self.source()}\n\n{self!r}.check()\n"

    def builds(self):
        return True

    def simpler(self):
        for number in self.calls if len(self.calls) > 1 else ():
            yield replace(self, calls=(number,))
        for number in self.calls[1:] if len(self.calls) > 2 else ():
            yield replace(self, calls=(self.calls[0], number))
        for number, line in reversed(list(enumerate(self._whole.lines))):
            if line in self.lines and len(self.lines) > 1:
                yield replace(self, dropped=self.dropped | {number})

    @functools.cached_property
    def call(self):
        return functools.cache(functools.partial(Call, self._whole.parameters, self.seed))

    @functools.cached_property
    def expected(self):
        return functools.cache(self._in_numpy)

    def _in_numpy(self, number):
        arguments, arenas = self.call(number).place(devices.HOST)
        variables, scales = {"np": np, "magnitude": magnitude, **arguments}, {}
        with quietly():
            for count, line in enumerate(self.lines, 1):
                try:
                    exec(line.text, variables)
                except ERRORS as error:
                    return Outcome({}, {}, {}, tuple(kind for kind in ERRORS if isinstance(error, kind)), count)
                if np.size(variables.get(line.name)) > 10 * MOST_ELEMENTS:
                    return Outcome({}, {}, {}, is_too_large=True)
                if line.scale:
                    scales[line.name] = eval(line.scale, {**variables, "result": variables[line.name]})
        results = {name: variables[name] for name in self.outputs}
        return Outcome(results, scales, self.call(number).afterwards(devices.HOST, arenas))

    def place(self, number, device):
        arguments, arenas = self.call(number).place(device)
        return [arguments[name] for name in self.names], arenas

    def compare(self, number, device, results, arenas):
        want, where = self.expected(number), f"in call {number},"
        for (name, theirs), ours in zip(want.results.items(), results, strict=True):
            if device is devices.HOST and type(ours) is not type(theirs):
                raise WrongResult(f"another class: {where} {name} is a {type(ours)}, not a {type(theirs)}")
            compare(f"{where} {name}", device.numpy(ours), np.asarray(theirs), want.scales.get(name))
        for name, ours in self.call(number).afterwards(device, arenas).items():
            compare(f"{where} the argument {name}", ours, want.arguments[name])

    def _run(self, fused, arguments):
        if not self.interpret:
            return fused(*arguments)
        from support.interpreted import call_interpreted  # late, since a driver is chosen before halgo's library loads

        return call_interpreted(fused, *arguments)

    def _expect_error(self, number, device, fused):
        """An error that depends on data comes after any that a later line's shapes cause, so those may be left out."""
        want = self.expected(number)
        for function in fused, hl.fuse(_defined(self.source(want.line_count))):
            try:
                self._run(function, self.place(number, device)[0])
            except want.error:
                return
            except (*ERRORS, hl.HalideError) as error:
                found = error
            else:
                raise WrongResult(f"no error: call {number} must raise {want.error[0].__name__}")
        raise WrongResult(f"{type(found).__name__} for {want.error[0].__name__}: in call {number}, {found}")

    def check(self, device=None):
        """Compiling is slow, so most compiled cases make only those later calls that the guards admit."""
        device, fused = device or device_named(self.device), hl.fuse(_defined(self.source()))
        most_traces = CALLS if self.interpret else 1 + (self.seed % 4 == 0)
        with _no_refusal(device), quietly():
            for number in self.calls * (1 if self.interpret else 2):  # a call takes the route that an earlier one left
                arguments, arenas = self.place(number, device)
                if len(fused.traces()) >= most_traces and not _is_served(fused, *arguments):
                    continue
                if self.expected(number).error:
                    self._expect_error(number, device, fused)
                elif not self.expected(number).is_too_large:
                    self.compare(number, device, self._run(fused, arguments), arenas)
