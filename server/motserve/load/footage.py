"""What the cameras send. It is made once, so that a trial spends nothing on encoding."""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import TypeVar, cast

import av
import cv2
import numpy as np

from motserve_client import Detections, Frame, SourceError
from motserve_client.connection import NETWORK_JPEG_QUALITY
from motserve_client.sources import Source
from motserve_client.video.codecs import Size
from motserve_client.video.pictures import Video
from motserve_engines.synthetic import DemoScene

CLIP_FRAMES = 100
DETECTION_SCORE = 0.9
KEY_FRAME_SECONDS = 2

Item = TypeVar("Item")


def jpeg_clip(source: Source | None, size: Size) -> list[Frame]:
    """The first frames of a source, or else of the synthetic scene, as JPEG files of this size."""
    quality = [cv2.IMWRITE_JPEG_QUALITY, NETWORK_JPEG_QUALITY]
    return _to_and_fro([Frame(cv2.imencode(".jpg", image, quality)[1].tobytes()) for image in _images(source, size)])


def video_clip(source: Source | None, size: Size, fps: float, bits_a_second: int | None = None) -> list[Frame]:
    """The same as H.264, as a camera makes it: with no B-frames, and a key frame every two seconds."""
    encoder = cast(av.VideoCodecContext, av.CodecContext.create("h264", "w"))
    encoder.width, encoder.height = size
    encoder.pix_fmt = "yuv444p" if size[0] % 2 or size[1] % 2 else "yuv420p"
    encoder.time_base, encoder.gop_size = Fraction(1, math.ceil(fps)), math.ceil(KEY_FRAME_SECONDS * fps)
    encoder.options = {"preset": "veryfast", "bf": "0"}
    if bits_a_second:  # Otherwise the quality is constant.
        encoder.options |= dict.fromkeys(("b", "maxrate", "bufsize"), str(bits_a_second))
    pictures = [
        av.VideoFrame.from_ndarray(image, "bgr24").reformat(format=encoder.pix_fmt) for image in _images(source, size)
    ]
    packets = []
    for number, picture in enumerate(_to_and_fro(pictures)):
        picture.pts = number
        packets += encoder.encode(picture)
    return [Frame.of_picture(picture) for picture in Video("h264").pictures(packets + encoder.encode(None), 0)]


def mean_bytes(clip: list[Frame]) -> int:
    """What a frame's image takes on the wire."""
    images = (frame.picture.packet.data if frame.picture else frame.image for frame in clip)
    return sum(len(image) for image in images if isinstance(image, bytes)) // len(clip)


def detections_clip() -> list[Frame]:
    """The synthetic scene's boxes with no pixels, for a server that has no detector."""
    detections = (Detections(boxes, np.full(len(boxes), DETECTION_SCORE)) for _, boxes in _scene())
    return _to_and_fro([Frame(detections=found, source_size=DemoScene.size) for found in detections])


def _scene() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    scene = DemoScene()
    return (scene.frame(index)[:2] for index in range(CLIP_FRAMES))


def _images(source: Source | None, size: Size) -> Iterator[np.ndarray]:
    images = _images_of(source) if source else (image for image, _ in _scene())
    return (cv2.resize(image, size) for image in itertools.islice(images, CLIP_FRAMES))


def _images_of(source: Source) -> Iterator[np.ndarray]:
    number = 0
    for number, frame in enumerate(source, 1):
        image = frame.image
        if isinstance(image, bytes):
            image = cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR) if image else None
        if image is None:
            raise SourceError(f"frame {number} of {source.name} cannot be decoded")
        yield image
    if not number:
        raise SourceError(f"{source.name} has no frames")


def _to_and_fro(frames: list[Item]) -> list[Item]:
    """A clip that repeats without a cut, which would cost the tracker more than a real camera does."""
    return frames + frames[-2:0:-1]
