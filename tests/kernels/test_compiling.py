import errno
import importlib
import subprocess
import sys
from unittest import mock

import numba
import pytest

from motserve_kernels.compiling import compiled


def test_a_loop_compiles_where_nothing_can_be_cached(monkeypatch):
    # With this one locator and no folder given to it, Numba has nowhere to write.
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    double = compiled(lambda value: 2 * value)
    assert double.stats.cache_path is None
    assert double(21) == 42


def test_the_images_locator_loads_machine_code_from_a_folder_that_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "motserve_kernels.compiling.PrebuiltLocator")
    (tmp_path / "prebuilt.py").write_text("def double(value):\n    return 2 * value\n")
    monkeypatch.syspath_prepend(tmp_path)
    loop = importlib.import_module("prebuilt").double
    assert compiled(loop)(21) == 42
    read_only = OSError(errno.EROFS, "Read-only file system")
    with mock.patch("tempfile.TemporaryFile", side_effect=read_only), mock.patch("os.replace", side_effect=read_only):
        double = compiled(loop)
        assert (double(21), double(0.5), len(double.stats.cache_hits)) == (42, 1.0, 1)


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


@pytest.mark.parametrize("kept_bytes", [0, 40])
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_compiled_again_and_one_that_cannot_be_written_is_done_without(
    tmp_path, monkeypatch, suffix, kept_bytes
):
    def cache_hits():
        double = compiled(loop.double)
        assert double(21) == 42
        return len(double.stats.cache_hits)

    def damage():
        (file,) = tmp_path.rglob(f"*.{suffix}")
        file.write_bytes(file.read_bytes()[:kept_bytes])

    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "loop.py").write_text("def double(value):\n    return 2 * value\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "loop", raising=False)
    loop = importlib.import_module("loop")
    assert [cache_hits(), cache_hits()] == [0, 1]
    damage()
    assert [cache_hits(), cache_hits()] == [0, 1]
    damage()
    with mock.patch("os.replace", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        assert [cache_hits(), cache_hits()] == [0, 0]
