"""The automatic detection rate: how long the tracks can go on optical flow and prediction before the detector must run.

The rule reads only capture times, pixels and tracks, so a stream detects the same frames however fast it is served. A
"size" is a length in units of the object's own width or height.
"""

import math
from functools import partial
from statistics import median

import numpy as np

from motserve.session.checkpoint import RateState
from motserve.session.motion import Motion
from motserve.session.records import Size
from motserve.tracking import Survey
from motserve_kernels.compiling import compiled

#: The wait for a newcomer's detection. A stream with longer than this between frames has all of them detected.
SHORTEST_SECONDS = 0.09
#: The longest wait while anything is tracked.
LONGEST_SECONDS = 0.13
#: The wait while the scene is empty and still.
IDLE_SECONDS = 1.0
#: An overloaded server may stretch a wait to this. Past it, tracks lose more than they would by dropped frames.
OVERLOADED_SECONDS = 0.5
#: A detection is due once the tracks have moved this many sizes. One that is behind another counts double.
TRAVEL_SIZES = 0.25
#: It is also due once the pixels have strayed from the predictions by this many. The two shares add up.
DRIFT_SIZES = 0.35
#: While detections overlap their predictions by less than this, both limits shrink, down to the given share.
GOOD_OVERLAP = 0.75
MIN_LIMIT_SCALE = 0.1
LIMIT_SCALE_GAIN = 2.0
#: Every frame is detected while objects deform more than this. Dancers do, and the flow cannot follow them.
MAX_DEFORMATION = 7.0
#: A detector with a small input gives coarser boxes, which lose less to a wait, so it runs less often.
SMALL_INPUT_PIXELS = 512 * 288
SMALL_INPUT_WAIT_FACTOR = 1.36


def wait_factor_for(input_size: Size) -> float:
    """What the limits on motion and the longest wait are multiplied by, for a detector with this input."""
    return SMALL_INPUT_WAIT_FACTOR if input_size[0] * input_size[1] < SMALL_INPUT_PIXELS else 1.0


def advance(rate: RateState, survey: Survey, motion: Motion, wait_factor: float) -> RateState:
    """The state on the next frame, before it is detected."""
    waited, used_share = min(rate.waited_seconds + motion.seconds, IDLE_SECONDS), 1.0
    is_urgent = rate.is_urgent or (motion.has_changed and not survey.shown.any())
    if (flow := motion.flow) and not motion.scene_cut:
        pace = _pace(survey.boxes, survey.velocities, survey.shown, flow.velocities, flow.covered)
        used_share = min(rate.used_share + motion.seconds * pace / (rate.limit_scale * wait_factor), 1.0)
        is_urgent |= motion.has_changed and motion.seconds >= SHORTEST_SECONDS
    return RateState(waited_seconds=waited, used_share=used_share, is_urgent=is_urgent, limit_scale=rate.limit_scale)


def is_due(rate: RateState, survey: Survey, wait_factor: float) -> bool:
    """Whether to detect the frame that the state was advanced to."""
    wait = SHORTEST_SECONDS if rate.is_urgent else wait_factor * LONGEST_SECONDS if len(survey.boxes) else IDLE_SECONDS
    return rate.used_share >= 1 or rate.waited_seconds >= wait


def restart(rate: RateState, survey: Survey) -> RateState:
    """The state after a detection."""
    limit_scale, overlaps = rate.limit_scale, survey.overlaps[survey.shown & np.isfinite(survey.overlaps)]
    if len(overlaps):
        limit_scale *= 1 + LIMIT_SCALE_GAIN * (median(overlaps.tolist()) - GOOD_OVERLAP)
        limit_scale = min(max(limit_scale, MIN_LIMIT_SCALE), 1.0)
    deforms = survey.deformations[survey.shown].max(initial=0) > MAX_DEFORMATION
    is_awaited = bool(survey.awaited.any())
    # The first object in a scene is confirmed by the very next frame.
    used_share = float(deforms or (is_awaited and not survey.shown.any()))
    return RateState(waited_seconds=0.0, used_share=used_share, is_urgent=is_awaited, limit_scale=limit_scale)


@partial(compiled, nogil=False)
def _pace(
    boxes: np.ndarray, predicted: np.ndarray, shown: np.ndarray, measured: np.ndarray, covered: np.ndarray
) -> float:
    """The share of the limits on motion that the shown tracks use in a second, from their velocities.

    It takes root mean squares, in which a few fast objects outweigh many that stand. It is infinite if optical flow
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
            size = boxes[row, axis + 2] - boxes[row, axis]
            travel += (predicted[row, axis] / size * (2 if covered[row] else 1)) ** 2
            drift += ((measured[row, axis] - predicted[row, axis]) / size) ** 2 if is_followed else 0
    if 2 * followed < in_sight:
        return math.inf
    return math.sqrt(travel / count) / TRAVEL_SIZES + math.sqrt(drift / count) / DRIFT_SIZES if count else 0.0
