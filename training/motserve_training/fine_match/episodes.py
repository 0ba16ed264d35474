"""Episodes: a few objects that could be mistaken for each other, in a few views each, as a detector would crop them.

E is a batch's episodes, W the objects ("ways") of each, V the views of each object and S a crop's side.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from motserve_engines.fine_match.crops import CROP_SIDE, cut_crops
from motserve_engines.placement import resize
from motserve_engines.synthetic.compositing import paste
from motserve_training.data.pictures import caching_reader, vary_look
from motserve_training.data.tiles import slab_of
from motserve_training.errors import TrainingError
from motserve_training.fine_match.config import FineMatchConfig
from motserve_training.fine_match.identities import View, read_identities

VIEWS = 3
NEARBY_VIEWS = 4
# A detector's error at each edge, as a share of the box; and how often it gives only the part above an obstacle.
EDGE_DEVIATIONS = np.array([0.09, 0.04, 0.09, 0.04])
TOP_ONLY_SHARE = 0.1
# A cutout has no margin of its own, as a share of its box.
CUTOUT_MARGINS = np.array([-0.07, -0.02, 0.07, 0.02])
MIRRORED_SHARE = 0.4
DISTANT_SHARE = 0.4
# Each view is bent and shaded by smooth random fields, for want of real turns. The bend is in shares of the crop.
BEND_DEVIATIONS = np.array([0.06, 0.02])
GAIN_DEVIATION, SHADE_DEVIATION = 0.1, 0.12
# How often a box's surroundings give way to another scene's, as they do when an object moves.
MOVED_SHARE = 0.7
# A cutout has a twin in other colours only if that changes its pixels by this much on average.
LEAST_COLOUR_CHANGE = 18
TWIN_CHANNELS = ((1, 2, 0, 3), (2, 0, 1, 3), (2, 1, 0, 3))


@dataclass(frozen=True)
class Episodes:
    """One step's episodes."""

    crops: Tensor  # (E, V, W, S, S, 3) uint8 BGR
    identities: Tensor  # (E, W)

    def to(self, device: torch.device) -> "Episodes":
        """The same episodes on a device."""
        return Episodes(self.crops.to(device), self.identities.to(device))


