"""Where a RoI's bins sample the map: 2×2 bilinear samples a bin, as torchvision's aligned RoIAlign takes them.

Cell 0 holds the value at the centre of input pixels 0 to `stride`, so at stride 8 pixel 4 is position 4/8 − 0.5 = 0.
A sample more than one cell outside the map adds nothing; a nearer one takes the border's value.
"""

import numpy as np

from motserve_kernels.compiling import compiled

SAMPLES = 2
TAPS = 2 * SAMPLES  # The cells that one bin reads along one axis.


@compiled
def axis_taps(rois: np.ndarray, axis: int, grid: int, scale: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return K×R×TAPS cells and their weights along x (axis 0) or y. Bilinear weights factor, so two axes tell all."""
    cells = np.empty((grid, len(rois), TAPS), np.uint32)  # Unsigned spares Numba its check for negative indices.
    weights = np.empty((grid, len(rois), TAPS), np.float32)
    for index in range(grid):
        for roi in range(len(rois)):
            start, end = rois[roi, 1 + axis], rois[roi, 3 + axis]
            bin_size = (end - start) * scale / grid
            for sample in range(SAMPLES):
                position = start * scale - 0.5 + (index + (sample + 0.5) / SAMPLES) * bin_size
                inside = -1.0 <= position <= size  # False for NaN too.
                position = min(max(position, 0.0), size - 1.0) if inside else 0.0
                low = int(position)
                share = 1.0 / SAMPLES if inside else 0.0
                cells[index, roi, 2 * sample] = low
                cells[index, roi, 2 * sample + 1] = min(low + 1, size - 1)
                weights[index, roi, 2 * sample] = (1.0 - (position - low)) * share
                weights[index, roi, 2 * sample + 1] = (position - low) * share
    return cells, weights
