"""A frame as it enters the pipeline, and as it leaves."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Literal, NamedTuple

import av
import numpy as np

from motserve.session.errors import FrameError
from motserve.session.records import Size, StepResult
from motserve_engines import FrameResult


class RawImage(NamedTuple):
    """Uncompressed rows of pixels."""

    pixels: bytes
    size: Size
    layout: str
    """A key of `images.RAW_LAYOUTS`, or "i420", which alone has the fields below."""
    colour_matrix: int = 0
    is_full_range: bool = False
    rotation: int = 0


class VideoPacket(NamedTuple):
    """One access unit. The proto's message of the same name describes the fields."""

    codec: str
    data: bytes
    configuration: bytes = b""
    display_order: int | None = None
    reorder_frames: int = 0
    rotation: int = 0


class VideoPicture(NamedTuple):
    """What a video decoder made of a packet. It is not yet converted, scaled or turned."""

    picture: av.VideoFrame
    rotation: int


@dataclass(slots=True, eq=False)
class IncomingFrame:
    """A frame as its client sent it."""

    sequence: int
    received_at: float = field(default_factory=perf_counter)
    time: float | None = None
    image: bytes | RawImage | VideoPacket | VideoPicture | None = None
    """Bytes are a JPEG or PNG file."""
    source_size: Size | None = None
    detections: FrameResult | None = None
    pixel_aspect: float = 1.0
    checkpoint_interval: float = 0.0
    is_live: bool = False
    """Whether it may be dropped."""
    use: Literal["track", "prime decoder", "prime camera"] = "track"
    error: FrameError | None = None
    """Why it cannot be tracked. It keeps its place among the answers, and its packet may still be decoded."""
    thumbnail: np.ndarray | None = None
    """Of its picture, if that was made as it left the video decoder."""
    video_seconds: float = 0.0
    """The time that the video decoder spent on its packet."""


@dataclass(slots=True)
class TrackedFrame:
    """A frame's result, and where its time went. A stage that it did not need took 0."""

    result: StepResult
    decode_seconds: float
    detect_seconds: float
    associate_seconds: float
    total_seconds: float
    source_size: Size | None

    @property
    def queue_seconds(self) -> float:
        """The time in no stage."""
        return max(0.0, self.total_seconds - self.decode_seconds - self.detect_seconds - self.associate_seconds)
