"""The arrays and constants that the host and the kernels share."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

ROI_COLUMNS = 5
DELTAS = 4

# The same bytes as `Prediction` in visibility.cu.
PREDICTION = np.dtype(
    [
        ("class_id", np.int32),  # 0 is the background, which only the band rule can choose.
        ("visible_bins", np.int32),
        ("mean_probability", np.float32),
        ("masked_probability", np.float32),
        ("mask", np.uint64),
        ("deltas", np.float32, (DELTAS,)),
    ],
    align=True,
)


class VisibilityRule(IntEnum):
    """Which bins count as visible. The numbers are those of `Rule` in visibility.cu."""

    NONE = 0
    THRESHOLD = 1
    BAND = 2


@dataclass(frozen=True, slots=True)
class RoiLayout:
    """What is fixed for one model."""

    map_width: int
    map_height: int
    stride: int
    grid: int
    classes: int
    """Counts the background."""
    embedding_size: int
    rule: VisibilityRule
    visibility_threshold: float

    @property
    def bins(self) -> int:
        return self.grid * self.grid

    @property
    def class_map_shape(self) -> tuple[int, int, int]:
        """Of one frame."""
        return self.map_height, self.map_width, self.bins * self.classes

    @property
    def scale(self) -> float:
        """Map cells per input pixel."""
        return 1 / self.stride


def make_rois(frames: np.ndarray | int, boxes: np.ndarray) -> np.ndarray:
    """Join frame numbers and boxes into RoI rows."""
    rois = np.empty((len(boxes), ROI_COLUMNS), np.float32)
    rois[:, 0] = frames
    rois[:, 1:] = boxes
    return rois


def unpack_masks(masks: np.ndarray, grid: int) -> np.ndarray:
    """Turn R bit masks into R×K×K booleans."""
    bits = np.uint64(1) << np.arange(grid * grid, dtype=np.uint64)
    return (masks[:, None] & bits).astype(np.bool_).reshape(-1, grid, grid)
