"""The GPU's host code, from the engine's cache to tracks, on the doubles of tests/support/gpu."""

import gc
import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from motserve import Tracker
from motserve_engines import DeviceError, EngineError
from motserve_engines.cache import Cache
from motserve_engines.errors import SelfCheckError
from motserve_engines.psmot.roi_stage import DeviceRoiStage, affordable_slots
from motserve_engines.runtimes.network import ACTIVATION_BYTES_PER_INPUT_VALUE, RuntimeOptions
from motserve_kernels.cuda.gpu import Gpu
from motserve_kernels.roi import embedding
from motserve_kernels.roi.layout import RoiLayout, VisibilityRule, make_rois
from tests.support.gpu.onnxruntime_double import install_cuda_provider
from tests.support.models import assert_same_detections, detect
from tests.support.servers import wait_until
from tests.support.tiny_psmot import noise, write_tiny_psmot

ROUNDING = {"pixels": 0.02, "rounding": 1e-4}


def track(detector, images):
    """Each association's tracks, frame by frame. Detection runs ahead, as it does in the service."""
    results = detector.detect([detector.prepare(image) for image in images])
    tracks = []
    for association in ("adaptive", "motdt"):
        tracker = Tracker(association, frame_size=images[0].shape[1::-1])
        for number, result in enumerate(results):
            extras = {
                name: getattr(result, name) for name in ("class_ids", "embeddings", "visible_shares", "score_boxes")
            }
            tracks.append(tracker.update(result.boxes, result.scores, number / 25, **extras))
    for result in results:
        result.release()
    return tracks


@pytest.mark.parametrize("runtime", ["tensorrt", "onnxruntime-cuda"])
def test_the_gpu_path_gives_the_cpu_paths_tracks(gpu, load, monkeypatch, exact_cpu, images, runtime):
    install_cuda_provider(monkeypatch, gpu)
    detector = load(runtime=runtime, max_batch=2, full_precision=True)
    assert "with the CUDA kernels" in detector.description
    expected = track(exact_cpu, images)
    assert len(expected[-1].ids) > 0
    for on_gpu, on_cpu in zip(track(detector, images), expected, strict=True):
        assert np.array_equal(on_gpu.ids, on_cpu.ids)
        np.testing.assert_allclose(on_gpu.boxes, on_cpu.boxes, atol=0.05)


def test_auto_takes_tensorrt_in_fp16_and_a_frame_allocates_nothing(gpu, load, exact_cpu, images):
    detector = load(runtime="auto")
    assert (detector.runtime_name, detector.runtime_reason) == ("tensorrt", "fp16 on Pretend GPU; the first choice")
    allocations, gpu.downloaded_bytes = gpu.allocations, 0
    (result,) = detector.detect([detector.prepare(images[0])])
    (expected,) = exact_cpu.detect([exact_cpu.prepare(images[0])])
    question = (expected.boxes, expected.class_ids)
    np.testing.assert_allclose(result.score_boxes(*question), expected.score_boxes(*question), atol=0.01)
    np.testing.assert_allclose(result.scores[:3], expected.scores[:3], atol=0.01)
    expected.release()
    assert gpu.allocations == allocations
    assert gpu.downloaded_bytes < 50_000  # The maps, which stay behind, are 1 MB.
    detector.close()
    assert not gpu.memory
    with pytest.raises(EngineError, match="closed"):
        result.score_boxes(*question)


def test_any_batch_and_any_slot_give_a_frames_own_result(gpu, load, exact_cpu, images):
    detector = load(runtime="tensorrt", workers=2, max_batch=2, full_precision=True)
    alone = detect(exact_cpu, images[:2])
    orders = [(), (0,), (0, 1), (1, 0, 1)]
    with ThreadPoolExecutor(len(orders)) as threads:
        batches = list(threads.map(lambda order: detect(detector, [images[number] for number in order]), orders))
    for order, results in zip(orders, batches, strict=True):
        for number, result in zip(order, results, strict=True):
            assert_same_detections(result, alone[number], **ROUNDING)


