"""The Python in the engines' pages runs as written."""

import runpy

import cv2

from tests.support.models import copy_preset
from tests.support.pages import examples


def run_example(page, folder):
    (code,) = examples(page)
    (folder / "example.py").write_text(code)
    return runpy.run_path(str(folder / "example.py"))


def test_detecting(tmp_path, engine_cache, monkeypatch):
    monkeypatch.setenv("MOTSERVE_CACHE_DIR", str(engine_cache))
    assert len(run_example("runtimes.md", tmp_path)["result"].boxes) > 0


def test_matching(tmp_path, engine_cache, monkeypatch):
    monkeypatch.setenv("MOTSERVE_CACHE_DIR", str(engine_cache))
    similarities = run_example("fine-match.md", tmp_path)["similarities"]
    assert similarities.mean() > 0.5


def test_calibrating(tmp_path, images, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ranges = copy_preset(tmp_path / "my-yolo") / "ranges.json"
    ranges.unlink()
    (tmp_path / "frames").mkdir()
    cv2.imwrite("frames/1.jpg", images[0])
    run_example("model-folders.md", tmp_path)
    assert ranges.exists()
