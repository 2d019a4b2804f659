"""NumPy programs in the manner of working scientists, written with no thought for halgo."""

# ruff: noqa: C408, RUF005, RUF046

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

GRAVITY = 9.81
SOLAR_IRRADIANCE = {"blue": 1997.0, "green": 1812.0, "red": 1533.0, "nir": 1039.0, "swir": 230.8}
CLASS_EDGES = np.array([-0.1, 0.1, 0.3, 0.6])
PALETTE = np.array([[0, 0, 255], [160, 82, 45], [240, 230, 140], [124, 252, 0], [0, 100, 0]], dtype=np.uint8)
ERF_COEFFICIENTS = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0]
RGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
D65 = (0.95047, 1.0, 1.08883)


def heat_plate(initial, params, steps=6):
    """Explicit diffusion with two held edges and two insulated ones."""
    u = np.array(initial, dtype=float)
    ny, nx = u.shape
    dx, dy = params["width"] / (nx - 1), params["height"] / (ny - 1)
    dt = 0.2 * min(dx, dy) ** 2 / params["alpha"]
    for _ in range(steps):
        un = u.copy()
        u[1:-1, 1:-1] = un[1:-1, 1:-1] + params["alpha"] * dt * (
            (un[1:-1, 2:] - 2 * un[1:-1, 1:-1] + un[1:-1, :-2]) / dx**2
            + (un[2:, 1:-1] - 2 * un[1:-1, 1:-1] + un[:-2, 1:-1]) / dy**2
        )
        u[0, :] = params["hot"]
        u[-1, :] = params.get("cold", 0.0)
        u[:, 0] = u[:, 1]
        u[:, -1] = u[:, -2]
    return u, float(np.abs(u - un).max())


def shallow_water(h, hu, dx, cfl=0.4, steps=3):
    """Lax-Friedrichs between reflecting walls, in place."""

    def flux(q):
        depth, discharge = q
        return np.array([discharge, discharge**2 / depth + 0.5 * GRAVITY * depth**2])

    q = np.zeros((2, len(h) + 2))
    q[0, 1:-1], q[1, 1:-1] = h, hu
    t = 0.0
    for _ in range(steps):
        q[0, [0, -1]] = q[0, [1, -2]]
        q[1, [0, -1]] = -q[1, [1, -2]]
        speed = np.max(np.abs(q[1] / q[0]) + np.sqrt(GRAVITY * q[0]))
        dt = cfl * dx / speed
        f = flux(q)
        faces = 0.5 * (f[:, 1:] + f[:, :-1]) - 0.5 * speed * np.diff(q, axis=1)
        q[:, 1:-1] -= dt / dx * (faces[:, 1:] - faces[:, :-1])
        t += dt
    h[:] = q[0, 1:-1]
    hu[:] = q[1, 1:-1]
    return t


