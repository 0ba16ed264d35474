"""Chooses the tracks to show in a frame."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.appearance import normalise
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    BASE_WINDOW,
    NONE,
    Detection,
    Embeddings,
    Stream,
    Track,
    corners,
)

Columns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]

#: An unseen track is shown while its centre is known to within this share of its box.
COASTING_DEVIATION = 0.12
COASTING_SECONDS = 1.0
COASTING_MARGIN = 0.34  # share of its box that its centre must keep from the border
COASTING_CALIBRATED_SCORE = 0.0
#: A track that lives on low scores is shown only while its boxes hold steady, as a parked car's do.
DOUBTFUL_CALIBRATED_SCORE = -0.45
STEADY_OVERLAP = 0.85


@dataclass(slots=True, eq=False)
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
def _is_worth_coasting(track: Track, stream: Stream) -> bool:
    if track.unseen_seconds > COASTING_SECONDS or track.calibrated_score < COASTING_CALIBRATED_SCORE:
        return False
    for axis in range(2):
        side = track.position[2 + axis]
        if math.sqrt(track.position_variance[axis]) > COASTING_DEVIATION * side:
            return False
        border = stream.frame_size[axis] if stream.frame_size[axis] > 0 else math.inf
        if not COASTING_MARGIN * side <= track.position[axis] <= border - COASTING_MARGIN * side:
            return False
    return True


@compiled
def choose_shown(tracks: Rows[Track], stream: Stream, rules: Rules) -> None:
    """Mark the confirmed tracks that were seen, or whose place is still known well."""
    for track in tracks:
        if track.id == 0:
            track.shown = False
        elif track.lost:
            track.shown = rules.coasting and _is_worth_coasting(track, stream)
        else:
            track.shown = (
                track.calibrated_score > DOUBTFUL_CALIBRATED_SCORE or track.overlaps[BASE_WINDOW - 1] >= STEADY_OVERLAP
            )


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
        boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3] = corners(track)
        predicted[index] = track.detection == NONE
        if predicted[index]:
            indices[index], scores[index], shares[index] = NONE, track.score, 0.0
        else:
            detection = detections[track.detection]
            indices[index], scores[index], shares[index] = detection.row, detection.score, detection.visible_share
        for column in range(track_embeddings.shape[1]):
            embeddings[index, column] = track_embeddings[row, column]
        index += 1
    normalise(embeddings)
    return ids, boxes, scores, class_ids, predicted, indices, shares, embeddings
