"""A frame's way through the server: decode, plan, detect, step."""

import asyncio
import contextlib
from functools import partial
from time import perf_counter

from motserve.pipeline.batcher import Share, Ticket
from motserve.pipeline.budget import Account
from motserve.pipeline.decoder import FrameDecoder
from motserve.pipeline.frames import IncomingFrame, TrackedFrame, VideoPacket, VideoPicture
from motserve.pipeline.resources import Resources
from motserve.pipeline.threads import SerialQueue
from motserve.pipeline.video import VideoDecoder
from motserve.plan import Plan
from motserve.session.errors import FrameError, OpenError
from motserve.session.records import DecodedFrame, SessionOptions
from motserve.session.session import Session
from motserve_engines import Prepared

PARALLEL_DECODES = 2  # With one, a large JPEG leaves the detector waiting.
RESTORED_COPIES = 2  # A session that is restored holds its tracks, and its checkpoint.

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
        with contextlib.ExitStack() as held:
            # 1. Decode. Where every frame is detected whole, that starts at once, and several are under way together.
            (decoded, prepared), decode_seconds = await self._decode(frame)
            plan: Plan | None = None
            ticket, plan_seconds = self._submit(prepared, held), 0.0
            async with self._step_order:
                # 2. Plan. Any other frame's plan needs the tracks of the frame before, so its step comes first.
                if decoded.thumbnail is not None:
                    planning = self._steps.run(self._plan, frame, decoded)
                    (plan, prepared), plan_seconds = await planning
                    ticket = self._submit(prepared, held)
                # 3. Detect if the plan says so, in a batch with other streams' frames.
                if ticket:
                    decoded.detections = await asyncio.wrap_future(ticket.detections)
                # 4. Step: move the tracks on, associate them with any detections, and write the checkpoint.
                stepping = self._steps.run(self.session.step, decoded, plan)
            result, step_seconds = await stepping
        times = frame.video_seconds + decode_seconds, ticket.seconds if ticket else 0.0, plan_seconds + step_seconds
        source_size = decoded.source_size if isinstance(frame.image, VideoPicture) else None
        return TrackedFrame(result, *times, perf_counter() - frame.received_at, source_size)

    def _submit(self, prepared: Prepared | None, held: contextlib.ExitStack) -> Ticket | None:
        """Queue the detector's input, if there is one. Its maps are freed with `held`."""
        if prepared is None:
            return None
        ticket = held.enter_context(self._resources.batcher.under_way())
        self._resources.batcher.submit(ticket, self._share, prepared)
        return ticket

    def _plan(self, frame: IncomingFrame, decoded: DecodedFrame) -> tuple[Plan, Prepared | None]:
        plan = self.session.plan(decoded, perf_counter() - frame.received_at if frame.is_live else 0.0)
        return plan, self._decoder.prepare(frame, decoded, plan.look) if plan.look else None

    def _decode_packet(self, frame: IncomingFrame, packet: VideoPacket) -> list[IncomingFrame]:
        """Thumbnails are made here, while the pictures are in the processor's cache, which also spares a hop."""
        frames = self._video.decode(frame, packet)
        for complete in frames:
            if complete.use == "track":
                self._decoder.make_thumbnail(complete)
        return frames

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
