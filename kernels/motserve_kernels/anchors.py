"""From PSMOT's anchors to proposals, and from proposals to boxes. A few hundred rows a frame, so on the host."""

import math

import numpy as np

from motserve_kernels.compiling import compiled
from motserve_kernels.roi.layout import ROI_COLUMNS

DELTA_SCALES = (0.1, 0.1, 0.2, 0.2)
MAX_LOG_EDGE = 8.0  # e⁸ cells is far past any input; the limits only keep exp() finite.
MAX_LOG_GROWTH = math.log(1000 / 16)  # Faster R-CNN's.


@compiled
def decode_anchors(
    logits: np.ndarray, cells: np.ndarray, edges: np.ndarray, map_width: int, stride: int, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the RoIs and probabilities of the B×N anchors that reach the threshold, frame by frame."""
    rois = np.empty((logits.size, ROI_COLUMNS), np.float32)
    probabilities = np.empty(logits.size, np.float32)
    count = 0
    for frame in range(logits.shape[0]):
        for anchor in range(logits.shape[1]):
            probability = 1.0 / (1.0 + math.exp(-logits[frame, anchor]))
            if probability < threshold:
                break  # Anchors come best first.
            row, column = divmod(cells[frame, anchor], map_width)
            rois[count, 0] = frame
            for side, centre in enumerate((column, row, column, row)):
                distance = math.exp(min(edges[frame, anchor, side], MAX_LOG_EDGE))
                rois[count, 1 + side] = (centre + 0.5 + (distance if side >= 2 else -distance)) * stride
            probabilities[count] = probability
            count += 1
    return rois[:count], probabilities[:count]


@compiled
def refine_boxes(rois: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Move and resize each RoI by its prediction's deltas, which are Faster R-CNN's (dx, dy, log dw, log dh)."""
    boxes = np.empty((len(rois), 4), np.float32)
    for roi in range(len(rois)):
        deltas = predictions[roi].deltas
        for axis in range(2):
            start, size = rois[roi, 1 + axis], rois[roi, 3 + axis] - rois[roi, 1 + axis]
            centre = start + size * (0.5 + deltas[axis] * DELTA_SCALES[axis])
            half = 0.5 * size * math.exp(min(deltas[2 + axis] * DELTA_SCALES[2 + axis], MAX_LOG_GROWTH))
            boxes[roi, axis], boxes[roi, 2 + axis] = centre - half, centre + half
    return boxes
