"""When a stream may send, and what it passes over so that a camera's results stay fresh."""

import math
import time
from collections import deque
from dataclasses import dataclass

from motserve_client.frames import Frame
from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.video.pictures import Picture

LOSSLESS_WINDOW = 8
# The server can only prefer the newest frame if the client may run well ahead of it.
LIVE_WINDOW = 32
# Further frames of a video that may be unanswered: two runs of 16 B-frames can wait for the pictures after them.
REORDER_WINDOW = 40
# A decoder may hold back more than it should. If no answer makes room for this long, it gets another packet anyway.
NUDGE_SECONDS = 0.5
# The unanswered bytes are what the link carries in this long. More would only delay gRPC's pings, and cut the call.
QUEUED_SECONDS = 3.0

# A camera's unanswered frames span no more than this, beside the server's time and the caller's.
MAX_SPAN_SECONDS = 0.5
# A frame that is older than this when there is room for it is passed over.
MAX_WAIT_SECONDS = 1.0
# So are the results that a slow caller has fallen this far behind on.
MAX_CALLER_LAG_SECONDS = 0.5
# A video that is late skips to its next key frame if that is due within this long.
NEAR_KEY_SECONDS = 2.0
# If not, it tries to catch up, until its packets are this old.
MAX_LATE_PACKET_SECONDS = 3.0

MAX_OUTAGE_SECONDS = 30.0
# A server that is silent for this long, after answers in under a third of it, had an outage too.
SILENCE_SECONDS = 3.0
# After an outage, the age that is put up with falls by this much each second.
CATCH_UP_RATE = 0.25
# Meanwhile the server must track frames this far apart, or further if it is slow, and may drop the others.
CATCH_UP_STEP_SECONDS = 0.1


@dataclass(slots=True)
class Pending:
    """A frame from its encoding until its answer."""

    sequence: int
    frame: Frame
    time: float
    fields: pb.Frame
    """What the stream says of it, such as its number and its time."""
    started: float
    is_forwarded: bool
    request: bytes = b""
    """If the frame is forwarded, all but its packet."""
    size: int = 0
    refusal: str | None = None
    bytes_ahead: int = 0
    """Of the frames that were unanswered when it was sent."""


