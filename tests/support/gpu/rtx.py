"""Building engines with tensorrt-rtx, which takes TensorRT's calls and needs no GPU to build."""

import pytest

from motserve_engines.cache import Cache
from motserve_engines.loader import detector_graphs
from motserve_engines.manifest import read_manifest
from motserve_engines.runtimes.tensor_rt import build_engine


def require_rtx():
    return pytest.importorskip("tensorrt_rtx", reason="needs tensorrt-rtx")


def assert_builds(folder, cache_dir):
    """A detector's graphs build."""
    require_rtx()
    manifest = read_manifest(folder)
    for graph in detector_graphs(folder, manifest, Cache(cache_dir)):
        assert_graph_builds(graph, max_batch=4 if getattr(manifest, "batched", True) else 1)


def assert_graph_builds(graph, max_batch):
    """The fp16 graph builds through our own builder, into an engine that holds its weights."""
    tensorrt, model = require_rtx(), graph.onnx("fp16")
    assert len(build_engine(tensorrt, model, graph.example, max_batch)) > len(model) / 2
