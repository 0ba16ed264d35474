"""Position-sensitive RoI align: bin (i, j) of a RoI pools only from the maps' channel group i·K + j."""

import math

import numpy as np

from motserve_kernels.compiling import compiled
from motserve_kernels.cuda.gpu import CudaStream, DeviceArray
from motserve_kernels.roi.layout import RoiLayout
from motserve_kernels.roi.sampling import TAPS, axis_taps

THREADS = 256


@compiled
def _top_down(rows: np.ndarray, height: int) -> np.ndarray:
    """The order that sorts these map rows, by counting."""
    starts, order = np.zeros(height + 1, np.uint32), np.empty(len(rows), np.uint32)
    for row in rows:
        starts[row + 1] += 1
    for row in range(height):
        starts[row + 1] += starts[row]
    for place, row in enumerate(rows):
        order[starts[row]] = place
        starts[row] += 1
    return order


@compiled
def ps_roi_align(maps: np.ndarray, rois: np.ndarray, grid: int, scale: float) -> np.ndarray:
    """Pool B×H×W×(K²·C) maps into R×K²×C values."""
    _, height, width, depth = maps.shape
    channels = depth // (grid * grid)
    pooled = np.empty((len(rois), grid * grid, channels), np.float32)
    columns, column_weights = axis_taps(rois, 0, grid, scale, width)
    rows, row_weights = axis_taps(rois, 1, grid, scale, height)
    # Each RoI's rows of bins, from the top of the map down: a map too large for the cache is then read only once.
    for place in _top_down(rows.reshape(-1, TAPS)[:, 0], height):
        i, roi = divmod(place, np.uint32(len(rois)))
        frame = np.uint32(rois[roi, 0])
        for j in range(grid):
            index = i * grid + j
            for channel in range(channels):
                plane = np.uint32(index * channels + channel)
                total = np.float32(0)
                for y in range(TAPS):
                    line = np.float32(0)
                    for x in range(TAPS):
                        line += column_weights[j, roi, x] * maps[frame, rows[i, roi, y], columns[j, roi, x], plane]
                    total += row_weights[i, roi, y] * line
                pooled[roi, index, channel] = total
    return pooled


def launch_ps_roi_align(
    stream: CudaStream, layout: RoiLayout, maps: DeviceArray, rois: DeviceArray, pooled: DeviceArray
) -> None:
    """Queue the kernel, which fills the first R rows of `pooled`."""
    depth = maps.shape[-1]
    blocks = math.ceil(len(rois) * depth / THREADS)
    sizes = (len(rois), layout.map_height, layout.map_width, layout.grid, depth // layout.bins)
    stream.launch("roi/ps_roi_align.cu", "ps_roi_align", blocks, THREADS, maps, rois, pooled, *sizes, layout.scale)