def piece_of(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A random part of a picture, at a crop's size."""
    size = np.array(image.shape[1::-1])
    span = size * random.uniform(0.08, 0.35, 2)
    corner = (size - span) * random.random(2)
    return cut_crops(image, np.concatenate([corner, corner + span]))[0]


def lay(crop: np.ndarray, sprite: np.ndarray, box: np.ndarray) -> None:
    """Pastes a BGRA sprite so that it fills a box, which is given in shares of the crop."""
    left, top, right, bottom = np.rint(box * CROP_SIDE).astype(int).tolist()
    paste(crop, resize(sprite, right - left, bottom - top), left, top)


def _smooth_field(channels: int, random: np.random.Generator) -> np.ndarray:
    """Standard normal noise (S, S, channels) that varies slowly over a crop."""
    coarse = random.standard_normal((4, 3, channels), np.float32)
    return cv2.resize(coarse, (CROP_SIDE, CROP_SIDE), interpolation=cv2.INTER_CUBIC).reshape(CROP_SIDE, CROP_SIDE, -1)


def _vary_pose(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The crop, bent, shaded and perhaps mirrored."""
    bend = (_smooth_field(2, random) * BEND_DEVIATIONS * CROP_SIDE).transpose(2, 0, 1)
    across, down = (np.indices((CROP_SIDE, CROP_SIDE))[::-1] + bend).astype(np.float32, order="C")
    crop = cv2.remap(crop, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    light = np.exp(random.normal(0, GAIN_DEVIATION) + SHADE_DEVIATION * _smooth_field(1, random))
    crop = (crop * light).clip(0, 255).astype(np.uint8)
    return cv2.flip(crop, 1) if random.random() < MIRRORED_SHARE else crop


def _rounded(crop: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The crop as a BGRA sprite whose corners and rim, which are mostly background, fade out."""
    down, across = np.abs(np.linspace(-1, 1, CROP_SIDE) / random.uniform(0.75, 1.05, (2, 1))) ** 3
    return np.dstack([crop, (255 * (3 - 2.5 * (down[:, None] + across)).clip(0, 1)).astype(np.uint8)])


class EpisodeMaker(Dataset[Episodes]):
    """A run's batches. Each depends only on the seed and its step, so a resumed run sees the same ones."""

    def __init__(self, config: FineMatchConfig, data: Path, scratch: Path) -> None:
        self._config, self._schedule = config.episodes, config.schedule
        self._read = caching_reader(config.episodes.cache_gigabytes)
        self._sets = [read_identities(data, item, config.episodes.left_out_classes, scratch) for item in config.sets]
        for source, objects in zip(config.sets, self._sets, strict=True):
            if len(objects) < config.episodes.ways:
                needed = f"an episode needs {config.episodes.ways} (episodes.ways)"
                raise TrainingError(f"{data / source.path} has {len(objects)} usable objects, and {needed}")
        weights = np.array([source.weight for source in config.sets])
        self._shares = weights / weights.sum()
        views = [view for objects in self._sets for views in objects for view in views]
        self._cutouts = [view.path for view in views if view.is_cutout]
        self._scenes = sorted({view.path for view in views if view.box})
        if self._cutouts and not self._scenes:
            raise TrainingError("cutouts need backgrounds: add a set of photos")

    def __getitem__(self, step: int) -> Episodes:
        random = np.random.default_rng((self._schedule.seed, step))
        crops, identities = zip(*(self._make(random) for _ in range(self._schedule.batch_size)), strict=True)
        return Episodes(torch.from_numpy(np.stack(crops)), torch.from_numpy(np.stack(identities)))

    def _make(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        ways = self._config.ways
        set_number = random.choice(len(self._sets), p=self._shares)
        objects = self._sets[set_number]
        neighbours = random.choice(min(2 * ways, len(objects)), ways, replace=False)
        chosen = (random.integers(len(objects)) + neighbours) % len(objects)
        same_camera = random.random() < self._config.same_camera_share
        views = [_choose_views(objects[number], same_camera, random) for number in chosen]
        identities = chosen * len(self._sets) + set_number
        for first in range(0, ways - 1, 2):
            if random.random() < self._config.twin_share and (twin := self._twin(views[first], random)):
                views[first + 1], identities[first + 1] = twin, -1 - identities[first]

        rows, scene, look = [], self._pick_scene(random), random.integers(2**32)
        for row in zip(*views, strict=True):
            strip = np.vstack([self._render(view, scene, random) for view in row])
            rows.append(vary_look(strip, np.random.default_rng(look)))
            if not same_camera:
                scene, look = self._pick_scene(random), random.integers(2**32)
        return np.reshape(rows, (VIEWS, ways, CROP_SIDE, CROP_SIDE, 3)), identities

    def _twin(self, views: list[View], random: np.random.Generator) -> list[View] | None:
        """The same cutout in other colours, like a car of the same model. Else shape alone passes for a match."""
        if not views[0].is_cutout:
            return None
        channels = TWIN_CHANNELS[random.integers(len(TWIN_CHANNELS))]
        picture = self._read(views[0].path, alpha=True)
        change = cv2.mean(cv2.absdiff(picture, picture.take(channels, axis=2)), picture[..., 3].copy())[:3]
        return [replace(view, channels=channels) for view in views] if np.mean(change) >= LEAST_COLOUR_CHANGE else None

    def _pick_scene(self, random: np.random.Generator) -> Path | None:
        return self._scenes[random.integers(len(self._scenes))] if self._scenes else None

    def _pick_cutout(self, random: np.random.Generator) -> np.ndarray:
        return self._read(self._cutouts[random.integers(len(self._cutouts))], alpha=True)

    def _render(self, view: View, scene: Path | None, random: np.random.Generator) -> np.ndarray:
        picture = self._read(view.path, alpha=view.is_cutout)
        window, box = _loose_window(random), np.array(view.box or (0, 0, *picture.shape[1::-1]))
        size = box[2:] - box[:2]
        if view.is_cutout:
            crop = piece_of(self._read(scene), random)
            if random.random() < self._config.occluded_share:
                lay(crop, self._pick_cutout(random), _beside(random))
            window, picture = window + CUTOUT_MARGINS, picture.take(view.channels, axis=2)
            lay(crop, picture, (np.array([0, 0, 1, 1]) - np.tile(window[:2], 2)) / np.tile(window[2:] - window[:2], 2))
        else:
            crop = cut_crops(picture, np.tile(box[:2], 2) + window * np.tile(size, 2))[0]
            if view.box and random.random() < MOVED_SHARE:
                sprite, crop = _rounded(crop, random), piece_of(self._read(scene), random)
                paste(crop, sprite, 0, 0)
        crop = _vary_pose(crop, random)
        if random.random() < self._config.occluded_share:
            self._occlude(crop, random)
        if random.random() < DISTANT_SHARE:
            far_size = (size / size.min() * random.uniform(14, 42)).clip(max=CROP_SIDE)
            small = cv2.resize(crop, far_size.astype(int).tolist(), interpolation=cv2.INTER_AREA)
            crop = resize(small, CROP_SIDE, CROP_SIDE)
        return crop

    def _occlude(self, crop: np.ndarray, random: np.random.Generator) -> None:
        """Another object over one side, or a pole or barrier over a side or the lower part."""
        if self._cutouts and random.random() < 0.65:
            lay(crop, self._pick_cutout(random), _beside(random))
        else:
            below = np.array([0, 0, 1, 1]) + np.array([0, 1, 0, 1]) * random.uniform(0.55, 0.8)
            colours = random.integers(55, 200) + random.integers(-25, 25, 3) + random.integers(-30, 30, (6, 6, 1))
            slab = slab_of(colours.astype(np.uint8), CROP_SIDE, random)
            lay(crop, slab, below if random.random() < 0.5 else _beside(random))


def _choose_views(views: list[View], nearby: bool, random: np.random.Generator) -> list[View]:
    count = min(NEARBY_VIEWS, len(views)) if nearby else len(views)
    first = random.integers(len(views) - count + 1)
    return [views[first + offset] for offset in np.resize(random.permutation(count), VIEWS)]


def _loose_window(random: np.random.Generator) -> np.ndarray:
    """What a detector might give for an object that fills the unit square."""
    window = np.array([0, 0, 1, 1]) + EDGE_DEVIATIONS * random.normal(size=4).clip(-2.5, 2.5)
    if random.random() < TOP_ONLY_SHARE:
        window[3] = random.uniform(0.5, 0.85)
    return window


def _beside(random: np.random.Generator) -> np.ndarray:
    """The box of a neighbour of about the same size, in shares of the crop."""
    centre = 0.5 + np.array([random.choice((-1, 1)) * random.uniform(0.45, 0.85), random.uniform(-0.08, 0.2)])
    half = random.uniform(0.42, 0.55)
    return np.concatenate([centre - half, centre + half])
