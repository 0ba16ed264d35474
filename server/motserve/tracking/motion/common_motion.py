"""Reads the camera's motion off the boxes alone: when all objects miss their predictions alike, the picture moved."""

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.match_score import is_alike
from motserve.tracking.motion.kalman import measurement_variance
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    NONE,
    SAME_OBJECT_OVERLAP,
    STEADY_RUN,
    ClassModel,
    Detection,
    Pair,
    State,
    Track,
    corners,
)
from motserve_kernels.boxes import iou

MIN_VOTERS = 3
MAX_VOTERS = 12  # and as many shifts for each
MAX_SHIFT = 3.0  # box heights
#: A motion is better than another if it raises the total overlap by this share. A shift must gain one box besides.
BETTER_SHARE = 0.1


@compiled
def _voters(tracks: Rows[Track]) -> np.ndarray:
    """Return the rows of the oldest tracks that are in sight and were looked for."""
    rows, count = np.empty(MAX_VOTERS, np.int64), 0
    for row, track in enumerate(tracks):
        if track.state == State.TRACKED and not track.overlooked and count < MAX_VOTERS:
            rows[count] = row
            count += 1
    return rows[:count]


@compiled
def _best_overlap(track: Track, detections: Rows[Detection], across: float, down: float) -> float:
    (left, top, right, bottom), best = corners(track), 0.0
    for detection in detections:
        if detection.calibrated_score >= 0:
            best = max(best, iou((left + across, top + down, right + across, bottom + down), corners(detection)))
    return best


@compiled
def boxes_bear_out(affine: np.ndarray, tracks: Rows[Track], detections: Rows[Detection]) -> bool:
    """Return whether a measured motion is the camera's. If the tracks fit better without it, it is an object's."""
    moved = unmoved = 0.0
    for row in _voters(tracks):
        x, y = tracks[row].position[0], tracks[row].position[1]
        across = affine[0, 0] * x + affine[0, 1] * y + affine[0, 2] - x
        down = affine[1, 0] * x + affine[1, 1] * y + affine[1, 2] - y
        moved += _best_overlap(tracks[row], detections, across, down)
        unmoved += _best_overlap(tracks[row], detections, 0.0, 0.0)
    return unmoved <= moved * (1 + BETTER_SHARE)


@compiled
def _support(voters: np.ndarray, tracks: Rows[Track], detections: Rows[Detection], across: float, down: float) -> float:
    total = 0.0
    for row in voters:
        total += _best_overlap(tracks[row], detections, across, down)
    return total


@compiled
def _shift(tracks: Rows[Track], axis: int, pixels: float, rate: float) -> None:
    for track in tracks:
        if not track.overlooked:
            track.position[axis] += pixels
            track.velocity[axis] += 0.0 if track.state == State.PARKED else rate * pixels


@compiled
def follow_common_shift(pairs: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection]) -> bool:
    """If the predictions fit badly and one shift mends most of them, shift all tracks. Return whether they moved."""
    voters, overlaps, total = _voters(tracks), np.zeros(len(tracks)), 0.0
    for pair in pairs:
        overlaps[pair.track] = max(overlaps[pair.track], pair.overlap)
    for row in voters:
        total += float(overlaps[row])
    if len(voters) < MIN_VOTERS or total >= SAME_OBJECT_OVERLAP * len(voters):
        return False
    best, shift = _support(voters, tracks, detections, 0.0, 0.0) * (1 + BETTER_SHARE) + 1, (0.0, 0.0)
    for row in voters:
        start, tried = tracks[row].position, 0
        for detection in detections:
            across, down = detection.position[0] - start[0], detection.position[1] - start[1]
            is_near = max(abs(across), abs(down)) < MAX_SHIFT * start[3] and is_alike(detection.position[3], start[3])
            if is_near and detection.calibrated_score >= 0 and tried < MAX_VOTERS:
                support, tried = _support(voters, tracks, detections, across, down), tried + 1
                if support > best:
                    best, shift = support, (across, down)
    for axis in range(2):
        _shift(tracks, axis, shift[axis], 0.0)
    return shift != (0.0, 0.0)


@compiled
def follow_shared_innovation(
    tracks: Rows[Track], detections: Rows[Detection], models: Rows[ClassModel], rules: Rules
) -> None:
    """Move every track that was looked for, lost ones too, by the weighted mean of the matched tracks' innovations."""
    for axis in range(2):
        total, weights, voters = 0.0, 0.0, 0
        for track in tracks:
            if track.detection == NONE or track.id == 0 or track.run < STEADY_RUN or track.cut[axis] != 0:
                continue
            detection = detections[track.detection]
            variance = measurement_variance(track, models[track.model], rules, axis) * detection.noise_factor
            innovation = detection.position[axis] - track.position[axis]
            weight = 1 / (variance + track.position_variance[axis] + (innovation / 3) ** 2)  # An outlier counts little.
            total, weights, voters = total + weight * innovation, weights + weight, voters + 1
        if voters >= MIN_VOTERS:
            _shift(tracks, axis, total / weights * (voters - 1) / voters, rules.shared_velocity)
