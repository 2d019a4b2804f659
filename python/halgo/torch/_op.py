"""`op`: a `jit` function as a differentiable PyTorch operator."""

from __future__ import annotations

import functools
import types
import weakref
from typing import Any, Self

import torch
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import guard_scalar, statically_known_true

from halgo._functions.arguments import FLOAT, STATIC, Arguments
from halgo._functions.kinds import check_constant
from halgo._functions.traced import Traceable
from halgo._go.errors import HalideError
from halgo._go.pickles import decorated_name, reduced
from halgo.torch._overload import Form, Overload, kind_of, overloads

_operators: weakref.WeakValueDictionary[str, Operator] = weakref.WeakValueDictionary()

# Dynamo guards a graph on the module attributes that it read, so reading one here has it check an overload's guards.
_is_current = types.ModuleType("halgo.torch.is_current")


def _check_overload(name: str) -> bool:
    if name not in overloads:
        raise AttributeError(name)
    return overloads[name].traced.guards.hold()


vars(_is_current)["__getattr__"] = _check_overload


class Operator:
    """A function made by `op`. It registers one custom operator for each trace that it meets."""

    def __init__(self, function: Traceable) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._name = function, function.__name__
        self._key = str(id(self))  # Dynamo would make an integer symbolic
        _operators[self._key] = self

    # Dynamo traces this, so it holds nothing but plain Python.
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments, forms, passed = self._describe(args, kwargs)
        for value in passed:
            if isinstance(value, torch.Tensor) and forward_ad.unpack_dual(value).tangent is not None:
                raise HalideError(f"{self._name} has no forward-mode derivative; use backward, or torch.autograd.grad")
        if torch.compiler.is_compiling():
            layout = arguments.names, arguments.roles, arguments.keywords, arguments.nesting
            name, needs_tuple = _register(self._key, layout, forms, *arguments.values)  # objects go only one by one
            if not getattr(_is_current, name):  # only a value that is used gets a guard
                raise HalideError(f"Something that {self._name} reads changed while it was being compiled")
        else:
            overload = self._overload_for(arguments, forms)
            name, needs_tuple = overload.name, overload.needs_tuple
        result = getattr(torch.ops.halgo, name).default(*passed)
        return (result,) if needs_tuple else result

    def overload(self, /, *args: Any, **kwargs: Any) -> Any:
        """The member of `torch.ops.halgo` that a call would use. It takes the call's tensors and numbers, in order."""
        overload = self._overload_for(*self._describe(args, kwargs)[:2])
        overload.pin()
        return getattr(torch.ops.halgo, overload.name).default

    def _describe(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Arguments, tuple[Form, ...], list[Any]]:
        """The arguments with only their constants, the form of each, and the values that an overload takes."""
        arguments = self._function.bind(args, kwargs)
        constants, forms, passed = [], [], []
        for value, role in zip(arguments.values, arguments.roles, strict=True):
            form = _form_of(value, role)
            forms.append(form)
            constants.append(_concrete(value) if form[0] == "constant" else None)
            if form[0] != "constant":
                passed.append(torch.sym_float(value) if form[0] == "float" else value)
        described = Arguments(arguments.names, tuple(constants), arguments.roles, arguments.keywords, arguments.nesting)
        return described, tuple(forms), passed

    def _overload_for(self, arguments: Arguments, forms: tuple[Form, ...]) -> Overload:
        if not any(form[0] == "Tensor" for form in forms):
            raise HalideError(f"{self._name} needs a tensor among its arguments, to take the device from")
        kinds = []
        for name, value, role, form in zip(arguments.names, arguments.values, arguments.roles, forms, strict=True):
            if role != STATIC:
                check_constant(value, name)
            kinds.append(kind_of(form, value, name, self._name))
        traced = self._function.traced(arguments, tuple(kinds))
        overload: Overload | None = traced.derived.get(Overload)
        return overload or traced.derived.setdefault(Overload, Overload(traced, arguments, forms))

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        return decorated_name(self) or reduced(Operator, self._function)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<halgo.torch.op function {self._name}>"


def _form_of(value: Any, role: str) -> Form:
    if isinstance(value, torch.Tensor) and role != STATIC:
        return "Tensor", value.dtype, value.dim()
    if role == STATIC or not isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return ("constant",)
    if role == FLOAT or isinstance(value, (float, torch.SymFloat)):
        return ("float",)
    if isinstance(value, bool):
        return ("bool",)
    is_wide = statically_known_true(value >= 1 << 31) or statically_known_true(value < -(1 << 31))
    return "SymInt", is_wide


def _concrete(value: Any) -> Any:
    """Makes Dynamo specialize on a number that it would otherwise keep symbolic."""
    if type(value) is tuple:
        return tuple(_concrete(item) for item in value)
    if torch.compiler.is_compiling() and isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return guard_scalar(value)
    return value


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _register(key: str, layout: tuple[Any, ...], forms: tuple[Form, ...], *constants: Any) -> tuple[str, bool]:
    overload = _operators[key]._overload_for(Arguments(layout[0], constants, *layout[1:]), forms)
    overload.pin()
    return overload.name, overload.needs_tuple
