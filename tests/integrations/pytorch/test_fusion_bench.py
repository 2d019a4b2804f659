"""bench/fusion.py, at a tiny size on the CPU."""

import json

import pytest

pytest.importorskip("torch")
fusion = pytest.importorskip("bench.fusion")


def test_it_checks_and_compares(tmp_path, capsys):
    arguments = "--device cpu --formulas swiglu --dtypes bfloat16 --shape 8 64 --steps 2 --json"
    assert fusion.main([*arguments.split(), str(tmp_path / "rows.json")]) == 0
    rows = json.loads((tmp_path / "rows.json").read_text())["measurements"]
    assert [row["contender"] for row in rows] == ["halgo", "eager"]
    assert all(0 < row["error"] < 0.01 for row in rows)
    assert "Geometric mean of eager's time over halgo's" in capsys.readouterr().out
