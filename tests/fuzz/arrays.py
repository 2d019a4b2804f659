"""Where a case's arrays lie."""

import functools
import math

import numpy as np

import devices

from .verdicts import WrongResult

GUARD_BYTE = 0xA5


class Layout:
    """A view into a larger array, whose other elements guard it. Gaps stop at most_elements."""

    def __init__(self, rng, shape, awkward, most_elements=math.inf):
        self.order = rng.permutation(len(shape)) if awkward and rng.random() < 0.3 else np.arange(len(shape))
        self.arena_shape, self.slices = [int(shape[axis]) for axis in self.order], []
        for axis, extent in enumerate(list(self.arena_shape)):
            step, margin = (int(rng.choice([1, 1, 1, 1, 2, -1])), int(rng.choice([0, 1, 3, 16]))) if awkward else (1, 0)
            if math.prod(self.arena_shape) * (extent * abs(step) + 2 * margin + 1) > most_elements * max(extent, 1):
                step, margin = 1, 0
            span = extent * abs(step)
            self.arena_shape[axis] = span + 2 * margin + (step < 0)
            self.slices.append(slice(margin, margin + span, step) if step > 0 else slice(margin + span, margin, step))

    def arena(self, dtype):
        arena = np.empty(self.arena_shape, dtype)
        arena.view(np.uint8)[...] = GUARD_BYTE
        return arena

    def view(self, arena):
        return arena[tuple(self.slices)].transpose(*np.argsort(self.order))

    def guarded(self, arena):
        """Takes the view's values out of an arena, and raises if anything else was written."""
        values = self.view(arena).copy()
        self.view(arena)[...] = self.view(self.arena(arena.dtype))
        if (arena.view(np.uint8) != GUARD_BYTE).any():
            raise WrongResult("memory beside an output was written")
        return values


@functools.cache
def device_named(name):
    return devices.HOST if name == "cpu" else devices.choose_cuda()


def raise_standin_problems(device):
    if device.name == "cuda" and not device.is_real and (problems := device.driver.problems()):
        device.driver.reset()
        raise WrongResult(f"{problems[0].rpartition(': ')[2]}: {problems[0]}")
