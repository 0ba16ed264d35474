"""PSMOT on the CPU, at the precision that users get."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from motserve_engines import EngineError, load_detector
from motserve_engines.psmot.checks import compare_dense
from motserve_engines.psmot.contract import MAPS
from motserve_engines.synthetic import DemoScene
from motserve_kernels.boxes import iou_matrix
from tests.support.models import FAST, assert_same_detections, copy_preset, detect

ON_OPENVINO = [(FAST, "openvino"), ("psmot-balance", "openvino")]


@pytest.fixture(scope="module", params=[*ON_OPENVINO, (FAST, "onnxruntime-cpu")], ids="-".join)
def detector(request, engine_cache):
    with load_detector(*request.param, workers=2, cache_dir=engine_cache) as loaded:
        yield loaded


def test_it_finds_the_demos_figures(detector):
    image, figures, _ = DemoScene().frame(70)
    (result,) = detect(detector, [image])
    assert (iou_matrix(figures, result.boxes).max(axis=1) > 0.5).mean() >= 2 / 3
    assert np.all(np.diff(result.scores) <= 0)
    np.testing.assert_allclose(np.linalg.norm(result.embeddings, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(result.visible_shares, result.visibility.mean(axis=(1, 2)), atol=1e-6)


def test_a_result_is_identical_in_any_company_and_on_any_worker(detector, images):
    assert detector.detect([]) == []
    alone = [detect(detector, [image])[0] for image in images[:2]]
    orders = [(0, 1), (1, 0), (1, 1, 0)]
    with ThreadPoolExecutor(len(orders)) as threads:
        batches = list(threads.map(lambda order: detect(detector, [images[number] for number in order]), orders))
    for order, results in zip(orders, batches, strict=True):
        for number, result in zip(order, results, strict=True):
            assert_same_detections(result, alone[number])


@pytest.mark.parametrize("detector", ON_OPENVINO, indirect=True, ids="-".join)
def test_a_result_is_identical_on_the_wide_worker(detector, images):
    if not detector.has_wide_worker:
        pytest.skip("needs two cores")
    for image in images[:2]:
        (wide,) = detector.detect([detector.prepare(image)], wide=True)
        wide.release()
        assert_same_detections(wide, detect(detector, [image])[0])


def test_a_frame_may_ask_for_weaker_detections_than_the_manifest(load, images, tmp_path):
    detector = load(copy_preset(tmp_path / "model", thresholds={"low_score": 0.999}))
    usual, more = detector.detect([detector.prepare(images[0]), detector.prepare(images[0], low_score=0.3)])
    assert len(usual.scores) == 0 < len(more.scores)
    assert more.scores.min() >= 0.3


def test_boxes_come_back_in_the_sources_pixels(exact_cpu, images):
    (own,) = detect(exact_cpu, images[:1])
    (larger,) = exact_cpu.detect([exact_cpu.prepare(images[0], source_size=(3840, 2160))])
    larger.release()
    np.testing.assert_allclose(larger.boxes, 4 * own.boxes, atol=0.01)


def test_a_result_scores_boxes_on_its_own_frame_until_released(exact_cpu, images):
    (result,) = exact_cpu.detect([exact_cpu.prepare(images[0])])
    boxes = np.array([result.boxes[0], [0, 0, 40, 100], result.boxes[0]])
    scores = result.score_boxes(boxes, [0, 0, 50])
    assert scores[0] > 0.5 > scores[1] and scores[2] == 0
    detect(exact_cpu, [np.zeros_like(images[0])])
    assert np.array_equal(result.score_boxes(boxes, [0, 0, 50]), scores)
    assert result.score_boxes(np.empty((0, 4)), []).shape == (0,)
    with pytest.raises(ValueError, match="3 boxes need as many classes"):
        result.score_boxes(boxes, [0])
    result.release()
    assert result.score_boxes is None


def test_a_frame_with_nothing_in_it_gives_empty_arrays(load, tmp_path):
    detector = load(copy_preset(tmp_path / "model", thresholds={"proposal": 0.9}))
    (result,) = detect(detector, [np.zeros((1, 1, 3), np.uint8)])
    assert (result.boxes.shape, result.embeddings.shape, result.visibility.shape) == ((0, 4), (0, 64), (0, 3, 3))


def test_held_results_are_bounded_and_a_refusal_loses_no_buffer(load, images):
    detector = load()
    frame = detector.prepare(images[0])
    held = detector.detect([frame] * (detector.capacity - 1))
    with pytest.raises(EngineError, match=f"at most {detector.capacity} results"):
        detector.detect([frame] * 2)
    held[0].release()
    held[0].release()
    assert len(detector.detect([frame] * 2)) == 2
    with pytest.raises(EngineError, match="at most"):
        detector.detect([frame])


def test_a_closed_detector_says_so(load, images):
    detector = load()
    detector.close()
    with pytest.raises(EngineError, match="closed"):
        detect(detector, images[:1])


def test_the_presets_share_a_fingerprint(detector, exact_cpu):
    assert detector.fingerprint == exact_cpu.fingerprint


def test_the_self_check_tells_a_cells_anchors_on_other_levels_from_wrong_edges():
    def outputs(cells, edges):
        anchors = {"anchor_cells": np.array([cells]), "anchor_edges": np.array([edges])[..., None].repeat(4, axis=2)}
        return anchors | {"anchor_logits": np.zeros((1, 5))} | dict.fromkeys(MAPS, np.arange(4.0))

    expected = outputs([8, 8, 1, 2, 3], [3, 1, 2, 2, 2])
    swapped, replaced = outputs([8, 8, 1, 2, 3], [1, 3, 2, 2, 2]), outputs([8, 8, 1, 2, 3], [3, 1, 2, 2, -1])
    assert [compare_dense(actual, expected)["anchor_edges"] for actual in (swapped, replaced)] == [0, 0]
    assert compare_dense(outputs([8, 8, 1, 2, 3], [4, 0, 3, 3, 3]), expected)["anchor_edges"] == 1
