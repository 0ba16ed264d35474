"""A folder with a portrait graph gives each frame what a folder with only the better of its graphs would."""

import numpy as np
import pytest

from motserve_engines import ModelError
from motserve_engines.calibration import calibrate
from motserve_engines.errors import SelfCheckError
from tests.support.gpu.onnxruntime_double import install_cuda_provider
from tests.support.models import assert_same_detections, detect
from tests.support.tiny_psmot import noise, write_tiny_psmot

WIDE, TALL = (96, 64), (64, 96)


@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime-cpu", "tensorrt", "onnxruntime-cuda"])
def test_a_batch_of_both_shapes_and_its_second_pass(gpu, load, monkeypatch, tmp_path, runtime):
    install_cuda_provider(monkeypatch, gpu)
    detector = load(write_tiny_psmot(tmp_path / "both"), runtime, max_batch=2, full_precision=True)
    builds, allocations = gpu.controls.builds, gpu.allocations
    alone = {
        size: load(write_tiny_psmot(tmp_path / str(size), size, None), "openvino", full_precision=True)
        for size in (WIDE, TALL)
    }
    sizes = [TALL, WIDE, TALL, TALL, WIDE]
    images = [noise(*size, seed) for seed, size in enumerate(sizes)]
    results = detector.detect([detector.prepare(image) for image in images], wide=True)
    for size, image, result in zip(sizes, images, results, strict=True):
        (expected,) = alone[size].detect([alone[size].prepare(image)])
        assert_same_detections(result, expected, pixels=0.01, rounding=1e-4)
        question = (expected.boxes + 3, expected.class_ids)
        np.testing.assert_allclose(result.score_boxes(*question), expected.score_boxes(*question), atol=1e-4)
    assert (gpu.controls.builds, gpu.allocations) == (builds, allocations)
    detector.close()
    assert not gpu.memory


@pytest.mark.parametrize(
    ("size", "max_zoom", "chosen"),
    [((1920, 1080), None, WIDE), ((900, 900), None, WIDE), ((480, 640), None, TALL), ((20, 30), 2, WIDE)],
)
def test_a_frame_goes_where_it_is_shown_larger(load, tmp_path, size, max_zoom, chosen):
    assert load(write_tiny_psmot(tmp_path, max_zoom=max_zoom)).prepare(noise(*size)).input_size == chosen


def test_both_graphs_run_in_int8_from_one_set_of_ranges(load, tmp_path):
    calibrate(write_tiny_psmot(tmp_path, cpu_precision="int8"), [noise(*WIDE), noise(*TALL)])
    detector = load(tmp_path, "openvino")
    assert detector.precision == "int8"
    assert {"class_maps", "class_maps (portrait)"} <= {finding.subject for finding in detector.findings}
    assert all(len(result.boxes) for result in detect(detector, [noise(*TALL), noise(*WIDE)]))


def test_the_self_check_covers_the_portrait_graph(gpu, load, tmp_path):
    def blank_if_tall(outputs):
        if outputs["box_maps"].shape[1] > outputs["box_maps"].shape[2]:
            outputs["box_maps"][...] = 0

    gpu.controls.tamper = blank_if_tall
    with pytest.raises(SelfCheckError, match=r"box_maps \(portrait\)"):
        load(write_tiny_psmot(tmp_path), "tensorrt")
    assert not gpu.memory


def test_a_portrait_graph_of_another_shape_is_named(load, tmp_path):
    (write_tiny_psmot(tmp_path) / "portrait.onnx").write_bytes((tmp_path / "graph.onnx").read_bytes())
    with pytest.raises(ModelError, match=r"portrait\.onnx takes frames with shape"):
        load(tmp_path, "auto")


@pytest.mark.parametrize("runtime", ["openvino", "tensorrt"])
def test_a_rectangle_at_a_smaller_size_is_detected_as_its_crop_and_keeps_its_own_maps(gpu, load, tmp_path, runtime):
    small, smaller_graphs = (56, 48), [{"graph": "small.onnx", "input_size": (56, 48)}]
    detector = load(write_tiny_psmot(tmp_path / "all", smaller_graphs=smaller_graphs), runtime, full_precision=True)
    alone = load(write_tiny_psmot(tmp_path / "small", small, None), "openvino", full_precision=True)
    images, corner = [noise(*WIDE, seed) for seed in range(3)], np.array([30, 10, 30, 10])
    frames = [detector.prepare(image, input_size=small, region=(30, 10, 86, 58)) for image in images]
    whole, *parts = detector.detect([detector.prepare(images[0]), *frames])
    question = (whole.boxes + 3, whole.class_ids)
    (again,) = detector.detect([detector.prepare(images[0])])
    np.testing.assert_allclose(whole.score_boxes(*question), again.score_boxes(*question), atol=1e-4)
    for image, part in zip(images, parts, strict=True):
        (expected,) = alone.detect([alone.prepare(image[10:58, 30:86])])
        np.testing.assert_allclose(part.boxes - corner, expected.boxes, atol=0.01)
        scores = part.score_boxes(expected.boxes + corner + 3, expected.class_ids)
        np.testing.assert_allclose(scores, expected.score_boxes(expected.boxes + 3, expected.class_ids), atol=1e-4)


def test_a_smaller_graph_must_be_at_most_half_the_size(tmp_path):
    with pytest.raises(ValueError, match="at most half"):
        write_tiny_psmot(tmp_path, smaller_graphs=[{"graph": "small.onnx", "input_size": (64, 56)}])
