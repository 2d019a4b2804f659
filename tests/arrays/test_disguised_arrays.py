"""Arrays that are more, or less, than their memory. PyTorch's are in test_torch_on_the_host.py."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support.calling import mirror, ramp, scale, x

VALUES = ramp(3, 5)


@pytest.mark.parametrize(
    "use",
    [
        hl.Buffer,
        lambda masked: mirror(masked, 2.0),
        lambda masked: scale().call(masked, 2, np.empty_like(VALUES)),
        lambda masked: scale().call(VALUES, 2, masked),
    ],
)
def test_masked_elements_are_refused(use):
    use(np.ma.masked_greater(VALUES, 99))
    with pytest.raises(hl.HalideError, match=r"masked array.*filled"):
        use(np.ma.masked_greater(VALUES, 4))


def test_other_subclasses_are_their_memory(tmp_path):
    mapped = np.memmap(tmp_path / "values", np.float32, "w+", shape=VALUES.shape)
    scale().call(VALUES.view(np.recarray), 2, mapped)
    assert_array_equal(mapped, VALUES * 2)


def test_jax_does_not_narrow_a_result():
    jax = pytest.importorskip("jax")

    @hl.jit
    def wide(src):
        out = hl.Func()
        out[x] = hl.i64(src[x]) << 40
        return out

    values = jax.device_put(np.arange(4, dtype=np.int32), jax.devices("cpu")[0])
    with pytest.raises(hl.HalideError, match="jax_enable_x64"):
        wide(values)
    with jax.enable_x64():
        assert wide(values).tolist() == [i << 40 for i in range(4)]


def test_device_memory_reaches_numpy_only_as_a_copy(cuda):
    buffer = hl.Buffer(cuda.array(VALUES))
    assert_array_equal(np.asarray(buffer), VALUES)
    with pytest.raises(ValueError, match="needs a copy"):
        np.asarray(buffer, copy=False)
    with pytest.raises(BufferError, match="device memory"):
        memoryview(buffer)
