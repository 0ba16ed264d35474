"""A walking figure, drawn from a few strokes."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

Colour = tuple[int, int, int]
Point = tuple[float, float]

SKINS: tuple[Colour, ...] = ((160, 190, 235), (120, 160, 210), (80, 115, 165), (50, 75, 115))
HAIRS: tuple[Colour, ...] = ((25, 25, 30), (35, 55, 90), (70, 130, 175), (170, 170, 170))
SHOES: Colour = (35, 35, 40)
# OpenCV draws at fractional positions when they are given in fixed point.
FRACTION_BITS = 4


def colour_from_hsv(hue: float, saturation: float, value: float) -> Colour:
    """A BGR colour from a hue, a saturation and a value, each from 0 to 1."""
    pixel = np.array([[[hue % 1 * 179, saturation * 255, value * 255]]], np.uint8)
    blue, green, red = cv2.cvtColor(pixel, cv2.COLOR_HSV2BGR)[0, 0].tolist()
    return blue, green, red


def _shaded(colour: Colour) -> Colour:
    blue, green, red = (int(0.75 * channel) for channel in colour)
    return blue, green, red


def _swung(joint: Point, angle: float, length: float) -> Point:
    return joint[0] + length * math.sin(angle), joint[1] + length * math.cos(angle)


@dataclass(frozen=True)
class Figure:
    """What one figure looks like. Lengths below are shares of its height, measured down from the top of its head."""

    shirt: Colour
    trousers: Colour
    skin: Colour
    hair: Colour
    girth: float

    @classmethod
    def random(cls, random: np.random.Generator, hue: float) -> Self:
        """A figure whose shirt has the given hue, from 0 to 1."""
        return cls(
            shirt=colour_from_hsv(hue, random.uniform(0.55, 0.95), random.uniform(0.6, 0.95)),
            trousers=colour_from_hsv(random.random(), random.uniform(0.1, 0.7), random.uniform(0.15, 0.5)),
            skin=SKINS[random.integers(len(SKINS))],
            hair=HAIRS[random.integers(len(HAIRS))],
            girth=random.uniform(0.9, 1.2),
        )

    def sprite(self, height: int, phase: float) -> np.ndarray:
        """The figure facing right, `phase` radians into its stride: BGRA, `height` pixels square, hips centred."""
        picture = np.zeros((height, height, 4), np.uint8)
        # Smoothed edges blend with what is under them, so start from a colour that leaves no dark fringe.
        picture[..., :3] = self.trousers

        def stroke(start: Point, end: Point, width: float, colour: Colour) -> None:
            first, last = (np.rint(np.add(p, (0.5, 0)) * (height << FRACTION_BITS)).astype(int) for p in (start, end))
            thickness = max(1, round(width * height))
            cv2.line(picture, first.tolist(), last.tolist(), (*colour, 255), thickness, cv2.LINE_AA, FRACTION_BITS)

        def leg(swing: float, colour: Colour) -> None:
            knee = _swung((0, 0.52), 0.34 * math.sin(swing), 0.23)
            ankle = _swung(knee, 0.34 * math.sin(swing) - 0.45 * max(0.0, math.cos(swing + 0.6)), 0.22)
            stroke((0, 0.52), knee, 0.095 * self.girth, colour)
            stroke(knee, ankle, 0.07 * self.girth, colour)
            stroke(ankle, (ankle[0] + 0.06, ankle[1] + 0.005), 0.045, SHOES)

        def arm(swing: float, shoulder: Point, colour: Colour) -> None:
            elbow = _swung(shoulder, 0.4 * math.sin(swing), 0.16)
            stroke(elbow, _swung(elbow, 0.4 * math.sin(swing) + 0.35, 0.15), 0.045, self.skin)
            stroke(shoulder, elbow, 0.062 * self.girth, colour)

        arm(phase, (0.05, 0.21), _shaded(self.shirt))
        leg(phase + math.pi, _shaded(self.trousers))
        leg(phase, self.trousers)
        stroke((0.005, 0.1), (0, 0.18), 0.05, self.skin)
        for side in (-0.035, 0.035):
            stroke((side * self.girth, 0.22), (side * self.girth * 0.8, 0.47), 0.12 * self.girth, self.shirt)
        stroke((0, 0.06), (0, 0.07), 0.118, self.hair)
        stroke((0.018, 0.078), (0.018, 0.095), 0.088, self.skin)
        arm(phase + math.pi, (-0.05, 0.21), _shaded(self.shirt))
        return picture
