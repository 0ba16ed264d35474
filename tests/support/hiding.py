"""A scene in which only appearance can tell who has come back."""

import numpy as np

from motserve_client import Detections, Frame
from motserve_engines.synthetic.compositing import opaque_bounds, paste
from motserve_engines.synthetic.figures import Figure
from motserve_engines.synthetic.scene import draw_square

FPS = 5
SEEN_FRAMES, HIDDEN_FRAMES = 2 * FPS, 5 * FPS


def hide_and_return(returning=(0, 1)):
    """Two figures stand side by side, and vanish for 5 s. Then these of three figures take the two places."""
    random = np.random.default_rng(0)
    square = draw_square((480, 270), random)
    figures = [Figure.random(random, hue) for hue in (0, 0.6, 0.3)]
    casts = [(0, 1)] * SEEN_FRAMES + [()] * HIDDEN_FRAMES + [returning] * SEEN_FRAMES
    for index, cast in enumerate(casts):
        image, boxes = square.copy(), []
        for place, number in enumerate(cast):
            sprite, left, top = figures[number].sprite(140, 0.4 + 0.3 * np.sin(index)), 120 + 65 * place, 100
            paste(image, sprite, left, top)
            x, y, width, height = opaque_bounds(sprite)
            boxes.append([left + x, top + y, left + x + width, top + y + height])
        yield Frame(image, index / FPS, Detections(np.reshape(boxes, (-1, 4)), np.full(len(boxes), 0.9)))
