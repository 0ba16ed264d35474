"""Chooses the tracks to show in a frame."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.appearance import normalise
from motserve.tracking.matching.calibration import may_start_when_moving
from motserve.tracking.matching.neighbours import MAX_NEIGHBOURS
from motserve.tracking.motion.edges import visible_box
from motserve.tracking.settings import Rules
from motserve.tracking.sparse import lagged
from motserve.tracking.state.classes import is_wanted
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    NONE,
    Detection,
    Embeddings,
    State,
    StreamRecord,
    Track,
    as_box,
    clamp,
    corners,
    is_lost,
)
from motserve.tracking.state.rest import REST_SECONDS
from motserve_kernels.boxes import Box, area, intersection

Columns = tuple[np.ndarray, ...]

#: A lost track is reported for no longer than this, and only while its centre is well inside the frame.
COASTING_SECONDS = 1.5
#: Where detections are sparse, one miss would hide a track for many frames, so it stays through this many.
SPARSE_MISSES = 2
#: A reported edge is within this share of its detection's longer side from the detected one.
MAX_STRAY = 0.1


@dataclass(slots=True, eq=False)
class Tracks:
    """One frame's result. The first eight fields have a row for each track to show, oldest first.

    Attributes:
        ids: Count from 1 in each tracker, and are never reused.
        boxes: N×4 (left, top, right, bottom) in pixels, as filtered. An edge that the border or a fixed occluder
            cuts off is where it was detected.
        scores: Of each track's latest detection, or of its predicted box where `score_boxes` bore that out.
        class_ids: Each track's voted label. A view counts for more the larger and clearer it is.
        predicted: True where no detection stands behind the box in this frame.
        detection_indices: The row of the input that each track took, or -1 where predicted.
        visible_shares: That detection's; 1 if none were given, and 0 where predicted.
        embeddings: Each track's running unit embedding (zero while unknown), or None if none were ever given.
        earlier_ids: The tracks that are shown for the first time, or have returned, and were detected before.
        earlier_boxes: The first detection of each, however low its score. Count from there.
        earlier_seconds: How long before this frame that was.
        returned_ids: IDs that appearance has just given back. Where those objects were meanwhile is unknown.
        ended_ids: Tracks that ended in this frame. Every ID ends once, and never returns.
        rejected: Input rows that were refused: not finite, empty, inverted, absurdly large or of an invalid class.
        first_stage_matches: How many detections the association's first stage settled.
    """

    ids: NDArray[np.int64]
    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    class_ids: NDArray[np.int64]
    predicted: NDArray[np.bool_]
    detection_indices: NDArray[np.int64]
    visible_shares: NDArray[np.float64]
    embeddings: Embeddings | None
    earlier_ids: NDArray[np.int64]
    earlier_boxes: NDArray[np.float64]
    earlier_seconds: NDArray[np.float64]
    returned_ids: NDArray[np.int64]
    ended_ids: NDArray[np.int64]
    rejected: NDArray[np.int64]
    first_stage_matches: int

    def __len__(self) -> int:
        return len(self.ids)


@compiled
def _may_coast(track: Track, stream: StreamRecord) -> bool:
    """Return whether a lost track was seen lately and clearly, and should still be in the picture."""
    if track.unseen_seconds > COASTING_SECONDS or track.calibrated_score < 0 or track.state >= State.LEFT:
        return False
    for axis in range(2):
        margin = track.position[2 + axis] / 3
        border = stream.frame_size[axis] if stream.frame_size[axis] > 0 else math.inf
        if not margin <= track.position[axis] <= border - margin:
            return False
    return True


@compiled
def _deviation(track: Track) -> float:
    """Return how uncertain a track's centre and height are together, in sizes. A width swings with every step."""
    variance = track.position_variance
    vertical = math.sqrt(variance[1]) + math.sqrt(variance[3])
    return math.sqrt(variance[0]) / track.position[2] + vertical / track.position[3]


@compiled
def _covered_share(track: Track, tracks: Rows[Track], detections: Rows[Detection]) -> float:
    """Return the largest share of a track's box that the detection of a confirmed track covers."""
    box, covered = corners(track), 0.0
    for detection in detections[:MAX_NEIGHBOURS]:
        if detection.track != NONE and tracks[detection.track].id > 0:
            covered = max(covered, intersection(box, corners(detection)))
    return covered / area(box)


