"""Drawing tracks on frames."""

import colorsys
from collections.abc import Iterable

import cv2
import numpy as np

from motserve_client.results import Track

Colour = tuple[int, int, int]

GOLDEN_RATIO = 0.618034  # Steps of this size around the colour wheel keep nearby IDs far apart.
PIXELS_PER_LINE_WIDTH = 360
GRID_OPACITY = 0.35
FONT = cv2.FONT_HERSHEY_SIMPLEX


def colour_of(track_id: int) -> Colour:
    """An ID's BGR colour, the same in every frame and every run."""
    red, green, blue = colorsys.hsv_to_rgb(track_id * GOLDEN_RATIO % 1, 0.75, 1)
    return round(255 * blue), round(255 * green), round(255 * red)


def draw_tracks(image: np.ndarray, tracks: Iterable[Track]) -> np.ndarray:
    """A BGR copy of the image with each track's box and ID, and its visibility grid if it has one.

    A box that the detector missed is drawn thin. In a grid, the cells that are in sight are tinted.
    """
    canvas = image[..., :3].copy() if image.shape[2:] in ((3,), (4,)) else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
    line_width = max(2, min(canvas.shape[:2]) // PIXELS_PER_LINE_WIDTH)
    for track in tracks:
        colour = colour_of(track.id)
        left, top, right, bottom = (round(edge) for edge in track.box)
        if track.visibility is not None:
            _tint_visible_cells(canvas, track.box, track.visibility, colour)
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, 1 if track.missed else line_width)
        _draw_label(canvas, f"{track.id} {track.class_name or ''}".strip(), (left, top), colour, line_width)
    return canvas


def _tint_visible_cells(canvas: np.ndarray, box: tuple[float, ...], grid: np.ndarray, colour: Colour) -> None:
    columns = np.linspace(box[0], box[2], len(grid) + 1).round().clip(0).astype(int)
    rows = np.linspace(box[1], box[3], len(grid) + 1).round().clip(0).astype(int)
    for row, column in np.argwhere(grid):
        # Each cell leaves a pixel free, so that the grid shows.
        cell = canvas[rows[row] + 1 : rows[row + 1], columns[column] + 1 : columns[column + 1]]
        cell[:] = (1 - GRID_OPACITY) * cell + GRID_OPACITY * np.array(colour)


def _draw_label(canvas: np.ndarray, text: str, corner: tuple[int, int], colour: Colour, line_width: int) -> None:
    scale, weight = line_width / 4.5, line_width // 2
    (width, height), descent = cv2.getTextSize(text, FONT, scale, weight)
    left = max(0, min(corner[0], canvas.shape[1] - width))
    bottom = max(corner[1], height + descent)
    cv2.rectangle(canvas, (left, bottom - height - descent), (left + width, bottom), colour, cv2.FILLED)
    cv2.putText(canvas, text, (left, bottom - descent), FONT, scale, (0, 0, 0), weight, cv2.LINE_AA)
