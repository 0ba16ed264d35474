"""What a session tells its tracker about the picture and the wanted classes."""

from types import SimpleNamespace

import numpy as np
import pytest

from motserve.session.errors import FrameError
from motserve.session.records import DecodedFrame, SessionOptions
from motserve.session.session import Session
from motserve_engines import FrameResult
from motserve_engines.manifest import DetectorManifest
from tests.support.scenes import box, id_by_row, picture

PEOPLE = np.array([box(700), box(800)])


@pytest.fixture(params=["adaptive", "motdt"])
def association(request):
    return request.param


def track(session, images, labels=lambda index: [0, 0], score=0.9):
    frames = (
        DecodedFrame(index / 25, image, (960, 540), FrameResult(PEOPLE, np.full(2, score), np.array(labels(index))))
        for index, image in enumerate(images)
    )
    return [id_by_row(session.step(frame).tracks) for frame in frames]


def open_session(association, thresholds=(), **options):
    manifest = DetectorManifest(name="test", input_size=(64, 64), classes=("car", "truck"), thresholds=dict(thresholds))
    return Session(
        SessionOptions(association, **options), SimpleNamespace(manifest=manifest, fingerprint=""), None, 2**20
    )


@pytest.mark.parametrize("contrast", [1, 1 / 20])
def test_people_who_wait_are_tracked_while_a_train_passes(association, contrast):
    images, train = [(contrast * picture(0)).astype(np.uint8)] * 20, picture(1)
    for index in range(5, 20):
        images[index] = np.vstack([np.roll(train, 30 * index, axis=1)[:324], images[index][324:]])
    assert track(open_session(association), images)[1:] == [{0: 1, 1: 2}] * 19


@pytest.mark.parametrize(("own", "count"), [({}, 0), ({"low_score": 0.2}, 0), ({"birth_score": 0.6}, 2)])
def test_a_streams_own_birth_score_also_holds_for_still_objects(association, own, count):
    session = open_session(association, {"high_score": 0.55, "still_birth_score": 0.7}, tracker_settings=own)
    assert len(track(session, [picture(0)] * 10, score=0.65)[-1]) == count


def test_people_after_a_cut_are_new(association):
    results = track(open_session(association), [picture(0)] * 5 + [picture(1)] * 5)
    assert (results[4], results[-1]) == ({0: 1, 1: 2}, {0: 3, 1: 4})


def test_a_wanted_car_is_tracked_while_it_is_called_a_truck(association):
    session = open_session(association, class_names=["car"])
    assert track(session, [None] * 20, lambda index: [index % 5 == 4, 1])[1:] == [{0: 1}] * 19


def test_percentages_for_scores_are_the_frames_error(association):
    with pytest.raises(FrameError, match="from 0 to 1, got 90"):
        track(open_session(association), [None], score=90)


@pytest.mark.parametrize(
    ("own", "score", "count"),
    [
        ({}, 0.62, 0),
        ({"high_score": 0.8}, 0.62, 0),
        ({"birth_score": 0.6}, 0.62, 0),
        ({}, 0.75, 2),
        ({"high_score": 0.8}, 0.75, 0),
        ({"birth_score": 0.3}, 0.35, 2),
    ],
)
def test_s56_a_streams_threshold_is_neither_turned_round_nor_undone_by_the_models(association, own, score, count):
    thresholds = {"low_score": 0.45, "high_score": 0.55, "birth_score": 0.58, "still_birth_score": 0.67}
    session = open_session(association, thresholds, tracker_settings=own)
    assert len(track(session, [None] * 10, score=score)[-1]) == count
    assert session.low_score <= score
