"""A PyTorch DataLoader's workers use the pipeline that their dataset was made with."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

x, y = hl.vars("x y")
IMAGE = np.arange(48, dtype=np.int32).reshape(6, 8)
ITEMS = 6


@hl.jit
def brighten(source, gain):
    out = hl.Func()
    out[x, y] = source[x, y] * gain
    return out


class Brightened:
    def __init__(self):
        self.source, self.gain = hl.ImageParam(hl.Int(32), 2, "source"), hl.Param(hl.Int(32), "gain")
        self.func = hl.Func("brightened")
        self.func[x, y] = self.source[x, y] * self.gain
        self.func.compute_root().parallel(y)
        self.source.set(IMAGE)
        self.call = self.func.compile_to_callable([self.source, self.gain])
        self.function = brighten

    def __len__(self):
        return ITEMS

    def __getitem__(self, index):
        for _ in range(40):  # enough garbage to start Go's collector
            repr(sum(x * term for term in range(100)))
        self.gain.set(index)
        called, fresh = np.empty_like(IMAGE), hl.Func()
        self.call(IMAGE, index, called)
        fresh[x, y] = self.func[x, y]
        return np.stack([called, self.func.realize([8, 6]), fresh.realize([8, 6]), self.function(IMAGE, index)])


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_run_and_extend_the_parents_pipeline(start_method):
    dataset = Brightened()
    assert_array_equal(dataset[2], [IMAGE * 2] * 4)
    loader = torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=2, multiprocessing_context=start_method, timeout=120
    )
    assert_array_equal(list(loader), [[IMAGE * index] * 4 for index in range(ITEMS)])
