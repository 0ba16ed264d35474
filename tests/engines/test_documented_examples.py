"""The Python in the engines' pages runs as written."""

import runpy

import cv2
import pytest

from tests.support.pages import examples
from tests.support.tiny_psmot import write_tiny_psmot


def run_example(page, folder):
    (code,) = examples(page)
    (folder / "example.py").write_text(code)
    return runpy.run_path(str(folder / "example.py"))


@pytest.mark.parametrize("page", ["runtimes.md", "fine-match.md"])
def test_an_example_prints_what_its_page_shows(page, tmp_path, engine_cache, monkeypatch, capsys):
    monkeypatch.setenv("MOTSERVE_CACHE_DIR", str(engine_cache))
    run_example(page, tmp_path)
    assert [capsys.readouterr().out] == examples(page, "text")


def test_calibrating(tmp_path, images, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ranges = write_tiny_psmot(tmp_path / "my-yolo") / "ranges.json"
    (tmp_path / "frames").mkdir()
    cv2.imwrite("frames/1.jpg", images[0])
    run_example("other-detectors.md", tmp_path)
    assert ranges.exists()
