"""The logic of a stream, with no input or output, so that the blocking and the asyncio client share it.

A session outlives its calls. It holds what a new call needs to carry on: the last checkpoint, the last tracked
frame with an image, and the frames not yet answered.
"""

import itertools
import logging
import time
from collections import deque
from dataclasses import dataclass

from motserve_client.connection import Connection
from motserve_client.errors import ClientError
from motserve_client.frames import Detections, Frame, Image, to_request
from motserve_client.options import StreamOptions, open_message
from motserve_client.results import Result
from motserve_client.retry import CallEndedError, RetryPolicy, not_resumable
from motserve_client.v1 import tracker_pb2 as pb

log = logging.getLogger(__name__)

LOSSLESS_WINDOW = 8
# The server can only prefer the newest frame if the client may run well ahead of it.
LIVE_WINDOW = 32


@dataclass(frozen=True, slots=True)
class Pending:
    """A frame from its encoding until its answer."""

    sequence: int
    frame: Frame
    request: bytes
    started: float
    refusal: str | None


def as_frame(item: Frame | Image | None, time: float | None = None, detections: Detections | None = None) -> Frame:
    """Let callers give a bare image where a Frame would do."""
    if not isinstance(item, Frame):
        return Frame(item, time, detections)
    if time is not None or detections is not None:
        raise TypeError("give time and detections inside the Frame, or give a bare image")
    return item


class Session:
    """The state of a stream. `Stream` and `AsyncStream` add the calls."""

    def __init__(self, connection: Connection, name: str, options: StreamOptions) -> None:
        self._connection = connection
        self._open = open_message(name, options)
        self._opened = pb.Opened()
        self._checkpoint = self._open.checkpoint
        self._appearances: dict[int, bytes] = {}
        self._window = options.get("window", LIVE_WINDOW if options.get("live") else LOSSLESS_WINDOW)
        self._sequences = itertools.count(1)
        self._unanswered: deque[Pending] = deque()
        self._previous_request: bytes | None = None
        self._closed = False
        self.name = name
        self.reconnections = 0
        """How many times the stream has been opened again."""

    @property
    def epoch(self) -> str:
        """Names the stream for good. It is settled by the first frame that is tracked."""
        return self._opened.epoch

    @property
    def model(self) -> pb.Model | None:
        """The server's detector: its name, input size and class names."""
        return self._opened.model if self._opened.HasField("model") else None

    @property
    def checkpoint(self) -> bytes:
        """The state after the last tracked frame. Pass it to a later stream to carry on with these IDs."""
        return b"".join([*self._appearances.values(), self._checkpoint])

    def _check_open(self) -> None:
        if self._closed:
            raise ClientError("the stream is closed")

    def _encode(self, frame: Frame) -> Pending:
        started = time.monotonic()
        size = self._opened.model.input_size
        # The input size says what the detector needs, and no detector runs on a frame that brings detections.
        shrink = self._connection.shrink and size.width_pixels and frame.detections is None
        needed = (size.width_pixels, size.height_pixels) if shrink else None
        message = to_request(frame, needed, self._connection.array_quality)
        message.frame.sequence = sequence = next(self._sequences)
        if frame.time is None and self._open.mode == pb.MODE_LIVE:
            message.frame.capture_time_seconds = time.time()
        request = message.SerializeToString()
        refusal, limit = None, self._opened.limits.max_frame_bytes
        if len(request) > limit:
            # gRPC would end the whole call. An empty frame goes instead, whose error keeps the answers in order.
            refusal = f"the frame has {len(request):,} bytes, over the server's max_frame_bytes of {limit:,}"
            request = pb.TrackRequest(frame=pb.Frame(sequence=sequence)).SerializeToString()
        return Pending(sequence, frame, request, started, refusal)

    def _first_requests(self) -> list[bytes]:
        """What a new call starts with."""
        self._check_open()
        if self.epoch and self._open.omit_checkpoints:
            self._unanswered.clear()
            raise not_resumable(self._connection.address, "an earlier error or interruption ended its call")
        request = pb.TrackRequest(open=self._open)
        # The call's first tracks bring every appearance that the server has kept, and replace this whole.
        self._checkpoint, self._appearances = self.checkpoint, {}
        request.open.checkpoint = self._checkpoint
        if self._previous_request and self._checkpoint:
            request.open.previous_frame.CopyFrom(pb.TrackRequest.FromString(self._previous_request).frame)
        return [request.SerializeToString(), *(pending.request for pending in self._unanswered)]

    def _retry_policy(self) -> RetryPolicy:
        return RetryPolicy(self._connection, is_open=bool(self.epoch), is_resumable=not self._open.omit_checkpoints)

    def _receive(self, data: bytes) -> Result | None:
        """Take in a message of the server: the result of the oldest unanswered frame, or None for `opened`."""
        response = pb.TrackResponse.FromString(data)
        kind = response.WhichOneof("kind")
        if kind == "answer":
            return self._take_answer(response.answer)
        if kind == "move":
            raise CallEndedError("the server asked the stream to move")
        if kind == "opened":
            self.reconnections += bool(self.epoch)
            self._opened = response.opened
        return None

    def _take_answer(self, answer: pb.Answer) -> Result:
        pending = self._unanswered.popleft()
        if answer.HasField("tracks"):
            self._checkpoint = answer.checkpoint
            for appearance in answer.appearances:
                self._appearances[appearance.track_id] = appearance.data
            for track_id in answer.tracks.ended_ids:
                self._appearances.pop(track_id, None)
            if pending.frame.image is not None and not self._open.fixed_camera:
                self._previous_request = pending.request
        elif answer.HasField("error"):
            answer.sequence = pending.sequence  # The server cannot number a frame that it would not parse.
            answer.error.message = pending.refusal or answer.error.message
            log.warning("frame %d of %r was refused: %s", pending.sequence, self.name, answer.error.message)
        return Result(answer, pending.frame, self._opened, time.monotonic() - pending.started)
