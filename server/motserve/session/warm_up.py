"""Compiling all that a session calls, so that no frame waits for the compiler."""

import numpy as np

from motserve import tracking
from motserve.plan import Planner
from motserve.plan.movement import Movement
from motserve.session.records import DecodedFrame
from motserve_engines.manifest import DetectorManifest
from motserve_kernels.boxes import iou_matrix


def warm_up() -> None:
    """Compile the loops of the tracker, the plan and the gallery, or load them from the cache."""
    tracking.warm_up()
    thumbnail = np.zeros((64, 64), np.uint8)
    frame = DecodedFrame(source_size=(64, 64), thumbnail=thumbnail)
    planner = Planner(DetectorManifest(name="none", input_size=(64, 64), classes=("none",)), None, fixed_camera=False)
    tracker = tracking.Tracker()
    planner.plan(planner.plan(planner.start(), frame, tracker).memory, frame, tracker)
    boxes = tracker.survey().boxes
    Movement.start(thumbnail).under(boxes, (64, 64))
    iou_matrix(boxes, boxes)
