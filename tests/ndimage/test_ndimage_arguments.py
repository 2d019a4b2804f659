"""The argument handling that all of halgo.ndimage shares."""

import numpy as np
import pytest

import halgo as hl
from halgo import ndimage
from halgo.ndimage._arguments import check_window
from halgo.ndimage._arrays import TYPES, as_array, dtype_of
from halgo.ndimage._image import Image
from halgo.ndimage._output import Output


@hl.jit(static=("dtype",))
def previous(source, dtype):
    image = Image.of(source).to(TYPES[dtype])
    return image.like("previous", image.extended([0], "wrap").shifted({0: -1})).func


def rolled(values, output=None):
    values = as_array(values)
    result = Output(output, dtype_of(values), values.shape)
    return result.fill(previous, values, result.dtype)


def test_lists_and_swapped_arrays_are_inputs():
    assert rolled([[1, 2], [3, 4]]).tolist() == [[3, 4], [1, 2]]
    assert rolled(np.array([1, 2, 3], ">i8")).tolist() == [3, 1, 2]


def test_an_output_is_a_type_or_an_array_or_the_input():
    values = np.array([-4.7, 300.2, 1.9])
    assert rolled(values, np.uint8).tolist() == [1, 252, 44]
    assert rolled(values, ">f8").dtype == ">f8"
    for output in np.zeros(3, ">f8"), values:
        assert rolled(values, output) is output
        assert output.tolist() == [1.9, -4.7, 300.2]
    with pytest.raises(RuntimeError, match="output shape"):
        rolled(values, np.zeros(4))


def test_a_window_covers_every_axis():
    assert check_window(3, (4, 3), None, (1, 0), (2, 0)) == ((3, 1, 4), (-1, 0, -3), None)
    with pytest.raises(ValueError, match="Invalid origin 2"):
        check_window(1, 4, None, 2, None)


def test_what_is_missing_raises_by_name():
    with pytest.raises(NotImplementedError, match="watershed_ift"):
        ndimage.watershed_ift([1], [1])
    with pytest.raises(hl.HalideError, match="complex data"):
        rolled([1j])
