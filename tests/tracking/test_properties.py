"""What holds for any input."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motserve import Tracker, TrackerSettings
from motserve.tracking import ASSOCIATIONS
from motserve.tracking.matching.assignment import link_unrivalled, solve
from motserve.tracking.state.records import DETECTION, PAIR, TRACK
from tests.support.scenes import assert_same, crowd

QUICK = settings(max_examples=100, deadline=None, derandomize=True, database=None)
ANY_NUMBER = st.floats() | st.floats(-1e6, 1e6) | st.floats(0, 1)
PLAUSIBLE_BOX = st.tuples(*[st.integers(0, 10)] * 2, *[st.integers(11, 40)] * 2)
SCORE = st.just(0.9) | st.floats(0, 1) | st.sampled_from([np.nan, np.inf, -np.inf])
ROW = st.tuples(PLAUSIBLE_BOX | st.tuples(*[ANY_NUMBER] * 4), SCORE, st.integers(-1, 1), ANY_NUMBER)
STEP = st.just(0.03) | st.sampled_from([0.0, -5.0, 1e-300, 1e-9, 1.0, 1e12, 1e300])


@QUICK
@given(
    st.sampled_from(list(ASSOCIATIONS)), st.booleans(), st.lists(st.tuples(STEP, st.lists(ROW, max_size=5)), min_size=6)
)
def test_any_input_gives_finite_boxes_unique_ids_and_a_checkpoint_that_opens(association, paper, frames):
    tracker, time, ended = Tracker(association, settings=TrackerSettings(paper=paper)), 0.0, set()
    for step, rows in frames:
        time += step
        boxes, scores, classes, shares = zip(*rows, strict=True) if rows else ([],) * 4
        embeddings = np.clip([(share, 1) for share in shares], -1e38, 1e38)
        tracks = tracker.update(boxes, scores, time, class_ids=classes, visible_shares=shares, embeddings=embeddings)
        ids, taken = tracks.ids.tolist(), tracks.detection_indices[~tracks.predicted].tolist()
        assert len(set(ids)) == len(ids) and len(set(taken)) == len(taken)
        assert not ended & {*ids, *tracks.ended_ids} and not set(ids) & set(tracks.ended_ids)
        assert not set(taken) & set(tracks.rejected)
        assert np.isfinite(tracks.boxes).all() and (tracks.boxes[:, 2:] > tracks.boxes[:, :2]).all()
        assert tracks.embeddings is None or np.isfinite(tracks.embeddings).all()
        ended |= set(tracks.ended_ids)
        Tracker().restore(tracker.checkpoint())


@pytest.mark.parametrize("seed", range(10))
def test_the_order_of_detections_changes_only_their_indices(association, seed):
    plain, shuffled, random = Tracker(association), Tracker(association), np.random.default_rng(seed)
    for frame in crowd(seed):
        order = random.permutation(len(frame["boxes"]))
        expected = plain.update(**frame)
        tracks = shuffled.update(**{name: value if name == "time" else value[order] for name, value in frame.items()})
        assert_same(tracks, expected, but=["detection_indices"])
        seen = ~tracks.predicted
        np.testing.assert_array_equal(order[tracks.detection_indices[seen]], expected.detection_indices[seen])
    assert len(expected) > 5


@pytest.mark.parametrize("seed", range(40))
def test_the_assignment_is_the_best_of_all(seed):
    random = np.random.default_rng(seed)
    scores = random.integers(-4, 6, (5, 6)) * (random.random((5, 6)) < 0.5)
    tracks, detections, pairs = np.zeros(5, TRACK), np.zeros(6, DETECTION), np.zeros(np.count_nonzero(scores), PAIR)
    tracks["detection"] = detections["track"] = -1
    (pairs["track"], pairs["detection"]), pairs["match_score"] = scores.nonzero(), scores[scores.nonzero()]
    solve(link_unrivalled(pairs, tracks, detections), tracks, detections)
    matches = [(row, column) for row, column in enumerate(tracks["detection"]) if column >= 0]
    assert all(detections["track"][column] == row for row, column in matches)
    best = max(scores.clip(0)[range(5), columns].sum() for columns in itertools.permutations(range(6), 5))
    assert sum(scores[match] for match in matches) == best


NOTHING_COMPILES_AFTER_WARM_UP = """
import numpy as np
from numba.core.dispatcher import Dispatcher
from motserve.tracking import ASSOCIATIONS, Tracker, TrackerSettings, warm_up
from tests.support.scenes import crowd

warm_up()
Dispatcher.compile = lambda self, signature: exit(f"{self} was compiled for {signature}")
helpers = {"score_boxes": lambda b, _: [1] * len(b), "compare_pairs": lambda ids, _: np.ones(len(ids), "f2")}
for association in ASSOCIATIONS:
    for settings in (TrackerSettings(class_groups=[[0, 1]], classes=[0], frame_rate=25), TrackerSettings(paper=True)):
        tracker = Tracker(association, (640, 480), settings)
        for number, frame in enumerate(crowd(0, people=30)):
            frame["boxes"] = np.asfortranarray(frame["boxes"], "f4")
            frame["scores"].flags.writeable = False
            tracker.update(**frame, **helpers, frame_size=[640 + number // 20, 480])
            tracker.update(frame["boxes"].astype(int), frame["scores"], camera_motion=[[1, 0, 2], [0, 1, 0]])
            tracker.restore(tracker.checkpoint(), keep_appearance=number % 2)
            tracker.propagate(number, scene_cut=number % 7)
            tracker.update([], [])
"""


def test_nothing_compiles_after_warm_up(pytestconfig):
    command = [sys.executable, "-c", NOTHING_COMPILES_AFTER_WARM_UP]
    finished = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath, check=False)
    assert finished.returncode == 0, finished.stderr
