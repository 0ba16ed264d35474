"""Short synthetic scenes for the tracker's tests."""

from dataclasses import fields

import cv2
import numpy as np

FPS = 30


def picture(seed):
    """A background with texture everywhere."""
    blocks = np.random.default_rng(seed).integers(0, 255, (27, 48, 3), np.uint8)
    return cv2.GaussianBlur(cv2.resize(blocks, (960, 540), interpolation=cv2.INTER_NEAREST), (0, 0), 2)


def box(left, top=300.0, width=50.0, height=120.0):
    return [left, top, left + width, top + height]


def play(tracker, frames, fps=FPS, score=0.9, start=0.0, **options):
    """Feed each frame's list of boxes, and return every result."""
    return [
        tracker.update(boxes, np.full(len(boxes), score), start + number / fps, **options)
        for number, boxes in enumerate(frames)
    ]


def ids_in(results):
    return {track_id for tracks in results for track_id in tracks.ids.tolist()}


def id_by_row(tracks):
    """The ID that each detection went to."""
    return {row: track_id for row, track_id in zip(tracks.detection_indices, tracks.ids, strict=True) if row >= 0}


def crowd(seed, frames=60, people=12):
    """Yield `update`'s arguments for people who cross, flicker in and out, and look alike from frame to frame."""
    random = np.random.default_rng(seed)
    corners, velocities = random.uniform(0, (500, 150), (people, 2)), random.normal(0, (60, 15), (people, 2))
    sizes, looks = random.uniform((30, 80), (60, 140), (people, 2)), random.normal(size=(people, 64))
    classes = random.integers(0, 2, people)
    for number in range(frames):
        seen = random.random(people) < 0.85
        moved = corners + velocities * number / FPS
        boxes = np.hstack([moved, moved + sizes]) + random.normal(0, 2, (people, 4))
        yield {
            "boxes": boxes[seen],
            "scores": random.uniform(0.2, 1, people).round(1)[seen],
            "time": number / FPS,
            "class_ids": classes[seen],
            "embeddings": (looks + random.normal(0, 0.4, looks.shape))[seen],
            "visible_shares": random.uniform(0.3, 1, people)[seen],
        }


def assert_same(first, second, but=()):
    """Two results are equal bit for bit."""
    for field in fields(first):
        if field.name not in but:
            np.testing.assert_array_equal(getattr(first, field.name), getattr(second, field.name), field.name)
