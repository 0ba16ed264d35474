"""Measures how objects moved between two frames, for `Tracker.follow`, at a small share of a detector's cost.

A grid of points on each box is followed by Lucas-Kanade optical flow on a grey thumbnail. As in Median Flow (Kalal et
al. 2010), their median shift is the box's, and the median change in their distances is its growth. N counts the boxes.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from motserve.camera_motion import Image

THUMBNAIL_PIXELS = 512 * 288
#: Where the points lie, in shares of a box. Its sides hold background, and its lowest part swinging legs or a shadow.
COLUMNS, ROWS = np.linspace(0.25, 0.75, 3), np.linspace(0.1, 0.7, 5)
MIN_POINTS = 3
WINDOW = (7, 7)
LEVELS = 2
STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)  # steps, and thumbnail pixels
#: A point is not followed unless its window has over half a grey level a pixel of slope in every direction.
MIN_TEXTURE = 4e-4
#: Something has moved if this many thumbnail pixels have changed by this many grey levels.
CHANGED_PIXELS = 8
CHANGE_LEVELS = 16

_GRID = np.stack(np.meshgrid(COLUMNS, ROWS), axis=-1).reshape(-1, 2)
_GROWTH_ROWS = 2 * len(COLUMNS)  # Growth is read from the pairs of points that are two rows apart.


class Flow(NamedTuple):
    """How N boxes moved."""

    shifts: NDArray[np.float64]
    """N×4, in the boxes' pixels: of the centre across and down, and of the width and height. NaN if not followed."""
    spreads: NDArray[np.float64]
    """N×4: the median distance of a box's points from each of those."""
    covered: NDArray[np.bool_]
    """Whether too little of a box is in sight, because it is behind another or outside the picture."""


def thumbnail(image: Image) -> Image:
    """Return a BGR or grey image as the grey copy that flow is measured on."""
    height, width = image.shape[:2]
    shrink = min((THUMBNAIL_PIXELS / (width * height)) ** 0.5, 1.0)
    small = cv2.resize(image, (max(1, round(width * shrink)), max(1, round(height * shrink))))
    return np.asarray(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY) if small.ndim == 3 else small, np.uint8)


def has_changed(previous: Image, current: Image) -> bool:
    """Return whether anything has moved between two thumbnails."""
    return bool(np.count_nonzero(cv2.absdiff(previous, current) > CHANGE_LEVELS) >= CHANGED_PIXELS)


def measure_flow(
    previous: Image,
    current: Image,
    source_size: tuple[int, int],
    boxes: NDArray[np.float64],
    missed: NDArray[np.bool_],
    camera_motion: NDArray[np.float64] | None = None,
) -> Flow:
    """Follow boxes from one thumbnail to the next.

    Args:
        previous: The thumbnail on which the boxes lie.
        current: The next, of the same shape.
        source_size: (width, height) of the frame that the boxes refer to.
        boxes: N×4 (left, top, right, bottom).
        missed: Which of them the detector last missed. They are taken to be behind the others.
        camera_motion: The 2×3 affine map between the frames, which is left out of the shifts.
    """
    scale = np.divide(previous.shape[::-1], source_size)
    sizes = boxes[:, 2:] - boxes[:, :2]
    starts = boxes[:, None, :2] + _GRID * sizes[:, None]
    clear = _are_in_sight(starts * scale, boxes * np.tile(scale, 2), missed, previous.shape)
    carried = starts if camera_motion is None else starts @ camera_motion[:, :2].T + camera_motion[:, 2]
    moves = np.full(starts.shape, np.nan)
    if clear.any():
        # Optical flow counts from the first pixel's centre, and boxes from its corner.
        first, guess = ((points[clear] * scale - 0.5).astype(np.float32) for points in (starts, carried))
        ends, found, _ = cv2.calcOpticalFlowPyrLK(
            previous,
            current,
            first,
            guess.copy(),
            winSize=WINDOW,
            maxLevel=LEVELS,
            criteria=STOP,
            minEigThreshold=MIN_TEXTURE,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        moves[clear] = np.where(found == 1, (ends - guess) / scale, np.nan)
    growths = np.full(starts.shape, np.nan)
    stretch = (moves[:, _GROWTH_ROWS:, 1] - moves[:, :-_GROWTH_ROWS, 1]) / (ROWS[2] - ROWS[0])
    growths[:, _GROWTH_ROWS:] = stretch[..., None] * (sizes / sizes[:, 1:])[:, None]
    samples = np.concatenate([moves, growths], axis=2)
    shifts = _median(samples)
    return Flow(shifts, _median(np.abs(samples - shifts[:, None])), clear.sum(axis=1) < MIN_POINTS)


def _are_in_sight(points: np.ndarray, boxes: np.ndarray, missed: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Paint the boxes from the back to the front, and see whose each point is. A lower box is nearer."""
    limits = np.array(shape[::-1])
    owners = np.full(shape, -1, np.int16)
    spans = boxes.clip(0, np.tile(limits, 2)).round().astype(int).tolist()
    for row in np.lexsort((boxes[:, 3], ~missed)).tolist():
        left, top, right, bottom = spans[row]
        owners[top:bottom, left:right] = row
    cells = points.clip(0, limits - 1).astype(int)
    inside = ((points >= 1) & (points < limits - 1)).all(axis=2)
    return inside & (owners[cells[..., 1], cells[..., 0]] == np.arange(len(boxes))[:, None])


def _median(samples: np.ndarray) -> np.ndarray:
    """Along the second axis, of the values that are not NaN, if there are enough. `np.nanmedian` is far slower."""
    counts = np.isfinite(samples).sum(axis=1, keepdims=True)
    middles = np.take_along_axis(np.sort(samples, axis=1), np.concatenate([(counts - 1) // 2, counts // 2], axis=1), 1)
    return np.where(counts[:, 0] >= MIN_POINTS, middles.mean(axis=1), np.nan)
