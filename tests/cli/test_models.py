"""`--model` and `--int8` with someone else's detector."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from motserve.cli.models import servable_model
from motserve_engines import load_detector
from motserve_engines.third_party.names import hub_name
from tests.support.commands import motserve
from tests.support.footage import write_video
from tests.support.models import detect
from tests.support.servers import ServerProcess, run_motserve
from tests.support.yolo_files import RAW, write_detector, write_spotter

SPOTS = np.zeros((64, 64, 3), np.uint8)
SPOTS[:16, :16] = SPOTS[32:48, 48:] = 255
BOXES = [[0, 0, 16, 16], [48, 32, 64, 48]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with a detector, a video that it finds two spots in, and a cache."""
    monkeypatch.setenv("MOTSERVE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("MOTSERVE_MATCHER", "none")
    monkeypatch.chdir(tmp_path)
    write_spotter(tmp_path / "my spotter.onnx")
    write_video(tmp_path / "spots.mkv", [SPOTS] * 30)
    return tmp_path


def exports():
    return sorted(path.parent for path in Path("cache/models").glob("*/manifest.json"))


def test_an_onnx_file_is_exported_once_for_every_command_and_again_if_it_changes(folder):
    arguments = "--model", "my spotter.onnx", "--int8", "spots.mkv", "--output", "-"
    finished = run_motserve("track", "spots.mkv", *arguments)
    assert finished.stderr.startswith("INT8 finds 12 of the 12 boxes"), finished.stderr
    tracks = json.loads(finished.stdout.splitlines()[-1])["tracks"]
    assert sorted((track["class_name"], track["box"]) for track in tracks) == [("spot", box) for box in BOXES]
    with (
        mock.patch("motserve.cli.models._export", side_effect=AssertionError),
        mock.patch("motserve.session.warm_up.warm_up"),
    ):
        assert "yes  openvino: int8" in motserve("doctor", *arguments[:4], "--runtime", "openvino").stdout

    write_detector(folder / "my spotter.onnx", RAW)
    with ServerProcess(folder / "my spotter.onnx", matcher="none") as server, server.client() as client:
        assert client.stream().model.class_names == ["person", "car", "truck"]
    assert len(exports()) == 2


def test_a_damaged_export_is_made_again():
    graph = Path(servable_model("my spotter.onnx", None), "graph.onnx")
    whole = graph.read_bytes()
    graph.write_bytes(whole[:100])
    assert servable_model("my spotter.onnx", None) == str(graph.parent)
    assert graph.read_bytes() == whole


def test_an_earlier_export_gets_an_int8_copy_and_stays_as_it_was(folder):
    assert motserve("export", "my spotter.onnx", "--output", "float").exit_code == 0
    before = {path.name: path.read_bytes() for path in Path("float").iterdir()}
    assert motserve("export", "float", "--int8", "spots.mkv", "--output", "int8").exit_code == 0
    assert {path.name: path.read_bytes() for path in Path("float").iterdir()} == before
    shutil.rmtree("float")
    with load_detector("int8", "cpu", workers=1) as detector:
        assert (detector.precision, sorted(detect(detector, [SPOTS])[0].boxes.tolist())) == ("int8", BOXES)


def test_a_detector_that_int8_spoils_is_refused(folder):
    """Which sign loses the boxes, and which makes them up, depends on the CPU's integer arithmetic."""
    files = [write_spotter(folder / f"fragile{sign}.onnx", offset=1000, sign=sign) for sign in (-1, 1)]
    with mock.patch.dict("motserve_engines.self_check.TOLERANCES", int8=np.inf):  # As if only this footage showed it.
        errors = {motserve("export", file, "--int8", "spots.mkv", "--output", "model").stderr for file in files}
    faults = "finds only 0 of its 12", "makes up 84 of 96"
    assert errors == {f"error: in INT8 this detector {fault} high-scoring boxes: run it in float\n" for fault in faults}
    assert not Path("model").exists()


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("facebook/detr-resnet-50", "facebook/detr-resnet-50"),
        ("PekingU/rtdetr_v2_r18vd", "PekingU/rtdetr_v2_r18vd"),
        ("hf://detectors/mine", "detectors/mine"),
        *((text, None) for text in ("detectors/mine", "detecters/mine", "models/mine", "./a/b", "a/b/c", "/a", "~/a")),
        *((text, None) for text in ("someone/best.onnx", "someone/best.PT", "psmot/fast", "old/psmot-fast", "detr")),
    ],
)
def test_only_what_cannot_be_a_mistyped_path_or_preset_is_a_hub_name(text, name):
    Path("detectors").mkdir()
    assert hub_name(text) == name


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["psmot-fats"], "no model 'psmot-fats': did you mean psmot-fast?"),
        (["yolo"], "give a preset"),
        (["models/mine"], "no such file or folder. For the Hugging Face hub's, write hf://models/mine"),
        (["gone.onnx"], "gone.onnx: No such file"),
        (["spots.mkv"], "neither an .onnx file nor"),
        (["yolo11n.pt"], "`yolo export model=yolo11n.pt format=onnx imgsz=384,640`, and then give yolo11n.onnx"),
        (["old v5.pt"], "`python export.py --weights 'old v5.pt' --include onnx"),
        (["ours.pt"], "`motserve export ours.pt --output my-model`"),
        (["psmot-fast", "--int8", "spots.mkv"], "--int8 is for a detector of your own"),
        (["my spotter.onnx", "--int8", "gone.mp4"], "gone.mp4: No such file"),
    ],
)
def test_a_mistake_gets_one_line_and_exports_nothing(arguments, message):
    for name, contents in {"old v5.pt": "models.yolo", "ours.pt": {"config": '{"schedule":{}}'}}.items():
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr("archive/data.pkl", pickle.dumps(contents))
    with mock.patch("motserve.cli.models._export", side_effect=AssertionError):
        results = [motserve(*command, "--model", *arguments) for command in (["track", "spots.mkv"], ["serve"])]
    for result in results:
        assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
        assert message in result.stderr


def test_export_gives_the_command_for_a_pytorch_file_too():
    Path("best.pt").touch()
    assert "`yolo export model=best.pt" in motserve("export", "best.pt", "--output", "model").stderr


def test_a_cache_that_cannot_be_written_names_the_way_out():
    Path("cache").touch()
    assert "set MOTSERVE_CACHE_DIR, or use `motserve export`" in motserve("doctor", "--model", "my spotter.onnx").stderr
