"""The tracker's arguments, settings and rules beyond the scenarios."""

import numpy as np
import pytest

from motserve import Tracker, TrackerSettings
from motserve.tracking import MAX_DETECTIONS, MAX_TRACKS
from tests.support.pages import examples
from tests.support.scenes import FPS, box, id_by_row, ids_in, play


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"boxes": [1, 2, 3, 4]}, "N×4"),
        ({"boxes": [[1, 2, 3, 4, 5]]}, "N×4"),
        ({"scores": [0.9, 0.9]}, "scores"),
        ({"class_ids": []}, "class_ids"),
        ({"class_ids": ["car"]}, "class_ids must be an array of numbers"),
        ({"boxes": [box(100), [1, 2]]}, "boxes must be an array of numbers"),
        ({"visible_shares": 1.0}, "visible_shares"),
        ({"embeddings": [1.0, 0.0]}, "embeddings"),
        ({"embeddings": [[1.0, 0.0, 0.0]]}, "have 2 values"),
        ({"time": np.nan}, "time"),
        ({"frame_size": (0, 480)}, "frame_size"),
        ({"frame_size": (320, 240), "camera_motion": np.eye(3)}, "2×3"),
        ({"camera_motion": np.full((2, 3), np.nan)}, "finite"),
        ({"boxes": np.ones((MAX_DETECTIONS + 1, 4))}, f"at most {MAX_DETECTIONS}"),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(arguments, cause):
    tracker = Tracker(frame_size=(640, 480))
    play(tracker, [[box(100)]] * 3, embeddings=[[1, 0]])
    before = tracker.checkpoint()
    with pytest.raises(ValueError, match=cause):
        tracker.update(**{"boxes": [box(100)], "scores": [0.9]} | arguments)
    assert tracker.checkpoint() == before


@pytest.mark.parametrize(
    "setting",
    [
        {"low_score": 2},
        {"high_score": np.nan},
        {"max_lost_seconds": 0},
        {"appearance_weight": -1},
        {"class_groups": [["car"]]},
        {"class_groups": [[1, 2], [2, 3]]},
        {"class_groups": [2, 7]},
        {"without": ["magic"]},
        {"without": "coasting"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))}|magic"):
        TrackerSettings(**setting)


def test_an_unknown_association_lists_the_known():
    with pytest.raises(ValueError, match="adaptive, motdt"):
        Tracker("sort")


@pytest.mark.parametrize("names", ["car", [0, 1], {1: "car"}, {"car": 0}])
def test_bad_class_names_are_refused(names):
    with pytest.raises(ValueError, match="class_names must name each class ID"):
        Tracker(class_names=names)


def test_bad_scores_and_classes_reject_their_row(tracker):
    boxes = [box(100 * place) for place in range(4)]
    assert tracker.update(boxes, [0.9, np.nan, 0.9, 0.9], class_ids=[0, 0, -1, 0.5]).rejected.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("score", "settings", "expected"),
    [
        (0.25, {}, set()),
        (0.4, {}, {1}),
        (0.25, {"birth_score": 0.2}, {1}),
        (0.25, {"high_score": 0.15}, {1}),
        (0.7, {"birth_score": 0.8}, set()),
        (0.7, {"low_score": 0.8}, set()),
        (0.55, {"paper": True}, set()),
    ],
)
def test_which_scores_start_a_track(association, score, settings, expected):
    tracker = Tracker(association, settings=TrackerSettings(**settings))
    assert ids_in(play(tracker, [[box(100)]] * 10, score=score)) == expected


def test_a_high_scoring_new_object_is_shown_at_once_after_others_proved_real(tracker):
    boxes = [box(100 * place) for place in range(10)]
    results = play(tracker, [boxes] * 3 + [[*boxes, box(1500)]])
    assert [len(tracks) for tracks in results] == [0, 10, 10, 11]


@pytest.mark.parametrize(("speed", "ends_soon"), [(4, True), (-4, False), (0, False)])
def test_a_track_lost_at_a_border_ends_soon_only_if_it_was_moving_out(association, speed, ends_soon):
    frames = [[box(590 + speed * number)] for number in range(-20, 1)] + [[]] * 6
    results = play(Tracker(association, (640, 480)), frames)
    assert any(len(tracks.ended_ids) for tracks in results) == ends_soon


