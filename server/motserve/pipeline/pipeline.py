"""A frame's way through the server: decode, detect, step."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from time import perf_counter
from typing import TypeVar

from motserve.pipeline.batcher import Share
from motserve.pipeline.decoder import FrameDecoder
from motserve.pipeline.frames import IncomingFrame, TrackedFrame
from motserve.pipeline.resources import Resources
from motserve.session.errors import FrameError, OpenError
from motserve.session.records import DecodedFrame, SessionOptions
from motserve.session.session import Session
from motserve_engines import Prepared

PARALLEL_DECODES = 2  # With one, a large JPEG leaves the detector waiting.

Given = TypeVar("Given")
Made = TypeVar("Made")


class Pipeline:
    """One stream's stages. Making one restores the checkpoint, which is work for a thread, and may raise OpenError."""

    def __init__(
        self, resources: Resources, options: SessionOptions, checkpoint: bytes, previous_frame: IncomingFrame
    ) -> None:
        limits = resources.limits
        self.session = Session(options, resources.detector, resources.matcher, limits.max_checkpoint_bytes, checkpoint)
        self._resources = resources
        self._decoder = FrameDecoder(self.session, resources.detector, limits.max_frame_pixels)
        self._share = Share()
        # Which frame is detected next depends on the frames before it, unless all are.
        self._decode_slots = asyncio.Semaphore(PARALLEL_DECODES if options.detection_interval == 1 else 1)
        self._decode_order = asyncio.Lock()
        self._step_order = asyncio.Lock()
        if checkpoint:
            try:
                self.session.prime_camera(self._decoder.read_pixels(previous_frame))
            except FrameError as error:
                raise OpenError(f"previous_frame is refused: {error}") from None

    async def track(self, frame: IncomingFrame) -> TrackedFrame:
        """Take one frame through the stages, or raise FrameError.

        Run it as a task for each frame, so that one is decoded while another is detected. asyncio's locks are first
        come, first served, which keeps the frames in order, and gives each stream an equal share of the threads.
        """
        batcher = self._resources.batcher
        with batcher.under_way() as ticket:
            # 1. Decode.
            (decoded, prepared), decode_seconds = await self._decode(frame)
            # 2. Detect, in a batch with other streams' frames.
            if prepared:
                batcher.submit(ticket, self._share, prepared)
            async with self._step_order:
                if prepared:
                    decoded.detections = await asyncio.wrap_future(ticket.detections)
                # 3. Step: associate the detections with the stream's tracks, and write the checkpoint.
                result, step_seconds = await _timed(self._resources.step_pool, self.session.step, decoded)
        return TrackedFrame(result, decode_seconds, ticket.seconds, step_seconds, perf_counter() - frame.received_at)

    async def _decode(self, frame: IncomingFrame) -> tuple[tuple[DecodedFrame, Prepared | None], float]:
        async with self._decode_slots:
            if frame.image is None:  # There is nothing to decode, only its turn to wait for.
                async with self._decode_order:
                    return self._decoder.decode(frame), 0.0
            decoding = _timed(self._resources.decode_pool, self._decoder.decode, frame)
            try:
                async with self._decode_order:
                    return await decoding
            finally:
                decoding.cancel()


def _timed(pool: Executor, stage: Callable[[Given], Made], given: Given) -> asyncio.Future[tuple[Made, float]]:
    """Start a stage on a thread. It gives its result and the seconds that it took."""

    def run() -> tuple[Made, float]:
        started = perf_counter()
        return stage(given), perf_counter() - started

    return asyncio.get_running_loop().run_in_executor(pool, run)