def test_without_the_gpu_extra_onnx_runtime_brings_the_maps_back(gpu, load, monkeypatch, exact_cpu, images):
    install_cuda_provider(monkeypatch, gpu)
    monkeypatch.setitem(sys.modules, "pycuda", None)
    detector = load(runtime="auto", max_batch=2, full_precision=True)
    assert detector.runtime_name == "onnxruntime-cuda"
    assert "not tensorrt: pycuda, which the gpu extra installs" in detector.runtime_reason
    assert_same_detections(detect(detector, images[:2])[1], detect(exact_cpu, images[1:2])[0], **ROUNDING)


@pytest.fixture
def load_tiny(load, tmp_path):
    """Loads a model that is quick to build, with a cache of its own. It has one graph."""
    folder = write_tiny_psmot(tmp_path / "model", portrait_graph=None)
    return partial(load, folder, cache_dir=tmp_path)


def test_a_truncated_or_foreign_engine_is_rebuilt(gpu, load_tiny, tmp_path):
    def builds_to_start():
        gpu.controls.builds = 0
        load_tiny(runtime="tensorrt").close()
        return gpu.controls.builds

    assert builds_to_start() == 1
    (engine,) = tmp_path.glob("*.engine")
    engine.write_bytes(engine.read_bytes()[:-1000])
    assert builds_to_start() == 1
    Cache(tmp_path).store(engine.name, b"whole, but not for this GPU")
    assert builds_to_start() == 1
    assert builds_to_start() == 0
    sys.modules["tensorrt"].__version__ = "12.0.pretend"
    assert builds_to_start() == 1
    gpu.multiprocessors //= 8  # As under MPS.
    assert builds_to_start() == 1


def test_a_detectors_engine_is_tuned_for_a_lone_frame(gpu, load_tiny):
    load_tiny(runtime="tensorrt", max_batch=6)
    assert gpu.controls.tuned_batch == 1


def test_of_replicas_that_start_together_one_builds_and_the_others_wait(gpu, load_tiny, caplog):
    load_tiny(runtime="onnxruntime-cpu")
    caplog.set_level(logging.INFO, "motserve_engines")
    gpu.controls.before_build = lambda: wait_until(lambda: caplog.text.count("waiting for another process") == 2)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: load_tiny(runtime="tensorrt"), range(3)))
    assert gpu.controls.builds == 1


def test_a_batch_waits_three_times(gpu, load_tiny):
    detector = load_tiny(runtime="tensorrt", max_batch=4)
    gpu.waits = 0
    assert all(len(result.boxes) for result in detect(detector, [noise(96, 64)] * 4))
    assert gpu.waits == 3


def test_a_frame_with_no_proposals_still_keeps_its_maps(gpu, load, tmp_path):
    folder, scores = write_tiny_psmot(tmp_path, portrait_graph=None, thresholds={"proposal": 1}), []
    for runtime in ("tensorrt", "onnxruntime-cpu"):
        detector = load(folder, runtime, full_precision=True)
        (result,) = detector.detect([detector.prepare(noise(96, 64))])
        assert len(result.boxes) == 0
        scores.append(result.score_boxes([[8, 8, 40, 40]], [5]))
    np.testing.assert_allclose(*scores, atol=1e-4)


def test_the_primary_context_outlives_every_gpu(gpu):
    Gpu().close()
    gc.collect()
    assert gpu.destroyed_contexts == 0


def test_batches_and_slots_shrink_to_an_eighth_of_a_small_gpu(gpu, load, tmp_path):
    gpu.total_memory = 2**26
    detector = load(write_tiny_psmot(tmp_path), "tensorrt", workers=None, max_batch=None)
    assert (detector.workers, detector.max_batch, detector.capacity) == (2, 1, 21)
    assert sum(map(len, gpu.memory.values())) < gpu.total_memory / 8