@pytest.mark.parametrize(("groups", "expected"), [([], 1), ([[2, 7]], 1), ([{2, 7}], 1), ([[2, 5]], 2)])
def test_class_groups_narrow_which_labels_may_flip(association, groups, expected):
    tracker = Tracker(association, settings=TrackerSettings(class_groups=groups))
    play(tracker, [[box(100)]] * 5, class_ids=[2])
    assert id_by_row(play(tracker, [[box(100)]] * 3, start=5 / FPS, class_ids=[7])[-1]) == {0: expected}


def test_ids_carry_across_a_change_of_resolution(tracker):
    play(tracker, [[box(900, 600, 60, 150)]] * 5, frame_size=(1920, 1080))
    tracks = tracker.update([box(600, 400, 40, 100)], [0.9], frame_size=(1280, 720))
    assert id_by_row(tracks) == {0: 1}
    assert tracks.boxes[0] == pytest.approx(box(600, 400, 40, 100))


@pytest.mark.parametrize(("motion", "expected"), [([[1, 0, 200], [0, 1, 0]], {0: 1}), (None, {})])
def test_a_track_follows_the_cameras_motion(tracker, motion, expected):
    play(tracker, [[box(100)]] * 5)
    assert id_by_row(tracker.update([box(300)], [0.9], camera_motion=motion)) == expected


def test_a_jolt_that_all_boxes_share_is_followed_without_a_picture(tracker):
    def scene(shift):
        return [box(shift + left, height=height) for left, height in ((100, 120), (330, 90), (480, 150), (900, 120))]

    results = play(tracker, [scene(0)] * 10 + [scene(130)])
    assert id_by_row(results[-1]) == id_by_row(results[-2]) == {0: 1, 1: 2, 2: 3, 3: 4}


def test_tracks_move_on_between_detected_frames(tracker):
    for number in range(50):
        boxes, time = [box(100 + 3 * number)], number / FPS
        tracks = tracker.propagate(time) if number % 5 else tracker.update(boxes, [0.9], time)
    assert (tracks.ids.tolist(), tracks.predicted.tolist()) == ([1], [True])
    assert tracks.boxes[0] == pytest.approx(boxes[0], abs=1)


def test_the_first_stage_settles_a_plain_scene(tracker):
    assert play(tracker, [[box(100), box(300)]] * 5)[-1].first_stage_matches == 2


def test_the_number_of_tracks_is_bounded():
    tracker = Tracker()
    grid = np.array([box(100 * (place % 100), 200 * (place // 100)) for place in range(MAX_DETECTIONS)])
    results = play(tracker, [grid + 20_000 * (number // 2) for number in range(6)])
    assert len(ids_in(results)) == MAX_TRACKS


def test_a_pile_of_boxes_on_one_spot_is_survived(tracker):
    random = np.random.default_rng(0)
    results = play(tracker, [box(100) + random.normal(0, 3, (1000, 4)) for _ in range(3)])
    assert len(results[-1]) > 0 and np.isfinite(results[-1].boxes).all()


def test_a_chain_of_rivals_too_long_for_one_assignment_is_cut_and_still_matched(tracker):
    chain = np.array([box(14 * place) for place in range(2000)])
    tracks = play(tracker, [chain, chain + np.array([6, 0, 6, 0])])[-1]
    assert 1980 < len(tracks) <= 2000 and len(set(tracks.detection_indices)) == len(tracks)


@pytest.mark.parametrize("page", ["../README.md", "association.md"])
def test_the_manuals_examples_print_what_they_show(page, capsys):
    chosen = [code for code in examples(page) if "from motserve import Tracker" in code]
    for code in chosen:
        exec(code, {})
    shown = [line.removeprefix("# ") for code in chosen for line in code.splitlines() if line.startswith("# ")]
    assert shown and capsys.readouterr().out.splitlines() == shown
