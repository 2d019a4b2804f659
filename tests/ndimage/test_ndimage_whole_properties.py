"""Random calls of the functions in whole_calls agree with SciPy, on both devices."""

import pytest
from whole_calls import (
    STATISTICS,
    check,
    distance_call,
    label_call,
    propagation_call,
    rank_call,
    seeds,
    statistic_call,
)


@pytest.mark.parametrize("seed", seeds(4))
def test_rank_filters(device, seed):
    check(device, rank_call, seed)


@pytest.mark.parametrize("seed", seeds(2))
def test_label(device, seed):
    check(device, label_call, seed)


@pytest.mark.parametrize("seed", seeds(2))
def test_propagation(device, seed):
    check(device, propagation_call, seed)


@pytest.mark.parametrize("seed", seeds(3))
def test_distances(device, seed):
    check(device, distance_call, seed)


@pytest.mark.parametrize("seed", seeds(len(STATISTICS)))
def test_statistics(device, seed):
    check(device, statistic_call, seed, STATISTICS[seed % len(STATISTICS)])
