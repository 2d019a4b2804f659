"""A memoized Func is computed once for each region and each value of the parameters that it reads."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import bind, noise, run, stores_of, variables

x, y, c, xo, xi, *_ = variables()


def test_only_new_keys_are_computed():
    gain, bias = hl.Param(hl.Int(32), "gain", 2), hl.Param(hl.Int(32), "bias", 0)
    base, table, out = hl.funcs("base table out")
    base[x] = x * gain
    table[x] = (base[x] + base[x + 1], hl.f32(x))
    out[x] = table[x][0] + hl.i32(table[x][1]) + bias
    base.compute_root().trace_stores()
    table.compute_root().memoize().trace_stores()
    for gain_value, bias_value, size, stores in [
        (2, 0, 8, 25),
        (2, 5, 8, 0),
        (3, 5, 8, 25),
        (2, 1, 9, 28),
        (2, 7, 8, 0),
    ]:
        gain.set(gain_value)
        bias.set(bias_value)
        assert len(stores_of(out, [size])) == stores
        points = np.arange(size)
        assert_array_equal(run(out, size), (2 * points + 1) * gain_value + points + bias_value)


def test_a_producer_with_other_users_is_still_computed():
    base, table, out = hl.funcs("base table out")
    base[x] = x * 3
    table[x] = base[x] + 1
    out[x] = table[x] + base[x]
    base.compute_root().trace_stores()
    table.compute_root().memoize().trace_stores()
    assert [len(stores_of(out, [8])) for _ in range(2)] == [16, 8]


def scaled(value):
    table, out = hl.funcs("table out")
    table[x] = value * 2
    out[x] = table[x]
    return table.compute_root().memoize(), out


def test_a_tag_stands_for_a_buffer():
    data, version = noise(8), hl.Param(hl.Int(32), "version", 0)
    _, out = scaled(hl.memoize_tag(bind(data)[x], version / 10))
    first = run(out, 8)
    data += 1
    version.set(9)
    assert_array_equal(run(out, 8), first)
    version.set(10)
    assert_array_equal(run(out, 8), data * 2)


def test_a_concrete_buffer_is_read_afresh():
    data = noise(8)
    _, out = scaled(hl.Buffer(data)[x])
    for _ in range(2):
        data += 1
        assert_array_equal(run(out, 8), data * 2)


def test_threads_share_the_cache():
    gain = hl.Param(hl.Int(32), "gain")
    compiled = scaled(x * gain)[1].compile_to_callable([gain])

    def check(turn):
        result = np.empty(999, np.int32)
        compiled(turn % 5, result)
        assert_array_equal(result, np.arange(999) * (turn % 5) * 2)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(100)))


@pytest.mark.parametrize("on_gpu", [False, True])
def test_gpu_consumers_get_the_kept_values(cuda, on_gpu):
    table, out = scaled(x)
    for func in (out, table)[: 1 + on_gpu]:
        func.gpu_tile(x, xo, xi, 8)
    for _ in range(2):
        assert_array_equal(run(out, 16), np.arange(16) * 2)


def test_the_least_recently_used_result_goes():
    script = """
import halgo as hl
from schedules.test_memoize import scaled, x
gain = hl.Param(hl.Int(32), "gain")
table, out = scaled(hl.print_when(x == 1, x * gain))
for value in (1, 2, 1, 3, 1, 2):
    gain.set(value)
    out.realize([100_000])
"""
    environment = {**os.environ, "HALGO_MEMOIZE_MEGABYTES": "1"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["1", "2", "3", "2"]


@pytest.mark.parametrize(
    ("phrase", "schedule"),
    [
        ("Use memoize_tag", lambda table, out: None),
        ("scheduled inline", lambda table, out: table.compute_inline()),
        ("memoized output", lambda table, out: out.memoize()),
        ("different loop levels", lambda table, out: table.compute_at(out, x).store_root()),
    ],
)
def test_what_cannot_be_kept_is_refused(phrase, schedule):
    table, out = scaled(bind(noise(8))[x])
    schedule(table, out)
    with pytest.raises(hl.HalideError, match=phrase):
        out.realize([8])
