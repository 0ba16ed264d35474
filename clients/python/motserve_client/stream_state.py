"""The logic of a stream, with no input or output, so that the blocking and the asyncio client share it.

A stream outlives its calls. Its state is what a new call needs to carry on: the last checkpoint, the last tracked
frame with an image, and the frames not yet answered.
"""

import logging
import math
import time
from collections import deque
from typing import TypeVar

from motserve_client.connection import Connection
from motserve_client.encoding import Encoder
from motserve_client.errors import ClientError
from motserve_client.frames import PAUSE, Detections, Frame, Image, frame_fields
from motserve_client.options import StreamOptions, open_message
from motserve_client.pacing import Pacer, Pending
from motserve_client.results import Arrival, Result
from motserve_client.retry import CallEndedError, RetryPolicy, not_resumable
from motserve_client.timeline import DEFAULT_FPS, CallerTimeline, CameraTimeline
from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.video.forwarding import PRIME_CAMERA, Forwarder

log = logging.getLogger(__name__)

# A checkpoint is ten times the size of its tracks, so a camera takes one this often, and when an ID begins or ends.
CAMERA_CHECKPOINT_SECONDS = 0.25
NOT_TO_BE_DROPPED = frame_fields(mode=pb.MODE_LOSSLESS)

Frames = TypeVar("Frames")


def undecoded(frames: Frames) -> Frames:
    """A source's frames with their video not yet decoded. Any other iterable is returned as it is."""
    return frames.undecoded() if hasattr(frames, "undecoded") else frames


def as_frame(item: Frame | Image | None, time: float | None = None, detections: Detections | None = None) -> Frame:
    """Let callers give a bare image where a Frame would do."""
    if not isinstance(item, Frame):
        return Frame(item, time, detections)
    if time is not None or detections is not None:
        raise TypeError("give time and detections inside the Frame, or give a bare image")
    return item


