"""Tracking where only some frames are detected."""

import numpy as np
import pytest

from motserve import Tracker
from motserve.tracking import InputError
from tests.support.scenes import FPS, box

EVERY = 8


def play_sparsely(tracker, lefts, missed=(), follows=False):
    """Detect a walker on one frame in EVERY, and return the reported boxes of each frame."""
    reported = []
    for number, left in enumerate(lefts):
        if follows and number:
            measured = np.tile([(left - lefts[number - 1]) * FPS, 0, np.nan, np.nan], (len(tracker.survey().boxes), 1))
            tracker.follow(measured, np.full(measured.shape, 5.0))
        boxes = [] if number in missed else [box(left)]
        if number % EVERY:
            reported.append(tracker.propagate(number / FPS).boxes)
        else:
            reported.append(tracker.update(boxes, [0.9] * len(boxes), number / FPS).boxes)
    return reported


def test_a_correction_is_spread_over_the_frames_that_follow():
    lefts = [100 + 12 * (number >= 36) for number in range(48)]
    reported = np.concatenate(play_sparsely(Tracker(), lefts)[39:])[:, 0]
    assert 1 < reported[1] - reported[0] < 6
    assert reported[-1] > 107


def test_measured_velocities_slow_a_box_down_with_its_object():
    lefts = 100 + np.cumsum(np.clip(3 - (np.arange(48) - 32) / 5, 0, 3))
    blind, following = (play_sparsely(Tracker(), lefts, follows=follows)[-1][0, 0] for follows in (False, True))
    assert abs(following - lefts[-1]) < 0.6 * abs(blind - lefts[-1])


def test_one_missed_detection_leaves_no_hole():
    reported = play_sparsely(Tracker(), [100 + 2 * number for number in range(48)], missed=[24])
    assert [len(boxes) for boxes in reported[EVERY:]] == [1] * 40


def test_a_box_that_has_left_the_picture_is_not_reported():
    reported = play_sparsely(Tracker(frame_size=(480, 500)), [100 + 10 * number for number in range(40)])
    assert [len(reported[number]) for number in (35, 39)] == [1, 0]


def test_looking_ahead_changes_nothing_and_bad_velocities_are_refused_or_ignored():
    tracker = Tracker()
    play_sparsely(tracker, [100] * 20)
    before = tracker.checkpoint()
    assert tracker.seconds_until(21 / FPS) == pytest.approx(2 / FPS)
    assert tracker.seconds_until(600) == np.inf
    tracker.follow([[np.inf, 1e300, np.nan, 5]], [[1, 1, 1, 0]])
    with pytest.raises(InputError, match=r"shape \(1, 4\)"):
        tracker.follow(np.zeros((2, 4)), np.ones((2, 4)))
    assert tracker.checkpoint() == before
