"""Tracking where only some frames are detected."""

import numpy as np
import pytest

from motserve import Tracker
from motserve.tracking import InputError
from tests.support.scenes import FPS, box, ids_in, play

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


LEFT_HALF = (0, 0, 500, 500)


def two_tracked():
    """Two people who stand, one in each half of the frame."""
    tracker = Tracker(frame_size=(1000, 500))
    play(tracker, [[box(100), box(800)]] * 10)
    return tracker


def test_a_track_outside_the_region_is_neither_missed_nor_matched():
    tracker = two_tracked()
    results = play(tracker, [[box(100)]] * 10, start=10 / FPS, region=LEFT_HALF)
    assert [(tracks.ids.tolist(), tracks.predicted.tolist()) for tracks in results] == [([1, 2], [False, True])] * 10
    assert results[-1].boxes[1] == pytest.approx(box(800), abs=1)
    assert not tracker.survey().missed.any()
    play(tracker, [[]], start=20 / FPS, region=LEFT_HALF)
    assert tracker.survey().missed.tolist() == [True, False]


def test_a_box_that_the_regions_edge_cuts_off_is_left_out_but_not_one_at_the_frames_border():
    tracker = Tracker(frame_size=(1000, 500))
    results = play(tracker, [[box(470, width=30), box(0)]] * 5, region=LEFT_HALF)
    assert results[-1].detection_indices.tolist() == [1]


def test_a_track_that_is_too_small_for_the_detector_is_not_missed():
    tracker = Tracker(frame_size=(1000, 500))
    play(tracker, [[box(100), box(800, width=8, height=20)]] * 10)
    play(tracker, [[]], start=10 / FPS, min_size=20)
    assert tracker.survey().missed.tolist() == [True, False]


def test_a_track_that_is_never_looked_at_ends_unless_it_stands_still():
    for stands, ids in ((False, [1]), (True, [1, 2])):
        tracker = two_tracked()
        for number in range(10, 20 * FPS):
            tracker.stand_still((tracker.survey().ids == 2) & stands)
            tracks = tracker.update([box(100)], [0.9], number / FPS, region=LEFT_HALF)
        assert tracks.ids.tolist() == ids


def test_a_track_that_stands_still_stays_in_place_and_keeps_its_id_when_it_moves_off():
    tracker = Tracker(frame_size=(1000, 500))
    stopped = play(tracker, [[box(100 + number / 2)] for number in range(30)])[-1].boxes
    for number in range(30, 600):
        tracker.stand_still([True])
        assert tracker.propagate(number / FPS).boxes == pytest.approx(stopped)
    assert ids_in(play(tracker, [[box(115 + 3 * number)] for number in range(30)], start=600 / FPS)) == {1}


def test_a_bad_region_or_list_of_standing_tracks_is_refused():
    tracker = two_tracked()
    before = tracker.checkpoint()
    for region in ((0, 0, 5), (5, 0, 5, 5), (0, 0, np.nan, 5)):
        with pytest.raises(InputError, match="region"):
            tracker.update([], [], 1.0, region=region)
    with pytest.raises(InputError, match=r"shape \(2,\)"):
        tracker.stand_still([True])
    assert tracker.checkpoint() == before
