"""The two functions whose calls are checked and timed."""

import halgo as hl

from .case import x, y


@hl.jit
def centre(a: hl.ImageParam, gain: hl.Param) -> hl.Func:
    """Has several kernels, and scratch between them."""
    r, mean, out = hl.RDom(a), hl.Func(), hl.Func()
    mean[()] = hl.sum(a[r.x, r.y]) / (a.width() * a.height())
    out[x, y] = (a[x, y] - mean[()]) * gain
    return out


def addition(a: hl.ImageParam, b: hl.ImageParam) -> hl.Func:
    out = hl.Func()
    out[x] = a[x] + b[x]
    return out


def compile_addition() -> hl.Callable:
    inputs = [hl.ImageParam(hl.Float(32), 1, name) for name in "ab"]
    return addition(*inputs).compile_to_callable(inputs)


add = hl.jit(addition)
fused_add = hl.fuse(lambda a, b: a + b)
