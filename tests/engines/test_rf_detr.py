"""RF-DETR's ONNX files: small ones written here, and a real export against that package's own predictions."""

import json
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest

from motserve_engines import ModelError
from motserve_engines.manifest import read_manifest
from motserve_engines.third_party.coco import CATEGORIES, class_advice
from motserve_engines.third_party.names import conversion_advice
from motserve_engines.third_party.onnx_files import convert_onnx
from tests.support import rf_detr_exports
from tests.support.gpu.rtx import assert_builds
from tests.support.models import detect
from tests.support.peers import run_with_peers

# Two objects that all but cover each other, and a query whose best logit is the last, which is no class.
DETS = [[0.5, 0.5, 0.25, 0.5], [0.5, 0.5, 0.25, 0.4375], [0.1, 0.1, 0.1, 0.1]]
LABELS = [[-9, 2, -9], [-9, 1, -9], [-9, -9, 9]]


def write_rf_detr(path, notes=None, dets=DETS, labels=LABELS):
    """A 64×64 detector that gives these outputs whatever it sees."""
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        detector (float[1, 3, 64, 64] input) => (float[] dets, float[] labels) <float zero = {0}> {
            mean = ReduceMean<keepdims = 0>(input)
            nothing = Mul(mean, zero)
            dets = Add(nothing, boxes)
            labels = Add(nothing, logits)
        }""")
    for name, rows in {"boxes": dets, "logits": labels}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([rows], np.float32), name))
    onnx.helper.set_model_props(model, {"rfdetr_notes": notes} if notes else {})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("notes", "classes"),
    [('{"class_names": ["cow", "calf"]}', ("cow", "calf")), ("my first run", ("class0", "class1"))],
)
def test_a_fine_tuned_one_takes_its_names_from_its_notes_is_stretched_and_has_no_nms(load, tmp_path, notes, classes):
    convert_onnx(write_rf_detr(tmp_path / "mine.onnx", notes), tmp_path / "model")
    detector = load(tmp_path / "model")
    (result,) = detect(detector, [np.zeros((96, 256, 3), np.uint8)])
    assert (detector.manifest.classes, result.class_ids.tolist()) == (classes, [1, 1])
    np.testing.assert_allclose(result.boxes, [[96, 24, 160, 72], [96, 27, 160, 69]], atol=1e-3)


@pytest.mark.parametrize(
    ("names", "first"), [(None, "person"), (list(CATEGORIES.values()), "person"), ([*map(str, range(90))], "0")]
)
def test_91_logits_are_cocos_unless_the_notes_name_others(tmp_path, names, first):
    notes = json.dumps({"class_names": names})
    convert_onnx(write_rf_detr(tmp_path / "mine.onnx", notes, labels=np.zeros((3, 91))), tmp_path / "model")
    classes = read_manifest(tmp_path / "model").classes
    assert (classes[0], len(classes)) == (first, len(names or CATEGORIES))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"notes": '{"class_names": "cow"}'}, "not a list of names"),
        ({"notes": '{"class_names": ["a", "b", "c", "d"]}'}, "name 4 classes, but it has only 3 logits"),
        ({"dets": np.zeros((3, 5))}, r"the shapes \[1, 3, 5\] and \[1, 3, 3\]"),
    ],
)
def test_a_file_that_does_not_fit_is_described(tmp_path, arguments, message):
    with pytest.raises(ModelError, match=message):
        convert_onnx(write_rf_detr(tmp_path / "mine.onnx", **arguments), tmp_path / "model")


def test_its_pytorch_file_gets_the_call_that_exports_it():
    assert "model.export(notes=" in conversion_advice(Path("checkpoint_best_total.pth"))


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("cow", "--model facebook/detr-resnet-50 --classes cow`"),
        ("Traffic lights", "--classes 'traffic light'`"),
        ("cat", "--classes cat`"),
        ("Cars", "Did you mean car?"),
        ("forklift", "`motserve train "),
    ],
)
def test_a_class_that_the_model_lacks_gets_the_command_that_tracks_it(name, advice):
    assert advice in class_advice(name, ["person", "car"])


def test_a_real_export_gives_its_packages_own_predictions_and_builds(load, images, tmp_path):
    side = rf_detr_exports.SIDE
    # Twice as wide as the input, and exact to resize: an untrained network's proposals all but tie.
    frame = cv2.resize(images[0], (side, side), interpolation=cv2.INTER_AREA).repeat(2, axis=1)
    cv2.imwrite(str(tmp_path / "frame.png"), frame)
    run_with_peers(rf_detr_exports, tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    assert {int(number): name for number, name in expected["categories"].items()} == CATEGORIES

    convert_onnx(tmp_path / "rf-detr.onnx", tmp_path / "model")
    detector = load(tmp_path / "model", "openvino", full_precision=True)
    (result,) = detect(detector, [frame])
    # It lists a box once for each class, best first, and also for the numbers that COCO leaves out.
    best = {}
    for box, score, name in expected["found"]:
        if name in CATEGORIES.values() and box[0] < box[2] and box[1] < box[3]:
            best.setdefault(tuple(box), (score, name))
    assert len(best) >= 5
    for box, (score, name) in best.items():
        row = np.abs(result.boxes - box).max(axis=1).argmin()
        np.testing.assert_allclose(result.boxes[row], box, atol=0.1)
        assert result.scores[row] == pytest.approx(score, abs=1e-3)
        assert detector.manifest.classes[result.class_ids[row]] == name
    assert_builds(tmp_path / "model", tmp_path)
