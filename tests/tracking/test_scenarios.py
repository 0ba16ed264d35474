"""What people who run trackers report most, for both associations at their default settings."""

import numpy as np
import pytest

from motserve import Tracker, TrackerSettings
from tests.support.scenes import FPS, assert_same, box, crowd, id_by_row, ids_in, play

CAR, TRUCK, PERSON, BICYCLE = 2, 7, 0, 1


@pytest.mark.parametrize("speed", [0, 2, 5])
@pytest.mark.parametrize("left_over", [0.25, 0.5, 0.7])
@pytest.mark.parametrize("side", ["width", "height", "both"])
@pytest.mark.parametrize("gradual", [True, False])
def test_a_walker_who_shrinks_vanishes_and_returns_keeps_the_id(tracker, speed, left_over, side, gradual):
    frames = [[box(100 + speed * number)] for number in range(70)]
    for step in range(5):
        share = 1 - (1 - left_over) * ((step + 1) / 5 if gradual else 1)
        width, height = 50 * (1 if side == "height" else share), 120 * (1 if side == "width" else share)
        frames[30 + step] = [box(100 + speed * (30 + step), width=width, height=height)]
    frames[35:50] = [[]] * 15
    results = play(tracker, frames)
    assert id_by_row(results[-1]) == {0: 1}
    assert ids_in(results) == {1}


@pytest.mark.parametrize("seed", range(3))
def test_a_faint_object_gets_an_id_only_if_it_moves(association, seed):
    tracker = Tracker(association, settings=TrackerSettings(high_score=0.55, birth_score=0.6, still_birth_score=0.7))
    random, first_seen = np.random.default_rng(seed), {}
    for number in range(4 * FPS):
        boxes = np.array([box(100), box(300), box(500 + 2 * number)]) + random.normal(0, 1, (3, 4))
        for row in id_by_row(tracker.update(boxes, [0.65, 0.7, 0.65], number / FPS)):
            first_seen.setdefault(row, number / FPS)
    assert first_seen.keys() == {1, 2}
    assert first_seen[1] < first_seen[2] < 0.5


def test_another_stream_changes_nothing(association):
    alone, beside = Tracker(association), Tracker(association)
    for number, frame in enumerate(crowd(seed=1)):
        other = Tracker(association)
        for other_frame in crowd(seed=number, frames=3):
            other.update(**other_frame)
        assert_same(alone.update(**frame), beside.update(**frame))


