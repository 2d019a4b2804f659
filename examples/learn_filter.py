"""Learns a filter's parameters from an image and its filtered copy: python examples/learn_filter.py [IMAGE]

The copy is made here, with a blur and a tone curve whose parameters the optimizer is not told.
"""

import sys
from pathlib import Path

import imageio.v3 as iio
import torch

import halgo as hl
import halgo.torch

RADIUS = 5
HIDDEN = {"sigma": 1.6, "gamma": 0.7, "gain": 1.2}


@halgo.torch.op
@hl.jit
def soften(gray: hl.ImageParam, sigma: hl.Expr, gamma: hl.Expr, gain: hl.Expr) -> hl.Func:
    """A Gaussian blur, then a tone curve."""
    x, y, r = hl.Var("x"), hl.Var("y"), hl.RDom([(-RADIUS, 2 * RADIUS + 1)])
    bell, weight, rows, out = (hl.Func(name) for name in ("bell", "weight", "rows", "out"))
    bell[x] = hl.exp(-x * x / (2 * sigma * sigma))
    weight[x] = bell[x] / hl.sum(bell[r.x])
    rows[x, y] = hl.sum(hl.BoundaryConditions.repeat_edge(gray)[x + r.x, y] * weight[r.x])
    out[x, y] = gain * hl.pow(hl.sum(rows[x, y + r.x] * weight[r.x]) + 1 / 64, gamma)
    return out


def learn(before: torch.Tensor, after: torch.Tensor) -> dict[str, float]:
    parameters = {name: torch.ones((), device=before.device, requires_grad=True) for name in HIDDEN}
    optimizer = torch.optim.LBFGS(parameters.values(), max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        error = (soften(before, **parameters) - after).square().sum()
        error.backward()
        return error.detach()

    optimizer.step(loss)
    return {name: value.item() for name, value in parameters.items()}


def main(source: str = str(Path(__file__).with_name("chelsea.png"))) -> None:
    device = "cuda" if torch.cuda.is_available() and hl.cuda.is_available() else "cpu"
    before = torch.from_numpy(iio.imread(source, mode="L")).to(device) / 255
    for name, value in learn(before, soften(before, **HIDDEN)).items():
        print(f"{name}: learned {value:.3f}, truly {HIDDEN[name]:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
