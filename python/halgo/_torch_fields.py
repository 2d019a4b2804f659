"""Finds where PyTorch keeps three facts about a tensor, so that C can reach them without calling Python.

Asking through Python costs a fifth of a kernel launch. PyTorch does not promise this layout, so each field is tested
on tensors made for the purpose, and on any surprise halgo asks through Python after all.
"""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

_AUTOGRAD, _VERSION_COUNTER, _VERSION = 24, 40, 16
_KEYS_LIE_WITHIN = 192


class TensorFields(NamedTuple):
    """Offsets in bytes."""

    implementation: int  # of the pointer to the TensorImpl, in the Python object
    keys: int  # of its dispatch keys
    negation: int  # the key of a negated view, as a mask
    autograd: int  # of a pointer that is null unless autograd knows the tensor
    version_counter: int  # of a pointer that is null for an inference tensor
    version: int  # of the 32-bit count, behind that pointer


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def find_fields(torch: Any) -> TensorFields | None:
    """The fields of this PyTorch, or None if they are not where they are expected."""
    try:
        with torch.inference_mode(False):
            return _probe(torch)
    except (AttributeError, RuntimeError, StopIteration, TypeError):
        return None


def _probe(torch: Any) -> TensorFields | None:
    plain, tracked = torch.zeros(2, device="cpu"), torch.zeros(2, device="cpu", requires_grad=True)
    negated = torch._neg_view(plain)
    with torch.inference_mode():
        inferred = torch.zeros(2, device="cpu")
    tensors = plain, negated, tracked, inferred

    def keys_of(tensor: Any) -> int:
        return int(torch._C._dispatch_keys(tensor).raw_repr())

    implementation = next(at for at in (16, 24) if all(_word(id(t) + at) == t._cdata for t in tensors))
    offsets = range(0, _KEYS_LIE_WITHIN, 8)
    keys = next(at for at in offsets if all(_word(t._cdata + at) == keys_of(t) for t in tensors))
    negation = keys_of(negated) & ~keys_of(plain)
    # A view shares its base's counter.
    counter, shared, other, absent = (_word(t._cdata + _VERSION_COUNTER) for t in tensors)
    if not negation or _word(plain._cdata + _AUTOGRAD) or not _word(tracked._cdata + _AUTOGRAD):
        return None
    if absent or not counter or counter != shared or other in (0, counter):
        return None
    for _ in range(3):
        plain.add_(1)
        if ctypes.c_uint32.from_address(counter + _VERSION).value != plain._version:
            return None
    return TensorFields(implementation, keys, negation, _AUTOGRAD, _VERSION_COUNTER, _VERSION)
