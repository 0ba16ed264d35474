"""What a caller sends, and how it is written on the wire."""

from dataclasses import KW_ONLY, dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import cv2
import numpy as np
from numpy.typing import ArrayLike

from motserve_client.v1 import tracker_pb2 as pb
from motserve_client.video.codecs import Size, shrunk
from motserve_client.video.pictures import Picture

Image = np.ndarray | bytes


@dataclass(frozen=True, slots=True)
class Detections:
    """N detections from the caller's own detector."""

    boxes: ArrayLike
    """Nx4: left, top, right, bottom in the source's pixels."""
    scores: ArrayLike
    """N scores from 0 to 1."""
    class_ids: ArrayLike | None = None
    embeddings: ArrayLike | None = None
    """NxD appearance vectors."""


@dataclass(frozen=True, slots=True)
class Frame:
    """One moment of a camera: an image, detections, or both."""

    image: Image | None = None
    """A uint8 array (BGR, BGRA or grey), or the bytes of a JPEG or PNG file."""
    time: float | None = None
    """The capture time in seconds. If left out: now on a live stream, and else the stream's usual interval later."""
    detections: Detections | None = None
    source_size: Size | None = None
    """The width and height that boxes refer to, if there is no image or it is a shrunk copy."""
    _: KW_ONLY
    pixel_aspect: float = 1.0
    """A pixel's width over its height."""
    captured_at: float | None = None
    """When a camera gave the frame, by `time.monotonic`. With it, a stream bounds the frame's age."""
    missed: int = 0
    """How many of the camera's frames were passed over just before this one."""
    picture: Picture | None = field(default=None, init=False, repr=False, compare=False)
    """The video packet behind `image`, which is then decoded when it is first read, and is b"" if it can't be."""

    @classmethod
    def of_picture(cls, picture: Picture, **others: Any) -> "Frame":
        """A frame whose image is not decoded yet."""
        frame = cls(**others)
        object.__setattr__(frame, "picture", picture)
        object.__delattr__(frame, "image")  # So that reading it comes to `__getattr__`.
        return frame

    def changed(self, **changes: Any) -> "Frame":
        """As `dataclasses.replace` for any field but the image, which stays undecoded."""
        others = {name: getattr(self, name) for name in _OTHER_FIELDS} | changes
        return Frame.of_picture(self.picture, **others) if self.picture else Frame(self.image, **others)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Frame, **{name: getattr(self, name) for name in _OTHER_FIELDS}), (self.image,)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Image:
            if name != "image":
                raise AttributeError(f"a Frame has no attribute {name!r}")
            pixels = self.picture.pixels()
            object.__setattr__(self, "image", b"" if pixels is None else pixels)
            return self.image


_OTHER_FIELDS = [each.name for each in fields(Frame) if each.init and each.name != "image"]

PAUSE = Frame()
"""Not a frame. A source gives it before a long wait, so that the server answers the pictures that it holds back."""


def frame_fields(**given: Any) -> bytes:
    """A request with just these fields of a frame. Joined to another request, it adds them to that one."""
    return pb.TrackRequest(frame=pb.Frame(**given)).SerializeToString()


def to_request(
    frame: Frame,
    needed: Size | None,
    jpeg_quality: int | None,
    video_as: Literal["packet", "planes", "array"] = "array",
) -> pb.TrackRequest:
    """The frame as a request. Pixels are shrunk towards `needed`, and an array is compressed at any `jpeg_quality`.

    A video's packet is left for the `Forwarder` to add.
    """
    request = pb.TrackRequest()
    message, source_size = request.frame, frame.source_size  # Filled in place, which spares a copy of the image.
    message.SetInParent()
    if frame.time is not None:
        message.capture_time_seconds = frame.time
    has_planes = video_as == "planes" and frame.picture and frame.picture.write_planes(message, needed)
    image = None if video_as == "packet" or has_planes else frame.image
    if isinstance(image, np.ndarray):
        image = _checked(image)
        source_size = source_size or (image.shape[1], image.shape[0])
        _write_pixels(message, shrunk(image, needed) if needed else image, jpeg_quality)
    elif isinstance(image, bytes | bytearray | memoryview):
        message.encoded_image = bytes(image)
    elif image is not None:
        raise TypeError(f"an image must be an array or the bytes of a file, not {type(image).__name__}")
    if source_size:
        message.source_size.width_pixels, message.source_size.height_pixels = source_size
    if frame.pixel_aspect != 1:
        message.pixel_aspect_ratio = frame.pixel_aspect
    if frame.detections is not None:
        _write_detections(message.detections, frame.detections)
    return request


def _checked(image: np.ndarray) -> np.ndarray:
    if image.dtype != np.uint8 or image.size == 0 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(
            f"an image must be a uint8 array of shape HxWx3, HxWx4 or HxW, not {image.dtype} {image.shape}"
        )
    return cv2.cvtColor(image, cv2.COLOR_BGRA2BGR) if image.shape[2:] == (4,) else image


def _write_pixels(message: pb.Frame, image: np.ndarray, jpeg_quality: int | None) -> None:
    if jpeg_quality:
        message.encoded_image = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, jpeg_quality])[1].tobytes()
        return
    raw = message.raw_image
    raw.size.height_pixels, raw.size.width_pixels = image.shape[:2]
    raw.format = pb.PIXEL_FORMAT_BGR if image.shape[2:] == (3,) else pb.PIXEL_FORMAT_GRAY
    raw.pixels = image.tobytes()


def _write_detections(message: pb.Detections, detections: Detections) -> None:
    boxes = np.asarray(detections.boxes, float)
    if boxes.size and boxes.shape[1:] != (4,):
        raise ValueError(f"boxes must have the shape Nx4, not {boxes.shape}")
    message.SetInParent()  # No rows means that nothing was seen, which is not the same as no detections.
    # Protobuf reads a list five times as fast as it reads an array.
    message.boxes_pixels.extend(boxes.ravel().tolist())
    message.scores.extend(np.asarray(detections.scores, float).ravel().tolist())
    if detections.class_ids is not None:
        message.class_ids.extend(np.asarray(detections.class_ids, int).ravel().tolist())
    if detections.embeddings is not None:
        message.embeddings.extend(np.asarray(detections.embeddings, float).ravel().tolist())
