"""Names are only text: whatever they hold, they cannot change code, a command line, a path or a page."""

import html.parser
import os
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halgo as hl
from support import noise

NAMES = [
    'say "hi" \\',
    "it's\n#error new line",
    "größe 画像 🙂",
    "*/ #error /* ??/",
    "int",
    "threadIdx",
    "<script>alert(1)</script>",
    "../../escaped",
    "$(touch escaped) `touch escaped`; -o escaped",
    "%s%n%!d {0}",
    "a.b.s0.x",
    "9",
    "long" * 2000,
]
each_name = pytest.mark.parametrize("name", NAMES, ids=lambda name: ascii(name[:12]))


def build(name, on_gpu=False):
    """Everything that may share a name has the same one."""
    x, xo, xi = hl.Var(name), hl.Var(name + "o"), hl.Var(name + "i")
    src, gain, r = hl.ImageParam(hl.Int(32), 1, name), hl.Param(hl.Int(32), name + "p"), hl.RDom([(0, 3)], name + "r")
    first, second = hl.Func(name), hl.Func(name)
    first[x] = 0
    first[x] += src[x + r.x]
    second[x] = first[x] * gain
    second.gpu_tile(x, xo, xi, 8) if on_gpu else second.split(x, xo, xi, 8).parallel(xo).vectorize(xi)
    first.compute_at(second, xo)
    return src, gain, second


@each_name
def test_pipeline_runs(device, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    src, gain, out = build(name, device.name == "cuda")
    values, got = noise(22), device.array(np.zeros(20, np.int32))
    out.compile_to_callable([src, gain])(device.array(values), 3, got)
    assert_array_equal(device.numpy(got), 3 * (values[:-2] + values[1:-1] + values[2:]))
    assert not list(tmp_path.iterdir())
    assert not list(Path(os.environ["HALGO_CACHE_DIR"]).rglob("*escaped*"))


@each_name
def test_error_quotes_the_name_unformatted(name):
    src, gain, out = build(name)
    with pytest.raises(hl.HalideError) as refusal:
        out.compile_to_callable([src, gain])(noise(4), 3, np.zeros(20, np.int32))
    assert name[:3] in str(refusal.value) and "MISSING" not in str(refusal.value)


@each_name
def test_printed_text_is_not_interpreted(name):
    class Listener(hl.JITUserContext):
        heard = ""

        def print(self, message):
            self.heard += message

    x, out, listener = hl.Var(), hl.Func(), Listener()
    out[x] = hl.print(x + 5, name)
    out.realize([1], context=listener)
    assert listener.heard == f"5 {name}\n"


def test_two_parameters_with_one_name_stay_apart():
    x, out = hl.Var(), hl.Func()
    first, second = hl.Param(hl.Int(32), "same"), hl.Param(hl.Int(32), "same")
    out[x] = first * 10 + second + x
    assert_array_equal(out.realize([2], params={first: 3, second: 4}), [34, 35])


def test_page_has_the_same_tags_whatever_the_names(tmp_path):
    def tags(name):
        src, gain, out = build(name)
        out.compile_to_lowered_stmt(str(tmp_path / "page.html"), [src, gain], hl.StmtOutputFormat.HTML)
        parser, found = html.parser.HTMLParser(), set()
        parser.handle_starttag = lambda tag, attributes: found.add((tag, *(key for key, _ in attributes)))
        parser.feed((tmp_path / "page.html").read_text())
        return found

    assert tags('"></pre><script onload="alert(1)">') == tags("plain")


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", 'a "b"\n*/ \0 \\', "größe ☃"])
def test_a_name_comes_back_whole_and_the_page_holds_the_text(name, tmp_path):
    v, f = hl.Var(name), hl.Func(name)
    f[v] = v + hl.Param(hl.Int(32), name, 1)
    assert (v.name(), f.name()) == (name, name)
    assert_array_equal(f.realize([2]), [1, 2])
    f.compile_to({hl.OutputFileType.stmt: tmp_path / "f.txt", hl.OutputFileType.stmt_html: tmp_path / "f.html"}, [], "")
    page, text = (tmp_path / "f.html").read_text(), (tmp_path / "f.txt").read_text()
    assert "<script" not in page and text.strip()
    assert html.unescape(re.search("<pre>(.*)</pre>", page, re.DOTALL)[1]) == text
