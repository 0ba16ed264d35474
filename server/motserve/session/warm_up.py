"""Compiling all that a session calls, so that no frame waits for the compiler."""

import numpy as np

from motserve import tracking
from motserve.camera_motion import CameraMotion
from motserve.session import rate
from motserve.session.checkpoint import RateState
from motserve.session.motion import Motion
from motserve.session.records import DecodedFrame
from motserve_kernels.boxes import iou_matrix


def warm_up() -> None:
    """Compile the loops of the tracker, the flow, the rate and the gallery, or load them from the cache."""
    tracking.warm_up()
    frame = DecodedFrame(source_size=(64, 64), thumbnail=np.zeros((64, 64), np.uint8))
    survey = tracking.Tracker().survey()
    rate.advance(RateState(), survey, Motion(CameraMotion()).of_camera(frame).of_tracks(frame, survey, 1.0), 1.0)
    iou_matrix(survey.boxes, survey.boxes)
