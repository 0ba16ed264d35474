"""Laying a picture with an alpha channel over another."""

import cv2
import numpy as np


def paste(image: np.ndarray, sprite: np.ndarray, left: int, top: int) -> tuple[tuple[slice, slice], np.ndarray]:
    """Blends a BGRA sprite into a BGR image, in place. It may hang over any edge.

    Returns the rows and columns of the image that it lies on, and which of those pixels it covers.
    """
    rows = slice(*np.clip((top, top + sprite.shape[0]), 0, image.shape[0]).tolist())
    columns = slice(*np.clip((left, left + sprite.shape[1]), 0, image.shape[1]).tolist())
    under = image[rows, columns]
    if not under.size:
        return (rows, columns), np.zeros(under.shape[:2], bool)
    part = sprite[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]
    alpha = part[..., 3] * np.float32(1 / 255)
    under[:] = cv2.blendLinear(cv2.cvtColor(part, cv2.COLOR_BGRA2BGR), under, alpha, 1 - alpha)
    return (rows, columns), alpha > 0.5


def opaque_bounds(sprite: np.ndarray) -> tuple[int, int, int, int]:
    """The left, top, width and height of what a BGRA sprite covers."""
    left, top, width, height = cv2.boundingRect((sprite[..., 3] > 127).view(np.uint8))
    return left, top, width, height
