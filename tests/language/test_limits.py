"""Pipelines beyond the stated limits are refused clearly, large ones within them run, and Ctrl-C stops both."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from halgo._go.bridge import call_slow
from support import run

x, y, c = hl.Var("x"), hl.Var("y"), hl.Var("c")
LIMIT = "limit|too (deep|many|large)|more than|exceeds|out of memory"


def nested(depth):
    value = hl.u32(x)
    for _ in range(depth):
        value = value * 3 ^ 5
    out = hl.Func("nested")
    out[x] = value
    return out


def chain(length, stored):
    stage = hl.Func("first")
    stage[x] = x
    for _ in range(length):
        previous, stage = stage, hl.Func()
        stage[x] = previous[x] + 1
        if stored:
            stage.compute_root()
    return stage


def test_deep_expression_runs():
    want = np.arange(4, dtype=np.uint32)
    for _ in range(1000):
        want = want * 3 ^ 5
    assert_array_equal(run(nested(1000), 4), want)


def test_deeper_expression_is_refused():
    with pytest.raises(hl.HalideError, match=LIMIT):
        run(nested(1_000_000), 4)


def test_expression_that_doubles_as_a_tree_runs():
    value, want, out = hl.u32(x), np.arange(4, dtype=np.uint32), hl.Func("doubling")
    for _ in range(80):
        value, want = (value >> 1) + (value ^ 9), (want >> 1) + (want ^ 9)
    out[x] = value
    assert_array_equal(run(out.vectorize(x, 4), 4), want)


@pytest.mark.parametrize("stored", [False, True], ids=["unscheduled", "stored"])
def test_300_stages_run(stored):
    assert_array_equal(run(chain(300, stored), 4), np.arange(4) + 300)


def test_far_more_stages_are_refused():
    with pytest.raises(hl.HalideError, match=LIMIT):
        run(chain(30_000, stored=True), 4)


def test_inlining_that_grows_exponentially_is_refused():
    stage = hl.Func("first")
    stage[x] = hl.u32(x) * hl.u32(x)
    for _ in range(28):
        previous, stage = stage, hl.Func()
        stage[x] = previous[2 * x] ^ previous[2 * x + 1] * 3
    with pytest.raises(hl.HalideError, match=LIMIT):
        run(stage.compute_root(), 1)


@pytest.mark.parametrize(
    "schedule",
    [lambda f: f.unroll(x, 10**7), lambda f: f.unroll(x, 2000).unroll(y, 2000), lambda f: f.vectorize(x, 10**7)],
    ids=["one loop", "nested loops", "vector"],
)
def test_huge_unrolling_is_refused(schedule):
    out = hl.Func("unrolled")
    out[x, y] = x * y
    with pytest.raises(hl.HalideError, match=LIMIT) as refusal:
        schedule(out)
        out.compile_jit()
    assert "unrolled" in str(refusal.value)


@pytest.mark.parametrize("step", [10**5, 10**9], ids=["petabytes", "beyond 64 bits"])
def test_huge_allocation_is_refused(device, step):
    table, out = hl.Func("table"), hl.Func("out")
    table[x, y, c] = x + y + c
    out[x] = table[x * step, x * step, x * step]
    table.compute_root()
    if device.name == "cuda":
        out.gpu_blocks(x)
        table.gpu_blocks(x, y, c)
    got = device.array(np.full(2, -7, np.int32))
    with pytest.raises(hl.HalideError, match="table"):
        out.compile_to_callable([])(got)
    assert_array_equal(device.numpy(got), -7)


@pytest.mark.parametrize(("extent", "factor"), [(5, 2**31 - 1), (2**31 - 1, 1024)])
def test_split_that_would_wrap_int32_is_refused(extent, factor):
    r, total = hl.RDom([(0, hl.Param(hl.Int(32), "extent", extent))]), hl.Func("total")
    total[x] += hl.u32(r)
    total.update().split(r, hl.RVar(), hl.RVar(), factor)
    with pytest.raises(hl.HalideError, match=f"total.* split by {factor}"):
        run(total, 1)


def test_lowest_extent_does_not_wrap_to_the_highest(device):
    extent, total = hl.Param(hl.Int(32), "extent"), hl.Func("total")
    total[x] += hl.u32(hl.RDom([(5, extent)], "steps"))
    total.compute_root()  # an automatic schedule would compile the extent in
    call, got = total.compile_to_callable([extent]), device.array(np.ones(1, np.uint32))
    call(-1000, got)
    assert_array_equal(device.numpy(got), 0)
    with pytest.raises(hl.HalideError, match="extent of steps"):
        call(-(2**31), got)


@pytest.mark.parametrize("index", [lambda i: i * i, lambda i: i * 65536, lambda i: i * i * i // 7 + 1])
@pytest.mark.parametrize("bounded", [False, True])
def test_clamped_index_that_would_wrap_is_refused(device, index, bounded):
    table, out = hl.Buffer(np.arange(10, dtype=np.int32)), hl.Func("out")
    out[x] = table[hl.clamp(index(x), 0, 9)]
    if bounded:
        out.bound(x, 0, 100_000)
    with pytest.raises(hl.HalideError, match="overflows int32"):
        out.compile_to_callable([])(device.array(np.zeros(100_000, np.int32)))


def test_clamped_sum_that_would_wrap_is_refused():
    offset, out = hl.Param(hl.Int(32), "offset", 2**31 - 5), hl.Func("out")
    out[x] = hl.Buffer(np.arange(10, dtype=np.int32))[hl.clamp(x + hl.max(offset, 0), 0, 9)]
    with pytest.raises(hl.HalideError, match="overflows int32"):
        run(out, 1000)


@pytest.mark.parametrize(
    "index",
    [
        lambda i: i * i * i * i % 8,
        lambda i: (i * 1103515245 + 12345) // 65536 % 1000,
        lambda i: (i * 73856093 ^ i) % 1000,
    ],
)
def test_hashed_index_may_wrap(device, index):
    out, got = hl.Func("out"), device.array(np.zeros(5000, np.int32))
    out[x] = hl.Buffer(np.arange(1000, dtype=np.int32))[index(x)]
    out.compile_to_callable([])(got)
    assert_array_equal(device.numpy(got), index(np.arange(5000, dtype=np.int32)))


ENDLESS = """
import halgo as hl
x, out, r = hl.Var(), hl.Func(), hl.RDom([(0, 2**30), (0, 2**30)])
out[x] = hl.u32(1)
out[x] = out[x] * out[x] + hl.u32(r.x ^ r.y)
out.update().{directive}(x)
out.compile_jit()
small = hl.Func()
small[x] = x
try:
    print("starting", flush=True)
    out.realize([4])
