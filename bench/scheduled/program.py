"""What a program is made of. Each is built by a function that takes the module, `halgo` or `halide`."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

Expr = Func = Var = Any  # of whichever module is passed


@dataclass
class Program:
    arguments: list[tuple[Any, Any]]  # each parameter, with its array or number
    output: Func
    result: np.ndarray  # to write the output to
    tolerance: float = 0  # the largest difference between the two compilers' results


def variables(hl: ModuleType, names: str) -> list[Var]:
    return [hl.Var(name) for name in names.split()]


def lanes(hl: ModuleType, element: Any) -> int:
    return int(hl.get_jit_target_from_environment().natural_vector_size(element))


def func(hl: ModuleType, name: str, args: tuple[Var, ...], value: Expr) -> Func:
    f = hl.Func(name)
    f[args] = value
    return f


def noise(dtype: str, limit: float, *shape: int) -> np.ndarray:
    """A ramp along the rows under some noise, since lookups at wholly random places are unlike a picture's."""
    ramp = np.linspace(0, 0.75, shape[-1], dtype="f")
    return ((np.random.default_rng(0).random(shape, "f") / 4 + ramp) * limit).astype(dtype)
