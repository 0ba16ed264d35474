"""A frame as it enters the pipeline, and as it leaves."""

from dataclasses import dataclass
from typing import NamedTuple

from motserve.session.records import Size, StepResult
from motserve_engines import FrameResult


class RawImage(NamedTuple):
    """Uncompressed rows of pixels."""

    pixels: bytes
    size: Size
    layout: str
    """A key of `images.RAW_LAYOUTS`."""


@dataclass(slots=True)
class IncomingFrame:
    """A frame as its client sent it."""

    sequence: int
    received_at: float
    """By `time.perf_counter`."""
    time: float | None = None
    image: bytes | RawImage | None = None
    """Bytes are a JPEG or PNG file."""
    source_size: Size | None = None
    detections: FrameResult | None = None


@dataclass(slots=True)
class TrackedFrame:
    """A frame's result, and where its time went. A stage that it did not need took 0."""

    result: StepResult
    decode_seconds: float
    detect_seconds: float
    associate_seconds: float
    total_seconds: float

    @property
    def queue_seconds(self) -> float:
        """The time in no stage."""
        return max(0.0, self.total_seconds - self.decode_seconds - self.detect_seconds - self.associate_seconds)
