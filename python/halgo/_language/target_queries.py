"""Facts about the target, as Exprs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from halgo._calls.target import TargetArch, TargetOS, get_host_target
from halgo._language.expr import Expr, apply
from halgo._types.type import Type

if TYPE_CHECKING:
    from halgo._calls.target_features import TargetFeature

__all__ = ["target_arch_is", "target_bits", "target_has_feature", "target_natural_vector_size", "target_os_is"]


def target_arch_is(arch: TargetArch, /) -> Expr:
    """Whether the pipeline runs on an architecture: a constant, since halgo compiles for the host."""
    return Expr(get_host_target().arch is arch)


def target_os_is(os: TargetOS, /) -> Expr:
    """Whether the pipeline runs on an operating system: a constant, since halgo compiles for the host."""
    return Expr(get_host_target().os is os)


def target_has_feature(feature: TargetFeature, /) -> Expr:
    """Whether the Target that the pipeline is compiled for has a feature. A call that uses the GPU has CUDA."""
    return apply("target_has_feature", feature)


def target_bits() -> Expr:
    """The width of the host's pointers."""
    return Expr(get_host_target().bits)


def target_natural_vector_size(type: Type, /) -> Expr:
    """How many elements of a type fill one of the host's vectors."""
    return Expr(get_host_target().natural_vector_size(type))
