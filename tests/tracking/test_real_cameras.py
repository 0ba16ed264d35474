"""Vehicles, belts, balls and bad clocks, for both associations at their default settings.

Boxes are noisy, so a scene must come out right on nine seeds of ten: see `benchmarks.association.scenes.judge`.
"""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.association import scenes
from benchmarks.association.scenes import Scene, Sighting
from motserve import Tracker, TrackerSettings
from tests.support.scenes import box, id_by_row, ids_in, play

UNIX = 1.8e9
CAR, TRUCK = 2, 7


def assert_mostly_right(association, scene, knows_size=True):
    size = scene.size if knows_size else None
    wrong = [seed for seed in range(10) if not scenes.is_tracked(Tracker(association, size), scene.detect(seed))]
    assert len(wrong) <= 1, wrong


@pytest.mark.parametrize("make", scenes.SCENES, ids=lambda make: make.__name__)
@pytest.mark.parametrize("knows_size", [True, False])
def test_each_object_of_a_scene_has_one_id(association, make, knows_size):
    """Without the frame's size the scene is mirrored, so that things enter through a border that is unknown."""
    assert_mostly_right(association, replace(make(), mirrored=not knows_size), knows_size)


@pytest.mark.parametrize("make", [scenes.belt, scenes.sign, scenes.fall, scenes.ball], ids=lambda make: make.__name__)
def test_the_reported_box_keeps_up_with_one_that_really_changes(tracker, make):
    errors = []
    for frame in make().detect(0):
        tracks = tracker.update(frame.boxes, frame.scores, frame.time)
        boxes = frame.boxes[tracks.detection_indices[~tracks.predicted]]
        sizes = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
        errors += list(np.abs(tracks.boxes[~tracks.predicted] - boxes).max(axis=1) / sizes)
    assert np.percentile(errors, 90) < 0.15


@pytest.mark.parametrize(
    "clock",
    [
        lambda time: 0.0 if round(25 * time) == 50 else UNIX + time,
        lambda time: time + 3600 * (round(25 * time) == 50),
        lambda time: time - 100 * (time > 2),
        lambda time: 1000 * time,
        lambda time: 1000 * (UNIX + time),
        lambda time: time // 1,
        lambda time: UNIX + round(25 * time) // 8 * 0.32 + round(25 * time) % 8 * 0.001,
        lambda time: None,
    ],
    ids=["stray zero", "stray hour", "reset", "milliseconds", "Unix milliseconds", "whole seconds", "bursts", "none"],
)
def test_cars_keep_their_ids_under_a_bad_clock(association, clock):
    assert_mostly_right(association, replace(scenes.traffic(), clock=clock))


def test_missing_times_after_a_gap_go_on_at_the_usual_rate(tracker):
    play(tracker, [[box(900)]] * 10)
    frames = [[box(100 + 3 * number)] * (number != 10) for number in range(20)]
    results = [tracker.update(boxes, [0.9] * len(boxes), None if row else 5.3) for row, boxes in enumerate(frames)]
    assert ids_in(results) == {2} and id_by_row(results[-1]) == {0: 2}


@pytest.mark.parametrize("interval", [3, 60])
def test_parked_cars_are_tracked_in_slow_snapshots(association, interval):
    def cars(time):
        return [Sighting(n, 100 + 200 * n, 300, 160, 80) for n in range(4) if (n, round(time / interval)) != (1, 6)]

    assert_mostly_right(association, Scene(1 / interval, 12 * interval, cars))


def test_objects_are_tracked_however_seldom_the_detector_runs(tracker):
    for number in range(7 * 20):
        time = number / 7
        tracks = tracker.propagate(time) if number % 21 else tracker.update([box(100 + 8 * time)], [0.9], time)
    assert tracks.ids.tolist() == [1]


def test_one_that_stood_still_is_not_remembered_for_ever(tracker):
    results = play(tracker, [[box(100)]] * 600 + [[]] * 110 + [[box(100)]] * 5, fps=10)
    assert id_by_row(results[-1]) == {0: 2}


