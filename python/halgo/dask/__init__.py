"""Runs `halgo.jit` functions over Dask arrays, one chunk at a time."""

from halgo.dask._apply import apply

__all__ = ["apply"]
