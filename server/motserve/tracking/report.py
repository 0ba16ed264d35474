"""Chooses the tracks to show in a frame."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from motserve.tracking.compiler import compiled
from motserve.tracking.matching.appearance import normalise
from motserve.tracking.matching.grid import MAX_NEIGHBOURS, build_grid, gather_near
from motserve.tracking.motion.edges import last_seen, visible_box
from motserve.tracking.settings import Rules
from motserve.tracking.sparse import lagged
from motserve.tracking.state.classes import is_wanted
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    BASE_WINDOW,
    NEARLY_ALL,
    NONE,
    Detection,
    Embeddings,
    StreamRecord,
    Track,
    corners,
)
from motserve_kernels.boxes import area, intersection

Columns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]

#: A lost track is reported for no longer than this, and only while its centre is well inside the frame.
COASTING_SECONDS = 1.5
#: Where detections are sparse, one miss would hide a track for many frames, so it stays through this many.
SPARSE_MISSES = 2


@dataclass(slots=True, eq=False)
class Tracks:
    """One frame's result. The first eight fields have a row for each track to show, oldest first.

    Attributes:
        ids: Count from 1 in each tracker, and are never reused.
        boxes: N×4 (left, top, right, bottom) in pixels, as filtered. An edge that the border or a fixed occluder
            cuts off is where it was detected.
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
def _may_coast(track: Track, stream: StreamRecord) -> bool:
    """Return whether a lost track was seen lately and clearly, and should still be in the picture."""
    if track.unseen_seconds > COASTING_SECONDS or track.calibrated_score < 0:
        return False
    for axis in range(2):
        margin = track.position[2 + axis] / 3
        border = stream.frame_size[axis] if stream.frame_size[axis] > 0 else math.inf
        passes_out_of_view = track.held[axis] and abs(track.velocity[axis]) * COASTING_SECONDS > margin
        if passes_out_of_view or not margin <= track.position[axis] <= border - margin:
            return False
    return True


@compiled
def _deviation(track: Track) -> float:
    """Return how uncertain a track's centre and height are together, in sizes. A width swings with every step."""
    variance = track.position_variance
    vertical = math.sqrt(variance[1]) + math.sqrt(variance[3])
    return math.sqrt(variance[0]) / track.position[2] + vertical / track.position[3]


@compiled
def _covered_share(track: Track, tracks: Rows[Track], detections: Rows[Detection], neighbours: np.ndarray) -> float:
    """Return the largest share of a track's box that one of these detections covers, if a confirmed track took it."""
    box, covered = corners(track), 0.0
    for row in neighbours:
        if detections[row].track != NONE and tracks[detections[row].track].id > 0:
            covered = max(covered, intersection(box, corners(detections[row])))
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
    doubtful = False
    for track in tracks:
        if track.id == 0 or not is_wanted(track.class_id, wanted):
            track.shown = False
        elif track.overlooked and track.detection == NONE:
            track.shown = track.shown > 0 and (not track.lost or _may_coast(track, stream))
        elif track.lost:
            is_kept = is_sparse and track.shown > 0 and track.misses <= SPARSE_MISSES
            is_known = is_kept or _deviation(track) <= rules.coasting_deviation
            may_coast = rules.coasting and _may_coast(track, stream)
            track.shown = may_coast and is_known
            doubtful |= may_coast and not is_known
        else:  # A track that lives on low scores is reported only if its boxes hold steady, as a parked car's do.
            track.shown = track.calibrated_score > -rules.poor_level or track.overlaps[BASE_WINDOW - 1] >= NEARLY_ALL
    if not (doubtful and len(detections)):
        return
    # A miss in the open is evidence that the object is gone. Behind another object, it is what one expects.
    grid, neighbours = build_grid(detections), np.empty(MAX_NEIGHBOURS, np.int64)
    for track in tracks:
        is_missed = track.lost > 0 and not track.overlooked
        if is_missed and track.id > 0 and is_wanted(track.class_id, wanted) and _may_coast(track, stream):
            covered = _covered_share(track, tracks, detections, neighbours[: gather_near(track, grid, neighbours)])
            if _deviation(track) <= rules.coasting_deviation * (1 + rules.occluded_coasting * covered):
                track.shown = True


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
            box = visible_box(track, last_seen(track), False)
        else:
            detection = detections[track.detection]
            indices[index], scores[index], shares[index] = detection.row, detection.score, detection.visible_share
            box = visible_box(track, corners(detection), True)
        boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3] = lagged(track, box)
        for column in range(track_embeddings.shape[1]):
            embeddings[index, column] = track_embeddings[row, column]
        index += 1
    normalise(embeddings)
    return ids, boxes, scores, class_ids, predicted, indices, shares, embeddings
