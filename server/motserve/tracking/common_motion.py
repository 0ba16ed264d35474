"""Reads the camera's motion off the boxes alone: when all objects miss their predictions alike, the picture moved."""

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.table import Record, Records, corners
from motserve_kernels.boxes import iou

#: A jolt is looked for when the tracks' best overlaps average less than this.
JOLT_OVERLAP = 0.55
MIN_VOTERS = 3
MAX_VOTERS = 12
MAX_CHOICES = 12
MAX_HEIGHT_RATIO = 1.3
MAX_JOLT = 3.0  # box heights
#: A jolt must raise the total overlap by this much, and by this share besides.
JOLT_MARGIN = 1.0
JOLT_SHARE = 0.1


@compiled
def _votes(track: Record) -> bool:
    return track.id > 0 and not track.lost


@compiled
def _mean_best_overlap(pairs: Records, tracks: Records) -> float:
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
def _ballots(tracks: Records, detections: Records) -> np.ndarray:
    """Return rows (track, detection): for the oldest tracks, the sure detections of their class and height nearby."""
    ballots = np.empty((MAX_VOTERS * MAX_CHOICES, 2), np.int64)
    count = voters = 0
    for row, track in enumerate(tracks):
        if not _votes(track) or voters == MAX_VOTERS:
            continue
        voters += 1
        first, height = count, track.position[3]
        for index, detection in enumerate(detections):
            if detection.sureness < 0 or count - first == MAX_CHOICES:
                continue
            alike = 1 / MAX_HEIGHT_RATIO < detection.position[3] / height < MAX_HEIGHT_RATIO
            apart = max(abs(detection.position[0] - track.position[0]), abs(detection.position[1] - track.position[1]))
            if alike and apart < MAX_JOLT * height and detection.class_id == track.class_id:
                ballots[count, 0], ballots[count, 1] = row, index
                count += 1
    return ballots[:count]


@compiled
def _support(ballots: np.ndarray, tracks: Records, detections: Records, across: float, down: float) -> float:
    """Return the sum of the voters' best overlaps, were the picture shifted so."""
    total = best = 0.0
    for index in range(len(ballots)):
        if index > 0 and ballots[index, 0] != ballots[index - 1, 0]:
            total, best = total + best, 0.0
        left, top, right, bottom = corners(tracks[ballots[index, 0]])
        shifted = left + across, top + down, right + across, bottom + down
        best = max(best, iou(shifted, corners(detections[ballots[index, 1]])))
    return total + best


@compiled
def follow_jolt(pairs: Records, tracks: Records, detections: Records, rules: Record) -> bool:
    """If the predictions fit badly and one shift mends most of them, shift all tracks. Return whether they moved."""
    if not rules.common_motion or _mean_best_overlap(pairs, tracks) >= JOLT_OVERLAP:
        return False
    ballots = _ballots(tracks, detections)
    best_support = _support(ballots, tracks, detections, 0.0, 0.0) * (1 + JOLT_SHARE) + JOLT_MARGIN
    jolt = (0.0, 0.0)
    for index in range(len(ballots)):
        start, end = tracks[ballots[index, 0]].position, detections[ballots[index, 1]].position
        support = _support(ballots, tracks, detections, end[0] - start[0], end[1] - start[1])
        if support > best_support:
            best_support, jolt = support, (end[0] - start[0], end[1] - start[1])
    for track in tracks:
        for axis in range(2):
            track.position[axis] += jolt[axis]
    return jolt != (0.0, 0.0)
