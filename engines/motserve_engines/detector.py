"""A detector as the service sees it, whatever its network and runtime.

N is a frame's number of detections, K the side of the visibility grid and E the size of an embedding.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from motserve_engines.graphs.graph import Graph
from motserve_engines.manifest import DetectorManifest, Size
from motserve_engines.placement import Prepared, Region, place_for
from motserve_engines.runtimes.network import Network
from motserve_engines.self_check import Finding
from motserve_kernels.boxes import nms

FRAMES = "frames"  # Every detector's graph has this one input.
BATCHES_HELD = 4  # How far each worker may run ahead of the association.
SMALLEST_CAPACITY = 32

BoxScorer = Callable[[np.ndarray, np.ndarray], NDArray[np.float32]]


@dataclass(slots=True)
class FrameResult:
    """One frame's detections, best first. The arrays are the caller's to keep, also after `release`."""

    boxes: NDArray[np.float32]
    """Nx4, xyxy in the source's pixels."""
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int32]
    embeddings: NDArray[np.float32] | None = None
    """NxE, of unit length."""
    visibility: NDArray[np.bool_] | None = None
    """NxKxK, rows from the top."""
    visible_shares: NDArray[np.float32] | None = None
    score_boxes: BoxScorer | None = None
    """(boxes, class_ids) -> scores: MOTDT's second RoI pass over this frame's maps. Valid until `release`."""
    on_release: Callable[[], None] | None = None

    def release(self) -> None:
        """Hand the frame's maps back to the detector's pool. A second call does nothing."""
        on_release, self.on_release, self.score_boxes = self.on_release, None, None
        if on_release is not None:
            on_release()


class Detector(ABC):
    """Frames in, detections out. Every method may be called from any thread."""

    runtime_name: str
    runtime_reason: str
    """The precision and device, and why this runtime is the one in use."""
    findings: list[Finding]
    """What the start-up self-check measured."""

    def __init__(self, manifest: DetectorManifest, graph: Graph, network: Network) -> None:
        self.manifest = manifest
        self.fingerprint = graph.fingerprint
        """Names the weights: embeddings from detectors with different fingerprints can't be compared."""
        self.precision = network.precision
        self.description = network.description
        self.max_batch = network.max_batch
        """How many frames the network takes in one pass. `detect` splits longer lists."""
        self.workers = len(network.workers)
        """How many `detect` calls can run at once. Further ones wait."""
        self.has_wide_worker = network.wide_worker is not None
        self.capacity = max(SMALLEST_CAPACITY, BATCHES_HELD * self.workers * self.max_batch)
        """How many results may be unreleased at once. Past that, `detect` may raise EngineError."""
        self._network = network
        self._nms_groups = np.arange(len(manifest.classes))
        for group in manifest.class_group_ids:
            self._nms_groups[list(group)] = min(group, default=0)

    def prepare(
        self,
        image: NDArray[np.uint8],
        source_size: tuple[int, int] | None = None,
        low_score: float | None = None,
        keep_maps: bool = True,
        input_size: Size | None = None,
        region: Region | None = None,
    ) -> Prepared:
        """Fit a BGR image to the network's input. If it is a shrunk copy, `source_size` is the original's size.

        `low_score` replaces the manifest's for this frame. Without `keep_maps` the result has no `score_boxes`, and
        needs no `release`. `input_size` is one of `manifest.graphs`, and `region` the part of the source to show.
        """
        placed = place_for(self.manifest, image, source_size, input_size, region)
        return replace(placed, low_score=low_score, keep_maps=keep_maps)

    def detect(self, frames: Sequence[Prepared], wide: bool = False) -> list[FrameResult]:
        """Run the network, blocking but without the GIL. A DeviceError means that the detector is lost.

        Pass `wide` when no other frame needs the cores: if `has_wide_worker`, all workers' cores then share the work.
        """
        by_size: dict[Size, list[int]] = {}
        for number, frame in enumerate(frames):
            by_size.setdefault(frame.input_size, []).append(number)
        results: dict[int, FrameResult] = {}
        try:
            for numbers in by_size.values():
                for start in range(0, len(numbers), self.max_batch):
                    batch = numbers[start : start + self.max_batch]
                    found = self._detect_batch([frames[number] for number in batch], wide)
                    results.update(zip(batch, found, strict=True))
        except BaseException:
            for result in results.values():
                result.release()
            raise
        return [results[number] for number in range(len(frames))]

    @abstractmethod
    def _detect_batch(self, frames: Sequence[Prepared], wide: bool) -> list[FrameResult]:
        """Detect in 1 to `max_batch` frames of one input size."""

    def _select(self, frame: Prepared, boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
        """The rows of one frame to report, best first. A class of -1 is the background."""
        thresholds = self.manifest.thresholds
        low_score = thresholds.low_score if frame.low_score is None else frame.low_score
        rows = np.flatnonzero((scores >= low_score) & (class_ids >= 0) & (class_ids < len(self._nms_groups)))
        return rows[nms(boxes[rows], scores[rows], self._nms_groups[class_ids[rows]], thresholds.nms)]

    def close(self) -> None:
        """Free the runtime's memory, once calls in progress have ended."""
        self._network.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
