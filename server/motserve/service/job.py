"""One frame on its way through the server."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from motserve_client.frames import Size
from motserve_client.v1 import tracker_pb2 as pb
from motserve_engines import FrameResult, Prepared


@dataclass(slots=True, eq=False)
class Job:
    """Each stage fills in its part, and only one thread has a job at any time."""

    sequence: int
    received_at: float
    frame: pb.Frame | None = None
    """Until it is decoded."""

    time: float | None = None
    source_size: Size | None = None
    image: np.ndarray | None = None
    """BGR, and perhaps smaller than `source_size`."""
    brought_detections: bool = False
    prepared: Prepared | None = None
    """Only if the detector is to run."""
    frames_to_skip: int = 0
    """How many of the images after this one go undetected."""

    detections: FrameResult | None = None
    """The client's or the detector's; None on a frame between detections."""
    release: Callable[[], None] | None = None
    error: Exception | None = None
    response: bytes | None = None

    decode_seconds: float = 0.0
    detect_seconds: float = 0.0
    associate_seconds: float = 0.0
    total_seconds: float = 0.0
    fine_match_seconds: float = 0.0
    """A part of `associate_seconds`."""
    fine_match_crops: int = 0

    @property
    def queue_seconds(self) -> float:
        """The time in no stage."""
        return max(0.0, self.total_seconds - self.decode_seconds - self.detect_seconds - self.associate_seconds)

    def let_go(self) -> None:
        """Free everything bulky, so that an answer that waits for a slow reader holds no pixels or device memory."""
        if self.release:
            self.release()
        self.frame = self.image = self.prepared = self.detections = self.release = self.error = None
