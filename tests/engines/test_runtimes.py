"""Choosing a runtime, and running a graph that is no detector."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from motserve_engines import RUNTIME_CHOICES, EngineError, cores
from motserve_engines.cache import Cache
from motserve_engines.graphs.graph import Graph
from motserve_engines.runtimes.network import RuntimeOptions
from motserve_engines.runtimes.selection import RUNTIMES, candidates, open_first
from motserve_engines.self_check import check_network
from motserve_kernels.cuda import probe
from tests.support.gpu.onnxruntime_double import install_cuda_provider
from tests.support.gpu.pretend import no_gpu
from tests.support.models import FAST

BATCH = 3
PAIRS = """
    <ir_version: 9, opset_import: ["": 19]>
    pairs (float[batch, 2] left, float[batch, 2] right) => (float[batch, 2] mixed, float[batch, 2] gap)
    <float[2, 2] swap = {0, 1, 1, 0}> {
        mixed = MatMul(left, swap)
        gap = Sub(left, right)
    }"""


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_any_graph_takes_any_number_of_rows(runtime, request, monkeypatch, tmp_path):
    if runtime not in candidates("cpu"):
        install_cuda_provider(monkeypatch, request.getfixturevalue("gpu"))
    onnx.save(onnx.parser.parse_model(PAIRS), tmp_path / "pairs.onnx")
    left, right = np.random.default_rng(0).integers(-9, 9, (2, BATCH + 1, 2)).astype(np.float32)
    graph = Graph(tmp_path / "pairs.onnx", {"left": left[:1], "right": right[:1]}, Cache(tmp_path))
    options = RuntimeOptions(workers=1, max_batch=BATCH)
    (pairs,), _, _ = open_first(candidates(runtime), {graph: options}, lambda opened: opened)
    assert len(check_network(pairs, graph)) == 2
    for count in (0, 1, BATCH, BATCH + 1):
        outputs = pairs.run({"left": left[:count], "right": right[:count]})
        assert np.array_equal(outputs["mixed"], left[:count, ::-1])
        assert np.array_equal(outputs["gap"], (left - right)[:count])
    pairs.close()


def test_auto_says_why_it_is_on_the_cpu(load, monkeypatch):
    no_gpu(monkeypatch)
    detector = load(runtime="auto")
    assert detector.runtime_name == "openvino"
    assert "not tensorrt or onnxruntime-cuda: no NVIDIA driver" in detector.runtime_reason


@pytest.mark.parametrize("runtime", ["tensorrt", "onnxruntime-cuda"])
def test_a_named_runtime_never_falls_back(load, monkeypatch, runtime):
    no_gpu(monkeypatch)
    with pytest.raises(EngineError, match=f"^the {runtime} runtime cannot be used: no NVIDIA driver"):
        load(runtime=runtime)


def test_onnx_runtimes_silent_fallback_to_the_cpu_is_caught(load, monkeypatch):
    import onnxruntime

    session = onnxruntime.InferenceSession
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *model, **_: session(*model, providers=["CPUExecutionProvider"])
    )
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(probe, "require_gpu", lambda: None)
    monkeypatch.setitem(sys.modules, "pycuda", None)
    with pytest.raises(EngineError, match="its CUDA libraries did not load"):
        load(runtime="onnxruntime-cuda")


def test_the_cpu_falls_back_to_onnx_runtime_without_openvino(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    detector = load(runtime="cpu")
    assert detector.runtime_name == "onnxruntime-cpu"
    assert "not openvino" in detector.runtime_reason


def test_wrong_options_are_named(load):
    assert ("auto", "cpu", *RUNTIMES) == RUNTIME_CHOICES
    with pytest.raises(EngineError, match="no runtime 'cuda': choose one of auto"):
        load(runtime="cuda")
    with pytest.raises(EngineError, match="workers must be at least 1"):
        load(workers=0)


@pytest.mark.parametrize(
    ("quota", "expected"), [("max 100000", (8, 4)), ("200000 100000", (2, 1)), ("9000 100000", (1, 1))]
)
def test_workers_fit_the_containers_quota(monkeypatch, tmp_path, quota, expected):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(cores, "CPU_QUOTA_FILE", tmp_path / "cpu.max")
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(32), raising=False)
    assert RuntimeOptions().on_cpu() == expected


def test_a_warm_start_imports_no_library_that_it_does_not_run(load, engine_cache):
    load()
    script = f"""if True:
        import sys, motserve_engines
        assert "numpy" not in sys.modules
        motserve_engines.load_detector({FAST!r}, "cpu", workers=1, cache_dir={str(engine_cache)!r})
        print(*sys.modules)"""
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"openvino", "onnx", "onnx_ir", "onnxruntime", "torch", "pycuda"} & set(imported) == {"openvino"}
