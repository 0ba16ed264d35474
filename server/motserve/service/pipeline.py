"""One stream's frames through the three stages: decode, detect, associate.

The stages overlap: one frame is decoded while the one before is in the detector. A frame passes from thread to
thread and meets the event loop again only when it is answered.
"""

import logging
from collections.abc import Callable
from itertools import cycle
from time import perf_counter

from motserve.service.answers import error_answer, tracks_answer
from motserve.service.batcher import Seat
from motserve.service.errors import FrameError, StreamError
from motserve.service.frames import FrameDecoder
from motserve.service.job import Job
from motserve.service.lane import Lane, Merge
from motserve.service.resources import Resources
from motserve.service.tracked import TrackedState
from motserve_client.v1 import tracker_pb2 as pb
from motserve_engines import DeviceError

log = logging.getLogger(__name__)

DECODING_LANES = 2  # With one, a large JPEG leaves the detector waiting.


class Pipeline:
    """Making one restores the checkpoint, which is work for a thread. A bad `Open` raises StreamError."""

    def __init__(self, request: pb.Open, resources: Resources, on_answered: Callable[[Job, bytes], None]) -> None:
        self._resources = resources
        self._on_answered = on_answered
        self._with_checkpoints = not request.omit_checkpoints
        self._extras = request.include_visibility, request.include_embeddings
        settings, detector = resources.settings, resources.detector
        self.state = TrackedState(request, detector, resources.matcher, settings.max_checkpoint_bytes)
        self._decoder = FrameDecoder(settings, detector, request, self.state.header.frames_to_skip)
        if request.checkpoint:
            self._prime_camera(request.previous_frame)
        # Which frame is detected next depends on the frames before it, unless all are.
        lanes = DECODING_LANES if request.detection_interval_frames <= 1 else 1
        self._decoding = cycle([Lane(resources.decode_pool, self._decode_step) for _ in range(lanes)])
        self._decoded = Merge(self._detect_step)
        self._detected = Merge(Lane(resources.associate_pool, self._associate_step).add)
        self._seat = Seat(self._detected.arrive)
        self._under_way = resources.batcher.under_way if resources.batcher else set()

    def add(self, job: Job) -> None:
        """Start a frame on its way. `on_answered` gets it with its answer, on another thread."""
        self._under_way.add(job)
        self._decoded.expect(job)
        self._detected.expect(job)
        next(self._decoding).add(job)

    def answer_now(self, job: Job) -> bytes:
        """Answer a frame that has no image on the calling thread. No other frame may be on its way."""
        self._decode(job)
        response = self._answer(job)
        job.let_go()
        return response

    def close(self) -> None:
        """Let the frames on their way run out, with no more work done on them."""
        self._seat.is_closed = True

    def _prime_camera(self, frame: pb.Frame) -> None:
        try:
            image, source_size = self._decoder.read_image(frame)
        except FrameError as error:
            raise StreamError(f"previous_frame is refused: {error}") from None
        if image is not None:
            self.state.prime_camera(image, source_size)

    def _decode_step(self, job: Job) -> None:
        if not self._seat.is_closed:
            self._decode(job)
        self._decoded.arrive(job)

    def _detect_step(self, job: Job) -> None:
        if job.prepared and self._resources.batcher:
            self._resources.batcher.add(self._seat, job)
        else:
            self._detected.arrive(job)

    def _decode(self, job: Job) -> None:
        started, frame, job.frame = perf_counter(), job.frame, None
        try:
            if frame is not None:
                self._decoder.decode(frame, job)
        except Exception as error:
            job.error = error
        job.decode_seconds = perf_counter() - started

    def _associate_step(self, job: Job) -> None:
        response = b"" if self._seat.is_closed else self._answer(job)
        job.let_go()
        self._under_way.discard(job)
        if not self._seat.is_closed:
            self._on_answered(job, response)

    def _answer(self, job: Job) -> bytes:
        try:
            return self._refuse(job, job.error) if job.error else self._associate(job)
        except Exception as error:
            return self._refuse(job, error)

    def _associate(self, job: Job) -> bytes:
        started = perf_counter()
        tracks = self.state.advance(job)
        checkpoint, appearances = self.state.checkpoint() if self._with_checkpoints else (b"", {})
        finished = perf_counter()
        job.associate_seconds, job.total_seconds = finished - started, finished - job.received_at
        detections = len(job.detections.scores) if job.detections else 0
        self._resources.metrics.count_tracked(job, detections, tracks.first_stage_matches)
        return tracks_answer(job, tracks, checkpoint, appearances, *self._extras)

    def _refuse(self, job: Job, error: Exception) -> bytes:
        if isinstance(error, DeviceError):  # MOTDT's second pass and Fine-Match run on the device too.
            self.close()
            self._resources.on_fatal(error)
        elif not isinstance(error, FrameError):
            log.error("frame failed", exc_info=error, extra={"epoch": self.state.header.epoch.hex()})
        self._resources.metrics.frames["error"].inc()
        error.__traceback__ = None  # It holds the frame's bytes, and would until the next garbage collection.
        return error_answer(job.sequence, error)
