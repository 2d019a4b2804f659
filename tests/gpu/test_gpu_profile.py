"""Profiles by CUDA events, and the notebook about streams, on a real GPU."""

import json
from pathlib import Path

import pytest

import halgo as hl
from support.calling import x, xi

EXAMPLES = Path(__file__).parents[2] / "examples"


@hl.jit
def slow_then_quick(src, steps):
    slow, quick = hl.funcs("slow quick")
    step = hl.RDom([(0, steps)])
    slow[x] = hl.sum(hl.sin(src[x] + step.x))
    quick[x] = slow[x] + 1
    for func in slow.compute_root(), quick:
        func.gpu_tile(x, xi, 256)
    return quick


def test_events_time_the_kernels_themselves(torch):
    """A launch takes microseconds and the slow kernel milliseconds, so the margins are wide."""
    with torch.cuda.stream(torch.cuda.Stream()):
        values, steps = torch.rand(1 << 20, device="cuda"), 8000
        before = values.clone()
        torch.cuda._sleep(200_000_000)  # earlier work on the stream belongs to no stage
        profile = slow_then_quick.profile(values, steps, out=values)
        assert torch.equal(values, before)

        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        slow_then_quick(values, steps)
        start.record()
        slow_then_quick(values, steps)
        end.record()
        end.synchronize()
    print(profile)
    slow, quick = profile.stages
    assert (slow.device, slow.launches, slow.memory_bytes) == ("cuda", 1, values.nbytes)
    assert (quick.name, quick.bytes_read, quick.bytes_written) == ("quick", values.nbytes, values.nbytes)
    assert 0 < quick.seconds < slow.seconds / 3
    for whole in profile.seconds, start.elapsed_time(end) / 1000:
        assert whole / 4 < slow.seconds < whole * 4


def test_the_notebook_about_streams_runs_as_a_script(torch, monkeypatch):
    pytest.importorskip("imageio")
    cupy = pytest.importorskip("cupy")
    cells = json.loads((EXAMPLES / "streams_and_contexts.ipynb").read_text(encoding="utf-8"))["cells"]
    monkeypatch.chdir(EXAMPLES)
    names = {}
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), names)
    assert names["on_gpu"] and isinstance(names["mirrored"], cupy.ndarray)
    assert all(worker.accounts["calls on my stream"] for worker in names["workers"])
    assert all(worker.accounts["bytes on the device"] for worker in names["workers"])
    assert {stage.device for stage in names["profile"].stages} == {"cuda"}
    assert "Generated CUDA" in names["profile"]._repr_html_()
    assert "image/png" in hl.Buffer(names["negative"])._repr_mimebundle_()
