"""The first stage: checking a frame, decoding its image, and fitting that to the detector."""

import math

from motserve.pipeline.frames import IncomingFrame, RawImage
from motserve.pipeline.images import decode_image, read_raw_image
from motserve.session.errors import FrameError
from motserve.session.records import DecodedFrame
from motserve.session.session import Session
from motserve_engines import Detector, Prepared

MAX_SOURCE_SIDE = 1_000_000
# What an image is decoded for when no detector runs on it: enough for camera motion and Fine-Match's crops.
UNDETECTED_SIZE = (640, 360)


class FrameDecoder:
    """Decodes one stream's frames, and decides which of them the detector sees."""

    def __init__(self, session: Session, detector: Detector | None, max_pixels: int) -> None:
        self._detector = detector
        self._max_pixels = max_pixels
        self._interval = session.options.detection_interval
        self._low_score = session.options.tracker_settings.get("low_score")
        self._keep_maps = session.reads_maps
        self._frames_to_skip = min(session.state.frames_to_skip, self._interval - 1)

    def decode(self, frame: IncomingFrame) -> tuple[DecodedFrame, Prepared | None]:
        """The decoded frame, and the detector's input if it is to run. Raises FrameError."""
        if frame.time is not None and not math.isfinite(frame.time):
            raise FrameError(f"the capture time is {frame.time}")
        if frame.detections is None and frame.image is None:
            raise FrameError("the frame has neither an image nor detections")
        if frame.detections is None and self._detector is None:
            raise FrameError("this server has no model, so every frame must bring its detections")
        decoded, prepared = self.read_pixels(frame), None
        if self._detector and decoded.image is not None and frame.detections is None:
            if not self._frames_to_skip:
                prepared = self._detector.prepare(decoded.image, decoded.source_size, self._low_score, self._keep_maps)
            self._frames_to_skip = (self._frames_to_skip - 1) % self._interval
        decoded.frames_to_skip = self._frames_to_skip
        return decoded, prepared

    def read_pixels(self, frame: IncomingFrame) -> DecodedFrame:
        """The frame with its image as BGR, and with the size that its boxes refer to."""
        image, own_size = None, None
        needed = self._detector.manifest.input_size if self._detector and not frame.detections else UNDETECTED_SIZE
        if isinstance(frame.image, RawImage):
            image, own_size = read_raw_image(frame.image, self._max_pixels)
        elif frame.image is not None:
            image, own_size = decode_image(frame.image, needed, self._max_pixels)
        size = frame.source_size or own_size
        if size and not (0 < size[0] <= MAX_SOURCE_SIDE and 0 < size[1] <= MAX_SOURCE_SIDE):
            raise FrameError(f"the source's size is {size}; each side must be from 1 to {MAX_SOURCE_SIDE:,}")
        return DecodedFrame(frame.time, image, size, frame.detections, frame.detections is not None)
