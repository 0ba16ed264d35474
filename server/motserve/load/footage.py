"""What the cameras send. It is made once, so that a trial spends nothing on encoding."""

import itertools
from collections.abc import Iterator

import cv2
import numpy as np

from motserve_client import Detections, Frame, SourceError
from motserve_client.connection import NETWORK_JPEG_QUALITY
from motserve_client.frames import Size
from motserve_client.sources import Source
from motserve_engines.synthetic import DemoScene

CLIP_FRAMES = 100
DETECTION_SCORE = 0.9


def jpeg_clip(source: Source | None, size: Size) -> list[Frame]:
    """The first frames of a source, or else of the synthetic scene, as JPEG files of this size."""
    images = _images_of(source) if source else (image for image, _ in _scene())
    resized = (cv2.resize(image, size) for image in itertools.islice(images, CLIP_FRAMES))
    quality = [cv2.IMWRITE_JPEG_QUALITY, NETWORK_JPEG_QUALITY]
    return _to_and_fro([Frame(cv2.imencode(".jpg", image, quality)[1].tobytes()) for image in resized])


def detections_clip() -> list[Frame]:
    """The synthetic scene's boxes with no pixels, for a server that has no detector."""
    detections = (Detections(boxes, np.full(len(boxes), DETECTION_SCORE)) for _, boxes in _scene())
    return _to_and_fro([Frame(detections=found, source_size=DemoScene.size) for found in detections])


def _scene() -> Iterator[tuple[np.ndarray, np.ndarray]]:
    scene = DemoScene()
    return (scene.frame(index)[:2] for index in range(CLIP_FRAMES))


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


def _to_and_fro(frames: list[Frame]) -> list[Frame]:
    """A clip that repeats without a cut, which would cost the tracker more than a real camera does."""
    return frames + frames[-2:0:-1]
