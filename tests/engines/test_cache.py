import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from motserve_engines.cache import Cache


def never():
    raise AssertionError("built again")


def test_an_entry_is_built_once(tmp_path):
    assert Cache(tmp_path / "new").fetch("a", lambda: b"one") == b"one"
    assert Cache(tmp_path / "new").fetch("a", never) == b"one"


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"", lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_built_again(tmp_path, damage):
    cache = Cache(tmp_path)
    cache.store("a", b"one")
    (tmp_path / "a").write_bytes(damage((tmp_path / "a").read_bytes()))
    assert cache.fetch("a", lambda: b"two") == b"two"
    assert cache.fetch("a", never) == b"two"


def test_another_entrys_file_is_not_taken(tmp_path):
    cache = Cache(tmp_path)
    cache.store("a", b"one")
    (tmp_path / "a").rename(tmp_path / "b")
    assert cache.fetch("b", lambda: b"two") == b"two"


def test_a_reader_never_meets_a_half_written_entry(tmp_path):
    versions = [bytes([number]) * 1_000_000 for number in range(2)]
    Cache(tmp_path).store("a", versions[0])
    start = Barrier(2)

    def write_and_read(contents):
        start.wait()
        cache = Cache(tmp_path)
        return all(cache.store("a", contents) and cache.fetch("a", never) in versions for _ in range(30))

    with ThreadPoolExecutor(2) as threads:
        assert all(threads.map(write_and_read, versions))
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_a_build_may_fetch_another_entry(tmp_path):
    cache = Cache(tmp_path)
    assert cache.fetch("a", lambda: cache.fetch("b", lambda: b"two") * 2) == b"twotwo"


def test_the_lock_of_a_process_that_dies_while_building_is_free(tmp_path):
    script = f"import os, motserve_engines.cache as c; c.Cache({str(tmp_path)!r}).fetch('a', lambda: os._exit(7))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 7
    assert Cache(tmp_path).fetch("a", lambda: b"one") == b"one"


def test_a_cache_that_cannot_be_written_costs_only_a_warning(tmp_path, load, caplog):
    (tmp_path / "file").touch()  # Permissions wouldn't stop root, but nobody can make a folder inside a file.
    assert load(cache_dir=tmp_path / "file" / "cache").precision == "int8"
    assert caplog.text.count("cannot cache in") == 1


def test_a_prebuilt_entry_is_used_until_it_is_rejected_and_its_folder_is_never_written(tmp_path, monkeypatch):
    Cache(tmp_path / "image").store("entry", b"prebuilt")
    monkeypatch.setenv("MOTSERVE_PREBUILT_DIR", str(tmp_path / "image"))
    cache = Cache(tmp_path / "volume")
    assert cache.fetch("entry", lambda: b"built") == b"prebuilt"
    assert cache.fetch("entry", lambda: b"built", rejected=b"prebuilt") == b"built"
    assert (cache.read("entry"), Cache(tmp_path / "image").read("entry")) == (b"built", b"prebuilt")
