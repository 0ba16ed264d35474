"""Flow control for one stream: when a frame starts, when it is dropped, and when the server stops reading."""

from collections import deque
from dataclasses import dataclass

from motserve.pipeline.frames import IncomingFrame

# Frames in the pipeline at once. A lossless stream has enough to keep every stage busy; a live one as few as
# keep the detector busy, since each adds to the age of the answers.
LOSSLESS_DEPTH = 8
LIVE_DEPTH = range(2, 5)
# At the automatic rate, the frames that come during a detection wait behind it, and most then take next to no time.
AUTOMATIC_LIVE_DEPTH = 16
# A live stream reads on while its frames wait, up to this many unanswered. Nearly all of those are dropped.
LIVE_BACKLOG = 64
# Networks deliver frames in bursts. A pipeline that is full for longer than this is overloaded, and drops frames.
BURST_SECONDS = 0.1
MAX_WAITING_FRAMES = 8


@dataclass(slots=True, eq=False)
class Place:
    """A frame's place in the order of answers."""

    size: int = 0
    """The bytes that the frame holds of the memory budget, until it is answered."""
    response: bytes | None = None
    has_run: bool = False


class Backlog:
    """The frames that have been read and not yet answered. It does no input or output."""

    def __init__(self, detector_workers: int) -> None:
        self.places: deque[Place] = deque()
        self._running = self._unsent = 0
        self._waiting: list[tuple[IncomingFrame, Place]] = []
        self._live_depth = min(max(detector_workers, LIVE_DEPTH[0]), LIVE_DEPTH[-1])
        self._is_live, self._depth = False, LOSSLESS_DEPTH
        self._full_since: float | None = None
        self.is_stalled = False
        """Whether the client is leaving an answer unread."""

    @property
    def may_read(self) -> bool:
        """Not reading is what holds a client back."""
        limit = LIVE_BACKLOG if self._is_live else LOSSLESS_DEPTH
        return len(self.places) < limit and len(self._waiting) < MAX_WAITING_FRAMES and not self.is_stalled

    def add(self, frame: IncomingFrame, place: Place, at_automatic_rate: bool) -> None:
        self.places.append(place)
        self._waiting.append((frame, place))
        # A camera that catches up has lossless frames among its live ones. If each held back the reading, the pipeline
        # would never fill, and none of the others would be dropped.
        self._is_live = frame.is_live or (self._is_live and len(self.places) > 1)
        live_depth = AUTOMATIC_LIVE_DEPTH if at_automatic_rate else self._live_depth
        self._depth = live_depth if self._is_live else LOSSLESS_DEPTH

    def take_dropped(self, now: float, memory_is_tight: bool) -> list[tuple[IncomingFrame, Place]]:
        """Under overload the newest frame wins: the live frames that wait before it."""
        if not (memory_is_tight or (self._full_since is not None and now - self._full_since > BURST_SECONDS)):
            return []
        dropped = [(frame, place) for frame, place in self._waiting[:-1] if frame.is_live and not frame.error]
        self._waiting = [pair for pair in self._waiting if pair not in dropped]
        return dropped

    def take_started(self, now: float) -> list[tuple[IncomingFrame, Place]]:
        """The frames that the pipeline has room for.

        None starts while a result is being written. The frames that come meanwhile then go through each stage together,
        which costs far less than one by one. But they don't wait for a client that has stalled, since other streams may
        need their memory.
        """
        room = 0 if self._unsent and not self.is_stalled else max(0, self._depth - self._running)
        started, self._waiting = self._waiting[:room], self._waiting[room:]
        self._running += len(started)
        self._full_since = None if len(started) < room else self._full_since or now
        return started

    def finish(self, place: Place) -> None:
        """Note that a frame has left the pipeline."""
        place.has_run = True
        self._running -= 1
        self._unsent += 1

    def take_written(self) -> Place:
        """The first place, whose answer has been written."""
        self._unsent -= self.places[0].has_run
        return self.places.popleft()

    def clear(self) -> None:
        self.places.clear()
        self._waiting.clear()
