"""A case is a pipeline and the arrays to run it on. It prints as a program that checks it."""

import random
import re
from dataclasses import dataclass, replace

import numpy as np

import halgo

from .algorithms import Algorithm
from .arrays import Layout, device_named, raise_standin_problems
from .schedules import Schedule
from .shrinking import simpler_cases
from .values import INPUT_BOUND
from .verdicts import FAULT, Refused, WrongResult

EXTENTS = (0, 1, 1, 2, 3, 4, 5, 7, 8, 8, 11, 13, 16, 16, 17, 23, 31, 32, 37, 64)
INEXACT = re.compile(r"hl\.(exp|log|sqrt|pow|sin|cos|tanh|atan|erf|lerp)\(|1 / \(hl.abs")
OUT_OF_RESOURCES = re.compile(r"shared memory|local memory|each thread")  # which the generator does not model
MOST_REFUSED = 0.12  # of any run's cases; about 0.04 are


class _Names(dict):
    """Declares Vars, RVars and Funcs when a case first mentions them."""

    def __missing__(self, name):
        for pattern, kind in ((r"[xyc]|v\d+", "Var"), (r"rv\d+", "RVar"), (r"f\d+", "Func")):
            if re.fullmatch(pattern, name):
                return self.setdefault(name, getattr(self["hl"], kind)(name))
        raise KeyError(name)


def _dtype(type):
    if type.bits() == 64 and not type.is_float():
        return np.dtype(np.longlong if type.is_int() else np.ulonglong)  # Halide refuses unsigned long
    return np.dtype(f"{'f' if type.is_float() else 'i' if type.is_int() else 'u'}{type.bytes()}")


def _noise(rng, dtype, shape):
    if dtype.kind == "f" or dtype in (np.int32, np.int64):
        return rng.integers(-INPUT_BOUND, INPUT_BOUND, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True).view(dtype)


def _buffer(hl, array, region):
    buffer = hl.Buffer(array)
    buffer.set_min([low for low, _ in region])
    return buffer


def _shape(region):
    return tuple(extent for _, extent in reversed(region))


@dataclass(frozen=True)
class Case:
    algorithm: tuple[str, ...]
    schedule: tuple[str, ...]  # none leaves it to the automatic scheduler
    outputs: tuple[str, ...]
    region: tuple[tuple[int, int], ...]  # the outputs' minimum and extent in each dimension
    seed: int  # of the data and the layouts
    device: str = "cpu"
    awkward_layouts: bool = False
    may_be_refused: bool = False

    def program(self):
        fields = []
        for name, setting in vars(self).items():
            lines = "".join(f"        {line!r},\n" for line in setting) if name in ("algorithm", "schedule") else ""
            fields.append(f"    {name}=(\n{lines}    ),\n" if lines else f"    {name}={setting!r},\n")
        return f"from fuzz.cases import Case\n\ncase = Case(\n{''.join(fields)})\ncase.check()\n"

    @property
    def is_halide(self):
        """Whether Halide has all that the algorithm uses."""
        return not any("while_loop" in line for line in self.algorithm)

    def build(self, hl=halgo):
        """Returns the pipeline, and all the case's objects by name."""
        names = _Names(hl=hl, Tail=hl.TailStrategy)
        exec("\n".join(self.algorithm + self.schedule), names)
        return hl.Pipeline([names[name] for name in self.outputs]), names

    def builds(self):
        device_named(self.device)  # chooses the driver before halgo loads
        try:
            self.build()
        except Exception:
            return False
        return True

    def simpler(self):
        return simpler_cases(self)

    def _blank_outputs(self, hl, names):
        dtypes = [_dtype(type) for name in self.outputs for type in names[name].types()]
        return [np.zeros(_shape(self.region), dtype) for dtype in dtypes]

    def _inputs(self, rng):
        """Maps each image's name to its region and contents. One with no boundary condition has just what is needed."""
        pipeline, names = self.build()
        names["p"].set(self.seed % 8)
        images = [name for name in names if re.fullmatch(r"in\d+", name)]
        regions = {}
        for name in images:
            regions[name] = [
                (int(rng.integers(-2, 3)), int(rng.choice(EXTENTS[1:]))) for _ in range(names[name].dimensions())
            ]
            if name.replace("in", "edged") in names:
                names[name].set(
                    _buffer(halgo, np.zeros(_shape(regions[name]), _dtype(names[name].type())), regions[name])
                )
        pipeline.infer_input_bounds([_buffer(halgo, a, self.region) for a in self._blank_outputs(halgo, names)])
        for name in images:
            if (buffer := names[name].get()) is not None and buffer.defined():
                regions[name] = [(buffer.dim(i).min(), buffer.dim(i).extent()) for i in range(buffer.dimensions())]
        return {
            name: (regions[name], _noise(rng, _dtype(names[name].type()), _shape(regions[name]))) for name in images
        }

    def _evaluate(self, hl, inputs, run):
        """Runs the bare algorithm on dense host arrays.

        It may read values that do not matter, and that compiled code does without. So each input with no boundary
        condition is given surroundings, which change the result if they do matter.
        """
        lines = (re.sub(r"\b(in\d+)\[", r"hl.BoundaryConditions.repeat_edge(\1)[", line) for line in self.algorithm)
        pipeline, names = replace(self, algorithm=tuple(lines), schedule=()).build(hl)
        names["p"].set(self.seed % 8)
        buffers = []
        for name, (region, values) in inputs.items():
            if name.replace("in", "edged") not in names:
                region = [(low - 1, extent + 2) for low, extent in region]
                values = np.pad(values, 1, constant_values=77)
            buffers.append(_buffer(hl, values, region))
            names[name].set(buffers[-1])
        outputs = self._blank_outputs(hl, names)
        run(pipeline, names, [_buffer(hl, array, self.region) for array in outputs])
        return outputs

    def _run_compiled(self, rng, inputs, device, target):
        pipeline, names = self.build()
        arguments, results = [], []
        for region, values in inputs.values():
            layout = Layout(rng, values.shape, self.awkward_layouts)
            arena = layout.arena(values.dtype)
            layout.view(arena)[...] = values
            arguments.append(_buffer(halgo, layout.view(device.array(arena)), region))
        for blank in self._blank_outputs(halgo, names):
            layout = Layout(rng, blank.shape, self.awkward_layouts)
            arena = device.array(layout.arena(blank.dtype))
            arguments.append(_buffer(halgo, layout.view(arena), self.region))
            results.append((layout, arena))
        parameters = [names["p"], *(names[name] for name in inputs)]
        pipeline.compile_to_callable(parameters, *([halgo.Target(target)] if target else []))(self.seed % 8, *arguments)
        return [(layout, device.numpy(arena)) for layout, arena in results]

    def _compare(self, what, got, want):
        tolerance = 1e-5 if want.dtype == np.float32 and any(map(INEXACT.search, self.algorithm)) else 0
        wrong = ~np.isclose(got, want, rtol=tolerance, atol=0) if tolerance else got != want
        if wrong.any():
            first = tuple(np.argwhere(wrong)[0].tolist())
            raise WrongResult(
                f"{what}: {wrong.sum()} of {wrong.size}, first at {first}: {got[first]}, not {want[first]}"
            )

    def check(self, device=None, target="", against_halide=False):
        """Raises unless compiled code, and perhaps Halide, gives what the interpreter gives."""
        device, rng = device or device_named(self.device), np.random.default_rng(self.seed)
        try:
            inputs = self._inputs(rng)
            results = self._run_compiled(rng, inputs, device, target)
        except halgo.HalideError as error:
            lacks_resources = self.device == "cuda" and self.schedule and OUT_OF_RESOURCES.search(str(error))
            if (self.may_be_refused or lacks_resources) and not FAULT.search(str(error)):
                raise Refused(str(error)) from error
            raise
        finally:
            raise_standin_problems(device)
        from halgo._language.oracle import interpret  # late, since the driver is chosen before halgo's library loads

        wanted = self._evaluate(halgo, inputs, lambda pipeline, _, outputs: interpret(pipeline, outputs))
        for (layout, arena), want in zip(results, wanted, strict=True):
            self._compare("elements differ from the interpreter's", layout.guarded(arena), want)
        if against_halide and self.is_halide and all(extent for _, extent in self.region):
            import halide

            for got, want in zip(self._evaluate(halide, inputs, _run_halide), wanted, strict=True):
                self._compare("elements of Halide's differ from the interpreter's", got, want)


