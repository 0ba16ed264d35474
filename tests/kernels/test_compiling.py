import subprocess
import sys

import numba

from motserve_kernels.compiling import compiled


def test_a_loop_compiles_where_nothing_can_be_cached(monkeypatch):
    # With this one locator and no folder given to it, Numba has nowhere to write.
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    double = compiled(lambda value: 2 * value)
    assert double.stats.cache_path is None
    assert double(21) == 42


def test_a_cached_loop_follows_a_change_in_another_file(tmp_path):
    (tmp_path / "loop.py").write_text(
        "from constants import ANSWER\nfrom motserve_kernels.compiling import compiled\n\n"
        "@compiled\ndef answer():\n    return ANSWER\n"
    )
    command = [sys.executable, "-B", "-c", "import loop; print(loop.answer(), len(loop.answer.stats.cache_hits))"]
    printed = []
    for answer in (1, 1, 2):
        (tmp_path / "constants.py").write_text(f"ANSWER = {answer}\n")
        printed.append(subprocess.check_output(command, cwd=tmp_path, text=True).strip())
    assert printed == ["1 0", "1 1", "2 0"]
