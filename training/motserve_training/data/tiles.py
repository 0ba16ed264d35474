"""The steps that fill one tile of a crop: a piece of a photo, a crowd on it, and things in front."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product

import cv2
import numpy as np

from motserve_engines.synthetic.compositing import paste
from motserve_training.config import PhotoSet
from motserve_training.data.canvas import NO_IDENTITY, Canvas
from motserve_training.data.captions import draw_caption, draw_sign
from motserve_training.data.cutouts import box_around
from motserve_training.data.labels import IGNORED, Label
from motserve_training.data.overhead import rotated, seen_from_above, shadow_of

LARGEST_ZOOM = 2.5
LARGEST_OVERHEAD_ZOOM = 4.5  # Such photos are taken from far, yet a camera on a ceiling or a gantry is near.
SMALLEST_SIDE = 9
MOST_COVER = 0.6
LEAST_LABELLED_VISIBILITY = 0.15
# How many objects of a height, at 0.4 of it wide, would fill a tile, times this, is the largest crowd pasted.
DENSEST_CROWD = 0.55
LARGEST_CROWD = 7
BESIDE_ANOTHER = 0.6
CLUTTER_PIECES = (2, 5)  # Along each side.

Identities = Mapping[str | None, int]
SpriteMaker = Callable[[float], tuple[np.ndarray, int]]


def place_photo(
    tile: Canvas,
    image: np.ndarray,
    labels: Sequence[Label],
    source: PhotoSet,
    height: float,
    stretch: float,
    identities: Identities,
    random: np.random.Generator,
) -> float:
    """Fills the tile from around one of the photo's objects, scaled to about `height`. Returns the height reached."""
    image_size, tile_size = np.array(image.shape[1::-1]), np.array([tile.width, tile.height])
    stretch *= source.width_scale
    filling = (tile_size / image_size / (stretch, 1)).max()
    subjects = [label.box for label in labels if label.class_id != IGNORED]
    if subjects:
        subject = np.array(subjects[random.integers(len(subjects))])
        extent = max(subject[3] - subject[1], 0.75 * stretch * (subject[2] - subject[0]))
        largest = LARGEST_OVERHEAD_ZOOM if source.overhead else LARGEST_ZOOM
        zoom = max(min(height / extent, largest), filling * random.uniform(0.85, 1.2))
        focus, height = (subject[:2] + subject[2:]) / 2, zoom * extent
    else:
        zoom, focus = filling * random.uniform(1, 2), image_size * random.random(2)

    span = np.minimum(tile_size / (zoom * stretch, zoom), image_size).astype(int).clip(min=1)
    corner = (focus - span * random.uniform(0.15, 0.85, 2)).clip(0, image_size - span).astype(int)
    size = np.minimum(np.ceil(span * (zoom * stretch, zoom)), tile_size).astype(int)
    piece = image[corner[1] : corner[1] + span[1], corner[0] : corner[0] + span[0]]
    method = cv2.INTER_AREA if zoom < 0.5 or (zoom < 1 and random.random() < 0.5) else cv2.INTER_LINEAR
    piece = cv2.resize(piece, size.tolist(), interpolation=method)
    mirrored = random.random() < 0.5
    tile.image[: size[1], : size[0]] = cv2.flip(piece, 1) if mirrored else piece

    boxes = (np.reshape([label.box for label in labels], (-1, 4)) - np.tile(corner, 2)) * np.tile(size / span, 2)
    if mirrored:
        boxes[:, [0, 2]] = size[0] - boxes[:, [2, 0]]
    for index in _far_to_near(boxes, source.whole_body):
        label, box = labels[index], boxes[index]
        if (box[2:] < 1).any() or (box[:2] > size - 1).any():
            continue
        faint = (box[2:] - box[:2]).max() < SMALLEST_SIDE or label.visibility < LEAST_LABELLED_VISIBILITY
        if label.class_id == IGNORED or faint:
            tile.ignore(box)
        else:
            # Where the photo ends before the tile does, so does the object.
            box[2:] = np.where(size < tile_size, np.minimum(box[2:], size), box[2:])
            tile.outline(box)
            tile.label(box, label.class_id, identities.get(label.identity, NO_IDENTITY))
    return height


