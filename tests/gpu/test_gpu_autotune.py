"""Tuning on PyTorch's tensors and stream."""

import halgo as hl


def normalized(src):
    x, y, r = hl.Var("x"), hl.Var("y"), hl.RDom([(0, src.width())])
    total, out = hl.Func("total"), hl.Func("normalized")
    total[y] = hl.sum(src[r, y])
    out[x, y] = src[x, y] / total[y]
    return out


def test_tuning_on_a_side_stream(torch, monkeypatch, tmp_path):
    monkeypatch.setenv("HALGO_CACHE_DIR", str(tmp_path))
    function = hl.jit(normalized)
    with torch.cuda.stream(torch.cuda.Stream()):
        values = torch.rand(4096, 2048, device="cuda")
        before, want = values.clone(), values / values.sum(1, keepdim=True)
        torch.testing.assert_close(function(values), want, rtol=1e-4, atol=0)
        found = hl.autotune(function, values, out=values, budget=8)
        assert found.tried > 0 and (found.wrong, found.failed) == (0, 0)
        assert torch.equal(values, before)
        assert function.schedule_source(values) == found.schedule_source
        torch.testing.assert_close(function(values), want, rtol=1e-4, atol=0)
        assert hl.autotune(hl.jit(normalized), values, budget=8).remembered
    torch.cuda.synchronize()
