"""Random NumPy programs for `hl.fuse`."""
