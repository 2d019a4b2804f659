"""Gradients of seeded random pipelines agree with finite differences. HALGO_GRADIENT_SEEDS sets how many."""

import os
import random

import pytest
from slopes import check, image

import halgo as hl

x, y = hl.Var("x"), hl.Var("y")
Edges = hl.BoundaryConditions
EDGES = Edges.repeat_edge, Edges.repeat_image, Edges.mirror_image, Edges.mirror_interior


class Builder:
    """Makes Funcs that may be read anywhere."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.src, self.gain = image(4, 3, seed=seed), hl.Param(hl.Float(64), "gain", 0.8)
        self.funcs = [self.random.choice([*EDGES, lambda src: Edges.constant_exterior(src, 0.25)])(self.src)]

    def index(self, main, others):
        choose, offset = self.random.choice, self.random.randint(-2, 2)
        e = main * choose([1, 1, 1, 2, -1, 3]) + offset
        if others and self.random.random() < 0.6:
            e += choose(others) * choose([1, 1, -1, 2])
        return choose([e, e, e, e // 2, e // 3 + 1, e % 3, hl.clamp(e, offset, 3), hl.max(e, 0), hl.i32(e * 0.75)])

    def read(self, u, v, *others):
        u, v = (v, u) if self.random.random() < 0.2 else (u, v)
        return self.random.choice(self.funcs[-2:])[self.index(u, others), self.index(v, others)]

    def value(self, *variables):
        a, b = self.read(*variables), self.read(*variables)
        return self.random.choice([a + b * 0.5, hl.sin(a * b + 0.3), hl.tanh(a - self.gain * b), a / (2 + b * b)])

    def stage(self):
        f, choose = hl.Func(), self.random.choice
        f[x, y] = self.value(x, y)
        for _ in range(choose([0, 1, 1, 2])):
            r = hl.RDom([(self.random.randint(-1, 1), choose([2, 3, self.src.height()])), (0, choose([1, 2]))])
            if self.random.random() < 0.3:
                r.where(choose([r.x != r.y, r.x <= r.y + 1]))
            match choose(["sum", "sum", "scatter", "maximum", "product", "scan", "overwrite", "column"]):
                case "sum":
                    f[x, y] += self.value(x, y, r.x, r.y) * 0.3
                case "scatter":
                    f[self.index(r.x, [r.y]), y] += self.value(r.x, y, r.y)
                case "maximum":
                    f[x, y] = hl.max(f[x, y], self.value(x, y, r.x, r.y) + (r.x + r.y * 3 + 2) * 0.013)
                case "product":
                    f[x, y] *= 1 + self.value(x, y, r.x, r.y) * 0.2
                case "scan":
                    near = f[r.x + choose([-2, -1, 1]), r.y + choose([-1, 0, 0, 1])]
                    f[r.x, r.y] = hl.sin(near * f[r.x, r.y]) + self.value(r.x, r.y)
                case "overwrite":
                    f[x, self.index(r.x, [r.y])] = self.value(x, r.y, r.x)
                case "column":
                    f[1, y] = f[1, y] * f[2, y]
        self.funcs.append(f)


@pytest.mark.parametrize("seed", range(int(os.environ.get("HALGO_GRADIENT_SEEDS", "24"))))
def test_random_pipeline(seed):
    builder = Builder(seed)
    for _ in range(1 + seed % 3):
        builder.stage()
    out = hl.Func("out")
    out[x, y] = builder.funcs[-1][x, y] * builder.gain
    check(out, [4, 3], builder.src, builder.gain, compiled=seed % 8 == 0)
