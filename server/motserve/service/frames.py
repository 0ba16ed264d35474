"""The first stage: checking a frame and decoding what it carries."""

import math

import numpy as np

from motserve.service.errors import FrameError, TooLargeError
from motserve.service.images import decode_image, read_raw_image
from motserve.service.job import Job
from motserve.service.settings import Settings
from motserve_client.frames import Size
from motserve_client.v1 import tracker_pb2 as pb
from motserve_engines import Detector, FrameResult

MAX_SOURCE_SIDE = 1_000_000
# What an image is decoded for when no detector runs on it: enough for camera motion and Fine-Match's crops.
UNDETECTED_SIZE = (640, 360)


class FrameDecoder:
    """Takes one stream's frames, in order, and decides which of them the detector sees."""

    def __init__(self, settings: Settings, detector: Detector | None, request: pb.Open, frames_to_skip: int) -> None:
        self._settings = settings
        self._detector = detector
        self._interval = max(request.detection_interval_frames, 1)
        self._low_score = request.thresholds.low_score if request.thresholds.HasField("low_score") else None
        self._frames_to_skip = min(frames_to_skip, self._interval - 1)

    def decode(self, frame: pb.Frame, job: Job) -> None:
        """Fill in the job from its frame, or raise FrameError."""
        if frame.HasField("capture_time_seconds"):
            job.time = frame.capture_time_seconds
            if not math.isfinite(job.time):
                raise FrameError(f"the capture time is {job.time}")
        if frame.HasField("detections"):
            job.brought_detections = True
            job.detections = _read_detections(frame.detections, self._settings.max_detections)
        elif not frame.HasField("image"):
            raise FrameError("the frame has neither an image nor detections")
        elif self._detector is None:
            raise FrameError("this server has no model, so every frame must bring its detections")
        job.image, job.source_size = self.read_image(frame)
        if self._detector and job.image is not None and not job.brought_detections:
            if not self._frames_to_skip:
                job.prepared = self._detector.prepare(job.image, job.source_size, self._low_score)
            self._frames_to_skip = (self._frames_to_skip - 1) % self._interval
        job.frames_to_skip = self._frames_to_skip

    def read_image(self, frame: pb.Frame) -> tuple[np.ndarray | None, Size | None]:
        """The frame's pixels and the size that its boxes refer to, as far as it has them."""
        stated = None
        if frame.HasField("source_size"):
            size = frame.source_size
            stated = size.width_pixels, size.height_pixels
        image, own_size, kind = None, None, frame.WhichOneof("image")
        if kind == "raw_image":
            image, own_size = read_raw_image(frame.raw_image, self._settings.max_frame_pixels)
        elif kind == "encoded_image":
            detector = None if frame.HasField("detections") else self._detector
            needed = detector.manifest.input_size if detector else UNDETECTED_SIZE
            image, own_size = decode_image(frame.encoded_image, needed, self._settings.max_frame_pixels)
        source_size = stated or own_size
        if source_size and not (0 < source_size[0] <= MAX_SOURCE_SIDE and 0 < source_size[1] <= MAX_SOURCE_SIDE):
            raise FrameError(f"the source's size is {source_size}; each side must be from 1 to {MAX_SOURCE_SIDE:,}")
        return image, source_size


def _read_detections(message: pb.Detections, limit: int) -> FrameResult:
    boxes, scores, class_ids, embeddings = message.boxes_pixels, message.scores, message.class_ids, message.embeddings
    count = len(scores)
    if count > limit:
        raise TooLargeError(f"{count:,} detections", "max_detections", limit)
    if len(boxes) != 4 * count:
        raise FrameError(f"{count} scores need {4 * count} box values, not {len(boxes)}")
    if len(class_ids) not in (0, count):
        raise FrameError(f"{count} scores need as many class IDs or none, not {len(class_ids)}")
    if embeddings and (not count or len(embeddings) % count):
        raise FrameError(f"{len(embeddings)} embedding values do not divide among {count} detections")
    return FrameResult(
        np.array(boxes, np.float32).reshape(count, 4),
        np.array(scores, np.float32),
        np.array(class_ids, np.int32) if class_ids else np.zeros(count, np.int32),
        np.array(embeddings, np.float32).reshape(count, -1) if embeddings else None,
    )
