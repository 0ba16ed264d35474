"""What every kind of source looks like."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event
from typing import NamedTuple

from motserve_client.frames import PAUSE, Frame
from motserve_client.pacing import MAX_CALLER_LAG_SECONDS

log = logging.getLogger(__name__)

LONG_WAIT_SECONDS = 2.0


class Part(NamedTuple):
    """One of a folder's videos."""

    seconds: float
    """The time of its first frame."""
    path: Path


@dataclass(frozen=True)
class Source:
    """An iterable of frames with their capture times."""

    name: str
    """Safe to print: it holds no password."""
    read: Callable[[Event], Iterator[Frame]] = field(repr=False)
    """Reads from the start. One that waits must wake when the event is set."""
    frame_count: int | None = None
    is_live: bool = False
    inputs: tuple[Path, ...] = field(default=(), repr=False)
    """The files that it reads, which no output may overwrite."""
    stopped: Event = field(default_factory=Event, repr=False)
    has_detections: bool = False
    """Whether its frames bring detections, and so need no detector."""
    started_at: float | None = None
    """The Unix time of a recording's first frame, if its name or its metadata says."""
    parts: list[Part] = field(default_factory=list, repr=False)
    """A folder's videos, as far as they have been read."""
    estimated_frames: int | None = None
    """For a recording that states only how long it lasts."""

    @property
    def expected_frames(self) -> int | None:
        return self.frame_count or self.estimated_frames

    def __iter__(self) -> Iterator[Frame]:
        """The decoded frames. A camera passes over those that its reader is too slow for."""
        missed = 0
        for number, frame in enumerate((frame for frame in self.undecoded() if frame is not PAUSE), start=1):
            missed += frame.missed
            if frame.captured_at is not None and time.monotonic() - frame.captured_at > MAX_CALLER_LAG_SECONDS:
                missed += 1
                continue
            if frame.picture and isinstance(frame.image, bytes):
                log.warning("frame %d of %s is damaged; later ones keep their numbers", number, self.name)
            yield replace(frame, missed=missed)
            missed = 0

    def undecoded(self) -> Iterator[Frame]:
        """The frames as `track_all` takes them: video is not decoded, none is passed over, and some are `PAUSE`."""
        for frame in self.read(self.stopped):
            if self.stopped.is_set():
                return
            yield frame

    def stop(self) -> None:
        """End the iteration, from any thread."""
        self.stopped.set()

    def in_real_time(self) -> "Source":
        """The same frames, each held back until its capture time."""

        def read(stopped: Event) -> Iterator[Frame]:
            origin, is_held_back = None, False
            for frame in self.read(stopped):
                if frame.time is not None:
                    origin = time.monotonic() - frame.time if origin is None else origin
                    if is_held_back and origin + frame.time - time.monotonic() > LONG_WAIT_SECONDS:
                        yield PAUSE
                    stopped.wait(origin + frame.time - time.monotonic())
                is_held_back = bool(frame.picture and frame.picture.video.reorder_frames)
                yield frame

        return self if self.is_live else replace(self, read=read)
