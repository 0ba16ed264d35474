"""The small grey copy of a frame on which flow is measured."""

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]

THUMBNAIL_PIXELS = 480 * 270  # 1080p and 4K get there by halving, which is OpenCV's fastest way to shrink.


def thumbnail(image: Image) -> Image:
    """Return a BGR or grey image as the grey copy that flow is measured on."""
    height, width = image.shape[:2]
    shrink = min((THUMBNAIL_PIXELS / (width * height)) ** 0.5, 1.0)
    small = cv2.resize(image, (max(1, round(width * shrink)), max(1, round(height * shrink))))
    return np.asarray(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY) if small.ndim == 3 else small, np.uint8)
