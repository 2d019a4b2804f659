"""Checks a program's results against NumPy's, or its gradients against NumPy's finite differences."""

import contextlib
import functools
import random
import re
from dataclasses import dataclass, replace

import numpy as np

import halgo as hl

from ..arrays import Layout, device_named, raise_standin_problems
from ..verdicts import FAULT, FalseRefusal, WrongResult
from .graph import call, cast, variables
from .programs import Program
from .reductions import variance

STEPS = (1e-6, 1e-8, 1e-4)  # the smaller passes fewer kinks, and the larger rounds less


@contextlib.contextmanager
def _no_refusal(device):
    try:
        yield
    except hl.HalideError as error:
        if FAULT.search(str(error)):
            raise
        raise FalseRefusal(str(error)) from error
    finally:
        raise_standin_problems(device)


def _function(source):
    exec(source, names := {"hl": hl})
    return names["program"]


def _placed(array, mins):
    if not mins or not any(mins):
        return array
    buffer = hl.Buffer(array)
    buffer.set_min(mins[::-1])
    return buffer


def _to_host(result):
    if isinstance(result, hl.Buffer):
        result.copy_to_host()
    return np.array(result)


@dataclass(frozen=True)
class TensorCase:
    seed: int
    device: str = "cpu"
    elements: int = 300_000  # at most, in the first input
    outputs: tuple[str, ...] = ()  # by default, what nothing else reads
    is_plain: bool = False  # dense inputs and whole, new outputs

    @functools.cached_property
    def graph(self):
        return Program(self.seed, self.elements)

    def __getstate__(self):
        return {name: setting for name, setting in vars(self).items() if name != "graph"}

    def _outputs(self):
        graph = self.graph
        chosen = [tensor for tensor in graph.tensors if tensor.name in self.outputs] or graph.outputs
        return [self._exportable(tensor) for tensor in chosen]

    def _exportable(self, a):
        if a.dtype != "bfloat16":
            return a
        name, own = f"{a.name}w", variables(a.rank)
        lines = [f'{name} = hl.Func("{name}")', f"{call(name, own)} = {cast('float32', a.at())}"]
        if not any(tensor.name == name for tensor in self.graph.tensors):
            self.graph.tensors.append(replace(a, name=name, dtype="float32", operands=[a], lines=lines))
        return next(tensor for tensor in self.graph.tensors if tensor.name == name)

    def source(self):
        graph, outputs, schedule = self.graph, self._outputs(), []
        # A variance shares its mean's sweep only if the values pass the size of a cache.
        if self.seed % (2 if variance in graph.operations else 4) == 1 and not graph.has_fixed_sizes:
            target = "host-cuda" if self.device == "cuda" else "host"
            schedule = graph.schedule_for_larger_arrays(random.Random(self.seed), outputs, target)
        return graph.source(outputs, schedule)

    def program(self):
        inputs = [f"{a.name}: {a.dtype}{list(a.shape)}{f' from {a.mins}' * bool(a.mins)}" for a in self.graph.inputs]
        comment = "".join(f"# {line}\n" for line in [*inputs, *self.source().splitlines()])
        return f"{comment}from {__name__} import {type(self).__name__}\n\n{self!r}.check()\n"

    def builds(self):
        return True

    def simpler(self):
        """The boldest changes come first."""
        outputs = self._outputs()
        for tensor in self.graph.needed_by(outputs):
            if tensor.lines and [tensor] != outputs:
                yield replace(self, outputs=(tensor.name,))
        if not self.is_plain:
            yield replace(self, is_plain=True)

    def _argument(self, rng, device, a):
        values = a.values.astype(a.dtype)
        if a.repeats_along is not None and not self.is_plain:
            repeated = np.broadcast_to(values.take([0], a.repeats_along), a.shape)
            return _placed(device.array(repeated) if device.name == "cuda" else repeated, a.mins)
        if self.is_plain or not a.rank or rng.random() < 0.5:
            return _placed(device.array(np.array(values, order="C")), a.mins)
        layout = Layout(rng, a.shape, awkward=True, most_elements=4 * self.elements)
        arena = layout.arena(values.dtype)
        layout.view(arena)[...] = values
        return _placed(layout.view(device.array(arena)), a.mins)

    def _may_be_cropped(self, tensor, outputs):
        """An output must hold all that its updates write, and all that other Funcs read of it."""
        sites = {line.split(" = ")[0] for line in tensor.lines if line.startswith(f"{tensor.name}[")}
        return len(sites) == 1 and not any(tensor in other.operands for other in self.graph.needed_by(outputs))

    def _into_crops(self, rng, device, function, arguments, outputs):
        """Has parts of the outputs written to awkward places, between guard bytes."""
        crops, layouts, arenas, out = [], [], [], []
        for tensor in outputs:
            is_whole = rng.random() < 0.3 or not self._may_be_cropped(tensor, outputs)
            ends = [(0, n) if is_whole else sorted(map(int, rng.choice(n + 1, 2, replace=False))) for n in tensor.shape]
            crops.append(tuple(slice(*pair) for pair in ends))
            layouts.append(Layout(rng, [high - low for low, high in ends], True, most_elements=4 * self.elements))
            arenas.append(device.array(layouts[-1].arena(tensor.dtype)))
            out.append(_placed(layouts[-1].view(arenas[-1]), [low for low, _ in ends]))
        function(*arguments, out=tuple(out))
        return [layout.guarded(device.numpy(arena)) for layout, arena in zip(layouts, arenas, strict=True)], crops

    def check(self, device=None):
        device, rng, outputs = device or device_named(self.device), np.random.default_rng(self.seed), self._outputs()
        program, shapes = _function(self.source()), [tensor.shape for tensor in outputs]
        function = hl.jit(lambda *inputs: tuple(program(*inputs)), shape=lambda *_: shapes)
        arguments = [self._argument(rng, device, a) for a in self.graph.inputs]
        with _no_refusal(device):
            if self.is_plain or rng.random() < 0.6 or not all(shapes):
                results, crops = list(map(_to_host, function(*arguments))), [()] * len(outputs)
            else:
                results, crops = self._into_crops(rng, device, function, arguments, outputs)
        for got, tensor, crop in zip(results, outputs, crops, strict=True):
            compare(tensor.name, got, tensor.values[crop], None if tensor.is_exact else tensor.error[crop])


