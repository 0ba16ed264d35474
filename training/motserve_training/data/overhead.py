"""People as a ceiling camera sees them, made from cutouts that show them from the side. No public set labels any."""

from itertools import pairwise

import cv2
import numpy as np

from motserve_engines.synthetic.compositing import opaque_bounds

SLICES = 16
# The camera looks down by this many degrees. At 90 only a head, shoulders and striding feet show.
ELEVATIONS = (40, 85)
# A body's depth from chest to back, as a share of its height, at these shares of the way from the crown to the soles.
DEPTHS = ((0, 0.07, 0.13, 0.2, 0.45, 0.6, 0.93, 1), (0.11, 0.12, 0.07, 0.15, 0.15, 0.1, 0.07, 0.13))
HIPS = 0.52
LONGEST_STRIDE = 0.2


def seen_from_above(sprite: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A BGRA cutout of someone upright, foreshortened and turned by any angle.

    The body is taken as a stack of oval slices. They are painted from the soles up, and grow as they near the camera.
    """
    height, width = sprite.shape[:2]
    elevation = np.radians(random.uniform(*ELEVATIONS))
    nearness, stride = random.uniform(0.15, 0.7), random.uniform(-LONGEST_STRIDE, LONGEST_STRIDE)
    sheet = np.zeros((2 * height, 2 * width + 4, 4), np.uint8)
    for top, bottom in reversed(list(pairwise(np.linspace(0, height, SLICES + 1).astype(int)))):
        down = (top + bottom) / 2 / height
        zoom = 1 / (1 + nearness * (2 * down - 0.5))
        thickness = 2 * (bottom - top) * np.cos(elevation) + np.interp(down, *DEPTHS) * height * np.sin(elevation)
        legs = ((0, width // 2, 1), (width // 2, width, -1)) if down > HIPS else ((0, width, 0),)
        for left, right, side in legs:
            step = side * stride * (down - HIPS) / (1 - HIPS)
            row = height * (0.5 + down * np.cos(elevation) + step * np.sin(elevation))
            piece = sprite[max(0, top - 1) : bottom + 1, left:right]
            _paint_slice(sheet, piece, len(sheet[0]) / 2 + (left - width / 2) * zoom, row, zoom, thickness * zoom)
    return rotated(sheet, random.uniform(0, 360) if random.random() < 0.7 else random.normal(0, 15))


def _paint_slice(sheet: np.ndarray, piece: np.ndarray, column: float, row: float, zoom: float, height: float) -> None:
    left, _, width, _ = opaque_bounds(piece) if piece.size else (0, 0, 0, 0)
    if not width:
        return
    size = max(1, round(width * zoom)), max(1, round(height))
    piece, oval = cv2.resize(piece[:, left : left + width], size), np.zeros(size[::-1], np.uint8)
    cv2.ellipse(oval, ((size[0] / 2 - 0.5, size[1] / 2 - 0.5), (size[0] + 1, size[1] + 1), 0), (1,), cv2.FILLED)
    x, y = round(column + left * zoom), round(row - height / 2)
    area = sheet[y : y + size[1], x : x + size[0]]
    np.copyto(area, piece, where=(oval & (piece[..., 3] > np.minimum(area[..., 3], 200)))[..., None] > 0)


def rotated(sprite: np.ndarray, degrees: float) -> np.ndarray:
    """A BGRA sprite turned about its middle, and cut to what shows."""
    height, width = sprite.shape[:2]
    side = int(np.hypot(width, height)) + 2
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    turn[:, 2] += ((side - width) / 2, (side - height) / 2)
    sprite = cv2.warpAffine(sprite, turn, (side, side))
    left, top, width, height = opaque_bounds(sprite)
    return sprite[top : top + height, left : left + width] if width else sprite


def shadow_of(sprite: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A soft, black BGRA sprite in about its shape."""
    blur = max(1, round(max(sprite.shape) * random.uniform(0.02, 0.12)))
    alpha = cv2.blur(np.pad(sprite[..., 3], blur), (blur, blur)) * random.uniform(0.1, 0.6)
    return np.dstack([np.zeros((*alpha.shape, 3)), alpha]).astype(np.uint8)
