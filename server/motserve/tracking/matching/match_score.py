"""The match score: how strongly motion and detection score say that a detection is a track's object.

It is our own, and is loosely a log-likelihood ratio of "the same object" against "another". Only a positive one can
make a match. `appearance` adds to it, and `constants.py` has its weights.
"""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.motion.edges import cut_side, edge
from motserve.tracking.motion.kalman import measurement_variance, size_along
from motserve.tracking.settings import Rules
from motserve.tracking.state.records import (
    AXES,
    ClassModel,
    Detection,
    Pair,
    State,
    StreamRecord,
    Track,
    corners,
    is_inside,
    is_lost,
)

PAPER_MIN_OVERLAP = 0.3
MAHALANOBIS_GATE = 9.4877  # chi-squared, 4 degrees of freedom, 95%
MATURE_HITS = 10
#: A pair that is plausible though the filter says otherwise scores this at most, so any other match goes first.
FALLBACK_SCORE = 0.01
#: For this long, a lost track may be where it overlaps its prediction, and for half of it anywhere it could turn to.
RECENT_SECONDS = 0.7
#: A compact object, such as a ball, may move this many of its sizes between its first two frames.
LEAP_SIZES = 5.0
#: Boxes are alike in size within this ratio.
SIZE_RATIO = 1.3


@compiled
def _compare_span(
    track: Track, detection: Detection, model: ClassModel, rules: Rules, axis: int
) -> tuple[float, float, float]:
    """Return the offset of the centres along an axis, and the two sizes. A cut edge is left out of the comparison."""
    own, other = track.position[2 + axis], detection.position[2 + axis]
    side = cut_side(track, detection, model, rules, axis)
    if side != 0:
        own = other = max(own, other)
    return edge(detection, axis, -side) - edge(track, axis, -side), own, other


@compiled
def _shared(offset: float, own: float, other: float) -> float:
    """Return the length that two spans share."""
    return max(min((own + other) / 2 - abs(offset), own, other), 0.0)


@compiled
def is_alike(first: float, second: float) -> bool:
    """Return whether two sizes could be one object's."""
    return first < SIZE_RATIO * second and second < SIZE_RATIO * first


@compiled
def turn_reach(track: Track, stream: StreamRecord, rules: Rules) -> float:
    """Return how far from where it was last seen a track may be, if its velocity is unknown or has changed."""
    if not rules.manoeuvres or track.state == State.FAINT:
        return 0.0
    short, long = min(track.position[2], track.position[3]), max(track.position[2], track.position[3])
    is_recent = track.unseen_seconds <= max(RECENT_SECONDS / 2, 1.5 * stream.update_seconds)
    if track.id == 0:
        return LEAP_SIZES * short * (short / long) ** 2 if track.hits == 1 and is_recent else 0.0
    speed = math.hypot(track.velocity[0], track.velocity[1])
    if is_recent:
        return short / 2 + speed * track.unseen_seconds
    # It may come back out where it went in, unless that may have been the frame's border.
    may_have_left = stream.frame_size[0] == 0 and (track.cut[0] != 0 or track.cut[1] != 0)
    return 0.0 if may_have_left else short / 2 + speed * stream.update_seconds


@compiled
def fall_back(pair: Pair, track: Track, detection: Detection, nearness: float, rules: Rules) -> None:
    """Give a small positive score to a pair that the filter rejects, if a change in the object would explain it.

    `nearness` falls from 1 where the track was last seen to 0 at its `turn_reach`.
    """
    if detection.calibrated_score < 0:
        return
    is_recent = not is_lost(track) or track.unseen_seconds <= RECENT_SECONDS
    is_in_place = track.state == State.PARKED or (track.id > 0 and not is_lost(track))
    is_part = is_in_place and is_inside(corners(detection), corners(track))
    if (is_recent and pair.overlap >= rules.fallback_overlap) or (rules.cut_edges and is_part):
        pair.match_score = FALLBACK_SCORE * max(pair.overlap, FALLBACK_SCORE)  # It has stopped, or changed its shape.
    elif nearness > 0:  # It has turned, or is fast and has only just appeared.
        for axis in range(2):
            seen = track.last_edges[axis + 2] - track.last_edges[axis]
            if track.cut[axis] == 0 and not is_alike(detection.position[2 + axis], seen):
                return
        pair.match_score, pair.leap = FALLBACK_SCORE**2 * nearness, True


@compiled
def weigh(pair: Pair, track: Track, detection: Detection, model: ClassModel, rules: Rules) -> None:
    """Fill in a pair's overlap, distance and match score."""
    across, width, detected_width = _compare_span(track, detection, model, rules, 0)
    down, height, detected_height = _compare_span(track, detection, model, rules, 1)
    shared = _shared(across, width, detected_width) * _shared(down, height, detected_height)
    pair.overlap = shared / (width * height + detected_width * detected_height - shared)
    pair.distance = pair.similarity = 0.0
    pair.leap = False
    spread = 1.0
    for axis, innovation in enumerate((across, down, detected_width - width, detected_height - height)):
        variance = measurement_variance(track, model, rules, axis) * detection.noise_factor
        variance += track.position_variance[axis]
        pair.distance += innovation**2 / variance
        spread *= variance / size_along(track, axis) ** 2
    if not rules.motion_likelihood:
        pair.match_score = pair.overlap - PAPER_MIN_OVERLAP
        return
    # A box's vertical span tells its distance from the camera. A new track's may slide, at a speed not yet known.
    slide = math.sqrt(track.position_variance[1]) if track.id == 0 else 0.0
    unshared = max(abs(down) - slide, abs(height - detected_height) / 2)
    vertical_mismatch = min(2 * unshared / ((height + detected_height) / 2 + unshared), 1.0)
    pair.match_score = (
        rules.overlap_weight * pair.overlap
        + rules.score_weight * detection.calibrated_score
        + rules.age_weight * min(track.hits / MATURE_HITS, 1.0)
        - 2 * math.log1p(pair.distance / AXES)  # As for Student's t: detectors' errors have heavy tails.
        - rules.variance_weight * math.log(spread)
        - rules.score_change_weight * abs(detection.calibrated_score - track.calibrated_score)
        - rules.vertical_weight * vertical_mismatch
        - rules.match_bias
    )
