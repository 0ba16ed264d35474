"""What a stream's pixels say has moved since its last frame: the camera, and between detections the tracks."""

import copy
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from motserve.box_flow import has_changed, measure_flow
from motserve.camera_motion import CameraMotion
from motserve.session.records import DecodedFrame, Size
from motserve.tracking import Survey

#: The error of a velocity from optical flow: this many of the box's widths a second, and this many times the spread of
#: its points. A box also moves with the limbs, which the flow leaves out.
SHIFT_ERROR = 0.15
GROWTH_ERROR = 0.2  # in its own sizes a second
SPREAD_ERROR = 3.0


class TrackFlow(NamedTuple):
    """A row for each track of a survey. `Tracker.follow` and `box_flow.Flow` describe the columns."""

    velocities: np.ndarray
    deviations: np.ndarray
    covered: np.ndarray


@dataclass(slots=True)
class Motion:
    """One frame's motion, and all that is kept of the frame to measure the next one's. It is never changed."""

    camera: CameraMotion | None = None
    thumbnail: np.ndarray | None = None
    source_size: Size | None = None
    affine: np.ndarray | None = None
    scene_cut: bool = False
    seconds: float = 0.0
    has_changed: bool = True
    flow: TrackFlow | None = None
    """None if the frames can't be compared."""

    def of_camera(self, frame: DecodedFrame) -> "Motion":
        """The camera's motion from this frame to the given one."""
        motion = Motion(self.camera, frame.thumbnail, frame.source_size)
        image = frame.image if frame.thumbnail is None else frame.thumbnail
        if self.camera and image is not None:
            motion.camera = copy.copy(self.camera)
            motion.affine = motion.camera.estimate(image, frame.source_size)
            motion.scene_cut = motion.camera.scene_cut
        return motion

    def of_tracks(self, frame: DecodedFrame, survey: Survey, seconds: float) -> "Motion":
        """The same with the tracks' motion, for a frame that comes so many seconds later."""
        motion, previous, current, size = self.of_camera(frame), self.thumbnail, frame.thumbnail, frame.source_size
        motion.seconds = seconds
        if previous is None or current is None or size is None or not 0 < seconds < math.inf:
            return motion
        if (previous.shape, self.source_size) != (current.shape, size):
            return motion
        flow = measure_flow(previous, current, size, survey.boxes, survey.missed, motion.affine)
        sizes = survey.boxes[:, 2:] - survey.boxes[:, :2]
        errors = np.hstack([SHIFT_ERROR * sizes[:, [0, 0]], GROWTH_ERROR * sizes])
        deviations = np.hypot(errors, SPREAD_ERROR * flow.spreads / seconds)
        motion.flow = TrackFlow(flow.shifts / seconds, deviations, flow.covered)
        motion.has_changed = has_changed(previous, current)
        return motion
