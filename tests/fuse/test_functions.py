"""NumPy's functions give NumPy's values, types and shapes."""

import numpy as np
import pytest

from support.numpy_oracle import check_all, check_error, sample

A, B, V = sample("f4", 6, 8), sample("f4", 6, 8), sample("f8", 8)
CUBE, WORDS, BYTES = sample("f4", 3, 4, 5), sample("i4", 6, 8), sample("u1", 6, 8)
HOLES = np.where(sample("?", 6, 8) & sample("?", 6, 8), np.nan, A)
HOLES[2], HOLES[0, 0] = np.nan, 1
ARRAYS = {"a": A, "b": B, "v": V, "c": CUBE, "i": WORDS, "u": BYTES, "h": HOLES}

GROUPS = {
    "elementwise": """
        np.where(a > 0, a, 0), np.where(u, 1, 2.5), np.where(a > b, u, 255), np.where(i > 0, i, v)
        np.select([a > 1, a < -1], [a, u], 7), np.choose(u % 3, [a, b, v]), np.choose(i, [1, 2], mode="clip")
        np.clip(a, -1, 1), np.clip(u, -5, 300), np.clip(i, 3, -3), a.clip(max=b), np.clip(u, 1.5, None), h.clip(0, 1)
        np.round(a), np.round(v, 2), np.round(i, -1), np.round(u), np.fix(a), round(v[0], 1), np.nan_to_num(h)
        np.nan_to_num(1 / i, posinf=9), np.isclose(a, a + 1e-7), np.isclose(h, h, equal_nan=True), np.sinc(a)
        np.isin(u, [1, 5, 90]), np.polyval([2, 0, -1], v), np.real(a), np.imag(a), np.isposinf(1 / i)
        np.piecewise(a, [a < 0, a > 1], [lambda x: -x, 3, np.sqrt]), np.allclose(a, b)
        np.array_equal(a, a), u / 255, u * 0.5, a * np.sqrt(2), a * 2**0.5, u + np.int8(1), a + i, a + u
        u.astype("i2") - 300, -u, ~(a > 0), a.astype("f2"), a.astype(int), a.astype(bool), a.view("u4"), np.float32(u)
        np.uint8(i), divmod(i, 7)
    """,
    "reductions": """
        a.sum(), a.sum(0), c.sum((0, 2), keepdims=True), u.sum(1), (a > 0).sum(), i.sum(dtype="i1"), a.sum(where=b > 0)
        v.prod(), a.min(), c.max(-1), h.max(1), u.min(0, initial=9), np.ptp(a, 1), (a > 3).any(0), np.all(u, 1)
        a.mean(), u.mean(0), i.mean(), a.var(1), a.std(ddof=1), u.std(), np.average(a, 1, abs(v))
        np.count_nonzero(u, 1), np.nansum(h, 1), np.nanmean(h, 1), np.nanmax(h, 1), np.nanmin(h), np.nanstd(h, 0)
        np.nanvar(h, 1, ddof=1), a.argmax(), a.argmin(1), h.argmax(1), (u > 50).argmax(0), c.argmax(1, keepdims=True)
        np.nanargmin(h, 0), np.add.reduce(a), np.maximum.reduce(c, (0, 1)), np.logical_xor.reduce(u > 9, 1)
        np.bitwise_or.reduce(i, None), np.trace(a), np.trace(c, 1, 1, 2), np.fmax.reduce(h), a[:0].sum(0)
        a[:, :0].prod(1), a[0, 0].sum()
    """,
    "scans and differences": """
        a.cumsum(), a.cumsum(0), u.cumsum(1), np.cumprod(c, 1), np.nancumsum(h, 1), (a > 0).cumsum(1)
        np.maximum.accumulate(a, 1), np.logical_or.accumulate(a > 2), np.cumsum(a[:, ::-1], 1)[:, ::-1], np.diff(a)
        np.diff(u, 2, 0), np.diff(a > 0), np.diff(v, prepend=0, append=[1, 2]), np.gradient(a)
        np.gradient(i, 0.5, axis=0), np.gradient(c, 1, 2, 3, edge_order=2), np.gradient(v, np.cumsum(abs(v)))
        np.gradient(a, np.arange(8) ** 2, axis=1, edge_order=2), np.trapezoid(a), np.trapezoid(a, v)
        np.trapezoid(u, dx=2, axis=0), np.unwrap(v * 3), np.unwrap(a * 3, axis=0), np.convolve(v, [1, 2, 3])
        np.convolve(v, v[:4], "same"), np.convolve(v[:2], v, "valid"), np.convolve(i[0], u[0]), np.correlate(v, v[:3])
        np.correlate(v[:4], v, "same"), np.correlate(v[:3], v, "full"), np.interp(a, [-1, 0, 2], [5, 1, 3])
        np.interp(h, np.sort(v), v, -9, 9), np.interp(0.5, np.sort(v), v)
    """,
    "indexing": """
        a[1], a[-1, 2], a[1:-1, ::2], a[::-1, 5:1:-2], a[None, ..., 3], a[9:], a[-100:100, :0], c[..., None, 1], a[()]
        a[[0, 2, -1]], a[:, [1, 1]], a[[0, 1], [2, 3]], c[[0, 1], :, [1, 2]], c[1, :, [1, 2]], c[:, [[0], [1]], [1, 2]]
        v[u % 8], v[i % 8 - 8], a[u[:, 0] % 6], a[a.argmax(0), np.arange(a.shape[1])]
        c[u[0, :2] % 3, ..., u[1, :2] % 5], a[np.array([1, 0, 0, 1, 1, 0], bool)], a[np.ix_([0, 2], [1, 3])]
        v[v.argmax()], np.arange(100.0)[u], np.take(a, u % 48), np.take(a, i, 1, mode="wrap"), v.take(i, mode="clip")
        np.take_along_axis(a, u % 8, 1), np.unravel_index(a.argmax(), a.shape), np.diagonal(a, 1), np.diag(v, -1)
        np.tril(a), np.triu(c, 1), a[a > 0].sum(), a[b > 0].mean(), np.std(a[u > 20] * b[u > 20]), a[a[:, 0] > 0].max(0)
        np.intp(a[a > 0].size)
    """,
    "shapes": """
        a.reshape(-1), a.reshape(2, 3, 4, 2), a.T.reshape(4, -1), a.reshape(8, 6, order="F"), c.ravel()
        a[:, 1:].flatten(), c.T, c.transpose(1, 2, 0), np.moveaxis(c, 0, -1), c.swapaxes(0, 1), c.mT, a[:1].squeeze()
        np.expand_dims(v, (0, 2)), np.flip(c), np.fliplr(a), np.rot90(a), np.rot90(c, -1, (1, 2)), np.atleast_3d(v)
        np.broadcast_to(v, (2, 8)) + 0, np.roll(a, 1), np.roll(a, -11, 1), np.roll(c, (1, 2), (0, 2))
        np.roll(v, v.argmax()), np.tile(v, (2, 2)), np.tile(a, 2), np.repeat(a, 2), np.repeat(a, 3, 0)
        a.repeat([1, 0, 2, 1, 1, 3], 0), np.kron(a, [[1, 2]]), np.stack([a, b], -1), np.concatenate([a, u, [v]])
        np.hstack([v, 1]), np.vstack([a, v]), np.dstack([a, b]), np.column_stack([v, v]), np.append(v, 3)
        np.r_[0, v, 1:3], np.c_[v, v], np.array([a[0, 0], 2]), np.array([[v], [v]]), np.split(a, 2)
        np.array_split(v, 3), np.hsplit(a, [1, 5]), np.insert(a, 1, 0, 1), np.delete(a, -2, 0)
        np.lib.stride_tricks.sliding_window_view(a, (2, 3)).mean((2, 3))
    """,
    "padding": """
        np.pad(a, 1), np.pad(u, ((0, 2), (1, 0)), constant_values=(7, 9)), np.pad(v, (1, 2), "mean")
        np.pad(i, 1, "maximum"), [np.pad(a, (2, 19), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
        np.pad(v[:1], 2, "reflect")
    """,
    "creation": """
        np.zeros_like(a), np.ones_like(u, float), np.full_like(i, 2.5), np.zeros(a.shape[0], int)
        np.full(a.shape, v[0]), np.arange(len(v)), np.arange(1, a.shape[1], 0.7), np.linspace(0, 1, len(v))
        np.linspace(v[0], v[1], 5, False), np.eye(len(v), k=1), np.tri(*a.shape), np.indices(a.shape)
        np.meshgrid(v, a[:, 0]), np.logspace(0, 1, len(v)), np.mgrid[: a.shape[0], 0:1:3j]
        np.ogrid[: a.shape[0], : a.shape[1]], np.fromfunction(lambda y, x: y * x, a.shape), a.shape, a.size, a.ndim
        len(a) / 4, np.ndim(v), np.shape(c), np.result_type(a, 1.0).name, isinstance(a, np.ndarray)
    """,
    "products": """
        a @ b.T, a @ v, v @ v, v[:4] @ c, c @ c.mT, u @ u.T, (a > 1) @ (b > 1).T, a.astype("f2") @ b.T.astype("f2")
        np.dot(c, c[0].T), a.dot(2), np.inner(a, b), np.outer(v, a[:, 0]), np.vdot(a, b)
        np.tensordot(c, c, ([0, 2], [0, 2])), np.einsum("ij,kj->ik", a, b), np.einsum("ii", a[:, :6])
        np.einsum("...j,j", a, v), np.einsum("ijk->kj", c), np.einsum("ij,kj,kl->il", a, b, a, optimize=True)
        np.einsum(a, [0, 1], v, [1], [0]), np.einsum("ij->ji", a), np.linalg.norm(a), np.linalg.norm(i, axis=1)
        np.linalg.norm(v, 1), np.linalg.norm(a, np.inf), np.linalg.norm(v, 3), np.cross(a[:, :3], b[:, :3])
        np.vecdot(a, v), np.cov(a), np.cov(v, a[0]), np.corrcoef(a, rowvar=False), np.subtract.outer(v, u[0])
        np.linalg.vector_norm(c, axis=(0, 1), keepdims=True), a[:, :0] @ b[:0]
    """,
    "order": """
        np.sort(a), np.sort(h, 0), np.sort(u, None), np.sort(a > 0), np.sort(np.tile(h, 9)), np.argsort(a)
        np.argsort(u // 20, 0, kind="stable"), np.argsort(h, kind="stable"), np.median(a, 1), np.median(c, 0)
        np.median(u), np.median(h, 0), np.nanmedian(h, 1), np.median(c, (0, 2), keepdims=True), np.percentile(a, 30, 1)
        np.quantile(i, [0.1, 1], 0), np.nanpercentile(h, (5, 50)), np.quantile(u, 0.3, method="lower")
        np.searchsorted(np.sort(v), h), np.searchsorted([1, 5, 5, 9], u // 9, "right"), np.digitize(a, [2, 0, -1])
        np.digitize(a, np.sort(v), right=True)
    """,
    "long quantiles": """
        np.median(np.tile(a, 9), 1), np.percentile(np.tile(u, 2), [2, 98]), np.nanmedian(np.tile(h, 9), 1)
        np.median(np.tile(h, 9), 1), np.median(np.tile(i, 2)[np.tile(a, 2) > 0])
        np.quantile(np.outer(v, a), abs(v[0]) / 99)
    """,
    "counts": """
        np.bincount(u.ravel(), minlength=256), np.bincount(u[0] % 4, v, 5), np.bincount(u[a > 0], minlength=100)
        np.histogram(a, 5, (-2, 2)), np.histogram(u, 100, (0, 100)), np.histogram(a, density=True), np.histogram(i, 3)
        np.histogram(h, [-1, 0, 0.5, 4], weights=b), np.histogram(a[b > 0], 4), np.histogram2d(a[0], v, (2, 3))
    """,
}