except KeyboardInterrupt:
    print("stopped", small.realize([3])[2])
"""


@pytest.mark.parametrize("directive", ["serial", "parallel"])
def test_ctrl_c_stops_a_run_and_halgo_still_works(directive):
    command = [sys.executable, "-c", ENDLESS.format(directive=directive)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "starting\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.7)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=30)[0] == "stopped 2\n"
        finally:
            child.kill()


def test_an_index_that_overflows_int64_is_refused():
    x, out = hl.Var("x"), hl.Func("out")
    wide = hl.i64(x)
    out[x] = hl.Buffer(np.arange(10))[hl.i32(hl.clamp(wide * wide * wide * wide, 0, 9))]
    assert np.asarray(out.realize([300])).tolist() == [0, 1] + [9] * 298
    with pytest.raises(hl.HalideError, match="overflow"):
        out.realize([100_000])


def test_the_limit_on_unrolling_is_for_each_loop_nest():
    x, xo, xi = hl.vars("x xo xi")
    stages = [hl.Func() for _ in range(5)]
    for stage in stages:
        stage[x] = 1
        stage.compute_root().split(x, xo, xi, 8000, hl.TailStrategy.RoundUp).unroll(xi)
    total = hl.Func()
    total[x] = sum(stage[x] for stage in stages)
    assert call_slow("Source", hl.Pipeline(total), hl.Target("host"), ()).count("] = ") > 5 * 8000
