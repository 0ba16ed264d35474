"""Drawn text and signs. Cameras burn captions into their pictures, and photos seldom have any to learn from."""

import string

import cv2
import numpy as np

from motserve_engines.synthetic.compositing import opaque_bounds

FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_TRIPLEX, cv2.FONT_HERSHEY_PLAIN)
ALPHABETS = (string.ascii_uppercase + "@&", string.digits + ":-/", string.ascii_letters + string.digits)
LETTER_HEIGHTS = (7, 44)
MOST_LETTERS = 14
WHITE, BLACK = (245, 245, 245), (15, 15, 15)


def draw_caption(random: np.random.Generator) -> np.ndarray:
    """A line of letters as a BGRA sprite: bare, outlined, each on its own plate, or all on one."""
    height = round(np.exp(random.uniform(*np.log(LETTER_HEIGHTS))))
    letters = _letters(int(random.integers(2, MOST_LETTERS + 1)), height, random)
    rim = max(1, round(height * random.uniform(0.06, 0.2)))
    gap = round(height * random.uniform(0, 0.9) ** 2)
    cells = [np.pad(letter, rim) for letter in letters]
    ink, plates = (np.hstack([np.pad(fill(cell), ((0, 0), (0, gap))) for cell in cells]) for fill in (np.array, _solid))
    outline = cv2.dilate(ink, np.ones((2 * rim + 1,) * 2, np.uint8))
    backing = (ink, outline, plates, _solid(ink))[random.choice(4, p=(0.15, 0.5, 0.2, 0.15))]
    front, back = _colours(random)
    return _painted(ink, backing, front, front if backing is ink else back)


def draw_sign(random: np.random.Generator) -> np.ndarray:
    """A round, three-sided or four-sided plate with a rim and a letter or two, as a BGRA sprite."""
    side = round(np.exp(random.uniform(*np.log(LETTER_HEIGHTS))) * 1.6)
    corners = random.choice((3, 4, 4, 8, 24))
    angles = 2 * np.pi * (np.arange(corners) + random.integers(2) / 2) / corners
    points = (side / 2 * (1 + 0.95 * np.column_stack([np.sin(angles), np.cos(angles)]))).astype(np.int32)
    plate, ink = np.zeros((2, side, side), np.uint8)
    cv2.fillPoly(plate, [points], (255,), cv2.LINE_AA)
    cv2.polylines(ink, [points], True, (255,), max(1, side // 12), cv2.LINE_AA)
    start, size = side // 3, side - 2 * (side // 3)
    text = np.hstack(_letters(int(random.integers(1, 3)), size, random))
    ink[start : start + size, start : start + size] = cv2.resize(text, (size, size), interpolation=cv2.INTER_AREA)
    return _painted(ink, plate, *_colours(random))


def _letters(count: int, height: int, random: np.random.Generator) -> list[np.ndarray]:
    """Masks of letters in one face, which is smooth, or made of square dots as a camera's own often is."""
    font, alphabet = FONTS[random.integers(len(FONTS))], ALPHABETS[random.integers(len(ALPHABETS))]
    weight, width = int(random.integers(1, 5)), max(3, round(height * random.uniform(0.45, 1.15)))
    dots = (int(random.integers(5, 9)), int(random.integers(7, 13))) if random.random() < 0.5 else None
    masks = []
    for letter in random.choice(list(alphabet), count):
        sheet = np.zeros((80, 80), np.uint8)
        cv2.putText(sheet, letter, (16, 56), font, 1.5, (255,), 2, cv2.LINE_AA)
        sheet = np.asarray(cv2.dilate(sheet, np.ones((weight, weight), np.uint8)))
        left, top, across, down = cv2.boundingRect(sheet)
        sheet = sheet[top : top + down, left : left + across]
        if dots:
            sheet = (cv2.resize(sheet, dots, interpolation=cv2.INTER_AREA) > 110).astype(np.uint8) * 255
        masks.append(cv2.resize(sheet, (width, height), interpolation=cv2.INTER_AREA))
    return masks


def _solid(mask: np.ndarray) -> np.ndarray:
    return np.full_like(mask, 255)


def _colours(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The letters' colour and the backing's."""
    vivid = random.choice((20, 130, 235), 3)
    pairs = ((WHITE, BLACK), (BLACK, WHITE), (vivid, BLACK), (WHITE, vivid), (BLACK, vivid))
    front, back = pairs[random.choice(len(pairs), p=(0.45, 0.15, 0.12, 0.16, 0.12))]
    return np.array(front), np.array(back)


def _painted(ink: np.ndarray, backing: np.ndarray, front: np.ndarray, back: np.ndarray) -> np.ndarray:
    colours = back + (front - back) * (ink[..., None] / 255)
    sprite = np.dstack([colours, np.maximum(ink, backing)]).astype(np.uint8)
    left, top, width, height = opaque_bounds(sprite)
    return sprite[top : top + height, left : left + width] if width else sprite