def test_the_state_stays_flat_over_100000_frames(tracker):
    """A step's work is bounded by the state's size; benchmarks/association/speed.py times it."""
    sizes, ended = [], 0
    for number in range(100_000):
        place = number // 3 % 200
        tracks = tracker.update([box(0, 0), box(200 + place % 20 * 300, 500 + place // 20 * 400)], [0.9, 0.9])
        ended += len(tracks.ended_ids)
        if number % 3000 == 2999:
            sizes.append(len(tracker.checkpoint()))
    assert id_by_row(tracks)[0] in (1, 2) and tracks.ids[0] == id_by_row(tracks)[0]
    assert max(sizes) <= sizes[0] * 1.1 < 10_000
    assert ended > 33_000


def test_an_object_on_a_spot_that_was_long_empty_is_new(tracker):
    results = play(tracker, [[]] + [[box(100)]] * 10 + [[]] * (10 * FPS) + [[box(100)]] * 10)
    assert (len(results[0]), ids_in(results[:11]), ids_in(results[-10:])) == (0, {1}, {2})


@pytest.mark.parametrize("fps", [30, 10, 2])
@pytest.mark.parametrize("velocity", [(60, 0), (150, 0), (-100, 40), (0, 100), (80, -80)])
@pytest.mark.parametrize("size", [(50, 120), (60, 60)])
def test_a_steady_mover_keeps_its_id_at_any_rate_and_over_a_hole(tracker, fps, velocity, size):
    times = [number / fps + 0.3 * (number >= 2 * fps) for number in range(4 * fps)]
    results = [tracker.update([box(800 + velocity[0] * t, 500 + velocity[1] * t, *size)], [0.9], t) for t in times]
    assert [id_by_row(tracks) for tracks in results[1:]] == [{0: 1}] * (len(times) - 1)


@pytest.mark.parametrize("options", [{}, {"embeddings": [[1.0, 0.0]]}])
def test_after_ten_minutes_the_same_spot_gets_a_new_id(tracker, options):
    before = play(tracker, [[box(100)]] * 10, **options)
    after = play(tracker, [[box(100)]] * 10, start=600.0, **options)
    assert (ids_in(before), ids_in(after)) == ({1}, {2})
    assert [track_id for tracks in after[:2] for track_id in tracks.ended_ids] == [1]


def test_a_time_that_repeats_or_runs_backward_counts_as_one_more_step(association):
    steady, faulty = Tracker(association), Tracker(association)
    times = [100.0, 100.125, 100.25, 100.25, 100.375, 3.0, 3.125, 3.25]
    for number, time in enumerate(times):
        boxes = [box(100 + 5 * number)]
        tracks = faulty.update(boxes, [0.9], time)
        assert_same(tracks, steady.update(boxes, [0.9], number / 8))
    assert tracks.ids.tolist() == [1] and np.isfinite(tracks.boxes).all()


def test_a_flickering_label_keeps_one_id_and_is_voted_on(tracker):
    labels = [TRUCK, CAR, CAR, TRUCK, CAR]
    results = [tracker.update([box(100, width=200)], [0.9], class_ids=[label]) for label in labels]
    assert ids_in(results) == {1}
    assert results[-1].class_ids.tolist() == [CAR]


def test_a_rider_and_a_bicycle_are_two_tracks(tracker):
    for number in range(30):
        boxes, labels = [box(100 + 3 * number), box(98 + 3 * number, 310, 56, 115)], [PERSON, BICYCLE]
        seen = slice(1, 2) if number in (15, 16) else slice(0, 2)
        tracks = tracker.update(boxes[seen], [0.9, 0.8][seen], class_ids=labels[seen])
        if number:
            expected = {row: label + 1 for row, label in enumerate(labels[seen])}
            assert id_by_row(tracks) == expected


def test_a_car_does_not_take_a_lost_persons_id(tracker):
    play(tracker, [[box(100)]] * 10, class_ids=[PERSON])
    tracker.update([], [], 10 / FPS)
    results = play(tracker, [[box(100)]] * 10, start=11 / FPS, class_ids=[CAR])
    assert id_by_row(results[-1]) == {0: 2}
    assert all(id_by_row(tracks).get(0) != 1 for tracks in results)


def test_a_parked_object_whose_score_dips_is_shown_under_one_id_for_an_hour(tracker):
    fps, random = 10, np.random.default_rng(0)
    for number in range(3600 * fps):
        score = 0.2 if number / fps % 60 >= 57 else 0.9
        tracks = tracker.update([box(100, width=200) + random.normal(0, 1, 4)], [score], number / fps)
        assert tracks.ids.tolist() == [1] * (number > 0)


@pytest.mark.parametrize(
    "bad",
    [[5, 5, 50, 5], [50, 50, 5, 5], [np.nan, 5, 50, 50], [5, 5, np.inf, 50], [-np.inf, 5, 9, 50], [0, 0, 1e9, 1e9]],
)
def test_an_impossible_box_is_rejected_and_the_rest_are_tracked(tracker, bad):
    results = play(tracker, [[box(100), bad, box(400)]] * 5)
    assert all(tracks.rejected.tolist() == [1] for tracks in results)
    assert sorted(id_by_row(results[-1])) == [0, 2]
    assert np.isfinite(results[-1].boxes).all()


def test_a_fast_shrinking_box_stays_positive_as_it_coasts(tracker):
    results = play(tracker, [[box(100, 100, side, side)] for side in 400 * 0.85 ** np.arange(25)])
    results += [tracker.propagate(1 + number / 2) for number in range(3)]
    assert len(results[-1]) == 1
    results += play(tracker, [[]] * 60, start=3.0)
    for tracks in results:
        assert (tracks.boxes[:, 2:] > tracks.boxes[:, :2]).all()


def test_each_track_names_its_row_and_the_input_is_untouched(tracker):
    random = np.random.default_rng(0)
    boxes, scores = np.array([box(150 * place) for place in range(10)]), np.linspace(0.5, 0.99, 10)
    for _ in range(3):
        order = random.permutation(10)
        given = {"boxes": boxes[order], "scores": scores[order], "embeddings": np.eye(10, dtype="f4")[order] * 3}
        copies = {name: array.copy() for name, array in given.items()}
        tracks = tracker.update(**given)
        np.testing.assert_equal(given, copies)
    assert len(tracks) == 10
    np.testing.assert_allclose(tracks.boxes, given["boxes"][tracks.detection_indices], atol=1e-6)


def test_predictions_are_marked_and_a_track_ends_once(tracker):
    frames = [[box(100 + 2 * number)] for number in range(40)] + [[]] * (5 * FPS)
    frames[20:24] = [[]] * 4
    results = play(tracker, frames)
    for boxes, tracks in zip(frames, results, strict=True):
        assert (tracks.predicted == (not boxes)).all()
        assert ((tracks.detection_indices == -1) == tracks.predicted).all()
    assert results[20].predicted.tolist() == [True]
    assert results[20].boxes[0] == pytest.approx(box(140), abs=2)
    assert ids_in(results) == {1} and not ids_in(results[-3 * FPS :])
    assert [track_id for tracks in results for track_id in tracks.ended_ids] == [1]


@pytest.mark.parametrize("gap", [0, 1])
def test_one_frame_boxes_use_up_no_id(tracker, gap):
    frames = []
    for place in range(100):
        frames += [[box(100 + place % 10 * 80, 150 * (place // 10))]] + [[]] * gap
    results = play(tracker, frames + [[box(1500)]] * 3)
    assert not ids_in(results[:-3])
    assert results[-1].ids.tolist() == [1]


@pytest.mark.parametrize(("size", "speed", "score"), [((300, 80), 15, 0.9), ((4, 6), 1, 0.9), ((50, 120), 3, 0.55)])
@pytest.mark.parametrize("company", [[], [box(1500, 800)]])
def test_wide_tiny_and_middling_boxes_are_tracked(tracker, size, speed, score, company):
    for number in range(20):
        tracks = tracker.update([box(100 + speed * number, 300, *size), *company], [score] + [0.95] * len(company))
        assert len(id_by_row(tracks)) == (1 + len(company)) * (number > 0)
    assert tracks.ids.max() == 1 + len(company)
