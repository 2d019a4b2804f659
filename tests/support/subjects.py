"""Three small pipelines to try schedules on, each with what NumPy says it computes."""

import numpy as np
from numpy.testing import assert_array_equal

import devices
import halgo as hl
from support import noise

x, y = hl.Var("x"), hl.Var("y")
SHAPES = ((19, 37), (1, 1), (3, 2), (16, 64))  # ragged, smaller than any tile, and even


class Subject:
    def __init__(self):
        self.src, self.out = hl.ImageParam(hl.UInt(8), 2, "src"), hl.Func("out")

    def check(self, device=devices.HOST, shapes=SHAPES):
        call = self.out.compile_to_callable([self.src])
        for shape in shapes:
            image = noise(shape, np.uint8, high=256)
            want = self.reference(image.astype(np.int32)).astype(np.int32)
            got = device.array(np.full_like(want, -7))
            call(device.array(image), got)
            assert_array_equal(device.numpy(got), want, f"shape {shape}")


class Stencil(Subject):
    """Two passes, each lopsided so that a mirrored or shifted result differs."""

    def __init__(self):
        super().__init__()
        edged, self.rows = hl.BoundaryConditions.repeat_edge(self.src), hl.Func("rows")
        self.rows[x, y] = hl.i32(edged[x - 1, y]) + 2 * hl.i32(edged[x + 2, y])
        self.out[x, y] = self.rows[x, y - 1] - 3 * self.rows[x, y] + 5 * self.rows[x, y + 1]

    def reference(self, image):
        padded = np.pad(image, ((1, 1), (1, 2)), "edge")
        rows = padded[:, :-3] + 2 * padded[:, 3:]
        return rows[:-2] - 3 * rows[1:-1] + 5 * rows[2:]


class RowSums(Subject):
    def __init__(self):
        super().__init__()
        self.r, self.total = hl.RDom([(0, self.src.width())], "r"), hl.Func("total")
        self.total[y] = y
        self.total[y] += hl.i32(self.src[self.r.x, y])
        self.out[y] = 2 * self.total[y]

    def reference(self, image):
        return 2 * (image.sum(axis=1) + np.arange(len(image)))


class Histogram(Subject):
    def __init__(self):
        super().__init__()
        self.r, self.count = hl.RDom([(0, self.src.width()), (0, self.src.height())], "r"), hl.Func("count")
        self.count[x] = 0
        self.count[hl.i32(self.src[self.r.x, self.r.y]) / 8] += 1
        self.out[x] = self.count[x]

    def reference(self, image):
        return np.bincount(image.ravel() // 8, minlength=32)
