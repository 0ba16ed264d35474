"""A detector as the service sees it, whatever its network and runtime.

N is a frame's number of detections, K the side of the visibility grid and E the size of an embedding.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from motserve_engines.manifest import DetectorManifest
from motserve_engines.placement import Prepared, place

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

    manifest: DetectorManifest
    fingerprint: str
    """Names the weights: embeddings from detectors with different fingerprints can't be compared."""
    runtime_name: str
    runtime_reason: str
    """Why this runtime is the one in use."""
    precision: str
    max_batch: int
    """How many frames the network takes in one pass. `detect` splits longer lists."""
    workers: int
    """How many `detect` calls can run at once. Further ones wait."""
    capacity: int
    """How many results may be unreleased at once. Past that, `detect` raises EngineError."""

    def prepare(self, image: NDArray[np.uint8], source_size: tuple[int, int] | None = None) -> Prepared:
        """Fit a BGR image to the network's input. If it is a shrunk copy, `source_size` is the original's size."""
        return place(image, source_size, self.manifest.input_size, self.manifest.max_stretch)

    def detect(self, frames: Sequence[Prepared]) -> list[FrameResult]:
        """Run the network, blocking but without the GIL. A DeviceError means that the detector is lost."""
        results: list[FrameResult] = []
        try:
            for start in range(0, len(frames), self.max_batch):
                results += self._detect_batch(frames[start : start + self.max_batch])
        except BaseException:
            for result in results:
                result.release()
            raise
        return results

    @abstractmethod
    def _detect_batch(self, frames: Sequence[Prepared]) -> list[FrameResult]:
        """Detect in 1 to `max_batch` frames."""

    @abstractmethod
    def close(self) -> None:
        """Free the runtime's memory, once calls in progress have ended."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
