"""Sets of cutouts, and making one fit the picture that it is pasted into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from motserve_engines.synthetic.compositing import opaque_bounds
from motserve_engines.synthetic.figures import Figure
from motserve_training.config import CutoutSet
from motserve_training.errors import TrainingError

SYNTHETIC_FIGURES = 80
SYNTHETIC_HEIGHT = 200
# Labellers draw a little outside the silhouette: this share of its width and height on each side.
BOX_MARGIN = np.array([0.04, 0.012])


@dataclass(frozen=True)
class Cutout:
    """One view of one identity, read when it is needed."""

    identity: str
    read: Callable[[], np.ndarray]
    width_scale: float = 1.0
    height_scale: float = 1.0


def list_cutouts(data: Path, config: CutoutSet, read: Callable[..., np.ndarray]) -> list[Cutout]:
    """Every cutout in a set's folder."""
    folder = data / config.path
    paths = sorted(folder.glob("*.png"))
    if not paths:
        raise TrainingError(f"{folder} holds no PNG cutouts")
    scales = config.width_scale, config.height_scale
    return [Cutout(f"{folder}/{path.stem.split('_')[0]}", partial(read, path, alpha=True), *scales) for path in paths]


def synthetic_cutouts() -> list[Cutout]:
    """Figures like the demo's, each at several points of its stride."""
    random = np.random.default_rng(1)
    figures = [Figure.random(random, hue=random.random()) for _ in range(SYNTHETIC_FIGURES)]
    return [
        Cutout(f"figure/{number}", partial(_draw, figure, phase))
        for number, figure in enumerate(figures)
        for phase in random.uniform(0, 2 * np.pi, 12)
    ]


def _draw(figure: Figure, phase: float) -> np.ndarray:
    sprite = figure.sprite(SYNTHETIC_HEIGHT, phase)
    left, top, width, height = opaque_bounds(sprite)
    return sprite[top : top + height, left : left + width]


def fitted(
    cutout: Cutout, height: float, stretch: float, light: float | None, random: np.random.Generator
) -> np.ndarray:
    """The cutout as a BGRA sprite of the given height, perhaps mirrored, lit like a scene of mean `light`, if any."""
    sprite, height = cutout.read(), height * cutout.height_scale
    width = sprite.shape[1] * height / sprite.shape[0] * cutout.width_scale * stretch * random.uniform(0.92, 1.08)
    method = cv2.INTER_AREA if height < 0.7 * sprite.shape[0] else cv2.INTER_LINEAR
    sprite = cv2.resize(sprite, (max(2, round(width)), max(2, round(height))), interpolation=method)
    if light is not None:
        gain = (max(light, 30) / 115) ** 0.3 * random.uniform(0.85, 1.1)
        contrast = random.uniform(0.95, 1.2)
        lighting = np.eye(4, 5)
        lighting[:3, :3] *= gain * contrast
        lighting[:3, 4] = gain * 100 * (1 - contrast)
        sprite = cv2.transform(sprite, lighting)
    return cv2.flip(sprite, 1) if random.random() < 0.5 else sprite


def box_around(sprite: np.ndarray, left: int, top: int) -> np.ndarray:
    """The label of a sprite pasted there."""
    size = np.array(sprite.shape[1::-1])
    return np.concatenate([(left, top) - BOX_MARGIN * size, (left, top) + (1 + BOX_MARGIN) * size])


def pick(groups: Sequence[Sequence[Cutout]], weights: np.ndarray, random: np.random.Generator) -> Cutout:
    """A cutout from a group drawn by weight."""
    group = groups[random.choice(len(groups), p=weights / weights.sum())]
    return group[int(random.integers(len(group)))]