def _far_to_near(boxes: np.ndarray, whole_body: bool | None) -> np.ndarray:
    """On level ground, whoever stands lower in the picture is nearer.

    A box around only what shows can't be hidden, so one that lies within a nearer box comes after it.
    """
    if whole_body:
        return np.argsort(boxes[:, 3])
    shared = (np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])).clip(min=0)
    covered = shared.prod(axis=2) > MOST_COVER * (boxes[:, 2:] - boxes[:, :2]).prod(axis=1, keepdims=True)
    return np.lexsort((boxes[:, 3], (covered & (boxes[:, 3] > boxes[:, None, 3])).sum(axis=1)))


def turned(image: np.ndarray, labels: Sequence[Label]) -> tuple[np.ndarray, list[Label]]:
    """A photo and its labels, a quarter turn clockwise."""
    height = len(image)
    boxes = ((height - bottom, left, height - top, right) for left, top, right, bottom in (item.box for item in labels))
    image = cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE)
    return image, [replace(label, box=box) for label, box in zip(labels, boxes, strict=True)]


def place_clutter(tile: Canvas, pick_image: Callable[[], np.ndarray], random: np.random.Generator) -> None:
    """Fills the tile with a mosaic of shrunk photos, so that each object of a line-up has its own busy background."""
    count = random.integers(*CLUTTER_PIECES)
    columns, rows = (np.linspace(0, side, count + 1, dtype=int) for side in (tile.width, tile.height))
    for (left, right), (top, bottom) in product(pairwise(columns), pairwise(rows)):
        tile.image[top:bottom, left:right] = _random_piece(pick_image(), (right - left, bottom - top), random)


