"""Checks a frame's input, and turns it into `DETECTION` records in an order that does not depend on the caller's."""

import math

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from motserve.tracking.compiler import compiled
from motserve.tracking.errors import InputError
from motserve.tracking.settings import Rules
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import (
    DETECTION,
    MAX_COORDINATE,
    MIN_SIDE,
    NONE,
    Detection,
    Embeddings,
    clamp,
)

MAX_DETECTIONS = 5_000
MAX_EMBEDDING_SIZE = 2_048
MAX_CLASS_ID = 2**31 - 1
SCORE_KEY = 1e8
#: Roots of primes have no simple ratios, so boxes on a regular grid still get distinct keys.
TIE_WEIGHTS = (2**0.5, 3**0.5, 5**0.5, 7**0.5, 11**0.5)
_ABSENT = np.empty(0)
_NO_EMBEDDINGS = np.empty((0, 0), np.float32)


#: Boxes, scores, class IDs, visible shares and embeddings, each of the one type that the steps are compiled for.
#: What was not given is empty.
FrameInput = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Embeddings]


def check_input(
    boxes: ArrayLike,
    scores: ArrayLike,
    class_ids: ArrayLike | None,
    visible_shares: ArrayLike | None,
    embeddings: ArrayLike | None,
) -> FrameInput:
    """Return copies of the caller's arrays, or raise InputError if their shapes or the scores' range are wrong."""
    checked_boxes = _as_numbers("boxes", boxes, np.float64)
    if checked_boxes.shape == (0,):
        checked_boxes = checked_boxes.reshape(0, 4)
    if checked_boxes.ndim != 2 or checked_boxes.shape[1] != 4:
        raise InputError(f"boxes must be N×4 (left, top, right, bottom), got shape {checked_boxes.shape}")
    count = len(checked_boxes)
    if count > MAX_DETECTIONS:
        raise InputError(f"a frame may hold at most {MAX_DETECTIONS} detections, got {count}")
    checked_scores = one_each("scores", scores, count)
    if (row := _first_out_of_range(checked_scores)) != NONE:
        raise InputError(f"scores must be from 0 to 1, got {checked_scores[row]:g}: scale percentages and logits first")
    return (
        checked_boxes,
        checked_scores,
        _ABSENT if class_ids is None else one_each("class_ids", class_ids, count),
        _ABSENT if visible_shares is None else one_each("visible_shares", visible_shares, count),
        _NO_EMBEDDINGS if embeddings is None or count == 0 else _check_embeddings(embeddings, count),
    )


def one_each(name: str, values: ArrayLike, count: int) -> NDArray[np.float64]:
    """Return `count` numbers as a new array, or raise InputError."""
    checked = _as_numbers(name, values, np.float64)
    if checked.shape != (count,):
        raise InputError(f"{name} must have shape ({count},), got {checked.shape}")
    return checked


def _as_numbers(name: str, values: ArrayLike, kind: DTypeLike) -> np.ndarray:
    try:
        return np.array(values, kind, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def _check_embeddings(embeddings: ArrayLike, count: int) -> Embeddings:
    checked = _as_numbers("embeddings", embeddings, np.float32)
    if checked.ndim != 2 or len(checked) != count or checked.shape[1] > MAX_EMBEDDING_SIZE:
        raise InputError(f"embeddings must be {count}×D with D at most {MAX_EMBEDDING_SIZE}, got shape {checked.shape}")
    return checked


@compiled
def _first_out_of_range(scores: np.ndarray) -> int:
    """A score that is not finite spoils only its row. A finite one out of range shows that all are on another scale."""
    for row, score in enumerate(scores):
        if math.isfinite(score) and not -0.01 < score < 1.01:  # Half precision may overshoot a little.
            return row
    return NONE


@compiled
def _is_valid(boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray, row: int) -> bool:
    """Every test is written so that NaN fails it."""
    for axis in range(2):
        start, end = boxes[row, axis], boxes[row, axis + 2]
        if not (start >= -MAX_COORDINATE and end <= MAX_COORDINATE and end - start >= MIN_SIDE):
            return False
    if len(class_ids) > 0 and not (0 <= class_ids[row] <= MAX_CLASS_ID and class_ids[row] % 1 == 0):
        return False
    return math.isfinite(scores[row])


@compiled
def _visible_share(visible_shares: np.ndarray, row: int) -> float:
    known = len(visible_shares) > 0 and math.isfinite(visible_shares[row])
    return clamp(visible_shares[row], 0.0, 1.0) if known else 1.0


@compiled
def _sort_key(
    boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray, visible_shares: np.ndarray, row: int
) -> float:
    """Return one number that puts better scores first, and breaks ties by content, not by the given order."""
    key = boxes[row, 0] - SCORE_KEY * min(scores[row], 1.0)
    key += TIE_WEIGHTS[0] * boxes[row, 1] + TIE_WEIGHTS[1] * boxes[row, 2] + TIE_WEIGHTS[2] * boxes[row, 3]
    if len(class_ids) > 0:
        key += TIE_WEIGHTS[3] * class_ids[row]
    return key + TIE_WEIGHTS[4] * _visible_share(visible_shares, row)


@compiled
def read_detections(
    boxes: np.ndarray,
    scores: np.ndarray,
    class_ids: np.ndarray,
    visible_shares: np.ndarray,
    rules: Rules,
) -> tuple[Rows[Detection], NDArray[np.int64]]:
    """Return the detections that reach the low score, best first, and the rows that were refused."""
    keys = np.full(len(boxes), math.inf)
    rejected = np.empty(len(boxes), np.int64)
    count = rejected_count = 0
    for row in range(len(boxes)):
        if not _is_valid(boxes, scores, class_ids, row):
            rejected[rejected_count] = row
            rejected_count += 1
        elif scores[row] >= rules.low_score:
            keys[row] = _sort_key(boxes, scores, class_ids, visible_shares, row)
            count += 1
    detections = np.empty(count, DETECTION)
    for index, row in enumerate(np.argsort(keys, kind="mergesort")[:count]):
        detection = detections[index]
        for axis in range(2):
            detection.position[axis] = (boxes[row, axis] + boxes[row, axis + 2]) / 2
            detection.position[axis + 2] = boxes[row, axis + 2] - boxes[row, axis]
        detection.score = min(scores[row], 1.0)
        detection.visible_share = _visible_share(visible_shares, row)
        detection.class_id = int(class_ids[row]) if len(class_ids) > 0 else 0
        detection.crowding, detection.leap = 0.0, False
        detection.row = row
        detection.track = NONE
    return detections, rejected[:rejected_count]
