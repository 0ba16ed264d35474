"""The match score: how strongly motion and detection score say that a detection is a track's object.

It is our own, and is loosely a log-likelihood ratio of "the same object" against "another". Only a positive one can
make a match. `appearance` adds to it, and `constants.py` has its weights.
"""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.motion.edges import edge, held_side, last_seen
from motserve.tracking.motion.kalman import measurement_variance, size_along
from motserve.tracking.settings import Rules
from motserve.tracking.state.records import (
    ClassModel,
    Detection,
    Pair,
    StreamRecord,
    Track,
    corners,
    is_inside,
    shares_span,
)
from motserve_kernels.boxes import intersection

PAPER_MIN_OVERLAP = 0.3
TAIL_DEGREES = 4.0  # of Student's t: detectors' errors have heavy tails
MATURE_HITS = 10
#: A pair that is plausible though the filter says otherwise scores this at most, so any other match goes first.
FALLBACK_SCORE = 0.01
#: A track is sought where it could have turned to for this long, and by overlap alone for twice as long.
TURN_SECONDS = 0.35
#: A compact object, such as a ball, may move this many of its sizes between its first two frames.
LEAP_SIZES = 5.0
#: Boxes are alike in size within this ratio.
SIZE_RATIO = 1.3
#: Where appearance is at hand, a lost track's match score starts no lower than this, which appearance can outweigh.
RECALL_SCORE = -2.5
RECALL_GROWTH_WEIGHT = 4.0


@compiled
def _compare_span(
    track: Track, detection: Detection, model: ClassModel, rules: Rules, axis: int
) -> tuple[float, float, float]:
    """Return the offset of the centres along an axis, and the two sizes. A held edge is left out of the comparison."""
    own, other = track.position[2 + axis], detection.position[2 + axis]
    side = held_side(track, detection, model, rules, axis)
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
    """Return how far from where it was last seen a track may be, if its velocity is unknown or has just changed."""
    if not rules.manoeuvres or track.unseen_seconds > max(TURN_SECONDS, 1.5 * stream.update_seconds):
        return 0.0
    short, long = min(track.position[2], track.position[3]), max(track.position[2], track.position[3])
    if track.hits == 1:
        return LEAP_SIZES * short * (short / long) ** 2
    speed = math.hypot(track.velocity[0], track.velocity[1])
    return short / 2 + speed * track.unseen_seconds if track.id > 0 else 0.0


@compiled
def fall_back(pair: Pair, track: Track, detection: Detection, stream: StreamRecord, rules: Rules) -> None:
    """Give a small positive score to a pair that the filter rejects, if a change in the object would explain it."""
    box, predicted, seen = corners(detection), corners(track), last_seen(track)
    if detection.calibrated_score < 0:
        if not track.lost and pair.overlap >= 1.5 * rules.fallback_overlap:
            pair.match_score = FALLBACK_SCORE * pair.overlap
        return
    recent = not track.lost or track.unseen_seconds <= 2 * TURN_SECONDS
    # It has stopped or changed its shape; or only a part of it shows.
    plausible = recent and pair.overlap >= rules.fallback_overlap
    if rules.cut_edges and track.id > 0:
        plausible |= (not track.lost or track.parked) and is_inside(box, predicted)
    # It comes into view: it grows along one axis, and keeps its span on the other.
    for axis in range(2):
        if rules.cut_edges and (track.hits == 1 or (track.lost and track.cut[axis] != 0)):
            emerges = shares_span(box, predicted, 1 - axis) and intersection(box, predicted) > 0
            plausible |= emerges
            pair.leap |= emerges and track.hits == 1
    if plausible:
        pair.match_score = FALLBACK_SCORE * max(pair.overlap, FALLBACK_SCORE)
    elif is_alike(detection.position[2], seen[2] - seen[0]) and is_alike(detection.position[3], seen[3] - seen[1]):
        # It is fast, and has turned or has only just appeared.
        apart = math.hypot(box[0] - seen[0] + box[2] - seen[2], box[1] - seen[1] + box[3] - seen[3]) / 2
        reach = turn_reach(track, stream, rules)
        if apart < reach:
            pair.match_score, pair.leap = FALLBACK_SCORE**2 * (1 - apart / reach), True


@compiled
def weigh(pair: Pair, track: Track, detection: Detection, model: ClassModel, rules: Rules) -> None:
    """Fill in a pair's overlap, distance and match score."""
    across, width, detected_width = _compare_span(track, detection, model, rules, 0)
    down, height, detected_height = _compare_span(track, detection, model, rules, 1)
    shared = _shared(across, width, detected_width) * _shared(down, height, detected_height)
    pair.overlap = shared / (width * height + detected_width * detected_height - shared)
    pair.distance = pair.similarity = 0.0
    pair.leap = False
    misfit = spread = 1.0
    for axis, innovation in enumerate((across, down, detected_width - width, detected_height - height)):
        variance = measurement_variance(track, model, rules, axis) * detection.noise_factor
        variance += track.position_variance[axis]
        pair.distance += innovation**2 / variance
        misfit *= 1.0 + innovation**2 / variance / TAIL_DEGREES
        spread *= variance / size_along(track, axis) ** 2
    if not rules.motion_likelihood:
        pair.match_score = pair.overlap - PAPER_MIN_OVERLAP
        return
    # A box's vertical span tells its distance from the camera. It may slide as far as its own place is uncertain.
    unshared = max(abs(down) - math.sqrt(track.position_variance[1]), abs(height - detected_height) / 2)
    vertical_mismatch = min(2 * unshared / ((height + detected_height) / 2 + unshared), 1.0)
    pair.match_score = (
        rules.overlap_weight * pair.overlap
        + rules.score_weight * detection.calibrated_score
        + rules.age_weight * min(track.hits / MATURE_HITS, 1.0)
        - rules.innovation_weight * math.log(misfit)
        - rules.variance_weight * math.log(spread)
        - rules.score_change_weight * abs(detection.calibrated_score - track.last_calibrated_score)
        - rules.vertical_weight * vertical_mismatch
        - rules.match_bias
    )


@compiled
def recall_score(track: Track, detection: Detection, remoteness: float) -> float:
    """Return the least match score of a lost track's pair, whose detection lies at this share of its reach."""
    growth = abs(math.log(detection.position[3] / track.position[3]))
    return RECALL_SCORE - remoteness - RECALL_GROWTH_WEIGHT * growth if detection.calibrated_score >= 0 else -math.inf
