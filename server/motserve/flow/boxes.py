"""Measures how objects moved between two frames, for `Tracker.follow`, at a small share of a detector's cost.

A grid of points on each box is followed by Lucas-Kanade optical flow on a grey thumbnail. As in Median Flow (Kalal et
al. 2010), their median shift is the box's, and the median change in their distances is its growth. N counts the boxes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from motserve.flow.lucas_kanade import follow_point, make_patches
from motserve.flow.thumbnails import Pyramid
from motserve_kernels.compiling import compiled

#: Where the points lie, in shares of a box. Its sides hold background, and its lowest part swinging legs or a shadow.
COLUMNS, ROWS = (0.25, 0.5, 0.75), (0.1, 0.25, 0.4, 0.55, 0.7)
MIN_POINTS = 3
#: The error of a velocity: this many of the box's widths a second, and this many times the spread of its points. A box
#: also moves with the limbs, which the flow leaves out.
SHIFT_ERROR = 0.15
GROWTH_ERROR = 0.2  # in its own sizes a second
SPREAD_ERROR = 3.0

_POINTS = len(COLUMNS) * len(ROWS)
_TWO_ROWS = 2 * len(COLUMNS)  # Growth is read from the pairs of points that are two rows apart.
_STILL_CAMERA = np.eye(2, 3)


class Flow(NamedTuple):
    """How N boxes moved."""

    velocities: NDArray[np.float64]
    """N×4, in the boxes' pixels a second: of the centre across and down, and of the width and height, or NaN."""
    deviations: NDArray[np.float64]
    """N×4: the standard deviation of each."""
    covered: NDArray[np.bool_]
    """Whether too little of a box is in sight, because it is behind another or outside the picture."""


def measure_flow(
    previous: Pyramid,
    current: Pyramid,
    seconds: float,
    source_size: tuple[int, int],
    boxes: NDArray[np.float64],
    missed: NDArray[np.bool_],
    camera_motion: NDArray[np.float64] | None = None,
) -> Flow:
    """Follow boxes from one thumbnail to the next.

    Args:
        previous: Of the thumbnail on which the boxes lie.
        current: Of the next, which has the same shape.
        seconds: The time between them.
        source_size: (width, height) of the frame that the boxes refer to.
        boxes: N×4 (left, top, right, bottom).
        missed: Which of them the detector last missed. They are taken to be behind the others.
        camera_motion: The 2×3 affine map between the frames, which is left out of the velocities.
    """
    height, width = previous[0].shape
    scale = width / source_size[0], height / source_size[1]
    affine = _STILL_CAMERA if camera_motion is None else camera_motion
    return Flow(*_measure(previous, current, seconds, scale, boxes, missed, affine))


@compiled
def _measure(
    previous: Pyramid,
    current: Pyramid,
    seconds: float,
    scale: tuple[float, float],
    boxes: np.ndarray,
    missed: np.ndarray,
    affine: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    velocities, deviations = np.empty((len(boxes), 4)), np.empty((len(boxes), 4))
    covered, nearer = np.empty(len(boxes), np.bool_), np.empty((len(boxes), 4))
    patches, moves, ordered = make_patches(), np.empty((4, _POINTS)), np.empty(_POINTS)
    for row in range(len(boxes)):
        size = boxes[row, 2] - boxes[row, 0], boxes[row, 3] - boxes[row, 1]
        occluders, in_sight = nearer[: _find_occluders(boxes, missed, row, scale, nearer)], 0
        for point in range(_POINTS):
            x = boxes[row, 0] + COLUMNS[point % len(COLUMNS)] * size[0]
            y = boxes[row, 1] + ROWS[point // len(COLUMNS)] * size[1]
            across = down = growth = math.nan
            if _is_in_sight(x * scale[0], y * scale[1], previous[0].shape, occluders):
                in_sight += 1
                across, down = _own_move(previous, current, x, y, scale, affine, patches)
            if point >= _TWO_ROWS:
                growth = (down - moves[1, point - _TWO_ROWS]) / (ROWS[2] - ROWS[0])
            moves[0, point], moves[1, point] = across, down
            moves[2, point], moves[3, point] = growth * size[0] / size[1], growth
        covered[row] = in_sight < MIN_POINTS
        for axis in range(4):
            samples = moves[axis]
            shift = _median(samples, ordered)
            for point in range(_POINTS):
                samples[point] = abs(samples[point] - shift)
            error = SHIFT_ERROR * size[0] if axis < 2 else GROWTH_ERROR * size[axis - 2]
            velocities[row, axis] = shift / seconds
            deviations[row, axis] = math.hypot(error, SPREAD_ERROR * _median(samples, ordered) / seconds)
    return velocities, deviations, covered


@compiled
def _find_occluders(
    boxes: np.ndarray, missed: np.ndarray, row: int, scale: tuple[float, float], found: np.ndarray
) -> int:
    """Note the boxes in front of this one, in the thumbnail's pixels, and count them. A lower box is nearer."""
    count = 0
    for other in range(len(boxes)):
        if boxes[other, 2] < boxes[row, 0] or boxes[other, 0] > boxes[row, 2]:
            continue
        is_lower = boxes[other, 3] > boxes[row, 3] or (boxes[other, 3] == boxes[row, 3] and other > row)
        if is_lower if missed[other] == missed[row] else missed[row]:
            for side in range(4):
                found[count, side] = boxes[other, side] * scale[side % 2]
            count += 1
    return count


@compiled
def _is_in_sight(x: float, y: float, shape: tuple[int, ...], occluders: np.ndarray) -> bool:
    for row in range(len(occluders)):
        if occluders[row, 0] <= x < occluders[row, 2] and occluders[row, 1] <= y < occluders[row, 3]:
            return False
    return 1 <= x < shape[1] - 1 and 1 <= y < shape[0] - 1


@compiled
def _own_move(
    previous: Pyramid,
    current: Pyramid,
    x: float,
    y: float,
    scale: tuple[float, float],
    affine: np.ndarray,
    patches: np.ndarray,
) -> tuple[float, float]:
    """Return how far a point of the source has moved, beyond where the camera's motion carried it."""
    carried_x = affine[0, 0] * x + affine[0, 1] * y + affine[0, 2] - x
    carried_y = affine[1, 0] * x + affine[1, 1] * y + affine[1, 2] - y
    # Optical flow counts from the first pixel's centre, and boxes from its corner.
    across, down = follow_point(
        previous, current, x * scale[0] - 0.5, y * scale[1] - 0.5, carried_x * scale[0], carried_y * scale[1], patches
    )
    return across / scale[0] - carried_x, down / scale[1] - carried_y


@compiled
def _median(samples: np.ndarray, ordered: np.ndarray) -> float:
    """Of the values that are not NaN, if there are enough. It sorts by insertion: `np.sort` is slow to compile."""
    count = 0
    for value in samples:
        if math.isfinite(value):
            place = count
            while place and ordered[place - 1] > value:
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = value
            count += 1
    return (ordered[(count - 1) // 2] + ordered[count // 2]) / 2 if count >= MIN_POINTS else math.nan
