"""Fitting a frame into a network's input, and mapping boxes between the two."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from motserve_engines.manifest import PADDING, DetectorManifest, Size

Region = tuple[float, float, float, float]  # Left, top, right and bottom.


@dataclass(frozen=True, slots=True)
class Prepared:
    """A frame at the network's input size. Input pixel = source pixel × scale + offset, for each of xyxy."""

    pixels: NDArray[np.uint8]
    source_size: Size
    scale: NDArray[np.float32]
    offset: NDArray[np.float32]
    low_score: float | None = None
    """The weakest detection to report, if not the manifest's."""
    keep_maps: bool = True
    """Whether the result holds the frame's maps for `score_boxes`, and so counts against the detector's capacity."""

    @property
    def input_size(self) -> Size:
        return self.pixels.shape[1], self.pixels.shape[0]

    def to_source(self, boxes: np.ndarray) -> NDArray[np.float32]:
        """Map boxes from the input's pixels to the source's."""
        return (boxes - self.offset) / self.scale

    def to_input(self, boxes: np.ndarray) -> NDArray[np.float32]:
        """Map boxes from the source's pixels to the input's."""
        return np.asarray(boxes, np.float32).reshape(-1, 4) * self.scale + self.offset


def fitted_size(
    source_size: tuple[float, float], input_size: Size, max_stretch: float, max_zoom: float | None = None
) -> Size:
    """The largest size within the input whose aspect ratio is within a factor `max_stretch` of the source's."""
    scale_x, scale_y = (min(input_size[axis] / source_size[axis], max_zoom or math.inf) for axis in range(2))
    largest = min(scale_x, scale_y) * max_stretch
    return max(1, round(source_size[0] * min(scale_x, largest))), max(1, round(source_size[1] * min(scale_y, largest)))


def place(
    image: NDArray[np.uint8],
    source_size: Size | None,
    input_sizes: Iterable[Size],
    max_stretch: float,
    centred: bool = False,
    max_zoom: float | None = None,
    padding: int = PADDING,
    region: Region | None = None,
) -> Prepared:
    """Resize an image into the top left corner, or the centre, of the first input that shows it largest.

    With a `region`, in the source's pixels, only that part of it is placed.
    """
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or image.size == 0:
        raise ValueError(f"a frame must be a BGR uint8 array of shape HxWx3, not {image.dtype} {image.shape}")
    source_size = (source_size[0], source_size[1]) if source_size else (image.shape[1], image.shape[0])
    if min(source_size) <= 0:
        raise ValueError(f"a frame's source size must be positive, not {source_size}")
    image, corner, part_size = _crop(image, source_size, region) if region else (image, np.zeros(2), source_size)
    fits = {size: fitted_size(part_size, size, max_stretch, max_zoom) for size in input_sizes}
    input_size, (width, height) = max(fits.items(), key=lambda fit: math.prod(fit[1]))
    spare_x, spare_y = input_size[0] - width, input_size[1] - height
    left, top = (spare_x // 2, spare_y // 2) if centred else (0, 0)
    pixels = resize(image, width, height)
    if spare_x or spare_y:
        borders = (top, spare_y - top, left, spare_x - left)
        pixels = cv2.copyMakeBorder(pixels, *borders, cv2.BORDER_CONSTANT, value=(padding,) * 3)
    scale = np.array([width / part_size[0], height / part_size[1]])
    offset = (left, top) - corner * scale
    return Prepared(pixels, source_size, np.tile(scale, 2).astype(np.float32), np.tile(offset, 2).astype(np.float32))


def _crop(image: np.ndarray, source_size: Size, region: Region) -> tuple[np.ndarray, np.ndarray, tuple[float, float]]:
    """The image's pixels that cover a region, and their corner and size in the source's pixels."""
    shape = np.array(image.shape[1::-1])
    step = source_size / shape
    low = np.floor(region[:2] / step).clip(0, shape - 1).astype(int)
    high = np.ceil(region[2:] / step).clip(low + 1, shape).astype(int)
    width, height = ((high - low) * step).tolist()
    return image[low[1] : high[1], low[0] : high[0]], low * step, (width, height)


def place_for(
    manifest: DetectorManifest,
    image: NDArray[np.uint8],
    source_size: Size | None = None,
    input_size: Size | None = None,
    region: Region | None = None,
) -> Prepared:
    """Place an image as this model expects it. `input_size` chooses among its graphs, in place of the image's shape."""
    input_sizes = [input_size] if input_size else manifest.graphs
    style = manifest.max_stretch, manifest.centred, manifest.max_zoom, manifest.padding
    return place(image, source_size, input_sizes, *style, region)


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """The image at another size."""
    # Bilinear sampling skips pixels when it shrinks by more than 2, which makes boxes jitter, and INTER_AREA is slow
    # at fractional ratios. Halving first averages every pixel, on OpenCV's fast path.
    while image.shape[1] > 2 * width and image.shape[0] > 2 * height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
