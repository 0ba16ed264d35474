"""Fine-Match's two networks on any runtime. N is a number of boxes, P of pairs, and an appearance is a C×6×6 map."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from motserve_engines.cache import Cache, digest
from motserve_engines.errors import ModelError
from motserve_engines.fine_match.crops import cut_crops
from motserve_engines.folders import RANGES_FILE, find_folder, read_file
from motserve_engines.graphs.graph import Arrays, Graph
from motserve_engines.loader import CHECK_FRAME
from motserve_engines.manifest import FineMatchManifest, read_any_manifest
from motserve_engines.runtimes.network import Network, RuntimeOptions
from motserve_engines.runtimes.selection import Opener, candidates, open_first
from motserve_engines.self_check import Finding, check_network
from motserve_engines.synthetic import DemoScene

CROPS, MAPS = "crops", "maps"
SUPPORTS, QUERIES, LOGITS = "supports", "queries", "logits"
# A map's root mean square is 1, so a byte holds a value of up to 8 times that.
STEPS_PER_UNIT = 16
GPU_BATCH = 32  # On a CPU, rows run one at a time: it is as fast, and no result depends on its neighbours.
USUAL_CROPS = 8  # About the objects in a busy frame.
# About how far the logits of different pairs lie apart. The self-check has one pair, so it can't measure this.
LOGIT_SPREAD = 4.0

Appearances = NDArray[np.int8]


class Matcher:
    """Tells whether two crops show one object, of any category. Every method may be called from any thread."""

    def __init__(
        self, folder: Path, runtimes: Mapping[str, Opener], options: RuntimeOptions, cache: Cache | None = None
    ) -> None:
        embedding, relation = matcher_graphs(folder, cache or Cache())
        self.fingerprint = appearance_fingerprint(folder)
        """Names the embedding's weights: appearances from matchers with different fingerprints can't be compared."""
        self.shape = embedding.reference[MAPS].shape[1:]

        def start(networks: list[Network]) -> list[Finding]:
            self._embedding, self._relation = networks
            return check_network(self._embedding, embedding) + check_network(self._relation, relation, _compare_logits)

        graphs = {embedding: options, relation: options}
        self.findings, self.runtime_name, self.runtime_reason = open_first(runtimes, graphs, start)

    def embed(self, image: np.ndarray, boxes: np.ndarray, source_size: tuple[int, int] | None = None) -> Appearances:
        """The appearance in each box of a BGR image. They are bytes, so that a stored one is exactly the one in use."""
        maps = self._embedding.run({CROPS: cut_crops(image, boxes, source_size)})[MAPS]
        return np.rint(maps * STEPS_PER_UNIT).clip(-127, 127).astype(np.int8)

    def compare(self, supports: Appearances, queries: Appearances) -> NDArray[np.float32]:
        """For P tracks' appearances and P detections', similarities from 0 to 1. At 0.5 the evidence is even."""
        step = np.float32(1 / STEPS_PER_UNIT)
        logits = self._relation.run({SUPPORTS: supports * step, QUERIES: queries * step})[LOGITS][:, 0]
        return (1 + np.tanh(logits / 2)) / 2  # The sigmoid, in a form that can't overflow.

    def close(self) -> None:
        """Free the runtime's memory, once calls in progress have ended."""
        self._embedding.close()
        self._relation.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def load_matcher(
    model: str | Path = "fine-match",
    runtime: str | Mapping[str, Opener] = "auto",
    *,
    workers: int | None = None,
    cache_dir: Path | None = None,
    full_precision: bool = False,
) -> Matcher:
    """Load the preset or a model folder, built, warmed and self-checked, or raise EngineError. See `load_detector`."""
    runtimes = candidates(runtime) if isinstance(runtime, str) else runtime
    options = RuntimeOptions(
        workers=workers, max_batch=GPU_BATCH, usual_batch=USUAL_CROPS, full_precision=full_precision
    )
    return Matcher(find_folder(model), runtimes, options, Cache(cache_dir))


def matcher_graphs(folder: Path, cache: Cache) -> tuple[Graph, Graph]:
    """The embedding and the relation module. Their examples: a figure of the demo, and it with its mirror image."""
    manifest = _read_manifest(folder)
    image, boxes, _ = DemoScene().frame(CHECK_FRAME)
    tensors = folder / manifest.tensors
    ranges = folder / RANGES_FILE if manifest.cpu_precision == "int8" else None
    crops = {CROPS: cut_crops(image, boxes[:1])}
    embedding = Graph(folder / manifest.embedding_graph, crops, cache, tensors=tensors, ranges=ranges)
    if (maps := embedding.reference.get(MAPS)) is None:
        raise ModelError(f"{embedding.path} has no output named {MAPS}")
    pair = {SUPPORTS: maps, QUERIES: maps[..., ::-1]}
    relation = Graph(folder / manifest.relation_graph, pair, cache, tensors=tensors)
    relation.require_outputs({LOGITS: ("float32", (1,))})
    return embedding, relation


def appearance_fingerprint(folder: Path) -> str:
    """The `Matcher.fingerprint` of a model folder."""
    manifest = _read_manifest(folder)
    return manifest.fingerprint or digest(read_file(folder / manifest.tensors))


def _read_manifest(folder: Path) -> FineMatchManifest:
    manifest = read_any_manifest(folder)
    if not isinstance(manifest, FineMatchManifest):
        raise ModelError(f"{folder} holds a detector, not Fine-Match: give it as --model")
    return manifest


def _compare_logits(actual: Arrays, expected: Arrays) -> dict[str, float]:
    return {LOGITS: float(np.abs(actual[LOGITS] - expected[LOGITS]).max()) / LOGIT_SPREAD}
