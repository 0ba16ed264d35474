"""A square in front of a building, where figures cross and pass behind a pillar."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from motserve_engines.synthetic.compositing import opaque_bounds, paste
from motserve_engines.synthetic.figures import Figure, colour_from_hsv

HORIZON = 0.42
WALKERS = 6
STRIDE_IN_HEIGHTS = 0.8


def draw_square(size: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """An empty scene: a wall with windows, and paving that recedes toward it."""
    width, height = size
    horizon = round(HORIZON * height)
    image = np.empty((height, width, 3), np.uint8)
    image[:horizon] = colour_from_hsv(random.uniform(0.03, 0.13), random.uniform(0.1, 0.3), random.uniform(0.7, 0.9))
    image[horizon:] = colour_from_hsv(random.random(), random.uniform(0, 0.1), random.uniform(0.6, 0.8))
    pitch = round(width / random.uniform(6, 9))
    for left in range(pitch // 4, width, pitch):
        corners = (left, round(0.2 * horizon)), (left + pitch // 2, round(0.7 * horizon))
        cv2.rectangle(image, *corners, (150, 125, 100), cv2.FILLED)
        cv2.rectangle(image, *corners, (235, 235, 235), max(1, height // 180))
    joints = (0.88 * image[-1, 0]).tolist()
    for step in range(-12, 13):
        ends = (width // 2 + step * width // 16, horizon), (width // 2 + step * width // 7, height)
        cv2.line(image, *ends, joints, 1, cv2.LINE_AA)
    for step in range(7):
        row = horizon + round((height - horizon) * (step / 7) ** 1.5)
        cv2.line(image, (0, row), (width, row), joints, 1)
    return image


def draw_pillar(width: int, height: int) -> np.ndarray:
    """A round stone pillar, as a BGRA sprite."""
    pillar = np.full((height, width, 4), 255, np.uint8)
    pillar[..., :3] = np.outer(0.55 + 0.45 * np.sin(np.linspace(0.5, 2.9, width)), (195, 205, 215))
    return pillar


@dataclass(frozen=True)
class _Walker:
    figure: Figure
    height: int
    feet: int
    start: float
    pixels_per_second: float


class DemoScene:
    """A short clip with its ground truth. The same seed always gives the same frames."""

    size = (960, 540)
    fps = 25
    frame_count = 200

    def __init__(self, seed: int = 0) -> None:
        random = np.random.default_rng(seed)
        width, height = self.size
        self._square = draw_square(self.size, random)
        self._pillar = draw_pillar(width // 16, round(0.98 * height))
        self._walkers = []
        for place, start in enumerate(random.permutation(np.linspace(0.04, 0.3, WALKERS))):
            nearness = place / (WALKERS - 1)
            tall = round(height * (0.25 + 0.17 * nearness))
            heading = -1 if place % 2 else 1
            self._walkers.append(
                _Walker(
                    figure=Figure.random(random, hue=place / WALKERS),
                    height=tall,
                    feet=round(height * (0.54 + 0.39 * nearness)),
                    start=width * (0.5 - heading * (0.5 - start)),
                    pixels_per_second=heading * tall * random.uniform(0.42, 0.55),
                )
            )

    def frame(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The BGR image, and the whole-body boxes and identities of the figures in it, hidden ones included."""
        image = self._square.copy()
        boxes, identities = [], []
        for identity, walker in enumerate(self._walkers, 1):
            walked = walker.pixels_per_second * index / self.fps
            phase = identity + 2 * math.pi * abs(walked) / (STRIDE_IN_HEIGHTS * walker.height)
            sprite = walker.figure.sprite(walker.height, phase)
            if walker.pixels_per_second < 0:
                sprite = cv2.flip(sprite, 1)
            left, top = round(walker.start + walked - walker.height / 2), walker.feet - walker.height
            _, covered = paste(image, sprite, left, top)
            if covered.any():
                x, y, width, height = opaque_bounds(sprite)
                boxes.append((left + x, top + y, left + x + width, top + y + height))
                identities.append(identity)
        paste(image, self._pillar, round(0.62 * self.size[0]), 0)
        return image, np.array(boxes, np.float32).reshape(-1, 4), np.array(identities, np.int64)