def test_the_two_halves_of_a_car_behind_a_pole_are_one_track(tracker):
    whole, halves = [box(400, 300, 200, 90)], [box(400, 300, 90, 90), box(510, 300, 90, 90)]
    assert ids_in(play(tracker, [whole] * 30 + [halves] * 6 + [whole] * 10)) == {1}


def test_a_lost_track_is_reported_for_longer_behind_another_than_in_the_open(association):
    def coasted_frames(van):
        frames = [[van, box(300 + 2 * number)] for number in range(30)] + [[van]] * 60
        tracker = Tracker(association)
        results = [tracker.update(boxes, [0.9] * len(boxes), class_ids=[CAR, 0][: len(boxes)]) for boxes in frames]
        assert ids_in(results) == {1, 2} and len(results[-1]) == 1
        return sum(tracks.predicted.sum() for tracks in results)

    assert coasted_frames(box(340, 280, 240, 160)) > 1.5 * coasted_frames(box(940, 280, 240, 160)) > 0


def test_a_child_in_front_of_an_adult_is_no_fragment(tracker):
    assert ids_in(play(tracker, [[box(400, 200, 90, 260), box(420, 330, 50, 130)]] * 5)) == {1, 2}


@pytest.mark.parametrize("score", [87.0, -2.5])
def test_scores_on_another_scale_are_refused(tracker, score):
    with pytest.raises(ValueError, match=f"scores must be from 0 to 1, got {score:g}"):
        tracker.update([box(100), box(300)], [0.5, score])


def test_each_class_learns_its_own_motion(association):
    """An erratic dog changes how a parked car is filtered only if it is labelled as a car."""
    random = np.random.default_rng(0)
    cars = box(100, width=200) + random.normal(0, 2, (100, 4))
    dogs = [box(900 + place) for place in np.cumsum(random.normal(0, 4, 100))]

    def last_box(*dog_class):
        tracker, count = Tracker(association), 1 + len(dog_class)
        for boxes in zip(cars, dogs, strict=True):
            tracks = tracker.update(boxes[:count], [0.9, 0.7][:count], class_ids=[CAR, *dog_class])
        return tracks.boxes[0].tolist()

    assert last_box() == last_box(16) != last_box(CAR)


def test_a_class_filter_acts_on_the_voted_label(association):
    tracker = Tracker(association, settings=TrackerSettings(classes=[CAR]))
    for number in range(40):
        labels = [TRUCK, TRUCK if number % 10 in (6, 7, 8) else CAR]
        tracks = tracker.update([box(700, width=200), box(100 + 5 * number, width=200)], [0.95, 0.9], class_ids=labels)
        assert (id_by_row(tracks), tracks.class_ids.tolist()) == (({1: 1}, [CAR]) if number else ({}, []))


def test_a_motion_that_the_boxes_deny_is_not_the_cameras(tracker):
    play(tracker, [[box(100), box(300)]] * 5)
    results = play(tracker, [[box(100), box(300)]] * 20, start=5 / 30, camera_motion=[[1, 0, 40], [0, 1, 0]])
    assert all(id_by_row(tracks) == {0: 1, 1: 2} for tracks in results)


def test_a_cut_ends_every_track_but_a_cut_on_every_frame_does_not(tracker):
    play(tracker, [[box(100)]] * 10)
    results = play(tracker, [[box(100)]] * 10, start=1 / 3, scene_cut=True)
    assert (results[0].ended_ids.tolist(), ids_in(results)) == ([1], {2})


@pytest.mark.parametrize(("width", "expected"), [(25, 2), (100, 1)])
def test_a_crop_too_small_to_judge_recalls_nothing(association, width, expected):
    tracker = Tracker(association)
    alike = {"embeddings": [[1.0, 0.0]], "compare_pairs": lambda ids, rows: np.ones(len(ids))}
    road = [[box(300 + number / 2, 300, width, 0.6 * width)] for number in range(30)]
    play(tracker, road, **alike)
    play(tracker, [[]] * 120, start=1.0)
    assert id_by_row(play(tracker, road, start=5.0, **alike)[-1]) == {0: expected}
