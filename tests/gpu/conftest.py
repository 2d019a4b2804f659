"""What the tests on a real GPU share."""

import pytest


@pytest.fixture
def torch(real_gpu):
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    yield module
    module.cuda.synchronize()
