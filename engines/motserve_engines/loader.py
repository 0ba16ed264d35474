"""From a model's name to a detector that is built, warmed and self-checked."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from motserve_engines.cache import Cache
from motserve_engines.detector import FRAMES, Detector
from motserve_engines.folders import RANGES_FILE, find_folder
from motserve_engines.graphs.graph import Graph
from motserve_engines.manifest import BoxDetectorManifest, Manifest, PsmotManifest, Size, read_manifest
from motserve_engines.placement import place_for
from motserve_engines.psmot.contract import MAPS
from motserve_engines.psmot.detector import PsmotDetector
from motserve_engines.runtimes.network import Network, RuntimeOptions
from motserve_engines.runtimes.selection import Opener, candidates, open_first
from motserve_engines.synthetic import DemoScene
from motserve_engines.third_party.detector import BoxDetector

CHECK_FRAME = 60  # By then the demo's figures are in view.


def load_detector(
    model: str | Path,
    runtime: str | Mapping[str, Opener] = "auto",
    *,
    workers: int | None = None,
    max_batch: int | None = None,
    cache_dir: Path | None = None,
    full_precision: bool = False,
) -> Detector:
    """Load a preset or a model folder, or raise EngineError.

    `runtime` is one of RUNTIME_CHOICES, or runtimes of the caller's own by name. `max_batch` applies on a GPU.
    `full_precision` runs in fp32, to compare with the training-time network.
    """
    runtimes = candidates(runtime) if isinstance(runtime, str) else runtime
    folder = find_folder(model)
    manifest = read_manifest(folder)
    if isinstance(manifest, BoxDetectorManifest) and not manifest.batched:
        max_batch = 1
    options = RuntimeOptions(workers=workers, max_batch=max_batch, full_precision=full_precision, wide_worker=True)
    graph, *others = detector_graphs(folder, manifest, Cache(cache_dir))
    graphs = {graph: options}
    for other, (width, height) in zip(others, list(manifest.graphs)[1:], strict=True):
        # A wide worker holds another copy of the weights, so only the usual orientation has one.
        graphs[other] = replace(options, wide_worker=width > height, batch_like=graph)

    def start(networks: list[Network]) -> Detector:
        detector = (
            PsmotDetector(manifest, list(graphs), networks)
            if isinstance(manifest, PsmotManifest)
            else BoxDetector(manifest, graph, networks[0])
        )
        # One real call compiles what the self-check didn't reach.
        detector.detect([detector.prepare(graph.example[FRAMES][0])])[0].release()
        return detector

    detector, name, reason = open_first(runtimes, graphs, start)
    detector.runtime_name, detector.runtime_reason = name, reason
    return detector


def detector_graphs(folder: Path, manifest: Manifest, cache: Cache) -> list[Graph]:
    """A detector's graphs in the order of `manifest.graphs`, each with the built-in frame as its example."""
    image, _, _ = DemoScene().frame(CHECK_FRAME)
    middle = np.array_split(image, 3, axis=1)[1]  # It fills a portrait input, and has figures in it.

    def example(size: Size) -> np.ndarray:
        is_upright = size != manifest.input_size and size[0] <= size[1]
        return place_for(manifest, middle if is_upright else image, input_size=size).pixels[None]

    return [
        Graph(
            folder / name,
            {FRAMES: example(size)},
            cache,
            tensors=folder / manifest.tensors if isinstance(manifest, PsmotManifest) else None,
            ranges=folder / RANGES_FILE if manifest.cpu_precision == "int8" else None,
            resident=MAPS if isinstance(manifest, PsmotManifest) else frozenset(),
        )
        for size, name in manifest.graphs.items()
    ]
