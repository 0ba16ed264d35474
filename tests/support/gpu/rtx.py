"""Building engines with tensorrt-rtx, which takes TensorRT's calls and needs no GPU to build."""

import pytest

from motserve_engines.cache import Cache
from motserve_engines.loader import detector_graphs
from motserve_engines.manifest import read_manifest
from motserve_engines.runtimes.network import RuntimeOptions
from motserve_engines.runtimes.tensor_rt import build_engine

CARD_GIB = {"RTX 4060": 8, "T4": 15, "L4": 22, "L40S": 45, "H100": 80, "H200": 140}


def require_rtx():
    return pytest.importorskip("tensorrt_rtx", reason="needs tensorrt-rtx")


def assert_builds(folder, cache_dir, cards=("H200",)):
    """A detector's usual graph builds at the batch that each card gets, and its others at the largest of those."""
    require_rtx()
    manifest = read_manifest(folder)
    usual, *others = detector_graphs(folder, manifest, Cache(cache_dir))
    options = RuntimeOptions(max_batch=None if getattr(manifest, "batched", True) else 1)
    batches = {options.on_gpu(usual, CARD_GIB[card] * 2**30)[1] for card in cards}
    for graph, max_batch in [(usual, batch) for batch in batches] + [(other, max(batches)) for other in others]:
        assert_graph_builds(graph, options.usual_batch, max_batch)


def assert_graph_builds(graph, usual_batch, max_batch):
    """The fp16 graph builds through our own builder, into an engine that holds its weights."""
    tensorrt, model = require_rtx(), graph.onnx("fp16")
    assert len(build_engine(tensorrt, model, graph.example, usual_batch, max_batch)) > len(model) / 2
