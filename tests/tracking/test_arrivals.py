"""How an object gets its ID and its class: from its first detection, by moving, and by its best views."""

import copy
import pickle

import numpy as np
import pytest

from benchmarks.association import scenes
from benchmarks.association.scenes import Scene, Sighting
from motserve import Tracker, TrackerSettings
from tests.support.scenes import FPS, assert_same, box, crowd, id_by_row, ids_in, play
from tests.tracking.test_real_cameras import assert_mostly_right

CAR, BUS = 2, 5


def test_t37_each_track_brings_the_detection_from_before_the_line_once(tracker):
    """Ten people step out of a door at 5 fps. Each is detected once above y = 430, and then below it."""
    first_feet, reports = {}, 0
    for number in range(200):
        step = number % 20
        tracks = tracker.update([box(500, 300 + 25 * step)] * (step < 6), [0.9] * (step < 6), number / 5)
        reports += len(tracks.earlier_ids)
        for track_id, edges in zip(
            [*tracks.earlier_ids, *tracks.ids], [*tracks.earlier_boxes, *tracks.boxes], strict=True
        ):
            first_feet.setdefault(track_id, edges[3])
        np.testing.assert_allclose(tracks.earlier_seconds, 0.2, 1e-5)
    assert list(first_feet.values()) == [420] * 10 and 0 < reports <= 10


def test_the_first_detection_may_be_a_weak_one(tracker):
    results = [tracker.update([box(100 + 3 * n)], [0.2 if n < 6 else 0.9], n / FPS) for n in range(12)]
    (first,) = (number for number, tracks in enumerate(results) if len(tracks.earlier_ids))
    assert first >= 6 and not ids_in(results[:first]) and results[first].earlier_ids.tolist() == [1]
    assert results[first].earlier_boxes.tolist() == [box(100)]
    assert results[first].earlier_seconds == pytest.approx([first / FPS])


def test_a_faint_box_that_stood_for_a_minute_does_not_date_its_path_from_then(tracker):
    results = play(tracker, [[box(100)]] * 600, 10, score=0.2) + play(tracker, [[box(100)]] * 5, 10, start=60)
    assert ids_in(results) == {1}
    assert all(age < 3 for tracks in results for age in tracks.earlier_seconds)


@pytest.mark.parametrize(("moving_birth_score", "rows"), [(0.5, {1}), (0.56, set()), (None, set())])
def test_a_faint_object_that_moves_steadily_gets_an_id_and_a_stronger_still_one_none(
    association, moving_birth_score, rows
):
    settings = TrackerSettings(high_score=0.55, birth_score=0.7, moving_birth_score=moving_birth_score)
    tracker, random, seen = Tracker(association, settings=settings), np.random.default_rng(0), set()
    for number in range(2 * FPS):
        pulsing = box(900 - number % 9, width=50 + 2 * (number % 9))
        boxes = np.array([box(100), box(300 + 4 * number), pulsing]) + random.normal(0, 1, (3, 4))
        seen |= id_by_row(tracker.update(boxes, [0.65, 0.53, 0.65], number / FPS)).keys()
    assert seen == rows


def test_a_weak_box_that_gains_a_track_takes_nothing_from_one_with_an_id(tracker):
    for number in range(20):
        tracks = tracker.update([box(100), box(130)], [0.9, 0.2], number / FPS)
    assert id_by_row(tracker.update([box(118)], [0.6], 20 / FPS)) == id_by_row(tracks) == {0: 1}


@pytest.mark.parametrize("order", [1, -1], ids=["approaching", "receding"])
def test_t44_a_bus_that_looks_like_a_car_from_afar_is_a_bus(tracker, order):
    """Four in five of its views call it a car."""
    for number, side in enumerate(np.geomspace(30, 240, 150)[::order]):
        tracks = tracker.update(
            [box(600, 100, side, side)], [0.9], number / FPS, class_ids=[BUS if side > 160 else CAR]
        )
    assert (tracks.ids.tolist(), tracks.class_ids.tolist()) == ([1], [BUS])


@pytest.mark.parametrize("fps", [10, 30])
@pytest.mark.parametrize("knows_size", [True, False])
def test_t42_a_walker_comes_back_out_where_he_went_in(association, fps, knows_size):
    def at(time):
        return [Sighting(0, 800 - 130 * (abs(time - 2.5) - 0.5), 300, 60, 170)] * int(abs(time - 2.5) >= 0.5)

    assert_mostly_right(association, Scene(fps, 5, at), knows_size)


@pytest.mark.parametrize("fps", [120, 240])
def test_t45_a_fast_cameras_first_seconds_hold_an_occlusion(association, fps):
    def at(time):
        return [Sighting(0, 200 + 130 * time, 300, 60, 170)] * int(not 0.5 < time < 1.5)

    assert scenes.is_tracked(Tracker(association), Scene(fps, 2, at).detect(0))


@pytest.mark.parametrize("interval", [10, 60])
def test_t46_in_snapshots_a_spot_that_was_long_empty_has_a_new_object(association, interval):
    def at(time):
        number = round(time / interval)
        return [Sighting(number > 60, 500, 300, 160, 80)] * int(not 60 <= number < 78)

    assert_mostly_right(association, Scene(1 / interval, 90 * interval, at))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda tracker: pickle.loads(pickle.dumps(tracker))])
def test_a_copy_of_a_tracker_carries_on_as_the_original_does(tracker, duplicate):
    frames = list(crowd(0, frames=20))
    for frame in frames[:10]:
        tracker.update(**frame)
    twin = duplicate(tracker)
    for frame in frames[10:]:
        assert_same(twin.update(**frame), tracker.update(**frame))
    assert twin.checkpoint() == tracker.checkpoint()
