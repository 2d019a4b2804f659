"""Short habits of NumPy's users. Each line is a function's body, and is called at two sizes with one trace.

They are interpreted on the CPU, unless HALGO_TEST_EXHAUSTIVE=1.
"""

import math
import re

import numpy as np
import pytest

import halgo as hl
from support.interpreted import quickly
from support.numpy_oracle import check, in_numpy

T = np.array([1.0, 2, 4, 8])

PYTHON = """
f / float(a.max()), f - a.mean().item(), f * a.item(1, 2), f * (1 / float(w[0]) + s), u + int(w[0]) * 2
float(a.sum()), int(a.max()), round(a.min()), a.item(3), math.floor(a[0, 0]) // 2, float(i[0]) ** 2, int(w[0]) ** -1
f / math.sqrt((a**2).sum()), math.atan2(v[0], s), math.log(w[0], 2), math.isnan(v[0]) * a, u < int(w[0]) + 300
f / max(f.std(), 1e-6), a * min(1.0, s / np.abs(a).max()), f * max([float(v[0]), s, 0]), f / max((a > 0).sum(), 1)
u // max(u.min(), 1), max(int(u.max()), 300) + 1, min(v), max(v), sum(v), sum(a), sum(a > 0), max(v[v > 0])
any(v > 0) * a, all(v > 0) * a, all(x.max() > 0 for x in (a, v)) * a, any([False, s > 0]), bool(v[0] > 0) * a
(float(w[0]) > 0) + bool(w[1]), any(v > 0) & True, np.allclose(v, w), f * round(float(v[0]), 1), a[bool(w[0]) + 1]
a * float(s) + int(s * 3) + float(len(a)), a[: int(len(a) * 0.7)], a * math.isfinite(s) * math.asinh(s)
a * sin(s) * floor(s) + zeros(a.shape), a.reshape(np.prod(a.shape)), a * np.max(a.shape)
type(s) is float, type(a) is np.ndarray, type(a.sum()) is np.float64, hasattr(s, '__len__'), np.iterable(s), a + 1
a.astype(float), np.zeros(len(a), int), isinstance(s, float), isinstance(float(a.max()), float), p[0, [0, 1]].tolist()
np.maximum.reduce([a, -a, a * a]), np.logical_and.reduce((a > 0, a < 1)), np.linalg.norm([a[0, 0], v[0]])
x = T * 2; x += v[:4]; y = T.copy(); y[0] = v[0]; x, y
"""
MASKS = """
where = np.where(a > 0); a[where] = f[where]; a[np.nonzero(v > 0)[0] % 3] = 1; a
y, x = np.nonzero(a > 0); y.min(), x.mean(), a[y, x].sum(), a.T[x, y].sum(), np.argwhere(a > 0).max(0)
y, x = np.nonzero(a[:-1] > 0); y += 1; a[y, x] = 5; a
len(a[a > 0]), a[:, v > 0].shape, f / a[a > 0].size, len(np.where(v > 0)[0]), np.extract(a > 0, a).sum()
np.flatnonzero(v > 0)[0], np.where(v > 0)[0][-1], p[p[:, 0] > 0][-1], np.compress(v > 0, a, 1).sum()
m = v > 0; np.average(v[m], weights=w[m]), np.dot(v[m], w[m]), v[m] @ w[m], np.polyval(T, v[m]).sum()
m = v > 0; v[m] = np.interp(w[m], T, -T) + np.ones_like(v[m]) + np.digitize(w[m], T); v
m = p[:, 0] > 0; p[m] = p[m] @ q[0]; rows = p[m]; column = rows[:, 0]; column += 1; rows.sum(0)
m = a > 0; np.column_stack([a[m], f[m]]).mean(0), np.vstack([a[m], f[m]]).max(1), a[m][f[m] > 0].sum(), a[m][[0, -1]]
m = v > 0; np.polyfit(v[m], w[m], 1), np.cov(v[m], i[m]), np.corrcoef(v[m], w[m]), w[m].argmax(), a[a > 0].argmin()
np.add.at(w, i[v > 0], v[v > 0]); p[i[v < 0]] = 0; seen = v > 9; np.logical_or.at(seen, i, v > 0); seen
"""
VIEWS = """
row = a[a[:, 0].argmax()]; row[1:] = 7; row *= 2; a[:, 0] = 3; row + 0
j = int(v.argmax()); a[:, j] += 1; a[:, j][0] = 9; a[:, v.argmin()] = a[:, j]; a
x = np.take(a, v.argmax(), 1); x[0] = 1; x, a[v[:0] > 0].sum()
x = np.zeros(a.shape, order='F'); x.T.reshape(-1)[1] = 1; y = a.copy('F'); y.T.ravel()[1] = 1; x, y
"""
MATRICES = """
np.linalg.det(q), *np.linalg.slogdet(-q), np.linalg.det(q[0, :2, :2].astype(np.float32)), np.linalg.det(q * 0)
np.linalg.inv(q), np.linalg.solve(q, p[0]), np.linalg.solve(q[0, ::-1], p.T), np.linalg.matrix_power(q, -2)
np.linalg.cholesky(p.T @ p), np.linalg.cholesky(q @ q.mT, upper=True), np.linalg.matrix_power(q, 5)
np.linalg.multi_dot([a, a.T, p]), np.linalg.trace(q), np.linalg.diagonal(q), np.tensordot(v, w, 1)
np.linalg.eigvalsh(q), np.linalg.eigvalsh(q[:, :2, :2], 'U'), np.linalg.eigvalsh(np.round(q / 3))
np.diag([1, s, 2]) @ q, np.outer([1, s], [s, 2]) * v[0], v * np.linalg.norm([s, 2]) * np.interp(s, T, T * T)
np.polyfit(v, w, 2), np.polyfit(v, a.T, 1, w=w), np.vander(v, 3), np.vander(i, increasing=True), np.polyder(v, 2)
"""
FUNCTIONS = """
a[np.ix_(i, i)], a[np.diag_indices(3)], (a @ a.T)[np.diag_indices_from(a @ a.T)]
v[np.triu_indices_from(np.outer(v[[0, 1, 2]], T), 1)[1]], np.insert(v[[0, 1, 2, 3]], [1, 3], w[:2])
np.ravel_multi_index((i, i[::-1]), (4, 5)), np.ravel_multi_index((i + 3, i), (4, 2), ('clip', 'wrap'), 'F')
np.put(a, i * 3, [1, 2]); np.place(f, f > 0, [1, 2, 3]); np.compress([True, False, True], a, 0)
np.block([[a, a], [v, w]]), np.block([v, 1]), np.resize(v, (3, 5)), np.diagflat(v, 1), np.ediff1d(v, 1, [2, 3])
np.hanning(len(v)), np.hamming(len(v) + 1), np.blackman(len(v)), np.bartlett(len(v)), np.geomspace(-s, -9, len(v))
v[1] = np.nan; np.convolve(w, v[:4]), np.correlate(v[:4], w, 'same'), np.take(a[:0, :0], i, 1, mode='wrap')
np.fft.fftfreq(len(v) + 1, s), np.fft.rfftfreq(len(v), s), np.fft.fftshift(a), np.fft.ifftshift(a, 0)
np.add.reduceat(a, [1, 2, 2, 4]), np.maximum.reduceat(u, np.arange(0, len(v), 3), 1), np.logaddexp.reduce(a, 1)
np.fmax.accumulate(np.where(a > 0, a, np.nan), 1), np.apply_over_axes(np.sum, q, [0, 2])
np.histogramdd(p, 3, [(-2, 2)] * 3, density=True), np.histogram_bin_edges(v, 5), np.interp(v, T, -T, period=5)
np.pad(a, (2, 1), 'linear_ramp', end_values=(1, 2)), np.pad(i, 3, 'linear_ramp'), np.pad(v[:3], 1, 'median')
np.pad(a, (2, 3), 'reflect', reflect_type='odd'), np.pad(a, 2, 'mean', stat_length=(2, 1))
np.unpackbits(u, -1), np.unpackbits(u, count=-3, bitorder='little'), np.packbits(q > 0, 1)
a.put(i, 0); a.compress([1, 0, 1], 0), np.isin(u, [1, 2], kind='table'), a * np.sqrt(s).real.item()
np.array_equal(a, a, True) * a, np.isreal(a), np.iscomplex(a), np.real_if_close(a) + 0, np.require(a, 'f4', 'C')
a * ((k % 4) * (k % 5) * (k % 6) * (k % 7)), np.pad(q[None], k % 4)
"""
ERRORS = """
1 / float(a.min() * 0)
math.log(-w[0])
math.exp(w[0] * 1000)
int(np.log(-w[0]))
u + int(w[0] * 1000)
float(a)
v[v > 9][0]
np.linalg.inv(q * 0)
np.linalg.cholesky(-p.T @ p)
np.linalg.det(a)
np.ravel_multi_index((i, i), (2, 2))
w[i[v > -9] + 50] = 0; w
np.broadcast_to(v, a.shape)[9, [0]] = 1; a
"""


