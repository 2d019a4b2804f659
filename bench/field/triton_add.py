"""The smallest Triton kernel, whose launch `bench.field.calls` times."""

import triton
import triton.language as tl


@triton.jit
def add_kernel(a, b, out, size: tl.constexpr):
    offsets = tl.arange(0, size)
    tl.store(out + offsets, tl.load(a + offsets) + tl.load(b + offsets))
