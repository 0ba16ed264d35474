"""Building engines with tensorrt-rtx, which takes TensorRT's calls and needs no GPU to build."""

import pytest

from motserve_engines.cache import Cache
from motserve_engines.loader import detector_graph
from motserve_engines.manifest import read_manifest
from motserve_engines.runtimes.tensor_rt import build_engine


def require_rtx():
    return pytest.importorskip("tensorrt_rtx", reason="needs tensorrt-rtx")


def assert_builds(folder, cache_dir):
    """The folder's fp16 graph builds through our own builder, into an engine that holds its weights."""
    tensorrt = require_rtx()
    manifest = read_manifest(folder)
    graph = detector_graph(folder, manifest, Cache(cache_dir))
    model = graph.onnx("fp16")
    engine = build_engine(tensorrt, model, graph.example, max_batch=4 if getattr(manifest, "batched", True) else 1)
    assert len(engine) > len(model) / 2
