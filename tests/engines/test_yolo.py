"""Ultralytics-style ONNX files: small ones written here, and real exports against that package's own predictions."""

import os

import cv2
import numpy as np
import onnx
import pytest

from motserve_engines import ModelError
from motserve_engines.manifest import read_manifest
from motserve_engines.third_party.onnx_files import convert_onnx
from tests.support import ultralytics_exports
from tests.support.gpu.rtx import assert_builds
from tests.support.models import assert_same_detections, detect
from tests.support.peers import run_with_peers
from tests.support.yolo_files import NAMES, RAW, write_detector

BEST = 20
FINAL = [[15, 22, 25, 42, 0.9, 0], [16, 22, 26, 42, 0.8, 0], [0, 0, 9, 9, 0.01, 1]]


@pytest.mark.parametrize(
    ("output", "boxes", "class_ids"),
    [(RAW, [[30, 12, 50, 52], [64, 20, 96, 36]], [0, 1]), (FINAL, [[30, 12, 50, 52], [32, 12, 52, 52]], [0, 0])],
    ids=["raw", "final"],
)
def test_each_layout_gives_boxes_in_the_sources_pixels(load, tmp_path, output, boxes, class_ids):
    convert_onnx(write_detector(tmp_path / "mine.onnx", output), tmp_path / "model")
    detector = load(tmp_path / "model")
    assert (detector.manifest.classes, detector.manifest.class_groups) == (
        ("person", "car", "truck"),
        (("car", "truck"),),
    )
    (result,) = detect(detector, [np.zeros((64, 128, 3), np.uint8)])
    assert (result.boxes.tolist(), result.class_ids.tolist()) == (boxes, class_ids)


@pytest.mark.parametrize(
    ("names", "chances", "class_id"), [("['cat']", [1.0], 0), ("['cat']", [0.99], 0), (NAMES, [0.1, 0.2, 0.9], 2)]
)
def test_classic_yolov5_is_read_with_any_number_of_classes(load, tmp_path, names, chances, class_id):
    output = np.tile([32, 32, 8, 8, 0.001, *chances], (252, 1))
    output[[100, 200], :5] = [[21, 32, 10, 20, 0.6], [20, 32, 10, 20, 0.8]]
    convert_onnx(write_detector(tmp_path / "v5.onnx", output, metadata={"names": names}), tmp_path / "model")
    (result,) = detect(load(tmp_path / "model"), [np.zeros((64, 128, 3), np.uint8)])
    assert (result.boxes.tolist(), result.class_ids.tolist()) == ([[30, 12, 50, 52]], [class_id])
    assert result.scores[0] == pytest.approx(0.8 * max(chances), abs=0.01)


def test_a_file_whose_name_is_not_utf_8_is_converted(tmp_path):
    convert_onnx(write_detector(tmp_path / os.fsdecode(b"caf\xe9.onnx"), RAW), tmp_path / "model")
    assert read_manifest(tmp_path / "model").name == "caf\N{REPLACEMENT CHARACTER}"


def test_a_file_that_states_no_size_needs_the_flag_that_gives_one(tmp_path):
    model = onnx.load(write_detector(tmp_path / "mine.onnx", RAW))
    for side in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        side.dim_param = "side"
    onnx.save(model, tmp_path / "mine.onnx")
    with pytest.raises(ModelError, match="`motserve export` with `--input-size"):
        convert_onnx(tmp_path / "mine.onnx", tmp_path / "model")
    convert_onnx(tmp_path / "mine.onnx", tmp_path / "model", (96, 64))
    assert read_manifest(tmp_path / "model").input_size == (96, 64)


def test_a_graph_that_cannot_take_a_batch_is_run_one_frame_at_a_time(gpu, load, tmp_path):
    model = onnx.load(write_detector(tmp_path / "mine.onnx", RAW))
    model.graph.node[0].ClearField("attribute")  # The mean is now over the batch too.
    onnx.save(model, tmp_path / "mine.onnx")
    convert_onnx(tmp_path / "mine.onnx", tmp_path / "model")
    detector = load(tmp_path / "model", "tensorrt", max_batch=4)
    assert detector.max_batch == 1
    assert [len(result.boxes) for result in detect(detector, [np.zeros((64, 128, 3), np.uint8)] * 2)] == [2, 2]


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"output": np.zeros((30, 8))}, r"the shape \[1, 30, 8\]"),
        ({"output": [[20, 32, 10, 20, 0.8, 0.99]] * 99, "metadata": {"names": "['cat']"}}, r"the shape \[1, 99, 6\]"),
        ({"output": RAW, "element": "float16"}, r"takes FLOAT16, 1x3x64x64"),
        ({"output": RAW, "metadata": {"names": NAMES, "task": "pose"}}, "the task 'pose'"),
        ({"output": RAW, "metadata": {}}, "no class names"),
        ({"output": RAW, "metadata": {"names": "[print('ran'), 'b', 'c']"}}, "no class names"),
    ],
)
def test_a_file_that_we_do_not_understand_is_described(tmp_path, arguments, found):
    with pytest.raises(ModelError, match=f"{found}.*supported are"):
        convert_onnx(write_detector(tmp_path / "mine.onnx", **arguments), tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.fixture(scope="module")
def exports(tmp_path_factory, images):
    folder = tmp_path_factory.mktemp("yolo")
    cv2.imwrite(str(folder / "frame.png"), images[0][::2, ::2])
    run_with_peers(ultralytics_exports, folder)
    return folder


@pytest.fixture(scope="module", params=ultralytics_exports.EXPORTS)
def folder(request, exports):
    """The model folder of a real export."""
    convert_onnx(exports / f"{request.param}.onnx", exports / request.param)
    return exports / request.param


def test_a_real_export_gives_ultralytics_own_predictions(folder, load):
    expected = np.load(folder.with_suffix(".npy"))
    expected = expected[(expected[:, 2:4] > expected[:, :2]).all(axis=1)][:BEST]
    assert len(expected) == BEST
    (result,) = detect(load(folder, "openvino", full_precision=True), [cv2.imread(str(folder.parent / "frame.png"))])
    np.testing.assert_allclose(result.scores[:BEST], expected[:, 4], atol=1e-3)
    # Near-equal scores may swap places.
    ours = np.column_stack([result.boxes, result.scores, result.class_ids])
    assert np.abs(expected[:, None] - ours).max(axis=2).min(axis=1).max() < 0.1


def test_a_real_export_takes_batches_on_the_gpu_path(folder, gpu, load, images):
    on_gpu = load(folder, "tensorrt", max_batch=2, full_precision=True)
    assert on_gpu.max_batch == 2
    (alone,) = detect(load(folder, "onnxruntime-cpu"), images[1:2])
    assert_same_detections(detect(on_gpu, images[:2])[1], alone, pixels=0.05, rounding=1e-4)


def test_a_real_export_builds_in_tensorrt(folder, engine_cache):
    assert_builds(folder, engine_cache)
