"""An automatic schedule can be printed for given arguments, and pasted onto a pipeline that is built anew."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from bench.workloads import TOLERANCE, WORKLOADS, error

PASTED = ["blur", "unsharp", "softmax", "equalize", "rms_norm", "transpose", "column_stats", "conv_layer"]


def paste(source, output):
    scope = {"hl": hl}
    exec(source, scope)
    scope["apply_schedule"](hl.Pipeline(output))


def target_of(device):
    return hl.Target("host-cuda" if device.name == "cuda" else "host")


def lowered(output, target, path):
    """The numbers in names depend on what was defined before."""
    output.compile_to_lowered_stmt(path, target=target)
    return re.sub(r"(?<=[A-Za-z_$])\d+", "#", path.read_text())


@pytest.mark.filterwarnings("error::halgo.PerformanceWarning")
@pytest.mark.parametrize("name", PASTED)
def test_a_pasted_schedule_gives_the_same_results(device, name):
    workload = WORKLOADS[name]
    inputs = workload.inputs("small")
    want = workload.reference(np, *inputs)
    inputs, (first, second) = (
        list(map(device.array, inputs)),
        (device.array(np.zeros_like(want, order="C")) for _ in "12"),
    )
    parameters, output = workload.build(hl, "none")
    automatic = output.compile_to_callable(parameters)
    source = automatic.schedule_source(*inputs, first)
    assert not device.numpy(first).any()
    assert ("gpu_" in source) == (device.name == "cuda")

    parameters, output = workload.build(hl, "none")
    paste(source, output)
    automatic(*inputs, first)
    output.compile_to_callable(parameters)(*inputs, second)
    assert_array_equal(device.numpy(second), device.numpy(first))
    assert error(device.numpy(second), want) <= TOLERANCE


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_pasted_schedule_gives_the_same_lowered_code(device, name, tmp_path):
    (_, applied), (_, pasted), target = (
        WORKLOADS[name].build(hl, "none"),
        WORKLOADS[name].build(hl, "none"),
        target_of(device),
    )
    results = hl.Pipeline(applied).apply_autoscheduler(target, hl.AutoschedulerParams())
    paste(results.schedule_source, pasted)
    assert lowered(pasted, target, tmp_path / "pasted") == lowered(applied, target, tmp_path / "applied")


def smooth(src, gain):
    x, y, r = hl.Var(), hl.Var(), hl.RDom([(-1, 3)])
    edge, rows, out = hl.BoundaryConditions.repeat_edge(src), hl.Func(), hl.Func()
    rows[x, y] = hl.sum(edge[x + r, y])
    out[x, y] = (rows[x, y - 1] + rows[x, y + 1]) * gain
    return out


def test_jit_functions_callables_funcs_and_pipelines_agree(device):
    values = device.array(np.ones((96, 256), np.float32))
    src, gain = hl.ImageParam(hl.Float(32), 2, "src"), hl.Param(hl.Float(32), "gain", 2)
    func, out = smooth(src, gain), device.array(np.zeros((96, 256), np.float32))
    source = func.compile_to_callable([src, gain]).schedule_source(values, 2.0, out)
    assert func.schedule_source(out, params={src: values}) == source
    assert hl.Pipeline(func).schedule_source([256, 96], params={"src": values}) == source
    traced = hl.jit(smooth).schedule_source(values, gain=2.0)
    assert re.findall(r"\.(\w+)\(", traced) == re.findall(r"\.(\w+)\(", source)


def test_a_schedule_is_pasted_inside_a_jit_function_that_names_nothing(device):
    values = device.array(np.random.default_rng(0).integers(0, 9, (96, 256)).astype(np.float32))
    automatic = hl.jit(smooth)
    source = automatic.schedule_source(values, 2.0)

    @hl.jit
    def by_hand(src, gain):
        out = smooth(src, gain)
        paste(source, out)
        return out

    got, want = (device.array(np.zeros((96, 256), np.float32)) for _ in "12")
    by_hand(values, 2.0, out=got), automatic(values, 2.0, out=want)
    assert_array_equal(device.numpy(got), device.numpy(want))
    with pytest.raises(hl.HalideError, match="has scheduling directives already"):
        by_hand.schedule_source(values, 2.0)


@pytest.mark.parametrize("name", ["hl", "pipeline", "class", "3 d", "a'\"\\\n", "é😀", "__", "apply_schedule"])
def test_any_name_gives_valid_python(device, name):
    def build():
        x, y, r = hl.Var(name), hl.Var(name + "!"), hl.RDom([(0, 300)], name)
        total, out = hl.Func(name), hl.Func(name)
        total[y] += r * y
        out[x, y] = total[y] + x
        return out

    source, pasted = build().schedule_source([64, 64], target_of(device)), build()
    paste(source, pasted)
    y, x = np.mgrid[:64, :64]
    assert_array_equal(pasted.realize([64, 64]), y * (299 * 150) + x)


def named(*, gain=2, extra=False, rows="rows"):
    x, y = hl.vars("x y")
    edge, rows, out = hl.Func("edge"), hl.Func(rows), hl.Func("out")
    edge[x, y] = hl.sin(x * 0.1) + y
    rows[x, y] = sum(edge[x + i, y] for i in range(9))
    if extra:
        rows[x, y] += 1
    out[x, y] = sum(rows[x, y + i] for i in range(9)) * gain
    return out


def test_a_schedule_has_the_users_names_and_compound_directives(device):
    source = named().schedule_source([1024, 1024], target_of(device))
    assert re.search(r'pipeline\.funcs\(.*"rows", "out"', source)
    assert "args()" not in source
    assert re.search(r"tile\(x, y," if device.name == "cuda" else r"vectorize\(x, \d+", source)


def test_a_stale_schedule_says_so():
    source = named().schedule_source([1024, 1024])
    paste(source, named(gain=3))
    for changed in named(extra=True), named(rows="across"):
        with pytest.raises(hl.HalideError, match=r"has changed since .* Print it again"):
            paste(source, changed)


def test_bad_arguments_are_refused_as_a_call_would():
    function = hl.jit(smooth)
    with pytest.raises(hl.HalideError, match="are empty"):
        function.schedule_source(np.zeros((0, 8), np.float32), 1.0)
    with pytest.raises(hl.HalideError, match="has type float32"):
        function.schedule_source(np.zeros((8, 8), np.float32), 1.0, out=np.zeros((8, 8)))


def test_the_schedule_of_a_scan_that_names_nothing_is_pasted(device):
    def cumsum(a):
        x, r, out = hl.Var(), hl.RDom([(1, a.width() - 1)]), hl.Func()
        out[x] = a[x]
        out[r] += out[r - 1]
        return out

    values = device.array(np.ones(70_000, np.float32))
    source = hl.jit(cumsum).schedule_source(values)
    assert "block_scan" in source

    @hl.jit
    def by_hand(a):
        paste(source, out := cumsum(a))
        return out

    assert_array_equal(device.numpy(by_hand(values)), np.arange(1, 70_001))
