"""Each kind of automatic schedule is right, at sizes large enough for the scheduler to choose it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl

x, y, b = hl.Var("x"), hl.Var("y"), hl.Var("b")


def whole(src):
    return hl.RDom([(0, src.width()), (0, src.height())])


def total(src):
    r, out = whole(src), hl.Func()
    out[x] = hl.sum(hl.i32(src[r.x, r.y])) + x
    return out


def row_extremes(src):
    r, out = hl.RDom([(0, src.width())]), hl.Func()
    out[y] = hl.i32(hl.maximum(src[r, y])) * 1000 + hl.minimum(src[r, y])
    return out


def column_sums(src):
    r, out = hl.RDom([(0, src.height())]), hl.Func()
    out[x] = hl.sum(hl.i32(src[x, r])) * 1000 + hl.maximum(src[x, r])
    return out


def first_peaks(src):
    r, out = hl.RDom([(0, src.width())]), hl.Func()
    out[y] = hl.argmax(src[r, y])[0]
    return out


def centred_rows(src):
    r, out = hl.RDom([(0, src.width())]), hl.Func()
    out[x, y] = hl.i32(src[x, y]) * src.width() - hl.sum(hl.i32(src[r, y]))
    return out


def histogram(src):
    r, out = whole(src), hl.Func()
    out[b] = 0
    out[hl.i32(src[r.x, r.y])] += 1
    return out


def block_histograms(src):
    r, out = hl.RDom([(0, 2), (0, 2)]), hl.Func()
    out[x, y, b] = 1
    out[x, y, hl.i32(src[2 * x + r.x, 2 * y + r.y] % 4)] += 1
    return out


def local_counts(src):
    r, counts, out = hl.RDom([(0, 3), (0, 3)]), hl.Func(), hl.Func()
    counts[x, y, b] = 0
    counts[x, y, hl.i32(src[x + r.x, y + r.y] % 8)] += 1
    out[x, y] = counts[x, y, 3] * 10 + counts[y, x, 5]
    return out


def integral(src):
    across, down, out = hl.RDom([(1, src.width() - 1)]), hl.RDom([(1, src.height() - 1)]), hl.Func()
    out[x, y] = hl.i32(src[x, y])
    out[across, y] += out[across - 1, y]
    out[x, down] += out[x, down - 1]
    return out


def gram(src):
    r, out = hl.RDom([(0, src.height())]), hl.Func()
    out[x, y] = 0
    out[x, y] += hl.i32(src[x, r]) * src[y, r]
    return out


def windows(a, value):
    return np.lib.stride_tricks.sliding_window_view(a % 8 == value, (3, 3)).sum((2, 3))[:250, :250]


def blocks(a):
    even = a[: len(a) // 2 * 2, : a.shape[1] // 2 * 2] % 4
    return np.stack([1 + (even == k).reshape(len(even) // 2, 2, -1, 2).sum((1, 3)) for k in range(4)])


REFERENCES = {
    total: lambda a: a.sum() + np.arange(2),
    row_extremes: lambda a: a.max(1) * 1000 + a.min(1),
    column_sums: lambda a: a.sum(0) * 1000 + a.max(0),
    first_peaks: lambda a: a.argmax(1),
    centred_rows: lambda a: a * a.shape[1] - a.sum(1, keepdims=True),
    histogram: lambda a: np.bincount(a.ravel(), minlength=256),
    block_histograms: blocks,
    local_counts: lambda a: windows(a, 3) * 10 + windows(a, 5).T,
    integral: lambda a: a.cumsum(0).cumsum(1),
    gram: lambda a: a[:, :70].T @ a[:, :70],
}


@pytest.mark.parametrize("shape", [(1030, 512), (259, 1021)], ids=["aligned", "odd"])
@pytest.mark.parametrize("algorithm", REFERENCES, ids=lambda function: function.__name__)
def test_kind(device, algorithm, shape):
    data = np.random.default_rng(0).integers(0, 256, shape).astype(np.uint8)
    want = REFERENCES[algorithm](data.astype(np.int64))
    got = device.array(np.full(want.shape, -7, np.int32))
    hl.jit(algorithm)(device.array(data), out=got)
    assert_array_equal(device.numpy(got), want)
