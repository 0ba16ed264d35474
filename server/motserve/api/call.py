"""One Track call: reading its frames, passing them through the pipeline, and writing the answers in order."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from time import perf_counter
from typing import NamedTuple

import grpc

from motserve.api import requests, responses
from motserve.api.backlog import Backlog, Place
from motserve.api.intake import Intake
from motserve.api.monitor import Monitor
from motserve.pipeline.budget import Account, BudgetError
from motserve.pipeline.frames import IncomingFrame
from motserve.pipeline.pipeline import Decoding, Pipeline
from motserve.pipeline.resources import Resources
from motserve.session.errors import FrameError
from motserve_client.v1 import tracker_pb2 as pb
from motserve_engines import DeviceError

log = logging.getLogger(__name__)

# Reading a message copies it twice, and the allocator keeps that memory for the next one.
WIRE_COPIES = 2
# A client that takes this long over one answer has stalled.
STALL_SECONDS = 0.25


class _Arrival(NamedTuple):
    frame: IncomingFrame | None
    decoding: Decoding | None
    wire_bytes: int
    is_last: bool = False


def _discard(receiving: asyncio.Task[_Arrival]) -> None:
    """Cancel it and its packet's decoding, or asyncio would log the error of either as one that nobody looked at."""
    receiving.cancel()
    has_arrived = receiving.done() and not receiving.cancelled() and not receiving.exception()
    if has_arrived and (decoding := receiving.result().decoding):
        decoding.cancel()


