"""Sorts detections from left to right, so that a search looks only at those near one place."""

import numpy as np

from motserve.tracking.compiler import compiled
from motserve.tracking.state.columns import Rows
from motserve.tracking.state.records import Detection
from motserve_kernels.boxes import Box

#: No search returns more detections, or thousands of boxes piled on one spot would cost quadratic time.
MAX_NEIGHBOURS = 500

#: The detections' rows in that order, their centres across and down, and room for a search's result.
Index = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@compiled
def index_centres(detections: Rows[Detection]) -> Index:
    """Sort the detections by their centres."""
    across, down = np.empty(len(detections)), np.empty(len(detections))
    for row, detection in enumerate(detections):
        across[row] = detection.position[0]
    rows = np.argsort(across, kind="mergesort")
    for place, row in enumerate(rows):
        across[place], down[place] = detections[row].position[0], detections[row].position[1]
    return rows, across, down, np.empty(min(len(detections), MAX_NEIGHBOURS), np.int64)


@compiled
def centred_in(index: Index, region: Box) -> np.ndarray:
    """Return the rows of the detections whose centres lie in a region. The next search overwrites them."""
    rows, across, down, found = index
    count = 0
    for place in range(np.searchsorted(across, region[0]), len(rows)):
        if across[place] > region[2] or count == len(found):
            break
        found[count] = rows[place]
        count += region[1] <= down[place] <= region[3]
    return found[:count]