def arguments(size):
    rng, n, m = np.random.default_rng(size), 6 + 3 * size, 12 + 4 * size
    a, v, p, q = (rng.normal(size=shape) for shape in ((n, m), m, (n, 3), (n, 3, 3)))
    arrays = {"a": a, "f": a[::-1].astype(np.float32), "v": v, "p": p, "q": q + 4 * np.eye(3)[::-1]}
    arrays |= {"w": rng.uniform(1, 2, m), "i": rng.integers(0, 4, m), "u": rng.integers(0, 256, (n, m), np.uint8)}
    return {**arrays, "s": 1.5 + size, "k": 2_000_000_001 + 4 * size}


def defined(line):
    """A function, and its arguments at each size."""
    names = [name for name in arguments(0) if re.search(rf"(?<![\w.']){name}(?![\w'=])", line)]
    *steps, result = line.split("; ")
    variables = {"np": np, "math": math, "T": T, "sin": math.sin, "floor": math.floor, "zeros": np.zeros}
    exec(f"def idiom({', '.join(names)}): {'; '.join([*steps, f'return {result}'])}", variables)
    return variables["idiom"], [[arguments(size)[name] for name in names] for size in range(2)]


def each_line(*texts):
    lines = [line for text in texts for line in text.strip().splitlines()]
    return pytest.mark.parametrize("line", lines, ids=[line[:40] for line in lines])


@each_line(PYTHON, MASKS, VIEWS, MATRICES, FUNCTIONS)
def test_numpys_results_from_one_trace(line):
    function, calls = defined(line)
    fused = hl.fuse(function)
    for args in calls:
        check(function, *args, fused=quickly(fused))
    assert len(fused.traces()) == 1


@each_line(PYTHON, MASKS, VIEWS, MATRICES, FUNCTIONS)
def test_numpys_results_on_a_gpu(line, real_gpu):
    function, calls = defined(line)
    check(function, *calls[1], device=real_gpu)


@each_line(ERRORS)
def test_numpys_errors(line):
    function, (args, _) = defined(line)
    with pytest.raises(Exception) as expected:
        in_numpy(function, *args)
    with pytest.raises(expected.type):
        quickly(hl.fuse(function))(*args)
