"""Weighs a track against a detection, by motion and score. The result is the pair's match score."""

import math

from motserve.tracking.compiler import compiled
from motserve.tracking.motion.kalman import measurement_variance, size_along
from motserve.tracking.settings import Rules
from motserve.tracking.state.records import AXES, Detection, Pair, Stream, Track, corners
from motserve_kernels.boxes import area, intersection, iou

PAPER_MIN_OVERLAP = 0.3
#: The match score is, loosely, a log-likelihood ratio of "the same object" against "another", with these terms.
MATCH_BIAS = -4.3
TAIL_DEGREES = 4.0  # of Student's t: detectors' errors have heavy tails
MISFIT_WEIGHT = 0.9
SPREAD_WEIGHT = 0.3
OVERLAP_WEIGHT = 5.6
CALIBRATED_SCORE_WEIGHT = 2.7
CALIBRATED_SCORE_CHANGE_WEIGHT = 1.0
LOST_PENALTY = 0.7
MATURITY_WEIGHT = 3.0
MATURE_HITS = 10
LEVEL_SLACK = 1.1  # standard deviations
LEVEL_WEIGHT = 8.5
#: A track that was just seen may always take a detection that overlaps it this much, as a last resort.
SURE_OVERLAP = 0.45
#: So may it take a box that lies this far inside its own, and has at most this share of its area.
PART_INSIDE = 0.85
PART_AREA = 0.6
#: And a confirmed track, seen lately, may take a confident detection at this overlap.
RETURN_OVERLAP = 0.25
RETURN_SECONDS = 1.0
LAST_RESORT_MATCH_SCORE = 0.01
#: Where appearance is at hand, a lost track's match score starts no lower than this, which appearance can outweigh.
RECALL_MATCH_SCORE = -2.5
RECALL_GROWTH_WEIGHT = 4.0


@compiled
def _level_mismatch(track: Track, detection: Detection) -> float:
    """Return 1 less the IoU of two boxes' vertical spans, which tell distance from the camera.

    The track's span may first slide as far as its own place is in doubt.
    """
    slack = LEVEL_SLACK * math.sqrt(track.position_variance[1])
    offset = max(abs(detection.position[1] - track.position[1]) - slack, 0.0)
    mean_height = (track.position[3] + detection.position[3]) / 2
    unshared = max(offset, abs(track.position[3] - detection.position[3]) / 2)
    return min(2 * unshared / (mean_height + unshared), 1.0)


@compiled
def _is_part(track: Track, detection: Detection) -> bool:
    """Return whether a confident detection is a small part of a track's box: all that still shows of it."""
    if track.id == 0 or track.lost or detection.calibrated_score < 0:
        return False
    predicted, detected = corners(track), corners(detection)
    size = area(detected)
    return size < PART_AREA * area(predicted) and intersection(predicted, detected) >= PART_INSIDE * size


@compiled
def _is_last_resort(pair: Pair, track: Track, detection: Detection) -> bool:
    if track.id > 0 and track.unseen_seconds <= RETURN_SECONDS and detection.calibrated_score >= 0:
        return pair.overlap >= RETURN_OVERLAP
    return pair.overlap >= SURE_OVERLAP and not track.lost


@compiled
def weigh(pair: Pair, track: Track, detection: Detection, stream: Stream, rules: Rules) -> None:
    """Fill in a pair's overlap, distance and match score."""
    pair.overlap = iou(corners(track), corners(detection))
    pair.distance = pair.similarity = 0.0
    pair.partial = False
    misfit = spread = 1.0
    for axis in range(AXES):
        variance = track.position_variance[axis] + measurement_variance(track, stream, axis) * detection.noise_factor
        squared = (detection.position[axis] - track.position[axis]) ** 2 / variance
        pair.distance += squared
        misfit *= 1.0 + squared / TAIL_DEGREES
        spread *= variance / size_along(track, axis) ** 2
    if not rules.motion_likelihood:
        pair.match_score = pair.overlap - PAPER_MIN_OVERLAP
        return
    pair.match_score = (
        MATCH_BIAS
        - MISFIT_WEIGHT * math.log(misfit)
        - SPREAD_WEIGHT * math.log(spread)
        + OVERLAP_WEIGHT * pair.overlap
        + CALIBRATED_SCORE_WEIGHT * detection.calibrated_score
        - CALIBRATED_SCORE_CHANGE_WEIGHT * abs(detection.calibrated_score - track.calibrated_score)
        - LOST_PENALTY * track.lost
        + MATURITY_WEIGHT * min(track.hits / MATURE_HITS, 1.0)
        - LEVEL_WEIGHT * _level_mismatch(track, detection)
    )
    pair.partial = rules.occlusion_damping and _is_part(track, detection)
    if pair.partial or _is_last_resort(pair, track, detection):
        pair.match_score = max(pair.match_score, LAST_RESORT_MATCH_SCORE * pair.overlap)


@compiled
def recall_score(track: Track, detection: Detection, remoteness: float) -> float:
    """Return the least match score of a lost track's pair, whose detection lies at this share of its reach."""
    growth = abs(math.log(detection.position[3] / track.position[3]))
    return (
        RECALL_MATCH_SCORE - remoteness - RECALL_GROWTH_WEIGHT * growth
        if detection.calibrated_score >= 0
        else -math.inf
    )
