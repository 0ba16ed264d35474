"""Visibility-masked aggregation: equations 8 to 13 of the PSMOT paper, and our threshold rule for equation 11."""

import math

import numpy as np

from motserve_kernels.compiling import compiled
from motserve_kernels.cuda.gpu import CudaStream, DeviceArray
from motserve_kernels.roi.layout import DELTAS, PREDICTION, RoiLayout, VisibilityRule

MAX_BINS = 64
SCORE_THREADS = 64
BAND_SLACK = 1e-6  # Equal bins have no spread, and rounding alone must not put them outside the band.


@compiled
def _softmax(logits: np.ndarray, probabilities: np.ndarray) -> None:
    """Turn one RoI's K²×C logits into probabilities, bin by bin."""
    bins, classes = logits.shape
    for index in range(bins):
        peak = logits[index, 0]
        for class_id in range(1, classes):
            peak = max(peak, logits[index, class_id])
        total = np.float32(0)
        for class_id in range(classes):
            probabilities[index, class_id] = math.exp(logits[index, class_id] - peak)
            total += probabilities[index, class_id]
        for class_id in range(classes):
            probabilities[index, class_id] /= total


@compiled
def _masked_mean(values: np.ndarray, column: int, mask: np.uint64) -> float:
    """Average one column over the mask's bins. An empty mask takes them all."""
    total, count = 0.0, 0
    for index in range(len(values)):
        if mask == 0 or (mask >> np.uint64(index)) & np.uint64(1):
            total += values[index, column]
            count += 1
    return total / count


@compiled
def _visible_range(
    probabilities: np.ndarray, class_id: int, mean: float, rule: int, threshold: float
) -> tuple[float, float]:
    """The probabilities at which a bin counts as visible."""
    if rule != VisibilityRule.BAND:
        return (threshold if rule == VisibilityRule.THRESHOLD else 0.0), math.inf
    squares = 0.0
    for index in range(len(probabilities)):
        squares += (probabilities[index, class_id] - mean) ** 2
    spread = math.sqrt(squares / len(probabilities)) + BAND_SLACK
    return mean - spread, mean + spread


@compiled
def _centre_inside(start: float, end: float, scale: float, grid: int, index: int, size: int) -> bool:
    return 0.0 <= (start + (index + 0.5) * (end - start) / grid) * scale <= size


@compiled
def _aggregate(
    logits: np.ndarray,
    deltas: np.ndarray,
    rois: np.ndarray,
    predictions: np.ndarray,
    height: int,
    width: int,
    grid: int,
    rule: int,
    threshold: float,
    scale: float,
) -> None:
    _, bins, classes = logits.shape
    probabilities = np.empty((bins, classes), np.float32)
    every_bin = np.uint64(0)
    first_class = 0 if rule == VisibilityRule.BAND else 1
    for roi in range(len(rois)):
        _softmax(logits[roi], probabilities)

        class_id, mean = first_class, -1.0  # Equations 8 to 10.
        for candidate in range(first_class, classes):
            candidate_mean = _masked_mean(probabilities, candidate, every_bin)
            if candidate_mean > mean:
                class_id, mean = candidate, candidate_mean

        lowest, highest = _visible_range(probabilities, class_id, mean, rule, threshold)  # Equation 11.
        mask, visible_bins = np.uint64(0), 0
        for i in range(grid):
            row_inside = _centre_inside(rois[roi, 2], rois[roi, 4], scale, grid, i, height)
            for j in range(grid):
                inside = row_inside and _centre_inside(rois[roi, 1], rois[roi, 3], scale, grid, j, width)
                if inside and lowest <= probabilities[i * grid + j, class_id] <= highest:
                    mask |= np.uint64(1) << np.uint64(i * grid + j)
                    visible_bins += 1

        prediction = predictions[roi]
        prediction.class_id, prediction.mean_probability = class_id, mean
        prediction.mask, prediction.visible_bins = mask, visible_bins
        prediction.masked_probability = _masked_mean(probabilities, class_id, mask)  # Equation 12.
        for coordinate in range(DELTAS):
            prediction.deltas[coordinate] = _masked_mean(deltas[roi], coordinate, mask)  # Equation 13.


def _settings(layout: RoiLayout) -> tuple[int, float, float]:
    return int(layout.rule), float(layout.visibility_threshold), layout.scale


def aggregate(layout: RoiLayout, logits: np.ndarray, deltas: np.ndarray, rois: np.ndarray) -> np.ndarray:
    """Turn pooled R×K²×C logits and R×K²×4 deltas into R rows of PREDICTION."""
    predictions = np.empty(len(rois), PREDICTION)
    _aggregate(logits, deltas, rois, predictions, layout.map_height, layout.map_width, layout.grid, *_settings(layout))
    return predictions


def launch_aggregate(
    stream: CudaStream,
    layout: RoiLayout,
    logits: DeviceArray,
    deltas: DeviceArray,
    rois: DeviceArray,
    predictions: DeviceArray,
) -> None:
    """Queue the kernel, which fills the first R rows of `predictions`."""
    sizes = (layout.map_height, layout.map_width, layout.grid, layout.classes)
    arrays = (logits, deltas, rois, predictions)
    stream.launch("roi/visibility.cu", "aggregate", len(rois), MAX_BINS, *arrays, *sizes, *_settings(layout))


@compiled
def class_probability(logits: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
    """Equation 8 for a given class of each RoI, from pooled R×K²×C logits."""
    scores = np.empty(len(logits), np.float32)
    probabilities = np.empty(logits.shape[1:], np.float32)
    for roi in range(len(logits)):
        _softmax(logits[roi], probabilities)
        scores[roi] = _masked_mean(probabilities, int(class_ids[roi]), np.uint64(0))
    return scores


def launch_class_probability(
    stream: CudaStream, layout: RoiLayout, logits: DeviceArray, class_ids: DeviceArray, scores: DeviceArray
) -> None:
    """Queue the kernel, which fills the first R rows of `scores`."""
    blocks = math.ceil(len(class_ids) / SCORE_THREADS)
    sizes = (len(class_ids), layout.bins, layout.classes)
    stream.launch("roi/visibility.cu", "class_probability", blocks, SCORE_THREADS, logits, class_ids, scores, *sizes)
