"""Where objects are. All coordinates are shares of the frame's width and height, from its top left corner."""

import io
import math
from typing import Literal, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from motserve_client.frames import Frame, Size
from motserve_client.results import Track

Point = tuple[float, float]
Anchor = Literal["bottom", "center", "top"]

#: How far down its box an object's place is.
ANCHOR_DEPTHS: dict[Anchor, float] = {"bottom": 1.0, "center": 0.5, "top": 0.0}
#: A place outside the frame is moved this far inside, where it meets the shapes that reach the border.
BORDER = 0.005
QUARTER_TURNS = (5, 6, 7, 8)  # The EXIF orientations that swap width and height.


class Sighting(NamedTuple):
    """One object in one frame."""

    time: float
    class_name: str
    x: float
    y: float
    extent_x: float
    """The object's size, as the side of a square with its box's area, in shares of the frame's width."""
    extent_y: float
    """The same in shares of the height."""

    def sizes_to(self, other: "Sighting") -> float:
        """The distance between the two places, in this object's sizes."""
        return math.hypot(*self.offset_of((other.x, other.y)))

    def offset_of(self, point: Point) -> Point:
        """From its place to the point, in its sizes."""
        return (point[0] - self.x) / (self.extent_x or BORDER), (point[1] - self.y) / (self.extent_y or BORDER)


def inside_frame(share: float) -> float:
    return min(max(share, BORDER), 1 - BORDER)


def class_name_of(track: Track) -> str:
    return track.class_name or str(track.class_id)


def frame_size(frame: Frame) -> Size:
    """The width and height that a frame's boxes refer to. No pixels are decoded for it."""
    if frame.source_size:
        return frame.source_size
    if frame.image is None:
        raise ValueError("a frame with no image needs a source_size, since shapes are in shares of the frame")
    if isinstance(frame.image, np.ndarray):
        return frame.image.shape[1], frame.image.shape[0]
    with Image.open(io.BytesIO(frame.image)) as header:
        is_turned = "exif" in header.info and header.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
        return (header.height, header.width) if is_turned else header.size
