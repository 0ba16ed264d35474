"""How one camera is doing, and which part is to blame if no frame of it is tracked."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager

from motserve_client import Result, Stream, UnreachableError

#: A camera is down once no frame of it has been tracked for this long.
SILENCE_SECONDS = 10.0
RATE_SECONDS = 5.0
RATE_FRAMES = 100
NO_ANSWER = "the server does not answer"


class Health:
    """The camera's threads write, and any may read. Times are by `time.monotonic`."""

    def __init__(self) -> None:
        self.frames = Counter({"tracked": 0, "dropped": 0, "error": 0})
        """By outcome."""
        self.latest: Result | None = None
        """The newest tracked frame. Its pixels are decoded only if the page asks for them."""
        self.last_error: str | None = None
        self.is_reading = False
        """Whether the source is being waited for."""
        self._tracked_at: deque[float] = deque(maxlen=RATE_FRAMES)
        self.answered_at = self._read_at = self._captured_at = self._expected_at = time.monotonic()
        self._called_at: float | None = None
        self._stream: Stream | None = None
        self._is_counting = False

    @contextmanager
    def calling(self) -> Iterator[None]:
        """While a stream is opened. The wait goes on from one failed try to the next."""
        self._called_at = called_at = self._called_at or time.monotonic()
        try:
            yield
        except Exception as error:
            self._called_at = called_at if isinstance(error, UnreachableError) else None
            raise
        self._called_at = None

    @contextmanager
    def tracking(self, stream: Stream) -> Iterator[None]:
        """While frames are expected."""
        self.expect_frames()
        self._stream = stream
        try:
            yield
        finally:
            self._stream = None

    @contextmanager
    def counting(self, result: Result) -> Iterator[None]:
        """While a result is counted and saved, during which no answer is read."""
        self._is_counting = True
        try:
            yield
        finally:
            self.answered_at, self._is_counting = time.monotonic(), False
        now, outcome = self.answered_at, "dropped" if result.dropped else "error" if result.error else "tracked"
        self.frames[outcome] += 1
        self.frames["dropped"] += result.skipped
        self.last_error = result.error
        if outcome == "tracked":
            self._tracked_at.append(now)
            self._expected_at, self._captured_at, self.latest = now, now - result.age_seconds, result

    def expect_frames(self) -> None:
        """Silence counts from now."""
        self.start_reading()
        self._expected_at = self._read_at

    def start_reading(self) -> None:
        self._read_at, self.is_reading = time.monotonic(), True

    @property
    def unanswered_seconds(self) -> float:
        """How long the server has owed an answer and given none."""
        now, stream, called_at = time.monotonic(), self._stream, self._called_at
        if called_at:
            return now - called_at
        return min(stream.unanswered_seconds, now - self.answered_at) if stream and not self._is_counting else 0.0

    @property
    def silence(self) -> tuple[str, float] | None:
        """Why no frame has been tracked for too long, if none has, and since what Unix time."""
        now, unanswered = time.monotonic(), self.unanswered_seconds
        seconds = now - self._expected_at if self._stream else unanswered
        if seconds < SILENCE_SECONDS:
            return None
        if self._stream and self.is_reading and now - self._read_at > SILENCE_SECONDS / 2:
            cause, seconds = "the camera sends nothing", now - self._read_at
        elif unanswered > SILENCE_SECONDS / 2:
            cause = NO_ANSWER
        elif self._is_counting:
            cause = "the watcher is waiting for its disk"
        elif now - self.answered_at > SILENCE_SECONDS / 2:
            cause = "the camera's frames come too late, or cannot be decoded before its next key frame"
        else:
            cause = (
                f"the server refuses its frames: {self.last_error}"
                if self.last_error
                else "the server drops its frames"
            )
        return cause, time.time() - seconds

    @property
    def age_seconds(self) -> float:
        """How old the newest tracked frame is now; before the first, how long it has been awaited."""
        return time.monotonic() - self._captured_at

    @property
    def frames_per_second(self) -> float:
        """Frames tracked, over the last few seconds."""
        now = time.monotonic()
        recent = [moment for moment in self._tracked_at.copy() if now - moment < RATE_SECONDS]
        return (len(recent) - 1) / (now - recent[0]) if len(recent) > 1 and now > recent[0] else 0.0
