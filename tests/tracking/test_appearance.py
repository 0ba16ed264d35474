"""Embeddings, visible shares and the caller's two functions."""

import numpy as np
import pytest

from motserve import Tracker, TrackerSettings
from tests.support.scenes import FPS, box, id_by_row, ids_in, play

RED, BLUE, GREEN = np.eye(3)


def hide_for_five_seconds(tracker, before, after):
    """A walker stops behind something, and comes out where no steady motion would put him."""
    play(tracker, [[box(300 + 2 * number)] for number in range(FPS)], **before)
    play(tracker, [[]] * (5 * FPS), start=1.0, **{name: before[name] for name in before.keys() - {"embeddings"}})
    return play(tracker, [[box(400)]] * 3, start=6.0, **after)[-1]


@pytest.mark.parametrize(("look", "expected"), [(RED, 1), (BLUE, 2), (RED * np.nan, 2)])
def test_an_embedding_recalls_a_long_lost_track_if_it_is_alike(association, look, expected):
    tracks = hide_for_five_seconds(Tracker(association, (640, 480)), {"embeddings": [RED]}, {"embeddings": [look]})
    assert id_by_row(tracks) == {0: expected}


@pytest.mark.parametrize(("similarity", "expected"), [(0.95, 1), (0.5, 2), (0.05, 2), (np.nan, 2)])
def test_fine_match_recalls_a_long_lost_track_if_it_is_alike(similarity, expected):
    options = {"compare_pairs": lambda ids, rows: np.full(len(ids), similarity)}
    assert id_by_row(hide_for_five_seconds(Tracker(frame_size=(640, 480)), options, options)) == {0: expected}


def meet_and_turn_back(tracker, options):
    """Two walk up to each other, are hidden as they meet, and go back. Motion alone says that they passed."""
    for number in range(60):
        gap = 3 * abs(30 - number)
        boxes = [] if abs(30 - number) < 5 else [box(300 - gap), box(300 + gap)]
        tracks = tracker.update(boxes, [0.9] * len(boxes), number / FPS, **(options if boxes else {}))
    return id_by_row(tracks)


def test_embeddings_settle_what_motion_gets_wrong(association):
    assert meet_and_turn_back(Tracker(association), {}) != {0: 1, 1: 2}
    assert meet_and_turn_back(Tracker(association), {"embeddings": [RED, BLUE]}) == {0: 1, 1: 2}


def test_fine_match_sees_only_hard_pairs_in_one_call_a_frame():
    tracker, calls = Tracker(), []

    def compare_pairs(ids, rows):
        calls.append(tracker.time)
        return (ids == rows + 1).astype(float)

    assert meet_and_turn_back(tracker, {"compare_pairs": compare_pairs}) == {0: 1, 1: 2}
    assert len(set(calls)) == len(calls) and 0 < len(calls) < 10


@pytest.mark.parametrize(("look", "asked"), [(RED, False), (BLUE, False), (RED * np.nan, True)])
def test_fine_match_is_asked_only_where_the_embeddings_leave_a_doubt(look, asked):
    calls = []
    options = {"compare_pairs": lambda ids, rows: calls.append(ids) or np.ones(len(ids))}
    hide_for_five_seconds(Tracker(), options | {"embeddings": [RED]}, options | {"embeddings": [look]})
    assert bool(calls) == asked


@pytest.mark.parametrize(("neighbour", "recalled"), [(box(500), True), (box(408), False)])
def test_fine_match_is_not_believed_on_a_crop_that_two_objects_share(neighbour, recalled):
    tracker, options = Tracker(), {"compare_pairs": lambda ids, rows: np.ones(len(ids))}
    play(tracker, [[box(400)]] * FPS + [[]] * (5 * FPS), **options)
    assert (1 in play(tracker, [[box(400), neighbour]] * 3, start=6.0, **options)[-1].ids) == recalled


def test_fine_match_does_not_overrule_impossible_motion():
    options = {"compare_pairs": lambda ids, rows: np.ones(len(ids))}
    results = play(Tracker(), [[box(100)]] * 10 + [[]] * 3 + [[box(1500)]] * 3, **options)
    assert id_by_row(results[-1]) == {0: 2}


def test_embeddings_that_are_all_alike_do_no_harm(tracker):
    frames = [[box(200 + 4 * number), box(440 - 4 * number, 310)] for number in range(60)]
    assert id_by_row(play(tracker, frames, embeddings=[RED, RED])[-1]) == {0: 1, 1: 2}


def test_a_half_hidden_detection_neither_pollutes_the_embedding_nor_drags_the_box(association):
    outcomes = {}
    for share in (0.3, 1.0):
        tracker = Tracker(association)
        play(tracker, [[box(100)]] * 20, embeddings=[RED], visible_shares=[1])
        results = play(tracker, [[box(104)]] * 5, start=20 / FPS, embeddings=[RED + GREEN], visible_shares=[share])
        assert results[-1].visible_shares.tolist() == [share]
        outcomes[share] = results[0].boxes[0, 0] - 100, results[-1].embeddings[0] @ GREEN
    assert outcomes[0.3][0] < 0.7 * outcomes[1.0][0]
    assert outcomes[0.3][1] == 0 < outcomes[1.0][1]


@pytest.mark.parametrize("paper", [False, True])
def test_motdt_carries_a_track_on_predictions_that_the_maps_bear_out(paper):
    shown = {}
    for score in (0.9, 0.1):
        tracker = Tracker("motdt", settings=TrackerSettings(paper=paper, without=["coasting"]))
        asked = []

        def score_boxes(boxes, class_ids, score=score, asked=asked):
            asked.append((boxes, class_ids.tolist()))
            return np.full(len(boxes), score)

        play(tracker, [[box(100 + 2 * number)] for number in range(30)], class_ids=[4], score_boxes=score_boxes)
        results = play(tracker, [[]] * 30, start=1.0, score_boxes=score_boxes)
        assert asked[0][0][0] == pytest.approx(box(160), abs=1) and asked[0][1] == [4]
        assert all(tracks.predicted.all() for tracks in results)
        shown[score] = sum(map(len, results))
    # 0.9 × (1 − ln(1 + 0.05 n)) stays at 0.4 or more for n from 0 to 14.
    assert shown == {0.9: 15, 0.1: 0}


def test_the_papers_motdt_finds_a_lost_track_by_appearance_alone():
    for look, expected in ((RED, {1}), (BLUE, {2})):
        tracker = Tracker("motdt", settings=TrackerSettings(paper=True))
        play(tracker, [[box(100)]] * 10, embeddings=[RED])
        tracker.update([], [])
        assert ids_in(play(tracker, [[box(100)]] * 3, start=0.4, embeddings=[look])) == expected


def test_a_helper_that_fails_loses_one_frame_and_no_track():
    tracker = Tracker("motdt")
    play(tracker, [[box(100)]] * 10)
    with pytest.raises(ValueError, match="score_boxes' result must have shape"):
        tracker.update([], [], score_boxes=lambda boxes, class_ids: [])
    assert id_by_row(tracker.update([box(100)], [0.9])) == {0: 1}
