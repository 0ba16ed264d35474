"""A frame's way through the server: decode, detect, step."""

import asyncio
import contextlib
import math
from functools import partial
from time import perf_counter

from motserve.pipeline.batcher import Share
from motserve.pipeline.budget import Account
from motserve.pipeline.decoder import FrameDecoder
from motserve.pipeline.frames import IncomingFrame, TrackedFrame, VideoPacket, VideoPicture
from motserve.pipeline.resources import Resources
from motserve.pipeline.threads import SerialQueue
from motserve.pipeline.video import VideoDecoder
from motserve.session.errors import FrameError, OpenError
from motserve.session.records import DecodedFrame, SessionOptions, StepResult
from motserve.session.session import Plan, Session
from motserve_engines import Prepared

PARALLEL_DECODES = 2  # With one, a large JPEG leaves the detector waiting.
# A live frame that has waited this long leaves its detection to a later one, so that the stream catches up.
LATE_SECONDS = 0.1
RESTORED_COPIES = 2  # A session that is restored holds its tracks, and its checkpoint.

# A frame, its result, and its seconds of decoding, detecting and stepping.
Staged = tuple[DecodedFrame, StepResult, float, float, float]
# The frames that a packet completes, and the seconds that it took.
Decoding = asyncio.Future[tuple[list[IncomingFrame], float]]


