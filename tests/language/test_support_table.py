"""Holds the table of docs/guide/halide.md against the halide wheel's public names."""

import enum
import inspect
import re
from pathlib import Path

import pytest

import halgo as hl

halide = pytest.importorskip("halide")

PAGE = (Path(__file__).parents[2] / "docs/guide/halide.md").read_text()


def listed(status):
    rows = re.findall(rf"^\| {status} \|([^|]*)\|", PAGE, re.MULTILINE)
    return [name for row in rows for name in re.findall(r"`([\w.]+)`", row)]


def public(owner):
    return [name for name in dir(owner) if not name.startswith("_") or re.fullmatch(r"_\d?", name)]


def example(class_name):
    x, f = hl.Var("x"), hl.Func("f")
    f[x] = x
    return {"": hl, "Func": f, "Stage": hl.Stage(f), "Pipeline": hl.Pipeline(f)}[class_name]


def test_every_public_name_of_the_wheel_exists():
    # These keep their fields on instances.
    instances = {"Argument": hl.Argument(), "AutoschedulerParams": hl.AutoschedulerParams(), "ArgInfo": hl.ArgInfo()}
    instances |= {"ArgumentEstimates": hl.ArgumentEstimates(), "AutoSchedulerResults": hl.AutoSchedulerResults()}
    instances |= {"VarOrRVar": hl.VarOrRVar(hl.Var())}
    missing = []
    for name in set(public(halide)) - {"halide_"}:
        theirs, ours = getattr(halide, name), instances.get(name) or getattr(hl, name, None)
        if ours is None:
            missing.append(name)
        elif isinstance(ours, enum.EnumType):
            missing += [f"{name}.{member}" for member in theirs.__members__ if member not in ours.__members__]
        elif (inspect.isclass(theirs) or name == "BoundaryConditions") and name not in listed("Raises"):
            missing += [f"{name}.{member}" for member in public(theirs) if member not in dir(ours)]
    assert sorted(missing) == []


def test_the_table_lists_exactly_what_raises():
    documented = {name.replace("Func.compile_to", "Pipeline.compile_to") for name in listed("Raises")}
    documented |= set(listed("Raises"))
    found = set()
    for class_name in ("", "Func", "Stage", "Pipeline"):
        for name in public(getattr(halide, class_name, halide)):
            if (getattr(getattr(example(class_name), name, None), "__doc__", "") or "").startswith("Not supported"):
                found.add(f"{class_name}.{name}".lstrip("."))
    assert found == documented


@pytest.mark.parametrize("path", listed("Raises"))
def test_what_is_unsupported_names_itself(path):
    class_name, _, name = path.rpartition(".")
    with pytest.raises(hl.HalideError, match=f"does not support {name}"):
        getattr(example(class_name), name)("argument")


def test_other_devices_and_outputs_are_refused_by_name():
    f, x = example("Func"), hl.Var("x")
    with pytest.raises(hl.HalideError, match=r"DeviceAPI\.Metal"):
        f.gpu_blocks(x, hl.DeviceAPI.Metal)
    with pytest.raises(hl.HalideError, match=r"MemoryType\.VTCM"):
        f.store_in(hl.MemoryType.VTCM)
    with pytest.raises(hl.HalideError, match=r"OutputFileType\.object"):
        f.compile_to({hl.OutputFileType.object: "f.o"}, [], "f")


def test_hints_keep_results():
    x, producer, out = hl.Var("x"), hl.Func(), hl.Func()
    producer[x] = x * 3
    out[x] = producer[x] + producer[x + 1]
    producer.compute_root().async_().ring_buffer(2).memoize().copy_to_host()
    out.prefetch(producer, x, x, 2)
    hl.load_plugin("autoschedule_adams2019")
    assert list(memoryview(out.realize([3]))) == [3, 9, 15]