class Call:
    """Every frame that is read gets exactly one answer, in order, unless the call ends first."""

    _pipeline: Pipeline

    def __init__(
        self,
        context: grpc.aio.ServicerContext,
        resources: Resources,
        monitor: Monitor,
        on_device_lost: Callable[[Exception], None],
    ) -> None:
        self.context = context
        self.account = Account(resources.budget)
        self._resources = resources
        self._monitor = monitor
        self._on_device_lost = on_device_lost
        self._backlog = Backlog(resources.detector.workers if resources.detector else 1)
        self._intake = Intake(context, self.account, resources.limits.max_frame_bytes)
        self._answer_bytes = 0
        self._tasks: dict[Place, asyncio.Task[None]] = {}
        self._is_reading = True
        self._abandoned = False
        self._progress_at = perf_counter()
        self._wake_writer = asyncio.Event()
        self._wake_reader = asyncio.Event()
        self._interruption: asyncio.Timeout | None = None
        self._ending: Exception | None = None
        self.move_reason: pb.MoveReason | None = None
        self.is_resumable = True
        self.frame_count = 0
        self.queue_seconds = 0.0
        """The sum of the frames' waits, which tells the server when it is overloaded."""

    @property
    def idle_seconds(self) -> float:
        """How long it has been waiting for its client to send or to read."""
        return 0.0 if self._tasks or self.account.is_waiting else perf_counter() - self._progress_at

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Spans the call's work, which `end` may interrupt, and then frees all that it holds."""
        try:
            async with asyncio.timeout(None) as self._interruption:
                yield
        except TimeoutError as error:
            raise self._ending or error from None
        finally:
            self._interruption = self._ending = None
            for task in self._tasks.values():
                task.cancel()
            # gRPC's objects refer to each other and to this call, so it lets go of everything bulky itself.
            self._tasks.clear()
            self._backlog.clear()
            self.account.close()
            vars(self).pop("_pipeline", None)

    def end(self, error: Exception) -> None:
        """Make `serving` raise this error now, whatever the call is waiting for."""
        if self._interruption and not self._ending:
            self._ending = error
            self._interruption.reschedule(0)

    async def read_open(self) -> pb.Open:
        """It may hold a whole frame, and so gets as long as any frame does on a slow link."""
        try:
            async with asyncio.timeout(seconds := self._resources.limits.max_idle_seconds):
                return requests.parse_open(await self._intake.read() or b"")
        except TimeoutError:
            raise TimeoutError(f"no `open` came within {seconds:g} s") from None

    async def open(self, request: pb.Open) -> None:
        """Build the pipeline, or raise OpenError. `run` sends `opened`, under the same idle limit as any answer."""
        resources, options = self._resources, requests.read_options(request)
        self._pipeline, _ = await resources.decode_pool.run(
            Pipeline, resources, self.account, options, request.checkpoint
        )
        if request.HasField("previous_frame"):
            await self._pipeline.prime(requests.read_frame(request.previous_frame, 0, resources.limits))
        self.account.end_reservation()
        self.epoch = self._pipeline.session.state.epoch
        self.is_resumable = options.with_checkpoints
        self._extras = request.include_visibility, request.include_embeddings
        self._mode, self._is_automatic = request.mode, options.detection_interval is None
        self._backlog.places.append(place := Place())
        self._answer(place, responses.opened(self._pipeline.session, resources))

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
            if reader.done():
                reader.result()
        finally:
            reader.cancel()
            writer.cancel()

    def ask_to_move(self, reason: pb.MoveReason, abandon_frames: bool = False) -> None:
        """Take no more frames, answer those already taken unless they are abandoned, and then send `move`."""
        self.move_reason = reason
        self._abandoned |= abandon_frames
        self._wake_writer.set()

    async def _read_frames(self) -> None:
        ahead: asyncio.Task[_Arrival] | None = None
        try:
            while True:
                arrival = await (ahead or self._receive())
                # Decoding is the longest stage of a file, so the decoder finds its next packet waiting.
                is_file = arrival.decoding and arrival.frame and not arrival.frame.is_live
                ahead = asyncio.create_task(self._receive()) if is_file and self._backlog.may_read else None
                if not await self._take(arrival):
                    break
                while not (ahead or self._backlog.may_read):
                    self._wake_reader.clear()
                    await self._wake_reader.wait()
                del arrival  # Its frame's bytes would stay while the stream is silent.
        finally:
            if ahead:
                _discard(ahead)
            self._is_reading = False
            self._wake_writer.set()

    async def _receive(self) -> _Arrival:
        """Read one message, and start to decode it if it is a video's packet."""
        data = await self._intake.read()
        self._progress_at = perf_counter()
        if self.move_reason or data is None:
            return _Arrival(None, None, 0, is_last=True)
        frame = self._parse(data)
        return _Arrival(frame, self._pipeline.queue_packet(frame), WIRE_COPIES * len(data))

    async def _take(self, arrival: _Arrival) -> bool:
        """Add the frames that a message completes to the backlog. Returns whether more may follow."""
        if self.move_reason:
            return False
        frames = await self._pipeline.unpack(arrival.frame, arrival.decoding)
        for frame in frames:
            size = await self._pipeline.admit(frame, arrival.wire_bytes // len(frames) + self._answer_bytes)
            if self.move_reason:  # `move` may be on its way already.
                return False
            self._backlog.add(frame, Place(size), self._is_automatic and frame.detections is None)
            self._advance()
        self.account.end_reservation()
        return not (arrival.is_last or self.move_reason)

    def _parse(self, data: bytes) -> IncomingFrame | None:
        try:
            if (message := requests.parse_request(data)) is None:
                return None
        except FrameError as error:
            return IncomingFrame(0, error=error.with_traceback(None))
        if message.skipped_frames:
            self._monitor.count_untracked("skipped", message.skipped_frames)
        if message.HasField("result_age_seconds"):
            self._monitor.count_result_age(message.result_age_seconds)
        return requests.read_frame(message, len(data), self._resources.limits, self._mode)

    def _advance(self) -> None:
        """Drop and start the frames that wait, as far as the backlog says."""
        now = perf_counter()
        for frame, place in self._backlog.take_dropped(now, self._resources.budget.is_tight):
            self._monitor.count_untracked("dropped")
            self._answer(place, responses.dropped(frame.sequence))
        for frame, place in self._backlog.take_started(now):
            self._tasks[place] = asyncio.create_task(self._track(frame, place))
        self._wake_reader.set()

    async def _track(self, frame: IncomingFrame, place: Place) -> None:
        try:
            tracked = await self._pipeline.track(frame)
            response = responses.tracked(frame.sequence, tracked, *self._extras)
            self._answer_bytes = len(response)
            self._monitor.count_tracked(tracked)
            self.queue_seconds += tracked.queue_seconds
        except DeviceError as error:
            self._on_device_lost(error)  # The frame stays unanswered, so that its client sends it to another replica.
            return
        except Exception as error:
            if not isinstance(error, FrameError):
                log.error("frame failed", exc_info=error, extra={"epoch": self.epoch})
            error.__traceback__ = None  # It holds the frame's bytes, and would until the next garbage collection.
            self._monitor.count_untracked("error")
            response = responses.failed(frame.sequence, error)
        self.frame_count += 1
        self._backlog.finish(place)
        del self._tasks[place]
        self._answer(place, response)
        self._advance()

    def _answer(self, place: Place, response: bytes) -> None:
        place.response = response
        self.account.add_answer(len(response))
        self.account.frames.add(-place.size)
        self._wake_writer.set()
        if self._backlog.is_stalled:
            self._end_unless_answers_fit()

    async def _write_answers(self) -> None:
        places, loop = self._backlog.places, asyncio.get_running_loop()
        while not self._abandoned and (places or (self._is_reading and not self.move_reason)):
            if places and places[0].response is not None:
                stall, size = loop.call_later(STALL_SECONDS, self._stall), len(places[0].response)
                try:
                    await self.context.write(places[0].response)
                finally:
                    stall.cancel()
                self._backlog.take_written()
                self.account.add_answer(-size)
                self._progress_at, self._backlog.is_stalled = perf_counter(), False
                self._advance()
            else:
                self._wake_writer.clear()
                await self._wake_writer.wait()
        if self.move_reason:
            await self.context.write(responses.move(self.move_reason))

    def _stall(self) -> None:
        """Read no more, and track the frames that have been read, so that only their answers wait for the client."""
        self._backlog.is_stalled = True
        self._advance()
        self._end_unless_answers_fit()

    def _end_unless_answers_fit(self) -> None:
        if not self.account.may_keep_answers:
            self.end(BudgetError(self._resources.budget.total))
