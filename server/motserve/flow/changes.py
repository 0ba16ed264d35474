"""What the differences between two thumbnails of one shape say, before anything is followed."""

import cv2
import numpy as np

from motserve.flow.thumbnails import Image
from motserve_kernels.compiling import compiled

#: The stillness test looks at edges, pixels that differ from their neighbours by this many grey levels: a camera that
#: moves changes most of them by much of that, while people who move change only their own.
EDGE_LEVELS = 24
CHANGE_LEVELS = 6
STILL_SHARE = 0.3
#: The camera is still too if this share of the textured cells of a grid have hardly changed: a train may fill the rest.
STILL_CELL_SHARE = 0.2
GRID_COLUMNS, GRID_ROWS = 16, 9
#: A cell is textured if over this share of it is edges, and has hardly changed if at most this share of those have.
SMALL_SHARE = 1 / 20


def has_mostly_changed(previous: Image, current: Image) -> bool:
    """Return whether over half of the pixels differ."""
    return bool(2 * np.count_nonzero(cv2.absdiff(previous, current) > CHANGE_LEVELS) > current.size)


@compiled
def is_still(previous: Image, current: Image) -> bool:
    """Return whether enough of the textured picture has not changed for the camera to be still."""
    edges, changed = _count_edges(previous, current)
    width, cell_pixels = current.shape[1], current.size / (GRID_COLUMNS * GRID_ROWS)
    all_edges = all_changed = textured_cells = unchanged_cells = 0
    for row in range(GRID_ROWS):
        for column in range(GRID_COLUMNS):
            cell_edges = cell_changed = 0
            for x in range(column * width // GRID_COLUMNS, (column + 1) * width // GRID_COLUMNS):
                cell_edges, cell_changed = cell_edges + edges[row, x], cell_changed + changed[row, x]
            all_edges, all_changed = all_edges + cell_edges, all_changed + cell_changed
            if cell_edges > SMALL_SHARE * cell_pixels:
                textured_cells += 1
                unchanged_cells += cell_changed <= SMALL_SHARE * cell_edges
    return all_changed <= STILL_SHARE * all_edges or unchanged_cells > STILL_CELL_SHARE * textured_cells


@compiled
def _count_edges(previous: Image, current: Image) -> tuple[np.ndarray, np.ndarray]:
    """For each row of the grid and each column of pixels, count the edges, and those of them that have changed."""
    height, width = current.shape
    edges, changed = np.zeros((GRID_ROWS, width), np.int16), np.zeros((GRID_ROWS, width), np.int16)
    least, most = np.empty(width + 2, np.uint8), np.empty(width + 2, np.uint8)
    for y in range(height):
        row, above, below = y * GRID_ROWS // height, current[max(y - 1, 0)], current[min(y + 1, height - 1)]
        before, after, row_edges, row_changed = previous[y], current[y], edges[row], changed[row]
        for x in range(width):
            least[x + 1], most[x + 1] = min(above[x], after[x], below[x]), max(above[x], after[x], below[x])
        least[0], most[0], least[-1], most[-1] = least[1], most[1], least[-2], most[-2]
        for x in range(width):
            is_edge = max(most[x], most[x + 1], most[x + 2]) - min(least[x], least[x + 1], least[x + 2]) > EDGE_LEVELS
            row_edges[x] += is_edge
            row_changed[x] += is_edge & (max(before[x], after[x]) - min(before[x], after[x]) > CHANGE_LEVELS)
    return edges, changed
