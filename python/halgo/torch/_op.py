"""`op`: a `jit` function as a differentiable PyTorch operator."""

from __future__ import annotations

import functools
import inspect
import re
import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar, statically_known_true

from halgo._config import config
from halgo._derivative import Derivative
from halgo._element import element_of
from halgo._errors import HalideError
from halgo._expr import Expr, Range
from halgo._func import Func
from halgo._jit import JitFunction, call_flat, decorated_name
from halgo._kinds import classifier_of
from halgo._operators import cast
from halgo._param import ImageParam
from halgo._pipeline import Pipeline
from halgo._var import Var
from halgo.torch._numbers import TYPES

_NUMBERS = {"bool": False, "SymInt": 0, "float": 0.0}  # a sample of each type that schemas have for them
_ALL = Var("_")

Kind = tuple[Any, ...]
"""What an overload fixes of an argument: ("Tensor", dtype, rank), ("constant", value, type), or one of _NUMBERS."""
Signature = tuple[tuple[str, ...], tuple[Kind, ...], int]
"""The arguments' names and kinds, and how many at the end are passed by keyword."""

_operators: dict[str, Operator] = {}  # PyTorch never forgets an operator either


class Operator:
    """A function made by `op`. It registers one custom operator for each signature that it meets."""

    def __init__(self, function: JitFunction, *, is_gradient: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._is_gradient = function, is_gradient
        self._overloads: dict[Signature, _Overload] = {}
        self._key = str(id(self))  # Dynamo would make an integer symbolic
        _operators[self._key] = self

    # Dynamo traces this, so it holds nothing but plain Python.
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        operator, passed, needs_tuple = self._resolve(args, kwargs)
        result = operator(*passed)
        return (result,) if needs_tuple else result

    def overload(self, *args: Any, **kwargs: Any) -> Any:
        """The member of `torch.ops.halgo` that a call would use. It takes the call's tensors and numbers, in order."""
        return self._resolve(args, kwargs)[0]

    def _resolve(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, list[Any], bool]:
        function = self._function
        names, keywords = function._plain_names, 0
        if names is None or kwargs or len(args) != len(names):
            names, args, keywords = function._flatten(args, kwargs)
        kinds = tuple(_kind_of(value, name in function._static) for name, value in zip(names, args, strict=True))
        name, needs_tuple = _register(self._key, (names, kinds, keywords))
        passed = [value for value, kind in zip(args, kinds, strict=True) if kind[0] != "constant"]
        return getattr(torch.ops.halgo, name).default, passed, needs_tuple

    def __reduce__(self) -> str | tuple[Any, ...]:
        return decorated_name(self, self._function._function) or (Operator, (self._function,))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<halgo.torch.op function {self._function._name}>"


def _kind_of(value: Any, is_static: bool) -> Kind:
    if isinstance(value, torch.Tensor) and not is_static:
        return "Tensor", value.dtype, value.dim()
    if is_static or not isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return "constant", _concrete(value), type(value).__name__
    if isinstance(value, bool):
        return ("bool",)
    return ("SymInt",) if isinstance(value, (int, torch.SymInt)) else ("float",)


def _concrete(value: Any) -> Any:
    """Makes Dynamo specialize on a number that it would otherwise keep symbolic."""
    if type(value) is tuple:
        return tuple(_concrete(item) for item in value)
    if torch.compiler.is_compiling() and isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return guard_scalar(value)
    return value


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _register(key: str, signature: Signature) -> tuple[str, bool]:
    operator = _operators[key]
    try:
        overload = operator._overloads.get(signature)
    except TypeError as error:
        raise HalideError(
            f"An argument of {operator._function._name} is not a tensor, a number or a hashable constant ({error})"
        ) from None
    if overload is None:
        overload = operator._overloads.setdefault(signature, _Overload(operator, signature))
    return overload.name, overload.needs_tuple


class _Scalar(Expr):
    """A tensor with no dimensions. It serves as a number too, so that a function can learn its scalar arguments."""

    def __getitem__(self, index: tuple[()]) -> Expr:
        return self


class _Request(NamedTuple):
    """Which gradients a backward pass computes, and from what."""

    wanted: tuple[int, ...]  # positions among the arguments
    seeded: tuple[int, ...]  # positions among the outputs
    ties: tuple[tuple[bool, ...], ...]  # for each of those, the dimensions that are as long as the first tensor's


class _Overload:
    """The custom operator for one signature."""

    def __init__(self, operator: Operator, signature: Signature) -> None:
        self._function, self._is_gradient = operator._function, operator._is_gradient
        self._names, self._kinds, self._keywords = signature
        passed = [(name, kind) for name, kind in zip(self._names, self._kinds, strict=True) if kind[0] != "constant"]
        names, title = [name for name, _ in passed], self._function._name
        if not any(kind[0] == "Tensor" for _, kind in passed):
            raise HalideError(f"{title} needs a tensor among its arguments, to take the device from")

        self._forward = JitFunction(_named(self._define, title, names))
        kinds = [self._jit_kind(name, kind) for name, kind in passed]
        self._trace = self._forward._trace_for((config.auto_schedule, *kinds), names, kinds, 0)
        for captured in self._trace.captured:
            raise HalideError(
                f"{title} reads {captured.name()} from outside, which could change before the backward pass; "
                "make it an argument"
            )
        self._dtypes = [getattr(torch, dtype) for _, dtype, _ in self._trace.outputs]
        self.needs_tuple = self._trace.returns_tuple and len(self._dtypes) == 1
        define_gradients = _named(
            self._define_gradients, f"{title}_backward", ["_request", *names], rest=_identifier(f"d_{title}_")
        )
        gradients = JitFunction(define_gradients, shape=_shapes_of_gradients)
        self._backward = Operator(gradients, is_gradient=True)

        # PyTorch's caches know an operator by its name alone, so no other process may have used it.
        self.name = f"{_identifier(title).lstrip('_') or 'op'}_{uuid.uuid4().hex[:8]}"
        parameters = ", ".join(f"{kind[0]} {_identifier(name)}" for name, kind in passed)
        schema = f"({parameters}) -> ({', '.join(['Tensor'] * len(self._dtypes))})"
        self._definition = torch.library.custom_op(f"halgo::{self.name}", self._run, mutates_args=(), schema=schema)
        self._definition.register_fake(lambda *args: _packed(self._allocate(args)))
        self._definition.register_autograd(self._differentiate, setup_context=_save)

    def _jit_kind(self, name: str, kind: Kind) -> Any:
        if kind[0] != "Tensor":
            sample: Any = _NUMBERS[kind[0]]
            return classifier_of(sample.__class__)(sample, name)[0]
        if kind[1] not in TYPES:
            raise HalideError(f"The argument {name} of {self._function._name} is {kind[1]}, which halgo lacks")
        return element_of(TYPES[kind[1]]), kind[2]

    def _with_constants(self, passed: Sequence[Any]) -> list[Any]:
        values = iter(passed)
        return [kind[1] if kind[0] == "constant" else next(values) for kind in self._kinds]

    def _define(self, *passed: Any) -> Any:
        def presented(value: Any) -> Any:
            is_scalar = isinstance(value, ImageParam) and value.dimensions() == 0
            return _Scalar(value[()]) if is_scalar and not self._is_gradient else value

        args = self._with_constants([presented(value) for value in passed])
        return call_flat(self._function._function, self._names, args, self._keywords)

    def _allocate(self, passed: Sequence[Any]) -> list[torch.Tensor]:
        tensors = [value for value in passed if isinstance(value, torch.Tensor)]
        devices = {tensor.device for tensor in tensors if tensor.dim() > 0 or not tensor.is_cpu} or {tensors[0].device}
        if len(devices) > 1:
            found = " and ".join(sorted(map(str, devices)))
            raise HalideError(f"The tensors passed to {self._function._name} are on {found}; move them to one device")
        args, device = self._with_constants(passed), devices.pop()
        shapes = self._function._shapes(self._trace, tensors[0].shape, self._names, args, self._keywords, list)
        return [torch.empty(size, dtype=dtype, device=device) for size, dtype in zip(shapes, self._dtypes, strict=True)]

    def _run(self, *passed: Any) -> Any:
        outputs = self._allocate(passed)
        if any(output.numel() for output in outputs):
            self._forward(*(value.detach() if torch.is_tensor(value) else value for value in passed), out=outputs)
        return _packed(outputs)

    def _differentiate(self, ctx: Any, *adjoints: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        saved = iter(ctx.saved_tensors)
        passed = [next(saved) if number is None else number for number in ctx.numbers]
        wanted = tuple(position for position, is_needed in enumerate(ctx.needs_input_grad) if is_needed)
        seeds = {
            position: adjoint
            for position, adjoint in enumerate(adjoints)
            if adjoint is not None and adjoint.is_floating_point() and adjoint.numel() > 0
        }
        if seeds:
            sizes = next(value.shape for value in passed if isinstance(value, torch.Tensor))[::-1]
            ties = [
                tuple(statically_known_true(a == b) for a, b in zip(seed.shape[::-1], sizes, strict=False))
                for seed in seeds.values()
            ]
            gradients = self._backward(_Request(wanted, tuple(seeds), tuple(ties)), *passed, *seeds.values())
        else:
            gradients = [torch.zeros_like(passed[position]) for position in wanted]
        by_position = dict(zip(wanted, gradients, strict=True))
        return tuple(by_position.get(position) for position in range(len(passed)))

    def _define_gradients(self, request: _Request, *args: Any) -> tuple[Func, ...]:
        passed, seeds = args[: -len(request.seeded)], args[-len(request.seeded) :]
        # The more that is known of the sizes, the fewer masks and margins the gradient has.
        images = [value for value in args if isinstance(value, ImageParam)]
        for image in images:
            for dim in range(image.dimensions()):
                image.dim(dim).set_min(0)
        regions = [
            [
                Range(0, (images[0] if any(ties[dim : dim + 1]) else seed).dim(dim).extent())
                for dim in range(seed.dimensions())
            ]
            for seed, ties in zip(seeds, request.ties, strict=True)
        ]
        result = self._define(*passed)
        funcs = result.outputs() if isinstance(result, Pipeline) else [result] if isinstance(result, Func) else result
        elements = [(func, index) for func in funcs for index in range(func.outputs())]
        outputs, adjoints = [], []
        for position, seed in zip(request.seeded, seeds, strict=True):
            func, index = elements[position]
            values = [seed[_ALL] if each == index else 0.0 for each in range(func.outputs())]
            outputs.append(func)
            adjoints.append(Func(f"{func.name()}_given"))
            adjoints[-1][_ALL] = values
        derivative = Derivative(outputs, adjoints, regions)
        return tuple(self._gradient_of(passed[position], derivative) for position in request.wanted)

    def _gradient_of(self, image: ImageParam, derivative: Derivative) -> Func:
        gradient = derivative._find(image)
        # A gradient is often constant in an input, whose second derivative is then truly zero.
        if gradient is not None and not (gradient.is_flat and self._is_gradient):
            try:
                return derivative[image]
            except HalideError as error:
                raise HalideError(f"In {self._function._name}: {error} To go without, detach the tensor.") from None
        zero = Func(f"{image.name()}_adjoint")
        zero[[Var() for _ in range(image.dimensions())]] = cast(image.type(), 0)
        return zero


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.set_materialize_grads(False)
    ctx.numbers = [None if isinstance(value, torch.Tensor) else value for value in inputs]
    ctx.save_for_backward(*(value for value in inputs if isinstance(value, torch.Tensor)))


def _shapes_of_gradients(request: _Request, *args: Any) -> list[Sequence[int]]:
    return [args[position].shape for position in request.wanted]


def _packed(outputs: list[torch.Tensor]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)


def _named(method: Callable[..., Any], name: str, parameters: list[str], rest: str = "") -> Callable[..., Any]:
    """A method under the names that errors should use."""
    listed = [inspect.Parameter(each, inspect.Parameter.POSITIONAL_ONLY) for each in parameters]
    if rest:
        listed.append(inspect.Parameter(rest, inspect.Parameter.VAR_POSITIONAL))
    function: Any = functools.partial(method)
    function.__name__, function.__signature__ = name, inspect.Signature(listed)
    return function  # type: ignore[no-any-return]
