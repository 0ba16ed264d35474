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
#: The whole frame is shown if that gives this share of the scale that is wanted.
WHOLE_SCALE_SHARE = 0.9
#: Enlarging a rectangle by more than this shows nothing new.
MAX_ZOOM = 2.5
#: A cheap input has at most this share of the pixels of the detector's own.
CHEAP_SHARE = 0.25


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
        self._whole_scales = {size: self._scale(source_size, size) for size in self._sizes}
        self.whole_scale = max(self._whole_scales.values())
        """Of the whole frame at the detector's own size."""
        self._max_scale = max(self.whole_scale, min(MAX_ZOOM, manifest.max_zoom or math.inf))
        safe_scales = [scale for size, scale in self._whole_scales.items() if math.prod(size) <= SAFE_PIXELS]
        self._safe_scale = max(safe_scales, default=self.whole_scale)
        cheap_pixels = max(CHEAP_SHARE * math.prod(manifest.input_size), math.prod(self._sizes[0]))
        self._cheap_sizes = [size for size in self._sizes if math.prod(size) <= cheap_pixels]
        self.cheap_share = cheap_pixels / math.prod(manifest.input_size)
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

    def cover(self, boxes: np.ndarray, wanted_scale: float, largest_side: float, is_cheap: bool = False) -> Look:
        """The cheapest look that holds all these boxes at the wanted scale, or else at the nearest to it."""
        low, high = self._within(boxes[:, :2].min(axis=0)), self._within(boxes[:, 2:].max(axis=0))
        extent = np.maximum(high - low, 1.0)
        width, height = extent.tolist()
        fits = {size: self._scale((width, height), size) for size in (self._cheap_sizes if is_cheap else self._sizes)}
        wanted_scale = max(wanted_scale, LEAST_SCALE_SHARE * self._safe_scale)
        scale = min(wanted_scale, self._most_scale(largest_side), max(fits.values()))
        size = next(size for size, fit in fits.items() if fit >= scale)
        if self._whole_scales[size] >= WHOLE_SCALE_SHARE * scale:
            return Look(None, size, self._min_size(self._whole_scales[size]), self._whole_scales[size])
        # The rest of the input shows the surroundings.
        extent = self._within(np.maximum(np.divide(size, scale), extent))
        corner = np.clip((low + high - extent) / 2, 0, self.source_size - extent)
        left, top, right, bottom = np.append(np.floor(corner), self._within(np.ceil(corner + extent))).tolist()
        return Look((left, top, right, bottom), size, self._min_size(scale), scale)

    def nearest(self, boxes: np.ndarray, sides: np.ndarray, first: int, is_cheap: bool = False) -> np.ndarray:
        """The rows of one box and of as many of its neighbours as a look can show with it, none of them too small."""
        boxes = self._within(boxes.reshape(-1, 2)).reshape(-1, 4)
        order = np.argsort(np.abs(boxes - boxes[first]).max(axis=1), kind="stable")
        extents = np.maximum.accumulate(boxes[order, 2:]) - np.minimum.accumulate(boxes[order, :2])
        needed = extents * np.minimum(LEAST_SIDE / np.minimum.accumulate(sides[order]), self._max_scale)[:, None]
        sizes = np.array(self._cheap_sizes if is_cheap else self._sizes)
        return order[: max(1, int((needed[:, None] <= sizes).all(axis=2).any(axis=1).sum()))]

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
