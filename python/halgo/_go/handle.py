"""Python's hold on an object that lives in Go."""

from __future__ import annotations

from typing import Self

from halgo._go.library import go

_BATCH = 256

# Finalizers only queue IDs. They can run where entering Go would hang: in a forked child, before any fork handler.
_dropped: list[int] = []


def release_dropped() -> None:
    """Lets Go free the objects that Python no longer holds."""
    ids = []
    try:
        while True:
            ids.append(_dropped.pop())
    except IndexError:
        go.ReleaseAll(" ".join(map(str, ids)))


def drop(handle_id: int) -> None:
    """Queues the release of an ID."""
    _dropped.append(handle_id)


class Handle:
    """Owns one ID of the facade's handle table."""

    __slots__ = ("__weakref__", "_id")
    _id: int

    @classmethod
    def _adopt(cls, handle_id: int) -> Self:
        """Wraps an ID that the facade has just returned."""
        self = object.__new__(cls)
        self._own(handle_id)
        return self

    def _own(self, handle_id: int) -> None:
        self._id = handle_id
        if len(_dropped) >= _BATCH:
            release_dropped()

    def __del__(self, _dropped: list[int] = _dropped) -> None:
        try:  # noqa: SIM105 (contextlib.suppress would triple the cost of dropping an Expr)
            _dropped.append(self._id)
        except AttributeError:  # the constructor raised
            pass
