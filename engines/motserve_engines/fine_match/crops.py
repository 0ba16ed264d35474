"""Cutting boxes out of a frame, the same way in training and in serving."""

import numpy as np
from numpy.typing import NDArray

from motserve_engines.placement import resize

CROP_SIDE = 84


def cut_crops(image: np.ndarray, boxes: np.ndarray, source_size: tuple[int, int] | None = None) -> NDArray[np.uint8]:
    """The part of each box that is in the image, stretched to a square. A box outside it gets the nearest pixels.

    If the image is a shrunk copy, `source_size` is the size that the boxes refer to.
    """
    size = np.array(image.shape[1::-1])
    corners = np.rint(np.reshape(boxes, (-1, 2, 2)) * (size / (source_size or size)))
    starts = corners[:, 0].clip(0, size - 1).astype(int)
    ends = corners[:, 1].clip(starts + 1, size).astype(int)
    crops = np.empty((len(corners), CROP_SIDE, CROP_SIDE, 3), np.uint8)
    for crop, (left, top), (right, bottom) in zip(crops, starts, ends, strict=True):
        crop[:] = resize(image[top:bottom, left:right], CROP_SIDE, CROP_SIDE)
    return crops
