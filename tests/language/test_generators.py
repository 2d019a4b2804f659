"""Generators, run through `call` and `compile_to_callable`."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl

x, y = hl.vars("x y")
IMAGE = np.arange(12, dtype=np.uint8).reshape(3, 4)
BYTES = {"source.type": "uint8"}


@hl.alias(scale_by_five={"gain": 5, **BYTES})
@hl.generator(name="scale")
class Scale:
    gain = hl.GeneratorParam(2)
    with_total = hl.GeneratorParam(False)

    source = hl.InputBuffer(None, 2)
    offset = hl.InputScalar(int)
    scaled = hl.OutputBuffer(hl.Int(32), 2)

    def configure(self):
        if self.with_total:
            self.add_output("total", hl.OutputScalar(hl.Int(32)))

    def generate(self):
        self.scaled[x, y] = hl.i32(self.source[x, y]) * self.gain + self.offset
        self.scaled.vectorize(x, self.natural_vector_size(hl.Int(32)), hl.TailStrategy.GuardWithIf)
        self.add_requirement(self.offset >= 0, "negative offset:", self.offset)
        if self.with_total:
            r = hl.RDom(self.source)
            self.total[()] = hl.sum(hl.i32(self.source[r.x, r.y]))


@pytest.fixture(autouse=True)
def _context():
    with hl.GeneratorContext(hl.get_jit_target_from_environment()):
        yield


def test_call_binds_buffers_and_numbers():
    scaled = Scale.call(hl.Buffer(IMAGE), offset=1, generator_params=BYTES)
    assert_array_equal(scaled.realize([4, 3]), IMAGE * 2 + 1)


def test_call_takes_parameters_and_returns_every_output():
    source, offset = hl.ImageParam(hl.UInt(8), 2), hl.Param(hl.Int(32), 7)
    scaled, total = Scale.call(source, offset, generator_params={**BYTES, "with_total": "true", "gain": "3"})
    source.set(IMAGE)
    assert_array_equal(scaled.realize([4, 3]), IMAGE * 3 + 7)
    assert total.realize()[()] == IMAGE.sum()


def test_callable_takes_inputs_then_outputs_and_checks_requirements():
    scale, out = Scale(BYTES).compile_to_callable(), np.zeros((3, 4), np.int32)
    scale(IMAGE, 4, out)
    assert_array_equal(out, IMAGE * 2 + 4)
    with pytest.raises(hl.HalideError, match="negative offset: -1"):
        scale(source=IMAGE, offset=-1, scaled=out)


def test_alias_presets_parameters():
    out = np.zeros((3, 4), np.int32)
    hl.create_callable_from_generator(hl.get_host_target(), "scale_by_five")(IMAGE, 0, out)
    assert_array_equal(out, IMAGE * 5)


@pytest.mark.parametrize(
    ("args", "kwargs", "phrase"),
    [
        ((IMAGE, 1, 2), {}, "allows at most 2 positional args, but 3 were specified"),
        ((IMAGE,), {}, "requires 2 args, but 1 were specified"),
        ((IMAGE, 1), {"offset": 2}, "Input offset specified multiple times"),
        ((IMAGE, 1), {"bias": 2}, "Unknown input 'bias'"),
        ((3.5, 1), {}, "Input source requires an ImageParam or Buffer argument"),
        ((IMAGE, IMAGE), {}, "Input offset requires a Param (or scalar literal) argument"),
        ((IMAGE.astype(np.int8), 1), {}, "Type mismatch for source:0: expected uint8 saw int8"),
        ((IMAGE[0], 1), {}, "Dimensions mismatch for source: expected 2 saw 1"),
        ((IMAGE, 1), {"generator_params": {}}, "No type has been specified for source"),
        ((IMAGE, 1), {"generator_params": {**BYTES, "gian": 1}}, "has no GeneratorParam(s) named: ['gian']"),
        ((IMAGE, 1), {"generator_params": {**BYTES, "source.dim": 3}}, "explicitly specified in the Python source"),
        ((IMAGE, 1), {"generator_params": "gain"}, "generator_params must be a dict"),
    ],
)
def test_misuse_is_explained(args, kwargs, phrase):
    with pytest.raises(hl.HalideError, match=re.escape(phrase)):
        Scale.call(*args, **{"generator_params": BYTES, **kwargs})


def test_outputs_must_be_defined_and_not_replaced():
    class Lazy(hl.Generator):
        out = hl.OutputBuffer(float, 1)

        def generate(self):
            with pytest.raises(AttributeError, match="Invalid write to field 'out'"):
                self.out = hl.Func()

    with pytest.raises(hl.HalideError, match="Output 'out' was not defined"):
        Lazy.call()


def test_names_are_registered_once():
    with pytest.raises(hl.HalideError, match="name scale is already in use"):
        hl.generator(name="scale")(type("Other", (), {}))
    with pytest.raises(hl.HalideError, match="Generator not found: nothing"):
        hl.create_callable_from_generator(hl.get_host_target(), "nothing")
