"""How one camera is doing."""

import time
from collections import Counter, deque

from motserve_client.results import Result

#: A camera is down once no frame of it has been tracked for this long.
SILENCE_SECONDS = 10.0
RATE_SECONDS = 5.0
RATE_FRAMES = 100


class Health:
    """The camera's thread writes, and any may read."""

    def __init__(self) -> None:
        self.frames = Counter({"tracked": 0, "dropped": 0, "error": 0})
        """By outcome."""
        self.latest: Result | None = None
        """The newest tracked frame. Its pixels are decoded only if the page asks for them."""
        self._tracked_at: deque[float] = deque(maxlen=RATE_FRAMES)
        self._read_at = self._answered_at = self._captured_at = self._expected_at = time.monotonic()

    def expect_frames(self) -> None:
        """Silence counts from now."""
        self._read_at = self._answered_at = self._expected_at = time.monotonic()

    def note_read(self) -> None:
        """The source gave a frame."""
        self._read_at = time.monotonic()

    def note_result(self, result: Result) -> None:
        self._answered_at = now = time.monotonic()
        outcome = "dropped" if result.dropped else "error" if result.error else "tracked"
        self.frames[outcome] += 1
        self.frames["dropped"] += result.skipped
        if outcome == "tracked":
            self._tracked_at.append(now)
            self._expected_at, self._captured_at, self.latest = now, now - result.age_seconds, result

    @property
    def silence(self) -> str | None:
        """Why no frame has been tracked for too long, if none has."""
        now = time.monotonic()
        if now - self._expected_at < SILENCE_SECONDS:
            return None
        if now - self._answered_at < SILENCE_SECONDS:
            return "the server drops or refuses all its frames"
        return "the server does not answer" if self._read_at > self._answered_at else "the camera sends no frames"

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
