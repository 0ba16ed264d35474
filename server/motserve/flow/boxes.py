"""Measures how objects moved between two frames, for `Tracker.follow`, at a small share of a detector's cost.

A grid of points on each box is followed by Lucas-Kanade optical flow on a grey thumbnail. As in Median Flow (Kalal et
al. 2010), their median shift is the box's, and the median change in their distances is its growth. N counts the boxes.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from motserve.flow.thumbnails import Image
from motserve_kernels.compiling import compiled

#: Where the points lie, in shares of a box. Its sides hold background, and its lowest part swinging legs or a shadow.
COLUMNS, ROWS = (0.25, 0.5, 0.75), (0.1, 0.25, 0.4, 0.55, 0.7)
MIN_POINTS = 3
#: The error of a velocity: this many of the box's widths a second, and this many times the spread of its points. A box
#: also moves with the limbs, which the flow leaves out.
SHIFT_ERROR = 0.15
GROWTH_ERROR = 0.2  # in its own sizes a second
SPREAD_ERROR = 3.0
WINDOW = (8, 8)  # OpenCV's vector instructions take eight pixels of a row.
#: On a box of fewer of the thumbnail's pixels, the windows would nearly coincide, so only the middle column is used.
SMALL_PIXELS = 16 * 16
LEVELS = 2  # Of the pyramid, beside the thumbnail itself.
REACH = 24  # The flow follows a point for about this many of the thumbnail's pixels.
STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)  # steps, and pixels
#: A window is not followed unless it has this much slope in every direction, in grey levels a pixel.
MIN_SLOPE = 0.64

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
    previous: Image,
    current: Image,
    seconds: float,
    source_size: tuple[int, int],
    boxes: NDArray[np.float64],
    missed: NDArray[np.bool_],
    camera_motion: NDArray[np.float64] | None = None,
    standing: NDArray[np.bool_] | None = None,
) -> Flow:
    """Follow boxes from one thumbnail to the next.

    Args:
        previous: The thumbnail on which the boxes lie.
        current: The next, which has the same shape.
        seconds: The time between them.
        source_size: (width, height) of the frame that the boxes refer to.
        boxes: N×4 (left, top, right, bottom).
        missed: Which of them the detector last missed. They are taken to be behind the others.
        camera_motion: The 2×3 affine map between the frames, which is left out of the velocities.
        standing: Which boxes need no following. They still hide others.
    """
    height, width = previous.shape
    scale = width / source_size[0], height / source_size[1]
    affine = _STILL_CAMERA if camera_motion is None else camera_motion
    standing = np.zeros(len(boxes), np.bool_) if standing is None else standing
    starts, guesses, places, covered = _place_points(boxes, missed, standing, scale, (width, height), affine)
    shifts = np.full((len(boxes) * _POINTS, 2), np.nan)
    if len(places):
        shifts[places] = _follow(previous, current, starts, guesses) / scale
    return Flow(*_summarise(boxes, shifts, seconds), covered)


def _follow(previous: Image, current: Image, starts: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """How far from its guess each point has gone, or NaN. The pyramids are the cost, so they span only the points."""
    left, top, width, height = cv2.boundingRect(np.concatenate([starts, guesses]))
    corner = np.array([max(left - REACH, 0), max(top - REACH, 0)])
    part = np.s_[corner[1] : top + height + REACH, corner[0] : left + width + REACH]
    starts, guesses = (starts - corner).astype(np.float32), (guesses - corner).astype(np.float32)
    ends, found, _ = cv2.calcOpticalFlowPyrLK(
        previous[part],
        current[part],
        starts,
        guesses.copy(),
        winSize=WINDOW,
        maxLevel=LEVELS,
        criteria=STOP,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW | cv2.OPTFLOW_LK_GET_MIN_EIGENVALS,  # The second spares it the residuals.
        minEigThreshold=MIN_SLOPE**2 / 1024,  # OpenCV's unit.
    )
    return np.where(found, ends - guesses, np.nan)


@compiled
def _place_points(
    boxes: np.ndarray,
    missed: np.ndarray,
    standing: np.ndarray,
    scale: tuple[float, float],
    size: tuple[int, int],
    affine: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the points that are in sight, where the camera carries them, their numbers, and the covered boxes."""
    starts, guesses = np.empty((len(boxes) * _POINTS, 2), np.float32), np.empty((len(boxes) * _POINTS, 2), np.float32)
    places, covered = np.empty(len(starts), np.int64), np.zeros(len(boxes), np.bool_)
    nearer, count = np.empty((len(boxes), 4)), 0
    for row in range(len(boxes)):
        if standing[row]:
            continue
        occluders, first = nearer[: _find_occluders(boxes, missed, row, scale, nearer)], count
        pixels = (boxes[row, 2] - boxes[row, 0]) * (boxes[row, 3] - boxes[row, 1]) * scale[0] * scale[1]
        for point in range(1, _POINTS, len(COLUMNS)) if pixels < SMALL_PIXELS else range(_POINTS):
            x = boxes[row, 0] + COLUMNS[point % len(COLUMNS)] * (boxes[row, 2] - boxes[row, 0])
            y = boxes[row, 1] + ROWS[point // len(COLUMNS)] * (boxes[row, 3] - boxes[row, 1])
            carried_x = (affine[0, 0] * x + affine[0, 1] * y + affine[0, 2]) * scale[0]
            carried_y = (affine[1, 0] * x + affine[1, 1] * y + affine[1, 2]) * scale[1]
            x, y = x * scale[0], y * scale[1]
            if _is_in_sight(x, y, size, occluders) and _is_in_sight(carried_x, carried_y, size, occluders[:0]):
                # Optical flow counts from the first pixel's centre, and boxes from its corner.
                starts[count, 0], starts[count, 1] = x - 0.5, y - 0.5
                guesses[count, 0], guesses[count, 1] = carried_x - 0.5, carried_y - 0.5
                places[count] = row * _POINTS + point
                count += 1
        covered[row] = count - first < MIN_POINTS
    return starts[:count], guesses[:count], places[:count], covered


@compiled
def _summarise(boxes: np.ndarray, shifts: np.ndarray, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each box's velocities and their deviations, from its points' shifts."""
    velocities, deviations = np.empty((len(boxes), 4)), np.empty((len(boxes), 4))
    moves, ordered = np.empty((4, _POINTS)), np.empty(_POINTS)
    for row in range(len(boxes)):
        size = boxes[row, 2] - boxes[row, 0], boxes[row, 3] - boxes[row, 1]
        for point in range(_POINTS):
            across, down, growth = shifts[row * _POINTS + point, 0], shifts[row * _POINTS + point, 1], math.nan
            if point >= _TWO_ROWS:
                growth = (down - moves[1, point - _TWO_ROWS]) / (ROWS[2] - ROWS[0])
            moves[0, point], moves[1, point] = across, down
            moves[2, point], moves[3, point] = growth * size[0] / size[1], growth
        for axis in range(4):
            samples = moves[axis]
            shift = _median(samples, ordered)
            for point in range(_POINTS):
                samples[point] = abs(samples[point] - shift)
            error = SHIFT_ERROR * size[0] if axis < 2 else GROWTH_ERROR * size[axis - 2]
            velocities[row, axis] = shift / seconds
            deviations[row, axis] = math.hypot(error, SPREAD_ERROR * _median(samples, ordered) / seconds)
    return velocities, deviations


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
def _is_in_sight(x: float, y: float, size: tuple[int, int], occluders: np.ndarray) -> bool:
    for row in range(len(occluders)):
        if occluders[row, 0] <= x < occluders[row, 2] and occluders[row, 1] <= y < occluders[row, 3]:
            return False
    return 1 <= x < size[0] - 1 and 1 <= y < size[1] - 1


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
