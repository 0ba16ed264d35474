"""How the camera moved between a stream's last frame and this one."""

import copy
from typing import NamedTuple, Protocol

import numpy as np

from motserve.camera_motion import CameraMotion
from motserve.flow.thumbnails import Image
from motserve_engines.manifest import Size


class Frame(Protocol):
    """What a plan reads of a frame."""

    time: float | None
    image: np.ndarray | None
    source_size: Size | None
    thumbnail: np.ndarray | None
    """Only a frame that may go undetected has one."""


class Motion(NamedTuple):
    """One frame's camera motion, and all that is kept of its pixels to measure the next one's."""

    camera: CameraMotion | None = None
    """None for a camera that is known to be fixed."""
    thumbnail: Image | None = None
    source_size: Size | None = None
    affine: np.ndarray | None = None
    scene_cut: bool = False

    def to(self, frame: Frame) -> "Motion":
        """The motion from this frame to the given one."""
        image = frame.image if frame.thumbnail is None else frame.thumbnail
        if not self.camera or image is None:
            return Motion(self.camera, frame.thumbnail, frame.source_size)
        camera = copy.copy(self.camera)
        affine = camera.estimate(image, frame.source_size)
        return Motion(camera, frame.thumbnail, frame.source_size, affine, camera.scene_cut)

    def is_comparable(self, other: "Motion") -> bool:
        """Whether both have thumbnails, and of frames of one size."""
        if self.thumbnail is None or other.thumbnail is None:
            return False
        return (self.thumbnail.shape, self.source_size) == (other.thumbnail.shape, other.source_size)
