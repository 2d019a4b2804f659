"""Halide's language, compiled just in time for the CPU and CUDA, running on your own arrays and streams."""

from halgo._errors import HalideError as HalideError
