"""Filters, morphology and interpolation against SciPy, on seeded calls.

HALGO_NDIMAGE_SEEDS sets the number of calls for each family, and HALGO_NDIMAGE_FIRST_SEED where they begin.
"""

import os

import pytest
from random_calls import FAMILIES, check, random_call

FIRST = int(os.environ.get("HALGO_NDIMAGE_FIRST_SEED", "0"))
COUNT = int(os.environ.get("HALGO_NDIMAGE_SEEDS", "0"))


def seeds(usual, start=0):
    return range(FIRST + start, FIRST + start + (COUNT or usual))


@pytest.mark.parametrize("seed", seeds(4))
@pytest.mark.parametrize("family", FAMILIES)
def test_on_the_host(family, seed):
    check(random_call(family, seed, is_large=seed % 4 == 3))


@pytest.mark.parametrize("seed", seeds(1, start=10_000))
@pytest.mark.parametrize("family", FAMILIES)
def test_on_a_device(family, seed, cuda):
    check(random_call(family, seed, is_large=cuda.is_real and seed % 2), cuda.array, cuda.numpy)


@pytest.mark.parametrize("seed", seeds(2, start=20_000))
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_on_a_frameworks_device_arrays(framework, family, seed, real_gpu):
    module, call = pytest.importorskip(framework), random_call(family, seed, is_large=seed % 2)
    if framework == "cupy":
        check(call, module.asarray, lambda array: array.get())
    else:
        check(call, lambda a: module.from_numpy(a.copy("K")).cuda(), lambda a: a.cpu().numpy())
