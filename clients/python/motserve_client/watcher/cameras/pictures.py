"""A tracked frame as a JPEG."""

from collections.abc import Sequence

import cv2

from motserve_client.analytics.sightings import frame_size
from motserve_client.drawing import colour_of
from motserve_client.results import Result, Track
from motserve_client.writers import pixels_of

JPEG_QUALITY = 80


def jpeg_of(result: Result, max_width: int, boxed: Sequence[Track] = ()) -> bytes:
    """In the shape that a player shows."""
    width, height = frame_size(result.frame)
    across = min(max_width, width) / width
    down = across / result.frame.pixel_aspect
    shown = max(round(width * across), 1), max(round(height * down), 1)
    image = cv2.resize(pixels_of(result.frame), shown, interpolation=cv2.INTER_AREA)
    for track in boxed:
        corners = [round(edge * scale) for edge, scale in zip(track.box, 2 * (across, down), strict=True)]
        cv2.rectangle(image, corners[:2], corners[2:], colour_of(track.id), 2)
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
