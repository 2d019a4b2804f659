"""A sample of random pipelines. `python -m fuzz` checks many more; see docs/testing.md."""

import contextlib
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from fuzz.cases import Refused, generate
from fuzz.running import check_all, shrink


@pytest.mark.parametrize("seed", range(18))
def test_compiled_code_agrees_with_the_interpreter(device, seed):
    case = generate(seed, device.name)
    print(case.program())
    with contextlib.suppress(Refused):
        case.check(device)


@pytest.mark.parametrize("seed", range(3))
def test_halide_agrees_with_the_interpreter(seed):
    pytest.importorskip("halide")
    replace(generate(seed, "cpu"), schedule=()).check(against_halide=True)


def test_every_directive_and_tail_is_generated():
    text = " ".join(line for seed in range(600) for on in ("cpu", "cuda") for line in generate(seed, on).schedule)
    expected = """split fuse tile reorder rename unroll vectorize parallel serial specialize partition rfactor atomic
        compute_at compute_root compute_with store_at store_root store_in hoist_storage hoist_storage_root in_ clone_in
        fold_storage reorder_storage align_storage align_bounds align_extent bound bound_extent bound_storage memoize
        gpu_blocks gpu_threads gpu_lanes
        gpu_single_thread Auto RoundUp GuardWithIf Predicate PredicateLoads PredicateStores
        ShiftInwards ShiftInwardsAndBlend RoundUpAndBlend"""
    assert set(expected.split()) <= set(re.findall(r"\.(\w+)", text))


def test_a_failing_case_shrinks_to_a_program_that_still_fails():
    case = generate(1, "cpu")
    case = replace(case, schedule=(*case.schedule, f"{case.outputs[0]}.unroll(v999)"), may_be_refused=False)
    ((_, verdict),) = check_all([case])
    small, _ = shrink(case, verdict, seconds=2)
    assert len(small.program()) < len(case.program())
    child = subprocess.run([sys.executable, "-c", small.program()], capture_output=True, text=True)
    assert child.returncode == 1 and "v999" in child.stderr
