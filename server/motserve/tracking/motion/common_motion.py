"""Reads the camera's motion off the boxes alone: when all objects miss their predictions alike, the picture moved."""

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.match_score import is_alike
from motserve.tracking.motion.correction import MANOEUVRE_SECONDS, SETTLED_HITS
from motserve.tracking.motion.kalman import measurement_variance
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import NONE, ClassModel, Detection, Pair, StreamRecord, Track, corners
from motserve_kernels.boxes import Box, iou

#: A shift is looked for when the tracks' best overlaps average less than this.
SHIFT_OVERLAP = 0.55
MIN_VOTERS = 3
MAX_VOTERS = 12  # and as many detections for each
MAX_SHIFT = 3.0  # box heights
#: A shift must raise the total overlap by this much, and by this share besides.
SHIFT_MARGIN = 1.0
SHIFT_SHARE = 0.1


@compiled
def _votes(track: Track) -> bool:
    return track.id > 0 and not (track.lost or track.overlooked)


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
    candidates = np.empty((MAX_VOTERS**2, 2), np.int64)
    count = voters = 0
    for row, track in enumerate(tracks):
        if not _votes(track) or voters == MAX_VOTERS:
            continue
        voters += 1
        first, height = count, track.position[3]
        for index, detection in enumerate(detections):
            if detection.calibrated_score < 0 or count - first == MAX_VOTERS:
                continue
            alike = is_alike(detection.position[3], height)
            apart = max(abs(detection.position[0] - track.position[0]), abs(detection.position[1] - track.position[1]))
            if alike and apart < MAX_SHIFT * height and detection.class_id == track.class_id:
                candidates[count, 0], candidates[count, 1] = row, index
                count += 1
    return candidates[:count]


@compiled
def _shifted(box: Box, across: float, down: float) -> Box:
    return box[0] + across, box[1] + down, box[2] + across, box[3] + down


@compiled
def _support(
    candidates: np.ndarray, tracks: Rows[Track], detections: Rows[Detection], across: float, down: float
) -> float:
    """Return the sum of the voters' best overlaps, were the picture shifted so."""
    total = best = 0.0
    for index in range(len(candidates)):
        if index > 0 and candidates[index, 0] != candidates[index - 1, 0]:
            total, best = total + best, 0.0
        shifted = _shifted(corners(tracks[candidates[index, 0]]), across, down)
        best = max(best, iou(shifted, corners(detections[candidates[index, 1]])))
    return total + best


@compiled
def boxes_bear_out(affine: np.ndarray, tracks: Rows[Track], detections: Rows[Detection], rules: Rules) -> bool:
    """Return whether a measured motion is the camera's. If the tracks fit better without it, it is an object's."""
    moved = unmoved = 0.0
    voters = 0
    for track in tracks:
        if not (rules.common_motion and _votes(track)) or voters == MAX_VOTERS:
            continue
        voters += 1
        x, y, box = track.position[0], track.position[1], corners(track)
        across = affine[0, 0] * x + affine[0, 1] * y + affine[0, 2] - x
        down = affine[1, 0] * x + affine[1, 1] * y + affine[1, 2] - y
        best_moved = best_unmoved = 0.0
        for detection in detections:
            best_moved = max(best_moved, iou(_shifted(box, across, down), corners(detection)))
            best_unmoved = max(best_unmoved, iou(box, corners(detection)))
        moved, unmoved = moved + best_moved, unmoved + best_unmoved
    return unmoved <= moved * (1 + SHIFT_SHARE)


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
            track.position[axis] += 0.0 if track.overlooked else shift[axis]
    return shift != (0.0, 0.0)


@compiled
def follow_shared_innovation(
    tracks: Rows[Track], detections: Rows[Detection], models: Rows[ClassModel], stream: StreamRecord, rules: Rules
) -> None:
    """Move every track that was looked for, lost ones too, by the weighted mean of the matched tracks' innovations."""
    for axis in range(2):
        total, weights, voters = 0.0, 0.0, 0
        for track in tracks:
            if track.detection == NONE or track.run < SETTLED_HITS or track.cut[axis] != 0:
                continue
            detection = detections[track.detection]
            variance = measurement_variance(track, models[track.model], rules, axis) * detection.noise_factor
            innovation = detection.position[axis] - track.position[axis]
            weight = 1 / (variance + track.position_variance[axis] + (innovation / 3) ** 2)  # An outlier counts little.
            total, weights, voters = total + weight * innovation, weights + weight, voters + 1
        if not rules.common_motion or voters < MIN_VOTERS:
            continue
        shift = total / weights * (voters - 1) / voters
        for track in tracks:
            if track.overlooked:
                continue
            track.position[axis] += shift
            if not track.parked:
                track.velocity[axis] += rules.shared_velocity * shift / max(stream.update_seconds, MANOEUVRE_SECONDS)