# `inputs` is the pixels of all of a model's input sizes, as a multiple of the largest's.
@pytest.mark.parametrize(("classes", "inputs"), [(6, 3.5), (80, 2)])
@pytest.mark.parametrize(("size", "grid"), [((320, 192), 3), ((640, 384), 5), ((1088, 608), 7)])
@pytest.mark.parametrize("replicas", [4, 8])
def test_a_replica_fits_in_each_2_gb_with_any_number_of_classes(size, grid, classes, inputs, replicas):
    layout = RoiLayout(size[0] // 8, size[1] // 8, 8, grid, classes + 1, 64, VisibilityRule.THRESHOLD, 0.5)
    frame = np.empty((*size, 3), np.uint8)
    maps = np.empty((layout.map_height, layout.map_width, grid**2 * (classes + 5) + 64), np.float32)
    graph, card = SimpleNamespace(example={"frames": frame}, reference={"maps": maps}), replicas * 2 * 2**30
    workers, batch = RuntimeOptions().on_gpu(graph, card)
    slots = affordable_slots(layout, SimpleNamespace(gpu=SimpleNamespace(memory_bytes=card), workers=[None] * workers))
    buffers = inputs * workers * batch * (frame.nbytes * (1 + ACTIVATION_BYTES_PER_INPUT_VALUE) + maps.nbytes)
    assert buffers + slots * 4 * np.prod(layout.class_map_shape) < 1.4 * 2**30  # The rest is the context and weights.


def nan_in_one_cell(outputs):
    outputs["reid_map"][0, 3, 3, 3] = np.nan


def blank_second_slot(outputs):
    outputs["class_maps"][1:] = 0


def first_frames_maps_for_all(outputs):
    outputs["reid_map"][1:] = outputs["reid_map"][0]


def last_two_frames_swapped(outputs):
    if len(outputs["box_maps"]) > 2:
        for output in outputs.values():
            output[[-1, -2]] = output[[-2, -1]]


def shifted_anchors(outputs):
    outputs["anchor_cells"][...] = -1


@pytest.mark.parametrize(
    ("fault", "subject"),
    [
        (nan_in_one_cell, "reid_map has an error of nan"),
        (blank_second_slot, "class_maps"),
        (first_frames_maps_for_all, "reid_map"),
        (last_two_frames_swapped, "box_maps"),
        (shifted_anchors, "anchor_edges"),
    ],
)
def test_the_self_check_refuses_a_wrong_engine(gpu, load_tiny, fault, subject):
    gpu.controls.tamper = fault
    with pytest.raises(SelfCheckError, match=subject):
        load_tiny(runtime="tensorrt", max_batch=3)
    assert not gpu.memory


def test_auto_moves_on_from_a_wrong_engine(gpu, load_tiny, monkeypatch):
    install_cuda_provider(monkeypatch, gpu)
    gpu.controls.tamper = nan_in_one_cell
    detector = load_tiny(runtime="auto")
    assert detector.runtime_name == "onnxruntime-cuda"
    assert "not tensorrt: it failed the self-check" in detector.runtime_reason


def test_the_self_check_refuses_a_kernel_that_differs_from_its_twin(gpu, load_tiny, monkeypatch):
    def ignoring_the_mask(maps, rois, masks, grid, scale):
        return embedding.masked_embedding(maps, rois, masks ^ np.uint64(1), grid, scale)

    monkeypatch.setattr("motserve_kernels.roi.operators.masked_embedding", ignoring_the_mask)
    with pytest.raises(SelfCheckError, match="the kernels' embeddings"):
        load_tiny(runtime="tensorrt")


def test_the_self_check_refuses_kernels_that_read_another_frames_maps(gpu, load_tiny, monkeypatch):
    def from_the_first_frame(stage, outputs, rois, masks, embed=DeviceRoiStage.embed):
        return embed(stage, outputs, make_rois(0, rois[:, 1:]), masks)

    monkeypatch.setattr(DeviceRoiStage, "embed", from_the_first_frame)
    with pytest.raises(SelfCheckError, match="the kernels' embeddings"):
        load_tiny(runtime="tensorrt", max_batch=2)


def test_a_gpu_that_fails_while_serving_is_a_device_error(gpu, load_tiny, images):
    detector = load_tiny(runtime="tensorrt")
    gpu.failure = "an illegal memory access was encountered"
    with pytest.raises(DeviceError, match="illegal memory access"):
        detect(detector, images[:1])
