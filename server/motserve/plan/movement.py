"""Where a still camera's picture changes: a motion history image, on a coarse grid that fits in a checkpoint.

A cell is compared with its brightness when it last changed, and not with the frame before, so slow movement adds up.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from motserve.flow.thumbnails import Image
from motserve_engines.manifest import Size

Mask = NDArray[np.bool_]

HALVINGS = 3  # A cell is the mean of 8×8 of the thumbnail's pixels.
TICKS_A_SECOND = 100
#: A cell has changed if it differs by more than each of these: grey levels, a share of the picture's standard
#: deviation, and a multiple of the cells' usual difference, which noise and rain raise.
MIN_LEVELS = 1.5
CONTRAST_SHARE = 0.07
NOISE_FACTOR = 5.0
#: It must differ by this share of the contrast around it too, which covers a camera that trembles by part of a pixel.
EDGE_SHARE = 0.1
#: A change counts as movement for this long.
RECENT_SECONDS = 0.2
#: The share by which a cell's tolerance grows when a look finds nothing moving in it, and falls with each whole frame.
TOLERANCE_GROWTH = 1 / 4
TOLERANCE_DECAY = 1 / 12

_NEIGHBOURS = np.ones((3, 3), np.uint8)
_RECENT_TICKS = round(RECENT_SECONDS * TICKS_A_SECOND)


def cells_of(thumbnail: Image) -> Image:
    """Each cell's brightness."""
    for _ in range(HALVINGS):
        height, width = thumbnail.shape
        thumbnail = np.asarray(cv2.resize(thumbnail, ((width + 1) // 2, (height + 1) // 2)), np.uint8)
    return thumbnail


class Movement(NamedTuple):
    """Three grids of one shape. They are never changed."""

    levels: Image
    """Each cell's brightness when it last changed."""
    ages: Image
    """The ticks since then, as far as a byte counts."""
    tolerances: Image
    """By how much more than the others a cell must change, since it has changed for nothing: a tree, a clock."""

    @classmethod
    def start(cls, cells: Image, is_moving: bool = False) -> "Movement":
        """With nothing to compare: no cell is at rest, and if the camera `is_moving`, all have just changed."""
        return cls(cells, np.full_like(cells, 0 if is_moving else _RECENT_TICKS), np.zeros_like(cells))

    @property
    def recent(self) -> Mask:
        """The cells in which something moves."""
        return self.ages < _RECENT_TICKS

    def advanced(self, cells: Image, seconds: float) -> "Movement":
        """After a frame that comes so many seconds later. A change of the whole picture's light is no movement."""
        differences = cells.astype(np.int16) - self.levels
        light = _median(differences)
        sizes = np.abs(differences - light)
        noise = np.minimum(sizes, 2 * _median(sizes) + 1).sum() / sizes.size  # A mean that leaves out what moves.
        least = max(MIN_LEVELS, CONTRAST_SHARE * cv2.meanStdDev(cells)[1].item(), NOISE_FACTOR * noise)
        edges = cv2.morphologyEx(cv2.min(cells, self.levels), cv2.MORPH_GRADIENT, _NEIGHBOURS)
        changed = sizes - self.tolerances > np.maximum(least, np.float32(EDGE_SHARE) * edges)
        ages = np.asarray(cv2.add(self.ages, np.full_like(cells, _ticks(seconds))), np.uint8)
        ages[changed] = 0
        unlit = np.clip(cells.astype(np.int16) - light, 0, 255).astype(np.uint8) if light else cells
        return Movement(np.where(changed, unlit, self.levels), ages, self.tolerances)

    def refreshed(self, cells: Image) -> "Movement":
        """After the whole frame was detected. The light's drift is forgotten, and so is a little of each tolerance."""
        return Movement(cells, self.ages, (self.tolerances * (1 - TOLERANCE_DECAY)).astype(np.uint8))

    def taught(self, fruitless: Mask, travelled: Mask) -> "Movement":
        """After a look: less sensitive where it found nothing to move, and more so where objects do pass."""
        grown = np.minimum(self.tolerances * (1 + TOLERANCE_GROWTH) + 1, 255).astype(np.uint8)
        tolerances = np.where(fruitless, grown, self.tolerances)
        return self._replace(tolerances=np.where(travelled, self.tolerances // 2, tolerances))

    def cell_size(self, source_size: Size) -> NDArray[np.float64]:
        """A cell's width and height in the source's pixels."""
        return np.divide(source_size, self.ages.shape[::-1])

    def has_changed(self, boxes: np.ndarray, source_size: Size, seconds: float) -> Mask:
        """For each box, whether a cell that it touches has changed in the last so many seconds."""
        sums = cv2.integral((self.ages < _ticks(seconds)).view(np.uint8))
        left, top, right, bottom = self._spans(boxes, source_size).T
        return np.asarray(sums[bottom, right] + sums[top, left] > sums[top, right] + sums[bottom, left])

    def under(self, boxes: np.ndarray, source_size: Size) -> Mask:
        """The cells that these boxes touch."""
        mask = np.zeros(self.ages.shape, np.bool_)
        for left, top, right, bottom in self._spans(boxes, source_size).tolist():
            mask[top:bottom, left:right] = True
        return mask

    def _spans(self, boxes: np.ndarray, source_size: Size) -> NDArray[np.intp]:
        (rows, columns), (width, height) = self.ages.shape, source_size
        spans = np.floor(boxes * ((columns / width, rows / height) * 2)) + np.array([0, 0, 1, 1])
        return np.minimum(np.maximum(spans, 0), (columns, rows) * 2).astype(np.intp)


def _ticks(seconds: float) -> int:
    return min(math.ceil(seconds * TICKS_A_SECOND), 255)


def _median(values: np.ndarray) -> int:
    return int(np.partition(values.ravel(), values.size // 2)[values.size // 2])
