"""Generated scenes of vehicles, belts, balls and people, each with its right answer.

The tests play each at its default arguments. `varied` draws other speeds, sizes, rates and directions for the fit.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from motserve import Tracker

SIZE = (1280, 720)
NOISE = 0.015  # of a box's sides, on each edge
MIN_COVERAGE = 0.7


class Sighting(NamedTuple):
    """One object's true box in one frame, before the border cuts it."""

    object: int
    left: float
    top: float
    width: float
    height: float
    score: float = 0.9
    class_id: int = 0


class Frame(NamedTuple):
    """What the tracker is given, and the object behind each row."""

    boxes: np.ndarray
    scores: np.ndarray
    class_ids: np.ndarray
    time: float | None
    objects: np.ndarray
    distinct: np.ndarray  # the objects, each once


@dataclass(frozen=True)
class Scene:
    """What is in view at each time."""

    fps: float
    seconds: float
    at: Callable[[float], Iterable[Sighting]]
    clock: Callable[[float], float | None] = lambda time: time
    mirrored: bool = False
    transposed: bool = False

    def detect(self, seed: int) -> list[Frame]:
        """Return each frame's detections: cut at the border, and noisy."""
        random, frames = np.random.default_rng(seed), []
        for time in np.arange(round(self.seconds * self.fps)) / self.fps:
            rows = np.array(list(self.at(time)), float).reshape(-1, 7)
            boxes = np.hstack([rows[:, 1:3], rows[:, 1:3] + rows[:, 3:5]]).clip(0, SIZE * 2)
            seen = (boxes[:, 2:] - boxes[:, :2] >= np.maximum(0.1 * rows[:, 3:5], 4)).all(axis=1)
            rows, boxes = rows[seen], boxes[seen]
            boxes = (boxes + random.normal(0, NOISE, boxes.shape) * np.tile(boxes[:, 2:] - boxes[:, :2], 2)).clip(
                0, SIZE * 2
            )
            if self.mirrored:
                boxes[:, [0, 2]] = SIZE[0] - boxes[:, [2, 0]]
            boxes = boxes[:, [1, 0, 3, 2]] if self.transposed else boxes
            scores = (rows[:, 5] + random.normal(0, 0.015, len(rows))).clip(0, 1)
            objects = rows[:, 0].astype(int)
            frames.append(Frame(boxes, scores, rows[:, 6], self.clock(time), objects, np.unique(objects)))
        return frames

    @property
    def size(self) -> tuple[int, int]:
        """The frame's width and height."""
        return SIZE[::-1] if self.transposed else SIZE


