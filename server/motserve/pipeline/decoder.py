"""The first stage: checking a frame, decoding its image, and fitting that to the detector."""

import math
from dataclasses import replace

import numpy as np

from motserve.flow.thumbnails import thumbnail
from motserve.pipeline.frames import IncomingFrame, RawImage, VideoPicture
from motserve.pipeline.images import decode_image, decoded_bytes, read_planes, read_raw_image
from motserve.plan import Look
from motserve.session.errors import FrameError
from motserve.session.records import DecodedFrame, Size
from motserve.session.session import Session
from motserve_client.video.codecs import (
    MAX_PIXEL_ASPECT,
    MOTION_SIZE,
    shrink_factor,
    shrunk_picture,
    to_bgr,
    to_grey,
    turned,
    upright,
)
from motserve_engines import Detector, Prepared

MAX_SOURCE_SIDE = 1_000_000
# A rectangle is cut from a copy of the picture that has at least this share of the detail that the look asks for.
DETAIL_SHARE = 0.75


class FrameDecoder:
    """Decodes one stream's frames. It keeps nothing between them, so several threads may call it at once."""

    def __init__(self, session: Session, detector: Detector | None, max_pixels: int) -> None:
        self._detector = detector
        self._max_pixels = max_pixels
        self._standing_look = session.planner.standing_look
        self._low_score = session.low_score
        self._keep_maps = session.reads_maps

    def may_go_undetected(self, frame: IncomingFrame) -> bool:
        """Whether it is for the session to say if the detector runs on this frame."""
        return frame.detections is None and not self._standing_look

    def make_thumbnail(self, frame: IncomingFrame) -> None:
        """Give a video's picture its thumbnail, if it needs one and has none."""
        if isinstance(frame.image, VideoPicture) and frame.thumbnail is None and self.may_go_undetected(frame):
            picture, rotation = frame.image
            frame.thumbnail = upright(thumbnail(to_grey(picture, turned(MOTION_SIZE, rotation))), rotation)

    def decode(self, frame: IncomingFrame) -> tuple[DecodedFrame, Prepared | None]:
        """The decoded frame, and the detector's input if it is sure to run. Raises FrameError."""
        self._check(frame)
        decoded = self.read_pixels(frame)
        look = self._standing_look if frame.detections is None else None
        return decoded, self.prepare(frame, decoded, look) if look else None

    def read_pixels(self, frame: IncomingFrame) -> DecodedFrame:
        """The frame with its image, and with the size that its boxes refer to.

        One that may go undetected gets a thumbnail. If it is video, its colours are left until `prepare`.
        """
        image, own_size, needs_thumbnail = None, None, self.may_go_undetected(frame)
        if isinstance(frame.image, RawImage) and frame.image.layout == "i420":
            frame.image = read_planes(frame.image, self._max_pixels)
        if isinstance(frame.image, VideoPicture):
            picture, rotation = frame.image
            own_size = turned((picture.width, picture.height), rotation)
            self.make_thumbnail(frame)
            image = None if needs_thumbnail else _convert(frame.image, self._needed_size(frame))
        elif isinstance(frame.image, RawImage):
            image, own_size = read_raw_image(frame.image, self._max_pixels)
        elif isinstance(frame.image, bytes):
            image, own_size = decode_image(frame.image, self._needed_size(frame), self._max_pixels)
        small = thumbnail(image) if needs_thumbnail and image is not None else frame.thumbnail
        size = frame.source_size or own_size
        if size and not (0 < size[0] <= MAX_SOURCE_SIDE and 0 < size[1] <= MAX_SOURCE_SIDE):
            raise FrameError(f"the source's size is {size}; each side must be from 1 to {MAX_SOURCE_SIDE:,}")
        brought = frame.detections is not None
        return DecodedFrame(frame.time, image, size, frame.detections, brought, small, frame.checkpoint_interval)

    def prepare(self, frame: IncomingFrame, decoded: DecodedFrame, look: Look) -> Prepared:
        """The detector's input. It gives the decoded frame its image, if that was left out or has too little detail."""
        assert self._detector and decoded.source_size
        width, height = decoded.source_size
        detail = int(DETAIL_SHARE * look.scale * width), int(DETAIL_SHARE * look.scale * height)
        needed = max(detail, MOTION_SIZE, key=math.prod) if look.scale else self._needed_size(frame)
        if isinstance(frame.image, VideoPicture) and decoded.image is None:
            decoded.image = _convert(frame.image, needed)
        assert decoded.image is not None
        if isinstance(frame.image, bytes) and decoded.image.shape[1] < min(detail[0], width):
            decoded.image, _ = decode_image(frame.image, detail, self._max_pixels)
        shown_width = max(1, round(width * frame.pixel_aspect))
        stretch = np.array([shown_width / width, 1] * 2, np.float32)
        region = tuple((look.region * stretch).tolist()) if look.region else None
        options = self._low_score, self._keep_maps, look.input_size, region
        prepared = self._detector.prepare(decoded.image, (shown_width, height), *options)
        if shown_width == width:
            return prepared
        return replace(prepared, source_size=(width, height), scale=prepared.scale * stretch)

    def bytes_needed(self, frame: IncomingFrame) -> int:
        """About how much memory the frame holds on its way, found without decoding it."""
        image, found = frame.image, frame.detections
        size = found.embeddings.nbytes if found and found.embeddings is not None else 0
        if image is None:
            return size
        needed = self._needed_size(frame)
        if isinstance(image, RawImage):
            size += len(image.pixels) * {"bgr": 1, "rgb": 2, "gray": 4, "i420": 4}[image.layout]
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
        return self._detector.manifest.input_size if self._detector and not frame.detections else MOTION_SIZE


def _convert(video: VideoPicture, needed: Size) -> np.ndarray:
    # Halving the planes first takes a third of the time of converting them at full size.
    small = shrunk_picture(video.picture, turned(needed, video.rotation))
    return upright(to_bgr(small), video.rotation)
