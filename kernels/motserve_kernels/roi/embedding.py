"""The visibility-masked embedding: RoI align and equation 14 of the PSMOT paper in one pass, then unit length.

Unit length makes the equation's division by the number of visible bins needless.
"""

import math

import numpy as np

from motserve_kernels.compiling import compiled
from motserve_kernels.cuda.gpu import CudaStream, DeviceArray
from motserve_kernels.roi.layout import RoiLayout
from motserve_kernels.roi.sampling import TAPS, axis_taps

SHORTEST_NORM = 1e-12


@compiled
def masked_embedding(maps: np.ndarray, rois: np.ndarray, masks: np.ndarray, grid: int, scale: float) -> np.ndarray:
    """Pool B×H×W×E maps into R×E unit vectors, over each mask's bins. An empty mask takes them all."""
    _, height, width, channels = maps.shape
    embeddings = np.zeros((len(rois), channels), np.float32)
    columns, column_weights = axis_taps(rois, 0, grid, scale, width)
    rows, row_weights = axis_taps(rois, 1, grid, scale, height)
    for roi in range(len(rois)):
        frame, total = maps[int(rois[roi, 0])], embeddings[roi]
        for index in range(grid * grid):
            if masks[roi] != 0 and not (masks[roi] >> np.uint64(index)) & np.uint64(1):
                continue
            i, j = divmod(index, grid)
            for y in range(TAPS):
                for x in range(TAPS):
                    row, column = rows[i, roi, y], columns[j, roi, x]
                    weight = row_weights[i, roi, y] * column_weights[j, roi, x]
                    for channel in range(channels):
                        total[channel] += weight * frame[row, column, channel]
        squared_norm = 0.0
        for channel in range(channels):
            squared_norm += total[channel] ** 2
        norm = np.float32(max(math.sqrt(squared_norm), SHORTEST_NORM))
        for channel in range(channels):
            total[channel] /= norm
    return embeddings


def launch_masked_embedding(
    stream: CudaStream,
    layout: RoiLayout,
    maps: DeviceArray,
    rois: DeviceArray,
    masks: DeviceArray,
    embeddings: DeviceArray,
) -> None:
    """Queue the kernel, which fills the first R rows of `embeddings`."""
    arguments = (maps, rois, masks, embeddings, layout.map_height, layout.map_width, layout.grid, layout.scale)
    stream.launch("roi/embedding.cu", "masked_embedding", len(rois), layout.embedding_size, *arguments)
