"""A folder that is wrong in any way gets one line that names the cause."""

import numpy as np
import onnx
import pytest
import safetensors.numpy

from motserve_engines import ModelError
from motserve_engines.calibration import calibrate
from motserve_engines.folders import find_folder, preset_names
from motserve_engines.manifest import read_manifest
from tests.support.models import FAST, copy_preset


def refusal(load, model):
    with pytest.raises(ModelError) as caught:
        load(model, "auto")
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_an_unknown_name_lists_the_presets(load):
    assert {"psmot-fast", "psmot-balance", "psmot-pro"} <= set(preset_names())
    assert ", ".join(preset_names()) in refusal(load, "psmot-fats")


def test_a_file_or_an_empty_folder_is_no_model(load, tmp_path):
    assert "motserve export" in refusal(load, __file__)
    assert "manifest.json: No such file" in refusal(load, tmp_path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2}, "format: Input should be 1"),
        ({"kind": "yolo"}, "'psmot', 'boxes'"),
        ({"treshold": 1}, "treshold: Extra inputs"),
        ({"thresholds": {"nms": 7}}, "thresholds.nms"),
        ({"class_groups": [["person", "cat"]]}, "['cat']"),
        ({"input_size": [500, 288]}, "not a multiple of the stride"),
        ({"input_size": [640, 384]}, "takes frames with shape"),
        ({"grid": 4}, "the output class_maps is"),
        ({"classes": ["person", "car"], "class_groups": []}, "the output class_maps is"),
        ({"tensors": "gone"}, "gone: No such file"),
        ({"tensors": "graph.onnx"}, "not a safetensors file"),
        ({"graph": "manifest.json"}, "not an ONNX file"),
    ],
)
def test_a_wrong_manifest(load, tmp_path, changes, cause):
    assert cause in refusal(load, copy_preset(tmp_path / "model", **changes))


@pytest.mark.parametrize(("text", "cause"), [("{", "does not map"), ("[1]", "does not map"), ("{}", "another graph's")])
def test_wrong_ranges(load, tmp_path, text, cause):
    (copy_preset(tmp_path / "model") / "ranges.json").write_text(text)
    assert cause in refusal(load, tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda tensor: tensor * np.nan, "the weights are damaged"), (lambda tensor: tensor[:1], "with shape")],
)
def test_wrong_tensors(load, tmp_path, change, cause):
    tensors = safetensors.numpy.load_file(find_folder(FAST) / read_manifest(find_folder(FAST)).tensors)
    tensors["reid_head.0.bias"] = change(tensors["reid_head.0.bias"])
    safetensors.numpy.save_file(tensors, copy_preset(tmp_path / "model", tensors="tensors") / "tensors")
    assert cause in refusal(load, tmp_path / "model")


def test_a_graph_may_not_load_code_or_other_files(load, tmp_path):
    path = copy_preset(tmp_path / "model") / "graph.onnx"
    model = onnx.load(path)
    outside = model.graph.initializer.add(name="outside", data_location=onnx.TensorProto.EXTERNAL)
    outside.external_data.add(key="location", value="weights.bin")
    path.write_bytes(model.SerializeToString())
    assert "in other files" in refusal(load, path.parent)
    model.graph.node[0].domain = "ai.onnx.contrib"
    path.write_bytes(model.SerializeToString())
    assert "custom operator" in refusal(load, path.parent)


def test_a_manifest_saved_on_windows_reads_the_same(tmp_path):
    text = (find_folder(FAST) / "manifest.json").read_text()
    (tmp_path / "manifest.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_manifest(tmp_path) == read_manifest(find_folder(FAST))


def test_calibration_gives_a_folder_working_int8(load, tmp_path, images):
    folder = copy_preset(tmp_path / "model")
    (folder / "ranges.json").unlink()
    assert "ranges.json: No such file" in refusal(load, folder)
    with pytest.raises(ModelError, match="at least one image"):
        calibrate(folder, [])
    calibrate(folder, images[:2])
    assert load(folder, "openvino").precision == "int8"