class StreamState:
    """The state of a stream. `BaseStream` adds the call."""

    def __init__(self, connection: Connection, name: str, options: StreamOptions) -> None:
        self._connection = connection
        self._open = open_message(name, options)
        self._take_opened(pb.Opened())
        self._checkpoint = self._open.checkpoint
        self._appearances: dict[int, bytes] = {}
        self._pacer = Pacer(options.get("live"), options.get("window"))
        self._forwarder = Forwarder()
        self._given_times = CallerTimeline(1 / (options.get("frame_rate") or DEFAULT_FPS))
        self._live_times = CameraTimeline()
        self._last_sent = self._last_given = 0
        self._is_paused = False
        self._waiting_since = 0.0
        self._skipped_ended_ids: list[int] = []
        self._skipped_arrivals: dict[int, Arrival] = {}
        self._skipped_frames = self._skipped_results = self._reported_skips = 0
        self._last_age: float | None = None
        self._unanswered: deque[Pending] = deque()
        self._previous: Pending | None = None
        self._closed = False
        self.name = name
        self.reconnections = 0
        """How many times the stream has been opened again."""

    @property
    def epoch(self) -> str:
        """Names the stream for good. It is settled by the first frame that is tracked."""
        return self._epoch

    @property
    def model(self) -> pb.Model | None:
        """The server's detector: its name, input size and class names."""
        return self._opened.model if self._opened.HasField("model") else None

    @property
    def forwards_video(self) -> bool:
        """Whether H.264 and H.265 travel as they are."""
        return self._connection.forward_video

    @property
    def checkpoint(self) -> bytes:
        """The state after the last tracked frame. Pass it to a later stream to carry on with these IDs.

        A camera's may be up to `CAMERA_CHECKPOINT_SECONDS` old.
        """
        return b"".join([*self._appearances.values(), self._checkpoint])

    @property
    def unanswered_seconds(self) -> float:
        """How long the oldest unanswered frame has waited, or 0. Any thread may ask."""
        try:
            return time.monotonic() - self._unanswered[0].started
        except IndexError:
            return 0.0

    def _check_open(self) -> None:
        if self._closed:
            raise ClientError("the stream is closed")

    def _can_forward(self, frame: Frame) -> bool:
        picture = frame.picture if self._encoder.takes_packet(frame) else None
        return picture is not None and self._forwarder.reaches(picture) and not self._pacer.has_broken_off(picture)

    def _has_room(self, frame: Frame) -> bool:
        return frame is PAUSE or self._pacer.has_room(frame, self._can_forward(frame), self._unanswered)

    def _passes_over(self, frame: Frame) -> bool:
        """Whether a frame that has room is not to be sent: a pause, or one too old, which keeps its number."""
        if frame is PAUSE:
            return True
        if is_stale := self._pacer.passes_over(frame, self._encoder.takes_packet(frame)):
            self._last_sent += 1 + frame.missed
            self._skipped_frames += 1 + frame.missed
        return is_stale

    def _encode(self, frame: Frame, is_forwarded: bool = False) -> Pending:
        started = time.monotonic()
        fields, is_camera = pb.Frame(), self._pacer.is_camera(frame)
        fields.sequence = sequence = self._last_sent + 1 + frame.missed
        is_live = is_camera or self._open.mode == pb.MODE_LIVE
        seconds = self._time_of(frame, is_live)
        if is_live or frame.time is not None:  # Otherwise the server counts on as we do, but from its checkpoint.
            fields.capture_time_seconds = seconds
        if is_camera:
            self._skipped_frames += frame.missed
            self._describe_camera(fields)
        pending = Pending(sequence, frame, seconds, fields, started, is_forwarded)
        self._encoder.pack(pending)
        self._last_sent = sequence
        return pending

    def _time_of(self, frame: Frame, is_live: bool) -> float:
        if frame.time is None and is_live:
            now = time.monotonic()
            captured_at = now if frame.captured_at is None else frame.captured_at
            return self._live_times.advance(None, time.time() - (now - captured_at), captured_at)
        # A camera's source has made its times, and the server refuses one that is not finite.
        if frame.time is not None and (frame.captured_at is not None or not math.isfinite(frame.time)):
            return frame.time
        return self._given_times.advance(frame.time)

    def _set_previous(self, frame: Frame) -> None:
        """Let the next call show the server this frame, as the one before the checkpoint."""
        if self._last_sent:
            raise ClientError("a stream can be primed only before its first frame")
        self._previous, self._last_sent = self._encode(frame, self._can_forward(frame)), 0

    def _describe_camera(self, message: pb.Frame) -> None:
        message.mode, message.checkpoint_interval_seconds = pb.MODE_LIVE, CAMERA_CHECKPOINT_SECONDS
        skips = self._skipped_frames + self._skipped_results
        message.skipped_frames, self._reported_skips = skips - self._reported_skips, skips
        age, self._last_age = self._last_age, None
        if age is not None:
            message.result_age_seconds = age

    def _enqueue(self, pending: Pending) -> list[bytes]:
        """Note a frame as unanswered, and return the requests to send."""
        self._check_open()
        pending.bytes_ahead = sum([ahead.size for ahead in list(self._unanswered)])
        self._unanswered.append(pending)
        self._is_paused = False
        return self._requests_for(pending)

    def _pause(self) -> list[bytes]:
        """No frame follows for now. Returns the requests that get all the others their answers."""
        self._is_paused = True
        return self._forwarder.end()

    def _requests_for(self, pending: Pending) -> list[bytes]:
        ending = NOT_TO_BE_DROPPED if self._pacer.must_keep(pending.frame) else b""
        requests = self._forward(pending, ending)
        return [*self._forwarder.end(), pending.request + ending] if requests is None else requests

    def _forward(self, pending: Pending, ending: bytes) -> list[bytes] | None:
        """The requests that carry the frame's packet, or None if it goes as pixels, which it then has."""
        if not (pending.is_forwarded and pending.frame.picture):
            return None
        if (requests := self._forwarder.add(pending.frame.picture, pending.request + ending)) is None:
            self._encoder.decode(pending)
        return requests

    def _out_of_reach(self) -> list[Pending]:
        """The frames that a new call must send as pixels, since their key frame is no longer held."""
        forwarded = (each for each in (self._previous, *self._unanswered) if each and each.is_forwarded)
        return [each for each in forwarded if each.frame.picture and each.frame.picture.start.is_cut]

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
        self._forwarder, later = Forwarder(), []
        if previous := self._previous:
            later = self._forward(previous, PRIME_CAMERA) or []
            is_lost = previous.frame.picture and not previous.is_forwarded and not previous.frame.picture.decoded()
            if not (previous.is_forwarded or is_lost):
                request.open.previous_frame.CopyFrom(pb.TrackRequest.FromString(previous.request).frame)
        if self._unanswered:
            self._pacer.note_outage(self._unanswered[0].frame)
        for pending in self._unanswered:
            later += self._requests_for(pending)
        return [request.SerializeToString(), *later, *(self._pause() if self._is_paused else ())]

    def _retry_policy(self) -> RetryPolicy:
        self._waiting_since = time.monotonic()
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
            self._connection.starting_reason = None
            self.reconnections += bool(self.epoch)
            self._take_opened(response.opened)
        return None

    def _take_opened(self, opened: pb.Opened) -> None:
        self._opened, self._epoch, self._encoder = opened, opened.epoch, Encoder(self._connection, opened)

    def _take_answer(self, answer: pb.Answer) -> Result:
        pending, now = self._unanswered[0], time.monotonic()
        frame = pending.frame
        if answer.HasField("tracks"):
            self._take_tracks(answer, pending)
        elif answer.HasField("error"):
            answer.sequence = pending.sequence  # The server cannot number a frame that it would not parse.
            if pending.refusal:
                answer.error.code, answer.error.message = pb.FRAME_ERROR_CODE_TOO_LARGE, pending.refusal
            log.warning("frame %d of %r was refused: %s", pending.sequence, self.name, answer.error.message)
        if answer.sequence != pending.sequence:
            raise ClientError(
                f"the video of {self.name!r} has B-frames that its start and its timestamps don't show: encode it again"
            )
        self._pacer.note_answer(pending, now - self._waiting_since)
        self._unanswered.popleft()
        result = Result(answer, frame, self._opened, now - pending.started)
        result.time = pending.time
        if frame.captured_at is not None:
            result.age_seconds = now - frame.captured_at
        return result

    def _take_tracks(self, answer: pb.Answer, pending: Pending) -> None:
        times, checkpoint = answer.times, answer.checkpoint
        self._pacer.note_tracked(times.total_seconds, times.queue_seconds)
        if not checkpoint:
            return
        self._checkpoint = checkpoint
        for appearance in answer.appearances:
            self._appearances[appearance.track_id] = appearance.data
        for track_id in answer.tracks.ended_ids:
            self._appearances.pop(track_id, None)
        measures_motion = not self._open.fixed_camera or self._open.detection_interval_frames != 1
        if measures_motion and (pending.frame.picture or pending.frame.image is not None):
            self._previous = pending

    def _is_skipped(self, result: Result) -> bool:
        """Whether the caller is too far behind to be given this result. What it alone says goes with a later one."""
        if is_behind := self._pacer.caller_is_behind(result._sent):
            self._skipped_ended_ids += result.ended_ids
            self._skipped_arrivals |= result._arrivals
            self._skipped_results += 1
            result.ended_ids = []
        return is_behind

    def _finish(self, result: Result) -> Result:
        """Complete a result that the caller is about to get."""
        sequence = result.sequence
        if result._sent.captured_at is not None:
            result.skipped, self._last_age = sequence - self._last_given - 1, result.age_seconds
        if self._skipped_ended_ids and not (result.dropped or result.error):
            result.ended_ids, self._skipped_ended_ids = self._skipped_ended_ids + result.ended_ids, []
        if self._skipped_arrivals:
            for track_id in self._skipped_arrivals.keys() & {*result.ids.tolist(), *result.ended_ids}:
                result._arrivals.setdefault(track_id, self._skipped_arrivals.pop(track_id))
        self._last_given = sequence
        return result