class Pacer:
    """One stream's pace. It does no input or output."""

    def __init__(self, live: bool | None, window: int | None) -> None:
        self._live, self._window = live, window
        self._bytes_a_second = 0.0
        self._server_seconds = self._work_seconds = 0.0
        self._sent_at = self._kept_time = -math.inf
        self._excused, self._excused_at = 0.0, 0.0
        self._last_wait = math.inf
        self._is_broken_off = self._is_nudging = False
        self._key_time, self._key_interval = -math.inf, math.inf
        self._caller_lag = 0.0
        self._last_capture: float | None = None

    def is_camera(self, frame: Frame) -> bool:
        """Whether the frame's age is bounded."""
        return frame.captured_at is not None and self._live is not False

    def has_room(self, frame: Frame, is_forwarded: bool, unanswered: deque[Pending]) -> bool:
        """Whether the frame can be sent now. If not, ask again after an answer, or after NUDGE_SECONDS."""
        waiting, self._is_nudging = list(unanswered), False
        reorder = frame.picture.video.reorder_frames if is_forwarded and frame.picture else 0
        if len(waiting) <= 4 * reorder:
            return True
        window = self._window or (LIVE_WINDOW if self._live or self.is_camera(frame) else LOSSLESS_WINDOW)
        fits = sum(pending.size for pending in waiting) < self._bytes_a_second * QUEUED_SECONDS
        if self.is_camera(frame) and (oldest := waiting[0].frame.captured_at) is not None:
            fits &= (frame.captured_at or 0) - oldest < MAX_SPAN_SECONDS + self._server_seconds + self._caller_lag
        if fits and len(waiting) < window + (REORDER_WINDOW if reorder else 0):
            return True
        is_stuck = time.monotonic() - self._sent_at >= NUDGE_SECONDS
        self._is_nudging = is_forwarded and is_stuck and len(waiting) < REORDER_WINDOW
        return self._is_nudging

    def passes_over(self, frame: Frame, is_packet: bool) -> bool:
        """Whether a frame that has room is too old to send.

        Passing over a packet breaks its video off until the next key frame. So unless that is near, a late packet is
        sent all the same, and once the video is broken off, fresh frames go as pixels.
        """
        if not self.is_camera(frame):
            return False
        age = 0.0 if self._is_nudging else _age(frame) - self._excuse
        if not (is_packet and frame.picture):
            return age > MAX_WAIT_SECONDS
        if frame.picture.is_key:
            self._key_interval, self._key_time = (frame.time or 0) - self._key_time, frame.time or 0
            self._is_broken_off = False
        if not self._is_broken_off and age <= MAX_WAIT_SECONDS:
            return False
        until_key = self._key_time + self._key_interval - (frame.time or 0)
        is_key_near = -NEAR_KEY_SECONDS < until_key < NEAR_KEY_SECONDS + _age(frame)
        self._is_broken_off |= is_key_near or age > MAX_LATE_PACKET_SECONDS
        return self._is_broken_off and (is_key_near or age > MAX_WAIT_SECONDS)

    def has_broken_off(self, picture: Picture) -> bool:
        """Whether a packet that this picture needs was passed over."""
        return self._is_broken_off and not picture.is_key

    def must_keep(self, frame: Frame) -> bool:
        """Note that a frame is being sent, and say whether it is one that catching up cannot do without."""
        self._sent_at = time.monotonic()
        if not (self.is_camera(frame) and self._excuse and frame.time is not None):
            return False
        is_due = abs(frame.time - self._kept_time) >= max(CATCH_UP_STEP_SECONDS, 2 * self._work_seconds)
        if must_keep := is_due and _age(frame) > MAX_CALLER_LAG_SECONDS:
            self._kept_time = frame.time
        return must_keep

    def note_outage(self, oldest: Frame) -> None:
        """Put up with the age of this frame, which the outage held up."""
        self._excused, self._excused_at = min(_age(oldest), MAX_OUTAGE_SECONDS), time.monotonic()
        self._kept_time = -math.inf

    def note_answer(self, pending: Pending, waited: float) -> None:
        """The frame was answered, and the caller waited so long for it."""
        self._bytes_a_second = (pending.bytes_ahead + pending.size) / max(time.monotonic() - pending.started, 1e-6)
        if waited > SILENCE_SECONDS > 3 * self._last_wait and not self._excuse:
            self.note_outage(pending.frame)
        self._last_wait = waited

    def note_tracked(self, server_seconds: float, queue_seconds: float) -> None:
        self._server_seconds, self._work_seconds = server_seconds, server_seconds - queue_seconds

    def note_caller(self, seconds: float) -> None:
        """The caller spent so long on a result."""
        self._caller_lag += seconds

    def caller_is_behind(self, frame: Frame) -> bool:
        """Whether the caller's own slowness has made this frame's result stale."""
        before, self._last_capture = self._last_capture, frame.captured_at
        if not self.is_camera(frame) or before is None or frame.captured_at is None:
            self._caller_lag = 0.0
            return False
        age, elapsed = _age(frame), frame.captured_at - before
        # While results are late, a caller that took all of the camera's time would leave none to catch up in.
        is_late = age > MAX_CALLER_LAG_SECONDS + self._server_seconds
        self._caller_lag = min(max(0.0, self._caller_lag - (elapsed / 2 if is_late else elapsed)), age)
        return self._caller_lag > MAX_CALLER_LAG_SECONDS

    @property
    def _excuse(self) -> float:
        return self._excused and max(0.0, self._excused - CATCH_UP_RATE * (time.monotonic() - self._excused_at))


def _age(frame: Frame) -> float:
    return 0.0 if frame.captured_at is None else time.monotonic() - frame.captured_at