class Pipeline:
    """One stream's stages. Making one restores the checkpoint, which is work for a thread, and may raise OpenError."""

    def __init__(self, resources: Resources, account: Account, options: SessionOptions, checkpoint: bytes) -> None:
        limits = resources.limits
        account.claim("session", RESTORED_COPIES * min(len(checkpoint), limits.max_checkpoint_bytes))
        self.session = Session(options, resources.detector, resources.matcher, limits.max_checkpoint_bytes, checkpoint)
        self.session.check_options()
        self._are_options_checked = bool(checkpoint)
        self._resources = resources
        self._account = account
        self._decoder = FrameDecoder(self.session, resources.detector, limits.max_frame_pixels)
        self._video = VideoDecoder(limits.max_frame_pixels, partial(account.claim, "decoder"))
        self._share = Share()
        self._decode_slots = asyncio.Semaphore(PARALLEL_DECODES)
        self._decode_order = asyncio.Lock()
        self._step_order = asyncio.Lock()
        self._packets = SerialQueue(resources.decode_pool)
        self._steps = SerialQueue(resources.step_pool)

    async def prime(self, previous_frame: IncomingFrame) -> None:
        """Show the session the last frame before its checkpoint, or raise OpenError."""
        await self._account.frames.take(size := self._decoder.bytes_needed(previous_frame))
        try:
            await self._steps.run(self._prime_camera, previous_frame)
        except FrameError as error:
            raise OpenError(f"previous_frame is refused: {error}") from None
        self._account.frames.add(-size)

    async def admit(self, frame: IncomingFrame, other_bytes: int) -> int:
        """Wait until the budget has room for a frame and so many bytes more, and return all that they now hold.

        Raises BudgetError if the session would outgrow the budget, and OpenError if an option can't apply to the frame.
        """
        if not (self._are_options_checked or frame.error):
            self._are_options_checked = self.session.check_first_frames(frame.detections, frame.image is not None)
        self._account.claim("session", self.session.bytes_needed(frame.detections))
        await self._account.frames.take(size := self._decoder.bytes_needed(frame) + other_bytes)
        return size

    def queue_packet(self, frame: IncomingFrame | None) -> Decoding | None:
        """Give a video's packet to the decoder. Every packet goes through it, even if its picture is then dropped."""
        if frame and isinstance(frame.image, VideoPacket):
            return self._packets.run(self._decode_packet, frame, frame.image)
        return None

    async def unpack(self, frame: IncomingFrame | None, decoding: Decoding | None) -> list[IncomingFrame]:
        """The frames to track now that this one has come, in display order. None ends a video."""
        frames = [frame] if frame else []
        if frame and decoding:
            frames, frame.video_seconds = await decoding
        elif self._video.is_open and not (frame and frame.error):
            frames = (await self._packets.run(self._video.finish))[0] + frames
        for primer in frames:
            if primer.use == "prime camera":
                with contextlib.suppress(FrameError):
                    await self._steps.run(self._prime_camera, primer)
        return [frame for frame in frames if frame.use == "track"]

    async def track(self, frame: IncomingFrame) -> TrackedFrame:
        """Take one frame through the stages, or raise FrameError.

        Run it as a task for each frame, so that one is decoded while another is detected. asyncio's locks are first
        come, first served, which keeps the frames in order, and gives each stream an equal share of the threads.
        """
        if frame.error:
            raise frame.error
        stages = self._track_sparsely if self._decoder.may_go_undetected(frame) else self._track_fully
        decoded, result, decode_seconds, detect_seconds, step_seconds = await stages(frame)
        times = frame.video_seconds + decode_seconds, detect_seconds, step_seconds, perf_counter() - frame.received_at
        return TrackedFrame(result, *times, decoded.source_size if isinstance(frame.image, VideoPicture) else None)

    async def _track_fully(self, frame: IncomingFrame) -> Staged:
        """A frame that brings its detections or is sure to be detected. Several may be in the detector at once."""
        batcher = self._resources.batcher
        with batcher.under_way() as ticket:
            # 1. Decode the image, or convert the video's picture, and fit it to the detector.
            (decoded, prepared), decode_seconds = await self._decode(frame)
            # 2. Detect, in a batch with other streams' frames.
            if prepared:
                batcher.submit(ticket, self._share, prepared)
            async with self._step_order:
                if prepared:
                    decoded.detections = await asyncio.wrap_future(ticket.detections)
                # 3. Step: associate the detections with the stream's tracks, and write the checkpoint.
                stepping = self._steps.run(self.session.step, decoded)
            result, step_seconds = await stepping
        return decoded, result, decode_seconds, ticket.seconds, step_seconds

    async def _track_sparsely(self, frame: IncomingFrame) -> Staged:
        """A frame that is detected only if the tracks need it, which is known once the frame before has been stepped.

        So a stream has one detection at a time. If no other stream has one, it gets all the cores, and the frames that
        follow are decoded meanwhile.
        """
        batcher, late_at = self._resources.batcher, perf_counter() + LATE_SECONDS if frame.is_live else math.inf
        # 1. Decode the image, and make its thumbnail.
        (decoded, _), decode_seconds = await self._decode(frame)
        async with self._step_order:
            # 2. Follow the tracks by optical flow. If that will do, the frame is stepped and done.
            outcome, plan_seconds = await self._steps.run(self._step_unless_due, decoded, late_at)
            if isinstance(outcome, StepResult):
                return decoded, outcome, decode_seconds, 0.0, plan_seconds
            # 3. Otherwise detect, and then step.
            with batcher.under_way() as ticket:
                prepared, prepare_seconds = await self._steps.run(self._decoder.prepare, frame, decoded)
                batcher.submit(ticket, self._share, prepared)
                decoded.detections = await asyncio.wrap_future(ticket.detections)
                result, step_seconds = await self._steps.run(self.session.step, decoded, outcome)
        return decoded, result, decode_seconds + prepare_seconds, ticket.seconds, plan_seconds + step_seconds

    def _decode_packet(self, frame: IncomingFrame, packet: VideoPacket) -> list[IncomingFrame]:
        """Thumbnails are made here, while the pictures are in the processor's cache, which also spares a hop."""
        frames = self._video.decode(frame, packet)
        for complete in frames:
            if complete.use == "track":
                self._decoder.make_thumbnail(complete)
        return frames

    def _step_unless_due(self, frame: DecodedFrame, late_at: float) -> StepResult | Plan:
        plan = self.session.plan(frame, is_late=perf_counter() > late_at)
        return plan if plan.detects else self.session.step(frame, plan)

    def _prime_camera(self, frame: IncomingFrame) -> None:
        if frame.error:
            raise frame.error
        self.session.prime_camera(self._decoder.read_pixels(frame))

    async def _decode(self, frame: IncomingFrame) -> tuple[tuple[DecodedFrame, Prepared | None], float]:
        async with self._decode_slots:
            if frame.image is None or frame.thumbnail is not None:  # It has only its turn to wait for.
                async with self._decode_order:
                    return self._decoder.decode(frame), 0.0
            decoding = self._resources.decode_pool.run(self._decoder.decode, frame)
            try:
                async with self._decode_order:
                    return await decoding
            finally:
                decoding.cancel()
