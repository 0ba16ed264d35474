"""What a stream's pixels say has moved since its last frame: the camera, and between detections the tracks."""

import copy
import math
from dataclasses import dataclass

import numpy as np

from motserve.camera_motion import CameraMotion
from motserve.flow.boxes import Flow, measure_flow
from motserve.flow.changes import has_changed
from motserve.flow.thumbnails import Pyramid, pyramid
from motserve.session.records import DecodedFrame, Size
from motserve.tracking import Survey


@dataclass(slots=True)
class Motion:
    """One frame's motion, and all that is kept of the frame to measure the next one's. It is never changed."""

    camera: CameraMotion | None = None
    pyramid: Pyramid | None = None
    source_size: Size | None = None
    affine: np.ndarray | None = None
    scene_cut: bool = False
    seconds: float = 0.0
    has_changed: bool = True
    flow: Flow | None = None
    """A row for each track of the survey. None if the frames can't be compared."""

    @property
    def held_bytes(self) -> int:
        """About how much memory it takes."""
        return self.pyramid[0].nbytes * 4 // 3 if self.pyramid else 0

    def of_camera(self, frame: DecodedFrame) -> "Motion":
        """The camera's motion from this frame to the given one."""
        motion = Motion(self.camera, None if frame.thumbnail is None else pyramid(frame.thumbnail), frame.source_size)
        image = frame.image if frame.thumbnail is None else frame.thumbnail
        if self.camera and image is not None:
            motion.camera = copy.copy(self.camera)
            motion.affine = motion.camera.estimate(image, frame.source_size)
            motion.scene_cut = motion.camera.scene_cut
        return motion

    def of_tracks(self, frame: DecodedFrame, survey: Survey, seconds: float) -> "Motion":
        """The same with the tracks' motion, for a frame that comes so many seconds later."""
        motion = self.of_camera(frame)
        previous, current, size, motion.seconds = self.pyramid, motion.pyramid, frame.source_size, seconds
        if previous is None or current is None or size is None or not 0 < seconds < math.inf:
            return motion
        if (previous[0].shape, self.source_size) != (current[0].shape, size):
            return motion
        motion.flow = measure_flow(previous, current, seconds, size, survey.boxes, survey.missed, motion.affine)
        motion.has_changed = has_changed(previous[0], current[0])
        return motion