def judge(frames: Sequence[Frame], ids: np.ndarray, rows: np.ndarray) -> bool:
    """Return whether each object had one ID of its own, on most of the frames that detected it, and no other ID showed.

    `ids` has every reported box's ID, and `rows` its detection, counted through all frames, or -1.
    """
    objects = np.concatenate([frame.objects for frame in frames])
    detected = np.bincount(np.concatenate([frame.distinct for frame in frames]))
    taken = objects[rows[rows >= 0]]
    links = np.unique(ids[rows >= 0] * len(detected) + taken)
    covered = np.bincount(taken, minlength=len(detected)) >= MIN_COVERAGE * detected
    return bool(
        covered.all() and len(links) == len(np.unique(links // len(detected))) == len(np.unique(ids)) == len(detected)
    )


def is_tracked(tracker: Tracker, frames: Sequence[Frame]) -> bool:
    """Track the frames, and `judge` the result."""
    ids, rows, start = [], [], 0
    for frame in frames:
        tracks = tracker.update(frame.boxes, frame.scores, frame.time, class_ids=frame.class_ids)
        ids.append(tracks.ids)
        rows.append(np.where(tracks.predicted, -1, start + tracks.detection_indices))
        start += len(frame.boxes)
    return judge(frames, np.concatenate(ids), np.concatenate(rows))


def _behind(sighting: Sighting, left: float, right: float) -> list[Sighting]:
    """The larger part of an object that shows beside an occluder, if a detector could find it."""
    start, end = sighting.left, sighting.left + sighting.width
    start, end = max((start, min(end, left)), (max(start, right), end), key=lambda span: span[1] - span[0])
    return [sighting._replace(left=start, width=end - start)] if end - start >= 0.15 * sighting.width else []


def belt(fps: float = 30, speed: float = 540, size: float = 60) -> Scene:
    """Ten like items enter through the border, three sizes apart."""
    seconds = (30 * size + SIZE[0] / 2) / speed
    return Scene(
        fps, seconds, lambda t: [Sighting(n, speed * t - size * (1 + 3.1 * n), 300, size, size) for n in range(10)]
    )


def fall(fps: float = 10, speed: float = 220, size: float = 170) -> Scene:
    """Someone falls flat."""

    def at(t: float) -> list[Sighting]:
        change = np.clip((t - 2) * speed, 0, size * 11 / 17)
        return [Sighting(0, 500, 600 - size + change, size * 6 / 17 + change, size - change)]

    return Scene(fps, 4, at)


def sign(fps: float = 30, speed: float = 200, size: float = 160) -> Scene:
    """A car is cut down as it passes behind a sign wider than itself, and grows again beyond it."""
    start = 600 - size - min(1.5 * speed, 350)
    seconds = (600 + 2.2 * size - start) / speed
    return Scene(
        fps, seconds, lambda t: _behind(Sighting(0, start + speed * t, 300, size, size / 2), 600, 600 + 1.2 * size)
    )


def pole(fps: float = 30, speed: float = 200, size: float = 200) -> Scene:
    """A car passes behind a pole, and the part on each side gets a box."""

    def at(t: float) -> list[Sighting]:
        car = Sighting(0, 600 - size - speed * (1.5 - t), 300, size, size / 2)
        return _behind(car, 600, np.inf) + _behind(car, -np.inf, 600 + size / 10)

    return Scene(fps, 2.5 + size / speed, at)


def turn(fps: float = 10, speed: float = 130, size: float = 60) -> Scene:
    """A walker turns round on the spot, and is missed as he does."""
    return Scene(
        fps, 4, lambda t: [Sighting(0, 800 - speed * abs(t - 2), 300, size, 2.8 * size)] * int(abs(t - 2) > 0.06)
    )


def ball(fps: float = 30, speed: float = 900, size: float = 20) -> Scene:
    """A lone ball moves further than its own size in each frame."""
    return Scene(fps, 1200 / speed, lambda t: [Sighting(0, 30 + speed * t, 300, size, size)])


def bounce(fps: float = 30, speed: float = 700, size: float = 24) -> Scene:
    """A ball bounces off the floor."""
    return Scene(fps, 800 / speed, lambda t: [Sighting(0, 99 + speed * t / 2, 600 - abs(speed * t - 400), size, size)])


def flicker(fps: float = 30, speed: float = 100, size: float = 60) -> Scene:
    """A walker is detected on every other frame."""
    return Scene(fps, 3, lambda t: [Sighting(0, 200 + speed * t, 300, size, 2.8 * size)] * (round(t * fps) % 2))


def parked(fps: float = 10, speed: float = 120, size: float = 160) -> Scene:
    """A car that has been parked for 20 s is hidden for 4 s by a bus."""

    def at(t: float) -> list[Sighting]:
        length, front = size + 4 * speed, 500 + speed * (t - 20)
        bus = [Sighting(1, front - length, 220, length, 260, class_id=1)]
        return _behind(Sighting(0, 500, 300, size, size / 2), front - length, front) + bus

    return Scene(fps, 26 + 2 * size / speed, at)


def replaced(fps: float = 12, speed: float = 250, size: float = 200) -> Scene:
    """Someone who stood still for long walks out of the frame, and another walks in and takes her place."""
    gone = 10 + (300 + size) / speed

    def at(t: float) -> list[Sighting]:
        left = 300 - speed * max(t - 10, 0) if t < gone else min(speed * (t - gone - 1) - size, 300)
        return [Sighting(t >= gone, left, 250, size, 600)]

    return Scene(fps, 2 * gone - 8, at)


def crossing(fps: float = 12, speed: float = 900, size: float = 500) -> Scene:
    """Large cars cross the frame from border to border, one after another."""
    spacing = 2.3 * size
    seconds = (SIZE[0] + size + 2 * spacing) / speed
    return Scene(
        fps, seconds, lambda t: [Sighting(n, speed * t - size - spacing * n, 200, size, size / 2) for n in range(3)]
    )


def approach(fps: float = 10, speed: float = 200, size: float = 40) -> Scene:
    """A car drives toward the camera and past it, and grows ever faster."""

    def at(t: float) -> list[Sighting]:
        side = size / (1 - t * speed / 600)
        return [Sighting(0, 640 + side / 2, 360 - side / 4, side, 0.8 * side)]

    return Scene(fps, 540 / speed, at)


def doubled(fps: float = 30, speed: float = 200, size: float = 160) -> Scene:
    """A car with a second box, one with an identical box, a van boxed as car and truck, and a lorry with its cab."""

    def at(t: float) -> list[Sighting]:
        cars = [Sighting(n, 50 + speed * t, 30 + 170 * n, size, size / 2) for n in range(4)]
        seconds = {"left": cars[0].left + size / 19}, {}, {"class_id": 1}, {"width": size / 3}
        return cars + [car._replace(score=0.85, **change) for car, change in zip(cars, seconds, strict=True)]

    return Scene(fps, 2, at)


def bicycle(fps: float = 30, speed: float = 150, size: float = 70) -> Scene:
    """A bicycle scores a steady 0.45 beside cars that score 0.92."""

    def at(t: float) -> list[Sighting]:
        cars = [Sighting(n, 50 + speed * t, 150 * n, 160, 80, 0.92) for n in (1, 2, 3)]
        return cars + [Sighting(0, 50 + speed * t, 620, size, size, 0.45, 1)] * int(t > 0.5)

    return Scene(fps, 3, at)


def traffic(fps: float = 25, speed: float = 500, size: float = 140) -> Scene:
    """Five cars pass, and one is hidden for 0.3 s."""

    def at(t: float) -> list[Sighting]:
        cars = [Sighting(n, speed * t - size * (1 + 2.5 * n), 200 + 90 * (n % 2), size, size / 2) for n in range(5)]
        return [car for car in cars if not (car.object == 1 and 500 < car.left < 500 + 0.3 * speed)]

    return Scene(fps, (11 * size + SIZE[0]) / speed, at)


SCENES = (
    belt,
    fall,
    sign,
    pole,
    turn,
    ball,
    bounce,
    flicker,
    parked,
    replaced,
    crossing,
    approach,
    doubled,
    bicycle,
    traffic,
)


def varied(make: Callable[..., Scene], seed: int) -> Scene:
    """Return a scene with its rate, speed and size each changed by up to half, and perhaps mirrored or on its side."""
    random = np.random.default_rng(seed)
    scene = make(*np.array(make.__defaults__) * 1.5 ** random.uniform(-1, 1, 3))
    return replace(scene, mirrored=random.random() < 0.5, transposed=random.random() < 0.25)
