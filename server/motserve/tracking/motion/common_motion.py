"""Reads the camera's motion off the boxes alone: when all objects miss their predictions alike, the picture moved."""

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import Detection, Pair, Track, corners
from motserve_kernels.boxes import iou

#: A shift is looked for when the tracks' best overlaps average less than this.
SHIFT_OVERLAP = 0.55
MIN_VOTERS = 3
MAX_VOTERS = 12
MAX_CHOICES = 12
MAX_HEIGHT_RATIO = 1.3
MAX_SHIFT = 3.0  # box heights
#: A shift must raise the total overlap by this much, and by this share besides.
SHIFT_MARGIN = 1.0
SHIFT_SHARE = 0.1


@compiled
def _votes(track: Track) -> bool:
    return track.id > 0 and not track.lost


@compiled
def _mean_best_overlap(pairs: Rows[Pair], tracks: Rows[Track]) -> float:
    best = np.zeros(len(tracks))
    for pair in pairs:
        best[pair.track] = max(best[pair.track], pair.overlap)
    total, voters = 0.0, 0
    for row, track in enumerate(tracks):
        if _votes(track):
            total += best[row]
            voters += 1
    return total / voters if voters >= MIN_VOTERS else 1.0


@compiled
def _candidates(tracks: Rows[Track], detections: Rows[Detection]) -> np.ndarray:
    """Return rows (track, detection): for the oldest tracks, confident detections of their class and height."""
    candidates = np.empty((MAX_VOTERS * MAX_CHOICES, 2), np.int64)
    count = voters = 0
    for row, track in enumerate(tracks):
        if not _votes(track) or voters == MAX_VOTERS:
            continue
        voters += 1
        first, height = count, track.position[3]
        for index, detection in enumerate(detections):
            if detection.calibrated_score < 0 or count - first == MAX_CHOICES:
                continue
            alike = 1 / MAX_HEIGHT_RATIO < detection.position[3] / height < MAX_HEIGHT_RATIO
            apart = max(abs(detection.position[0] - track.position[0]), abs(detection.position[1] - track.position[1]))
            if alike and apart < MAX_SHIFT * height and detection.class_id == track.class_id:
                candidates[count, 0], candidates[count, 1] = row, index
                count += 1
    return candidates[:count]


@compiled
def _support(
    candidates: np.ndarray, tracks: Rows[Track], detections: Rows[Detection], across: float, down: float
) -> float:
    """Return the sum of the voters' best overlaps, were the picture shifted so."""
    total = best = 0.0
    for index in range(len(candidates)):
        if index > 0 and candidates[index, 0] != candidates[index - 1, 0]:
            total, best = total + best, 0.0
        left, top, right, bottom = corners(tracks[candidates[index, 0]])
        shifted = left + across, top + down, right + across, bottom + down
        best = max(best, iou(shifted, corners(detections[candidates[index, 1]])))
    return total + best


@compiled
def follow_common_shift(pairs: Rows[Pair], tracks: Rows[Track], detections: Rows[Detection], rules: Rules) -> bool:
    """If the predictions fit badly and one shift mends most of them, shift all tracks. Return whether they moved."""
    if not rules.common_motion or _mean_best_overlap(pairs, tracks) >= SHIFT_OVERLAP:
        return False
    candidates = _candidates(tracks, detections)
    best_support = _support(candidates, tracks, detections, 0.0, 0.0) * (1 + SHIFT_SHARE) + SHIFT_MARGIN
    shift = (0.0, 0.0)
    for index in range(len(candidates)):
        start, end = tracks[candidates[index, 0]].position, detections[candidates[index, 1]].position
        support = _support(candidates, tracks, detections, end[0] - start[0], end[1] - start[1])
        if support > best_support:
            best_support, shift = support, (end[0] - start[0], end[1] - start[1])
    for track in tracks:
        for axis in range(2):
            track.position[axis] += shift[axis]
    return shift != (0.0, 0.0)
