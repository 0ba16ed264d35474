"""The rectangle and the input size that show some objects well enough for the least.

An object's "side" is the square root of its box's area. A "scale" is the input's pixels for each of the source's.
"""

import math
from typing import NamedTuple

import numpy as np

from motserve_engines.manifest import DetectorManifest, Size
from motserve_engines.placement import Region, fitted_size

#: In the input, an object with this side is detected as well as a larger one. One under the second is often missed.
GOOD_SIDE = 48.0
LEAST_SIDE = 16.0
#: A look at the whole frame is not trusted to have missed an object under this side. A closer one settles that.
SURE_SIDE = 32.0
#: One over this side may be detected in parts, unless the whole frame is shown in no more than so many pixels.
LARGEST_SIDE = 224.0
SAFE_PIXELS = 640 * 384
#: However near the objects, no look has under this share of that scale. People seen from above are missed below it.
LEAST_SCALE_SHARE = 0.65
#: A scale is as good as another if it is this share of it.
NEAR_SHARE = 0.9
#: Enlarging a rectangle by more than this shows nothing new.
MAX_ZOOM = 2.5
#: The most of the pixels of the detector's own input that a cheap look has, and one that is enlarged for small objects.
CHEAP_SHARE = 0.25
ENLARGED_SHARE = 0.5


class Look(NamedTuple):
    """What the detector is shown of a frame."""

    region: Region | None = None
    """None is the whole frame."""
    input_size: Size | None = None
    """None is the detector's own, in the orientation that suits the frame."""
    min_size: float = 0.0
    """The side under which it can't be counted on to find an object, in the source's pixels."""
    scale: float = 0.0
    """0 for the whole frame at the detector's own size."""


WHOLE_FRAME = Look()


class Inputs:
    """A detector's input sizes, for frames of one size."""

    def __init__(self, manifest: DetectorManifest, source_size: Size) -> None:
        self.source_size = source_size
        self._manifest = manifest
        self._sizes = sorted(manifest.graphs, key=math.prod)
        self._own_pixels = math.prod(manifest.input_size)
        self._whole_scales = {size: self._scale(source_size, size) for size in self._sizes}
        self.whole_scale = max(self._whole_scales.values())
        """Of the whole frame at the detector's own size."""
        self._max_scale = max(self.whole_scale, min(MAX_ZOOM, manifest.max_zoom or math.inf))
        safe_scales = [scale for size, scale in self._whole_scales.items() if math.prod(size) <= SAFE_PIXELS]
        self._safe_scale = max(safe_scales, default=self.whole_scale)
        self.cheap_share = max(CHEAP_SHARE, math.prod(self._sizes[0]) / self._own_pixels)
        """What a cheap look may cost, against the whole frame. It is 1 for a detector that has only one size."""

    def whole(self, largest_side: float) -> Look:
        """The whole frame, as large as the detector takes it without enlarging the largest object too much."""
        most = self._most_scale(largest_side)
        if most >= self.whole_scale:
            return Look(min_size=self._min_size(self.whole_scale, SURE_SIDE))
        size = max(
            (size for size in self._sizes if self._whole_scales[size] <= most), key=self._whole_scales.__getitem__
        )
        return Look(None, size, self._min_size(self._whole_scales[size], SURE_SIDE), self._whole_scales[size])

    def cover(self, boxes: np.ndarray, needed: float, wanted: float, largest_side: float, share: float = 1) -> Look:
        """The cheapest look that holds these boxes at the needed scale, or else at the nearest to it.

        It then goes as near to the wanted scale as its input allows. `share` bounds the input, against the largest.
        """
        low, high = self._within(boxes[:, :2].min(axis=0)), self._within(boxes[:, 2:].max(axis=0))
        extent = np.maximum(high - low, 1.0)
        width, height = extent.tolist()
        fits = {size: self._scale((width, height), size) for size in self._sizes_within(share)}
        least, most = LEAST_SCALE_SHARE * self._safe_scale, min(self._most_scale(largest_side), max(fits.values()))
        size = next(size for size, fit in fits.items() if fit >= NEAR_SHARE * min(max(needed, least), most))
        scale = min(max(needed, wanted, least), most, fits[size])
        if self._whole_scales[size] >= NEAR_SHARE * scale:
            return Look(None, size, self._min_size(self._whole_scales[size]), self._whole_scales[size])
        # The rest of the input shows the surroundings.
        extent = self._within(np.maximum(np.divide(size, scale), extent))
        corner = np.clip((low + high - extent) / 2, 0, self.source_size - extent)
        left, top, right, bottom = np.append(np.floor(corner), self._within(np.ceil(corner + extent))).tolist()
        return Look((left, top, right, bottom), size, self._min_size(scale), scale)

    def nearest(self, boxes: np.ndarray, sides: np.ndarray, first: int, share: float = 1) -> np.ndarray:
        """The rows of one box and of as many of its neighbours as a look can show with it, none of them too small."""
        boxes = self._within(boxes.reshape(-1, 2)).reshape(-1, 4)
        order = np.argsort(np.abs(boxes - boxes[first]).max(axis=1), kind="stable")
        extents = np.maximum.accumulate(boxes[order, 2:]) - np.minimum.accumulate(boxes[order, :2])
        needed = extents * np.minimum(LEAST_SIDE / np.minimum.accumulate(sides[order]), self._max_scale)[:, None]
        sizes = np.array(self._sizes_within(share))
        return order[: max(1, int((needed[:, None] <= sizes).all(axis=2).any(axis=1).sum()))]

    def _sizes_within(self, share: float) -> list[Size]:
        return [size for size in self._sizes if math.prod(size) <= share * self._own_pixels] or self._sizes[:1]

    def _scale(self, extent: tuple[float, float], size: Size) -> float:
        fitted = fitted_size(extent, size, self._manifest.max_stretch, self._manifest.max_zoom)
        return math.sqrt(math.prod(fitted) / math.prod(extent))

    def _most_scale(self, largest_side: float) -> float:
        return min(self._max_scale, max(self._safe_scale, LARGEST_SIDE / max(largest_side, 1.0)))

    def _min_size(self, scale: float, side: float = LEAST_SIDE) -> float:
        """An object that no closer look could show better is not spared."""
        return side / scale if scale < self._max_scale else 0.0

    def _within(self, points: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(points, 0), self.source_size)