def _run_halide(pipeline, names, outputs):
    for name, func in names.items():
        if re.fullmatch(r"f\d+", name):
            func.compute_root()
    pipeline.realize(outputs)


def _automatic_schedule(rng, outputs, rank, device):
    """The scheduler's strategies for large arrays, and its runners-up, which must be right at any size."""
    estimates = [(0, rng.choice(sizes)) for sizes in [(100, 4096, 100000), (40, 2048), (3, 8, 64)][:rank]]
    picks = [rng.choice((0, 0, rng.randrange(24))) for _ in range(8)]
    alternatives = [rng.randrange(12) for _ in range(rng.randrange(4))]
    target = "host-cuda" if device == "cuda" else "host"
    return (
        *(f"{name}.set_estimates({estimates})" for name in outputs),
        f"hl.Pipeline([{', '.join(outputs)}])._apply_auto_schedule(hl.Target({target!r}), (), {picks}, {alternatives})",
    )


def too_many_refused(refused, checked):
    """A compiler that refused every hard case would otherwise pass. One case is spared, for the sake of short runs."""
    return refused > max(1, MOST_REFUSED * checked)


def generate(seed, device):
    """One seed gives the same algorithm on both devices. Of six cases, two are scheduled automatically."""
    rng = random.Random(seed)
    algorithm = Algorithm(rng)
    extents = [rng.choice(EXTENTS[: (None, -3, 8)[dimension]]) for dimension in range(algorithm.rank)]
    case = Case(
        algorithm=tuple(algorithm.lines),
        schedule=(),
        outputs=tuple(func.name for func in algorithm.funcs if func.is_output),
        region=tuple((rng.choice([0, 0, 0, -5, 3, 17]), extent) for extent in extents),
        seed=seed,
        device=device,
        awkward_layouts=rng.random() < 0.6,
    )
    if seed % 6 == 0:
        return case
    if seed % 6 == 3:
        return replace(case, schedule=_automatic_schedule(rng, case.outputs, algorithm.rank, device))
    schedule = Schedule(rng, algorithm, on_gpu=device == "cuda")
    return replace(case, schedule=tuple(schedule.lines), may_be_refused=schedule.may_be_refused)
