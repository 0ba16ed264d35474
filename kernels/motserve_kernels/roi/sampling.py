"""Where a RoI's bins sample the map: 2×2 bilinear samples a bin, as torchvision's aligned RoIAlign takes them.

Cell 0 holds the value at the centre of input pixels 0 to `stride`, so at stride 8 pixel 4 is position 4/8 − 0.5 = 0.
A sample more than one cell outside the map adds nothing; a nearer one takes the border's value.
"""

import numpy as np
from numba import njit

SAMPLES = 2
TAPS = 2 * SAMPLES  # The cells that one bin reads along one axis.


@njit(cache=True, nogil=True, error_model="numpy")
def fill_taps(start: float, end: float, scale: float, size: int, cells: np.ndarray, weights: np.ndarray) -> None:
    """Fill K×TAPS cells and weights for one axis. Bilinear weights factor, so two axes describe every sample."""
    grid = len(cells)
    bin_size = (end - start) * scale / grid
    for index in range(grid):
        for sample in range(SAMPLES):
            position = start * scale - 0.5 + (index + (sample + 0.5) / SAMPLES) * bin_size
            inside = -1.0 <= position <= size  # False for NaN too.
            position = min(max(position, 0.0), size - 1.0) if inside else 0.0
            low = int(position)
            share = 1.0 / SAMPLES if inside else 0.0
            cells[index, 2 * sample] = low
            cells[index, 2 * sample + 1] = min(low + 1, size - 1)
            weights[index, 2 * sample] = (1.0 - (position - low)) * share
            weights[index, 2 * sample + 1] = (position - low) * share


@njit(cache=True, nogil=True)
def empty_taps(grid: int) -> tuple[np.ndarray, np.ndarray]:
    """Room for `fill_taps`. Unsigned cells spare Numba its check for negative indices."""
    return np.empty((grid, TAPS), np.uint64), np.empty((grid, TAPS), np.float32)
