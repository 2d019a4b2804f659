"""What halgo must know of the libraries that own arrays: their streams, allocators and bookkeeping.

None is imported here. A framework is met only through one of its arrays, and so is loaded already.
"""

from __future__ import annotations

from functools import cache

from halgo._buffers.framework import Framework
from halgo._buffers.frameworks.cupy import CuPy
from halgo._buffers.frameworks.dlpack import Capsule, DLPack, Jax
from halgo._buffers.frameworks.interface import ArrayInterface
from halgo._buffers.frameworks.torch import Torch

__all__ = ["Framework", "framework_of"]

_BY_CLASS = {"torch._C.TensorBase": Torch, "cupy.ndarray": CuPy, "builtins.PyCapsule": Capsule}
_instances: dict[type[Framework], Framework] = {}  # C holds no references to them


def _instance(kind: type[Framework]) -> Framework:
    return _instances.get(kind) or _instances.setdefault(kind, kind())


@cache
def framework_of(array_type: type) -> Framework:
    """The Framework for a type of array other than NumPy's."""
    names = [f"{base.__module__}.{base.__name__}" for base in array_type.__mro__]
    for name in names:
        if name in _BY_CLASS:
            return _instance(_BY_CLASS[name])
    if hasattr(array_type, "__dlpack__"):
        return _instance(Jax if names[0].startswith("jax") else DLPack)
    return _instance(ArrayInterface)
