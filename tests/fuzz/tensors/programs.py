"""Draws a program, and writes it as a function for hl.jit."""

import contextlib
import math

import numpy as np

from . import pointwise, reductions, scans, scatters, views, windows
from .graph import Graph, Unsuitable, draw_shape

OPERATIONS = {  # with their weights
    pointwise.recast: 2,
    pointwise.unary: 2,
    pointwise.binary: 5,
    views.permute: 3,
    views.resample: 3,
    views.crop: 3,
    views.reshape: 2,
    views.concatenate: 1,
    views.gather: 1,
    views.patch: 1,
    reductions.reduce: 4,
    reductions.siblings: 2,
    reductions.accumulate: 4,
    reductions.together: 2,
    reductions.arg_best: 3,
    reductions.contest: 3,
    reductions.softmax: 2,
    reductions.variance: 3,
    reductions.contract: 1,
    scans.scan: 5,
    scans.scan_together: 1,
    scans.running_best: 1,
    scans.recursive_filter: 3,
    scans.gated: 2,
    windows.stencil: 2,
    windows.window: 4,
    scatters.scatter: 5,
}


class Program(Graph):
    def __init__(self, seed, elements, nudge=None):
        super().__init__(seed, elements, nudge)
        rng, self.operations = self.rng, []
        self.input(draw_shape(rng, elements))
        count = rng.choice([1, 1, 2, 2, 3, 4])
        while len(self.operations) < count:
            operands = self.operands()
            (operation,) = rng.choices(list(OPERATIONS), OPERATIONS.values())
            self._attempt(operation, rng.choice([operands[-1]] * 3 + [rng.choice(operands)]))
        read = {operand for tensor in self.tensors if not tensor.is_sibling for operand in tensor.operands}
        self.outputs = [each for each in self.tensors if each.lines and (each not in read or rng.random() < 0.1)]

    def _attempt(self, operation, operand):
        tensors, inputs = list(self.tensors), list(self.inputs)
        with contextlib.suppress(Unsuitable), np.errstate(all="ignore"):
            operation(self, operand)
            if len(self.tensors) > len(tensors):
                return self.operations.append(operation)
        self.tensors, self.inputs = tensors, inputs

    def source(self, outputs, last_lines=()):
        """A function of all the inputs."""
        body = [line for tensor in self.needed_by(outputs) for line in tensor.lines]
        results = ", ".join(tensor.name for tensor in outputs)
        lines = ["v0, v1, v2, v3, v4 = hl.vars('v0 v1 v2 v3 v4')", *body, *last_lines, f"return [{results}]"]
        return f"def program({', '.join(a.name for a in self.inputs)}):\n" + "".join(f"    {line}\n" for line in lines)

    def schedule_for_larger_arrays(self, rng, outputs, target):
        """Some rewrites pay only on arrays too large to check quickly, but must be right at any size."""
        growth = {length: 1 for tensor in self.tensors for length in tensor.shape}
        for length in rng.choices(self.inputs[0].shape, k=2):
            growth[length] *= max(1, int((4e7 / self.inputs[0].values.size) ** 0.5))
        lines = []
        for tensor in [*self.inputs, *outputs]:
            extents = [length * growth[length] for length in tensor.shape]
            extents = extents if math.prod(extents) < 2**30 else tensor.shape
            estimates = list(zip(tensor.mins or [0] * tensor.rank, extents, strict=True))
            lines.append(f"{tensor.name}.set_estimates({estimates[::-1]})")
        picks, names = [rng.choice((0, 0, rng.randrange(24))) for _ in range(8)], [tensor.name for tensor in outputs]
        choices = f"{picks}, {[rng.randrange(12) for _ in range(rng.randrange(4))]}"
        return [*lines, f"hl.Pipeline([{', '.join(names)}])._apply_auto_schedule(hl.Target({target!r}), (), {choices})"]
