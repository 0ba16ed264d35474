"""What a session is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from motserve.tracking import Tracks
from motserve_engines import FrameResult

Size = tuple[int, int]


@dataclass(frozen=True)
class SessionOptions:
    """How a client wants its stream tracked."""

    association: str | None = None
    """None is the checkpoint's, or else the model's own."""
    tracker_settings: Mapping[str, Any] = field(default_factory=dict)
    """Arguments of `TrackerSettings`. They win over the model's thresholds."""
    class_names: Sequence[str] = ()
    detection_interval: int | None = None
    """One frame in this many is detected. None is the automatic rate."""
    fixed_camera: bool = False
    fine_match: bool = True
    with_checkpoints: bool = True


@dataclass(slots=True)
class DecodedFrame:
    """A frame that is ready for `Session.step`."""

    time: float | None = None
    image: np.ndarray | None = None
    """BGR, and perhaps smaller than `source_size`."""
    source_size: Size | None = None
    detections: FrameResult | None = None
    """The client's or the detector's. None on a frame between detections."""
    brought_detections: bool = False
    """Whether they are the client's."""
    thumbnail: np.ndarray | None = None
    """For optical flow, on a frame that may go undetected."""
    checkpoint_interval: float = 0.0
    """The result may go without a checkpoint if the last one is less than this many seconds old."""


@dataclass(slots=True)
class StepResult:
    """One frame's tracks, and the state after it."""

    tracks: Tracks
    checkpoint: bytes = b""
    detection_count: int = 0
    rejected: Sequence[int] = ()
    """Rows of the client's detections that were impossible."""
    visibility: np.ndarray | None = None
    """The detector's grid for each detection, which `tracks.detection_indices` refers to."""
    appearances: Mapping[int, bytes] = field(default_factory=dict)
    """By ID, the parts of the checkpoint that travel only when they change."""
    missed: np.ndarray | None = None
    """Only on a frame between detections: for each track, whether the last detection missed it."""
    is_postponed: bool = False
    """Whether the frame went undetected only because the server was behind."""
    fine_match_seconds: float = 0.0
    fine_match_crops: int = 0