@compiled
def choose_tracks(
    tracks: Rows[Track],
    detections: Rows[Detection],
    stream: StreamRecord,
    rules: Rules,
    wanted: np.ndarray,
    is_sparse: bool,
) -> None:
    """Mark as shown the tracks that are confirmed, of a wanted class, and either seen or probably where predicted."""
    for track in tracks:
        if track.id == 0 or not is_wanted(track.class_id, wanted):
            track.shown = False
        elif track.overlooked and track.detection == NONE:
            track.shown = track.shown > 0 and (not is_lost(track) or _may_coast(track, stream))
        elif not is_lost(track):
            # A track that lives on low scores is reported only if it is at rest, as a parked car is.
            is_poor = track.calibrated_score <= -rules.poor_level and not may_start_when_moving(track, rules)
            track.shown = not is_poor or track.rest_seconds > REST_SECONDS
        elif not (rules.coasting and _may_coast(track, stream)):
            track.shown = False
        elif not (is_sparse and track.shown and track.misses <= SPARSE_MISSES):
            # A miss in the open is evidence that the object is gone. Behind another object, it is what one expects.
            excess = _deviation(track) / rules.coasting_deviation - 1
            needed = excess / rules.occluded_coasting
            track.shown = needed <= 0 or (needed <= 1 and needed <= _covered_share(track, tracks, detections))


@compiled
def _keep_up(box: Box, detection: Detection) -> Box:
    """The filter is slow to believe a sudden change of shape, but a confident detection of one is shown at once."""
    if detection.calibrated_score < 0:
        return box
    seen, most = corners(detection), MAX_STRAY * max(detection.position[2], detection.position[3])
    left, top = clamp(box[0], seen[0] - most, seen[0] + most), clamp(box[1], seen[1] - most, seen[1] + most)
    return left, top, clamp(box[2], seen[2] - most, seen[2] + most), clamp(box[3], seen[3] - most, seen[3] + most)


@compiled
def describe(tracks: Rows[Track], track_embeddings: Embeddings, detections: Rows[Detection]) -> Columns:
    """Return the fields of `Tracks` that have a row for each track to show."""
    count = 0
    for track in tracks:
        count += track.shown > 0
    ids, class_ids, indices = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    boxes, scores, shares = np.empty((count, 4)), np.empty(count), np.empty(count)
    predicted, embeddings = np.empty(count, np.bool_), np.empty((count, track_embeddings.shape[1]), np.float32)
    index = 0
    for row, track in enumerate(tracks):
        if not track.shown:
            continue
        ids[index], class_ids[index] = track.id, track.class_id
        predicted[index] = track.detection == NONE
        if predicted[index]:
            indices[index], scores[index], shares[index] = NONE, track.score, 0.0
            box = visible_box(track, as_box(track.last_edges), False)
        else:
            detection = detections[track.detection]
            indices[index], scores[index], shares[index] = detection.row, detection.score, detection.visible_share
            box = _keep_up(visible_box(track, corners(detection), True), detection)
        boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3] = lagged(track, box)
        for column in range(track_embeddings.shape[1]):
            embeddings[index, column] = track_embeddings[row, column]
        index += 1
    normalise(embeddings)
    return ids, boxes, scores, class_ids, predicted, indices, shares, embeddings


@compiled
def introduce(tracks: Rows[Track]) -> Columns:
    """Return the fields of `Tracks` that speak of a track only once."""
    ids, returned = np.empty(len(tracks), np.int64), np.empty(len(tracks), np.int64)
    boxes, seconds, count, returns = np.empty((len(tracks), 4)), np.empty(len(tracks)), 0, 0
    for track in tracks:
        if not (track.shown and track.is_new):
            continue
        if track.first_seconds > 0:
            ids[count], seconds[count] = track.id, track.first_seconds
            boxes[count, 0], boxes[count, 1], boxes[count, 2], boxes[count, 3] = as_box(track.first_box)
            count += 1
        returned[returns] = track.id
        returns += track.returned > 0
        track.is_new = track.returned = False
    return ids[:count], boxes[:count], seconds[:count], returned[:returns]
