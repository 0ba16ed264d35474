"""One Track call: reading its frames, passing them through the pipeline, and writing the answers in order."""

import asyncio
import logging
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

import grpc

from motserve.api import requests, responses
from motserve.api.backlog import Backlog, Place
from motserve.api.monitor import Monitor
from motserve.pipeline.budget import Account, BudgetError
from motserve.pipeline.frames import IncomingFrame
from motserve.pipeline.pipeline import Decoding, Pipeline
from motserve.pipeline.resources import Resources
from motserve.session.errors import FrameError
from motserve_client.v1 import tracker_pb2 as pb
from motserve_engines import DeviceError

log = logging.getLogger(__name__)

# What a stream's first frame is expected to take, as a share of the most that it may.
FIRST_FRAME_SHARE = 0.5
# Reading a message copies it twice, and the allocator keeps that memory for the next one.
WIRE_COPIES = 2
# A full budget ends a stream whose decoder takes another picture, and not one that gains a few tracks.
MIN_REFUSED_GROWTH_BYTES = 2**16


class _Arrival(NamedTuple):
    frame: IncomingFrame | None
    decoding: Decoding | None
    wire_bytes: int
    held_before: int
    """The stream's lasting bytes before the message."""
    is_last: bool = False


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
        self._backlog = Backlog(resources.detector.workers if resources.detector else 1)
        self._account = Account(resources.budget)
        self._expected_bytes = int(FIRST_FRAME_SHARE * resources.limits.max_frame_bytes)
        self._tasks: dict[Place, asyncio.Task[None]] = {}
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
        previous = requests.read_frame(request.previous_frame, 0, resources.limits)
        self._pipeline, _ = await resources.decode_pool.run(Pipeline, resources, options, request.checkpoint, previous)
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
            for task in (reader, writer, *self._tasks.values()):
                task.cancel()
            # gRPC's objects refer to each other and to this call, so it lets go of everything bulky itself.
            self._tasks.clear()
            self._backlog.clear()
            self._account.close()
            del self._pipeline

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
                ahead.cancel()
            self._is_reading = False
            self._wake_writer.set()

    async def _receive(self) -> _Arrival:
        """Read one message, and start to decode it if it is a video's packet."""
        await self._account.reserve(self._expected_bytes)
        data = await self._context.read()
        self._account.end_reservation()
        self._progress_at = perf_counter()
        if self.move_reason or data is grpc.aio.EOF:
            return _Arrival(None, None, 0, self._pipeline.lasting_bytes, is_last=True)
        frame, held_before = self._parse(data), self._pipeline.lasting_bytes
        return _Arrival(frame, self._pipeline.queue_packet(frame), WIRE_COPIES * len(data), held_before)

    async def _take(self, arrival: _Arrival) -> bool:
        """Add the frames that a message completes to the backlog. Returns whether more may follow."""
        if self.move_reason:
            return False
        frames = await self._pipeline.unpack(arrival.frame, arrival.decoding)
        self._account.set_lasting(held := self._pipeline.lasting_bytes)
        if self._resources.budget.is_full and held > arrival.held_before + MIN_REFUSED_GROWTH_BYTES:
            raise BudgetError(self._resources.budget.total)
        if self.move_reason:  # `move` may be on its way already.
            return False
        self._expected_bytes = arrival.wire_bytes
        for frame in frames:
            place = Place(self._pipeline.bytes_needed(frame) + arrival.wire_bytes // len(frames))
            self._account.add(place.size)
            self._backlog.add(frame, place, self._is_automatic and frame.detections is None)
            self._expected_bytes = max(self._expected_bytes, place.size)
        self._advance()
        return not arrival.is_last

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
        self._account.add(len(response) - place.size)
        place.size, place.response = len(response), response
        self._wake_writer.set()

    async def _write_answers(self) -> None:
        places = self._backlog.places
        while not self._abandoned and (places or (self._is_reading and not self.move_reason)):
            if places and places[0].response is not None:
                await self._context.write(places[0].response)
                self._account.add(-self._backlog.take_written().size)
                self._progress_at = perf_counter()
                self._advance()
            else:
                self._wake_writer.clear()
                await self._wake_writer.wait()
        if self.move_reason:
            await self._context.write(responses.move(self.move_reason))
