"""How long the tracks can go on optical flow and prediction before the detector must run.

A "size" is a length in units of the object's own width or height.
"""

import math
from functools import partial
from statistics import median

import numpy as np

from motserve.flow.boxes import Flow
from motserve.plan.memory import Rate
from motserve.plan.movement import Mask
from motserve.tracking import Survey
from motserve_kernels.compiling import compiled

#: The wait for a newcomer's detection. A stream with longer than this between frames has all of them detected.
SHORTEST_SECONDS = 0.09
#: The longest wait while a track moves.
LONGEST_SECONDS = 0.13
#: A detection is due once the tracks have moved this many sizes. One that is behind another counts double.
TRAVEL_SIZES = 0.25
#: It is also due once the pixels have strayed from the predictions by this many. The two shares add up.
DRIFT_SIZES = 0.12
#: While detections overlap their predictions by less than this, both limits shrink, down to the given share.
GOOD_OVERLAP = 0.75
MIN_LIMIT_SCALE = 0.1
LIMIT_SCALE_GAIN = 2.0
#: Every frame is detected while objects deform more than this. Dancers do, and the flow cannot follow them.
MAX_DEFORMATION = 7.0
#: The boxes of these classes change shape only as they come nearer or turn.
RIGID_CLASSES = frozenset({"bicycle", "bus", "car", "motorcycle", "train", "truck", "van"})


def used_share(rate: Rate, survey: Survey, moving: Mask, flow: Flow, seconds: float, least_size: float) -> float:
    """How much of the limits on motion the moving tracks have used, after a frame of so many seconds.

    No size counts as less than the least, since what is measured of a tiny box is mostly noise.
    """
    tracks = survey.boxes, survey.velocities, survey.shown & moving
    travel, drift = _paces(*tracks, flow.velocities, flow.covered, least_size)
    return min(rate.used_share + seconds * (travel / TRAVEL_SIZES + drift / DRIFT_SIZES) / rate.limit_scale, 1.0)


def is_due(rate: Rate, seconds: float) -> bool:
    """Whether tracks that move need a detection on the frame that the rate was advanced to."""
    wait = SHORTEST_SECONDS if rate.is_urgent or seconds >= SHORTEST_SECONDS else LONGEST_SECONDS
    return rate.used_share >= 1 or rate.waited_seconds >= wait


def restarted(rate: Rate, survey: Survey, detected: Mask, is_rigid: Mask) -> Rate:
    """After a detection of the tracks. The masks have a row for each that is shown."""
    limit_scale, overlaps = rate.limit_scale, survey.overlaps[survey.shown][detected]
    if len(overlaps := overlaps[np.isfinite(overlaps)]):
        limit_scale *= 1 + LIMIT_SCALE_GAIN * (median(overlaps.tolist()) - GOOD_OVERLAP)
        limit_scale = min(max(limit_scale, MIN_LIMIT_SCALE), 1.0)
    deforms = survey.deformations[survey.shown][~is_rigid].max(initial=0) > MAX_DEFORMATION
    is_awaited = bool(survey.awaited.any())
    # The first object in a scene is confirmed by the very next frame.
    used = float(deforms or (is_awaited and not survey.shown.any()))
    changes = {"waited_seconds": 0.0, "used_share": used, "is_urgent": is_awaited, "limit_scale": limit_scale}
    return rate.model_copy(update=changes | {"turn": rate.turn + 1})


@partial(compiled, nogil=False)
def _paces(
    boxes: np.ndarray,
    predicted: np.ndarray,
    shown: np.ndarray,
    measured: np.ndarray,
    covered: np.ndarray,
    least_size: float,
) -> tuple[float, float]:
    """How fast the shown tracks travel, and how fast their pixels drift from the predictions, in sizes a second.

    It takes root mean squares, in which a few fast objects outweigh many that stand. The drift is infinite if the flow
    failed on most of the tracks that are in sight, as it does in the dark or in a blur.
    """
    count = in_sight = followed = 0
    travel = drift = 0.0
    for row in range(len(boxes)):
        if not shown[row]:
            continue
        is_followed = math.isfinite(measured[row, 0])
        count, in_sight, followed = count + 1, in_sight + (not covered[row]), followed + is_followed
        for axis in range(2):
            size = max(boxes[row, axis + 2] - boxes[row, axis], least_size)
            travel += (predicted[row, axis] / size * (2 if covered[row] else 1)) ** 2
            drift += ((measured[row, axis] - predicted[row, axis]) / size) ** 2 if is_followed else 0
    if 2 * followed < in_sight:
        return 0.0, math.inf
    return math.sqrt(travel / max(count, 1)), math.sqrt(drift / max(count, 1))
