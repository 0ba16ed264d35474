"""The first stage: checking a frame, decoding its image, and fitting that to the detector."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from motserve.pipeline.frames import IncomingFrame, RawImage, VideoPicture
from motserve.pipeline.images import decode_image, decoded_bytes, read_raw_image
from motserve.session.errors import FrameError
from motserve.session.records import DecodedFrame, Size
from motserve.session.session import Session
from motserve_client.frames import MAX_PIXEL_ASPECT, shrink_factor
from motserve_client.video.codecs import to_bgr, upright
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
        self._fixed_camera = session.options.fixed_camera
        self._low_score = session.options.tracker_settings.get("low_score")
        self._keep_maps = session.reads_maps
        self._frames_to_skip = min(session.state.frames_to_skip, self._interval - 1)

    def decode(self, frame: IncomingFrame) -> tuple[DecodedFrame, Prepared | None]:
        """The decoded frame, and the detector's input if it is to run. Raises FrameError."""
        self._check(frame)
        is_detectable = frame.detections is None
        is_detected = is_detectable and not self._frames_to_skip
        # Between detections, only camera compensation looks at a picture.
        decoded = self.read_pixels(frame, is_looked_at=is_detected or not (is_detectable and self._fixed_camera))
        prepared = self._prepare(decoded, frame.pixel_aspect) if is_detected else None
        if is_detectable:
            self._frames_to_skip = (self._frames_to_skip - 1) % self._interval
        decoded.frames_to_skip, decoded.checkpoint_interval = self._frames_to_skip, frame.checkpoint_interval
        return decoded, prepared

    def read_pixels(self, frame: IncomingFrame, is_looked_at: bool = True) -> DecodedFrame:
        """The frame with its image as BGR, and with the size that its boxes refer to."""
        image, own_size = None, None
        if isinstance(frame.image, VideoPicture):
            picture, rotation = frame.image
            turn = -1 if round(rotation / 90) % 2 else 1
            own_size = cast(Size, (picture.width, picture.height)[::turn])
            if is_looked_at:
                image = upright(to_bgr(picture, cast(Size, self._needed_size(frame)[::turn])), rotation)
        elif isinstance(frame.image, RawImage):
            image, own_size = read_raw_image(frame.image, self._max_pixels)
        elif isinstance(frame.image, bytes):
            image, own_size = decode_image(frame.image, self._needed_size(frame), self._max_pixels)
        size = frame.source_size or own_size
        if size and not (0 < size[0] <= MAX_SOURCE_SIDE and 0 < size[1] <= MAX_SOURCE_SIDE):
            raise FrameError(f"the source's size is {size}; each side must be from 1 to {MAX_SOURCE_SIDE:,}")
        return DecodedFrame(frame.time, image, size, frame.detections, frame.detections is not None)

    def bytes_needed(self, frame: IncomingFrame) -> int:
        """About how much memory the frame holds on its way, found without decoding it."""
        image, found = frame.image, frame.detections
        size = found.embeddings.nbytes if found and found.embeddings is not None else 0
        if image is None:
            return size
        needed = self._needed_size(frame)
        if isinstance(image, RawImage):
            size += len(image.pixels) * {"bgr": 1, "rgb": 2, "gray": 4}[image.layout]
        elif isinstance(image, bytes):
            size += len(image) + decoded_bytes(image, needed, self._max_pixels)
        elif isinstance(image, VideoPicture):
            width, height = image.picture.width, image.picture.height
            size += 3 * width * height // shrink_factor((width, height), needed) ** 2
        return size + 3 * math.prod(needed)

    def _check(self, frame: IncomingFrame) -> None:
        if frame.time is not None and not math.isfinite(frame.time):
            raise FrameError(f"the capture time is {frame.time}")
        if not 1 / MAX_PIXEL_ASPECT <= frame.pixel_aspect <= MAX_PIXEL_ASPECT:
            raise FrameError(f"the pixel aspect ratio must be from 1/{MAX_PIXEL_ASPECT} to {MAX_PIXEL_ASPECT}")
        if frame.detections is None and frame.image is None:
            raise FrameError("the frame has neither an image nor detections")
        if frame.detections is None and self._detector is None:
            raise FrameError("this server has no model, so every frame must bring its detections")

    def _needed_size(self, frame: IncomingFrame) -> Size:
        return self._detector.manifest.input_size if self._detector and not frame.detections else UNDETECTED_SIZE

    def _prepare(self, frame: DecodedFrame, pixel_aspect: float) -> Prepared:
        assert self._detector and frame.image is not None and frame.source_size
        width, height = frame.source_size
        shown_width = max(1, round(width * pixel_aspect))
        prepared = self._detector.prepare(frame.image, (shown_width, height), self._low_score, self._keep_maps)
        if shown_width == width:
            return prepared
        stretch = np.array([shown_width / width, 1] * 2, np.float32)
        return replace(prepared, source_size=(width, height), scale=prepared.scale * stretch)
