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
from motserve_kernels.compiling import compiled

Mask = NDArray[np.bool_]

HALVINGS = 3  # A cell is the mean of 8×8 of the thumbnail's pixels.
TICKS_A_SECOND = 100
#: A cell has changed if it differs by more than each of these: grey levels, a share of the picture's standard
#: deviation, and a multiple of the cells' usual difference, which noise and rain raise.
MIN_LEVELS = 1.5
CONTRAST_SHARE = 0.12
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
        edges = cv2.morphologyEx(cv2.min(cells, self.levels), cv2.MORPH_GRADIENT, _NEIGHBOURS)
        least = max(MIN_LEVELS, CONTRAST_SHARE * cv2.meanStdDev(cells)[1].item())
        after = Movement(self.levels.copy(), self.ages.copy(), self.tolerances)
        levels, ages, tolerances = (grid.ravel() for grid in after)
        flat_edges = np.asarray(edges, np.uint8).ravel()
        _note_changes(cells.ravel(), flat_edges, levels, ages, tolerances, least, _ticks(seconds))
        return after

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
        return _touch(boxes, self._cells_a_pixel(source_size), self.ages < _ticks(seconds))

    def under(self, boxes: np.ndarray, source_size: Size) -> Mask:
        """The cells that these boxes touch."""
        mask = np.zeros(self.ages.shape, np.bool_)
        _fill(boxes, self._cells_a_pixel(source_size), mask)
        return mask

    def _cells_a_pixel(self, source_size: Size) -> tuple[float, float]:
        return self.ages.shape[1] / source_size[0], self.ages.shape[0] / source_size[1]


def _ticks(seconds: float) -> int:
    return min(math.ceil(seconds * TICKS_A_SECOND), 255)


@compiled
def _note_changes(
    cells: Image, edges: Image, levels: Image, ages: Image, tolerances: Image, least: float, ticks: int
) -> None:
    """Bring `levels` and `ages` up to date. The grids are flat."""
    differences, sizes = np.zeros(511, np.int64), np.zeros(511, np.int64)  # Histograms.
    for cell in range(len(cells)):
        differences[255 + np.int64(cells[cell]) - levels[cell]] += 1
    light = _median(differences, len(cells)) - 255
    for place in range(len(differences)):
        sizes[abs(place - 255 - light)] += differences[place]
    most, noise = 2 * _median(sizes, len(cells)) + 1, 0.0
    for size in range(len(sizes)):
        noise += min(size, most) * sizes[size] / len(cells)  # A mean that leaves out what moves.
    for cell in range(len(cells)):
        unlit = int(np.int64(cells[cell]) - light)
        if abs(unlit - levels[cell]) - tolerances[cell] > max(least, NOISE_FACTOR * noise, EDGE_SHARE * edges[cell]):
            levels[cell], ages[cell] = min(max(unlit, 0), 255), 0
        else:
            ages[cell] = min(ages[cell] + ticks, 255)


@compiled
def _median(histogram: np.ndarray, total: int) -> int:
    value, count = 0, histogram[0]
    while 2 * count <= total:
        value += 1
        count += histogram[value]
    return value


@compiled
def _touch(boxes: np.ndarray, scale: tuple[float, float], mask: Mask) -> Mask:
    touches = np.zeros(len(boxes), np.bool_)
    for row in range(len(boxes)):
        for cell in _cells_under(boxes[row], scale, mask).flat:
            touches[row] |= cell
    return touches


@compiled
def _fill(boxes: np.ndarray, scale: tuple[float, float], mask: Mask) -> None:
    for row in range(len(boxes)):
        _cells_under(boxes[row], scale, mask).fill(True)


@compiled
def _cells_under(box: np.ndarray, scale: tuple[float, float], grid: Mask) -> Mask:
    left, top = int(max(box[0] * scale[0], 0)), int(max(box[1] * scale[1], 0))
    return grid[top : int(max(box[3] * scale[1] + 1, 0)), left : int(max(box[2] * scale[0] + 1, 0))]
