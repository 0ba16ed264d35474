"""Rounding weights to bytes, with a scale for each output channel. The tensor file and the INT8 graph share it."""

import numpy as np
from numpy.typing import NDArray

SMALLEST_SCALE = 1e-12
WEIGHT_STEPS = 127


def quantise_weights(
    weights: np.ndarray, steps: np.ndarray | int = WEIGHT_STEPS
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Turn O×I×… weights into integers from −`steps` to `steps`, and the O×1×… scales to multiply them by."""
    peaks = np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True)
    scales = np.maximum(peaks / steps, SMALLEST_SCALE).astype(np.float32)
    return _round_keeping_sums(weights / scales).clip(-steps, steps).astype(np.int8), scales


def _round_keeping_sums(weights: np.ndarray) -> np.ndarray:
    """Round to integers, such that each kernel's sum is off by at most a half.

    Neighbouring pixels are alike, so it is the error of that sum that reaches the output. The weights that were
    closest to a tie are rounded the other way.
    """
    kernels = weights.reshape(weights.shape[0] * weights.shape[1], -1)
    rounded = np.rint(kernels)
    errors = rounded - kernels
    excess = np.rint(errors.sum(axis=1, keepdims=True))
    (off,) = np.nonzero(excess[:, 0])
    direction = np.sign(excess[off])
    ranks = np.argsort(-errors[off] * direction, axis=1).argsort(axis=1)
    rounded[off] -= direction * (ranks < np.abs(excess[off]))
    return rounded.reshape(weights.shape)
