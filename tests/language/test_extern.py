"""Extern Funcs follow Halide's buffer layout and bounds queries."""

import ctypes
import multiprocessing
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import bind, noise, run, variables

x, y, c, xo, xi, yo, yi, *_ = variables()
IMAGE = noise((9, 30))
Int = hl.Int(32)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("extern") / "stages.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, Path(__file__).with_name("extern_stages.c")], check=True)
    return ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)


def neighbours(function, source, reach=2):
    before, middle, out = hl.funcs("before middle out")
    before[x, y] = source[x, y] * 3
    middle.define_extern(function, [before, reach], Int, [x, y])
    out[x, y] = middle[x + 4, y + 1] + 1
    return before, middle, out


def expected(reach=2):
    return (IMAGE[1:, 4 - reach :][:, :20] + IMAGE[1:, 4 + reach :][:, :20]) * 3 + 1


@pytest.mark.parametrize("form", ["ctypes", "address", "name"])
def test_a_function_is_called_between_stages(library, form):
    address = ctypes.cast(library.add_neighbours, ctypes.c_void_p).value
    function = {"ctypes": library.add_neighbours, "address": address, "name": "add_neighbours"}[form]
    reach = hl.Param(Int, "reach")
    _, middle, out = neighbours(function, bind(IMAGE), reach)
    assert middle.is_extern()
    assert not out.is_extern()
    for value in (2, 4):
        reach.set(value)
        assert_array_equal(run(out, 20, 8), expected(value))


def test_the_stages_around_it_are_scheduled_automatically(library, device):
    function = hl.jit(lambda src: neighbours(library.add_neighbours, src)[2])
    src, out = device.array(IMAGE), device.array(np.zeros((8, 20), np.int32))
    function(src, out=out)
    assert_array_equal(device.numpy(out), expected())
    source = function.schedule_source(src, out=out)
    assert "before.compute_root()" in source
    assert ("gpu_" if device.name == "cuda" else "vectorize") in source


def test_an_extern_function_is_a_stage_of_a_profile(library):
    stages = neighbours(library.add_neighbours, bind(IMAGE))[2].profile([20, 8]).stages
    assert [stage.name for stage in stages] == ["before", "add_neighbours", "out"]
    assert (stages[1].bytes_read, stages[1].bytes_written) == (stages[0].bytes_written, stages[2].bytes_read)


def test_the_symbol_hook_is_asked(library):
    address = ctypes.cast(library.add_neighbours, ctypes.c_void_p).value
    handlers = hl.default_jit_handlers()
    handlers.custom_get_symbol = {"alias": address}.get
    try:
        assert_array_equal(run(neighbours("alias", bind(IMAGE))[2], 20, 8), expected())
    finally:
        handlers.custom_get_symbol = None


def test_inner_levels_are_moved_to_root(library):
    before, middle, out = neighbours(library.add_neighbours, bind(IMAGE))
    before.compute_at(out, y).vectorize(x, 4)
    middle.compute_at(out.parallel(y).vectorize(x, 8), y)
    assert_array_equal(run(out, 20, 8), expected())


def test_gpu_stages_surround_it(library, cuda):
    before, _, out = neighbours(library.add_neighbours, bind(IMAGE))
    for func in (before, out):
        func.compute_root().gpu_tile(x, y, xo, yo, xi, yi, 4, 4)
    assert_array_equal(run(out, 20, 8), expected())


def test_queries_reach_the_inputs(library):
    src = hl.ImageParam(Int, 2, "src")
    first, second = hl.funcs("first second")
    first.define_extern(library.add_neighbours, [src, 1], Int, 2)
    second.define_extern(library.add_neighbours, [first, 2], Int, 2)
    second.infer_input_bounds([10, 4])
    assert (src.get().dim(0).min(), src.get().dim(0).extent(), src.get().dim(1).extent()) == (-3, 16, 4)
    np.asarray(src.get())[:] = IMAGE[:4, :16]
    assert_array_equal(run(second, 10, 4), sum(IMAGE[:4, start : start + 10] for start in (0, 2, 4, 6)))
    with pytest.raises(hl.HalideError, match="src is accessed at 13"):
        second.realize([11, 4])


def test_a_query_may_widen_a_tuple(library):
    pair, out = hl.funcs("pair out")
    pair.define_extern(library.coordinates, [], [Int, Int], 2)
    out[x, y] = pair[x - 1, y][0] + 100 * pair[x - 1, y][1]
    assert_array_equal(run(out, 11, 3), np.arange(-1, 10) + 100 * np.arange(3)[:, None])


def test_scalars_arrive_in_their_types(library):
    scalars = [hl.i8(-1), 1.5, hl.u16(60000), hl.f64(0.1), hl.i64(-(2**40)), 2.5]
    scalars += [7, 3.5, 8, 4.5, 9, 5.5, 10, 6.5, 11, 7.5, 12, 8.5, hl.f64(9.5)]
    listed = hl.Func()
    listed.define_extern(library.list_arguments, scalars, type=hl.Float(64), dimensionality=1)
    assert run(listed, 19).tolist() == [-1, 1.5, 60000, 0.1, -(2**40), 2.5, *scalars[6:-1], 9.5]


def test_a_python_callback_may_run_a_pipeline():
    inner, outer, results = hl.lambda_func(x, x + 1), hl.Func(), []

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
    def callback(buffer):
        results.append(run(inner, 2).tolist())
        return 0

    outer.define_extern(callback, [], Int, 0)
    outer.realize([])
    assert results == [[1, 2], [1, 2]]  # the query, then the call


@pytest.mark.parametrize(
    ("name", "reach", "phrase"),
    [
        ("add_neighbours", -1, "bounds inference call to external stage add_neighbours returned non-zero value: 7"),
        ("add_neighbours", 0, "call to extern stage add_neighbours returned non-zero value: 9"),
        ("halgo_has_no_such_function", 1, "was not found"),
    ],
)
def test_failures_are_reported(library, name, reach, phrase):
    with pytest.raises(hl.HalideError, match=phrase):
        neighbours(name, bind(IMAGE), reach)[2].realize([20, 8])


def test_arguments_know_their_kind():
    sources = [hl.Func(), hl.ImageParam(Int, 1), hl.Buffer(IMAGE), 3, hl.Param(Int)]
    arguments = map(hl.ExternFuncArgument, sources)
    kinds = [[a.is_func(), a.is_image_param(), a.is_buffer(), a.is_expr()] for a in arguments]
    assert_array_equal(kinds, np.eye(4)[[0, 1, 2, 3, 3]])
    assert not hl.ExternFuncArgument().defined()


def test_a_forked_child_keeps_the_function(library):
    out = neighbours(library.add_neighbours, bind(IMAGE))[2]
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_array_equal(run(out, 20, 8), expected()))
    child.start()
    child.join()
    assert child.exitcode == 0