def compare(name, got, want, error):
    if got.shape != np.shape(want):
        raise WrongResult(f"another shape than NumPy's: {name} has {got.shape}, not {np.shape(want)}")
    with np.errstate(invalid="ignore"):
        right = (got == want) | ((got != got) & (want != want))
        if error is not None:
            right |= abs(got - want) <= 2 * error
    if not right.all():
        first = tuple(np.argwhere(~right)[0].tolist())
        within = "" if error is None else f" within {2 * error[first]:.2g}"
        raise WrongResult(
            f"elements differ from NumPy's: {np.sum(~right)} of {got.size} in {name}, "
            f"first at {first}: {got[first]}, not {want[first]}{within}"
        )


def _gradient(derivative, source):
    """halgo refuses a gradient that it finds to be zero. The comparison then checks that it is."""
    try:
        return derivative[source]
    except hl.HalideError as error:
        if not re.search("gradient is zero|does not read it", str(error)):
            raise
    zero = hl.Func()
    zero[tuple(hl.Var() for _ in range(source.dimensions()))] = hl.f64(0)
    return zero


@dataclass(frozen=True)
class GradientCase(TensorCase):
    """The slope of a weighted sum of one output, as all the inputs move along a random direction."""

    elements: int = 20_000

    @functools.cached_property
    def graph(self):
        return Program(self.seed, self.elements, nudge=0)

    def _outputs(self):
        return super()._outputs()[-1:]

    def source(self):
        return self.graph.source(self._outputs())

    def _slope(self, step, output, weights):
        moved = [Program(self.seed, self.elements, nudge) for nudge in (step, -step)]
        ahead, behind = (next(each.values for each in graph.tensors if each.name == output.name) for graph in moved)
        is_finite = np.isfinite(output.values)  # the maximum of no values is not
        return (np.subtract(ahead, behind, np.zeros(output.shape), where=is_finite) * weights).sum() / (2 * step)

    def check(self, device=None):
        device, rng, (output,) = device or device_named(self.device), np.random.default_rng(self.seed), self._outputs()
        graph, program, weights = self.graph, _function(self.source()), np.asarray(rng.standard_normal(output.shape))
        text = "\n".join(line for tensor in graph.needed_by([output]) for line in tensor.lines)
        varied = [i for i, a in enumerate(graph.inputs) if a.is_float and re.search(rf"\b{a.name}[\[,)]", text)]

        @hl.jit(shape=lambda *_: [graph.inputs[i].shape for i in varied])
        def backwards(adjoint, *inputs):
            derivative = hl.propagate_adjoints(program(*inputs)[0], adjoint)
            return tuple(_gradient(derivative, inputs[i]) for i in varied)

        with _no_refusal(device):
            results = backwards(device.array(weights), *(self._argument(rng, device, a) for a in graph.inputs))
            terms = [
                _to_host(got) * graph.directions[graph.inputs[i].name] for got, i in zip(results, varied, strict=True)
            ]
        got, size = sum(each.sum() for each in terms), np.sqrt(sum((each**2).sum() for each in terms))
        slopes = []
        for step in STEPS:
            slopes.append(float(self._slope(step, output, weights)))
            if abs(slopes[-1] - got) <= 1e-5 * (size + abs(got) + 0.1):
                return
        raise WrongResult(f"the slope differs from NumPy's: {got}, not one of {slopes}")
