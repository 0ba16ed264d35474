"""Chooses the tracks to show in a frame."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from motserve.tracking.lifecycle import border
from motserve.tracking.table import NONE, Embeddings, Record, Records, compiled, corners

#: An unseen track is shown while its centre is known to within this share of its box.
COASTING_DEVIATION = 0.2
COASTING_HITS = 5
COASTING_SECONDS = 1.0
COASTING_MARGIN = 0.4  # share of its box that its centre must keep from the border
COASTING_SURENESS = -0.5


@dataclass(frozen=True, slots=True, eq=False)
class Tracks:
    """One frame's result. The first eight fields have a row for each track to show, oldest first.

    Attributes:
        ids: Count from 1 in each tracker, and are never reused.
        boxes: N×4 (left, top, right, bottom) in pixels, as filtered; not clipped to the frame.
        scores: Of each track's latest detection, or of its predicted box where `score_boxes` bore that out.
        class_ids: The majority of each track's labels.
        predicted: True where no detection stands behind the box in this frame.
        detection_indices: The row of the input that each track took, or -1 where predicted.
        visible_shares: That detection's; 1 if none were given, and 0 where predicted.
        embeddings: Each track's running unit embedding (zero while unknown), or None if none were ever given.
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
    ended_ids: NDArray[np.int64]
    rejected: NDArray[np.int64]
    first_stage_matches: int

    def __len__(self) -> int:
        return len(self.ids)


@compiled
def _is_worth_coasting(track: Record, stream: Record) -> bool:
    if track.hits < COASTING_HITS or track.unseen_seconds > COASTING_SECONDS or track.sureness < COASTING_SURENESS:
        return False
    for axis in range(2):
        side = track.position[2 + axis]
        if math.sqrt(track.position_variance[axis]) > COASTING_DEVIATION * side:
            return False
        if not COASTING_MARGIN * side <= track.position[axis] <= border(stream, axis) - COASTING_MARGIN * side:
            return False
    return True


@compiled
def choose_shown(tracks: Records, stream: Record, rules: Record) -> None:
    """Mark the confirmed tracks that were seen, or whose place is still known well."""
    for track in tracks:
        track.shown = track.id > 0 and (not track.lost or (rules.coasting and _is_worth_coasting(track, stream)))


@compiled
def shown_rows(tracks: Records) -> np.ndarray:
    """Return the rows of the tracks to show."""
    rows = np.empty(len(tracks), np.int64)
    count = 0
    for row, track in enumerate(tracks):
        if track.shown:
            rows[count] = row
            count += 1
    return rows[:count]


@compiled
def describe(rows: np.ndarray, tracks: Records, detections: Records) -> tuple[np.ndarray, ...]:
    """Return the first seven fields of `Tracks`."""
    count = len(rows)
    ids, class_ids, indices = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count, np.int64)
    boxes, scores, shares = np.empty((count, 4)), np.empty(count), np.empty(count)
    predicted = np.empty(count, np.bool_)
    for index, row in enumerate(rows):
        track = tracks[row]
        ids[index], class_ids[index] = track.id, track.class_id
        boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3] = corners(track)
        predicted[index] = track.detection == NONE
        if predicted[index]:
            indices[index], scores[index], shares[index] = NONE, track.score, 0.0
        else:
            detection = detections[track.detection]
            indices[index], scores[index], shares[index] = detection.row, detection.score, detection.visible_share
    return ids, boxes, scores, class_ids, predicted, indices, shares
