"""Box overlap and non-maximum suppression, compiled for the host.

Boxes are rows of (left, top, right, bottom) in pixels, and no boxes are a 0×4 array.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from motserve_kernels.compiling import compiled

Box = tuple[float, float, float, float]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


@compiled
def area(box: Box) -> float:
    """Return the area of one box."""
    return (box[2] - box[0]) * (box[3] - box[1])


@compiled
def intersection(first: Box, second: Box) -> float:
    """Return the area that two boxes share."""
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    return max(width, 0.0) * max(height, 0.0)


@compiled
def iou(first: Box, second: Box) -> float:
    """Return the intersection over union of two boxes: 0 if either is empty."""
    shared = intersection(first, second)
    return shared / (area(first) + area(second) - shared) if shared > 0.0 else 0.0


@compiled
def box_at(boxes: Floats, row: int) -> Box:
    """Return one row as a tuple, which compiled loops keep in registers."""
    return boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]


@compiled
def _fill_iou_matrix(first: Floats, second: Floats) -> Floats:
    overlaps = np.empty((len(first), len(second)))
    for first_row in range(len(first)):
        for second_row in range(len(second)):
            overlaps[first_row, second_row] = iou(box_at(first, first_row), box_at(second, second_row))
    return overlaps


@compiled
def _unsuppressed(boxes: Floats, groups: Indices, iou_threshold: float) -> Indices:
    """Return the rows that no earlier kept box of their group covers, of boxes sorted best first."""
    kept = np.empty(len(boxes), np.int64)
    count = 0
    for row in range(len(boxes)):
        for position in range(count):
            better = kept[position]
            if groups[better] == groups[row] and iou(box_at(boxes, better), box_at(boxes, row)) > iou_threshold:
                break
        else:
            kept[count] = row
            count += 1
    return kept[:count]


def _as_boxes(boxes: ArrayLike) -> Floats:
    # Always a fresh array of one type, so that each loop above is compiled exactly once.
    return np.array(boxes, dtype=np.float64, order="C").reshape(-1, 4)


def iou_matrix(first: ArrayLike, second: ArrayLike) -> Floats:
    """Return the IoU of every box of `first` (rows) with every box of `second` (columns)."""
    return _fill_iou_matrix(_as_boxes(first), _as_boxes(second))


def nms(boxes: ArrayLike, scores: ArrayLike, groups: ArrayLike, iou_threshold: float) -> Indices:
    """Return the indices that greedy non-maximum suppression keeps, best first.

    A box is dropped when a kept box of the same group overlaps it by more than `iou_threshold`. Of equal scores,
    the earlier row wins.
    """
    checked_boxes = _as_boxes(boxes)
    count = len(checked_boxes)
    checked_scores = np.asarray(scores, dtype=np.float64)
    checked_groups = np.asarray(groups, dtype=np.int64)
    if checked_scores.shape != (count,) or checked_groups.shape != (count,):
        raise ValueError(
            f"{count} boxes need as many scores and groups, got shapes {checked_scores.shape}"
            f" and {checked_groups.shape}"
        )
    order = np.argsort(-checked_scores, kind="stable")
    return order[_unsuppressed(checked_boxes[order], checked_groups[order], float(iou_threshold))]
