"""Whole programs give NumPy's results, at one size and then, by the same fused function, at another."""

import numpy as np
import programs
import pytest

import devices
import halgo as hl
from support.interpreted import quickly
from support.numpy_oracle import check


def heat_plate(rng, n):
    params = {"width": 1.0 + n, "height": 2.0, "alpha": 0.1 * (n + 1), "hot": 100.0 - n}
    return rng.uniform(0, 50, (12 + 9 * n, 17 + 20 * n)).astype(np.float32), params


def shallow_water(rng, n):
    return rng.uniform(1, 2, 40 + 61 * n), rng.normal(0, 0.1, 40 + 61 * n), 0.1 + n


def acoustic_wave(rng, n):
    return rng.uniform(1500, 3000, (14 + 7 * n, 19 + 16 * n)), 10.0 - n, 150.0 + 20 * n


def land_cover(rng, n):
    shape = 13 + 8 * n, 21 + 14 * n
    bands = {name: rng.integers(0, 40, shape).astype(np.uint16) * 100 for name in ("blue", "red", "nir")}
    return bands, 55.0 - 9 * n, 120 + 70 * n


def terrain(rng, n):
    return rng.integers(200, 900, (11 + 12 * n, 18 + 15 * n)).astype(np.int16), 30.0 - 20 * n, 315 - 100 * n


def climate_trend(rng, n):
    cube = rng.normal(15, 3, (16 + 8 * n, 5 + 2 * n, 9 + 10 * n))
    cube[rng.random(cube.shape) < 0.15] = np.nan
    return cube, 4, 12 + 6 * n


def describe(rng, n):
    return rng.standard_t(3, (25 + 175 * n, 4 + n)), 2.5 + n


def gaussian_mixture(rng, n):
    d = 2 + 3 * n
    return rng.normal(0, 2, (50 + 83 * n, d)), rng.normal(0, 1, (3, d)), np.ones((3, d)), np.array([0.2, 0.3, 0.5])


def implied_volatility(rng, n):
    return rng.uniform(8, 14, 20 + 47 * n), 100.0 + n, rng.uniform(95, 105, 20 + 47 * n), 0.5 + n / 4, 0.02 + n / 100


def backtest(rng, n):
    prices = 100 * np.exp(rng.normal(0, 0.02, (60 + 190 * n, 3 + 2 * n)).cumsum(0))
    return prices, rng.uniform(1, 2, 3 + 2 * n), 3 + n, 8 + 4 * n


def band_envelope(rng, n):
    return rng.normal(0, 1, 200 + 333 * n), 1000.0 + 500 * n, 50.0 + n, 200.0 - n


def periodogram(rng, n):
    t = np.sort(rng.uniform(0, 20, 45 + 70 * n))
    return t, np.sin(3 * t) + rng.normal(0, 0.3, t.shape), 0.1 + n / 20, 2.0 + n


def molecular_dynamics(rng, n):
    lattice = np.indices((3, 3, 2 + n)).reshape(3, -1).T * (1.2 + n / 10) + 0.3
    return lattice + rng.normal(0, 0.03, lattice.shape), rng.normal(0, 1, lattice.shape), 3.6 + 0.3 * n


def mesh_properties(rng, n):
    count = 15 + 22 * n
    return rng.normal(0, 1, (count, 3)), np.array([rng.permutation(count)[:3] for _ in range(count + 4)]), 0.7 + n


def segment_photo(rng, n):
    return rng.integers(0, 256, (14 + 11 * n, 23 + 17 * n, 3)).astype(np.uint8), 2.4 - n / 5, 0.3 + n / 10


ARGUMENTS = (
    *(heat_plate, shallow_water, acoustic_wave, land_cover, terrain, climate_trend, describe, gaussian_mixture),
    *(implied_volatility, backtest, band_envelope, periodogram, molecular_dynamics, mesh_properties, segment_photo),
)
each_program = pytest.mark.parametrize("arguments", ARGUMENTS, ids=lambda arguments: arguments.__name__)


COMPILED = shallow_water, land_cover, molecular_dynamics, segment_photo
"""On the CPU the others are interpreted, unless HALGO_TEST_EXHAUSTIVE=1."""


def check_program(arguments, device):
    program = getattr(programs, arguments.__name__)
    fused = quickly(hl.fuse(program)) if device is devices.HOST and arguments not in COMPILED else hl.fuse(program)
    for n in range(2):
        check(program, *arguments(np.random.default_rng(n), n), device=device, fused=fused)


@each_program
def test_a_program_gives_numpys_results(arguments):
    check_program(arguments, devices.HOST)


@each_program
def test_a_program_gives_numpys_results_on_a_gpu(arguments, real_gpu):
    check_program(arguments, real_gpu)
