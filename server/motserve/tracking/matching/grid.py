"""Buckets detections by their centres, so that a track looks only at its neighbours and a frame costs linear time."""

import math
from typing import NamedTuple

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import Detection, Track
from motserve_kernels.boxes import Box

#: No search looks at more detections, or thousands of boxes piled on one spot would cost quadratic time.
MAX_NEIGHBOURS = 500


class Grid(NamedTuple):
    """Square cells in reading order: those from `a` up to `b` hold `members[starts[a]:starts[b]]`."""

    left: float
    top: float
    cell_size: float
    columns: int
    rows: int
    starts: np.ndarray
    members: np.ndarray


@compiled
def cell_along(offset: float, cell_size: float, cells: int) -> int:
    """Return the column or row at an offset from the grid's corner; beyond the grid, the outermost."""
    place = offset / cell_size
    return int(min(place, cells - 1.0)) if place > 0 else 0  # NaN too must give a cell that exists.


@compiled
def build_grid(detections: Rows[Detection]) -> Grid:
    """Return a grid of about one cell a detection, filled by a counting sort. There must be a detection."""
    count = len(detections)
    left = top = math.inf
    right = bottom = -math.inf
    for detection in detections:
        left, right = min(left, detection.position[0]), max(right, detection.position[0])
        top, bottom = min(top, detection.position[1]), max(bottom, detection.position[1])
    width, height = right - left, bottom - top
    cell_size = max(math.sqrt(width * height / count), max(width, height) / count, 1.0)
    columns, rows = int(width / cell_size) + 1, int(height / cell_size) + 1
    cells = np.empty(count, np.int64)
    starts = np.zeros(columns * rows + 1, np.int64)
    for index in range(count):
        position = detections[index].position
        row = cell_along(position[1] - top, cell_size, rows)
        cells[index] = row * columns + cell_along(position[0] - left, cell_size, columns)
        starts[cells[index]] += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    members = np.empty(count, np.int64)
    for index in range(count - 1, -1, -1):
        starts[cells[index]] -= 1
        members[starts[cells[index]]] = index
    return Grid(left, top, cell_size, columns, rows, starts, members)


@compiled
def gather(grid: Grid, region: Box, found: np.ndarray) -> int:
    """Fill `found` with the detections of the cells that a region touches, while it has room. Return how many."""
    first_column = cell_along(region[0] - grid.left, grid.cell_size, grid.columns)
    last_column = cell_along(region[2] - grid.left, grid.cell_size, grid.columns)
    first_row = cell_along(region[1] - grid.top, grid.cell_size, grid.rows)
    count = 0
    for row in range(first_row, cell_along(region[3] - grid.top, grid.cell_size, grid.rows) + 1):
        cell = row * grid.columns
        for member in range(grid.starts[cell + first_column], grid.starts[cell + last_column + 1]):
            if count == len(found):
                return count
            found[count] = grid.members[member]
            count += 1
    return count


@compiled
def gather_near(record: Track | Detection, grid: Grid, found: np.ndarray) -> int:
    """The same for the detections that could overlap a box, unless they are several times its size."""
    x, y, reach = record.position[0], record.position[1], 2 * max(record.position[2], record.position[3])
    return gather(grid, (x - reach, y - reach, x + reach, y + reach), found)
