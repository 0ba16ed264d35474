"""One open stream on the event loop: reading frames, pushing back or dropping, and writing answers in order."""

import asyncio
from collections import deque
from time import perf_counter

import grpc
from google.protobuf.message import DecodeError

from motserve.service.answers import dropped_answer
from motserve.service.errors import FrameError, StreamError, TooLargeError
from motserve.service.job import Job
from motserve.service.pipeline import Pipeline
from motserve.service.resources import Resources
from motserve_client.v1 import tracker_pb2 as pb

# Frames in the pipeline at once. A lossless stream has enough to keep every stage busy; a live one as few as
# keep the detector busy, since each adds to the age of the answers.
LOSSLESS_DEPTH = range(4, 9)
LIVE_DEPTH = range(2, 5)
# A live stream reads on while its frames wait, up to this many unanswered. Nearly all of those are dropped.
LIVE_BACKLOG = 64
# A few detections with no image take less time than a hop to a thread and back, so the event loop answers them.
QUICK_FRAME_BYTES = 4096
QUICK_ASSOCIATION_SECONDS = 0.001
# Those that arrive during a write are answered in one go: between gRPC's calls, each would find the caches cold.
QUICK_BACKLOG = 8


class Stream:
    """Every frame that is read gets exactly one answer, in order, unless the call ends first."""

    def __init__(self, context: grpc.aio.ServicerContext, resources: Resources) -> None:
        self._context = context
        self._resources = resources
        self._loop = asyncio.get_running_loop()
        self._unanswered: deque[Job] = deque()
        self._in_pipeline = 0
        self._newest: Job | None = None  # A live stream's frame that waits for room in the pipeline.
        self._light: deque[Job] = deque()  # Frames that wait for the event loop to answer them.
        self._is_quick = False
        self._is_reading = True
        self._abandoned = False
        self._progress_at = perf_counter()
        self._wake_writer = asyncio.Event()
        self._wake_reader = asyncio.Event()
        self.move_reason: pb.MoveReason | None = None
        self.frame_count = 0
        self.queue_seconds = 0.0
        """The sum of the frames' waits, which tells the server when it is overloaded."""

    async def open(self, request: pb.Open) -> pb.Opened:
        """Build the pipeline, or raise StreamError. `run` sends `opened`, under the same idle limit as any answer."""
        resources = self._resources
        self._pipeline = await self._loop.run_in_executor(
            resources.decode_pool, Pipeline, request, resources, self._hand_over
        )
        self._is_live = request.mode == pb.MODE_LIVE
        self.is_resumable = not request.omit_checkpoints
        workers = resources.detector.workers if resources.detector else 1
        self._depth = _clamp(workers, LIVE_DEPTH) if self._is_live else _clamp(2 * workers + 2, LOSSLESS_DEPTH)
        state = self._pipeline.state
        opened = pb.Opened(
            epoch=state.header.epoch.hex(),
            association=pb.Association.Name(state.header.association),
            model=resources.model,
            limits=resources.limits,
            appearance_dropped=state.appearance_dropped,
        )
        self._unanswered.append(Job(0, 0, response=pb.TrackResponse(opened=opened).SerializeToString()))
        return opened

    async def run(self) -> None:
        """Serve until the client finishes or the stream is moved. An idle stream raises StreamError."""
        limit = self._resources.settings.max_idle_seconds
        reader, writer = asyncio.create_task(self._read_frames()), asyncio.create_task(self._write_answers())
        try:
            while not writer.done():
                remaining = self._progress_at + limit - perf_counter()
                if remaining <= 0:
                    message = f"the stream made no progress for the server's max_idle_seconds of {limit:g}"
                    raise StreamError(message, grpc.StatusCode.DEADLINE_EXCEEDED)
                await asyncio.wait([writer], timeout=remaining)
            writer.result()
        finally:
            self._pipeline.close()
            self._unanswered.clear()
            self._light.clear()
            self._newest = None
            for task in (reader, writer):
                task.cancel()

    def ask_to_move(self, reason: pb.MoveReason, abandon_frames: bool = False) -> None:
        """Take no more frames, answer those already taken unless they are abandoned, and then send `move`."""
        self.move_reason = reason
        self._abandoned |= abandon_frames
        self._wake_writer.set()

    async def _read_frames(self) -> None:
        backlog = LIVE_BACKLOG if self._is_live else self._depth
        try:
            while (data := await self._context.read()) is not grpc.aio.EOF and not self.move_reason:
                job = self._parse(data)
                is_light = self._is_quick and len(data) <= QUICK_FRAME_BYTES and not _has_image(job)
                del data
                # Without this wait, a client that keeps the pipeline full would never get back on the quick path.
                while is_light and self._in_pipeline and not self._is_live:
                    await self._reader_woken()
                self._admit(job, is_light)
                room = QUICK_BACKLOG if self._light else backlog
                while len(self._unanswered) >= room:
                    await self._reader_woken()
        finally:
            self._is_reading = False
            self._wake_writer.set()

    async def _reader_woken(self) -> None:
        self._wake_reader.clear()
        await self._wake_reader.wait()

    def _parse(self, data: bytes) -> Job:
        now = self._progress_at = perf_counter()
        try:
            request = pb.TrackRequest.FromString(data)
        except DecodeError:
            return Job(0, now, error=FrameError("the message is not a TrackRequest"))
        if not request.HasField("frame"):
            return Job(0, now, error=FrameError("every message after the first must be a frame"))
        frame, limit = request.frame, self._resources.settings.max_frame_bytes
        if len(data) > limit:
            return Job(frame.sequence, now, error=TooLargeError(f"{len(data):,} bytes", "max_frame_bytes", limit))
        return Job(frame.sequence, now, frame)

    def _admit(self, job: Job, is_light: bool) -> None:
        self._unanswered.append(job)
        if is_light and not self._in_pipeline:
            self._light.append(job)
            self._wake_writer.set()
            return
        self._answer_light_frames()
        if self._in_pipeline < self._depth:
            self._start(job)
        else:
            overtaken, self._newest = self._newest, job
            if overtaken:
                overtaken.let_go()
                overtaken.response = dropped_answer(overtaken.sequence)
                self._resources.metrics.frames["dropped"].inc()

    def _answer_light_frames(self) -> None:
        while self._light:
            job = self._light.popleft()
            self._settle(job, self._pipeline.answer_now(job))

    def _start(self, job: Job) -> None:
        self._in_pipeline += 1
        self._pipeline.add(job)

    def _hand_over(self, job: Job, response: bytes) -> None:
        """The one method that other threads call."""
        self._loop.call_soon_threadsafe(self._take_back, job, response)

    def _take_back(self, job: Job, response: bytes) -> None:
        self._in_pipeline -= 1
        self.queue_seconds += job.queue_seconds
        self._settle(job, response)
        if self._newest:
            self._start(self._newest)
            self._newest = None

    def _settle(self, job: Job, response: bytes) -> None:
        job.response = response
        self.frame_count += 1
        self._is_quick = 0 < job.associate_seconds < QUICK_ASSOCIATION_SECONDS
        self._wake_writer.set()

    async def _write_answers(self) -> None:
        unanswered = self._unanswered
        while not self._abandoned and (unanswered or (self._is_reading and not self.move_reason)):
            if unanswered and unanswered[0].response is not None:
                await self._context.write(unanswered[0].response)
                unanswered.popleft()
                self._progress_at = perf_counter()
                self._wake_reader.set()
            elif self._light:
                self._answer_light_frames()
            else:
                self._wake_writer.clear()
                await self._wake_writer.wait()
        if self.move_reason:
            await self._context.write(pb.TrackResponse(move=pb.Move(reason=self.move_reason)).SerializeToString())


def _has_image(job: Job) -> bool:
    return job.frame is not None and job.frame.HasField("image")


def _clamp(value: int, allowed: range) -> int:
    return min(max(value, allowed[0]), allowed[-1])
