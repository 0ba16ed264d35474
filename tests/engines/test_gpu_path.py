"""The GPU's host code, from the engine's cache to tracks, on the doubles of tests/support/gpu."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from motserve import Tracker
from motserve_engines import DeviceError, EngineError
from motserve_engines.cache import Cache
from motserve_engines.errors import SelfCheckError
from motserve_kernels.roi import embedding
from tests.support.gpu.onnxruntime_double import install_cuda_provider
from tests.support.models import assert_same_detections, detect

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
def cache_without_engines(load, engine_cache, tmp_path):
    load()
    for path in engine_cache.glob("*.reference"):
        shutil.copy(path, tmp_path)
    return tmp_path


def test_a_truncated_or_foreign_engine_is_rebuilt(gpu, load, cache_without_engines):
    def builds_to_start():
        gpu.controls.builds = 0
        load(runtime="tensorrt", cache_dir=cache_without_engines).close()
        return gpu.controls.builds

    assert builds_to_start() == 1
    (engine,) = cache_without_engines.glob("*.engine")
    engine.write_bytes(engine.read_bytes()[:-1000])
    assert builds_to_start() == 1
    Cache(cache_without_engines).store(engine.name, b"whole, but not for this GPU")
    assert builds_to_start() == 1
    assert builds_to_start() == 0
    sys.modules["tensorrt"].__version__ = "12.0.pretend"
    assert builds_to_start() == 1


def test_two_servers_build_at_once(gpu, load, cache_without_engines):
    gpu.controls.before_build = Barrier(2, timeout=120).wait
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda _: load(runtime="tensorrt", cache_dir=cache_without_engines), range(2)))
    load(runtime="tensorrt", cache_dir=cache_without_engines)
    assert gpu.controls.builds == 2
    assert len(list(cache_without_engines.glob("*.engine*"))) == 1


def nan_in_one_cell(outputs):
    outputs["reid_map"][0, 3, 3, 3] = np.nan


def blank_second_slot(outputs):
    outputs["class_maps"][1:] = 0


def shifted_anchors(outputs):
    outputs["anchor_cells"][...] = -1


@pytest.mark.parametrize(
    ("fault", "subject"),
    [
        (nan_in_one_cell, "reid_map has an error of nan"),
        (blank_second_slot, "class_maps"),
        (shifted_anchors, "anchor_edges"),
    ],
)
def test_the_self_check_refuses_a_wrong_engine(gpu, load, fault, subject):
    gpu.controls.tamper = fault
    with pytest.raises(SelfCheckError, match=subject):
        load(runtime="tensorrt", max_batch=2)
    assert not gpu.memory


def test_auto_moves_on_from_a_wrong_engine(gpu, load, monkeypatch):
    install_cuda_provider(monkeypatch, gpu)
    gpu.controls.tamper = nan_in_one_cell
    detector = load(runtime="auto")
    assert detector.runtime_name == "onnxruntime-cuda"
    assert "not tensorrt: it failed the self-check" in detector.runtime_reason


def test_the_self_check_refuses_a_kernel_that_differs_from_its_twin(gpu, load, monkeypatch):
    def ignoring_the_mask(maps, rois, masks, grid, scale):
        return embedding.masked_embedding(maps, rois, masks ^ np.uint64(1), grid, scale)

    monkeypatch.setattr("motserve_kernels.roi.operators.masked_embedding", ignoring_the_mask)
    with pytest.raises(SelfCheckError, match="the kernels' embeddings"):
        load(runtime="tensorrt")


def test_a_gpu_that_fails_while_serving_is_a_device_error(gpu, load, images):
    detector = load(runtime="tensorrt")
    gpu.failure = "an illegal memory access was encountered"
    with pytest.raises(DeviceError, match="illegal memory access"):
        detect(detector, images[:1])