def place_ground(tile: Canvas, image: np.ndarray, random: np.random.Generator) -> None:
    """Fills the tile from the lower half of a photo with no object, made as plain and as light as a floor."""
    piece = _random_piece(image[len(image) // 2 :], (tile.width, tile.height), random)
    floor = np.full_like(piece, (random.uniform(60, 210) * random.uniform(0.85, 1.15, 3)).astype(np.uint8))
    share = random.uniform(0.3, 1)
    tile.image[:] = cv2.addWeighted(piece, share, floor, 1 - share, 0)


def _random_piece(image: np.ndarray, size: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    span = np.ceil(np.array(image.shape[:2]) * random.uniform(0.3, 1)).astype(int)
    row, column = random.integers(image.shape[:2] - span + 1)
    return cv2.resize(image[row : row + span[0], column : column + span[1]], size)


def paste_from_above(
    tile: Canvas,
    make_sprite: SpriteMaker,
    make_thing: Callable[[float], np.ndarray],
    height: float,
    random: np.random.Generator,
) -> None:
    """Pastes objects of the first class as a ceiling camera sees them, alone and side by side, with their shadows.

    Other things are turned and pasted too, or whatever lies on a floor would be taken for one.
    """
    size = np.array([tile.width, tile.height])
    for _ in range(random.integers(3)):
        thing = rotated(make_thing(height * random.uniform(0.4, 1)), random.uniform(0, 360))
        tile.cover(thing, *(size * random.random(2) - np.array(thing.shape[1::-1]) / 2).astype(int))
    middle = size * random.uniform(0.2, 0.8, 2)
    for _ in range(random.integers(1, int(np.clip(0.7 * size.prod() / height**2, 1, LARGEST_CROWD)) + 1)):
        sprite, identity = make_sprite(height * random.uniform(1.1, 1.5))
        sprite = seen_from_above(sprite, random)
        shadow = shadow_of(sprite, random)
        corner = middle - np.array(shadow.shape[1::-1]) / 2 + random.normal(0, 0.15 * height, 2)
        paste(tile.image, shadow, *corner.astype(int))
        _paste_member(tile, (sprite, identity), middle[0], middle[1] + len(sprite) / 2)
        angle = random.uniform(0, 2 * np.pi)
        beside = middle + height * random.uniform(0.5, 0.8) * np.array([np.cos(angle), np.sin(angle)])
        middle = beside.clip(0, size) if random.random() < 0.5 else size * random.random(2)


def paste_captions(tile: Canvas, random: np.random.Generator) -> None:
    """Draws a line or two of text, or signs, anywhere."""
    for _ in range(random.integers(1, 3)):
        sprite = draw_caption(random) if random.random() < 0.7 else draw_sign(random)
        room = np.array([tile.width, tile.height]) - sprite.shape[1::-1]
        tile.cover(sprite, *(room * random.random(2)).astype(int))


def paste_crowd(tile: Canvas, make_sprite: SpriteMaker, height: float, random: np.random.Generator) -> None:
    """Pastes objects of the first class, most of them partly in front of one that is there."""
    room = DENSEST_CROWD * tile.width * tile.height / (0.4 * height**2)
    for _ in range(random.integers(1, int(np.clip(room, 1, LARGEST_CROWD)) + 1)):
        behind = _choose_box(tile, random) if random.random() < BESIDE_ANOTHER else None
        if behind is None or behind[3] - behind[1] > 1.6 * height:
            tall = height * random.uniform(0.8, 1.25)
            middle, feet = tile.width * random.random(), (tile.height - 0.6 * tall) * random.random() + 0.8 * tall
        else:
            nearer = random.uniform(0.92, 1.15) if random.random() < 0.75 else random.uniform(1.15, 1.6)
            tall = max(behind[3] - behind[1], 0.6 * height) * nearer
            middle = (behind[0] + behind[2]) / 2 + random.choice((-1, 1)) * random.uniform(0.01, 0.38) * tall
            feet = behind[3] + tall * (0.5 * (nearer - 0.92) + abs(random.normal(0, 0.16)))
        _paste_member(tile, make_sprite(tall), middle, feet)


def paste_line_up(tile: Canvas, make_sprite: SpriteMaker, height: float, random: np.random.Generator) -> None:
    """Fills the tile with rows of objects of the first class, which overlap a little."""
    for row in np.arange(0.95 * height, tile.height + 0.2 * height, 0.9 * height):
        middles = np.cumsum(random.uniform(0.15, 0.6, tile.width)) * height
        for middle in random.permutation(middles[middles < tile.width]):
            _paste_member(
                tile, make_sprite(height * random.uniform(0.8, 1.1)), middle, random.normal(row, 0.06 * height)
            )


def _paste_member(tile: Canvas, member: tuple[np.ndarray, int], middle: float, feet: float) -> None:
    sprite, identity = member
    left, top = round(middle - sprite.shape[1] / 2), round(feet - sprite.shape[0])
    tile.cover(sprite, left, top)
    tile.label(box_around(sprite, left, top), 0, identity)


def paste_occluder(tile: Canvas, make_sprite: Callable[[float], np.ndarray], random: np.random.Generator) -> None:
    """Pastes something that is no object of ours, over a side or the lower part of one that is."""
    box = _choose_box(tile, random)
    if box is None:
        box = np.array([0.3, 0.2, 0.6, 0.8]) * (tile.width, tile.height, tile.width, tile.height)
    width, height = box[2:] - box[:2]
    sprite = make_sprite(min(height, tile.height) * random.uniform(0.4, 1.1))
    if random.random() < 0.5:
        left = (box[0] + box[2] - sprite.shape[1]) / 2 + width * random.uniform(-0.5, 0.5)
        top = box[1] + height * random.uniform(0.35, 0.8)
    else:
        edge = box[0] + width * random.uniform(0.3, 0.7)
        left, top = edge - sprite.shape[1] * random.integers(2), box[3] + 0.1 * height - sprite.shape[0]
    tile.cover(sprite, round(left), round(top))


def slab_of(image: np.ndarray, height: float, random: np.random.Generator) -> np.ndarray:
    """A pole, pillar or barrier, as a BGRA sprite with the blurred texture of a bit of the image."""
    shape = (random.uniform(0.05, 0.4), 2.5) if random.random() < 0.65 else (random.uniform(0.5, 2), 0.7)
    row, column = (random.integers(max(1, side - 6)) for side in image.shape[:2])
    size = np.maximum(np.multiply(shape, height), 2).astype(int).tolist()
    return cv2.cvtColor(cv2.resize(image[row : row + 6, column : column + 6], size), cv2.COLOR_BGR2BGRA)


def _choose_box(tile: Canvas, random: np.random.Generator) -> np.ndarray | None:
    return tile.objects[random.integers(len(tile.objects))].box if tile.objects else None
