"""One Track call: reading frames, pushing back or dropping, and writing answers in order."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

import grpc

from motserve.api import requests, responses
from motserve.api.monitor import Monitor
from motserve.pipeline.frames import IncomingFrame
from motserve.pipeline.pipeline import Pipeline
from motserve.pipeline.resources import Resources
from motserve.session.errors import FrameError, OpenError
from motserve_client.v1 import tracker_pb2 as pb
from motserve_engines import DeviceError

log = logging.getLogger(__name__)

# Frames in the pipeline at once. A lossless stream has enough to keep every stage busy; a live one as few as
# keep the detector busy, since each adds to the age of the answers.
LOSSLESS_DEPTH = range(4, 9)
LIVE_DEPTH = range(2, 5)
# A live stream reads on while its frames wait, up to this many unanswered. Nearly all of those are dropped.
LIVE_BACKLOG = 64
# Networks deliver frames in bursts. A pipeline that is full for longer than this is overloaded, and drops frames.
BURST_SECONDS = 0.1


@dataclass(slots=True, eq=False)
class _Place:
    """A frame's place in the order of answers."""

    response: bytes | None = None


class Call:
    """Every frame that is read gets exactly one answer, in order, unless the call ends first."""

    def __init__(
        self,
        context: grpc.aio.ServicerContext,
        resources: Resources,
        monitor: Monitor,
        on_device_lost: Callable[[Exception], None],
    ) -> None:
        self._context = context
        self._resources = resources
        self._monitor = monitor
        self._on_device_lost = on_device_lost
        self._unanswered: deque[_Place] = deque()
        self._waiting: deque[tuple[IncomingFrame, _Place]] = deque()
        self._running: dict[_Place, asyncio.Task[None]] = {}
        self._full_since: float | None = None
        self._is_reading = True
        self._abandoned = False
        self._progress_at = perf_counter()
        self._wake_writer = asyncio.Event()
        self._wake_reader = asyncio.Event()
        self.move_reason: pb.MoveReason | None = None
        self.frame_count = 0
        self.queue_seconds = 0.0
        """The sum of the frames' waits, which tells the server when it is overloaded."""

    async def open(self, request: pb.Open) -> None:
        """Build the pipeline, or raise OpenError. `run` sends `opened`, under the same idle limit as any answer."""
        resources, options = self._resources, requests.read_options(request)
        try:
            previous = requests.read_frame(request.previous_frame, 0, resources.limits)
        except FrameError as error:
            raise OpenError(f"previous_frame is refused: {error}") from None
        self._pipeline = await asyncio.get_running_loop().run_in_executor(
            resources.decode_pool, Pipeline, resources, options, request.checkpoint, previous
        )
        self.epoch = self._pipeline.session.state.epoch
        self.is_resumable = options.with_checkpoints
        self._extras = request.include_visibility, request.include_embeddings
        workers, is_live = resources.detector.workers if resources.detector else 1, request.mode == pb.MODE_LIVE
        self._depth = _clamp(workers, LIVE_DEPTH) if is_live else _clamp(2 * workers + 2, LOSSLESS_DEPTH)
        self._backlog = LIVE_BACKLOG if is_live else self._depth
        self._unanswered.append(_Place(responses.opened(self._pipeline.session, resources)))

    async def run(self) -> None:
        """Serve until the client finishes or the stream is moved. An idle stream raises TimeoutError."""
        limit = self._resources.limits.max_idle_seconds
        reader, writer = asyncio.create_task(self._read_frames()), asyncio.create_task(self._write_answers())
        try:
            while not writer.done():
                if (remaining := self._progress_at + limit - perf_counter()) <= 0:
                    raise TimeoutError(f"the stream made no progress for the server's max_idle_seconds of {limit:g}")
                await asyncio.wait([writer], timeout=remaining)
            writer.result()
        finally:
            for task in (reader, writer, *self._running.values()):
                task.cancel()
            # gRPC's objects refer to each other and to this call, so it lets go of everything bulky itself.
            for held in (self._unanswered, self._waiting, self._running):
                held.clear()
            del self._pipeline

    def ask_to_move(self, reason: pb.MoveReason, abandon_frames: bool = False) -> None:
        """Take no more frames, answer those already taken unless they are abandoned, and then send `move`."""
        self.move_reason = reason
        self._abandoned |= abandon_frames
        self._wake_writer.set()

    async def _read_frames(self) -> None:
        try:
            while (data := await self._context.read()) is not grpc.aio.EOF and not self.move_reason:
                self._progress_at = perf_counter()
                self._take(data)
                del data
                while len(self._unanswered) >= self._backlog:
                    self._wake_reader.clear()
                    await self._wake_reader.wait()
        finally:
            self._is_reading = False
            self._wake_writer.set()

    def _take(self, data: bytes) -> None:
        place, message = _Place(), pb.Frame()
        self._unanswered.append(place)
        try:
            message = requests.parse_frame(data)
            self._waiting.append((requests.read_frame(message, len(data), self._resources.limits), place))
        except Exception as error:
            self._fail(place, message.sequence, error)
        self._start_waiting_frames()

    def _start_waiting_frames(self) -> None:
        """Only a live stream reads more frames than its pipeline holds. If that lasts, the newest frame wins."""
        now = perf_counter()
        while len(self._waiting) > 1 and self._full_since and now - self._full_since > BURST_SECONDS:
            frame, place = self._waiting.popleft()
            self._monitor.count_untracked("dropped")
            self._answer(place, responses.dropped(frame.sequence))
        while self._waiting and len(self._running) < self._depth:
            frame, place = self._waiting.popleft()
            self._running[place] = asyncio.create_task(self._track(frame, place))
        self._full_since = (self._full_since or now) if len(self._running) == self._depth else None

    async def _track(self, frame: IncomingFrame, place: _Place) -> None:
        try:
            tracked = await self._pipeline.track(frame)
            self._answer(place, responses.tracked(frame.sequence, tracked, *self._extras))
            self._monitor.count_tracked(tracked)
            self.queue_seconds += tracked.queue_seconds
        except DeviceError as error:
            self._on_device_lost(error)  # The frame stays unanswered, so that its client sends it to another replica.
            return
        except Exception as error:
            self._fail(place, frame.sequence, error)
        self.frame_count += 1
        self._running.pop(place, None)
        self._start_waiting_frames()

    def _fail(self, place: _Place, sequence: int, error: Exception) -> None:
        if not isinstance(error, FrameError):
            log.error("frame failed", exc_info=error, extra={"epoch": self.epoch})
        error.__traceback__ = None  # It holds the frame's bytes, and would until the next garbage collection.
        self._monitor.count_untracked("error")
        self._answer(place, responses.failed(sequence, error))

    def _answer(self, place: _Place, response: bytes) -> None:
        place.response = response
        self._wake_writer.set()

    async def _write_answers(self) -> None:
        unanswered = self._unanswered
        while not self._abandoned and (unanswered or (self._is_reading and not self.move_reason)):
            if unanswered and unanswered[0].response is not None:
                await self._context.write(unanswered[0].response)
                unanswered.popleft()
                self._progress_at = perf_counter()
                self._wake_reader.set()
            else:
                self._wake_writer.clear()
                await self._wake_writer.wait()
        if self.move_reason:
            await self._context.write(responses.move(self.move_reason))


def _clamp(value: int, allowed: range) -> int:
    return min(max(value, allowed[0]), allowed[-1])
