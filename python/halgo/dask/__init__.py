"""Runs `halgo.jit` and `halgo.fuse` functions over Dask arrays, one chunk at a time."""

from halgo.dask._apply import apply

__all__ = ["apply"]