@pytest.mark.parametrize("group", GROUPS)
def test_values_types_and_shapes(group):
    check_all(GROUPS[group], **ARRAYS)


@pytest.mark.parametrize("group", GROUPS)
def test_on_a_real_gpu(real_gpu, group):
    check_all(GROUPS[group], real_gpu, **ARRAYS)


@pytest.mark.parametrize(
    "expression",
    """
    a + c; a[6]; a[:, -9]; a[0, 0, 0]; a[[0, 6]]; v[u]; v[i]; a[1.5]; a[v]; a[..., ...]; a[v > 0]; a[::0]; a[:0][u]
    a.reshape(7, -1); a.sum(2); a.sum((0, 0)); a[:0].max(); a[:0].argmin(); np.nanargmax(h, 1); a[a > 99].min(); a @ b
    a @ 2; np.dot(a, b); np.einsum("ij,jk", a, b); np.stack([a, c]); np.concatenate([a, a.T]); a.transpose(0, 0)
    u + 300; u - -1; np.maximum(u, 256); i ** -1; 2 ** i; a << 1; (a > 0) - (b > 0); np.add(u, 1.5, out=u.copy())
    np.pad(a, -1); np.pad(a, 1.5); np.percentile(a, 101); np.bincount(i[0]  - 99, minlength=4)
    np.bincount(v, minlength=4); np.histogram(h); np.histogram(a, 3, (1, 0)); np.gradient(a[:1]); np.squeeze(a, 0)
    len(a[0, 0]); bool(a); a.size(); np.broadcast_to(a, (8, 6)); np.zeros(-len(a)); np.average(v, weights=v * 0)
    a.summ(); np.sum(a, axes=0); 1 / (len(a) - 6); np.take_along_axis(a, u, 1); np.choose(u, [1, 2])
    np.lib.stride_tricks.sliding_window_view(v, 9); np.split(a, 4)
    """.replace("\n    ", "; ")
    .strip("; ")
    .split("; "),
)
def test_errors(expression):
    check_error(eval(f"lambda {', '.join(ARRAYS)}: ({expression})"), *ARRAYS.values())
