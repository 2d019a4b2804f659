"""A sample of random pipelines. `python -m fuzz` checks many more; see docs/internals/testing.md."""

import re
import subprocess
import sys
from dataclasses import replace

import pytest

from fuzz.cases import Case, generate, too_many_refused
from fuzz.running import check_all, shrink
from fuzz.verdicts import Refused

SEEDS = range(18)
known_refusals = {}  # spares a process from checking a case twice


def refusal(device, seed):
    """Checks a case, and returns why it was refused, or None if it passed."""
    if (key := (device.name, seed)) not in known_refusals:
        case = generate(seed, device.name)
        print(case.program())
        try:
            case.check(device)
        except Refused as refused:
            known_refusals[key] = str(refused)
    return known_refusals.setdefault(key, None)


@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_code_agrees_with_the_interpreter(device, seed):
    if reason := refusal(device, seed):
        pytest.skip(f"refused: {reason}")


def test_few_cases_are_refused(device):
    refused = {seed: reason for seed in SEEDS if (reason := refusal(device, seed))}
    assert not too_many_refused(len(refused), len(SEEDS)), refused


@pytest.mark.parametrize("seed", [seed for seed in SEEDS if generate(seed, "cpu").is_halide][:3])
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


def test_a_func_that_is_both_stored_and_inlined_gets_no_wrapper_of_its_own():
    algorithm = (
        'p = hl.Param(hl.Int(32), "p")',
        "f0[x, y] = hl.i16(-7)",
        'r0, r1 = hl.RDom([(2, 1)], "r0"), hl.RDom([(2, 3)], "r1")',
        "f1[x] = (hl.sum(hl.u16(hl.u32(f0[r0.x, 3]))), hl.sum(hl.f32(f0[x, r1.x])))",
        "f2[x, y] = hl.i64(f1[x][0]) - hl.i64(y)",
        'r2, r4 = hl.RDom([(2, p), (-1, 3)], "r2"), hl.RDom([(-1, 5), (-1, 1)], "r4")',
        "f3[x, y] = hl.sum(hl.i32(f2[r2.x, y]))",
        "f4[x, y] = (hl.u64(7), hl.u16(f3[x, y]))",
        "f4[x, y] = (hl.u64(hl.i8(f2[x, y]) + hl.i8(hl.u64(f3[r4.x, y]))), hl.u16(f3[x, y]))",
    )
    schedule = "f4.set_estimates([(0, 100000), (0, 40)])", "hl.Pipeline(f4)._apply_auto_schedule(hl.Target('host'))"
    Case(algorithm=algorithm, schedule=schedule, outputs=("f4",), region=((0, 9), (0, 5)), seed=0, device="cpu").check()
