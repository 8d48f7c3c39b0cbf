import importlib.util
import sys

import pytest

SOURCE = "from policy.compiling import compiled\n\n@compiled\ndef double(x):\n    return 2 * x\n"


@pytest.mark.parametrize(("ending", "kept"), [("nbi", 0), ("nbi", 30), ("nbc", 0), ("nbc", 500)])
def test_a_cache_file_cut_short_is_made_again(tmp_path, monkeypatch, ending, kept):
    def double():
        spec = importlib.util.spec_from_file_location("kernel", tmp_path / "kernel.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "kernel", module)
        spec.loader.exec_module(module)
        assert module.double(21) == 42
        return module.double.stats.cache_hits.total()

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernel.py").write_text(SOURCE)
    assert double() == 0
    [damaged] = tmp_path.glob(f"cache/**/*.{ending}")
    damaged.write_bytes(damaged.read_bytes()[:kept])
    assert [double(), double()] == [0, 1]
