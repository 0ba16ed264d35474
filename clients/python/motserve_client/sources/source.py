"""What every kind of source looks like."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event

from motserve_client.frames import Frame

DEFAULT_FPS = 30.0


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

    def __iter__(self) -> Iterator[Frame]:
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
            origin = None
            for frame in self.read(stopped):
                if frame.time is not None:
                    origin = time.monotonic() - frame.time if origin is None else origin
                    stopped.wait(origin + frame.time - time.monotonic())
                yield frame

        return self if self.is_live else replace(self, read=read)
