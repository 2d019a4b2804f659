"""halgo in a real Jupyter kernel, and the example notebooks."""

import re
from pathlib import Path

import pytest

nbformat = pytest.importorskip("nbformat")
nbclient = pytest.importorskip("nbclient")

EXAMPLES = Path(__file__).parents[3] / "examples"

CELLS = {
    "setup": "import threading, numpy as np, halgo as hl\nx, y = hl.vars('x y')",
    "print": "f = hl.Func()\nf[y] = hl.print(y)\nf.parallel(y).realize([500]);",
    "print from the pool": """
meeting, threads = threading.Barrier(2, timeout=60), set()
class Meeting(hl.JITUserContext):
    def do_task(self, task, index):
        meeting.wait()
        threads.add(threading.get_ident())
        task(index)
f.realize([2], context=Meeting())
assert len(threads) == 2""",
    "bad definition": "g = hl.Func('g')\ng[x] = x + y",
    "bad schedule": "g, h = hl.funcs('g h')\ng[x] = x\nh[x] = g[x]\ng.compute_at(h, y)",
    "run it": "first_line = 1\nh.realize([4])",
    "bad function": "@hl.jit\ndef broken(a):\n    return hl.lambda_func(x, a[x, x])\nbroken(np.ones(3))",
    "whole": """
@hl.generator(name="ramp")
class Ramp:
    out = hl.OutputBuffer(hl.Int(32), 1)
    def generate(self):
        self.out[x] = x
@hl.jit
def doubled(a):
    return hl.lambda_func(x, a[x] * 2)
k = hl.Func("k")
k[x] = x
k[x] += 1
k.split(x, x, y, 2)
print(np.asarray(k.realize([4])), doubled(np.arange(2)))
k""",
    "directive": "k.rename(y, hl.Var('z'));",
}
CELLS |= {"directive again": CELLS["directive"], "whole again": CELLS["whole"]}


def execute(notebook, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HALGO_NUM_THREADS", "2")
        return nbclient.execute(notebook, cwd=str(EXAMPLES), timeout=240, **options)


@pytest.fixture(scope="module")
def outputs():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS.values()])
    return {name: cell.outputs for name, cell in zip(CELLS, execute(notebook, allow_errors=True).cells, strict=True)}


def printed(outputs):
    assert all(output.output_type != "error" for output in outputs), outputs
    return "".join(output.text for output in outputs if output.output_type == "stream")


def traceback(outputs):
    [error] = outputs
    assert error.ename == "HalideError"
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback))


def test_prints_reach_their_cell(outputs):
    assert sorted(map(int, printed(outputs["print"]).split())) == list(range(500))
    assert sorted(printed(outputs["print from the pool"]).split()) == ["0", "1"]


@pytest.mark.parametrize(
    ("cell", "line"),
    [("bad definition", "2 g[x] = x + y"), ("run it", "2 h.realize([4])"), ("bad function", "3     return hl.lambda")],
)
def test_a_traceback_ends_at_the_users_line(outputs, cell, line):
    text = traceback(outputs[cell])
    assert re.findall(r"-> +(.*)", text)[-1].startswith(line)
    assert "File " not in text and "has run before" not in text


def test_an_error_names_the_cell_that_defined_the_func(outputs):
    assert f'"g" (Cell In[{list(CELLS).index("bad schedule") + 1}], line 2)' in traceback(outputs["run it"])


def test_a_cell_runs_again(outputs):
    for cell in "whole", "whole again":
        assert printed(outputs[cell]) == "[1 2 3 4] [0 2]\n"
        assert "<svg" in outputs[cell][-1].data["text/html"]


def test_a_repeated_directive_is_explained(outputs):
    assert not outputs["directive"]
    assert "This cell has run before" in traceback(outputs["directive again"])


@pytest.mark.parametrize(
    ("name", "images", "tables", "text"),
    [
        ("numpy_code", 2, 1, "The same as NumPy's"),
        ("first_pipeline", 4, 0, "in row 210"),
        ("streams_and_contexts", 2, 1, "The result is from"),
        ("schedules_and_profiling", 1, 4, "def apply_schedule"),
        ("measuring_objects", 4, 0, "24 coins"),
    ],
)
def test_an_example_runs(name, images, tables, text):
    notebook = nbformat.read(EXAMPLES / f"{name}.ipynb", as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code), "clear the outputs before saving"
    if "import torch" in code[0].source:
        pytest.importorskip("torch")
    execute(notebook)
    outputs = [output for cell in code for output in cell.outputs]
    shown = [output.data for output in outputs if "data" in output]
    assert text in printed(outputs)
    assert not [output for output in outputs if output.get("name") == "stderr"]
    assert sum("image/png" in data for data in shown) == images
    assert sum("<table" in data["text/html"] for data in shown) == tables
