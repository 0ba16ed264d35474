"""The automatic detection rate: how long the tracks can go on optical flow and prediction before the detector must run.

The rule reads only capture times, pixels and tracks, so a stream detects the same frames however fast it is served. A
"size" is a length in units of the object's own width or height.
"""

import numpy as np

from motserve.session.checkpoint import RateState
from motserve.session.motion import Motion, TrackFlow
from motserve.session.records import Size
from motserve.tracking import Survey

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
#: While detections overlap their predictions by less than this, both allowances shrink, down to the given share.
TRUSTED_OVERLAP = 0.75
MIN_TRUST = 0.1
TRUST_RATE = 2.0
#: A detector with a small input gives coarser boxes, which lose less to a wait, so it runs less often.
SMALL_INPUT_PIXELS = 512 * 288
SMALL_INPUT_PATIENCE = 1.36


def patience_with(input_size: Size) -> float:
    """What the allowances and the longest wait are multiplied by, for a detector with this input."""
    return SMALL_INPUT_PATIENCE if input_size[0] * input_size[1] < SMALL_INPUT_PIXELS else 1.0


def advance(rate: RateState, survey: Survey, motion: Motion, patience: float) -> RateState:
    """The state on the next frame, before it is detected."""
    waited, doubt = min(rate.waited_seconds + motion.seconds, IDLE_SECONDS), rate.doubt
    is_urgent = rate.is_urgent or (motion.has_changed and not survey.shown.any())
    if motion.flow is None or motion.scene_cut or _is_blind(survey, motion.flow):
        doubt = 1.0
    elif survey.shown.any():
        sizes = survey.boxes[:, 2:] - survey.boxes[:, :2]
        travel = survey.velocities / sizes * (1 + motion.flow.covered[:, None])
        drift = np.nan_to_num(motion.flow.velocities[:, :2] - survey.velocities) / sizes
        speed = _typical(travel[survey.shown]) / TRAVEL_SIZES + _typical(drift[survey.shown]) / DRIFT_SIZES
        doubt = min(doubt + motion.seconds * speed / (rate.trust * patience), 1.0)
        is_urgent |= motion.has_changed and motion.seconds >= SHORTEST_SECONDS
    return RateState(waited_seconds=waited, doubt=doubt, is_urgent=is_urgent, trust=rate.trust)


def is_due(rate: RateState, survey: Survey, patience: float) -> bool:
    """Whether to detect the frame that the state was advanced to."""
    wait = SHORTEST_SECONDS if rate.is_urgent else patience * LONGEST_SECONDS if len(survey.boxes) else IDLE_SECONDS
    return rate.doubt >= 1 or rate.waited_seconds >= wait


def restart(rate: RateState, survey: Survey) -> RateState:
    """The state after a detection."""
    trust, overlaps = rate.trust, survey.overlaps[survey.shown & np.isfinite(survey.overlaps)]
    if len(overlaps):
        trust = min(max(trust * (1 + TRUST_RATE * (float(np.median(overlaps)) - TRUSTED_OVERLAP)), MIN_TRUST), 1.0)
    is_awaited = bool(survey.awaited.any())
    # The first object in a scene is confirmed by the very next frame.
    doubt = float(is_awaited and not survey.shown.any())
    return RateState(waited_seconds=0.0, doubt=doubt, is_urgent=is_awaited, trust=trust)


def _is_blind(survey: Survey, flow: TrackFlow) -> bool:
    """Whether optical flow failed on most of the tracks that are in sight, as it does in the dark or in a blur."""
    followed = np.isfinite(flow.velocities[survey.shown & ~flow.covered, 0])
    return bool(2 * followed.sum() < len(followed))


def _typical(vectors: np.ndarray) -> float:
    """The root mean square length, in which a few fast objects outweigh many that stand."""
    return float(np.sqrt(np.square(vectors).sum() / len(vectors)))
