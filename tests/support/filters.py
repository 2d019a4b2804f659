"""Three differentiable operators, each with the same formula in PyTorch."""

import torch
from torch.nn import functional

import halgo as hl
import halgo.torch

x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
CELL = 4  # pixels in a side of a cell of the bilateral grid


@halgo.torch.op
@hl.jit
def blur(src, taps, gain):
    """A separable filter over an image whose edges repeat."""
    edged, r = hl.BoundaryConditions.repeat_edge(src), hl.RDom([(0, taps.width())])
    offset, rows, out = r.x - taps.width() // 2, hl.Func("rows"), hl.Func("out")
    rows[x, y] = hl.sum(edged[x + offset, y] * taps[r.x])
    out[x, y] = hl.sum(rows[x, y + offset] * taps[r.x]) * gain
    return out


def torch_blur(src, taps, gain):
    padded = functional.pad(src[None, None], [len(taps) // 2] * 4, mode="replicate")
    windows = padded[0, 0].unfold(0, len(taps), 1).unfold(1, len(taps), 1)
    return (windows * torch.outer(taps, taps)).sum((2, 3)) * gain


@halgo.torch.op
@hl.jit(shape=lambda src, height, width: (src.shape[0], height, width))
def resize(src, height, width):
    """Bilinear interpolation between the centres of pixels."""

    def neighbours(position, old, new):
        at = (hl.cast(src.type(), position) + 0.5) * old / new - 0.5
        return hl.i32(hl.floor(at)), at - hl.floor(at)

    edged, rows, out = hl.BoundaryConditions.repeat_edge(src), hl.Func("rows"), hl.Func("out")
    left, across = neighbours(x, src.width(), width)
    top, down = neighbours(y, src.height(), height)
    rows[x, y, c] = hl.lerp(edged[left, y, c], edged[left + 1, y, c], across)
    out[x, y, c] = hl.lerp(rows[x, top, c], rows[x, top + 1, c], down)
    return out


def torch_resize(src, height, width):
    return functional.interpolate(src[None], (height, width), mode="bilinear")[0]


@halgo.torch.op
@hl.jit(shape=lambda grid, guide: (grid.shape[0], *guide.shape))
def bilateral_slice(grid, guide):
    """Interpolates grid[channel, level, row, column] at each pixel's place and at the level that the guide gives."""
    edged, out = hl.BoundaryConditions.repeat_edge(grid), hl.Func("out")
    level = hl.clamp(guide[x, y], 0, 1) * (grid.dim(2).extent() - 1)
    z = hl.i32(level)
    across, down = (hl.cast(grid.type(), v % CELL) / CELL for v in (x, y))

    def plane(z):
        rows = [hl.lerp(*(edged[x // CELL + i, y // CELL + j, z, c] for i in (0, 1)), across) for j in (0, 1)]
        return hl.lerp(*rows, down)

    out[x, y, c] = hl.lerp(plane(z), plane(z + 1), level - z)
    return out


def torch_bilateral_slice(grid, guide):
    rows, columns = (torch.arange(n, dtype=grid.dtype, device=grid.device) / CELL for n in guide.shape)
    rows, columns = torch.meshgrid(rows / (grid.shape[2] - 1), columns / (grid.shape[3] - 1), indexing="ij")
    places = torch.stack([columns, rows, guide], -1) * 2 - 1
    return functional.grid_sample(grid[None], places[None, None], padding_mode="border", align_corners=True)[0, :, 0]


def cases(device="cpu", dtype=torch.float64, scale=1):
    """Each operator with its formula and some arguments."""
    generator = torch.Generator().manual_seed(0)

    def noise(*shape):
        return torch.rand(shape, generator=generator, dtype=dtype).to(device).requires_grad_()

    return {
        "blur": (blur, torch_blur, (noise(6 * scale, 7 * scale), noise(3), 1.5)),
        "resize": (resize, torch_resize, (noise(2, 4 * scale, 7 * scale), 7 * scale, 5 * scale)),
        "bilateral_slice": (
            bilateral_slice,
            torch_bilateral_slice,
            (noise(2, 3, 2 * scale, 2 * scale), noise(6 * scale, 7 * scale)),
        ),
    }


NAMES = list(cases())


def results(function, args):
    """The value of a function, then the gradient of each tensor under a loss that weights every element differently."""
    value = function(*args)
    weights = torch.arange(value.numel(), dtype=value.dtype, device=value.device).cos().view(value.shape)
    return value.detach(), *torch.autograd.grad(value, [arg for arg in args if torch.is_tensor(arg)], weights)
