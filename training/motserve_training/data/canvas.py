"""A picture under composition, which knows what lies in front of what."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from motserve_engines.placement import PADDING
from motserve_engines.synthetic.compositing import paste

# What a pixel with no object on it teaches: nothing; "background"; or that, for the classes that its set labels.
IGNORE, BACKGROUND, FIRST_SET = 0, 1, 2
NO_IDENTITY = -1
LEAST_SHARE_INSIDE = 0.2


@dataclass(frozen=True)
class Placed:
    """An object on a canvas. It shows wherever it is inside its window and no higher layer covers it."""

    box: np.ndarray
    window: np.ndarray
    layer: int
    class_id: int
    identity: int


class Canvas:
    """An image, the layer on top at each pixel, and the objects placed so far, from far to near."""

    def __init__(self, width: int, height: int) -> None:
        self.image = np.full((height, width, 3), PADDING, np.uint8)
        self.layers = np.zeros((height, width), np.int16)
        self.certainty = np.full((height, width), BACKGROUND, np.int16)
        self.objects: list[Placed] = []
        self.width, self.height = width, height
        self._top_layer = 0

    def label(self, box: np.ndarray, class_id: int, identity: int = NO_IDENTITY) -> None:
        """Names the object on the top layer. Its box ends at the canvas's border, unless only a sliver is inside."""
        window = np.array([0, 0, self.width, self.height])
        inside = box.clip(0, np.tile(window[2:], 2))
        if np.prod(inside[2:] - inside[:2]) < LEAST_SHARE_INSIDE * np.prod(box[2:] - box[:2]):
            self.ignore(box)
        else:
            self.objects.append(Placed(inside, window, self._top_layer, class_id, identity))

    def cover(self, sprite: np.ndarray, left: int, top: int) -> None:
        """Pastes a BGRA sprite as a new top layer."""
        self._top_layer += 1
        area, covered = paste(self.image, sprite, left, top)
        self.layers[area][covered] = self._top_layer
        self.certainty[area][covered] = BACKGROUND

    def outline(self, box: np.ndarray) -> None:
        """Adds a layer for an object that is in the image already. With no mask to go by, it is an ellipse."""
        self._top_layer += 1
        centre, size = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) * (0.85, 1.0)
        cv2.ellipse(self.layers, (centre.tolist(), size.tolist(), 0), (self._top_layer,), cv2.FILLED)

    def ignore(self, box: np.ndarray) -> None:
        """Marks a region as teaching nothing."""
        left, top, right, bottom = np.maximum(box.round(), 0).astype(int)
        self.certainty[top:bottom, left:right] = IGNORE

    def inset(self, tile: "Canvas", left: int, top: int) -> None:
        """Copies a smaller canvas in. Its objects keep their own windows, so its layers meet no others."""
        area = np.s_[top : top + tile.height, left : left + tile.width]
        self.image[area], self.layers[area], self.certainty[area] = tile.image, tile.layers, tile.certainty
        shift = np.array([left, top, left, top])
        self.objects += [replace(item, box=item.box + shift, window=item.window + shift) for item in tile.objects]
