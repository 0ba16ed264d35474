"""Composing training crops. Small objects come several photos to a crop, since a crop costs the same however full."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from motserve_engines.synthetic.scene import draw_pillar, draw_square
from motserve_training.config import PhotoSet, TrainingConfig
from motserve_training.data.canvas import FIRST_SET, Canvas
from motserve_training.data.conventions import read_set
from motserve_training.data.cutouts import Cutout, fitted, list_cutouts, pick, synthetic_cutouts
from motserve_training.data.folders import has_whole_body_boxes
from motserve_training.data.labels import IGNORED, Photo
from motserve_training.data.pictures import caching_reader, make_adverse, vary_look
from motserve_training.data.tiles import (
    paste_captions,
    paste_crowd,
    paste_from_above,
    paste_line_up,
    paste_occluder,
    place_clutter,
    place_ground,
    place_photo,
    slab_of,
    turned,
)
from motserve_training.errors import TrainingError

# The server stretches a frame toward its input's shape; this is the range of widening that is trained.
STRETCHES = (0.78, 1.38)
# Objects taller than these shares of a crop get a tile of its full height, and of its full width.
FULL_HEIGHT_FROM, FULL_WIDTH_FROM = 0.36, 0.55
OBLONG_TURNS = 5
# A crop with this many times the square's area is spent on the taller half of the heights.
LARGE_AREA = 2
# Identity crops are about this tall; larger objects come from every set of cutouts alike, the sharp ones included.
IDENTITY_CROP_HEIGHT = 170
OVERHEAD_HEIGHTS = (30, 170)
LINE_UP_ROOM = 0.35  # The area that each member of a line-up takes, in its height squared.


class CropMaker:
    """Holds a run's data, and makes a labelled crop from a random generator."""

    def __init__(self, config: TrainingConfig, data: Path, scratch: Path) -> None:
        self._config = config.crops
        self._read = caching_reader(config.crops.cache_gigabytes)
        self._sets: list[tuple[PhotoSet, list[Photo]]] = []
        self._empty: list[tuple[int, Photo]] = []
        for number, source in enumerate(config.photos):
            photos = read_set(source, data, config.network.classes, scratch)
            if source.whole_body is None:
                source = source.model_copy(update={"whole_body": has_whole_body_boxes(data / source.path)})
            labelled = [photo for photo in photos if any(label.class_id != IGNORED for label in photo.labels)]
            if not labelled:
                raise TrainingError(f"{data / source.path} has no box of: {', '.join(config.network.classes)}")
            self._sets.append((source, labelled))
            self._empty += [(number, photo) for photo in photos if source.use_empty and not photo.labels]
        labelled_classes = {label.class_id for _, photos in self._sets for photo in photos for label in photo.labels}
        for class_id, name in enumerate(config.network.classes):
            if class_id not in labelled_classes:
                raise TrainingError(f"no set of photos has a box of {name!r}")
        completeness = (False, True, *(source.complete for source in config.photos))
        self.labelled = np.array(
            [
                [item if isinstance(item, bool) else name in item for name in config.network.classes]
                for item in completeness
            ]
        )
        """For each value of a canvas's `certainty`, the classes whose every object has a box."""
        self._set_weights = np.array([source.weight for source in config.photos])
        self._chances = [_chances(photos, config.crops.rare_class_power) for _, photos in self._sets]
        self._cutouts = [list_cutouts(data, source, self._read) for source in config.cutouts]
        self._cutout_weights = np.array([source.weight for source in config.cutouts])
        self._occluders = [list_cutouts(data, source, self._read) for source in config.occluders]
        self._occluder_weights = np.array([source.weight for source in config.occluders])
        if config.crops.overhead_share and not (self._cutouts and self._empty):
            raise TrainingError("crops.overhead_share needs cutouts, and photos with no object")
        self._figures = synthetic_cutouts() if self._config.synthetic_share else []

        self._views: dict[str, list[Cutout]] = defaultdict(list)
        for cutout in chain(*self._cutouts):
            self._views[cutout.identity].append(cutout)

        names = [label.identity for _, photos in self._sets for photo in photos for label in photo.labels]
        names += [cutout.identity for group in (*self._cutouts, self._figures) for cutout in group]
        self.identities: dict[str | None, int] = {name: n for n, name in enumerate(dict.fromkeys(filter(None, names)))}

    def make(self, count: int, random: np.random.Generator) -> list[Canvas]:
        """A batch's crops, which have about the pixels of `count` square ones."""
        cast = self._cast(count, random)
        oblongs, turn = self._config.oblongs, random.integers(max(OBLONG_TURNS, len(self._config.oblongs)))
        size = oblongs[turn] if turn < len(oblongs) else (self._config.size, self._config.size)
        count = max(1, round(count / self._area_share(*size)))
        return [self._make_one(Canvas(*size), cast, random) for _ in range(count)]

    def _area_share(self, width: int, height: int) -> float:
        return width * height / self._config.size**2

    def _cast(self, crops: int, random: np.random.Generator) -> Iterator[Cutout]:
        """The members of that many crops' line-ups, without end. Each identity's views are spread among the crops."""
        config = self._config
        places = crops * config.line_up_share * config.size**2 / (LINE_UP_ROOM * np.mean(config.line_up_heights) ** 2)
        while True:
            members: list[Cutout] = []
            while len(members) < places:
                views = self._views[pick(self._cutouts, self._cutout_weights, random).identity]
                members += [views[place] for place in np.resize(random.permutation(len(views)), config.line_up_views)]
            yield from (members[place] for place in random.permutation(len(members)))

    def _make_one(self, crop: Canvas, cast: Iterator[Cutout], random: np.random.Generator) -> Canvas:
        """Fills a crop with one, two or four tiles."""
        quantiles = self._config.heights
        if self._cutouts and random.random() < self._config.line_up_share:
            self._fill(crop, random.uniform(*self._config.line_up_heights), random, cast)
            return crop
        least = 0.5 if self._area_share(crop.width, crop.height) >= LARGE_AREA else 0
        height = float(np.interp(random.uniform(least, 1), np.linspace(0, 1, len(quantiles)), quantiles))
        height *= max(1, crop.height / self._config.size)
        columns, rows = (
            (0, round(side * random.uniform(0.4, 0.6)), side) if height < share * side else (0, side)
            for side, share in ((crop.width, FULL_WIDTH_FROM), (crop.height, FULL_HEIGHT_FROM))
        )
        for left, right in pairwise(columns):
            for top, bottom in pairwise(rows):
                tile = Canvas(right - left, bottom - top)
                self._fill(tile, height * random.uniform(0.85, 1.15), random)
                crop.inset(tile, left, top)
        return crop

    def _fill(
        self, tile: Canvas, height: float, random: np.random.Generator, line_up: Iterator[Cutout] | None = None
    ) -> None:
        stretch = float(np.exp(random.uniform(*np.log(STRETCHES))))
        synthetic = random.random() < self._config.synthetic_share
        from_above = not (synthetic or line_up) and _happens(self._config.overhead_share, random)
        overhead = False
        if synthetic:
            tile.image[:] = draw_square((3 * tile.width, tile.height), random)[:, : tile.width]
        elif line_up and self._empty and random.random() < self._config.clutter_share:
            place_clutter(tile, lambda: self._read(self._pick_empty(random)[1].path), random)
        elif from_above:
            place_ground(tile, self._read(self._pick_empty(random)[1].path), random)
            height = min(random.uniform(*OVERHEAD_HEIGHTS), 0.6 * tile.height)
        else:
            number, photo = self._pick_photo(random)
            source, image, labels = self._sets[number][0], self._read(photo.path), list(photo.labels)
            overhead = source.overhead
            is_turned = overhead or _happens(self._config.turned_share, random)
            for _ in range(random.integers(4) if is_turned else 0):
                image, labels = turned(image, labels)
            tile.certainty[:] = FIRST_SET + number
            reached = place_photo(tile, image, labels, source, height, stretch, self.identities, random)
            height = height if line_up else min(reached, 1.5 * height)
        varied = random.random() < self._config.varied_share
        light = float(tile.image[::8, ::8].mean()) if varied else None

        def make_member(tall: float) -> tuple[np.ndarray, int]:
            if synthetic:
                cutout = pick([self._figures], np.ones(1), random)
            elif line_up:
                cutout = next(line_up)
            else:
                cutout = pick(self._cutouts, self._cutout_weights ** (tall < IDENTITY_CROP_HEIGHT), random)
            return fitted(cutout, tall, stretch, light, random), self.identities[cutout.identity]

        def make_occluder(tall: float) -> np.ndarray:
            if synthetic:
                return draw_pillar(max(2, round(tall * random.uniform(0.3, 0.6))), round(3 * tall))
            if self._occluders and random.random() < 0.6:
                return fitted(pick(self._occluders, self._occluder_weights, random), tall, stretch, light, random)
            return slab_of(tile.image, tall, random)

        if line_up:
            paste_line_up(tile, make_member, height, random)
        elif from_above:
            paste_from_above(tile, make_member, make_occluder, height, random)
        elif synthetic or (self._cutouts and not overhead and random.random() < self._config.crowd_share):
            paste_crowd(tile, make_member, max(height, self._config.heights[0]), random)
        if random.random() < self._config.occluder_share:
            paste_occluder(tile, make_occluder, random)
        if varied and random.random() < self._config.adverse_share:
            tile.image = make_adverse(tile.image, random)
        if _happens(self._config.caption_share, random):
            paste_captions(tile, random)
        if varied:
            tile.image = vary_look(tile.image, random)

    def _pick_photo(self, random: np.random.Generator) -> tuple[int, Photo]:
        """A photo, after its set's number."""
        if self._empty and random.random() < self._config.empty_share:
            return self._pick_empty(random)
        number = int(random.choice(len(self._sets), p=self._set_weights / self._set_weights.sum()))
        photos = self._sets[number][1]
        return number, photos[random.choice(len(photos), p=self._chances[number])]

    def _pick_empty(self, random: np.random.Generator) -> tuple[int, Photo]:
        return self._empty[random.integers(len(self._empty))]


def _happens(share: float, random: np.random.Generator) -> bool:
    """What a recipe leaves off draws no number, so that a stored run resumes on the batches that it would have had."""
    return share > 0 and random.random() < share


def _chances(photos: Sequence[Photo], power: float) -> np.ndarray | None:
    """Repeat factor sampling (Gupta et al. 2019), so that buses are seen more often than their share of the photos."""
    classes = [{label.class_id for label in photo.labels} - {IGNORED} for photo in photos]
    counts = Counter(chain(*classes))
    weights = np.array([min(counts[class_id] for class_id in present) ** -power for present in classes])
    return weights / weights.sum() if power else None