def acoustic_wave(velocity, dx, frequency, nt=5, sponge=4):
    """A Ricker source in the middle of a model with absorbing edges, and a line of receivers."""
    nz, nx = velocity.shape
    dt = 0.5 * dx / velocity.max() / math.sqrt(2)
    taper = np.exp(-((0.1 * np.arange(sponge, 0, -1)) ** 2))
    damping = np.ones((nz, nx))
    damping[:sponge] *= taper[:, None]
    damping[-sponge:] *= taper[::-1, None]
    damping[:, :sponge] *= taper
    damping[:, -sponge:] *= taper[::-1]
    previous, current = np.zeros((nz, nx)), np.zeros((nz, nx))
    seismogram = np.empty((nt, nx))
    for it in range(nt):
        laplacian = sum(np.roll(current, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * current
        following = 2 * current - previous + (velocity * dt / dx) ** 2 * laplacian
        phase = (math.pi * frequency * (it * dt - 1 / frequency)) ** 2
        following[nz // 2, nx // 2] += (1 - 2 * phase) * np.exp(-phase)
        previous, current = current * damping, following * damping
        seismogram[it] = current[nz // 2 - 1]
    return current, seismogram


def land_cover(bands, sun_elevation, day_of_year, nodata=0):
    """Reflectance at the top of the atmosphere, vegetation classes, and a picture of them."""
    distance = 1 - 0.01672 * math.cos(math.radians(0.9856 * (day_of_year - 4)))
    rho = {}
    for name, counts in bands.items():
        radiance = np.where(counts == nodata, np.nan, counts.astype("float32") * 0.01)
        rho[name] = np.pi * radiance * distance**2 / (SOLAR_IRRADIANCE[name] * np.sin(np.deg2rad(sun_elevation)))
    with np.errstate(divide="ignore", invalid="ignore"):
        ndvi = (rho["nir"] - rho["red"]) / (rho["nir"] + rho["red"])
    cloud = (rho["blue"] > 0.06) & (ndvi < 0.2)
    ndvi[cloud] = np.nan
    valid = np.isfinite(ndvi)
    classes = np.digitize(np.nan_to_num(ndvi), CLASS_EDGES)
    picture = PALETTE[classes]
    picture[~valid] = (255, 255, 255)
    shares = np.bincount(classes[valid], minlength=len(PALETTE)) / np.count_nonzero(valid)
    return {"ndvi": ndvi, "picture": picture, "shares": shares, "mean": ndvi[valid].mean(), "cloud": cloud.mean()}


def terrain(dem, cell_size=30.0, azimuth=315, altitude=45):
    """Hillshade, roughness and the direction of steepest descent."""
    dem = np.asarray(dem, dtype=np.float64)
    if dem.ndim != 2:
        raise ValueError("the elevation model must be 2-D")
    dzdy, dzdx = np.gradient(dem, cell_size)
    slope = np.arctan(np.hypot(dzdx, dzdy))
    aspect = np.arctan2(-dzdx, dzdy) % (2 * np.pi)
    zenith, bearing = np.radians(90 - altitude), np.radians(360.0 - azimuth)
    shade = np.cos(zenith) * np.cos(slope) + np.sin(zenith) * np.sin(slope) * np.cos(bearing - aspect)
    padded = np.pad(dem, 1, mode="edge")
    rows, cols = dem.shape
    offsets = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if (i, j) != (0, 0)]
    drops = np.empty((8,) + dem.shape)
    for k, (i, j) in enumerate(offsets):
        drops[k] = (dem - padded[1 + i : 1 + i + rows, 1 + j : 1 + j + cols]) / (cell_size * math.hypot(i, j))
    direction = (2 ** np.argmax(drops, axis=0)).astype(np.uint8)
    direction[drops.max(axis=0) <= 0] = 0
    roughness = sliding_window_view(padded, (3, 3)).std(axis=(-2, -1))
    return np.clip(shade, 0, 1), direction, roughness


def climate_trend(cube, period=4, min_samples=5):
    """A least-squares trend at each place of a series with gaps, less its seasons."""
    nt = cube.shape[0]
    seasons = np.nanmean(cube.reshape(-1, period, *cube.shape[1:]), axis=0)
    anomaly = cube - np.tile(seasons, (nt // period, 1, 1))
    good = ~np.isnan(anomaly)
    n = good.sum(axis=0)
    t = np.where(good, np.arange(nt)[:, np.newaxis, np.newaxis], np.nan)
    dt, dy = t - np.nanmean(t, axis=0), anomaly - np.nanmean(anomaly, axis=0)
    slope = np.nansum(dt * dy, axis=0) / np.nansum(dt**2, axis=0)
    error = np.sqrt(np.nansum((dy - slope * dt) ** 2, axis=0) / np.maximum(n - 2, 1) / np.nansum(dt**2, axis=0))
    slope[n < min_samples] = np.nan
    weights = np.cos(np.deg2rad(np.linspace(-80, 80, cube.shape[1])))
    overall = np.average(np.nanmean(slope, axis=1), weights=weights)
    return slope, slope / error, overall


def describe(table, clip_sigma=2.5):
    """Moments, robust spread and correlations of a table's columns."""
    x = np.atleast_2d(np.asarray(table))
    if not np.issubdtype(x.dtype, np.floating):
        x = x.astype(float)
    n, p = x.shape
    z = (x - x.mean(0)) / x.std(0, ddof=1)
    median = np.median(x, axis=0)
    mad = 1.4826 * np.median(np.abs(x - median), axis=0)
    q1, q3 = np.percentile(x, [25, 75], axis=0)
    outliers = np.abs(x - median) > clip_sigma * mad
    correlation = np.corrcoef(x, rowvar=False)
    np.fill_diagonal(correlation, 0)
    return dict(
        skew=np.mean(z**3, axis=0) * n**2 / ((n - 1) * (n - 2)),
        kurtosis=(z**4).mean(axis=0) - 3,
        iqr=q3 - q1,
        outliers=outliers.any(axis=1).sum(),
        strongest=np.abs(correlation).max(),
        pairs=correlation[np.triu_indices(p, k=1)],
    )


def gaussian_mixture(x, means, variances, weights, iterations=2):
    """Expectation and maximization, with diagonal covariances."""

    def logsumexp(a, axis):
        top = np.max(a, axis=axis, keepdims=True)
        return np.squeeze(top, axis) + np.log(np.sum(np.exp(a - top), axis=axis))

    n, d = x.shape
    for _ in range(iterations):
        log_p = np.zeros((n, len(weights)))
        for k in range(len(weights)):
            distance = ((x - means[k]) ** 2 / variances[k]).sum(1)
            log_p[:, k] = np.log(weights[k]) - 0.5 * (d * math.log(2 * math.pi) + np.log(variances[k]).sum() + distance)
        total = logsumexp(log_p, 1)
        resp = np.exp(log_p - total[:, None])
        nk = resp.sum(axis=0) + 10 * np.finfo(resp.dtype).eps
        means = resp.T @ x / nk[:, None]
        variances = np.dot(resp.T, x * x) / nk[:, None] - means**2 + 1e-3
        weights = nk / n
    return means, variances, weights, resp.argmax(1), total.mean()


def normal_cdf(x):
    t = 1.0 / (1.0 + 0.3275911 * np.abs(x) / math.sqrt(2.0))
    return 0.5 * (1.0 + np.sign(x) * (1.0 - np.polyval(ERF_COEFFICIENTS, t) * np.exp(-x * x / 2)))


def implied_volatility(price, spot, strike, expiry, rate=0.02, kind="call"):
    """Newton's method on the Black-Scholes formula."""
    if isinstance(expiry, (int, float)):
        expiry = np.full_like(strike, expiry)
    sign = {"call": 1, "put": -1}[kind]
    sigma = np.full(strike.shape, 0.3)
    discount = np.exp(-float(rate) * expiry)
    for _ in range(4):
        d1 = (np.log(spot / strike) + (rate + sigma**2 / 2) * expiry) / (sigma * np.sqrt(expiry))
        d2 = d1 - sigma * np.sqrt(expiry)
        model = sign * (spot * normal_cdf(sign * d1) - strike * discount * normal_cdf(sign * d2))
        vega = spot * np.sqrt(expiry) * np.exp(-0.5 * d1**2) / np.sqrt(2 * np.pi)
        step = np.divide(model - price, vega, out=np.zeros_like(vega), where=vega > 1e-8)
        sigma -= step
        np.clip(sigma, 0.05, 2.0, out=sigma)
    return sigma, vega


def backtest(prices, weights, fast=3, slow=8, cost=0.001):
    """A crossover of moving averages, and its risks."""

    def moving_average(a, window):
        total = np.cumsum(np.insert(a, 0, 0, axis=0), axis=0)
        out = np.full(a.shape, np.nan)
        out[window - 1 :] = (total[window:] - total[:-window]) / window
        return out

    returns = np.diff(np.log(prices), axis=0, prepend=np.log(prices[:1]))
    signal = np.where(moving_average(prices, fast) > moving_average(prices, slow), 1.0, -1.0)
    signal[:slow] = 0
    position = np.vstack([np.zeros(prices.shape[1]), signal[:-1]])
    turnover = np.abs(np.diff(position, axis=0, prepend=0))
    pnl = (position * returns - cost * turnover) @ (weights / weights.sum())
    equity = np.cumprod(1 + pnl)
    drawdown = 1 - equity / np.maximum.accumulate(equity)
    value_at_risk = -np.quantile(pnl, 0.05)
    shortfall = -pnl[pnl <= -value_at_risk].mean()
    sharpe = math.sqrt(252) * pnl.mean() / pnl.std(ddof=1)
    return equity, drawdown.max(), int(drawdown.argmax()), sharpe, value_at_risk, shortfall


def band_envelope(x, fs, low, high, taps=15):
    """A windowed-sinc filter, then the loudness and the crossings of frames."""
    x = x - np.mean(x)
    m = np.arange(taps) - (taps - 1) / 2
    kernel = (2 * high / fs * np.sinc(2 * high / fs * m) - 2 * low / fs * np.sinc(2 * low / fs * m)) * np.hamming(taps)
    y = np.convolve(x, kernel, mode="same")
    y = np.append(y[0], y[1:] - 0.97 * y[:-1])
    size = int(round(0.016 * fs))
    hop = size // 2
    count = 1 + (len(y) - size) // hop
    frames = y[np.arange(size)[None, :] + hop * np.arange(count)[:, None]] * np.hanning(size)
    level = 20 * np.log10(np.sqrt(np.mean(frames**2, axis=1)) + 1e-12)
    crossings = np.count_nonzero(np.diff(np.signbit(frames[:, 1:-1]), axis=1), axis=1)
    times = (np.arange(count) * hop + size / 2) / fs
    return np.interp(np.arange(len(x)) / fs, times, level), crossings


def periodogram(t, y, f_min, f_max, count=24):
    """Lomb and Scargle's, for uneven samples, and the light curve folded at its peak."""
    frequencies = np.logspace(np.log10(f_min), np.log10(f_max), count)
    omega = 2 * np.pi * frequencies[:, None]
    y = (y - y.mean()) / y.std()
    tau = np.arctan2(np.sin(2 * omega * t).sum(-1), np.cos(2 * omega * t).sum(-1))[:, None] / (2 * omega)
    c, s = np.cos(omega * (t - tau)), np.sin(omega * (t - tau))
    power = 0.5 * ((c @ y) ** 2 / np.einsum("ij,ij->i", c, c) + (s @ y) ** 2 / np.einsum("ij,ij->i", s, s))
    peaks = np.r_[False, (power[1:-1] > power[:-2]) & (power[1:-1] > power[2:]), False]
    best = frequencies[np.argmax(power)]
    phase = np.mod(t * best, 1.0)
    totals, edges = np.histogram(phase, bins=8, range=(0, 1), weights=y)
    counts, _ = np.histogram(phase, bins=edges)
    return power, peaks, best, totals / np.maximum(counts, 1), np.trapezoid(power, frequencies)


def molecular_dynamics(pos, vel, box, dt=0.002, cutoff=2.5, steps=2):
    """Velocity Verlet for Lennard-Jones particles in a periodic box, in place."""

    def forces(pos):
        delta = pos[:, None, :] - pos[None, :, :]
        delta -= box * np.round(delta / box)
        r2 = np.sum(delta**2, axis=-1)
        r2[np.diag_indices_from(r2)] = np.inf
        near = r2 < cutoff**2
        inv6 = np.zeros_like(r2)
        inv6[near] = (1.0 / r2[near]) ** 3
        energy = np.triu(4 * inv6 * (inv6 - 1), 1).sum()
        return np.einsum("ij,ijk->ik", 24 * inv6 * (2 * inv6 - 1) / r2, delta), energy

    force, potential = forces(pos)
    for _ in range(steps):
        vel += 0.5 * dt * force
        pos += dt * vel
        pos %= box
        force, potential = forces(pos)
        vel += 0.5 * dt * force
    cells = np.floor(pos[:, :2] / box * 4).astype(int)
    density = np.zeros((4, 4))
    np.add.at(density, (cells[:, 0], cells[:, 1]), 1.0)
    return potential, 0.5 * np.sum(np.linalg.norm(vel, axis=1) ** 2), density


def mesh_properties(vertices, faces, angle, axis=(0, 0, 1)):
    """Turns a triangle mesh, and gives its normals, area, volume and extent."""
    k = np.asarray(axis, dtype=float)
    k = k / np.linalg.norm(k)
    cross = np.array([[0, -k[2], k[1]], [k[2], 0, -k[0]], [-k[1], k[0], 0]])
    rotation = np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross.dot(cross)
    points = (vertices - vertices.mean(axis=0)) @ rotation.T
    a, b, c = (points[faces[:, i]] for i in range(3))
    face_normals = np.cross(b - a, c - a)
    areas = 0.5 * np.linalg.norm(face_normals, axis=1)
    normals = np.zeros_like(points)
    for corner in faces.T:
        np.add.at(normals, corner, face_normals)
    length = np.linalg.norm(normals, axis=1, keepdims=True)
    length[length == 0] = 1
    normals /= length
    volume = abs(np.linalg.det(points[faces]).sum()) / 6
    homogeneous = np.column_stack([points, np.ones(len(points))])
    return homogeneous, normals, areas.sum(), volume, np.ptp(points, axis=0)


def segment_photo(image, gamma=2.4, vignette=0.3):
    """Lightness, equalized and cut at Otsu's threshold, with the centre of what is bright."""
    assert image.dtype == np.uint8 and image.shape[-1] == 3
    height, width = image.shape[:2]
    rgb = image / 255.0
    dark = rgb <= 0.04045
    rgb[dark] /= 12.92
    rgb[~dark] = np.power((rgb[~dark] + 0.055) / 1.055, gamma)
    xyz = np.tensordot(rgb, RGB_TO_XYZ, axes=([2], [1])) / D65
    yy, xx = np.mgrid[:height, :width]
    radius = np.hypot(yy - height / 2, xx - width / 2) / max(height, width)
    lightness = np.cbrt(xyz[..., 1]) * (1 - vignette * radius**2)
    gray = np.uint8(np.clip(lightness * 255, 0, 255))
    hist, _ = np.histogram(gray.ravel(), 256, [0, 256])
    below = hist.cumsum()
    equalized = (255 * below // below[-1]).astype("uint8")[gray]
    moment = np.cumsum(hist * np.arange(256))
    with np.errstate(all="ignore"):
        between = (moment[-1] * below - moment * gray.size) ** 2.0 / (below * (gray.size - below))
    threshold = np.nanargmax(between)
    bright = gray > threshold
    brightest = np.unravel_index(np.argmax(gray), gray.shape)
    return equalized, bright, (yy[bright].mean(), xx[bright].mean()), brightest
