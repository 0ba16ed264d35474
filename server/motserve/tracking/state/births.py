"""Starts tracks on the detections that no track took, unless they are further boxes of an object that has one."""

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.calibration import may_start_track
from motserve.tracking.matching.match_score import is_alike
from motserve.tracking.matching.neighbours import centred_in, index_centres
from motserve.tracking.motion import edges, kalman
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    NEARLY_ALL,
    NONE,
    SAME_OBJECT_OVERLAP,
    TRACK,
    ClassModel,
    Detection,
    Embeddings,
    State,
    Track,
    centre_of,
    corners,
    is_inside,
    put_box,
)
from motserve.tracking.state.table import MAX_TRACKS
from motserve_kernels.boxes import Box, intersection, iou


@compiled
def _shares_span(first: Box, second: Box, axis: int) -> bool:
    """Return whether two boxes have nearly the same two edges along an axis."""
    shared = min(first[axis + 2], second[axis + 2]) - max(first[axis], second[axis])
    return shared >= NEARLY_ALL * (max(first[axis + 2], second[axis + 2]) - min(first[axis], second[axis]))


@compiled
def _is_duplicate(detection: Detection, taken: Detection, track: Track, rules: Rules) -> bool:
    """Return whether a detection repeats the one that a track took, or is a slice of its object, as a cab is."""
    box, whole, overlap = corners(detection), corners(track), iou(corners(detection), corners(taken))
    if track.group != detection.group:
        return not rules.grouped and overlap > NEARLY_ALL  # A rider and a bicycle are two objects.
    is_slice = is_inside(box, whole) and (_shares_span(box, whole, 0) or _shares_span(box, whole, 1))
    return is_slice or overlap > SAME_OBJECT_OVERLAP


@compiled
def _join(spare: Detection, taken: Detection, track: Track) -> bool:
    """If something thin has split a track's object into these two boxes, widen the one that it took over both."""
    first, second = corners(spare), corners(taken)
    if track.id == 0 or track.group != spare.group or intersection(first, second) > 0:
        return False
    both = min(first[0], second[0]), min(first[1], second[1]), max(first[2], second[2]), max(first[3], second[3])
    for axis in range(2):
        size = track.position[2 + axis]
        is_part = track.cut[axis] != 0 or taken.position[2 + axis] < (1 - edges.EDGE_TOLERANCE) * size
        if is_part and is_alike(both[axis + 2] - both[axis], size) and _shares_span(first, second, 1 - axis):
            for each in range(2):
                taken.position[each] = (both[each] + both[each + 2]) / 2
                taken.position[each + 2] = both[each + 2] - both[each]
            return True
    return False


@compiled
def _is_further_box(
    detection: Detection, tracks: Rows[Track], detections: Rows[Detection], neighbours: np.ndarray, rules: Rules
) -> bool:
    """Return whether a detection shows an object that an older track, or one in a later state, has in this frame."""
    row, is_strong = len(tracks) if detection.track == NONE else detection.track, may_start_track(detection, rules)
    is_faint = not is_strong and (detection.track == NONE or tracks[row].state == State.FAINT)
    for index in neighbours:
        taken = detections[index]
        if taken.track == NONE or taken.track == row:
            continue
        track = tracks[taken.track]
        if rules.cut_edges and is_strong and detection.track == NONE and _join(detection, taken, track):
            return True
        is_other_faint = track.state == State.FAINT and not may_start_track(taken, rules)
        goes_first = track.id > 0 or (taken.track < row if is_faint == is_other_faint else is_faint)
        if rules.careful_births and goes_first and _is_duplicate(detection, taken, track, rules):
            return True
    return False


@compiled
def _start(track: Track, detection: Detection, model: ClassModel, rules: Rules) -> None:
    kalman.start(track, detection, model, rules)
    track.state, track.is_new, track.calibrated_score = State.FAINT, True, detection.calibrated_score
    track.class_id, track.group, track.model = detection.class_id, detection.group, detection.model
    put_box(track.first_box, corners(detection))
    put_box(track.last_edges, corners(detection))


@compiled
def start_tracks(
    table: Rows[Track],
    track_embeddings: Embeddings,
    count: int,
    detections: Rows[Detection],
    models: Rows[ClassModel],
    rules: Rules,
) -> int:
    """Start tracks while there is room, and remove the new ones that turn out to double another. Return the count."""
    unsettled = False
    for detection in detections:
        unsettled |= detection.track == NONE or table[detection.track].id == 0
    if not unsettled:
        return count
    blank, centres = np.zeros(1, TRACK), index_centres(detections)
    for index, detection in enumerate(detections):
        row = detection.track
        # Faint tracks leave half of the table to the others.
        may_start = may_start_track(detection, rules) or (rules.faint_births and count < MAX_TRACKS // 2)
        if not (may_start and count < len(table) if row == NONE else table[row].id == 0):
            continue
        (x, y), reach = centre_of(corners(detection)), 2 * max(detection.position[2], detection.position[3])
        neighbours = centred_in(centres, (x - reach, y - reach, x + reach, y + reach))
        if _is_further_box(detection, table[:count], detections, neighbours, rules):
            if row != NONE:
                table[row].state, table[row].detection, detection.track = State.REMOVED, NONE, NONE
        elif row == NONE:
            table[count] = blank[0]
            for column in range(track_embeddings.shape[1]):
                track_embeddings[count, column] = 0.0
            _start(table[count], detection, models[detection.model], rules)
            table[count].detection, detection.track = index, count
            count += 1
    return count
