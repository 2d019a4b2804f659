"""Keeps a bounded number of a function's traces, and gives out only those that are still true."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from halgo._functions.traced import Traced
from halgo._go import library
from halgo._go.caller import user_frame

MOST_TRACES = 256
MOST_VARIANTS = 8  # of one signature, for different values of what the function reads from outside
MOST_SPECIALIZATIONS = 64  # likewise, with those for different sizes and numbers
_RETRACES_TO_WARN_AT = 32


class TraceCache:
    """When it is full, the signature that was traced longest ago goes. So does one whose constant has died."""

    def __init__(self, routes: dict[bytes, Any]) -> None:
        """routes is for callers to fill. It is emptied whenever a trace goes."""
        self._variants: dict[Hashable, tuple[Traced, ...]] = {}  # the newest first
        self._holds: dict[Hashable, list[Any]] = {}  # on the objects that each key names by address
        self._locks: dict[int, threading.RLock] = {}  # by generation, since a fork may find one held
        self._retraces = 0
        self._routes = routes

    def find(self, key: Hashable, values: Sequence[Any]) -> Traced | None:
        for traced in self._variants.get(key, ()):
            if traced.serves(values) and traced.guards.hold():
                return traced
        return None

    def traces(self) -> list[Traced]:
        """All of them, with the newest last."""
        return [traced for variants in list(self._variants.values()) for traced in reversed(variants)]

    def add(
        self, key: Hashable, values: Sequence[Any], identified: Sequence[Any], trace: Callable[[], Traced]
    ) -> Traced:
        """Calls trace, unless another thread just has. identified holds the objects that key names by address."""
        with self._locks.setdefault(library.generation, threading.RLock()):
            if (traced := self.find(key, values)) is not None:
                return traced
            true = [each for each in self.traces() if each.guards.hold()]
            traced = trace()
            for each in true:
                if not each.guards.hold():  # through the function's own doing, such as a count of its runs
                    each.guards.accept_changes()
            others = self._variants.pop(key, ())
            stale = [each for each in others if each.serves(values)]
            kept = [each for each in others if each not in stale[MOST_VARIANTS - 1 :]][: MOST_SPECIALIZATIONS - 1]
            self._holds[key] = [self._hold(each, key) for each in identified]
            self._variants[key] = (traced, *kept)
            if len(kept) < len(others):
                self._routes.clear()
            while len(self.traces()) > MOST_TRACES:
                self._forget(next(iter(self._variants.copy())))
            self._retraces += bool(others)
            if others and self._retraces == _RETRACES_TO_WARN_AT:
                repeats = f"{traced.name} has been traced and compiled again {self._retraces} times"
                warnings.warn(f"{repeats}, last for {_cause(traced, stale)}.", RuntimeWarning, user_frame()[1])
            return traced

    def _hold(self, constant: Any, key: Hashable) -> Any:
        with contextlib.suppress(TypeError):
            return weakref.ref(constant, functools.partial(_forget_in, weakref.ref(self), key))
        return constant

    def _forget(self, key: Hashable) -> None:
        """It takes no lock, since the collector may call it anywhere."""
        self._variants.pop(key, None)
        self._holds.pop(key, None)
        self._routes.clear()


def _forget_in(cache: weakref.ref[TraceCache], key: Hashable, dead: object) -> None:
    if (alive := cache()) is not None:
        alive._forget(key)


def _cause(traced: Traced, stale: Sequence[Traced]) -> str:
    if stale or traced.conditions is None:
        changed = stale[0].guards.changed()
        return f"a change in {changed}. Pass what changes as an argument, or as an hl.Buffer or hl.Param"
    return f"other sizes or numbers. {traced.conditions.cause}"
