"""Arguments that Halide takes or refuses, and the answers of its bounds queries."""

import numpy as np
import pytest

import halgo as hl

x, y = hl.vars("x y")


def test_a_buffer_of_one_dimension_is_iterable():
    ramp = hl.lambda_func(x, x * 3).realize([4])
    assert list(ramp) == [0, 3, 6, 9]
    assert list(ramp.cropped(0, 1, 2)) == [3, 6]
    assert 6 in ramp


def test_a_buffer_is_neither_rows_nor_a_tuple():
    with pytest.raises(TypeError, match="2 dimensions is not iterable"):
        list(hl.Buffer(hl.Int(32), [2, 2]))
    with pytest.raises(TypeError, match="got Buffer"):
        hl.Func()[x] = hl.Buffer(hl.Int(32), [2])


@pytest.mark.parametrize("half", [12 / 2, np.float32(6)])
def test_a_whole_float_is_a_size(half):
    source, r, inner, out = hl.ImageParam(hl.Int(32), 1), hl.RDom([(0.0, half)]), hl.Func(), hl.Func()
    source.dim(0).set_bounds(0.0, half).set_stride(1.0).set_estimate(0, half)
    inner[x] = hl.BoundaryConditions.repeat_edge(hl.Func(source), [(0, half)])[x]
    out[x] = hl.sum(inner[x + r])
    inner.compute_root().align_storage(x, half).bound_storage(x, half * 2)
    out.set_estimates([(0, half)]).set_estimate(x, 0, half + 0.5)
    source.set(np.arange(6, dtype=np.int32))
    assert list(out.realize([2])) == [15, 20]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda f, image: hl.RDom([(0, 2.5)]),
        lambda f, image: hl.RDom([(0, "4")]),
        lambda f, image: hl.RDom([(0, None)]),
        lambda f, image: image.dim(0.0),
        lambda f, image: image.store_in("heap"),
        lambda f, image: f.compute_at(x, x),
        lambda f, image: f.gpu_lanes(x, "cuda"),
        lambda f, image: f.prefetch("f", x, x, 1),
        lambda f, image: f.realize("4"),
        lambda f, image: f.realize([x, 4]),
        lambda f, image: x.same_as("x"),
        lambda f, image: hl.Int(32).can_represent("int8"),
        lambda f, image: hl.GeneratorContext("host"),
        lambda f, image: hl.Pipeline(f).apply_autoscheduler("host", hl.AutoschedulerParams("Adams2019")),
    ],
)
def test_an_argument_of_the_wrong_type_is_a_type_error(misuse):
    with pytest.raises(TypeError, match="incompatible function arguments"):
        misuse(hl.lambda_func(x, y, x + y), hl.ImageParam(hl.Int(32), 2))


class Sum:
    """f[x, y] = a[x + 1, y] + b[x, y] + p, which is written to out."""

    def __init__(self):
        self.a, self.b = hl.ImageParam(hl.Int(32), 2, "a"), hl.ImageParam(hl.Int(32), 2, "b")
        self.p = hl.Param(hl.Int(32), "p", 24)
        self.f = hl.lambda_func(x, y, self.a[x + 1, y] + self.b[x, y] + self.p)
        self.out = self.f.output_buffer()


def row(buffer):
    return buffer.dim(0).min(), buffer.dim(0).extent(), buffer.dim(1).stride()


@pytest.mark.parametrize(
    ("declare", "output", "first_input"),
    [
        (lambda s: s.out.dim(0).set_bounds(-2, 32), (-2, 32, 32), (-1, 32, 32)),
        (lambda s: s.out.dim(0).set_bounds(3, 8), (3, 8, 8), (4, 8, 8)),
        (lambda s: s.out.dim(0).set_extent(s.out.width() // 8 * 8), (0, 16, 16), (1, 16, 16)),
        (lambda s: s.out.dim(0).set_extent(s.p), (0, 24, 24), (1, 24, 24)),
        (lambda s: s.out.dim(1).set_stride(64), (0, 10, 64), (1, 10, 10)),
        (lambda s: s.f.vectorize(x, 8, hl.TailStrategy.RoundUp), (0, 16, 16), (1, 16, 16)),
        (lambda s: s.a.dim(0).set_min(0), (0, 10, 10), (0, 11, 11)),
        (lambda s: s.a.dim(0).set_extent(s.out.width() * 2), (0, 10, 10), (1, 20, 20)),
        (lambda s: (s.a.dim(1).set_stride(s.b.width()), s.b.dim(0).set_extent(20)), (0, 10, 10), (1, 10, 20)),
    ],
)
def test_a_bounds_query_meets_the_declarations(declare, output, first_input):
    pipeline, query = Sum(), hl.Buffer.make_bounds_query(hl.Int(32), [10, 3])
    declare(pipeline)
    pipeline.f.infer_input_bounds(query)
    assert (row(query), row(pipeline.a.get())) == (output, first_input)
    query.allocate()
    pipeline.f.realize(query)
    assert query.all_equal(24)


def test_sizes_are_widened_to_the_declarations_and_cropped_again():
    pipeline = Sum()
    pipeline.out.dim(0).set_bounds(-2, 32)
    pipeline.f.infer_input_bounds([10, 3])
    assert row(pipeline.f.realize([10, 3])) == (0, 10, 32)


def test_a_declaration_that_is_too_small_fails_the_query():
    pipeline = Sum()
    pipeline.a.dim(0).set_extent(4)
    with pytest.raises(hl.HalideError, match=r"a needs an extent of 10 in dimension 0, but that is declared to be 4"):
        pipeline.f.infer_input_bounds([10, 3])


def test_a_generator_gives_its_pipeline_and_arguments():
    @hl.generator(name="described")
    class Described:
        gain = hl.InputScalar(hl.Int(32))
        out = hl.OutputBuffer(hl.Int(32), 1)

        def generate(self):
            self.out[x] = x * self.gain

    with hl.GeneratorContext(hl.Target("host")):
        generator = Described()
    assert [info.name for info in generator._get_arginfos()] == ["gain", "out"]
    generator._get_input_parameter("gain").set_scalar(2)
    assert (
        list(generator._build_pipeline().realize([3]))
        == list(generator._get_output_func("out").realize([3]))
        == [0, 2, 4]
    )
    with pytest.raises(hl.HalideError, match="Unknown input: out"):
        generator._get_input_parameter("out")
